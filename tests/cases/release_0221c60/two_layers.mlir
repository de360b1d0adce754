// relu(x · w1) · w2 * 0.5, with w2 embedded and rows that need padding.
!H = tensor<8x36xf32>
!Y = tensor<8x10xf32>
func.func @two_layers(%x: tensor<8x32xf16>, %w1: tensor<32x36xf16>) -> !Y {
  %zeros = arith.constant dense<0.0> : !H
  %sum = linalg.matmul ins(%x, %w1 : tensor<8x32xf16>, tensor<32x36xf16>) outs(%zeros : !H) -> !H
  %relu = arith.maximumf %sum, %zeros : !H
  %hidden = arith.truncf %relu : !H to tensor<8x36xf16>
  %w2 = arith.constant dense<2.0> : tensor<36x10xf16>
  %none = arith.constant dense<0.0> : !Y
  %y = linalg.matmul ins(%hidden, %w2 : tensor<8x36xf16>, tensor<36x10xf16>) outs(%none : !Y) -> !Y
  %half = arith.constant dense<0.5> : !Y
  %r = arith.mulf %y, %half : !Y
  return %r : !Y
}
