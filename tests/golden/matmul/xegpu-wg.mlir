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
      %cst_0 = arith.constant {layout_result_0 = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]>} dense<0.000000e+00> : vector<32x32xf32>
      %c64 = arith.constant 64 : index
      %c0 = arith.constant 0 : index
      %c32 = arith.constant 32 : index
      %block_id_x = gpu.block_id  x
      %block_id_y = gpu.block_id  y
      %0 = arith.muli %block_id_y, %c32 overflow<nsw> : index
      %1 = arith.muli %block_id_x, %c32 overflow<nsw> : index
      %2 = xegpu.create_nd_tdesc %arg0 : memref<64x64xf32> -> !xegpu.tensor_desc<32x32xf32, #xegpu.block_tdesc_attr<boundary_check = false>, #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]>>
      %3 = xegpu.load_nd %2[%0, %1] <{l1_hint = #xegpu.cache_hint<cached>, l3_hint = #xegpu.cache_hint<cached>, layout = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]>}> {layout_result_0 = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]>} : !xegpu.tensor_desc<32x32xf32, #xegpu.block_tdesc_attr<boundary_check = false>, #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]>> -> vector<32x32xf32>
      %4 = xegpu.create_nd_tdesc %arg1 : memref<64x64xf16> -> !xegpu.tensor_desc<32x32xf16, #xegpu.block_tdesc_attr<boundary_check = false>, #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 32], inst_data = [16, 16]>>
      %5 = xegpu.create_nd_tdesc %arg2 : memref<64x64xf16> -> !xegpu.tensor_desc<32x32xf16, #xegpu.block_tdesc_attr<boundary_check = false>, #xegpu.layout<sg_layout = [2, 2], sg_data = [32, 16], inst_data = [32, 16]>>
      %6 = xegpu.create_nd_tdesc %arg1 : memref<64x64xf16> -> !xegpu.tensor_desc<32x32xf16, #xegpu.block_tdesc_attr<boundary_check = false>, #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [16, 16]>>
      xegpu.prefetch_nd %6[%0, %c0] <{l1_hint = #xegpu.cache_hint<cached>, l2_hint = #xegpu.cache_hint<cached>, l3_hint = #xegpu.cache_hint<cached>, layout = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [16, 16]>}> : !xegpu.tensor_desc<32x32xf16, #xegpu.block_tdesc_attr<boundary_check = false>, #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [16, 16]>>
      %7 = xegpu.create_nd_tdesc %arg2 : memref<64x64xf16> -> !xegpu.tensor_desc<32x32xf16, #xegpu.block_tdesc_attr<boundary_check = false>, #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [16, 16]>>
      xegpu.prefetch_nd %7[%c0, %1] <{l1_hint = #xegpu.cache_hint<cached>, l2_hint = #xegpu.cache_hint<cached>, l3_hint = #xegpu.cache_hint<cached>, layout = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [16, 16]>}> : !xegpu.tensor_desc<32x32xf16, #xegpu.block_tdesc_attr<boundary_check = false>, #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [16, 16]>>
      %8 = scf.for %arg4 = %c0 to %c64 step %c32 iter_args(%arg5 = %3) -> (vector<32x32xf32>) {
        %18 = arith.addi %arg4, %c32 : index
        xegpu.prefetch_nd %7[%18, %1] <{l1_hint = #xegpu.cache_hint<cached>, l2_hint = #xegpu.cache_hint<cached>, l3_hint = #xegpu.cache_hint<cached>, layout = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [16, 16]>}> : !xegpu.tensor_desc<32x32xf16, #xegpu.block_tdesc_attr<boundary_check = false>, #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [16, 16]>>
        %19 = arith.addi %arg4, %c32 : index
        xegpu.prefetch_nd %6[%0, %19] <{l1_hint = #xegpu.cache_hint<cached>, l2_hint = #xegpu.cache_hint<cached>, l3_hint = #xegpu.cache_hint<cached>, layout = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [16, 16]>}> : !xegpu.tensor_desc<32x32xf16, #xegpu.block_tdesc_attr<boundary_check = false>, #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [16, 16]>>
        %20 = xegpu.load_nd %4[%0, %arg4] <{l1_hint = #xegpu.cache_hint<cached>, l3_hint = #xegpu.cache_hint<cached>, layout = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 32], inst_data = [16, 16]>}> {layout_result_0 = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 32], inst_data = [16, 16]>} : !xegpu.tensor_desc<32x32xf16, #xegpu.block_tdesc_attr<boundary_check = false>, #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 32], inst_data = [16, 16]>> -> vector<32x32xf16>
        %21 = xegpu.load_nd %5[%arg4, %1] <{l1_hint = #xegpu.cache_hint<cached>, l3_hint = #xegpu.cache_hint<cached>, layout = #xegpu.layout<sg_layout = [2, 2], sg_data = [32, 16], inst_data = [32, 16]>}> {layout_result_0 = #xegpu.layout<sg_layout = [2, 2], sg_data = [32, 16], inst_data = [32, 16]>} : !xegpu.tensor_desc<32x32xf16, #xegpu.block_tdesc_attr<boundary_check = false>, #xegpu.layout<sg_layout = [2, 2], sg_data = [32, 16], inst_data = [32, 16]>> -> vector<32x32xf16>
        %22 = xegpu.convert_layout %20 <{input_layout = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 32], inst_data = [16, 16]>, target_layout = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 32], inst_data = [8, 16]>}> : vector<32x32xf16>
        %23 = xegpu.convert_layout %21 <{input_layout = #xegpu.layout<sg_layout = [2, 2], sg_data = [32, 16], inst_data = [32, 16]>, target_layout = #xegpu.layout<sg_layout = [2, 2], sg_data = [32, 16], inst_data = [16, 16]>}> : vector<32x32xf16>
        %24 = xegpu.dpas %22, %23, %arg5 {layout_a = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 32], inst_data = [8, 16]>, layout_b = #xegpu.layout<sg_layout = [2, 2], sg_data = [32, 16], inst_data = [16, 16]>, layout_cd = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]>, layout_result_0 = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]>} : vector<32x32xf16>, vector<32x32xf16>, vector<32x32xf32> -> vector<32x32xf32>
        scf.yield %24 : vector<32x32xf32>
      } {layout_result_0 = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]>}
      %9 = vector.step : vector<32xindex>
      %10 = vector.broadcast %1 : index to vector<32xindex>
      %11 = arith.addi %10, %9 : vector<32xindex>
      %intptr = memref.extract_aligned_pointer_as_index %arg3 : memref<64xf32> -> index
      %12 = arith.index_cast %intptr : index to i64
      %13 = xegpu.load %12[%11], %cst  : i64, vector<32xindex>, vector<32xi1> -> vector<32xf32>
      %14 = vector.broadcast %13 {layout_result_0 = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]>} : vector<32xf32> to vector<32x32xf32>
      %15 = arith.addf %8, %14 {layout_result_0 = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]>} : vector<32x32xf32>
      %16 = arith.maximumf %15, %cst_0 {layout_result_0 = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]>} : vector<32x32xf32>
      %17 = xegpu.create_nd_tdesc %arg0 : memref<64x64xf32> -> !xegpu.tensor_desc<32x32xf32, #xegpu.block_tdesc_attr<boundary_check = false>, #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]>>
      xegpu.store_nd %16, %17[%0, %1] <{l1_hint = #xegpu.cache_hint<uncached>, l3_hint = #xegpu.cache_hint<write_back>, layout = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]>}> : vector<32x32xf32>, !xegpu.tensor_desc<32x32xf32, #xegpu.block_tdesc_attr<boundary_check = false>, #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]>>
      gpu.return
    }
  }
}
