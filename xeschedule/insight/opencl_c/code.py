"""The statements of a kernel, and what is known of their values' roles."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from xeschedule.errors import CompileError
from xeschedule.insight.opencl_c.values import BODY, CType, Identifier, Value, below, node

MEMORY_OPS = ("variable", "block", "[]")


def lacking(what: str) -> CompileError:
    message = f"cannot write {what} as OpenCL C; the SPIR-V does not need that, so leave out"
    return CompileError(f"{message} --opencl-c", "opencl-c")


@dataclass(frozen=True)
class Assignment:
    target: Value
    value: Value
    declares: bool = True


@dataclass(frozen=True)
class BlockCall:
    builtin: str
    surface: tuple[Value, ...]  # base, width, height, pitch, x and y
    data: Value | None = None  # what a read fills, or a write sends
    unit: str = ""  # the type that the builtin takes `data` as
    fills: bool = False


@dataclass(frozen=True)
class Loop:
    counter: Value
    bounds: tuple[Value, ...]  # start, end and step
    body: list[Statement]


@dataclass(frozen=True)
class Branch:
    condition: Value
    body: list[Statement]


@dataclass(frozen=True)
class Call:
    function: str
    arguments: tuple[Value, ...]


Statement = Assignment | BlockCall | Branch | Call | Loop


@dataclass(frozen=True)
class Helper:
    """A function of its own for an expression that recurs."""

    name: str
    parameters: tuple[Value, ...]
    result: Value


@dataclass
class Code:
    written: Collection[str]  # the buffers that the kernel may write
    statements: list[Statement] = field(default_factory=list)
    depth: int = BODY
    roles: dict[Value, str] = field(default_factory=dict)  # These are declared, under these names.
    helpers: dict[Value, Helper] = field(default_factory=dict)  # by their results
    prototypes: dict[str, str] = field(default_factory=dict)  # of what OpenCL C does not declare
    slm: dict[Value, int] = field(default_factory=dict)  # arrays, with their lengths
    _parameters: dict[tuple[int, str], Identifier] = field(default_factory=dict)

    def variable(self, stem: str, type: CType, suffix: str = "") -> Value:
        return node("variable", type, data=(Identifier(stem, suffix), 0), depth=self.depth)

    def declare(self, stem: str, value: Value, suffix: str = "") -> Value:
        target = self.variable(stem, value.type, suffix)
        self.statements.append(Assignment(target, value))
        return target

    @contextmanager
    def nested(self) -> Iterator[list[Statement]]:
        """The statements of a loop's or a branch's body."""
        outside, self.statements, self.depth = self.statements, [], self.depth + 1
        yield self.statements
        self.statements, self.depth = outside, self.depth - 1

    def outline(self, name: str, root: Value, operand: Value | None = None) -> Value:
        """`root` as a call. The function takes `operand`, and all that is not vector arithmetic."""

        def is_input(value: Value) -> bool:
            is_scalar = value.type.count == 1 and value.number is None
            return value == operand or value in self.roles or value.op in MEMORY_OPS or is_scalar

        inside: dict[Value, Value] = {}
        inputs: list[Value] = []
        for value in below([root], is_input):
            if is_input(value):
                key = (len(inputs), "x" if value == operand else self._stem(value))
                parameter = self._parameters.setdefault(key, Identifier(key[1]))
                inside[value] = node("variable", value.type, data=(parameter, 0))
                inputs.append(value)
            else:
                operands = (inside[each] for each in value.operands)
                inside[value] = node(value.op, value.type, *operands, data=value.data)
        taken = sum(each.name.startswith(name) for each in self.helpers.values())
        new = Helper(
            f"{name}_{taken}" if taken else name,
            tuple(map(inside.__getitem__, inputs)),
            inside[root],
        )
        return node("call", root.type, *inputs, data=self.helpers.setdefault(new.result, new).name)

    def _stem(self, value: Value) -> str:
        if value.op in ("variable", "block"):
            return value.data[0].stem
        return self.roles.get(value, "x").removesuffix("_value")
