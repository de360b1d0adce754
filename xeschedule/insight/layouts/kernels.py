"""A kernel that copies a matrix tile by tile, through a conversion."""

from __future__ import annotations

import itertools
import pickle
import re
import resource
import signal
import time
from dataclasses import replace

from mlir import ir

from xeschedule.errors import CompileError
from xeschedule.insight.layouts.files import Conversion
from xeschedule.insight.layouts.rules import MAX_WRITE_ROWS, PLAIN, registers_for, subgroups_of
from xeschedule.isolation import in_child_process
from xeschedule.codegen.build import Launch
from xeschedule.codegen.compiler import LARGE_REGISTER_FILE, finish_kernel
from xeschedule.mlir_support import new_context
from xeschedule.kinds.matmul.defaults import choose
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.program.buffers import Buffer
from xeschedule.program.program import Program
from xeschedule.schedule.pipeline import run_stages
from xeschedule.schedule.plan import Plan
from xeschedule.schedule.stages import stages_between
from xeschedule.targets import BLOCK_COLUMNS, LANES, Target

NAME, INPUT, OUTPUT = "convert", "input", "output"
SIDE = 2048  # of the matrix, roughly: enough to keep a GPU busy
DEADLINE = 30  # seconds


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

    def work() -> bytes:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(DEADLINE)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        try:
            return pickle.dumps(_lower(conversion, target))
        except CompileError as error:
            if error.ir_path:
                error.ir_path.unlink()
            raise error.__cause__ or error from None

    start = time.monotonic()
    try:
        return pickle.loads(in_child_process(work))
    except RuntimeError as error:
        is_late = time.monotonic() - start >= DEADLINE
        reason = f"did not finish in {DEADLINE} s" if is_late else _reason(str(error))
        raise CompileError(f"LLVM 22 {reason}") from None


def _reason(output: str) -> str:
    if assertion := re.search(r"Assertion .(.*). failed", output):
        return f"stops at its assertion {assertion[1][:200]}"
    # A diagnostic follows its location. The interpreter's own complaints say nothing of the cause.
    errors = re.findall(r":\d+:\d+\)?: (.*)", output) or output.strip().splitlines()
    cause = next((each for each in errors if "transform" not in each), errors[0])
    return f"reports: {cause[:200]}"


def _lower(conversion: Conversion, target: Target) -> Launch:
    # The steps that remain read only the name and the registers. Their rewrites serve matmuls.
    problem = Matmul(32, 32, 32)
    params = choose(problem, target, {"auto_grf": registers_for(conversion)})
    plan = Plan(problem, params, NAME, target.chip)
    stages = [
        replace(stage, steps=tuple(step for step in stage.steps if not step.is_rewrite))
        for stage in stages_between("xegpu-wg", "xevm")
    ]
    options = LARGE_REGISTER_FILE * (params.grf == 256)
    with new_context():
        module = ir.Module.parse(module_text(conversion, target))
        run_stages(module, plan, stages)
        return finish_kernel(module, plan, [INPUT, OUTPUT], options)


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
    (down, across), threads = grid_of(conversion), LANES * subgroups_of(conversion)
    return f"""
    module attributes {{gpu.container_module}} {{
      func.func @{NAME}(%in: {memref}, %out: {memref}) {{
        %one = arith.constant 1 : index
        %across = arith.constant {across} : index
        %down = arith.constant {down} : index
        %threads = arith.constant {threads} : index
        gpu.launch_func @{NAME}_kernel::@{NAME}_kernel blocks in (%across, %down, %one)
          threads in (%threads, %one, %one) args(%in : {memref}, %out : {memref})
        return
      }}
      gpu.module @{NAME}_kernel [#xevm.target<chip = "{target.chip}">] {{
        gpu.func @{NAME}_kernel(%in: {memref}, %out: {memref}) kernel attributes {{
            known_block_size = array<i32: {threads}, 1, 1>,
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
