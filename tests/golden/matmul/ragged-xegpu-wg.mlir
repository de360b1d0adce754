module attributes {gpu.container_module} {
  func.func @payload(%arg0: memref<2x20x40xbf16>, %arg1: memref<2x40x40xbf16>, %arg2: memref<2x20x40xf32>) attributes {llvm.emit_c_interface} {
    %c64 = arith.constant 64 : index
    %c2 = arith.constant 2 : index
    %c1 = arith.constant 1 : index
    gpu.launch_func  @payload_kernel::@payload_kernel blocks in (%c2, %c1, %c2) threads in (%c64, %c1, %c1)  args(%arg2 : memref<2x20x40xf32>, %arg1 : memref<2x40x40xbf16>, %arg0 : memref<2x20x40xbf16>)
    return
  }
  gpu.module @payload_kernel [#xevm.target] {
    gpu.func @payload_kernel(%arg0: memref<2x20x40xf32>, %arg1: memref<2x40x40xbf16>, %arg2: memref<2x20x40xbf16>) kernel attributes {known_block_size = array<i32: 64, 1, 1>, known_grid_size = array<i32: 2, 1, 2>} {
      %c2 = arith.constant 2 : index
      %c4 = arith.constant 4 : index
      %c64 = arith.constant 64 : index
      %c0 = arith.constant 0 : index
      %c32 = arith.constant 32 : index
      %block_id_x = gpu.block_id  x
      %block_id_z = gpu.block_id  z
      %0 = arith.muli %block_id_x, %c32 overflow<nsw> : index
      %subview = memref.subview %arg0[%block_id_z, 0, 0] [1, 20, 40] [1, 1, 1] : memref<2x20x40xf32> to memref<20x40xf32, strided<[40, 1], offset: ?>>
      %base_buffer, %offset, %sizes:2, %strides:2 = memref.extract_strided_metadata %subview : memref<20x40xf32, strided<[40, 1], offset: ?>> -> memref<f32>, index, index, index, index, index
      %intptr = memref.extract_aligned_pointer_as_index %base_buffer : memref<f32> -> index
      %1 = arith.muli %offset, %c4 : index
      %2 = arith.addi %intptr, %1 : index
      %3 = arith.index_cast %2 : index to i64
      %4 = xegpu.create_nd_tdesc %3, shape : [20, 40], strides : [40, 1] : i64 -> !xegpu.tensor_desc<32x32xf32, #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]>>
      %5 = xegpu.load_nd %4[0, %0] <{l1_hint = #xegpu.cache_hint<cached>, l3_hint = #xegpu.cache_hint<cached>, layout = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]>}> {layout_result_0 = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]>} : !xegpu.tensor_desc<32x32xf32, #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]>> -> vector<32x32xf32>
      %subview_0 = memref.subview %arg1[%block_id_z, 0, 0] [1, 40, 40] [1, 1, 1] : memref<2x40x40xbf16> to memref<40x40xbf16, strided<[40, 1], offset: ?>>
      %base_buffer_1, %offset_2, %sizes_3:2, %strides_4:2 = memref.extract_strided_metadata %subview_0 : memref<40x40xbf16, strided<[40, 1], offset: ?>> -> memref<bf16>, index, index, index, index, index
      %intptr_5 = memref.extract_aligned_pointer_as_index %base_buffer_1 : memref<bf16> -> index
      %6 = arith.muli %offset_2, %c2 : index
      %7 = arith.addi %intptr_5, %6 : index
      %8 = arith.index_cast %7 : index to i64
      %9 = xegpu.create_nd_tdesc %8, shape : [40, 40], strides : [40, 1] : i64 -> !xegpu.tensor_desc<32x32xbf16, #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]>>
      %subview_6 = memref.subview %arg2[%block_id_z, 0, 0] [1, 20, 40] [1, 1, 1] : memref<2x20x40xbf16> to memref<20x40xbf16, strided<[40, 1], offset: ?>>
      %base_buffer_7, %offset_8, %sizes_9:2, %strides_10:2 = memref.extract_strided_metadata %subview_6 : memref<20x40xbf16, strided<[40, 1], offset: ?>> -> memref<bf16>, index, index, index, index, index
      %intptr_11 = memref.extract_aligned_pointer_as_index %base_buffer_7 : memref<bf16> -> index
      %10 = arith.muli %offset_8, %c2 : index
      %11 = arith.addi %intptr_11, %10 : index
      %12 = arith.index_cast %11 : index to i64
      %13 = xegpu.create_nd_tdesc %12, shape : [20, 40], strides : [40, 1] : i64 -> !xegpu.tensor_desc<32x32xbf16, #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 32], inst_data = [16, 16]>>
      %14 = xegpu.create_nd_tdesc %12, shape : [20, 40], strides : [40, 1] : i64 -> !xegpu.tensor_desc<32x32xbf16, #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [16, 16]>>
      xegpu.prefetch_nd %14[0, %c0] <{l1_hint = #xegpu.cache_hint<cached>, l2_hint = #xegpu.cache_hint<cached>, l3_hint = #xegpu.cache_hint<cached>, layout = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [16, 16]>}> : !xegpu.tensor_desc<32x32xbf16, #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [16, 16]>>
      %15 = xegpu.create_nd_tdesc %8, shape : [40, 40], strides : [40, 1] : i64 -> !xegpu.tensor_desc<32x32xbf16, #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [16, 16]>>
      xegpu.prefetch_nd %15[%0, %c0] <{l1_hint = #xegpu.cache_hint<cached>, l2_hint = #xegpu.cache_hint<cached>, l3_hint = #xegpu.cache_hint<cached>, layout = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [16, 16]>}> : !xegpu.tensor_desc<32x32xbf16, #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [16, 16]>>
      %16 = scf.for %arg3 = %c0 to %c64 step %c32 iter_args(%arg4 = %5) -> (vector<32x32xf32>) {
        %21 = arith.addi %arg3, %c32 : index
        xegpu.prefetch_nd %15[%0, %21] <{l1_hint = #xegpu.cache_hint<cached>, l2_hint = #xegpu.cache_hint<cached>, l3_hint = #xegpu.cache_hint<cached>, layout = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [16, 16]>}> : !xegpu.tensor_desc<32x32xbf16, #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [16, 16]>>
        %22 = arith.addi %arg3, %c32 : index
        xegpu.prefetch_nd %14[0, %22] <{l1_hint = #xegpu.cache_hint<cached>, l2_hint = #xegpu.cache_hint<cached>, l3_hint = #xegpu.cache_hint<cached>, layout = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [16, 16]>}> : !xegpu.tensor_desc<32x32xbf16, #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [16, 16]>>
        %23 = xegpu.load_nd %9[%0, %arg3] <{l1_hint = #xegpu.cache_hint<cached>, l3_hint = #xegpu.cache_hint<cached>, layout = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 32], inst_data = [16, 16], order = [0, 1]>}> {layout_result_0 = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 32], inst_data = [16, 16], order = [0, 1]>} : !xegpu.tensor_desc<32x32xbf16, #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]>> -> vector<32x32xbf16>
        %24 = vector.transpose %23, [1, 0] {layout_result_0 = #xegpu.layout<sg_layout = [2, 2], sg_data = [32, 16], inst_data = [16, 16]>} : vector<32x32xbf16> to vector<32x32xbf16>
        %25 = xegpu.load_nd %13[0, %arg3] <{l1_hint = #xegpu.cache_hint<cached>, l3_hint = #xegpu.cache_hint<cached>, layout = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 32], inst_data = [16, 16]>}> {layout_result_0 = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 32], inst_data = [16, 16]>} : !xegpu.tensor_desc<32x32xbf16, #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 32], inst_data = [16, 16]>> -> vector<32x32xbf16>
        %26 = xegpu.convert_layout %25 <{input_layout = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 32], inst_data = [16, 16]>, target_layout = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 32], inst_data = [8, 16]>}> : vector<32x32xbf16>
        %27 = xegpu.dpas %26, %24, %arg4 {layout_a = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 32], inst_data = [8, 16]>, layout_b = #xegpu.layout<sg_layout = [2, 2], sg_data = [32, 16], inst_data = [16, 16]>, layout_cd = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]>, layout_result_0 = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]>} : vector<32x32xbf16>, vector<32x32xbf16>, vector<32x32xf32> -> vector<32x32xf32>
        scf.yield %27 : vector<32x32xf32>
      } {layout_result_0 = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]>}
      %subview_12 = memref.subview %arg0[%block_id_z, 0, 0] [1, 20, 40] [1, 1, 1] : memref<2x20x40xf32> to memref<20x40xf32, strided<[40, 1], offset: ?>>
      %base_buffer_13, %offset_14, %sizes_15:2, %strides_16:2 = memref.extract_strided_metadata %subview_12 : memref<20x40xf32, strided<[40, 1], offset: ?>> -> memref<f32>, index, index, index, index, index
      %intptr_17 = memref.extract_aligned_pointer_as_index %base_buffer_13 : memref<f32> -> index
      %17 = arith.muli %offset_14, %c4 : index
      %18 = arith.addi %intptr_17, %17 : index
      %19 = arith.index_cast %18 : index to i64
      %20 = xegpu.create_nd_tdesc %19, shape : [20, 40], strides : [40, 1] : i64 -> !xegpu.tensor_desc<32x32xf32, #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]>>
      xegpu.store_nd %16, %20[0, %0] <{l1_hint = #xegpu.cache_hint<uncached>, l3_hint = #xegpu.cache_hint<write_back>, layout = #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]>}> : vector<32x32xf32>, !xegpu.tensor_desc<32x32xf32, #xegpu.layout<sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]>>
      gpu.return
    }
  }
}
