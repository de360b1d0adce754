"""The statements of a kernel, and what is known of their values' roles."""

from __future__ import annotations

from dataclasses import dataclass, field

from xeschedule.insight.opencl_c.values import BODY, CType, Value, Variable, below, node

MEMORY_OPS = ("variable", "block", "[]")


@dataclass(frozen=True)
class Assignment:
    target: Value
    value: Value
    declares: bool = True


@dataclass(frozen=True)
class Message:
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


Statement = Assignment | Message | Loop


@dataclass(frozen=True)
class Helper:
    """A function of its own for an expression that recurs."""

    name: str
    parameters: tuple[Value, ...]
    result: Value


@dataclass
class Code:
    statements: list[Statement] = field(default_factory=list)
    depth: int = BODY
    roles: dict[Value, str] = field(default_factory=dict)  # These are declared, under these names.
    helpers: dict[Value, Helper] = field(default_factory=dict)  # by their results
    _parameters: dict[tuple[int, str], Variable] = field(default_factory=dict)

    def variable(self, stem: str, type: CType, suffix: str = "") -> Value:
        return node("variable", type, data=(Variable(stem, suffix), 0), depth=self.depth)

    def declare(self, stem: str, value: Value, suffix: str = "") -> Value:
        target = self.variable(stem, value.type, suffix)
        self.statements.append(Assignment(target, value))
        return target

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
                parameter = self._parameters.setdefault(key, Variable(key[1]))
                inside[value] = node("variable", value.type, data=(parameter, 0))
                inputs.append(value)
            else:
                operands = (inside[each] for each in value.operands)
                inside[value] = node(value.op, value.type, *operands, data=value.data)
        taken = sum(each.name.startswith(name) for each in self.helpers.values())
        new = Helper(
            name + f"_{taken}" * bool(taken), tuple(map(inside.__getitem__, inputs)), inside[root]
        )
        return node("call", root.type, *inputs, data=self.helpers.setdefault(new.result, new).name)

    def _stem(self, value: Value) -> str:
        if value.op in ("variable", "block"):
            return value.data[0].stem
        return self.roles.get(value, "x").removesuffix("_value")
