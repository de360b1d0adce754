#map = affine_map<(d0, d1) -> (d0, d1)>
module {
  func.func @main(%arg0: tensor<3x5x20xf16>, %arg1: tensor<20x12xf16>) -> tensor<3x5x12xf16> {
    %cst = arith.constant 0.000000e+00 : f32
    %collapsed = tensor.collapse_shape %arg0 [[0, 1], [2]] : tensor<3x5x20xf16> into tensor<15x20xf16>
    %0 = tensor.empty() : tensor<15x12xf32>
    %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<15x12xf32>) -> tensor<15x12xf32>
    %2 = linalg.matmul ins(%collapsed, %arg1 : tensor<15x20xf16>, tensor<20x12xf16>) outs(%1 : tensor<15x12xf32>) -> tensor<15x12xf32>
    %3 = tensor.empty() : tensor<15x12xf16>
    %4 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%2 : tensor<15x12xf32>) outs(%3 : tensor<15x12xf16>) {
    ^bb0(%in: f32, %out: f16):
      %5 = arith.truncf %in : f32 to f16
      linalg.yield %5 : f16
    } -> tensor<15x12xf16>
    %expanded = tensor.expand_shape %4 [[0, 1], [2]] output_shape [3, 5, 12] : tensor<15x12xf16> into tensor<3x5x12xf16>
    return %expanded : tensor<3x5x12xf16>
  }
}
