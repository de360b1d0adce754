#map = affine_map<(d0) -> (d0 * 32)>
#map1 = affine_map<(d0, d1) -> (d0, d1)>
#map2 = affine_map<(d0, d1) -> (d1)>
module {
  func.func @payload(%arg0: memref<64x64xf16>, %arg1: memref<64x64xf16>, %arg2: memref<64xf32>, %arg3: memref<64x64xf32>) attributes {llvm.emit_c_interface} {
    %c32 = arith.constant 32 : index
    %c64 = arith.constant 64 : index
    %c0 = arith.constant 0 : index
    %cst = arith.constant 0.000000e+00 : f32
    %0 = bufferization.to_tensor %arg0 restrict : memref<64x64xf16> to tensor<64x64xf16>
    %1 = bufferization.to_tensor %arg1 restrict : memref<64x64xf16> to tensor<64x64xf16>
    %2 = bufferization.to_tensor %arg2 restrict : memref<64xf32> to tensor<64xf32>
    %3 = bufferization.to_tensor %arg3 restrict writable : memref<64x64xf32> to tensor<64x64xf32>
    %4 = tensor.empty() : tensor<64x64xf32>
    %5 = scf.forall (%arg4, %arg5) in (2, 2) shared_outs(%arg6 = %4) -> (tensor<64x64xf32>) {
      %6 = affine.apply #map(%arg4)
      %7 = affine.apply #map(%arg5)
      %extracted_slice = tensor.extract_slice %0[%6, 0] [32, 64] [1, 1] : tensor<64x64xf16> to tensor<32x64xf16>
      %extracted_slice_0 = tensor.extract_slice %1[0, %7] [64, 32] [1, 1] : tensor<64x64xf16> to tensor<64x32xf16>
      %extracted_slice_1 = tensor.extract_slice %3[%6, %7] [32, 32] [1, 1] : tensor<64x64xf32> to tensor<32x32xf32>
      %8 = scf.for %arg7 = %c0 to %c64 step %c32 iter_args(%arg8 = %extracted_slice_1) -> (tensor<32x32xf32>) {
        %extracted_slice_4 = tensor.extract_slice %extracted_slice[0, %arg7] [32, 32] [1, 1] : tensor<32x64xf16> to tensor<32x32xf16>
        %extracted_slice_5 = tensor.extract_slice %extracted_slice_0[%arg7, 0] [32, 32] [1, 1] : tensor<64x32xf16> to tensor<32x32xf16>
        %10 = linalg.matmul ins(%extracted_slice_4, %extracted_slice_5 : tensor<32x32xf16>, tensor<32x32xf16>) outs(%arg8 : tensor<32x32xf32>) -> tensor<32x32xf32>
        scf.yield %10 : tensor<32x32xf32>
      }
      %extracted_slice_2 = tensor.extract_slice %2[%7] [32] [1] : tensor<64xf32> to tensor<32xf32>
      %extracted_slice_3 = tensor.extract_slice %arg6[%6, %7] [32, 32] [1, 1] : tensor<64x64xf32> to tensor<32x32xf32>
      %9 = linalg.generic {indexing_maps = [#map1, #map2, #map1], iterator_types = ["parallel", "parallel"]} ins(%8, %extracted_slice_2 : tensor<32x32xf32>, tensor<32xf32>) outs(%extracted_slice_3 : tensor<32x32xf32>) {
      ^bb0(%in: f32, %in_4: f32, %out: f32):
        %10 = arith.addf %in, %in_4 : f32
        %11 = arith.maximumf %10, %cst : f32
        linalg.yield %11 : f32
      } -> tensor<32x32xf32>
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %9 into %arg6[%6, %7] [32, 32] [1, 1] : tensor<32x32xf32> into tensor<64x64xf32>
      }
    } {mapping = [#gpu.block<y>, #gpu.block<x>]}
    bufferization.materialize_in_destination %5 in restrict writable %arg3 : (tensor<64x64xf32>, memref<64x64xf32>) -> ()
    return
  }
}
