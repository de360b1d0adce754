// Two layers whose sizes break the hardware's rules for rows (K = 100, N = 10), so that their
// buffers are padded: relu(x · W1) · W2 + bias.
!X = tensor<33x784xf16>
!W1 = tensor<784x100xf16>
!W2 = tensor<100x10xf16>
!Hidden = tensor<33x100xf32>
!Y = tensor<33x10xf32>

func.func @classifier(%x: !X, %w1: !W1, %w2: !W2, %bias: tensor<10xf32>) -> !Y {
  %zeros = arith.constant dense<0.0> : !Hidden
  %sum = linalg.matmul ins(%x, %w1 : !X, !W1) outs(%zeros : !Hidden) -> !Hidden
  %relu = arith.maximumf %sum, %zeros : !Hidden
  %hidden = arith.truncf %relu : !Hidden to tensor<33x100xf16>

  %empty = tensor.empty() : !Y
  %rows = linalg.broadcast ins(%bias : tensor<10xf32>) outs(%empty : !Y) dimensions = [0]
  %y = linalg.matmul ins(%hidden, %w2 : tensor<33x100xf16>, !W2) outs(%rows : !Y) -> !Y
  return %y : !Y
}
