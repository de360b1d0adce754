// A workgroup-level kernel for stock mlir-opt 23: C[128,128] += A[128,256] * B[256,128].
#a = #xegpu.layout<sg_layout = [2, 2], sg_data = [32, 32], inst_data = [8, 16]>
#al = #xegpu.layout<sg_layout = [2, 2], sg_data = [32, 32], inst_data = [32, 32]>
#b = #xegpu.layout<sg_layout = [2, 2], sg_data = [32, 32], inst_data = [16, 16]>
#p = #xegpu.layout<sg_layout = [4, 1], sg_data = [16, 32], inst_data = [8, 16]>
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @stock(%a: memref<128x256xf16>, %b: memref<256x128xf16>, %c: memref<128x128xf32>) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
      %c0 = arith.constant 0 : index
      %c32 = arith.constant 32 : index
      %c64 = arith.constant 64 : index
      %c256 = arith.constant 256 : index
      %x = gpu.block_id x
      %y = gpu.block_id y
      %row = arith.muli %y, %c64 : index
      %column = arith.muli %x, %c64 : index
      %da = xegpu.create_nd_tdesc %a : memref<128x256xf16> -> !xegpu.tensor_desc<64x32xf16>
      %db = xegpu.create_nd_tdesc %b : memref<256x128xf16> -> !xegpu.tensor_desc<32x64xf16>
      %dp = xegpu.create_nd_tdesc %a : memref<128x256xf16> -> !xegpu.tensor_desc<64x32xf16>
      %dc = xegpu.create_nd_tdesc %c : memref<128x128xf32> -> !xegpu.tensor_desc<64x64xf32>
      %init = xegpu.load_nd %dc[%row, %column] <{layout = #a}> : !xegpu.tensor_desc<64x64xf32> -> vector<64x64xf32>
      %sum = scf.for %k = %c0 to %c256 step %c32 iter_args(%acc = %init) -> vector<64x64xf32> {
        %next = arith.addi %k, %c32 : index
        xegpu.prefetch_nd %dp[%row, %next] <{layout = #p, l1_hint = #xegpu.cache_hint<cached>, l2_hint = #xegpu.cache_hint<cached>, l3_hint = #xegpu.cache_hint<cached>}> : !xegpu.tensor_desc<64x32xf16>
        %va = xegpu.load_nd %da[%row, %k] <{layout = #al, l1_hint = #xegpu.cache_hint<cached>, l2_hint = #xegpu.cache_hint<cached>, l3_hint = #xegpu.cache_hint<cached>}> : !xegpu.tensor_desc<64x32xf16> -> vector<64x32xf16>
        %vb = xegpu.load_nd %db[%k, %column] <{layout = #al}> : !xegpu.tensor_desc<32x64xf16> -> vector<32x64xf16>
        %new = xegpu.dpas %va, %vb, %acc {layout_a = #a, layout_b = #b, layout_cd = #a} : vector<64x32xf16>, vector<32x64xf16>, vector<64x64xf32> -> vector<64x64xf32>
        scf.yield %new : vector<64x64xf32>
      }
      xegpu.store_nd %sum, %dc[%row, %column] <{layout = #a}> : vector<64x64xf32>, !xegpu.tensor_desc<64x64xf32>
      gpu.return
    }
  }
}
