#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> (d0, 0)>
#map2 = affine_map<(d0, d1) -> (0, d1)>
#map3 = affine_map<(d0, d1) -> ()>
module {
  func.func @main(%arg0: tensor<5x20xf16>, %arg1: tensor<12x20xf16>, %arg2: tensor<5x1xf16>, %arg3: tensor<1x12xf16>, %arg4: tensor<f16>) -> tensor<5x12xf16> {
    %cst = arith.constant 0.000000e+00 : f32
    %0 = tensor.empty() : tensor<20x12xf16>
    %transposed = linalg.transpose ins(%arg1 : tensor<12x20xf16>) outs(%0 : tensor<20x12xf16>) permutation = [1, 0] 
    %1 = tensor.empty() : tensor<5x12xf32>
    %2 = linalg.fill ins(%cst : f32) outs(%1 : tensor<5x12xf32>) -> tensor<5x12xf32>
    %3 = linalg.matmul ins(%arg0, %transposed : tensor<5x20xf16>, tensor<20x12xf16>) outs(%2 : tensor<5x12xf32>) -> tensor<5x12xf32>
    %4 = tensor.empty() : tensor<5x12xf16>
    %5 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%3 : tensor<5x12xf32>) outs(%4 : tensor<5x12xf16>) {
    ^bb0(%in: f32, %out: f16):
      %11 = arith.truncf %in : f32 to f16
      linalg.yield %11 : f16
    } -> tensor<5x12xf16>
    %6 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel"]} ins(%5, %arg2 : tensor<5x12xf16>, tensor<5x1xf16>) outs(%4 : tensor<5x12xf16>) {
    ^bb0(%in: f16, %in_0: f16, %out: f16):
      %11 = arith.mulf %in, %in_0 : f16
      linalg.yield %11 : f16
    } -> tensor<5x12xf16>
    %7 = tensor.empty() : tensor<1x12xf16>
    %8 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%arg3 : tensor<1x12xf16>) outs(%7 : tensor<1x12xf16>) {
    ^bb0(%in: f16, %out: f16):
      %11 = math.exp %in : f16
      linalg.yield %11 : f16
    } -> tensor<1x12xf16>
    %9 = linalg.generic {indexing_maps = [#map, #map2, #map], iterator_types = ["parallel", "parallel"]} ins(%6, %8 : tensor<5x12xf16>, tensor<1x12xf16>) outs(%4 : tensor<5x12xf16>) {
    ^bb0(%in: f16, %in_0: f16, %out: f16):
      %11 = arith.addf %in, %in_0 : f16
      linalg.yield %11 : f16
    } -> tensor<5x12xf16>
    %10 = linalg.generic {indexing_maps = [#map, #map3, #map], iterator_types = ["parallel", "parallel"]} ins(%9, %arg4 : tensor<5x12xf16>, tensor<f16>) outs(%4 : tensor<5x12xf16>) {
    ^bb0(%in: f16, %in_0: f16, %out: f16):
      %11 = arith.subf %in, %in_0 : f16
      linalg.yield %11 : f16
    } -> tensor<5x12xf16>
    return %10 : tensor<5x12xf16>
  }
}
