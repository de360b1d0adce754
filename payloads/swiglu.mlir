// A Llama-style feed-forward block with its residual: x + (silu(x · Gᵀ) * (x · Uᵀ)) · Dᵀ.
// Three matmuls, so three kernels.
!X = tensor<8x128xbf16>
!Up = tensor<352x128xbf16>
!Down = tensor<128x352xbf16>
!Hidden = tensor<8x352xbf16>
#mk = affine_map<(m, n, k) -> (m, k)>
#nk = affine_map<(m, n, k) -> (n, k)>
#mn = affine_map<(m, n, k) -> (m, n)>

func.func @swiglu(%x: !X, %gate: !Up, %up: !Up, %down: !Down) -> !X {
  %zeros = arith.constant dense<0.0> : tensor<8x352xf32>
  %g = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%x, %gate : !X, !Up) outs(%zeros : tensor<8x352xf32>) -> tensor<8x352xf32>
  %u = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%x, %up : !X, !Up) outs(%zeros : tensor<8x352xf32>) -> tensor<8x352xf32>

  %ones = arith.constant dense<1.0> : tensor<8x352xf32>
  %negated = arith.negf %g : tensor<8x352xf32>
  %decay = math.exp %negated : tensor<8x352xf32>
  %divisor = arith.addf %decay, %ones : tensor<8x352xf32>
  %silu = arith.divf %g, %divisor : tensor<8x352xf32>
  %gated = arith.mulf %silu, %u : tensor<8x352xf32>
  %hidden = arith.truncf %gated : tensor<8x352xf32> to !Hidden

  %residual = arith.extf %x : !X to tensor<8x128xf32>
  %sum = linalg.matmul indexing_maps = [#mk, #nk, #mn]
      ins(%hidden, %down : !Hidden, !Down) outs(%residual : tensor<8x128xf32>) -> tensor<8x128xf32>
  %y = arith.truncf %sum : tensor<8x128xf32> to !X
  return %y : !X
}
