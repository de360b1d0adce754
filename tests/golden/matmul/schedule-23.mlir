// Transform schedule by xeschedule VERSION, format 1, for LLVM 23.
// Problem: 64x64x64 f16->f32, accumulate, bias
// Target: b580
// Function: 'payload'
// Stops after stage: final
// Parameters: auto_wg_d0=32 auto_wg_d1=32 auto_sg_d0=16 auto_sg_d1=16 auto_k=32 auto_load_a_d0=16
//   auto_load_a_d1=32 auto_load_b_d0=32 auto_load_b_d1=16 auto_prefetch_a_d0=16
//   auto_prefetch_a_d1=16 auto_prefetch_b_d0=16 auto_prefetch_b_d1=16 auto_nb_prefetch=1
//   auto_nb_prefetch_b=1 auto_grf=256 auto_group_m=1 auto_split_k=1 auto_barrier=0
//   auto_keep_descriptors=0 auto_copy_a=0
// Launch with 256 registers a thread. Apply with:
//   mlir-opt-23 payload.mlir --transform-preload-library=transform-library-paths=schedule.mlir --transform-interpreter
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%arg0: !transform.any_op {transform.readonly}) {
    %0 = transform.structured.match ops{["func.func"]} attributes {sym_name = "payload"} in %arg0 : (!transform.any_op) -> !transform.any_op
    %1 = transform.split_handle %0 {pass_through_empty_handle = false} : (!transform.any_op) -> !transform.any_op
    %2 = transform.structured.match ops{["linalg.broadcast", "linalg.elementwise", "linalg.map", "linalg.add", "linalg.sub", "linalg.mul", "linalg.div", "linalg.max", "linalg.min", "linalg.negf", "linalg.exp", "linalg.log", "linalg.tanh", "linalg.erf", "linalg.powf", "linalg.abs", "linalg.ceil", "linalg.floor", "linalg.sqrt", "linalg.rsqrt", "linalg.square", "linalg.select"]} in %1 : (!transform.any_op) -> !transform.any_op
    %3 = transform.structured.generalize %2 : (!transform.any_op) -> !transform.any_op
    %4 = transform.apply_registered_pass "convert-elementwise-to-linalg" to %1 : (!transform.any_op) -> !transform.any_op
    %5 = transform.apply_registered_pass "linalg-fuse-elementwise-ops" to %4 : (!transform.any_op) -> !transform.any_op
    %6 = transform.structured.match ops{["linalg.generic"]} in %5 : (!transform.any_op) -> !transform.any_op
    %7 = transform.structured.match ops{["linalg.matmul", "linalg.batch_matmul"]} in %5 : (!transform.any_op) -> !transform.any_op
    %8 = transform.split_handle %7 {pass_through_empty_handle = false} : (!transform.any_op) -> !transform.any_op
    %9 = transform.merge_handles %6, %8 : !transform.any_op
    %10:2 = transform.split_handle %9 {fail_on_payload_too_small = false} : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %tiled_op, %forall_op = transform.structured.tile_using_forall %10#0 tile_sizes [32, 32](mapping = [#gpu.block<y>, #gpu.block<x>]) : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %fused_op, %new_containing_op = transform.structured.fuse_into_containing_op %10#1 into %forall_op : (!transform.any_op, !transform.any_op) -> (!transform.any_op, !transform.any_op)
    %11 = transform.structured.match ops{["scf.forall"]} in %5 : (!transform.any_op) -> !transform.any_op
    %12 = transform.structured.match ops{["linalg.fill", "linalg.transpose"]} in %5 : (!transform.any_op) -> !transform.any_op
    %fused_op_0, %new_containing_op_1 = transform.structured.fuse_into_containing_op %12 into %11 : (!transform.any_op, !transform.any_op) -> (!transform.any_op, !transform.any_op)
    %13 = transform.structured.match ops{["func.func"]} attributes {sym_name = "payload"} in %arg0 : (!transform.any_op) -> !transform.any_op
    %14 = transform.split_handle %13 {pass_through_empty_handle = false} : (!transform.any_op) -> !transform.any_op
    %15 = transform.structured.match ops{["linalg.matmul"]} in %14 : (!transform.any_op) -> !transform.any_op
    %tiled_linalg_op, %loops = transform.structured.tile_using_for %15 tile_sizes [0, 0, 32] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.apply_patterns to %14 {
      transform.apply_patterns.tensor.fold_tensor_empty
    } : !transform.any_op
    transform.apply_patterns to %14 {
      transform.apply_patterns.canonicalization
    } : !transform.any_op
    transform.apply_cse to %14 : !transform.any_op
    %16 = transform.structured.match ops{["func.func"]} attributes {sym_name = "payload"} in %arg0 : (!transform.any_op) -> !transform.any_op
    %17 = transform.split_handle %16 {pass_through_empty_handle = false} : (!transform.any_op) -> !transform.any_op
    %18 = transform.structured.match ops{["affine.min"]} in %17 : (!transform.any_op) -> !transform.any_op loc("needs a 16-bit matmul into f32 that 32x32x32 divides; else use xs.lower")
    %19 = transform.merge_handles %17, %18 : !transform.any_op loc("needs a 16-bit matmul into f32 that 32x32x32 divides; else use xs.lower")
    %20 = transform.split_handle %19 {pass_through_empty_handle = false} : (!transform.any_op) -> !transform.any_op loc("needs a 16-bit matmul into f32 that 32x32x32 divides; else use xs.lower")
    %21 = transform.structured.match ops{["linalg.matmul", "linalg.batch_matmul"]} in %17 : (!transform.any_op) -> !transform.any_op loc("needs a 16-bit matmul into f32 that 32x32x32 divides; else use xs.lower")
    transform.structured.vectorize %21 {create_named_contraction} : !transform.any_op loc("needs a 16-bit matmul into f32 that 32x32x32 divides; else use xs.lower")
    %22 = transform.structured.match ops{["vector.contract"]} filter_operand_types = [vector<32x32xf16>, vector<32x32xf16>, vector<32x32xf32>] in %17 : (!transform.any_op) -> !transform.any_op loc("needs a 16-bit matmul into f32 that 32x32x32 divides; else use xs.lower")
    %23 = transform.structured.match ops{["vector.contract"]} filter_operand_types = [vector<32x32xbf16>, vector<32x32xbf16>, vector<32x32xf32>] in %17 : (!transform.any_op) -> !transform.any_op loc("needs a 16-bit matmul into f32 that 32x32x32 divides; else use xs.lower")
    %24 = transform.merge_handles %22, %23 : !transform.any_op loc("needs a 16-bit matmul into f32 that 32x32x32 divides; else use xs.lower")
    %25 = transform.split_handle %24 {pass_through_empty_handle = false} : (!transform.any_op) -> !transform.any_op loc("needs a 16-bit matmul into f32 that 32x32x32 divides; else use xs.lower")
    %26 = transform.structured.match interface{LinalgOp} in %17 : (!transform.any_op) -> !transform.any_op
    transform.structured.vectorize %26 : !transform.any_op
    %27 = transform.apply_registered_pass "canonicalize" with options = {"disable-patterns" = "CanonicalizeContractAdd<mlir::arith::AddFOp>"} to %17 : (!transform.any_op) -> !transform.any_op
    transform.apply_cse to %27 : !transform.any_op
    %28 = transform.structured.match ops{["scf.for"]} in %27 : (!transform.any_op) -> !transform.any_op
    transform.loop.hoist_loop_invariant_subsets %28 : !transform.any_op
    %29 = transform.apply_registered_pass "canonicalize" with options = {"disable-patterns" = "CanonicalizeContractAdd<mlir::arith::AddFOp>"} to %27 : (!transform.any_op) -> !transform.any_op
    transform.apply_cse to %29 : !transform.any_op
    transform.apply_patterns to %29 {
      transform.apply_patterns.vector.transfer_permutation_patterns
    } : !transform.any_op
    %30 = transform.apply_registered_pass "canonicalize" with options = {"disable-patterns" = "CanonicalizeContractAdd<mlir::arith::AddFOp>"} to %29 : (!transform.any_op) -> !transform.any_op
    transform.apply_cse to %30 : !transform.any_op
    %31 = transform.structured.match ops{["func.func"]} attributes {sym_name = "payload"} in %arg0 : (!transform.any_op) -> !transform.any_op
    %32 = transform.split_handle %31 {pass_through_empty_handle = false} : (!transform.any_op) -> !transform.any_op
    transform.bufferization.eliminate_empty_tensors %32 : !transform.any_op
    %33 = transform.bufferization.one_shot_bufferize %32 : (!transform.any_op) -> !transform.any_op
    %34 = transform.apply_registered_pass "canonicalize" with options = {"disable-patterns" = "CanonicalizeContractAdd<mlir::arith::AddFOp>"} to %33 : (!transform.any_op) -> !transform.any_op
    transform.apply_cse to %34 : !transform.any_op
    transform.apply_patterns to %34 {
      transform.apply_patterns.memref.fold_memref_alias_ops
    } : !transform.any_op
    %35 = transform.get_parent_op %34 {deduplicate, op_name = "builtin.module"} : (!transform.any_op) -> !transform.any_op
    %36 = transform.structured.match ops{["func.func"]} attributes {sym_name = "payload"} in %35 : (!transform.any_op) -> !transform.any_op
    %37 = transform.split_handle %36 {pass_through_empty_handle = false} : (!transform.any_op) -> !transform.any_op
    %38 = transform.apply_registered_pass "canonicalize" with options = {"disable-patterns" = "CanonicalizeContractAdd<mlir::arith::AddFOp>"} to %37 : (!transform.any_op) -> !transform.any_op
    transform.apply_cse to %38 : !transform.any_op
    %39 = transform.structured.match ops{["scf.forall"]} in %38 : (!transform.any_op) -> !transform.any_op
    %40 = transform.structured.match ops{["vector.transfer_read", "vector.transfer_write", "linalg.generic", "linalg.fill", "memref.alloc", "memref.copy", "memref.get_global"]} in %39 : (!transform.any_op) -> !transform.any_op
    %41 = transform.structured.match ops{["vector.transfer_read", "vector.transfer_write", "linalg.generic", "linalg.fill"]} in %39 : (!transform.any_op) -> !transform.any_op
    %42 = transform.structured.match ops{["vector.transfer_read", "vector.transfer_write", "linalg.generic", "linalg.fill"]} in %38 : (!transform.any_op) -> !transform.any_op
    %43 = transform.num_associations %41 : (!transform.any_op) -> !transform.param<i64>
    %44 = transform.num_associations %40 : (!transform.any_op) -> !transform.param<i64>
    %45 = transform.num_associations %42 : (!transform.any_op) -> !transform.param<i64>
    transform.match.param.cmpi eq %43, %44 : !transform.param<i64> loc("needs a function that is one matmul and its epilogue; else use xs.lower")
    transform.match.param.cmpi eq %43, %45 : !transform.param<i64> loc("needs a function that is one matmul and its epilogue; else use xs.lower")
    %46 = transform.structured.match ops{["func.func"]} attributes {sym_name = "payload"} in %35 : (!transform.any_op) -> !transform.any_op
    %47 = transform.split_handle %46 {pass_through_empty_handle = false} : (!transform.any_op) -> !transform.any_op
    %48 = transform.structured.match ops{["scf.forall"]} in %47 : (!transform.any_op) -> !transform.any_op
    %49 = transform.split_handle %48 : (!transform.any_op) -> !transform.any_op
    %50 = transform.loop.forall_to_parallel %49 : (!transform.any_op) -> !transform.any_op
    %51 = transform.structured.match ops{["scf.parallel"]} in %47 : (!transform.any_op) -> !transform.any_op
    %52 = transform.param.constant [#gpu.loop_dim_map<processor = block_y, map = (d0) -> (d0), bound = (d0) -> (d0)>, #gpu.loop_dim_map<processor = block_x, map = (d0) -> (d0), bound = (d0) -> (d0)>] -> !transform.any_param
    transform.annotate %51 "mapping" = %52 : !transform.any_op, !transform.any_param
    %53 = transform.apply_registered_pass "convert-parallel-loops-to-gpu" to %47 : (!transform.any_op) -> !transform.any_op
    %54 = transform.structured.match ops{["gpu.launch"]} in %53 : (!transform.any_op) -> !transform.any_op
    %55 = transform.split_handle %54 : (!transform.any_op) -> !transform.any_op
    transform.xegpu.set_gpu_launch_threads %55 threads = [64, 1, 1] : !transform.any_op
    %56 = transform.apply_registered_pass "lower-affine" to %53 : (!transform.any_op) -> !transform.any_op
    %57 = transform.apply_registered_pass "canonicalize" with options = {"disable-patterns" = "CanonicalizeContractAdd<mlir::arith::AddFOp>"} to %56 : (!transform.any_op) -> !transform.any_op
    transform.apply_cse to %57 : !transform.any_op
    %58 = transform.apply_registered_pass "gpu-launch-sink-index-computations" to %57 : (!transform.any_op) -> !transform.any_op
    transform.apply_dce to %58 : !transform.any_op
    %59 = transform.get_parent_op %58 {deduplicate, op_name = "builtin.module"} : (!transform.any_op) -> !transform.any_op
    %60 = transform.apply_registered_pass "gpu-kernel-outlining" to %59 : (!transform.any_op) -> !transform.any_op
    %61 = transform.apply_registered_pass "xevm-attach-target" with options = {"chip" = "bmg", "module" = "^payload_kernel(_[0-9]+)?$"} to %60 : (!transform.any_op) -> !transform.any_op
    %62 = transform.structured.match ops{["gpu.module"]} attributes {sym_name = "payload_kernel"} in %61 : (!transform.any_op) -> !transform.any_op
    %63 = transform.split_handle %62 {pass_through_empty_handle = false} : (!transform.any_op) -> !transform.any_op
    %64 = transform.apply_registered_pass "convert-vector-to-xegpu" to %63 : (!transform.any_op) -> !transform.any_op
    %65 = transform.structured.match ops{["gpu.module"]} attributes {sym_name = "payload_kernel"} in %61 : (!transform.any_op) -> !transform.any_op
    %66 = transform.split_handle %65 {pass_through_empty_handle = false} : (!transform.any_op) -> !transform.any_op
    %67 = transform.structured.match ops{["scf.for"]} in %66 : (!transform.any_op) -> !transform.any_op
    transform.apply_licm to %67 : !transform.any_op
    %68 = transform.structured.match ops{["xegpu.dpas"]} in %66 : (!transform.any_op) -> !transform.any_op
    %69 = transform.split_handle %68 {pass_through_empty_handle = false} : (!transform.any_op) -> !transform.any_op
    %70 = transform.structured.match ops{["xegpu.load_nd"]} in %66 : (!transform.any_op) -> !transform.any_op
    %71 = transform.param.constant #xegpu.cache_hint<cached> -> !transform.any_param
    transform.annotate %70 "l1_hint" = %71 : !transform.any_op, !transform.any_param
    %72 = transform.structured.match ops{["xegpu.store_nd"]} in %66 : (!transform.any_op) -> !transform.any_op
    %73 = transform.param.constant #xegpu.cache_hint<uncached> -> !transform.any_param
    transform.annotate %72 "l1_hint" = %73 : !transform.any_op, !transform.any_param
    %74 = transform.structured.match ops{["xegpu.load_nd"]} in %66 : (!transform.any_op) -> !transform.any_op
    %75 = transform.param.constant #xegpu.cache_hint<cached> -> !transform.any_param
    transform.annotate %74 "l3_hint" = %75 : !transform.any_op, !transform.any_param
    %76 = transform.structured.match ops{["xegpu.store_nd"]} in %66 : (!transform.any_op) -> !transform.any_op
    %77 = transform.param.constant #xegpu.cache_hint<write_back> -> !transform.any_param
    transform.annotate %76 "l3_hint" = %77 : !transform.any_op, !transform.any_param
    %78 = transform.structured.match ops{["xegpu.store_nd"]} in %66 : (!transform.any_op) -> !transform.any_op
    "transform.xegpu.set_anchor_layout"(%78) {index = 0 : i64, operandSegmentSizes = array<i32: 1, 0, 0, 0>, static_inst_data = array<i64: 8, 16>, static_sg_data = array<i64: 16, 16>, static_sg_layout = array<i64: 2, 2>} : (!transform.any_op) -> ()
    %79 = transform.structured.match ops{["xegpu.dpas"]} in %66 : (!transform.any_op) -> !transform.any_op
    "transform.xegpu.set_anchor_layout"(%79) {index = 2 : i64, operandSegmentSizes = array<i32: 1, 0, 0, 0>, static_inst_data = array<i64: 8, 16>, static_sg_data = array<i64: 16, 16>, static_sg_layout = array<i64: 2, 2>} : (!transform.any_op) -> ()
    %80 = transform.get_producer_of_operand %69[0] : (!transform.any_op) -> !transform.any_op
    %81 = transform.get_parent_op %69 {allow_empty_results, op_name = "scf.for"} : (!transform.any_op) -> !transform.any_op
    transform.foreach %81 : !transform.any_op {
    ^bb0(%arg1: !transform.any_op):
      %136 = "transform.xegpu.insert_prefetch"(%80) {static_nb_prefetch = 1 : i64} : (!transform.any_op) -> !transform.any_op
      %137 = transform.get_consumers_of_result %136[0] : (!transform.any_op) -> !transform.any_op
      "transform.xegpu.set_anchor_layout"(%137) {index = 0 : i64, operandSegmentSizes = array<i32: 1, 0, 0, 0>, static_inst_data = array<i64: 16, 16>, static_sg_data = array<i64: 16, 16>, static_sg_layout = array<i64: 2, 2>} : (!transform.any_op) -> ()
    }
    "transform.xegpu.set_anchor_layout"(%80) {index = 0 : i64, operandSegmentSizes = array<i32: 1, 0, 0, 0>, static_inst_data = array<i64: 16, 32>, static_sg_data = array<i64: 16, 32>, static_sg_layout = array<i64: 2, 2>} : (!transform.any_op) -> ()
    %82 = transform.get_operand %69[0] : (!transform.any_op) -> !transform.any_value
    %83 = transform.xegpu.convert_layout %82 input_sg_layout = [2, 2] input_sg_data = [16, 32] input_inst_data = [16, 32] target_sg_layout = [2, 2] target_sg_data = [16, 32] target_inst_data = [8, 16] : (!transform.any_value) -> !transform.any_op
    "transform.xegpu.set_anchor_layout"(%69) {index = 0 : i64, operandSegmentSizes = array<i32: 1, 0, 0, 0>, static_inst_data = array<i64: 8, 16>, static_sg_data = array<i64: 16, 32>, static_sg_layout = array<i64: 2, 2>} : (!transform.any_op) -> ()
    %84 = transform.get_producer_of_operand %69[1] : (!transform.any_op) -> !transform.any_op
    %85 = transform.get_parent_op %69 {allow_empty_results, op_name = "scf.for"} : (!transform.any_op) -> !transform.any_op
    transform.foreach %85 : !transform.any_op {
    ^bb0(%arg1: !transform.any_op):
      %136 = "transform.xegpu.insert_prefetch"(%84) {static_nb_prefetch = 1 : i64} : (!transform.any_op) -> !transform.any_op
      %137 = transform.get_consumers_of_result %136[0] : (!transform.any_op) -> !transform.any_op
      "transform.xegpu.set_anchor_layout"(%137) {index = 0 : i64, operandSegmentSizes = array<i32: 1, 0, 0, 0>, static_inst_data = array<i64: 16, 16>, static_sg_data = array<i64: 16, 16>, static_sg_layout = array<i64: 2, 2>} : (!transform.any_op) -> ()
    }
    "transform.xegpu.set_anchor_layout"(%84) {index = 0 : i64, operandSegmentSizes = array<i32: 1, 0, 0, 0>, static_inst_data = array<i64: 32, 16>, static_sg_data = array<i64: 32, 16>, static_sg_layout = array<i64: 2, 2>} : (!transform.any_op) -> ()
    %86 = transform.get_operand %69[1] : (!transform.any_op) -> !transform.any_value
    %87 = transform.xegpu.convert_layout %86 input_sg_layout = [2, 2] input_sg_data = [32, 16] input_inst_data = [32, 16] target_sg_layout = [2, 2] target_sg_data = [32, 16] target_inst_data = [16, 16] : (!transform.any_value) -> !transform.any_op
    "transform.xegpu.set_anchor_layout"(%69) {index = 1 : i64, operandSegmentSizes = array<i32: 1, 0, 0, 0>, static_inst_data = array<i64: 16, 16>, static_sg_data = array<i64: 32, 16>, static_sg_layout = array<i64: 2, 2>} : (!transform.any_op) -> ()
    transform.apply_patterns to %66 {
      transform.apply_patterns.canonicalization
    } : !transform.any_op
    %88 = transform.structured.match ops{["gpu.module"]} attributes {sym_name = "payload_kernel"} in %61 : (!transform.any_op) -> !transform.any_op
    %89 = transform.split_handle %88 {pass_through_empty_handle = false} : (!transform.any_op) -> !transform.any_op
    %90 = transform.apply_registered_pass "canonicalize" to %89 : (!transform.any_op) -> !transform.any_op
    %91 = transform.apply_registered_pass "xegpu-propagate-layout" with options = {"layout-kind" = "subgroup"} to %90 : (!transform.any_op) -> !transform.any_op
    %92 = transform.apply_registered_pass "xegpu-wg-to-sg-distribute" to %91 : (!transform.any_op) -> !transform.any_op
    %93 = transform.apply_registered_pass "lower-affine" to %92 : (!transform.any_op) -> !transform.any_op
    %94 = transform.apply_registered_pass "cse" to %93 : (!transform.any_op) -> !transform.any_op
    %95 = transform.apply_registered_pass "xegpu-propagate-layout" with options = {"layout-kind" = "inst"} to %94 : (!transform.any_op) -> !transform.any_op
    %96 = transform.apply_registered_pass "xegpu-blocking" to %95 : (!transform.any_op) -> !transform.any_op
    %97 = transform.apply_registered_pass "cse" to %96 : (!transform.any_op) -> !transform.any_op
    %98 = transform.apply_registered_pass "xegpu-propagate-layout" with options = {"layout-kind" = "lane"} to %97 : (!transform.any_op) -> !transform.any_op
    %99 = transform.apply_registered_pass "xegpu-optimize-peephole" to %98 : (!transform.any_op) -> !transform.any_op
    %100 = transform.apply_registered_pass "cse" to %99 : (!transform.any_op) -> !transform.any_op
    %101 = transform.apply_registered_pass "xegpu-propagate-layout" with options = {"layout-kind" = "lane"} to %100 : (!transform.any_op) -> !transform.any_op
    %102 = transform.apply_registered_pass "xegpu-sg-to-lane-distribute" to %101 : (!transform.any_op) -> !transform.any_op
    %103 = transform.apply_registered_pass "canonicalize" to %102 : (!transform.any_op) -> !transform.any_op
    %104 = transform.apply_registered_pass "cse" to %103 : (!transform.any_op) -> !transform.any_op
    %105 = transform.apply_registered_pass "loop-invariant-code-motion" to %104 : (!transform.any_op) -> !transform.any_op
    %106 = transform.apply_registered_pass "math-extend-to-supported-types" to %105 : (!transform.any_op) -> !transform.any_op
    %107 = transform.apply_registered_pass "arith-emulate-unsupported-floats" with options = {"source-types" = "bf16", "target-type" = "f32"} to %106 : (!transform.any_op) -> !transform.any_op
    %108 = transform.apply_registered_pass "arith-expand" with options = {"include-bf16" = "true"} to %107 : (!transform.any_op) -> !transform.any_op
    %109 = transform.apply_registered_pass "xegpu-vector-linearize" to %108 : (!transform.any_op) -> !transform.any_op
    %110 = transform.apply_registered_pass "canonicalize" to %109 : (!transform.any_op) -> !transform.any_op
    %111 = transform.apply_registered_pass "cse" to %110 : (!transform.any_op) -> !transform.any_op
    %112 = transform.structured.match ops{["gpu.module"]} attributes {sym_name = "payload_kernel"} in %61 : (!transform.any_op) -> !transform.any_op
    %113 = transform.split_handle %112 {pass_through_empty_handle = false} : (!transform.any_op) -> !transform.any_op
    %114 = transform.apply_registered_pass "convert-xegpu-to-xevm" to %113 : (!transform.any_op) -> !transform.any_op
    %115 = transform.apply_registered_pass "canonicalize" to %114 : (!transform.any_op) -> !transform.any_op
    %116 = transform.apply_registered_pass "arith-int-range-narrowing" with options = {"int-bitwidths-supported" = "32"} to %115 : (!transform.any_op) -> !transform.any_op
    %117 = transform.apply_registered_pass "canonicalize" to %116 : (!transform.any_op) -> !transform.any_op
    %118 = transform.apply_registered_pass "cse" to %117 : (!transform.any_op) -> !transform.any_op
    %119 = transform.structured.match ops{["gpu.module"]} in %61 : (!transform.any_op) -> !transform.any_op
    %120 = transform.apply_registered_pass "convert-gpu-to-llvm-spv" with options = {"use-64bit-index" = "true"} to %119 : (!transform.any_op) -> !transform.any_op
    %121 = transform.apply_registered_pass "reconcile-unrealized-casts" to %120 : (!transform.any_op) -> !transform.any_op
    %122 = transform.structured.match ops{["func.func"]} in %61 : (!transform.any_op) -> !transform.any_op
    %123 = transform.apply_registered_pass "gpu-async-region" to %122 : (!transform.any_op) -> !transform.any_op
    %124 = transform.get_parent_op %123 {deduplicate, op_name = "builtin.module"} : (!transform.any_op) -> !transform.any_op
    %125 = transform.apply_registered_pass "convert-scf-to-cf" to %124 : (!transform.any_op) -> !transform.any_op
    %126 = transform.apply_registered_pass "expand-strided-metadata" to %125 : (!transform.any_op) -> !transform.any_op
    %127 = transform.apply_registered_pass "gpu-to-llvm" to %126 : (!transform.any_op) -> !transform.any_op
    %128 = transform.apply_registered_pass "lower-affine" to %127 : (!transform.any_op) -> !transform.any_op
    %129 = transform.apply_registered_pass "convert-vector-to-llvm" to %128 : (!transform.any_op) -> !transform.any_op
    %130 = transform.apply_registered_pass "convert-to-llvm" to %129 : (!transform.any_op) -> !transform.any_op
    %131 = transform.apply_registered_pass "reconcile-unrealized-casts" to %130 : (!transform.any_op) -> !transform.any_op
    %132 = transform.structured.match ops{["gpu.module"]} in %131 : (!transform.any_op) -> !transform.any_op
    %133 = transform.apply_registered_pass "canonicalize" to %132 : (!transform.any_op) -> !transform.any_op
    %134 = transform.apply_registered_pass "cse" to %133 : (!transform.any_op) -> !transform.any_op
    %135 = transform.apply_registered_pass "convert-xevm-to-llvm" to %134 : (!transform.any_op) -> !transform.any_op
    transform.yield 
  }
}
