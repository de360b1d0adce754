#map = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map1 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map2 = affine_map<(d0, d1, d2, d3) -> (d0, 0, d2, d3)>
module {
  func.func @main(%arg0: tensor<2x3x5x8xf16>, %arg1: tensor<2x3x7x8xf16>, %arg2: tensor<2x1x5x7xf16>) -> tensor<2x3x5x7xf16> {
    %cst = arith.constant 0.000000e+00 : f32
    %0 = tensor.empty() : tensor<2x3x8x7xf16>
    %transposed = linalg.transpose ins(%arg1 : tensor<2x3x7x8xf16>) outs(%0 : tensor<2x3x8x7xf16>) permutation = [0, 1, 3, 2] 
    %collapsed = tensor.collapse_shape %arg0 [[0, 1], [2], [3]] : tensor<2x3x5x8xf16> into tensor<6x5x8xf16>
    %collapsed_0 = tensor.collapse_shape %transposed [[0, 1], [2], [3]] : tensor<2x3x8x7xf16> into tensor<6x8x7xf16>
    %1 = tensor.empty() : tensor<6x5x7xf32>
    %2 = linalg.fill ins(%cst : f32) outs(%1 : tensor<6x5x7xf32>) -> tensor<6x5x7xf32>
    %3 = linalg.batch_matmul ins(%collapsed, %collapsed_0 : tensor<6x5x8xf16>, tensor<6x8x7xf16>) outs(%2 : tensor<6x5x7xf32>) -> tensor<6x5x7xf32>
    %4 = tensor.empty() : tensor<6x5x7xf16>
    %5 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%3 : tensor<6x5x7xf32>) outs(%4 : tensor<6x5x7xf16>) {
    ^bb0(%in: f32, %out: f16):
      %8 = arith.truncf %in : f32 to f16
      linalg.yield %8 : f16
    } -> tensor<6x5x7xf16>
    %expanded = tensor.expand_shape %5 [[0, 1], [2], [3]] output_shape [2, 3, 5, 7] : tensor<6x5x7xf16> into tensor<2x3x5x7xf16>
    %6 = tensor.empty() : tensor<2x3x5x7xf16>
    %7 = linalg.generic {indexing_maps = [#map1, #map2, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded, %arg2 : tensor<2x3x5x7xf16>, tensor<2x1x5x7xf16>) outs(%6 : tensor<2x3x5x7xf16>) {
    ^bb0(%in: f16, %in_1: f16, %out: f16):
      %8 = arith.addf %in, %in_1 : f16
      linalg.yield %8 : f16
    } -> tensor<2x3x5x7xf16>
    return %7 : tensor<2x3x5x7xf16>
  }
}
