"""The standalone schedule of a function with several matmuls, or with ops before its one.

Each matmul becomes a kernel with its own parameters. What one hands to the next is device memory.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from mlir import ir
from mlir.dialects import transform
from mlir.dialects.transform import structured

from xeschedule.kinds.matmul.schedule import buffer_stages, gpu_stages, tensor_stages
from xeschedule.kinds.matmul.schedule.plan import MatmulPlan
from xeschedule.mlir_support import find
from xeschedule.schedule.handles import (
    Handle,
    annotate,
    any_op,
    clean_up,
    clean_up_vectors,
    function_of,
    gpu_module_of,
    match,
    run_passes,
    split,
)
from xeschedule.schedule.plan import Plan, Step
from xeschedule.schedule.steps import convert_to_llvm, convert_to_xevm, outline_forall

# No transform op makes a gpu.alloc, but one runs PDL patterns, and those may rewrite.
TO_DEVICE_MEMORY = """
module attributes {transform.with_named_sequence} {
transform.named_sequence @template(%function: !transform.any_op {transform.readonly}) {
  transform.with_pdl_patterns %function : !transform.any_op {
  ^bb0(%scope: !transform.any_op):
    pdl.pattern @allocate : benefit(1) {
      %type = type
      %old = operation "memref.alloc" -> (%type : !pdl.type)
      rewrite %old {
        %segments = attribute = array<i32: 0, 0, 0>
        %new = operation "gpu.alloc" {"operandSegmentSizes" = %segments} -> (%type : !pdl.type)
        replace %old with %new
      }
    }
    pdl.pattern @free : benefit(1) {
      %memory = operand
      %old = operation "memref.dealloc"(%memory : !pdl.value)
      rewrite %old {
        %new = operation "gpu.dealloc"(%memory : !pdl.value)
        erase %old
      }
    }
    transform.sequence %scope : !transform.any_op failures(propagate) {
    ^bb1(%root: !transform.any_op):
      %freed = pdl_match @free in %root : (!transform.any_op) -> !transform.any_op
      %allocated = pdl_match @allocate in %root : (!transform.any_op) -> !transform.any_op
    }
  }
  transform.yield
}}"""


@dataclass(frozen=True, kw_only=True)
class ChainPlan(Plan):
    links: tuple[MatmulPlan, ...]  # in the function's order

    def notes(self, stop_at: str) -> list[str]:
        return list(dict.fromkeys(note for link in self.links for note in link.notes(stop_at)))

    @property
    def register_modes(self) -> list[int]:
        return [link.registers for link in self.links]


def plan_chain(links: list[MatmulPlan]) -> ChainPlan:
    """Upstream names the kernels of @f `f_kernel`, `f_kernel_0`, `f_kernel_1` and so on."""
    first = links[0]
    suffixes = ["", *(f"_{number}" for number in range(len(links) - 1))]
    named = (replace(link, kernel_suffix=s) for link, s in zip(links, suffixes, strict=True))
    return ChainPlan(
        steps=STEPS,
        function=first.function,
        chip=first.chip,
        subgroups=first.subgroups,
        grid_axes=first.grid_axes,
        llvm=first.llvm,
        links=tuple(named),
    )


def tile(module: Handle, plan: ChainPlan) -> Handle:
    """In order, so that each forall fuses all its producers up to the forall before it."""
    function = tensor_stages.fuse_elementwise(function_of(module, plan))
    for matmul, link in _each(function, "linalg.matmul", plan):
        has_epilogue = link.contraction.result != link.contraction.total
        last = transform.get_consumers_of_result(any_op(), matmul, 0) if has_epilogue else matmul
        sizes = [link.params.wg_d0, link.params.wg_d1]
        forall = structured.FuseOp(last, tile_sizes=sizes, use_forall=True).loops[0]
        annotate(forall, "mapping", ir.Attribute.parse("[#gpu.block<y>, #gpu.block<x>]"))
    transform.apply_dce(function)
    for forall, link in _each(function, "scf.forall", plan):
        tensor_stages.add_k_loop(forall, link)
    tensor_stages.fold_empty_tensors(function)
    return module


def vectorize(module: Handle, plan: ChainPlan) -> Handle:
    function = function_of(module, plan)
    for forall, link in _each(function, "scf.forall", plan):
        tensor_stages.vectorize_whole_tiles(forall, link)
    tensor_stages.vectorize_the_rest(function)
    return module


def bufferize(module: Handle, plan: ChainPlan) -> Handle:
    module = buffer_stages.bufferize(module, plan.links[0])
    clean_up_vectors(function_of(module, plan))
    return module


def outline(module: Handle, plan: ChainPlan) -> Handle:
    function = function_of(module, plan)
    if len(plan.links) > 1:
        function = run_passes(
            function,
            "ownership-based-buffer-deallocation",
            "canonicalize",
            "buffer-deallocation-simplification",
            "bufferization-lower-deallocations",
        )
        clean_up(function)
        _to_device_memory(function)
    module = outline_forall(function, plan, subgroups=[link.subgroups for link in plan.links])
    for link in plan.links:
        run_passes(gpu_module_of(module, link), "convert-vector-to-xegpu")
    return module


def _to_device_memory(function: Handle) -> None:
    template = ir.Module.parse(TO_DEVICE_MEMORY)
    (patterns,) = find(template, "transform.with_pdl_patterns")
    patterns.clone().operands[0] = function


def _each(function: Handle, name: str, plan: ChainPlan) -> Iterator[tuple[Handle, MatmulPlan]]:
    return zip(split(match(function, name), len(plan.links)), plan.links, strict=True)


def _for_each_kernel(step: Callable[[Handle, MatmulPlan], Handle]) -> Step:
    def steps(module: Handle, plan: ChainPlan) -> Handle:
        return functools.reduce(step, plan.links, module)

    return steps


STEPS: dict[str, list[Step]] = {
    "tiled": [tile],
    "vectorized": [vectorize],
    "bufferized": [bufferize],
    "xegpu-initial": [outline],
    "xegpu-wg": [_for_each_kernel(gpu_stages.assign_layouts)],
    "xevm": [_for_each_kernel(gpu_stages.distribute), _for_each_kernel(convert_to_xevm)],
    "final": [convert_to_llvm],
}
