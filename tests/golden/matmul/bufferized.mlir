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
    scf.forall (%arg4, %arg5) in (2, 2) {
      %1 = affine.apply #map(%arg4)
      %2 = affine.apply #map(%arg5)
      %3 = vector.transfer_read %arg3[%1, %2], %cst_1 {in_bounds = [true, true]} : memref<64x64xf32>, vector<32x32xf32>
      %4 = scf.for %arg6 = %c0 to %c64 step %c32 iter_args(%arg7 = %3) -> (vector<32x32xf32>) {
        %9 = vector.transfer_read %arg0[%1, %arg6], %cst_0 {in_bounds = [true, true]} : memref<64x64xf16>, vector<32x32xf16>
        %10 = vector.transfer_read %arg1[%arg6, %2], %cst_0 {in_bounds = [true, true]} : memref<64x64xf16>, vector<32x32xf16>
        %11 = vector.contract {indexing_maps = [#map1, #map2, #map3], iterator_types = ["parallel", "parallel", "reduction"], kind = #vector.kind<add>} %9, %10, %arg7 : vector<32x32xf16>, vector<32x32xf16> into vector<32x32xf32>
        scf.yield %11 : vector<32x32xf32>
      }
      %5 = vector.transfer_read %arg2[%2], %0 {in_bounds = [true]} : memref<64xf32>, vector<32xf32>
      %6 = vector.broadcast %5 : vector<32xf32> to vector<32x32xf32>
      %7 = arith.addf %4, %6 : vector<32x32xf32>
      %8 = arith.maximumf %7, %cst : vector<32x32xf32>
      vector.transfer_write %8, %arg3[%1, %2] {in_bounds = [true, true]} : vector<32x32xf32>, memref<64x64xf32>
    } {mapping = [#gpu.block<y>, #gpu.block<x>]}
    return
  }
}
