#map = affine_map<(d0) -> (d0)>
#map1 = affine_map<(d0, d1) -> (d0, d1)>
#map2 = affine_map<(d0, d1) -> (d1)>
#map3 = affine_map<(d0, d1) -> (d0)>
#map4 = affine_map<(d0, d1) -> (d0, 0)>
module {
  func.func @main(%arg0: tensor<5x20xf16>, %arg1: tensor<12x20xf16>, %arg2: tensor<12xf16>) -> tensor<5x12xf16> {
    %cst = arith.constant 0.000000e+00 : f32
    %c0_i64 = arith.constant 0 : i64
    %cst_0 = arith.constant 0xFF800000 : f32
    %0 = tensor.empty() : tensor<20x12xf16>
    %transposed = linalg.transpose ins(%arg1 : tensor<12x20xf16>) outs(%0 : tensor<20x12xf16>) permutation = [1, 0] 
    %1 = tensor.empty() : tensor<12xf32>
    %2 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%arg2 : tensor<12xf16>) outs(%1 : tensor<12xf32>) {
    ^bb0(%in: f16, %out: f32):
      %26 = arith.extf %in : f16 to f32
      linalg.yield %26 : f32
    } -> tensor<12xf32>
    %3 = tensor.empty() : tensor<5x20xf32>
    %4 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%arg0 : tensor<5x20xf16>) outs(%3 : tensor<5x20xf32>) {
    ^bb0(%in: f16, %out: f32):
      %26 = arith.extf %in : f16 to f32
      linalg.yield %26 : f32
    } -> tensor<5x20xf32>
    %5 = tensor.empty() : tensor<20x12xf32>
    %6 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%transposed : tensor<20x12xf16>) outs(%5 : tensor<20x12xf32>) {
    ^bb0(%in: f16, %out: f32):
      %26 = arith.extf %in : f16 to f32
      linalg.yield %26 : f32
    } -> tensor<20x12xf32>
    %7 = tensor.empty() : tensor<5x12xf32>
    %8 = linalg.fill ins(%cst : f32) outs(%7 : tensor<5x12xf32>) -> tensor<5x12xf32>
    %9 = linalg.matmul ins(%4, %6 : tensor<5x20xf32>, tensor<20x12xf32>) outs(%8 : tensor<5x12xf32>) -> tensor<5x12xf32>
    %10 = linalg.generic {indexing_maps = [#map1, #map2, #map1], iterator_types = ["parallel", "parallel"]} ins(%9, %2 : tensor<5x12xf32>, tensor<12xf32>) outs(%7 : tensor<5x12xf32>) {
    ^bb0(%in: f32, %in_1: f32, %out: f32):
      %26 = arith.addf %in, %in_1 : f32
      linalg.yield %26 : f32
    } -> tensor<5x12xf32>
    %11 = tensor.empty() : tensor<5x12xf16>
    %12 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%10 : tensor<5x12xf32>) outs(%11 : tensor<5x12xf16>) {
    ^bb0(%in: f32, %out: f16):
      %26 = arith.truncf %in : f32 to f16
      linalg.yield %26 : f16
    } -> tensor<5x12xf16>
    %13 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%12 : tensor<5x12xf16>) outs(%7 : tensor<5x12xf32>) {
    ^bb0(%in: f16, %out: f32):
      %26 = arith.extf %in : f16 to f32
      linalg.yield %26 : f32
    } -> tensor<5x12xf32>
    %14 = tensor.empty() : tensor<5xi64>
    %15 = linalg.fill ins(%c0_i64 : i64) outs(%14 : tensor<5xi64>) -> tensor<5xi64>
    %16 = tensor.empty() : tensor<5xf32>
    %17 = linalg.fill ins(%cst_0 : f32) outs(%16 : tensor<5xf32>) -> tensor<5xf32>
    %18:2 = linalg.generic {indexing_maps = [#map1, #map3, #map3], iterator_types = ["parallel", "reduction"]} ins(%13 : tensor<5x12xf32>) outs(%17, %15 : tensor<5xf32>, tensor<5xi64>) {
    ^bb0(%in: f32, %out: f32, %out_1: i64):
      %26 = linalg.index 1 : index
      %27 = arith.index_cast %26 : index to i64
      %28 = arith.maximumf %in, %out : f32
      %29 = arith.cmpf ogt, %in, %out : f32
      %30 = arith.select %29, %27, %out_1 : i64
      linalg.yield %28, %30 : f32, i64
    } -> (tensor<5xf32>, tensor<5xi64>)
    %expanded = tensor.expand_shape %18#0 [[0, 1]] output_shape [5, 1] : tensor<5xf32> into tensor<5x1xf32>
    %19 = linalg.generic {indexing_maps = [#map1, #map4, #map1], iterator_types = ["parallel", "parallel"]} ins(%13, %expanded : tensor<5x12xf32>, tensor<5x1xf32>) outs(%7 : tensor<5x12xf32>) {
    ^bb0(%in: f32, %in_1: f32, %out: f32):
      %26 = arith.subf %in, %in_1 : f32
      linalg.yield %26 : f32
    } -> tensor<5x12xf32>
    %20 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%19 : tensor<5x12xf32>) outs(%7 : tensor<5x12xf32>) {
    ^bb0(%in: f32, %out: f32):
      %26 = math.exp %in : f32
      linalg.yield %26 : f32
    } -> tensor<5x12xf32>
    %21 = tensor.empty() : tensor<5x1xf32>
    %22 = linalg.fill ins(%cst : f32) outs(%21 : tensor<5x1xf32>) -> tensor<5x1xf32>
    %23 = linalg.generic {indexing_maps = [#map1, #map4], iterator_types = ["parallel", "reduction"]} ins(%20 : tensor<5x12xf32>) outs(%22 : tensor<5x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %26 = arith.addf %in, %out : f32
      linalg.yield %26 : f32
    } -> tensor<5x1xf32>
    %24 = linalg.generic {indexing_maps = [#map1, #map4, #map1], iterator_types = ["parallel", "parallel"]} ins(%20, %23 : tensor<5x12xf32>, tensor<5x1xf32>) outs(%7 : tensor<5x12xf32>) {
    ^bb0(%in: f32, %in_1: f32, %out: f32):
      %26 = arith.divf %in, %in_1 : f32
      linalg.yield %26 : f32
    } -> tensor<5x12xf32>
    %25 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%24 : tensor<5x12xf32>) outs(%11 : tensor<5x12xf16>) {
    ^bb0(%in: f32, %out: f16):
      %26 = arith.truncf %in : f32 to f16
      linalg.yield %26 : f16
    } -> tensor<5x12xf16>
    return %25 : tensor<5x12xf16>
  }
}
