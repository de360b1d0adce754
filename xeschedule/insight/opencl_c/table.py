"""From each op of a kernel at the `xevm` stage to C."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence

import numpy as np
from mlir import ir

from xeschedule.insight.opencl_c import memory
from xeschedule.insight.opencl_c import values as c
from xeschedule.insight.opencl_c.code import Assignment, Branch, Call, Code, Loop, lacking
from xeschedule.insight.opencl_c.values import BOOL, UINT, ULONG, CType, Value, c_type, node
from xeschedule.mlir_support import body_of, children, producer, users
from xeschedule.program.dtypes import numpy_type
from xeschedule.targets import LANES

OPERATORS = {"addf": "+", "subf": "-", "mulf": "*", "divf": "/"}
OPERATORS |= {"addi": "+", "subi": "-", "muli": "*", "divui": "/", "remui": "%"}
OPERATORS |= {"andi": "&", "ori": "|", "xori": "^", "shli": "<<", "shrui": ">>"}
SIGNED_OPERATORS = {"divsi": "/", "remsi": "%", "shrsi": ">>"}
SAME_NAME = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt", "erfc"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh"),
    *("asinh", "acosh", "atanh", "fma", "copysign", "floor", "ceil", "trunc", "round"),
)
FUNCTIONS = {f"math.{name}": name for name in SAME_NAME}
FUNCTIONS |= {"math.absf": "fabs", "math.powf": "pow", "math.roundeven": "rint"}
FUNCTIONS |= {"arith.maxnumf": "fmax", "arith.minnumf": "fmin"}
FUNCTIONS |= {"arith.maxui": "max", "arith.minui": "min"}
# By MLIR's numbers. A leading ! negates the comparison, which makes it true of a NaN.
FLOAT_PREDICATES = (
    *("", "==", ">", ">=", "<", "<=", "islessgreater", "isordered"),
    *("!islessgreater", "!<=", "!<", "!>=", "!>", "!=", "isunordered", ""),
)
INTEGER_PREDICATES = ("==", "!=", "<", "<=", ">", ">=", "<", "<=", ">", ">=")
SIGNED_PREDICATES = range(2, 6)


class Translation(Code):
    """The code of a gpu.func, given its arguments."""

    def __init__(
        self, kernel: ir.Operation, arguments: Sequence[Value], written: Collection[str]
    ) -> None:
        super().__init__(written)
        self.kernel = kernel
        self.known = dict(zip(body_of(kernel).arguments, arguments, strict=True))
        self.add(children(kernel)[:-1])

    def add(self, ops: Sequence[ir.Operation]) -> None:
        for op in ops:
            if op.name not in TABLE:
                raise lacking(op.name)
            result = TABLE[op.name](self, op, *(self.known[each] for each in op.operands))
            if result is not None:
                self.known[op.result] = result


def _constant(code: Translation, op: ir.Operation) -> Value:
    type, attribute = c_type(op.result.type), op.attributes["value"]
    if isinstance(attribute, ir.DenseElementsAttr):
        if not attribute.is_splat:  # the rows of a block
            return node("vector", type, *(c.constant(n, CType(type.scalar)) for n in attribute))
        attribute = attribute.get_splat_value()
    if isinstance(attribute, ir.FloatAttr):
        number = np.array(attribute.value, numpy_type(str(attribute.type)))
        return c.constant(int(number.view(f"u{number.itemsize}")), type)
    return c.constant(
        -attribute.value if isinstance(attribute, ir.BoolAttr) else attribute.value, type
    )


def _position(code: Translation, name: str, function: str, count: int, *axis: Value) -> Value:
    value = node("call", UINT, *axis, data=function, most=count - 1)
    code.roles[value] = name
    return c.cast(value, ULONG)


def _block_id(code: Translation, op: ir.Operation) -> Value:
    (axis,) = (n for n, name in enumerate("xyz") if f" {name}>" in str(op.attributes["dimension"]))
    count = code.kernel.attributes["known_grid_size"][axis]
    return _position(code, f"group_{'xyz'[axis]}", "get_group_id", count, c.constant(axis))


def _subgroup_id(code: Translation, op: ir.Operation) -> Value:
    count = code.kernel.attributes["known_block_size"][0] // LANES
    return _position(code, "subgroup", "get_sub_group_id", count)


def _signed(value: Value) -> Value:
    return c.bitcast(value, CType(c.SIGNED[value.type.width], value.type.count))


def _convert(code: Translation, op: ir.Operation, value: Value) -> Value:
    if value.type.pointer:
        return value
    type = c_type(op.result.type)
    is_signed = op.name in ("arith.index_cast", "arith.extsi") and type.width > value.type.width
    if is_signed and value.most >= 2 ** (value.type.width - 1):
        value = _signed(value)
    return c.cast(value, type)


def _bitcast(code: Translation, op: ir.Operation, value: Value) -> Value:
    result = c.bitcast(value, c_type(op.result.type))
    if result.type.scalar == "float" and value.op == "<<" and value.operands[0].op == "cast":
        return code.outline("from_bf16", result, value.operands[0].operands[0])
    return result


def _select(code: Translation, op: ir.Operation, condition: Value, yes: Value, no: Value) -> Value:
    result = c.select(condition, yes, no)
    if condition.data == "isnan" and no.op == "cast" and no.type.scalar == "ushort":
        return code.outline("to_bf16", result, condition.operands[0])
    return result


def _compare_floats(code: Translation, op: ir.Operation, left: Value, right: Value) -> Value:
    number, mask = op.attributes["predicate"].value, c.mask_of(left.type)
    test = FLOAT_PREDICATES[number]
    if not test:
        return c.constant(-bool(number), mask)
    if test in ("!=", "isunordered") and left == right:
        if left.number is not None:
            return c.constant(-bool(np.isnan(c.float_of(left))), mask)
        return node("call", mask, left, data="isnan")
    plain = test if test == "!=" else test.removeprefix("!")
    op_name, function = ("call", plain) if plain.isalpha() else (plain, None)
    result = node(op_name, mask, left, right, data=function)
    return result if plain == test else node("!", mask, result)


def _compare_integers(code: Translation, op: ir.Operation, *sides: Value) -> Value:
    number = op.attributes["predicate"].value
    left, right = map(_signed, sides) if number in SIGNED_PREDICATES else sides
    return node(INTEGER_PREDICATES[number], c.mask_of(left.type), left, c.cast(right, left.type))


def _reciprocal_root(value: Value) -> Value:
    """As upstream lowers it. OpenCL's rsqrt rounds otherwise."""
    return c.binary("/", c.real(1, value.type), c.call("sqrt", value))


