"""The baseline: a plain workgroup-level kernel, lowered by stock mlir-opt 23."""

import math
import re
import subprocess

from xeschedule.codegen.build import LARGE_REGISTER_FILE, Launch
from xeschedule.tools import require_tool

PIPELINE = "--gpu-lower-to-xevm-pipeline=xegpu-op-level=workgroup binary-format=isa"
CACHED = ", ".join(f"l{level}_hint = #xegpu.cache_hint<cached>" for level in (1, 2, 3))


def mlir_opt(version, text, *options):
    command = [require_tool(f"mlir-opt-{version}"), *options]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"mlir-opt-{version} failed: {done.stderr[:2000]}")
    return done.stdout


def lower(text, buffers):
    """Workgroup-level IR through LLVM 23's pipeline. `buffers` names its function's arguments."""
    return launch_of(text, mlir_opt(23, text, PIPELINE), buffers)


def launch_of(text, serialized, buffers):
    (launch,) = launches_of(text, serialized, buffers)
    return launch


def launches_of(text, serialized, buffers):
    """The kernels in a module's gpu.binary ops, launched as the workgroup-level `text` does it.

    `buffers` names the function's arguments, and then what it allocates.
    """
    calls = re.findall(r"gpu.launch_func +@(\w+)::@(\w+)(.*)", text)
    allocated = re.findall(r"(%\w+) = gpu.alloc +\(\)", text)
    arguments = [f"%arg{at}" for at in range(len(buffers) - len(allocated))]
    names, launches = dict(zip(arguments + allocated, buffers, strict=True)), []
    for module, name, call in calls:
        escaped = re.search(rf'gpu.binary @{module} .*?assembly = "([^"]*)"', serialized)[1]
        spirv = re.sub(
            rb"\\(\\|..)",
            lambda m: m[1] if m[1] == b"\\" else bytes([int(m[1], 16)]),
            escaped.encode(),
        )
        kernel = text.partition(f"gpu.module @{module} ")[2]
        groups, local = (
            tuple(map(int, re.search(rf"known_{x}_size = array<i32: (.*?)>", kernel)[1].split(",")))
            for x in ("grid", "block")
        )
        args = []
        for value, sizes in re.findall(r"(%\w+) : memref<((?:\d+x)*)", call):
            shape = [int(size) for size in sizes.split("x")[:-1]]
            strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
            args += [("buffer", names[value])] * 2
            args += [("i64", number) for number in (0, *shape, *strides)]
        size = tuple(count * threads for count, threads in zip(groups, local, strict=True))
        launches.append(Launch(name, spirv, LARGE_REGISTER_FILE, size, local, tuple(args)))
    return launches


def layout(grid, data, instruction):
    return (
        f"#xegpu.layout<sg_layout = {[*grid]}, sg_data = {[*data]}, inst_data = {[*instruction]}>"
    )


