module attributes {gpu.container_module} {
  func.func @payload(%arg0: memref<64x64xf16>, %arg1: memref<64x64xf16>, %arg2: memref<64xf32>, %arg3: memref<64x64xf32>) attributes {llvm.emit_c_interface} {
    %c64 = arith.constant 64 : index
    %c2 = arith.constant 2 : index
    %c1 = arith.constant 1 : index
    gpu.launch_func  @payload_kernel::@payload_kernel blocks in (%c2, %c2, %c1) threads in (%c64, %c1, %c1)  args(%arg3 : memref<64x64xf32>, %arg0 : memref<64x64xf16>, %arg1 : memref<64x64xf16>, %arg2 : memref<64xf32>)
    return
  }
  gpu.module @payload_kernel [#xevm.target] {
    gpu.func @payload_kernel(%arg0: memref<64x64xf32>, %arg1: memref<64x64xf16>, %arg2: memref<64x64xf16>, %arg3: memref<64xf32>) kernel attributes {known_block_size = array<i32: 64, 1, 1>, known_grid_size = array<i32: 2, 2, 1>} {
      %cst = arith.constant dense<true> : vector<32xi1>
      %cst_0 = arith.constant dense<0.000000e+00> : vector<32x32xf32>
      %c64 = arith.constant 64 : index
      %c0 = arith.constant 0 : index
      %c32 = arith.constant 32 : index
      %block_id_x = gpu.block_id  x
      %block_id_y = gpu.block_id  y
      %0 = arith.muli %block_id_y, %c32 overflow<nsw> : index
      %1 = arith.muli %block_id_x, %c32 overflow<nsw> : index
      %2 = xegpu.create_nd_tdesc %arg0 : memref<64x64xf32> -> !xegpu.tensor_desc<32x32xf32, #xegpu.block_tdesc_attr<boundary_check = false>>
      %3 = xegpu.load_nd %2[%0, %1]  : !xegpu.tensor_desc<32x32xf32, #xegpu.block_tdesc_attr<boundary_check = false>> -> vector<32x32xf32>
      %4 = scf.for %arg4 = %c0 to %c64 step %c32 iter_args(%arg5 = %3) -> (vector<32x32xf32>) {
        %14 = xegpu.create_nd_tdesc %arg1 : memref<64x64xf16> -> !xegpu.tensor_desc<32x32xf16, #xegpu.block_tdesc_attr<boundary_check = false>>
        %15 = xegpu.load_nd %14[%0, %arg4]  : !xegpu.tensor_desc<32x32xf16, #xegpu.block_tdesc_attr<boundary_check = false>> -> vector<32x32xf16>
        %16 = xegpu.create_nd_tdesc %arg2 : memref<64x64xf16> -> !xegpu.tensor_desc<32x32xf16, #xegpu.block_tdesc_attr<boundary_check = false>>
        %17 = xegpu.load_nd %16[%arg4, %1]  : !xegpu.tensor_desc<32x32xf16, #xegpu.block_tdesc_attr<boundary_check = false>> -> vector<32x32xf16>
        %18 = xegpu.dpas %15, %17, %arg5 : vector<32x32xf16>, vector<32x32xf16>, vector<32x32xf32> -> vector<32x32xf32>
        scf.yield %18 : vector<32x32xf32>
      }
      %5 = vector.step : vector<32xindex>
      %6 = vector.broadcast %1 : index to vector<32xindex>
      %7 = arith.addi %6, %5 : vector<32xindex>
      %intptr = memref.extract_aligned_pointer_as_index %arg3 : memref<64xf32> -> index
      %8 = arith.index_cast %intptr : index to i64
      %9 = xegpu.load %8[%7], %cst  : i64, vector<32xindex>, vector<32xi1> -> vector<32xf32>
      %10 = vector.broadcast %9 : vector<32xf32> to vector<32x32xf32>
      %11 = arith.addf %4, %10 : vector<32x32xf32>
      %12 = arith.maximumf %11, %cst_0 : vector<32x32xf32>
      %13 = xegpu.create_nd_tdesc %arg0 : memref<64x64xf32> -> !xegpu.tensor_desc<32x32xf32, #xegpu.block_tdesc_attr<boundary_check = false>>
      xegpu.store_nd %12, %13[%0, %1]  : vector<32x32xf32>, !xegpu.tensor_desc<32x32xf32, #xegpu.block_tdesc_attr<boundary_check = false>>
      gpu.return
    }
  }
}