def _call(code: Translation, op: ir.Operation, *operands: Value) -> Value | None:
    name, type = op.attributes["callee"].value, c_type(op.result.type) if op.results else None
    if mangled := re.fullmatch(r"_Z(\d+)(\w+)", name):
        name = mangled[2][: int(mangled[1])]
    else:
        parameters = ", ".join(str(each.type).removeprefix("u") for each in operands)
        code.prototypes[name] = f"{type or 'void'} {name}({parameters});"
    if name in FUNCTIONS.values():
        return c.call(name, *operands)
    if type is None:
        code.statements.append(Call(name, operands))
        return None
    if "matrix_mad" in name:  # of one row, which takes scalars
        a, b, acc = operands
        return _mma(code, op, a, b, acc, name)
    result = node("call", type, *operands, data=name, depth=code.depth)
    return code.declare("descriptor" if type.pointer else "staged", result)


def _vector(code: Translation, op: ir.Operation, *elements: Value) -> Value:
    type = c_type(op.result.type)
    if elements[0].type == BOOL and type.count > 1:
        elements = tuple(node("-", CType("int"), each) for each in elements)
    vector = elements[0] if elements[0].type == type else node("vector", type, *elements)
    if len(elements) > 1 and (buffer := memory.buffer_behind(vector)):
        code.roles[vector] = f"{buffer}_value"
    return vector


def _shuffle(code: Translation, op: ir.Operation, left: Value, right: Value) -> Value:
    mask, size = list(op.attributes["mask"]), left.type.count
    if size == 1 and not any(mask):
        return _vector(code, op, left)
    if mask == list(range(mask[0], mask[0] + len(mask))) and mask[-1] < size:
        return c.piece(left, mask[0], len(mask))
    elements = (c.piece(left, n) if n < size else c.piece(right, n - size) for n in mask)
    return _vector(code, op, *elements)


def _insert(code: Translation, op: ir.Operation, part: Value, whole: Value) -> Value:
    first_bit = op.attributes["static_position"][0] * whole.type.width
    return node("insert", whole.type, whole, part, data=first_bit)


def _broadcast(code: Translation, op: ir.Operation, value: Value) -> Value:
    if buffer := memory.buffer_behind(value):
        code.roles[value] = f"{buffer}_value"
    return _vector(code, op, value)


def _mma(
    code: Translation, op: ir.Operation, a: Value, b: Value, acc: Value, builtin: str = ""
) -> Value:
    for stem, fragment in (("a", a), ("b", b)):
        if fragment.op == "block":
            fragment.data[0].stem = stem
    if a.type.scalar == "float":
        builtin, fragments = "intel_sub_group_tf32_tf32_matrix_mad_k8", (a, b)
    else:
        fragments = c.bitcast(a, CType("short", a.type.count)), c.bitcast(b, CType("int", 8))
    builtin = builtin or "intel_sub_group_{0}_{0}_matrix_mad_k16".format(
        op.operands[0].type.element_type
    )
    total = _signed(acc) if acc.type.scalar == "uint" else acc
    value = node("call", total.type, *fragments, total, data=builtin, depth=code.depth)
    value = c.bitcast(value, acc.type)
    is_last_use = len(users(op.operands[2])) == 1 and acc.depth == code.depth
    source = producer(op.operands[2])
    if acc.op != "variable" or not is_last_use or (source and source.name not in UPDATES):
        return code.declare("acc", value)
    code.statements.append(Assignment(acc, value, declares=False))
    return _updated(acc, code.depth)