def plain_kernel(problem, params):
    """C += A · B as lighthouse leaves it: anchor layouts, and prefetch messages of 8×16."""
    m, n, k = problem.m, problem.n, problem.k
    c_tile = f"{params.wg_d0}x{params.wg_d1}xf32"
    c_desc = f"!xegpu.tensor_desc<{c_tile}>"
    c_layout = layout(params.grid, (params.sg_d0, params.sg_d1), (8, 16))
    memrefs = {"a": f"{m}x{k}xf16", "b": f"{k}x{n}xf16", "bias": f"{n}xf32", "c": f"{m}x{n}xf32"}
    if not problem.bias:
        del memrefs["bias"]
    declared = ", ".join(f"%{name}: memref<{type}>" for name, type in memrefs.items())
    passed = ", ".join(f"%arg{i} : memref<{type}>" for i, type in enumerate(memrefs.values()))

    before, inside, types, layouts = [], [], [], []
    for name, at, dpas_shape in (("a", "%row, {}", (8, 16)), ("b", "{}, %column", (16, 16))):
        tiles = params.operand(name, problem)
        tile = f"{tiles.tile[0]}x{tiles.tile[1]}xf16"
        desc = f"!xegpu.tensor_desc<{tile}>"
        shared = layout(tiles.prefetch_layout, tiles.share, (8, 16))
        prefetch = (
            f"xegpu.prefetch_nd %{name}_desc[{at}] <{{{{{CACHED}, layout = {shared}}}}}> : {desc}"
        )
        loaded, wanted = (layout(params.grid, tiles.sg_tile, s) for s in (tiles.load, dpas_shape))
        before.append(
            f"%{name}_desc = xegpu.create_nd_tdesc %{name} : memref<{memrefs[name]}> -> {desc}"
        )
        for step in range(tiles.distance + 1):
            before.append(f"%{name}_k{step} = arith.constant {step * params.k} : index")
        before += [prefetch.format(f"%{name}_k{step}") for step in range(tiles.distance)]
        if tiles.distance:
            ahead = f"%{name}_ahead = arith.addi %k, %{name}_k{tiles.distance} : index"
            inside[:0] = [ahead, prefetch.format(f"%{name}_ahead")]
        inside += [
            f"%{name}_loaded = xegpu.load_nd %{name}_desc[{at.format('%k')}]"
            f" <{{layout = {loaded}}}> : {desc} -> vector<{tile}>",
            f"%{name}_tile = xegpu.convert_layout %{name}_loaded"
            f" <{{input_layout = {loaded}, target_layout = {wanted}}}> : vector<{tile}>",
        ]
        types.append(f"vector<{tile}>")
        layouts.append(f"layout_{name} = {wanted}")

    after, result, row = [], "%sum", f"{params.wg_d1}xf32"
    if problem.bias:
        after += [
            "%zero = arith.constant 0.0 : f32",
            "%bias_row = vector.transfer_read %bias[%column], %zero {in_bounds = [true]}"
            f" : memref<{n}xf32>, vector<{row}>",
            f"%bias_tile = vector.broadcast %bias_row : vector<{row}> to vector<{c_tile}>",
            f"%biased = arith.addf {result}, %bias_tile : vector<{c_tile}>",
        ]
        result = "%biased"
    if problem.activation == "relu":
        after += [
            f"%zeros = arith.constant dense<0.0> : vector<{c_tile}>",
            f"%relu = arith.maximumf {result}, %zeros : vector<{c_tile}>",
        ]
        result = "%relu"

    before, inside, after = map("\n".join, (before, inside, after))
    x, y, threads = n // params.wg_d1, m // params.wg_d0, 16 * params.subgroups
    text = f"""
    module attributes {{gpu.container_module}} {{
      func.func @payload({passed}) {{
        %x = arith.constant {x} : index
        %y = arith.constant {y} : index
        %threads = arith.constant {threads} : index
        %one = arith.constant 1 : index
        gpu.launch_func @payload_kernel::@payload_kernel blocks in (%x, %y, %one)
          threads in (%threads, %one, %one) args({passed})
        return
      }}
      gpu.module @payload_kernel {{
        gpu.func @payload_kernel({declared}) kernel attributes {{
            known_block_size = array<i32: {threads}, 1, 1>,
            known_grid_size = array<i32: {x}, {y}, 1>}} {{
          %start = arith.constant 0 : index
          %end = arith.constant {k} : index
          %step = arith.constant {params.k} : index
          %rows = arith.constant {params.wg_d0} : index
          %columns = arith.constant {params.wg_d1} : index
          %x = gpu.block_id x
          %y = gpu.block_id y
          %row = arith.muli %y, %rows overflow<nsw> : index
          %column = arith.muli %x, %columns overflow<nsw> : index
          %c_desc = xegpu.create_nd_tdesc %c : memref<{memrefs["c"]}> -> {c_desc}
          %init = xegpu.load_nd %c_desc[%row, %column] : {c_desc} -> vector<{c_tile}>
          {before}
          %sum = scf.for %k = %start to %end step %step
              iter_args(%acc = %init) -> vector<{c_tile}> {{
            {inside}
            %next = xegpu.dpas %a_tile, %b_tile, %acc
              {{{", ".join(layouts)}, layout_cd = {c_layout}}}
              : {", ".join(types)}, vector<{c_tile}> -> vector<{c_tile}>
            scf.yield %next : vector<{c_tile}>
          }}
          {after}
          xegpu.store_nd {result}, %c_desc[%row, %column] <{{layout = {c_layout}}}>
            : vector<{c_tile}>, {c_desc}
          gpu.return
        }}
      }}
    }}"""
    return mlir_opt(23, text, "--convert-vector-to-xegpu"), list(memrefs)
