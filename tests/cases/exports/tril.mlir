#map = affine_map<(d0) -> (d0)>
#map1 = affine_map<(d0, d1) -> (d0, d1)>
#map2 = affine_map<(d0, d1) -> (d1)>
#map3 = affine_map<(d0, d1) -> (0, d1)>
#map4 = affine_map<(d0, d1) -> (d0, 0)>
#map5 = affine_map<(d0, d1) -> ()>
module {
  func.func @main(%arg0: tensor<5x20xf16>, %arg1: tensor<12x20xf16>, %arg2: tensor<12xf16>) -> tensor<5x12xf16> {
    %c0_i64 = arith.constant 0 : i64
    %cst = arith.constant 0.000000e+00 : f32
    %cst_0 = arith.constant dense<0.000000e+00> : tensor<f16>
    %0 = tensor.empty() : tensor<20x12xf16>
    %transposed = linalg.transpose ins(%arg1 : tensor<12x20xf16>) outs(%0 : tensor<20x12xf16>) permutation = [1, 0] 
    %1 = tensor.empty() : tensor<12xf32>
    %2 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%arg2 : tensor<12xf16>) outs(%1 : tensor<12xf32>) {
    ^bb0(%in: f16, %out: f32):
      %22 = arith.extf %in : f16 to f32
      linalg.yield %22 : f32
    } -> tensor<12xf32>
    %3 = tensor.empty() : tensor<5x20xf32>
    %4 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%arg0 : tensor<5x20xf16>) outs(%3 : tensor<5x20xf32>) {
    ^bb0(%in: f16, %out: f32):
      %22 = arith.extf %in : f16 to f32
      linalg.yield %22 : f32
    } -> tensor<5x20xf32>
    %5 = tensor.empty() : tensor<20x12xf32>
    %6 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%transposed : tensor<20x12xf16>) outs(%5 : tensor<20x12xf32>) {
    ^bb0(%in: f16, %out: f32):
      %22 = arith.extf %in : f16 to f32
      linalg.yield %22 : f32
    } -> tensor<20x12xf32>
    %7 = tensor.empty() : tensor<5x12xf32>
    %8 = linalg.fill ins(%cst : f32) outs(%7 : tensor<5x12xf32>) -> tensor<5x12xf32>
    %9 = linalg.matmul ins(%4, %6 : tensor<5x20xf32>, tensor<20x12xf32>) outs(%8 : tensor<5x12xf32>) -> tensor<5x12xf32>
    %10 = linalg.generic {indexing_maps = [#map1, #map2, #map1], iterator_types = ["parallel", "parallel"]} ins(%9, %2 : tensor<5x12xf32>, tensor<12xf32>) outs(%7 : tensor<5x12xf32>) {
    ^bb0(%in: f32, %in_2: f32, %out: f32):
      %22 = arith.addf %in, %in_2 : f32
      linalg.yield %22 : f32
    } -> tensor<5x12xf32>
    %11 = tensor.empty() : tensor<5x12xf16>
    %12 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%10 : tensor<5x12xf32>) outs(%11 : tensor<5x12xf16>) {
    ^bb0(%in: f32, %out: f16):
      %22 = arith.truncf %in : f32 to f16
      linalg.yield %22 : f16
    } -> tensor<5x12xf16>
    %13 = tensor.empty() : tensor<12xi64>
    %14 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel"]} outs(%13 : tensor<12xi64>) {
    ^bb0(%out: i64):
      %22 = linalg.index 0 : index
      %23 = arith.index_cast %22 : index to i64
      linalg.yield %23 : i64
    } -> tensor<12xi64>
    %expanded = tensor.expand_shape %14 [[0, 1]] output_shape [1, 12] : tensor<12xi64> into tensor<1x12xi64>
    %15 = tensor.empty() : tensor<5xi64>
    %16 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel"]} outs(%15 : tensor<5xi64>) {
    ^bb0(%out: i64):
      %22 = linalg.index 0 : index
      %23 = arith.index_cast %22 : index to i64
      linalg.yield %23 : i64
    } -> tensor<5xi64>
    %expanded_1 = tensor.expand_shape %16 [[0, 1]] output_shape [5, 1] : tensor<5xi64> into tensor<5x1xi64>
    %17 = tensor.empty() : tensor<5x12xi64>
    %18 = linalg.generic {indexing_maps = [#map3, #map4, #map1], iterator_types = ["parallel", "parallel"]} ins(%expanded, %expanded_1 : tensor<1x12xi64>, tensor<5x1xi64>) outs(%17 : tensor<5x12xi64>) {
    ^bb0(%in: i64, %in_2: i64, %out: i64):
      %22 = arith.subi %in, %in_2 : i64
      linalg.yield %22 : i64
    } -> tensor<5x12xi64>
    %19 = tensor.empty() : tensor<5x12xi1>
    %20 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%18 : tensor<5x12xi64>) outs(%19 : tensor<5x12xi1>) {
    ^bb0(%in: i64, %out: i1):
      %22 = arith.cmpi sle, %in, %c0_i64 : i64
      linalg.yield %22 : i1
    } -> tensor<5x12xi1>
    %21 = linalg.generic {indexing_maps = [#map1, #map1, #map5, #map1], iterator_types = ["parallel", "parallel"]} ins(%20, %12, %cst_0 : tensor<5x12xi1>, tensor<5x12xf16>, tensor<f16>) outs(%11 : tensor<5x12xf16>) {
    ^bb0(%in: i1, %in_2: f16, %in_3: f16, %out: f16):
      %22 = arith.select %in, %in_2, %in_3 : f16
      linalg.yield %22 : f16
    } -> tensor<5x12xf16>
    return %21 : tensor<5x12xf16>
  }
}
