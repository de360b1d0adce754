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
      %c8_i32 = arith.constant 8 : i32
      %c32_i32 = arith.constant 32 : i32
      %c16_i32 = arith.constant 16 : i32
      %c2_i32 = arith.constant 2 : i32
      %c128_i32 = arith.constant 128 : i32
      %c256_i32 = arith.constant 256 : i32
      %cst = arith.constant dense<0> : vector<4xi64>
      %c64_i32 = arith.constant 64 : i32
      %c0_i32 = arith.constant 0 : i32
      %cst_0 = arith.constant dense<0.000000e+00> : vector<8xf32>
      %c32 = arith.constant 32 : index
      %c64 = arith.constant 64 : index
      %c0 = arith.constant 0 : index
      %intptr = memref.extract_aligned_pointer_as_index %arg2 : memref<64x64xf16> -> index
      %0 = arith.index_castui %intptr : index to i64
      %intptr_1 = memref.extract_aligned_pointer_as_index %arg1 : memref<64x64xf16> -> index
      %1 = arith.index_castui %intptr_1 : index to i64
      %intptr_2 = memref.extract_aligned_pointer_as_index %arg0 : memref<64x64xf32> -> index
      %2 = arith.index_castui %intptr_2 : index to i64
      %block_id_x = gpu.block_id  x
      %block_id_y = gpu.block_id  y
      %3 = gpu.subgroup_id : index
      %4 = arith.index_castui %3 : index to i32
      %5 = arith.divui %4, %c2_i32 : i32
      %6 = arith.remui %4, %c2_i32 : i32
      %7 = arith.remui %5, %c2_i32 : i32
      %8 = arith.muli %6, %c16_i32 : i32
      %9 = arith.muli %7, %c16_i32 : i32
      %10 = arith.index_castui %block_id_x : index to i32
      %11 = arith.muli %10, %c32_i32 overflow<nsw> : i32
      %12 = arith.remui %8, %c32_i32 : i32
      %13 = arith.index_castui %12 : i32 to index
      %14 = arith.index_castui %block_id_y : index to i32
      %15 = arith.muli %14, %c32_i32 overflow<nsw> : i32
      %16 = arith.remui %9, %c32_i32 : i32
      %17 = arith.index_castui %16 : i32 to index
      %18 = arith.addi %12, %11 : i32
      %19 = arith.index_castui %18 : i32 to index
      %20 = arith.addi %16, %15 : i32
      %21 = arith.index_castui %20 : i32 to index
      %22 = vector.insert %2, %cst [0] : i64 into vector<4xi64>
      %23 = vector.bitcast %22 : vector<4xi64> to vector<8xi32>
      %24 = vector.insert %c64_i32, %23 [2] : i32 into vector<8xi32>
      %25 = vector.insert %c64_i32, %24 [3] : i32 into vector<8xi32>
      %26 = vector.insert %c64_i32, %25 [4] : i32 into vector<8xi32>
      %27 = vector.bitcast %26 : vector<8xi32> to vector<4xi64>
      %28 = vector.extract %27[0] : i64 from vector<4xi64>
      %29 = arith.index_cast %19 : index to i32
      %30 = arith.index_cast %21 : index to i32
      %31 = llvm.inttoptr %28 : i64 to !llvm.ptr<1>
      %32 = xevm.blockload2d %31, %c256_i32, %c64_i32, %c256_i32, %29, %30 <{cache_control = #xevm.load_cache_control<L1c_L2uc_L3c>, elem_size_in_bits = 32 : i32, pack_register = false, tile_height = 8 : i32, tile_width = 16 : i32, transpose = false, v_blocks = 1 : i32}> : (!llvm.ptr<1>, i32, i32, i32, i32, i32) -> vector<8xi32>
      %33 = vector.bitcast %32 : vector<8xi32> to vector<8xf32>
      %34 = arith.addi %20, %c8_i32 : i32
      %35 = arith.index_castui %34 : i32 to index
      %36 = arith.index_cast %35 : index to i32
      %37 = xevm.blockload2d %31, %c256_i32, %c64_i32, %c256_i32, %29, %36 <{cache_control = #xevm.load_cache_control<L1c_L2uc_L3c>, elem_size_in_bits = 32 : i32, pack_register = false, tile_height = 8 : i32, tile_width = 16 : i32, transpose = false, v_blocks = 1 : i32}> : (!llvm.ptr<1>, i32, i32, i32, i32, i32) -> vector<8xi32>
      %38 = vector.bitcast %37 : vector<8xi32> to vector<8xf32>
      %39 = vector.insert %1, %cst [0] : i64 into vector<4xi64>
      %40 = vector.bitcast %39 : vector<4xi64> to vector<8xi32>
      %41 = vector.insert %c64_i32, %40 [2] : i32 into vector<8xi32>
      %42 = vector.insert %c64_i32, %41 [3] : i32 into vector<8xi32>
      %43 = vector.insert %c64_i32, %42 [4] : i32 into vector<8xi32>
      %44 = vector.bitcast %43 : vector<8xi32> to vector<4xi64>
      %45 = vector.extract %44[0] : i64 from vector<4xi64>
      %46 = arith.index_cast %13 : index to i32
      %47 = llvm.inttoptr %45 : i64 to !llvm.ptr<1>
      xevm.blockprefetch2d %47, %c128_i32, %c64_i32, %c128_i32, %46, %30 <{cache_control = #xevm.load_cache_control<L1c_L2uc_L3c>, elem_size_in_bits = 16 : i32, tile_height = 16 : i32, tile_width = 16 : i32, v_blocks = 1 : i32}> : (!llvm.ptr<1>, i32, i32, i32, i32, i32)
      %48 = vector.insert %0, %cst [0] : i64 into vector<4xi64>
      %49 = vector.bitcast %48 : vector<4xi64> to vector<8xi32>
      %50 = vector.insert %c64_i32, %49 [2] : i32 into vector<8xi32>
      %51 = vector.insert %c64_i32, %50 [3] : i32 into vector<8xi32>
      %52 = vector.insert %c64_i32, %51 [4] : i32 into vector<8xi32>
      %53 = vector.bitcast %52 : vector<8xi32> to vector<4xi64>
      %54 = vector.extract %53[0] : i64 from vector<4xi64>
      %55 = arith.index_cast %17 : index to i32
      %56 = llvm.inttoptr %54 : i64 to !llvm.ptr<1>
      xevm.blockprefetch2d %56, %c128_i32, %c64_i32, %c128_i32, %29, %55 <{cache_control = #xevm.load_cache_control<L1c_L2uc_L3c>, elem_size_in_bits = 16 : i32, tile_height = 16 : i32, tile_width = 16 : i32, v_blocks = 1 : i32}> : (!llvm.ptr<1>, i32, i32, i32, i32, i32)
      %57 = arith.muli %6, %c32_i32 : i32
      %58 = arith.remui %57, %c32_i32 : i32
      %59 = arith.muli %7, %c32_i32 : i32
      %60 = arith.remui %59, %c32_i32 : i32
      %61:2 = scf.for %arg4 = %c0 to %c64 step %c32 iter_args(%arg5 = %33, %arg6 = %38) -> (vector<8xf32>, vector<8xf32>) {
        %91 = arith.index_castui %arg4 : index to i32
        %92 = arith.addi %91, %c32_i32 : i32
        %93 = arith.addi %16, %92 : i32
        %94 = arith.index_castui %93 : i32 to index
        %95 = arith.addi %12, %92 : i32
        %96 = arith.index_castui %95 : i32 to index
        %97 = arith.index_cast %94 : index to i32
        xevm.blockprefetch2d %56, %c128_i32, %c64_i32, %c128_i32, %29, %97 <{cache_control = #xevm.load_cache_control<L1c_L2uc_L3c>, elem_size_in_bits = 16 : i32, tile_height = 16 : i32, tile_width = 16 : i32, v_blocks = 1 : i32}> : (!llvm.ptr<1>, i32, i32, i32, i32, i32)
        %98 = arith.index_cast %96 : index to i32
        xevm.blockprefetch2d %47, %c128_i32, %c64_i32, %c128_i32, %98, %30 <{cache_control = #xevm.load_cache_control<L1c_L2uc_L3c>, elem_size_in_bits = 16 : i32, tile_height = 16 : i32, tile_width = 16 : i32, v_blocks = 1 : i32}> : (!llvm.ptr<1>, i32, i32, i32, i32, i32)
        %99 = arith.addi %58, %91 : i32
        %100 = arith.index_castui %99 : i32 to index
        %101 = arith.index_cast %100 : index to i32
        %102 = xevm.blockload2d %47, %c128_i32, %c64_i32, %c128_i32, %101, %30 <{cache_control = #xevm.load_cache_control<L1c_L2uc_L3c>, elem_size_in_bits = 16 : i32, pack_register = false, tile_height = 16 : i32, tile_width = 16 : i32, transpose = false, v_blocks = 2 : i32}> : (!llvm.ptr<1>, i32, i32, i32, i32, i32) -> vector<32xi16>
        %103 = vector.shuffle %102, %102 [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15] : vector<32xi16>, vector<32xi16>
        %104 = vector.shuffle %102, %102 [16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31] : vector<32xi16>, vector<32xi16>
        %105 = vector.bitcast %103 : vector<16xi16> to vector<16xf16>
        %106 = vector.bitcast %104 : vector<16xi16> to vector<16xf16>
        %107 = arith.addi %60, %91 : i32
        %108 = arith.index_castui %107 : i32 to index
        %109 = arith.index_cast %108 : index to i32
        %110 = xevm.blockload2d %56, %c128_i32, %c64_i32, %c128_i32, %29, %109 <{cache_control = #xevm.load_cache_control<L1c_L2uc_L3c>, elem_size_in_bits = 16 : i32, pack_register = true, tile_height = 32 : i32, tile_width = 16 : i32, transpose = false, v_blocks = 1 : i32}> : (!llvm.ptr<1>, i32, i32, i32, i32, i32) -> vector<16xi32>
        %111 = vector.bitcast %110 : vector<16xi32> to vector<32xf16>
        %112 = vector.shuffle %105, %105 [8, 9, 10, 11, 12, 13, 14, 15] : vector<16xf16>, vector<16xf16>
        %113 = vector.shuffle %111, %111 [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15] : vector<32xf16>, vector<32xf16>
        %114 = vector.shuffle %105, %105 [0, 1, 2, 3, 4, 5, 6, 7] : vector<16xf16>, vector<16xf16>
        %115 = vector.shuffle %106, %106 [8, 9, 10, 11, 12, 13, 14, 15] : vector<16xf16>, vector<16xf16>
        %116 = vector.shuffle %111, %111 [16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31] : vector<32xf16>, vector<32xf16>
        %117 = xevm.mma %112, %113, %arg6 {shape = <m = 8, n = 16, k = 16>, types = <d = f32, a = f16, b = f16, c = f32>} : (vector<8xf16>, vector<16xf16>, vector<8xf32>) -> vector<8xf32>
        %118 = xevm.mma %114, %113, %arg5 {shape = <m = 8, n = 16, k = 16>, types = <d = f32, a = f16, b = f16, c = f32>} : (vector<8xf16>, vector<16xf16>, vector<8xf32>) -> vector<8xf32>
        %119 = xevm.mma %115, %116, %117 {shape = <m = 8, n = 16, k = 16>, types = <d = f32, a = f16, b = f16, c = f32>} : (vector<8xf16>, vector<16xf16>, vector<8xf32>) -> vector<8xf32>
        %120 = vector.shuffle %106, %106 [0, 1, 2, 3, 4, 5, 6, 7] : vector<16xf16>, vector<16xf16>
        %121 = xevm.mma %120, %116, %118 {shape = <m = 8, n = 16, k = 16>, types = <d = f32, a = f16, b = f16, c = f32>} : (vector<8xf16>, vector<16xf16>, vector<8xf32>) -> vector<8xf32>
        scf.yield %121, %119 : vector<8xf32>, vector<8xf32>
      }
      %62 = arith.cmpf uno, %cst_0, %cst_0 : vector<8xf32>
      %intptr_3 = memref.extract_aligned_pointer_as_index %arg3 : memref<64xf32> -> index
      %63 = arith.index_cast %intptr_3 : index to i64
      %64 = gpu.lane_id
      %65 = arith.index_castui %64 : index to i32
      %66 = arith.addi %18, %65 : i32
      %67 = arith.index_castui %66 : i32 to index
      %68 = arith.cmpi ult, %66, %c64_i32 : i32
      %69 = arith.select %68, %67, %c0 : index
      %70 = llvm.inttoptr %63 : i64 to !llvm.ptr<1>
      %71 = arith.index_cast %69 : index to i64
      %72 = llvm.getelementptr %70[%71] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, i32
      %73 = llvm.load %72 {alignment = 4 : i64} : !llvm.ptr<1> -> i32
      %74 = arith.select %68, %73, %c0_i32 : i32
      %75 = arith.bitcast %74 : i32 to f32
      %76 = vector.broadcast %75 : f32 to vector<8xf32>
      %77 = arith.addf %61#0, %76 {layout_operand_0 = #xegpu.layout<lane_layout = [1, 16], lane_data = [1, 1]>, layout_operand_1 = #xegpu.layout<lane_layout = [1, 16], lane_data = [1, 1]>, layout_result_0 = #xegpu.layout<lane_layout = [1, 16], lane_data = [1, 1]>} : vector<8xf32>
      %78 = arith.cmpf ugt, %77, %cst_0 : vector<8xf32>
      %79 = arith.select %78, %77, %cst_0 : vector<8xi1>, vector<8xf32>
      %80 = arith.select %62, %cst_0, %79 : vector<8xi1>, vector<8xf32>
      %81 = vector.bitcast %80 : vector<8xf32> to vector<8xi32>
      xevm.blockstore2d %31, %c256_i32, %c64_i32, %c256_i32, %29, %30, %81 <{cache_control = #xevm.store_cache_control<L1uc_L2uc_L3wb>, elem_size_in_bits = 32 : i32, tile_height = 8 : i32, tile_width = 16 : i32}> : (!llvm.ptr<1>, i32, i32, i32, i32, i32, vector<8xi32>)
      %82 = llvm.load %72 {alignment = 4 : i64} : !llvm.ptr<1> -> i32
      %83 = arith.select %68, %82, %c0_i32 : i32
      %84 = arith.bitcast %83 : i32 to f32
      %85 = vector.broadcast %84 : f32 to vector<8xf32>
      %86 = arith.addf %61#1, %85 {layout_operand_0 = #xegpu.layout<lane_layout = [1, 16], lane_data = [1, 1]>, layout_operand_1 = #xegpu.layout<lane_layout = [1, 16], lane_data = [1, 1]>, layout_result_0 = #xegpu.layout<lane_layout = [1, 16], lane_data = [1, 1]>} : vector<8xf32>
      %87 = arith.cmpf ugt, %86, %cst_0 : vector<8xf32>
      %88 = arith.select %87, %86, %cst_0 : vector<8xi1>, vector<8xf32>
      %89 = arith.select %62, %cst_0, %88 : vector<8xi1>, vector<8xf32>
      %90 = vector.bitcast %89 : vector<8xf32> to vector<8xi32>
      xevm.blockstore2d %31, %c256_i32, %c64_i32, %c256_i32, %29, %36, %90 <{cache_control = #xevm.store_cache_control<L1uc_L2uc_L3wb>, elem_size_in_bits = 32 : i32, tile_height = 8 : i32, tile_width = 16 : i32}> : (!llvm.ptr<1>, i32, i32, i32, i32, i32, vector<8xi32>)
      gpu.return
    }
  }
}
