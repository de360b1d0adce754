#map = affine_map<(d0) -> (d0)>
#map1 = affine_map<(d0, d1) -> (d0, d1)>
#map2 = affine_map<(d0, d1) -> (d1)>
#map3 = affine_map<(d0, d1) -> (0, d1)>
module {
  func.func @main(%arg0: tensor<5x4x5xf16>) -> tensor<5x1xf16> {
    %cst = arith.constant 0.000000e+00 : f32
    %cst_0 = arith.constant 1.000000e+00 : f32
    %cst_1 = arith.constant dense<0.104736328> : tensor<1xf32>
    %cst_2 = arith.constant dense_resource<torch_tensor_1_12_torch.float16> : tensor<1x12xf16>
    %cst_3 = arith.constant dense_resource<torch_tensor_12_torch.float16_5> : tensor<12xf16>
    %cst_4 = arith.constant dense_resource<torch_tensor_12_torch.float16_4> : tensor<12xf16>
    %cst_5 = arith.constant dense_resource<torch_tensor_12_torch.float16_3> : tensor<12xf16>
    %cst_6 = arith.constant 1.000000e-05 : f64
    %cst_7 = arith.constant dense_resource<torch_tensor_12_torch.float16_2> : tensor<12xf16>
    %cst_8 = arith.constant dense_resource<torch_tensor_12_torch.float16_1> : tensor<12xf16>
    %cst_9 = arith.constant dense_resource<torch_tensor_12_torch.float16> : tensor<12xf16>
    %cst_10 = arith.constant dense_resource<torch_tensor_12_20_torch.float16> : tensor<12x20xf16>
    %cst_11 = arith.constant 0.000000e+00 : f16
    %collapsed = tensor.collapse_shape %arg0 [[0], [1, 2]] : tensor<5x4x5xf16> into tensor<5x20xf16>
    %0 = tensor.empty() : tensor<20x12xf16>
    %transposed = linalg.transpose ins(%cst_10 : tensor<12x20xf16>) outs(%0 : tensor<20x12xf16>) permutation = [1, 0] 
    %1 = tensor.empty() : tensor<12xf32>
    %2 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%cst_9 : tensor<12xf16>) outs(%1 : tensor<12xf32>) {
    ^bb0(%in: f16, %out: f32):
      %37 = arith.extf %in : f16 to f32
      linalg.yield %37 : f32
    } -> tensor<12xf32>
    %3 = tensor.empty() : tensor<5x20xf32>
    %4 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%collapsed : tensor<5x20xf16>) outs(%3 : tensor<5x20xf32>) {
    ^bb0(%in: f16, %out: f32):
      %37 = arith.extf %in : f16 to f32
      linalg.yield %37 : f32
    } -> tensor<5x20xf32>
    %5 = tensor.empty() : tensor<20x12xf32>
    %6 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%transposed : tensor<20x12xf16>) outs(%5 : tensor<20x12xf32>) {
    ^bb0(%in: f16, %out: f32):
      %37 = arith.extf %in : f16 to f32
      linalg.yield %37 : f32
    } -> tensor<20x12xf32>
    %7 = tensor.empty() : tensor<5x12xf32>
    %8 = linalg.fill ins(%cst : f32) outs(%7 : tensor<5x12xf32>) -> tensor<5x12xf32>
    %9 = linalg.matmul ins(%4, %6 : tensor<5x20xf32>, tensor<20x12xf32>) outs(%8 : tensor<5x12xf32>) -> tensor<5x12xf32>
    %10 = linalg.generic {indexing_maps = [#map1, #map2, #map1], iterator_types = ["parallel", "parallel"]} ins(%9, %2 : tensor<5x12xf32>, tensor<12xf32>) outs(%7 : tensor<5x12xf32>) {
    ^bb0(%in: f32, %in_13: f32, %out: f32):
      %37 = arith.addf %in, %in_13 : f32
      linalg.yield %37 : f32
    } -> tensor<5x12xf32>
    %11 = tensor.empty() : tensor<5x12xf16>
    %12 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%10 : tensor<5x12xf32>) outs(%11 : tensor<5x12xf16>) {
    ^bb0(%in: f32, %out: f16):
      %37 = arith.truncf %in : f32 to f16
      linalg.yield %37 : f16
    } -> tensor<5x12xf16>
    %13 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%cst_8 : tensor<12xf16>) outs(%1 : tensor<12xf32>) {
    ^bb0(%in: f16, %out: f32):
      %37 = arith.extf %in : f16 to f32
      linalg.yield %37 : f32
    } -> tensor<12xf32>
    %14 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%cst_7 : tensor<12xf16>) outs(%1 : tensor<12xf32>) {
    ^bb0(%in: f16, %out: f32):
      %37 = arith.extf %in : f16 to f32
      linalg.yield %37 : f32
    } -> tensor<12xf32>
    %15 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%14 : tensor<12xf32>) outs(%1 : tensor<12xf32>) {
    ^bb0(%in: f32, %out: f32):
      %37 = arith.truncf %cst_6 : f64 to f32
      %38 = arith.addf %in, %37 : f32
      linalg.yield %38 : f32
    } -> tensor<12xf32>
    %16 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%15 : tensor<12xf32>) outs(%1 : tensor<12xf32>) {
    ^bb0(%in: f32, %out: f32):
      %37 = math.sqrt %in : f32
      linalg.yield %37 : f32
    } -> tensor<12xf32>
    %17 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%16 : tensor<12xf32>) outs(%1 : tensor<12xf32>) {
    ^bb0(%in: f32, %out: f32):
      %37 = arith.cmpf one, %in, %cst : f32
      cf.assert %37, "unimplemented: tensor with zero element"
      %38 = arith.divf %cst_0, %in : f32
      linalg.yield %38 : f32
    } -> tensor<12xf32>
    %18 = linalg.generic {indexing_maps = [#map1, #map2, #map1], iterator_types = ["parallel", "parallel"]} ins(%12, %13 : tensor<5x12xf16>, tensor<12xf32>) outs(%7 : tensor<5x12xf32>) {
    ^bb0(%in: f16, %in_13: f32, %out: f32):
      %37 = arith.extf %in : f16 to f32
      %38 = arith.subf %37, %in_13 : f32
      linalg.yield %38 : f32
    } -> tensor<5x12xf32>
    %19 = linalg.generic {indexing_maps = [#map1, #map2, #map1], iterator_types = ["parallel", "parallel"]} ins(%18, %17 : tensor<5x12xf32>, tensor<12xf32>) outs(%7 : tensor<5x12xf32>) {
    ^bb0(%in: f32, %in_13: f32, %out: f32):
      %37 = arith.mulf %in, %in_13 : f32
      linalg.yield %37 : f32
    } -> tensor<5x12xf32>
    %20 = linalg.generic {indexing_maps = [#map1, #map2, #map1], iterator_types = ["parallel", "parallel"]} ins(%19, %cst_5 : tensor<5x12xf32>, tensor<12xf16>) outs(%7 : tensor<5x12xf32>) {
    ^bb0(%in: f32, %in_13: f16, %out: f32):
      %37 = arith.extf %in_13 : f16 to f32
      %38 = arith.mulf %in, %37 : f32
      linalg.yield %38 : f32
    } -> tensor<5x12xf32>
    %21 = linalg.generic {indexing_maps = [#map1, #map2, #map1], iterator_types = ["parallel", "parallel"]} ins(%20, %cst_4 : tensor<5x12xf32>, tensor<12xf16>) outs(%7 : tensor<5x12xf32>) {
    ^bb0(%in: f32, %in_13: f16, %out: f32):
      %37 = arith.extf %in_13 : f16 to f32
      %38 = arith.addf %in, %37 : f32
      linalg.yield %38 : f32
    } -> tensor<5x12xf32>
    %22 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%21 : tensor<5x12xf32>) outs(%11 : tensor<5x12xf16>) {
    ^bb0(%in: f32, %out: f16):
      %37 = arith.truncf %in : f32 to f16
      linalg.yield %37 : f16
    } -> tensor<5x12xf16>
    %expanded = tensor.expand_shape %cst_3 [[0, 1]] output_shape [1, 12] : tensor<12xf16> into tensor<1x12xf16>
    %23 = tensor.empty() : tensor<5x12xi1>
    %24 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%22 : tensor<5x12xf16>) outs(%23 : tensor<5x12xi1>) {
    ^bb0(%in: f16, %out: i1):
      %37 = arith.cmpf ogt, %in, %cst_11 : f16
      linalg.yield %37 : i1
    } -> tensor<5x12xi1>
    %25 = linalg.generic {indexing_maps = [#map3, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%expanded, %22 : tensor<1x12xf16>, tensor<5x12xf16>) outs(%11 : tensor<5x12xf16>) {
    ^bb0(%in: f16, %in_13: f16, %out: f16):
      %37 = arith.mulf %in, %in_13 : f16
      linalg.yield %37 : f16
    } -> tensor<5x12xf16>
    %26 = linalg.generic {indexing_maps = [#map1, #map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%24, %22, %25 : tensor<5x12xi1>, tensor<5x12xf16>, tensor<5x12xf16>) outs(%11 : tensor<5x12xf16>) {
    ^bb0(%in: i1, %in_13: f16, %in_14: f16, %out: f16):
      %37 = arith.select %in, %in_13, %in_14 : f16
      linalg.yield %37 : f16
    } -> tensor<5x12xf16>
    %27 = tensor.empty() : tensor<12x1xf16>
    %transposed_12 = linalg.transpose ins(%cst_2 : tensor<1x12xf16>) outs(%27 : tensor<12x1xf16>) permutation = [1, 0] 
    %28 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%26 : tensor<5x12xf16>) outs(%7 : tensor<5x12xf32>) {
    ^bb0(%in: f16, %out: f32):
      %37 = arith.extf %in : f16 to f32
      linalg.yield %37 : f32
    } -> tensor<5x12xf32>
    %29 = tensor.empty() : tensor<12x1xf32>
    %30 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%transposed_12 : tensor<12x1xf16>) outs(%29 : tensor<12x1xf32>) {
    ^bb0(%in: f16, %out: f32):
      %37 = arith.extf %in : f16 to f32
      linalg.yield %37 : f32
    } -> tensor<12x1xf32>
    %31 = tensor.empty() : tensor<5x1xf32>
    %32 = linalg.fill ins(%cst : f32) outs(%31 : tensor<5x1xf32>) -> tensor<5x1xf32>
    %33 = linalg.matmul ins(%28, %30 : tensor<5x12xf32>, tensor<12x1xf32>) outs(%32 : tensor<5x1xf32>) -> tensor<5x1xf32>
    %34 = linalg.generic {indexing_maps = [#map1, #map2, #map1], iterator_types = ["parallel", "parallel"]} ins(%33, %cst_1 : tensor<5x1xf32>, tensor<1xf32>) outs(%31 : tensor<5x1xf32>) {
    ^bb0(%in: f32, %in_13: f32, %out: f32):
      %37 = arith.addf %in, %in_13 : f32
      linalg.yield %37 : f32
    } -> tensor<5x1xf32>
    %35 = tensor.empty() : tensor<5x1xf16>
    %36 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%34 : tensor<5x1xf32>) outs(%35 : tensor<5x1xf16>) {
    ^bb0(%in: f32, %out: f16):
      %37 = arith.truncf %in : f32 to f16
      linalg.yield %37 : f16
    } -> tensor<5x1xf16>
    return %36 : tensor<5x1xf16>
  }
}

