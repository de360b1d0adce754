// Transform schedule by xeschedule 0.1.0, format 1, for LLVM 22.
// Problem: 128x128x64 f16->f32, accumulate
// Target: b580
// Function: 'payload'
// Stops after stage: tiled
// Parameters: auto_wg_d0=16 auto_wg_d1=32 auto_sg_d0=8 auto_sg_d1=16 auto_k=32 auto_load_a_d0=8
//   auto_load_a_d1=32 auto_load_b_d0=32 auto_load_b_d1=16 auto_prefetch_a_d0=4
//   auto_prefetch_a_d1=32 auto_prefetch_b_d0=8 auto_prefetch_b_d1=32 auto_nb_prefetch=1
//   auto_nb_prefetch_b=1 auto_grf=256 auto_group_m=1
// Launch with 256 registers a thread. Apply with:
//   mlir-opt-22 payload.mlir --transform-preload-library=transform-library-paths=schedule.mlir --transform-interpreter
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
    %tiled_op, %forall_op = transform.structured.tile_using_forall %10#0 tile_sizes [16, 32](mapping = [#gpu.block<y>, #gpu.block<x>]) : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %fused_op, %new_containing_op = transform.structured.fuse_into_containing_op %10#1 into %forall_op : (!transform.any_op, !transform.any_op) -> (!transform.any_op, !transform.any_op)
    %11 = transform.structured.match ops{["scf.forall"]} in %5 : (!transform.any_op) -> !transform.any_op
    %12 = transform.structured.match ops{["linalg.fill", "linalg.transpose"]} in %5 : (!transform.any_op) -> !transform.any_op
    %fused_op_0, %new_containing_op_1 = transform.structured.fuse_into_containing_op %12 into %11 : (!transform.any_op, !transform.any_op) -> (!transform.any_op, !transform.any_op)
    %13 = transform.structured.match ops{["linalg.matmul"]} in %5 : (!transform.any_op) -> !transform.any_op
    %tiled_linalg_op, %loops = transform.structured.tile_using_for %13 tile_sizes [0, 0, 32] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.apply_patterns to %5 {
      transform.apply_patterns.tensor.fold_tensor_empty
    } : !transform.any_op
    transform.apply_patterns to %5 {
      transform.apply_patterns.canonicalization
    } : !transform.any_op
    transform.apply_cse to %5 : !transform.any_op
    transform.yield 
  }
}
