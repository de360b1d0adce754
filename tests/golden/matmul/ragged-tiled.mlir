#map = affine_map<(d0) -> (d0 * 32)>
module {
  func.func @payload(%arg0: memref<2x20x40xbf16>, %arg1: memref<2x40x40xbf16>, %arg2: memref<2x20x40xf32>) attributes {llvm.emit_c_interface} {
    %c32 = arith.constant 32 : index
    %c64 = arith.constant 64 : index
    %c0 = arith.constant 0 : index
    %cst = arith.constant 0.000000e+00 : f32
    %cst_0 = arith.constant 0.000000e+00 : bf16
    %0 = bufferization.to_tensor %arg0 restrict : memref<2x20x40xbf16> to tensor<2x20x40xbf16>
    %extracted_slice = tensor.extract_slice %0[0, 0, 0] [2, 20, 36] [1, 1, 1] : tensor<2x20x40xbf16> to tensor<2x20x36xbf16>
    %padded = tensor.pad %extracted_slice low[0, 0, 0] high[0, 12, 28] {
    ^bb0(%arg3: index, %arg4: index, %arg5: index):
      tensor.yield %cst_0 : bf16
    } : tensor<2x20x36xbf16> to tensor<2x32x64xbf16>
    %1 = bufferization.to_tensor %arg1 restrict : memref<2x40x40xbf16> to tensor<2x40x40xbf16>
    %extracted_slice_1 = tensor.extract_slice %1[0, 0, 0] [2, 40, 36] [1, 1, 1] : tensor<2x40x40xbf16> to tensor<2x40x36xbf16>
    %padded_2 = tensor.pad %extracted_slice_1 low[0, 0, 0] high[0, 24, 28] {
    ^bb0(%arg3: index, %arg4: index, %arg5: index):
      tensor.yield %cst_0 : bf16
    } : tensor<2x40x36xbf16> to tensor<2x64x64xbf16>
    %2 = bufferization.to_tensor %arg2 restrict writable : memref<2x20x40xf32> to tensor<2x20x40xf32>
    %padded_3 = tensor.pad %2 low[0, 0, 0] high[0, 12, 24] {
    ^bb0(%arg3: index, %arg4: index, %arg5: index):
      tensor.yield %cst : f32
    } : tensor<2x20x40xf32> to tensor<2x32x64xf32>
    %3 = scf.forall (%arg3, %arg4, %arg5) in (2, 1, 2) shared_outs(%arg6 = %padded_3) -> (tensor<2x32x64xf32>) {
      %4 = affine.apply #map(%arg5)
      %extracted_slice_5 = tensor.extract_slice %padded_2[%arg3, %4, 0] [1, 32, 64] [1, 1, 1] : tensor<2x64x64xbf16> to tensor<32x64xbf16>
      %extracted_slice_6 = tensor.extract_slice %padded[%arg3, 0, 0] [1, 32, 64] [1, 1, 1] : tensor<2x32x64xbf16> to tensor<32x64xbf16>
      %extracted_slice_7 = tensor.extract_slice %arg6[%arg3, 0, %4] [1, 32, 32] [1, 1, 1] : tensor<2x32x64xf32> to tensor<32x32xf32>
      %5 = scf.for %arg7 = %c0 to %c64 step %c32 iter_args(%arg8 = %extracted_slice_7) -> (tensor<32x32xf32>) {
        %extracted_slice_8 = tensor.extract_slice %extracted_slice_6[0, %arg7] [32, 32] [1, 1] : tensor<32x64xbf16> to tensor<32x32xbf16>
        %extracted_slice_9 = tensor.extract_slice %extracted_slice_5[0, %arg7] [32, 32] [1, 1] : tensor<32x64xbf16> to tensor<32x32xbf16>
        %6 = tensor.empty() : tensor<32x32xbf16>
        %transposed = linalg.transpose ins(%extracted_slice_9 : tensor<32x32xbf16>) outs(%6 : tensor<32x32xbf16>) permutation = [1, 0] 
        %7 = linalg.matmul ins(%extracted_slice_8, %transposed : tensor<32x32xbf16>, tensor<32x32xbf16>) outs(%arg8 : tensor<32x32xf32>) -> tensor<32x32xf32>
        scf.yield %7 : tensor<32x32xf32>
      }
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %5 into %arg6[%arg3, 0, %4] [1, 32, 32] [1, 1, 1] : tensor<32x32xf32> into tensor<2x32x64xf32>
      }
    } {mapping = [#gpu.block<z>, #gpu.block<y>, #gpu.block<x>]}
    %extracted_slice_4 = tensor.extract_slice %3[0, 0, 0] [2, 20, 40] [1, 1, 1] : tensor<2x32x64xf32> to tensor<2x20x40xf32>
    bufferization.materialize_in_destination %extracted_slice_4 in restrict writable %arg2 : (tensor<2x20x40xf32>, memref<2x20x40xf32>) -> ()
    return
  }
}
