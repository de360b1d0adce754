#map = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
module {
  func.func @main(%arg0: tensor<3x5x20xf16>, %arg1: tensor<3x7x20xf16>) -> tensor<3x5x7xf16> {
    %cst = arith.constant 0.000000e+00 : f32
    %expanded = tensor.expand_shape %arg1 [[0], [1], [2, 3]] output_shape [3, 7, 20, 1] : tensor<3x7x20xf16> into tensor<3x7x20x1xf16>
    %0 = tensor.empty() : tensor<3x20x7x1xf16>
    %transposed = linalg.transpose ins(%expanded : tensor<3x7x20x1xf16>) outs(%0 : tensor<3x20x7x1xf16>) permutation = [0, 2, 1, 3] 
    %collapsed = tensor.collapse_shape %transposed [[0], [1], [2, 3]] : tensor<3x20x7x1xf16> into tensor<3x20x7xf16>
    %1 = tensor.empty() : tensor<3x5x7xf32>
    %2 = linalg.fill ins(%cst : f32) outs(%1 : tensor<3x5x7xf32>) -> tensor<3x5x7xf32>
    %3 = linalg.batch_matmul ins(%arg0, %collapsed : tensor<3x5x20xf16>, tensor<3x20x7xf16>) outs(%2 : tensor<3x5x7xf32>) -> tensor<3x5x7xf32>
    %4 = tensor.empty() : tensor<3x5x7xf16>
    %5 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%3 : tensor<3x5x7xf32>) outs(%4 : tensor<3x5x7xf16>) {
    ^bb0(%in: f32, %out: f16):
      %7 = arith.truncf %in : f32 to f16
      linalg.yield %7 : f16
    } -> tensor<3x5x7xf16>
    %expanded_0 = tensor.expand_shape %5 [[0], [1], [2, 3]] output_shape [3, 5, 1, 7] : tensor<3x5x7xf16> into tensor<3x5x1x7xf16>
    %6 = tensor.empty() : tensor<3x5x7x1xf16>
    %transposed_1 = linalg.transpose ins(%expanded_0 : tensor<3x5x1x7xf16>) outs(%6 : tensor<3x5x7x1xf16>) permutation = [0, 1, 3, 2] 
    %collapsed_2 = tensor.collapse_shape %transposed_1 [[0], [1], [2, 3]] : tensor<3x5x7x1xf16> into tensor<3x5x7xf16>
    return %collapsed_2 : tensor<3x5x7xf16>
  }
}