{-#
  dialect_resources: {
    builtin: {
      torch_tensor_1_12_torch.float16: "0x02000000A43367AD7CB1D5AE94B42B3070B02AB252B15031E4301733",
      torch_tensor_12_torch.float16_5: "0x02000000003400340034003400340034003400340034003400340034",
      torch_tensor_12_torch.float16_4: "0x02000000000000000000000000000000000000000000000000000000",
      torch_tensor_12_torch.float16_3: "0x02000000003C003C003C003C003C003C003C003C003C003C003C003C",
      torch_tensor_12_torch.float16_2: "0x02000000003C003C003C003C003C003C003C003C003C003C003C003C",
      torch_tensor_12_torch.float16_1: "0x02000000000000000000000000000000000000000000000000000000",
      torch_tensor_12_torch.float16: "0x02000000BA2C5E319BACDD0D5E2FECB22C31EBB1501ADEA88AAF9127",
      torch_tensor_12_20_torch.float16: "0x02000000DB96AD2FE4B144B183ADAD2B899CAC3114A5932B53ACA0A9D6B2BDB0E6AD3E20A82D4B30DAB03BAE332DF131E4A95B319DA80F267B32A3B281B03FAB94AD2F32A3B096AE00B1B4B22DB02732632EF02E052256AFD828AEB22CB161AF8430323059AE22A094301D33AE2DBC27CC3037B055298CB1F6B065AF7A2EC12D3DB0532CDB2F3AA75F20A22A7030DF3284B13FADA02DEE313A325032B22939B244257AB0ABB25C32713123B35B29D2A8B6A88DAE812D3DB03F2D3D2F1F315A2D15B3A4B0252FFE2995B11FB0BB32D2303DAE34ABD1B21E9C63B185B14FA24C28DCAD3F305BB07E32E73009B220AB2A212D28CA2A9E2DDC22FCAEC62EDDB23EB02AABF9AE02ADDDB117AA1E2AA9B0E0A11F31E2A55D1EF0A4CB298D30C7328B30CB3224A46EB2C9AEDF30F0951DAF7CB1B2B20AB2CEA9D92FBD2FE7B2773099B10DAACDAD83A99FA96CB22EB27BA8EC1980AE642D71B2BAA34B32D6AD76322F2D75B287309BA663AEB931C8B12426FEA91C31FD2BE02E0E2DE2AA05AAE6B1C12FAE31E5300CB11B210BB1E1AF2BB0E42C44B0FF9CD1209D3069B1EAB028B0023125AD09322D2D4027D196A8A92F2789AA6F964E2799B180AFC731CFB11CA414332B2D7C1E33B2172F19B110ACCDAC3DA80219E73125276932613086B06B2E0FB111AE362C"
    }
  }
#-}
