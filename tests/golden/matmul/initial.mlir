#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> (d1)>
module {
  func.func @payload(%arg0: memref<64x64xf16>, %arg1: memref<64x64xf16>, %arg2: memref<64xf32>, %arg3: memref<64x64xf32>) attributes {llvm.emit_c_interface} {
    %0 = bufferization.to_tensor %arg0 restrict : memref<64x64xf16> to tensor<64x64xf16>
    %1 = bufferization.to_tensor %arg1 restrict : memref<64x64xf16> to tensor<64x64xf16>
    %2 = bufferization.to_tensor %arg2 restrict : memref<64xf32> to tensor<64xf32>
    %3 = bufferization.to_tensor %arg3 restrict writable : memref<64x64xf32> to tensor<64x64xf32>
    %4 = linalg.matmul ins(%0, %1 : tensor<64x64xf16>, tensor<64x64xf16>) outs(%3 : tensor<64x64xf32>) -> tensor<64x64xf32>
    %5 = tensor.empty() : tensor<64x64xf32>
    %6 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel"]} ins(%4, %2 : tensor<64x64xf32>, tensor<64xf32>) outs(%5 : tensor<64x64xf32>) {
    ^bb0(%in: f32, %in_0: f32, %out: f32):
      %7 = arith.addf %in, %in_0 : f32
      %cst = arith.constant 0.000000e+00 : f32
      %8 = arith.maximumf %7, %cst : f32
      linalg.yield %8 : f32
    } -> tensor<64x64xf32>
    bufferization.materialize_in_destination %6 in restrict writable %arg3 : (tensor<64x64xf32>, memref<64x64xf32>) -> ()
    return
  }
}
