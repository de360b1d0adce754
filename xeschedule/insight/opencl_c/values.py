"""C expressions as a graph. The constructors fold what a reader should not have to."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from mlir import ir

BITS = {"bool": 1, "char": 8, "uchar": 8, "short": 16, "ushort": 16, "half": 16}
BITS |= {"int": 32, "uint": 32, "float": 32, "long": 64, "ulong": 64}
SIGNED = {8: "char", 16: "short", 32: "int", 64: "long"}
# bf16 is only moved about at this stage: integer ops widen it and round it.
SCALARS = {"f16": "half", "bf16": "ushort", "f32": "float", "i1": "bool"}
SCALARS |= {"i8": "uchar", "i16": "ushort", "i32": "uint", "i64": "ulong", "index": "ulong"}
PROLOGUE, BODY = 0, 1  # Depths. Each loop is one deeper than what holds it.


@dataclass(frozen=True)
class CType:
    scalar: str
    count: int = 1
    pointer: str = ""  # its address space

    @property
    def width(self) -> int:
        return BITS[self.scalar]

    @property
    def bits(self) -> int:
        return 64 if self.pointer else self.width * self.count

    def __str__(self) -> str:
        name = self.scalar + (str(self.count) if self.count > 1 else "")
        return f"{self.pointer} {name}*" if self.pointer else name


BOOL, UINT, ULONG = CType("bool"), CType("uint"), CType("ulong")


def c_type(type: ir.Type) -> CType:
    if str(type) == "!llvm.ptr":
        return CType("int", 1, "private")
    is_vector = isinstance(type, ir.VectorType)
    scalar = SCALARS[str(type.element_type if is_vector else type)]
    count = math.prod(type.shape) if is_vector else 1
    return CType("int" if scalar == "bool" and count > 1 else scalar, count)


@dataclass(eq=False)
class Identifier:
    """Its uses tell what it holds, so its name may change until it is printed."""

    stem: str
    suffix: str = ""


@dataclass(frozen=True, eq=False)
class Value:
    """An expression. Equal ones are one object, so comparing them takes no time.

    | op                                          | data                                       |
    | ------------------------------------------- | ------------------------------------------ |
    | "constant"                                  | the bits of every element                  |
    | "variable", "block"                         | the Identifier, and a version or a first bit |
    | "call", "swizzle", "insert"                 | the function, the elements, the first bit  |
    | "cast", "bitcast", "vector", or an operator | None                                       |
    """

    op: str
    type: CType
    operands: tuple[Value, ...] = ()
    data: Any = None
    depth: int = PROLOGUE  # the outermost place where it can be computed
    # An unsigned scalar is at most `most`, and a multiple of `step`.
    most: float = math.inf
    step: int = 1

    @property
    def number(self) -> int | None:
        return self.data if self.op == "constant" else None

    def but(self, **changes: Any) -> Value:
        changed = replace(self, **changes)
        return _VALUES.setdefault(tuple(vars(changed).values()), changed)


_VALUES: WeakValueDictionary[tuple[Any, ...], Value] = WeakValueDictionary()


def node(op: str, type: CType, *operands: Value, depth: int = PROLOGUE, **fields: Any) -> Value:
    deepest = max([depth, *(each.depth for each in operands)])
    return Value(op, type, operands).but(depth=deepest, **fields)


def below(roots: Iterable[Value], stop: Callable[[Value], bool] = lambda _: False) -> list[Value]:
    """Each value once, after its operands. Those at which to `stop` are listed, but not entered."""
    order: dict[Value, None] = {}
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        value, entered = pending.pop()
        if entered or stop(value):
            order[value] = None
        elif value not in order:
            pending += [(value, True), *((each, False) for each in reversed(value.operands))]
    return list(order)


def constant(bits: int, type: CType = UINT) -> Value:
    bits %= 2**type.width
    return node("constant", type, data=bits, most=bits, step=bits)


def real(number: float, type: CType) -> Value:
    size = type.width // 8
    return constant(int(np.array(number, f"f{size}").view(f"u{size}")), type)


def float_of(constant: Value) -> np.floating[Any]:
    size = constant.type.width // 8
    return np.array([constant.data], f"u{size}").view(f"f{size}")[0]


def call(function: str, *operands: Value) -> Value:
    return node("call", operands[0].type, *operands, data=function)


def cast(value: Value, type: CType) -> Value:
    if value.type == type:
        return value
    if value.number is not None and {value.type.scalar, type.scalar} <= {"ushort", "uint", "ulong"}:
        return constant(value.data, type)
    if type == UINT and value.op == "cast" and value.type.width == 64:
        return cast(value.operands[0], type)
    return node("cast", type, value, most=value.most, step=value.step)


def narrowed(value: Value) -> Value:
    """The same number as a uint, where it is known to be one."""
    is_widened = value.op == "cast" and value.operands[0].type == UINT
    return (
        cast(value, UINT) if value.type == ULONG and (is_widened or value.most < 2**32) else value
    )


def bitcast(value: Value, type: CType) -> Value:
    value = without_bitcast(value)
    if value.type == type:
        return value
    if value.op == "block":
        return value.but(type=type)
    if value.number is not None and value.type.width == type.width:
        return constant(value.data, type)
    return node("bitcast", type, value)


def without_bitcast(value: Value) -> Value:
    return value.operands[0] if value.op == "bitcast" else value


def piece(whole: Value, first: int, count: int = 1) -> Value:
    """Neighbouring elements. This sees through upstream's descriptors, which are vectors."""
    type = CType(whole.type.scalar, count)
    if whole.type == type:
        return whole
    start, source = first * type.width, without_bitcast(whole)
    while source.op == "insert":
        rest, part = source.operands
        if (source.data, part.type.bits) == (start, type.bits):
            return part if part.type.pointer else bitcast(part, type)
        if start - part.type.bits < source.data < start + type.bits:
            break
        source = without_bitcast(rest)
    if source.op == "block":
        return source.but(type=type, data=(source.data[0], source.data[1] + start))
    return node("swizzle", type, whole, data=range(first, first + count))