def _updated(variable: Value, depth: int) -> Value:
    return variable.but(data=(variable.data[0], object()), depth=depth)


def _for(code: Translation, op: ir.Operation, *operands: Value) -> None:
    bounds = tuple(map(c.narrowed, operands[:3]))
    if any(each.most >= 2**31 for each in bounds):
        raise lacking("an scf.for with bounds that may not fit 32 bits")
    carried = [code.declare("acc", each) for each in operands[3:]]
    with code.nested() as body:
        counter = code.variable("k", UINT).but(most=bounds[1].most)
        index, *arguments = body_of(op).arguments
        code.known[index] = c.cast(counter, c_type(index.type))
        code.known.update(zip(arguments, (_updated(v, code.depth) for v in carried), strict=True))
        *ops, end = children(op)
        code.add(ops)
        copies = [
            Assignment(target, code.declare("next", value), declares=False)
            for target, value in zip(
                carried, map(code.known.__getitem__, end.operands), strict=True
            )
            if value.op != "variable" or value.data[0] is not target.data[0]
        ]
    code.statements.append(Loop(counter, bounds, body + copies))
    code.known.update(zip(op.results, (_updated(v, code.depth) for v in carried), strict=True))


def _if(code: Translation, op: ir.Operation, condition: Value) -> None:
    if op.results or op.regions[1].blocks:
        raise lacking("an scf.if with an else")
    with code.nested() as body:
        code.add(children(op)[:-1])
    code.statements.append(Branch(condition, body))


def _plain(function: Callable[..., Value], *leading: str) -> Callable[..., Value]:
    return lambda code, op, *operands: function(*leading, *operands)


def _signed_binary(operator: str, left: Value, right: Value) -> Value:
    return c.bitcast(c.binary(operator, _signed(left), _signed(right)), left.type)


def _signed_call(function: str, *operands: Value) -> Value:
    return c.bitcast(c.call(function, *map(_signed, operands)), operands[0].type)


UPDATES = ("xevm.mma", "scf.for")  # whose results are the only names for their variables
CONVERSIONS = ("extf", "truncf", "extui", "extsi", "trunci", "index_cast", "index_castui")
# Each entry takes the translation, the op and the values of its operands.
TABLE: dict[str, Callable[..., Value | None]] = {
    **{f"arith.{name}": _plain(c.binary, sign) for name, sign in OPERATORS.items()},
    **{f"arith.{name}": _plain(_signed_binary, sign) for name, sign in SIGNED_OPERATORS.items()},
    **{f"arith.{name}si": _plain(_signed_call, name) for name in ("min", "max")},
    **{name: _plain(c.call, function) for name, function in FUNCTIONS.items()},
    **{f"arith.{name}": _convert for name in CONVERSIONS},
    "arith.bitcast": _bitcast,
    "arith.cmpf": _compare_floats,
    "arith.cmpi": _compare_integers,
    "arith.constant": _constant,
    "arith.negf": lambda code, op, value: node("-", value.type, value),
    "arith.select": _select,
    "arith.sitofp": lambda code, op, value: c.cast(_signed(value), c_type(op.result.type)),
    "gpu.block_id": _block_id,
    "gpu.lane_id": lambda code, op: _position(code, "lane", "get_sub_group_local_id", LANES),
    "gpu.subgroup_id": _subgroup_id,
    "llvm.call": _call,
    "llvm.getelementptr": memory.element,
    "llvm.inttoptr": lambda code, op, address: address,
    "llvm.load": memory.load,
    "llvm.mlir.addressof": memory.allocate,
    "llvm.ptrtoint": lambda code, op, address: c.cast(address, ULONG),
    "llvm.store": memory.store,
    "math.rsqrt": _plain(_reciprocal_root),
    "memref.extract_aligned_pointer_as_index": lambda code, op, pointer: pointer,
    "scf.for": _for,
    "scf.if": _if,
    "vector.bitcast": _bitcast,
    "vector.broadcast": _broadcast,
    "vector.extract": lambda code, op, whole: c.piece(whole, op.attributes["static_position"][0]),
    "vector.from_elements": _vector,
    "vector.insert": _insert,
    "vector.shuffle": _shuffle,
    "xevm.blockload2d": lambda code, op, *at: memory.read(code, op, at, c_type(op.result.type)),
    "xevm.blockprefetch2d": memory.prefetch,
    "xevm.blockstore2d": memory.write,
    "xevm.mma": _mma,
}
