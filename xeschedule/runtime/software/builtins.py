"""The table of builtins, and linking a kernel with those that it calls."""

from __future__ import annotations

import functools
import itertools
import re
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from typing import Any

from xeschedule.codegen.words import decode, imports
from xeschedule.errors import CompileError
from xeschedule.runtime.opencl import cl
from xeschedule.runtime.software import monitor
from xeschedule.runtime.software.extensions import WHOLE_BARRIER, without_extensions
from xeschedule.targets import LANES, dpas_builtin

_SURFACE = "global void* base, int width, int height, int pitch, int2 xy"
_MANGLED_SURFACE = "PU3AS1viiiDv2_i"
_INTERNAL = "__builtin_IB_subgroup_"  # Intel's own, for kept descriptors
_OPTIONS = "-cl-std=CL3.0 -w"
_ANY_ROWS = (1, 2, 4, 8, 16, 32)
_BLOCKS = (  # kind, bits, columns of a block, rows, blocks
    ("read", 16, 16, _ANY_ROWS, (1, 2)),
    ("read", 32, 16, _ANY_ROWS, (1,)),
    ("read", 32, 8, (8, 16, 32), (2,)),
    ("read_transform", 8, 16, (32,), (1, 2, 4)),
    ("prefetch", 16, 16, _ANY_ROWS, (1, 2)),
    ("prefetch", 32, 16, _ANY_ROWS, (1,)),
    ("read_transform", 16, 16, (16, 32), (1, 2)),
    ("read_transpose", 32, 8, (16,), (1,)),
    ("write", 16, 16, (1, 2, 4, 8), (1,)),
    ("write", 32, 16, (1, 2, 4, 8), (1,)),
)


@dataclass(frozen=True)
class Builtin:
    name: str
    mangled_parameters: str
    result: str
    parameters: str
    body: str

    @property
    def symbol(self) -> str:
        if self.name.startswith(_INTERNAL):
            return self.name
        return f"_Z{len(self.name)}{self.name}{self.mangled_parameters}"

    @property
    def prototype(self) -> str:
        mangling = "" if self.symbol == self.name else "__attribute__((overloadable)) "
        return f"{self.result} {mangling}{self.name}({self.parameters})"


