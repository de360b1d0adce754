#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
module {
  func.func @main(%arg0: tensor<3x5x20xf16>, %arg1: tensor<12x20xf16>, %arg2: tensor<18x12xf16>, %arg3: tensor<12x18xf16>) -> tensor<3x5x12xf16> {
    %cst = arith.constant 0.000000e+00 : f32
    %cst_0 = arith.constant 1.000000e+00 : f16
    %cst_1 = arith.constant 2.000000e+00 : f16
    %cst_2 = arith.constant 5.000000e-01 : f16
    %0 = tensor.empty() : tensor<20x12xf16>
    %transposed = linalg.transpose ins(%arg1 : tensor<12x20xf16>) outs(%0 : tensor<20x12xf16>) permutation = [1, 0] 
    %collapsed = tensor.collapse_shape %arg0 [[0, 1], [2]] : tensor<3x5x20xf16> into tensor<15x20xf16>
    %1 = tensor.empty() : tensor<15x12xf32>
    %2 = linalg.fill ins(%cst : f32) outs(%1 : tensor<15x12xf32>) -> tensor<15x12xf32>
    %3 = linalg.matmul ins(%collapsed, %transposed : tensor<15x20xf16>, tensor<20x12xf16>) outs(%2 : tensor<15x12xf32>) -> tensor<15x12xf32>
    %4 = tensor.empty() : tensor<15x12xf16>
    %5 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%3 : tensor<15x12xf32>) outs(%4 : tensor<15x12xf16>) {
    ^bb0(%in: f32, %out: f16):
      %19 = arith.truncf %in : f32 to f16
      linalg.yield %19 : f16
    } -> tensor<15x12xf16>
    %expanded = tensor.expand_shape %5 [[0, 1], [2]] output_shape [3, 5, 12] : tensor<15x12xf16> into tensor<3x5x12xf16>
    %6 = tensor.empty() : tensor<12x18xf16>
    %transposed_3 = linalg.transpose ins(%arg2 : tensor<18x12xf16>) outs(%6 : tensor<12x18xf16>) permutation = [1, 0] 
    %7 = tensor.empty() : tensor<15x18xf32>
    %8 = linalg.fill ins(%cst : f32) outs(%7 : tensor<15x18xf32>) -> tensor<15x18xf32>
    %9 = linalg.matmul ins(%5, %transposed_3 : tensor<15x12xf16>, tensor<12x18xf16>) outs(%8 : tensor<15x18xf32>) -> tensor<15x18xf32>
    %10 = tensor.empty() : tensor<15x18xf16>
    %11 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%9 : tensor<15x18xf32>) outs(%10 : tensor<15x18xf16>) {
    ^bb0(%in: f32, %out: f16):
      %19 = arith.truncf %in : f32 to f16
      linalg.yield %19 : f16
    } -> tensor<15x18xf16>
    %expanded_4 = tensor.expand_shape %11 [[0, 1], [2]] output_shape [3, 5, 18] : tensor<15x18xf16> into tensor<3x5x18xf16>
    %12 = tensor.empty() : tensor<3x5x18xf16>
    %13 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_4 : tensor<3x5x18xf16>) outs(%12 : tensor<3x5x18xf16>) {
    ^bb0(%in: f16, %out: f16):
      %19 = math.sqrt %cst_1 : f16
      %20 = arith.divf %in, %19 : f16
      %21 = math.erf %20 : f16
      %22 = arith.addf %21, %cst_0 : f16
      %23 = arith.mulf %22, %cst_2 : f16
      %24 = arith.mulf %in, %23 : f16
      linalg.yield %24 : f16
    } -> tensor<3x5x18xf16>
    %14 = tensor.empty() : tensor<18x12xf16>
    %transposed_5 = linalg.transpose ins(%arg3 : tensor<12x18xf16>) outs(%14 : tensor<18x12xf16>) permutation = [1, 0] 
    %collapsed_6 = tensor.collapse_shape %13 [[0, 1], [2]] : tensor<3x5x18xf16> into tensor<15x18xf16>
    %15 = linalg.matmul ins(%collapsed_6, %transposed_5 : tensor<15x18xf16>, tensor<18x12xf16>) outs(%2 : tensor<15x12xf32>) -> tensor<15x12xf32>
    %16 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%15 : tensor<15x12xf32>) outs(%4 : tensor<15x12xf16>) {
    ^bb0(%in: f32, %out: f16):
      %19 = arith.truncf %in : f32 to f16
      linalg.yield %19 : f16
    } -> tensor<15x12xf16>
    %expanded_7 = tensor.expand_shape %16 [[0, 1], [2]] output_shape [3, 5, 12] : tensor<15x12xf16> into tensor<3x5x12xf16>
    %17 = tensor.empty() : tensor<3x5x12xf16>
    %18 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded, %expanded_7 : tensor<3x5x12xf16>, tensor<3x5x12xf16>) outs(%17 : tensor<3x5x12xf16>) {
    ^bb0(%in: f16, %in_8: f16, %out: f16):
      %19 = arith.addf %in, %in_8 : f16
      linalg.yield %19 : f16
    } -> tensor<3x5x12xf16>
    return %18 : tensor<3x5x12xf16>
  }
}
