#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
module {
  func.func @main(%arg0: tensor<2x3x5x20xf16>, %arg1: tensor<12x20xf16>) -> tensor<2x3x5x12xf16> {
    %cst = arith.constant 0.000000e+00 : f32
    %cst_0 = arith.constant 0.000000e+00 : f16
    %0 = tensor.empty() : tensor<20x12xf16>
    %transposed = linalg.transpose ins(%arg1 : tensor<12x20xf16>) outs(%0 : tensor<20x12xf16>) permutation = [1, 0] 
    %collapsed = tensor.collapse_shape %arg0 [[0, 1, 2], [3]] : tensor<2x3x5x20xf16> into tensor<30x20xf16>
    %1 = tensor.empty() : tensor<30x12xf32>
    %2 = linalg.fill ins(%cst : f32) outs(%1 : tensor<30x12xf32>) -> tensor<30x12xf32>
    %3 = linalg.matmul ins(%collapsed, %transposed : tensor<30x20xf16>, tensor<20x12xf16>) outs(%2 : tensor<30x12xf32>) -> tensor<30x12xf32>
    %4 = tensor.empty() : tensor<30x12xf16>
    %5 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%3 : tensor<30x12xf32>) outs(%4 : tensor<30x12xf16>) {
    ^bb0(%in: f32, %out: f16):
      %8 = arith.truncf %in : f32 to f16
      linalg.yield %8 : f16
    } -> tensor<30x12xf16>
    %expanded = tensor.expand_shape %5 [[0, 1, 2], [3]] output_shape [2, 3, 5, 12] : tensor<30x12xf16> into tensor<2x3x5x12xf16>
    %6 = tensor.empty() : tensor<2x3x5x12xf16>
    %7 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded : tensor<2x3x5x12xf16>) outs(%6 : tensor<2x3x5x12xf16>) {
    ^bb0(%in: f16, %out: f16):
      %8 = arith.cmpf ugt, %in, %cst_0 : f16
      %9 = arith.select %8, %in, %cst_0 : f16
      linalg.yield %9 : f16
    } -> tensor<2x3x5x12xf16>
    return %7 : tensor<2x3x5x12xf16>
  }
}