def _block(kind: str, bits: int, width: int, rows: int, blocks: int) -> Builtin:
    name = f"intel_sub_group_2d_block_{kind}_{bits}b_{rows}r{width}x{blocks}c"
    shape = f"{kind.upper()} << 24 | {bits // 8 << 16 | rows << 8 | width * blocks}"
    surface = "(ulong)base, width, height, pitch"
    body = f"height = admit({shape}, {surface}, xy.x, xy.y);"
    if kind == "prefetch":
        return Builtin(name, _MANGLED_SURFACE, "void", _SURFACE, body)
    element, code = ("ushort", "Pt") if bits == 16 and kind != "read_transform" else ("uint", "Pj")
    # The rows in one value: a transform packs them, and a narrow block spreads them over the lanes.
    packed = {"read_transform": 32 // bits, "read": LANES // width}.get(kind, 1)
    values = width if kind == "read_transpose" else rows // packed  # of one lane, in one block
    count, function = min(values, 8), f"{kind}_{bits}"
    if kind == "read" and width < LANES:
        function = "read_narrow_32"
    for block, first in itertools.product(range(blocks), range(0, values, 8)):
        place = f"{surface}, xy.x + {block * width}, xy.y + {first * packed}"
        data = [f"data[{block * values + first + at}]" for at in range(count)]
        if kind == "write":
            body += f"{function}({place}, ({element}8)({', '.join(data * (8 // count))}));"
        else:
            stores = "".join(f"{each} = part.s{at};" for at, each in enumerate(data))
            body += f"{{ {element}8 part = {function}({place}); {stores} }}"
    parameters = f"{_SURFACE}, private {element}* data"
    return Builtin(name, _MANGLED_SURFACE + code, "void", parameters, body)


def _dpas(dtype: str, rows: int) -> Builtin:
    size, total = str(rows) if rows > 1 else "", "int" if dtype == "i8" else "float"
    a, acc = (", ".join([name] * (8 // rows)) for name in ("a", "acc"))
    product = f"mad_{dtype}(as_uint4((short8)({a})), b, ({total}8)({acc}))"
    return Builtin(
        *dpas_builtin(dtype, rows),
        f"{total}{size}",
        f"short{size} a, int8 b, {total}{size} acc",
        f"return {product}.s{'01234567'[:rows]};",
    )


_TF32 = Builtin(
    "intel_sub_group_tf32_tf32_matrix_mad_k8",
    "Dv4_fDv8_fS0_",
    "float8",
    "float4 a, float8 b, float8 acc",
    "return mad_tf32(a, b, acc);",
)


def _kept_descriptors() -> Iterator[Builtin]:
    """Their surface is given in bytes and rows, each less one."""
    numbers = ("width", "height", "pitch", "x", "y", "columns", "rows", "blocks")
    yield Builtin(
        f"{_INTERNAL}createBlock2DAddressPayload",
        "",
        "private int*",
        ", ".join(["long base", *(f"int {name}" for name in numbers)]),
        "return (private int*)keep(base, width + 1, height + 1, pitch + 1, x, y, "
        "columns * blocks, rows);",
    )
    for axis in "xy":
        name, body = f"setBlock2DAddressPayloadBlock{axis.upper()}", f"KEPT(kept)->{axis} = to;"
        yield Builtin(_INTERNAL + name, "", "void", "private int* kept, int to", body)
    for kind, bits, width, all_rows, all_blocks in _BLOCKS:
        for rows, blocks in itertools.product(all_rows, all_blocks if kind == "prefetch" else ()):
            yield Builtin(
                f"{_INTERNAL}block_read_ap_prefetch_u{bits}_m{rows}k{width}v{blocks}",
                "",
                "void",
                "private int* kept, int dx, int dy, int cache",
                f"prefetch_kept((ulong)kept, {bits // 8}, {rows}, {width * blocks}, dx, dy);",
            )


BUILTINS = {
    builtin.symbol: builtin
    for builtin in (
        *(
            _block(kind, bits, width, rows, blocks)
            for kind, bits, width, all_rows, all_blocks in _BLOCKS
            for rows in all_rows
            for blocks in all_blocks
        ),
        *(_dpas(dtype, rows) for dtype in ("f16", "bf16", "i8") for rows in (1, 2, 4, 8)),
        _TF32,
        *_kept_descriptors(),
    )
}


def link(context: Any, code: bytes | str) -> Any:
    """A runnable program, from SPIR-V or from OpenCL C."""
    if isinstance(code, str):
        builtins = _called_by(code)
        code = (
            "".join(f"{each.prototype};\n" for each in builtins) + f"{WHOLE_BARRIER}#line 1\n{code}"
        )
    else:
        builtins, code = _imported_by(code), without_extensions(code)
    program = cl.link_program(context, [_compile(context, code), _library(context, builtins)])
    return monitor.attach(program)


@functools.lru_cache(maxsize=64)
def _library(context: Any, builtins: tuple[Builtin, ...]) -> Any:
    rules = ", ".join(f"{rule.upper()} = {1 << bit}" for bit, rule in enumerate(monitor.RULES))
    lines = [
        f"enum {{ {', '.join(monitor.KINDS).upper()} }};",
        f"enum {{ {rules} }};",
        *(["#define MONITORED"] if builtins else []),
        *{"#define KEPT_DESCRIPTORS" for each in builtins if each.name.startswith(_INTERNAL)},
        resources.files(__package__).joinpath("builtins.cl").read_text(),
        *(
            f"__attribute__((always_inline)) {each.prototype} {{ {each.body} }}"
            for each in builtins
        ),
    ]
    return _compile(context, "\n".join(lines))


def _compile(context: Any, code: bytes | str) -> Any:
    program = cl.Program(context, code)
    with warnings.catch_warnings():  # pyopencl regrets that it cannot cache a separate compilation.
        warnings.filterwarnings("ignore", "Pre-build attribute access")
        try:
            return program.compile(_OPTIONS if isinstance(code, str) else "")
        except cl.Error:
            log = program.get_build_info(context.devices[0], cl.program_build_info.LOG)
    raise CompileError(
        f"the CPU device rejected the kernel:\n{textwrap.indent(log, '  ')}", "driver"
    )


def _called_by(source: str) -> tuple[Builtin, ...]:
    pattern = rf"\b(intel_sub_group_(?:2d_block|\w+_matrix_mad)_\w+|{_INTERNAL}\w+)\s*\("
    names = set(re.findall(pattern, source))
    _require_known(names - {builtin.name for builtin in BUILTINS.values()})
    return tuple(builtin for builtin in BUILTINS.values() if builtin.name in names)


def _imported_by(spirv: bytes) -> tuple[Builtin, ...]:
    try:
        names = imports(decode(spirv)).values()
    except ValueError as error:
        raise CompileError(str(error), "link") from None
    symbols = {symbol for symbol in names if not symbol.startswith("__spirv_BuiltIn")}
    _require_known(symbols - BUILTINS.keys())
    return tuple(BUILTINS[symbol] for symbol in sorted(symbols))


def _require_known(strangers: set[str]) -> None:
    if strangers:
        raise CompileError(
            f"the kernel calls {', '.join(sorted(strangers))}, which the CPU device lacks: it has "
            "only block and DPAS builtins that Khronos' specifications list",
            "link",
        )
