#map = affine_map<(d0, d1, d2, d3) -> (d0, d2, d3)>
#map1 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map2 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
module {
  func.func @main(%arg0: tensor<2x3x5x8xf16>, %arg1: tensor<2x1x8x7xf16>) -> tensor<2x3x5x7xf16> {
    %cst = arith.constant 0.000000e+00 : f32
    %collapsed = tensor.collapse_shape %arg0 [[0, 1], [2], [3]] : tensor<2x3x5x8xf16> into tensor<6x5x8xf16>
    %0 = tensor.empty() : tensor<2x3x8x7xf16>
    %collapsed_0 = tensor.collapse_shape %arg1 [[0, 1], [2], [3]] : tensor<2x1x8x7xf16> into tensor<2x8x7xf16>
    %1 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%collapsed_0 : tensor<2x8x7xf16>) outs(%0 : tensor<2x3x8x7xf16>) {
    ^bb0(%in: f16, %out: f16):
      linalg.yield %in : f16
    } -> tensor<2x3x8x7xf16>
    %collapsed_1 = tensor.collapse_shape %1 [[0, 1], [2], [3]] : tensor<2x3x8x7xf16> into tensor<6x8x7xf16>
    %2 = tensor.empty() : tensor<6x5x7xf32>
    %3 = linalg.fill ins(%cst : f32) outs(%2 : tensor<6x5x7xf32>) -> tensor<6x5x7xf32>
    %4 = linalg.batch_matmul ins(%collapsed, %collapsed_1 : tensor<6x5x8xf16>, tensor<6x8x7xf16>) outs(%3 : tensor<6x5x7xf32>) -> tensor<6x5x7xf32>
    %5 = tensor.empty() : tensor<6x5x7xf16>
    %6 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel", "parallel", "parallel"]} ins(%4 : tensor<6x5x7xf32>) outs(%5 : tensor<6x5x7xf16>) {
    ^bb0(%in: f32, %out: f16):
      %7 = arith.truncf %in : f32 to f16
      linalg.yield %7 : f16
    } -> tensor<6x5x7xf16>
    %expanded = tensor.expand_shape %6 [[0, 1], [2], [3]] output_shape [2, 3, 5, 7] : tensor<6x5x7xf16> into tensor<2x3x5x7xf16>
    return %expanded : tensor<2x3x5x7xf16>
  }
}
