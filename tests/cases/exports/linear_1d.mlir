#map = affine_map<(d0) -> (d0)>
#map1 = affine_map<(d0, d1) -> (d0, d1)>
#map2 = affine_map<(d0, d1) -> (d1)>
module {
  func.func @main(%arg0: tensor<20xf16>, %arg1: tensor<12x20xf16>, %arg2: tensor<12xf16>) -> tensor<12xf16> {
    %cst = arith.constant 0.000000e+00 : f32
    %expanded = tensor.expand_shape %arg0 [[0, 1]] output_shape [1, 20] : tensor<20xf16> into tensor<1x20xf16>
    %0 = tensor.empty() : tensor<20x12xf16>
    %transposed = linalg.transpose ins(%arg1 : tensor<12x20xf16>) outs(%0 : tensor<20x12xf16>) permutation = [1, 0] 
    %1 = tensor.empty() : tensor<12xf32>
    %2 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%arg2 : tensor<12xf16>) outs(%1 : tensor<12xf32>) {
    ^bb0(%in: f16, %out: f32):
      %13 = arith.extf %in : f16 to f32
      linalg.yield %13 : f32
    } -> tensor<12xf32>
    %3 = tensor.empty() : tensor<1x20xf32>
    %4 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%expanded : tensor<1x20xf16>) outs(%3 : tensor<1x20xf32>) {
    ^bb0(%in: f16, %out: f32):
      %13 = arith.extf %in : f16 to f32
      linalg.yield %13 : f32
    } -> tensor<1x20xf32>
    %5 = tensor.empty() : tensor<20x12xf32>
    %6 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%transposed : tensor<20x12xf16>) outs(%5 : tensor<20x12xf32>) {
    ^bb0(%in: f16, %out: f32):
      %13 = arith.extf %in : f16 to f32
      linalg.yield %13 : f32
    } -> tensor<20x12xf32>
    %7 = tensor.empty() : tensor<1x12xf32>
    %8 = linalg.fill ins(%cst : f32) outs(%7 : tensor<1x12xf32>) -> tensor<1x12xf32>
    %9 = linalg.matmul ins(%4, %6 : tensor<1x20xf32>, tensor<20x12xf32>) outs(%8 : tensor<1x12xf32>) -> tensor<1x12xf32>
    %10 = linalg.generic {indexing_maps = [#map1, #map2, #map1], iterator_types = ["parallel", "parallel"]} ins(%9, %2 : tensor<1x12xf32>, tensor<12xf32>) outs(%7 : tensor<1x12xf32>) {
    ^bb0(%in: f32, %in_0: f32, %out: f32):
      %13 = arith.addf %in, %in_0 : f32
      linalg.yield %13 : f32
    } -> tensor<1x12xf32>
    %11 = tensor.empty() : tensor<1x12xf16>
    %12 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%10 : tensor<1x12xf32>) outs(%11 : tensor<1x12xf16>) {
    ^bb0(%in: f32, %out: f16):
      %13 = arith.truncf %in : f32 to f16
      linalg.yield %13 : f16
    } -> tensor<1x12xf16>
    %collapsed = tensor.collapse_shape %12 [[0, 1]] : tensor<1x12xf16> into tensor<12xf16>
    return %collapsed : tensor<12xf16>
  }
}
