#map = affine_map<(d0) -> (d0)>
#map1 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
module {
  func.func @main(%arg0: tensor<1x3x8x8xf16>) -> tensor<1x4x6x6xf16> {
    %cst = arith.constant dense_resource<torch_tensor_4_3_3_3_torch.float16> : tensor<4x3x3x3xf16>
    %cst_0 = arith.constant dense_resource<torch_tensor_4_torch.float16> : tensor<4xf16>
    %0 = tensor.empty() : tensor<1x4x6x6xf32>
    %1 = tensor.empty() : tensor<4xf32>
    %2 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%cst_0 : tensor<4xf16>) outs(%1 : tensor<4xf32>) {
    ^bb0(%in: f16, %out: f32):
      %6 = arith.extf %in : f16 to f32
      linalg.yield %6 : f32
    } -> tensor<4xf32>
    %broadcasted = linalg.broadcast ins(%2 : tensor<4xf32>) outs(%0 : tensor<1x4x6x6xf32>) dimensions = [0, 2, 3] 
    %3 = linalg.conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%arg0, %cst : tensor<1x3x8x8xf16>, tensor<4x3x3x3xf16>) outs(%broadcasted : tensor<1x4x6x6xf32>) -> tensor<1x4x6x6xf32>
    %4 = tensor.empty() : tensor<1x4x6x6xf16>
    %5 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%3 : tensor<1x4x6x6xf32>) outs(%4 : tensor<1x4x6x6xf16>) {
    ^bb0(%in: f32, %out: f16):
      %6 = arith.truncf %in : f32 to f16
      linalg.yield %6 : f16
    } -> tensor<1x4x6x6xf16>
    return %5 : tensor<1x4x6x6xf16>
  }
}

{-#
  dialect_resources: {
    builtin: {
      torch_tensor_4_3_3_3_torch.float16: "0x02000000E7959B2E12B188B0BEAC9B2ACF9BE2305FA4852A72ABD8A8E2B114B014AD4D1FDF2C642F2DB05DAD792C1D3112A99C30F1A737259431B7B1C1AF3DAACDAC5231FCAFABAD4DB0C5B131AF4B317F2DF82D2F2151AE2B28C0B173B05AAEC52F392F76AD1C9FE12F1F32E32CA826213041AF9728C6B045B05DAE932DF42C4CAF712BC32E38A6861FB529A42FEA31BFB084ACD72C1A315C316F31E7285BB18824B5AFBDB17931AF3025B29C2826A80EA8A3ADBD2C4CAF842C3B2E69309B2C18B2FDAF262E2829CEB018AFCB3126305FAD33AADEB1169BA3B0C0B0",
      torch_tensor_4_torch.float16: "0x020000006EA166270BAD4F2F"
    }
  }
#-}
