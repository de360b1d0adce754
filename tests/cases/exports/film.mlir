#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map2 = affine_map<(d0, d1, d2) -> (d0, 0, d2)>
#map3 = affine_map<(d0, d1, d2) -> (d0, d1, 0)>
module {
  func.func @main(%arg0: tensor<3x5x20xf16>, %arg1: tensor<12x20xf16>, %arg2: tensor<3x1x12xf16>, %arg3: tensor<3x5x1xf16>) -> tensor<3x5x12xf16> {
    %cst = arith.constant 0.000000e+00 : f32
    %cst_0 = arith.constant 1.000000e+00 : f16
    %0 = tensor.empty() : tensor<20x12xf16>
    %transposed = linalg.transpose ins(%arg1 : tensor<12x20xf16>) outs(%0 : tensor<20x12xf16>) permutation = [1, 0] 
    %collapsed = tensor.collapse_shape %arg0 [[0, 1], [2]] : tensor<3x5x20xf16> into tensor<15x20xf16>
    %1 = tensor.empty() : tensor<15x12xf32>
    %2 = linalg.fill ins(%cst : f32) outs(%1 : tensor<15x12xf32>) -> tensor<15x12xf32>
    %3 = linalg.matmul ins(%collapsed, %transposed : tensor<15x20xf16>, tensor<20x12xf16>) outs(%2 : tensor<15x12xf32>) -> tensor<15x12xf32>
    %4 = tensor.empty() : tensor<15x12xf16>
    %5 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%3 : tensor<15x12xf32>) outs(%4 : tensor<15x12xf16>) {
    ^bb0(%in: f32, %out: f16):
      %11 = arith.truncf %in : f32 to f16
      linalg.yield %11 : f16
    } -> tensor<15x12xf16>
    %expanded = tensor.expand_shape %5 [[0, 1], [2]] output_shape [3, 5, 12] : tensor<15x12xf16> into tensor<3x5x12xf16>
    %6 = tensor.empty() : tensor<3x1x12xf16>
    %7 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg2 : tensor<3x1x12xf16>) outs(%6 : tensor<3x1x12xf16>) {
    ^bb0(%in: f16, %out: f16):
      %11 = arith.addf %in, %cst_0 : f16
      linalg.yield %11 : f16
    } -> tensor<3x1x12xf16>
    %8 = tensor.empty() : tensor<3x5x12xf16>
    %9 = linalg.generic {indexing_maps = [#map1, #map2, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded, %7 : tensor<3x5x12xf16>, tensor<3x1x12xf16>) outs(%8 : tensor<3x5x12xf16>) {
    ^bb0(%in: f16, %in_1: f16, %out: f16):
      %11 = arith.mulf %in, %in_1 : f16
      linalg.yield %11 : f16
    } -> tensor<3x5x12xf16>
    %10 = linalg.generic {indexing_maps = [#map1, #map3, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%9, %arg3 : tensor<3x5x12xf16>, tensor<3x5x1xf16>) outs(%8 : tensor<3x5x12xf16>) {
    ^bb0(%in: f16, %in_1: f16, %out: f16):
      %11 = arith.addf %in, %in_1 : f16
      linalg.yield %11 : f16
    } -> tensor<3x5x12xf16>
    return %10 : tensor<3x5x12xf16>
  }
}
