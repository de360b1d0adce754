#map = affine_map<(d0) -> (d0 * 32)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d2)>
#map2 = affine_map<(d0, d1, d2) -> (d2, d1)>
#map3 = affine_map<(d0, d1, d2) -> (d0, d1)>
module {
  func.func @payload(%arg0: memref<64x64xf16>, %arg1: memref<64x64xf16>, %arg2: memref<64xf32>, %arg3: memref<64x64xf32>) attributes {llvm.emit_c_interface} {
    %cst = arith.constant dense<0.000000e+00> : vector<32x32xf32>
    %0 = ub.poison : f32
    %cst_0 = arith.constant 0.000000e+00 : f16
    %c32 = arith.constant 32 : index
    %c64 = arith.constant 64 : index
    %c0 = arith.constant 0 : index
    %cst_1 = arith.constant 0.000000e+00 : f32
    %1 = bufferization.to_tensor %arg0 restrict : memref<64x64xf16> to tensor<64x64xf16>
    %2 = bufferization.to_tensor %arg1 restrict : memref<64x64xf16> to tensor<64x64xf16>
    %3 = bufferization.to_tensor %arg2 restrict : memref<64xf32> to tensor<64xf32>
    %4 = bufferization.to_tensor %arg3 restrict writable : memref<64x64xf32> to tensor<64x64xf32>
    %5 = tensor.empty() : tensor<64x64xf32>
    %6 = scf.forall (%arg4, %arg5) in (2, 2) shared_outs(%arg6 = %5) -> (tensor<64x64xf32>) {
      %7 = affine.apply #map(%arg4)
      %8 = affine.apply #map(%arg5)
      %extracted_slice = tensor.extract_slice %1[%7, 0] [32, 64] [1, 1] : tensor<64x64xf16> to tensor<32x64xf16>
      %extracted_slice_2 = tensor.extract_slice %2[0, %8] [64, 32] [1, 1] : tensor<64x64xf16> to tensor<64x32xf16>
      %extracted_slice_3 = tensor.extract_slice %4[%7, %8] [32, 32] [1, 1] : tensor<64x64xf32> to tensor<32x32xf32>
      %9 = vector.transfer_read %extracted_slice_3[%c0, %c0], %cst_1 {in_bounds = [true, true]} : tensor<32x32xf32>, vector<32x32xf32>
      %10 = scf.for %arg7 = %c0 to %c64 step %c32 iter_args(%arg8 = %9) -> (vector<32x32xf32>) {
        %extracted_slice_6 = tensor.extract_slice %extracted_slice[0, %arg7] [32, 32] [1, 1] : tensor<32x64xf16> to tensor<32x32xf16>
        %extracted_slice_7 = tensor.extract_slice %extracted_slice_2[%arg7, 0] [32, 32] [1, 1] : tensor<64x32xf16> to tensor<32x32xf16>
        %16 = vector.transfer_read %extracted_slice_6[%c0, %c0], %cst_0 {in_bounds = [true, true]} : tensor<32x32xf16>, vector<32x32xf16>
        %17 = vector.transfer_read %extracted_slice_7[%c0, %c0], %cst_0 {in_bounds = [true, true]} : tensor<32x32xf16>, vector<32x32xf16>
        %18 = vector.contract {indexing_maps = [#map1, #map2, #map3], iterator_types = ["parallel", "parallel", "reduction"], kind = #vector.kind<add>} %16, %17, %arg8 : vector<32x32xf16>, vector<32x32xf16> into vector<32x32xf32>
        scf.yield %18 : vector<32x32xf32>
      }
      %extracted_slice_4 = tensor.extract_slice %3[%8] [32] [1] : tensor<64xf32> to tensor<32xf32>
      %extracted_slice_5 = tensor.extract_slice %arg6[%7, %8] [32, 32] [1, 1] : tensor<64x64xf32> to tensor<32x32xf32>
      %11 = vector.transfer_read %extracted_slice_4[%c0], %0 {in_bounds = [true]} : tensor<32xf32>, vector<32xf32>
      %12 = vector.broadcast %11 : vector<32xf32> to vector<32x32xf32>
      %13 = arith.addf %10, %12 : vector<32x32xf32>
      %14 = arith.maximumf %13, %cst : vector<32x32xf32>
      %15 = vector.transfer_write %14, %extracted_slice_5[%c0, %c0] {in_bounds = [true, true]} : vector<32x32xf32>, tensor<32x32xf32>
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %15 into %arg6[%7, %8] [32, 32] [1, 1] : tensor<32x32xf32> into tensor<64x64xf32>
      }
    } {mapping = [#gpu.block<y>, #gpu.block<x>]}
    bufferization.materialize_in_destination %6 in restrict writable %arg3 : (tensor<64x64xf32>, memref<64x64xf32>) -> ()
    return
  }
}
