"""The table of builtins, and linking a kernel with those that it calls."""

from __future__ import annotations

import functools
import re
import struct
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from typing import Any

from xeschedule.errors import CompileError
from xeschedule.runtime.opencl import cl
from xeschedule.runtime.software import monitor

_SURFACE = "global void* base, int width, int height, int pitch, int2 xy"
_MANGLED_SURFACE = "PU3AS1viiiDv2_i"
_OPTIONS = "-cl-std=CL3.0 -w"
_ANY_ROWS = (1, 2, 4, 8, 16, 32)
_BLOCKS = (  # kind, bits, columns of a block, rows, blocks
    ("read", 16, 16, _ANY_ROWS, (1, 2)),
    ("read", 32, 16, _ANY_ROWS, (1,)),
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
        return f"_Z{len(self.name)}{self.name}{self.mangled_parameters}"

    @property
    def prototype(self) -> str:
        return f"{self.result} __attribute__((overloadable)) {self.name}({self.parameters})"


def _block(kind: str, bits: int, width: int, rows: int, blocks: int) -> Builtin:
    name = f"intel_sub_group_2d_block_{kind}_{bits}b_{rows}r{width}x{blocks}c"
    surface, tag = "(ulong)base, width, height, pitch, xy.x, xy.y", kind.upper()
    if kind == "prefetch":
        body = f"admit({tag}, {bits // 8}, {rows}, {width * blocks}, {surface});"
        return Builtin(name, _MANGLED_SURFACE, "void", _SURFACE, body)
    element = "ushort" if bits == 16 else "uint"
    data, code = ("ushort", "Pt") if bits == 16 and kind != "read_transform" else ("uint", "Pj")
    mover = {"write": "write", "read_transpose": "transpose"}.get(kind, "read")
    body = f"{mover}_{element}({tag}, {rows}, {blocks}, {surface}, (private {element}*)data);"
    return Builtin(name, _MANGLED_SURFACE + code, "void", f"{_SURFACE}, private {data}* data", body)


def _dpas(dtype: str, rows: int) -> Builtin:
    size, vector = (str(rows), f"Dv{rows}_") if rows > 1 else ("", "")
    a, acc = (", ".join([name] * (8 // rows)) for name in ("a", "acc"))
    return Builtin(
        f"intel_sub_group_{dtype}_{dtype}_matrix_mad_k16",
        f"{vector}sDv8_i{vector}f",
        f"float{size}",
        f"short{size} a, int8 b, float{size} acc",
        f"return mad_{dtype}(as_uint4((short8)({a})), b, (float8)({acc})).s{'01234567'[:rows]};",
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
        *(_dpas(dtype, rows) for dtype in ("f16", "bf16") for rows in (1, 2, 4, 8)),
    )
}


def link(context: Any, code: bytes | str) -> Any:
    """A runnable program, from SPIR-V or from OpenCL C."""
    if isinstance(code, str):
        builtins = _called_by(code)
        code = "".join(f"{each.prototype};\n" for each in builtins) + f"#line 1\n{code}"
    else:
        builtins = _imported_by(code)
    return cl.link_program(context, [_compile(context, code), _library(context, builtins)])


@functools.lru_cache(maxsize=64)
def _library(context: Any, builtins: tuple[Builtin, ...]) -> Any:
    rules = ", ".join(f"{rule.upper()} = {1 << bit}" for bit, rule in enumerate(monitor.RULES))
    lines = [
        f"#define MONITOR {monitor.ADDRESS}UL",
        f"enum {{ {', '.join(monitor.KINDS).upper()} }};",
        f"enum {{ {rules} }};",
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
    names = set(re.findall(r"\b(intel_sub_group_(?:2d_block|\w+_matrix_mad)_\w+)\s*\(", source))
    _require_known(names - {builtin.name for builtin in BUILTINS.values()})
    return tuple(builtin for builtin in BUILTINS.values() if builtin.name in names)


def _imported_by(spirv: bytes) -> tuple[Builtin, ...]:
    symbols = {symbol for symbol in _imports(spirv) if not symbol.startswith("__spirv_BuiltIn")}
    _require_known(symbols - BUILTINS.keys())
    return tuple(BUILTINS[symbol] for symbol in sorted(symbols))


def _require_known(strangers: set[str]) -> None:
    if strangers:
        raise CompileError(
            f"the kernel calls {', '.join(sorted(strangers))}, which the CPU device lacks: it has "
            "only block and DPAS builtins that Khronos' specifications list",
            "link",
        )


def _imports(spirv: bytes) -> Iterator[str]:
    """The names in `OpDecorate %id LinkageAttributes "name" Import`."""
    op_decorate, linkage_attributes, import_, header_words = 71, 41, 1, 5
    words = struct.unpack_from(f"<{len(spirv) // 4}I", spirv)
    start = header_words
    while start < len(words):
        end = start + (words[start] >> 16)
        if not start < end <= len(words):
            raise CompileError("the SPIR-V is damaged or cut short", "link")
        if (
            words[start] & 0xFFFF == op_decorate
            and words[start + 2] == linkage_attributes
            and words[end - 1] == import_
        ):
            yield spirv[4 * (start + 3) : 4 * end].partition(b"\0")[0].decode()
        start = end
