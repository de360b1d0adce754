"""A kernel that copies a matrix tile by tile, through a conversion."""

from __future__ import annotations

import itertools
import re
from dataclasses import replace

from mlir import ir

from xeschedule.codegen.build import Launch
from xeschedule.codegen.lowering import finish_kernel
from xeschedule.errors import CompileError
from xeschedule.insight.conversions import Conversion
from xeschedule.insight.layouts.rules import MAX_WRITE_ROWS, PLAIN, registers_for, subgroups_of
from xeschedule.isolation.forks import isolated
from xeschedule.isolation.workers import Failure
from xeschedule.mlir_support import new_context
from xeschedule.program.buffers import Buffer
from xeschedule.program.program import Program
from xeschedule.program.spec import View
from xeschedule.schedule.pipeline import run_stages
from xeschedule.schedule.plan import Plan, Step
from xeschedule.schedule.steps import convert_to_llvm, convert_to_xevm, distribute_tiles
from xeschedule.targets import BLOCK_COLUMNS, LANES, Target

NAME, INPUT, OUTPUT = "convert", "input", "output"
SIDE = 2048  # of the matrix, roughly: enough to keep a GPU busy
DEADLINE = 30  # seconds
STEPS: dict[str, list[Step]] = {
    "xevm": [distribute_tiles, convert_to_xevm],
    "final": [convert_to_llvm],
}


def grid_of(conversion: Conversion) -> tuple[int, int]:
    """Rows and columns of tiles, a workgroup to each."""
    rows, columns = (max(SIDE // size, 2) for size in conversion.shape)
    return rows, columns


def program_of(conversion: Conversion) -> Program:
    tiles = zip(grid_of(conversion), conversion.shape, strict=True)
    shape, dtype = tuple(count * size for count, size in tiles), conversion.dtype
    buffers = Buffer(INPUT, shape, dtype, "read"), Buffer(OUTPUT, shape, dtype, "write")
    return Program(NAME, {each.name: each for each in buffers}, ())


def lower(conversion: Conversion, target: Target) -> Launch:
    """In a child process, since LLVM aborts on some layouts. CompileError gives the reason."""
    plan = Plan(
        steps=STEPS,
        function=NAME,
        chip=target.chip,
        subgroups=subgroups_of(conversion),
        registers=registers_for(conversion),
    )
    text, buffers = module_text(conversion, target), list(program_of(conversion).buffers.values())
    try:
        return isolated(_lower, text, plan, buffers, deadline=DEADLINE)
    except Failure as failure:
        reason = failure if failure.outcome == "timeout" else _reason(str(failure))
        raise CompileError(f"LLVM 22 {reason}") from None


def _reason(output: str) -> str:
    if assertion := re.search(r"Assertion .(.*). failed", output):
        return f"stops at its assertion {assertion[1][:200]}"
    # A diagnostic follows its location. The interpreter's own complaints say nothing of the cause.
    errors = re.findall(r":\d+:\d+\)?: (.*)", output) or output.strip().splitlines()
    cause = next((each for each in errors if "transform" not in each), errors[0])
    return f"reports: {cause[:200]}"


def _lower(text: str, plan: Plan, buffers: list[Buffer]) -> Launch:
    views = [View.dense(each.dtype, each.shape) for each in buffers]
    try:
        with new_context():
            module = ir.Module.parse(text)
            run_stages(module, plan, "xegpu-wg", "xevm")
            return finish_kernel(module, plan, views).launch(buffers)
    except CompileError as error:
        if error.ir_path:
            error.ir_path.unlink()
        raise error.__cause__ or error from None


def module_text(conversion: Conversion, target: Target) -> str:
    """At the `xegpu-wg` stage. Only numbers and known names of a checked conversion go into it."""
    source, tile = conversion.source, conversion.type
    # A write takes at most 8 rows, unpacked.
    rows = min((conversion.target.inst_data or ())[0], MAX_WRITE_ROWS)
    stored = replace(conversion.target, inst_data=(rows, BLOCK_COLUMNS), lane_data=PLAIN)
    layouts = [layout for layout, _ in itertools.groupby([source, conversion.target, stored])]
    steps = "\n".join(
        f"%v{n + 1} = xegpu.convert_layout %v{n} <{{input_layout = {old}, target_layout = {new}}}>"
        f" {{layout_result_0 = {new}}} : vector<{tile}>"
        for n, (old, new) in enumerate(itertools.pairwise(layouts))
    )
    height, width = program_of(conversion).buffers[INPUT].shape
    memref = f"memref<{height}x{width}x{conversion.dtype}>"
    reads, writes = (f"!xegpu.tensor_desc<{tile}, {layout}>" for layout in (source, stored))
    (down, across), lanes = grid_of(conversion), LANES * subgroups_of(conversion)
    return f"""
    module attributes {{gpu.container_module}} {{
      func.func @{NAME}(%in: {memref}, %out: {memref}) {{
        %one = arith.constant 1 : index
        %across = arith.constant {across} : index
        %down = arith.constant {down} : index
        %lanes = arith.constant {lanes} : index
        gpu.launch_func @{NAME}_kernel::@{NAME}_kernel blocks in (%across, %down, %one)
          threads in (%lanes, %one, %one) args(%in : {memref}, %out : {memref})
        return
      }}
      gpu.module @{NAME}_kernel [#xevm.target<chip = "{target.chip}">] {{
        gpu.func @{NAME}_kernel(%in: {memref}, %out: {memref}) kernel attributes {{
            known_block_size = array<i32: {lanes}, 1, 1>,
            known_grid_size = array<i32: {across}, {down}, 1>}} {{
          %x = gpu.block_id x
          %y = gpu.block_id y
          %rows = arith.constant {conversion.shape[0]} : index
          %columns = arith.constant {conversion.shape[1]} : index
          %row = arith.muli %y, %rows : index
          %column = arith.muli %x, %columns : index
          %reads = xegpu.create_nd_tdesc %in : {memref} -> {reads}
          %writes = xegpu.create_nd_tdesc %out : {memref} -> {writes}
          %v0 = xegpu.load_nd %reads[%row, %column] <{{layout = {source}}}>
            {{layout_result_0 = {source}}} : {reads} -> vector<{tile}>
          {steps}
          xegpu.store_nd %v{len(layouts) - 1}, %writes[%row, %column] <{{layout = {stored}}}>
            : vector<{tile}>, {writes}
          gpu.return
        }}
      }}
    }}
    """