def select(condition: Value, yes: Value, no: Value) -> Value:
    if condition.number is not None:
        return yes if condition.number else no
    if yes.type == ULONG and narrowed(yes).type == narrowed(no).type == UINT:
        return cast(select(condition, narrowed(yes), narrowed(no)), ULONG)
    if yes.op == "bitcast" and yes.type.count == 1 and no.number is not None:
        (source,) = yes.operands
        return bitcast(select(condition, source, bitcast(no, source.type)), yes.type)
    if yes.op == "[]" and yes.operands[1].op == "?:" and yes.operands[1].operands[0] == condition:
        # C loads only on the side that is taken, so the index needs no guard of its own.
        yes = yes.but(operands=(yes.operands[0], yes.operands[1].operands[1]))
    if condition.type != BOOL:
        condition = cast(condition, mask_of(yes.type))
    return node("?:", yes.type, condition, yes, cast(no, yes.type))


def mask_of(type: CType) -> CType:
    """What comparing two of these gives: a vector's true has all the bits of its element."""
    return BOOL if type.count == 1 else CType(SIGNED[type.width], type.count)


def binary(operator: str, left: Value, right: Value) -> Value:
    if right.type.pointer:
        left, right = right, left
    if left.type.pointer and operator == "+":
        return _advanced(left, right)
    number = right.number
    if left.type == UINT and operator == "+":
        return _sum([*terms_of(left), *terms_of(right)])
    if left.type == UINT and number:
        if operator == "*" and left.most * number < 2**32:
            return _product(left, number)
        if operator == "/":
            return constant(0) if left.most < number else _bounded("/", left, right)
        if operator == "%" and left.step % number == 0:
            return constant(0)
        if operator == "%":
            return left if left.most < number else _bounded("%", left, right)
    # Where it cannot wrap around, a difference is no more than what it is taken from.
    is_less = right.most <= (left.number or 0) or (right.op == "%" and right.operands[0] == left)
    shrinks = left.type == UINT and (operator in ("/", "%") or (operator == "-" and is_less))
    most = left.most if shrinks else math.inf
    return node(operator, left.type, left, cast(right, left.type), most=most)


def terms_of(value: Value) -> list[Value]:
    if value.op != "+":
        return [value]
    return [term for operand in value.operands for term in terms_of(operand)]


def _sum(terms: list[Value]) -> Value:
    """What no loop changes comes first and the constant last, so that sums share their start."""
    offset = sum(term.number or 0 for term in terms) % 2**32
    unknown = sorted((t for t in terms if t.number is None), key=lambda t: (t.depth, -t.step))
    total, *rest = [*unknown, constant(offset)] if offset or not unknown else unknown
    for term in rest:
        most = total.most + term.most
        step = math.gcd(total.step, term.step) if most < 2**32 else 1
        total = node("+", UINT, total, term, most=most, step=step)
    return total


def _product(value: Value, factor: int) -> Value:
    if value.number is not None:
        return constant(value.data * factor)
    most, step = value.most * factor, value.step * factor
    return value if factor == 1 else node("*", UINT, value, constant(factor), most=most, step=step)


def _bounded(operator: str, value: Value, divisor: Value) -> Value:
    step = math.gcd(value.step, divisor.data) if operator == "%" else 1
    most = divisor.data - step if operator == "%" else min(value.most, 2**32) // divisor.data
    return node(operator, UINT, value, divisor, most=most, step=step)


def _advanced(pointer: Value, offset: Value) -> Value:
    """The IR adds bytes to an address, and C adds elements."""
    size, offset = pointer.type.width // 8, narrowed(offset)
    factor = offset.operands[1].number if offset.op == "*" else None
    if factor and factor % size == 0 and offset.type == ULONG:
        elements = binary("*", offset.operands[0], constant(factor // size, ULONG))
    elif factor and factor % size == 0 and offset.most < 2**32:
        elements = _product(offset.operands[0], factor // size)
    else:
        elements = node("/", offset.type, offset, constant(size, offset.type))
    return node("+", pointer.type, pointer, elements)
