// gelu(x · Wᵀ + bias) for 77 tokens in bf16, with W stored N×K as nn.Linear stores it.
!X = tensor<77x192xbf16>
!W = tensor<768x192xbf16>
!Sum = tensor<77x768xf32>
!Y = tensor<77x768xbf16>
#mn = affine_map<(m, n) -> (m, n)>

func.func @linear_gelu(%x: !X, %w: !W, %bias: tensor<768xbf16>) -> !Y {
  %zeros = arith.constant dense<0.0> : !Sum
  %sum = linalg.matmul
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>,
                       affine_map<(m, n, k) -> (m, n)>]
      ins(%x, %w : !X, !W) outs(%zeros : !Sum) -> !Sum

  %one = arith.constant 1.0 : f32
  %half = arith.constant 0.5 : f32
  %root_half = arith.constant 0.707106781 : f32
  %empty = tensor.empty() : !Y
  %y = linalg.generic {indexing_maps = [#mn, affine_map<(m, n) -> (n)>, #mn],
                       iterator_types = ["parallel", "parallel"]}
      ins(%sum, %bias : !Sum, tensor<768xbf16>) outs(%empty : !Y) {
  ^bb0(%s: f32, %b: bf16, %out: bf16):
    %wide = arith.extf %b : bf16 to f32
    %v = arith.addf %s, %wide : f32
    %scaled = arith.mulf %v, %root_half : f32
    %erf = math.erf %scaled : f32
    %twice = arith.addf %erf, %one : f32
    %gate = arith.mulf %twice, %half : f32
    %gelu = arith.mulf %v, %gate : f32
    %narrow = arith.truncf %gelu : f32 to bf16
    linalg.yield %narrow : bf16
  } -> !Y
  return %y : !Y
}
