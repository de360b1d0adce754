"""Statements as text.

A value with a role or with several uses is declared just before it is first needed, outside any
loop that does not change it. All others are written in place.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from xeschedule.insight.opencl_c.code import (
    Assignment,
    BlockCall,
    Branch,
    Call,
    Helper,
    Loop,
    Statement,
    lacking,
)
from xeschedule.insight.opencl_c.values import UINT, CType, Identifier, Value, below, float_of

COLUMNS, LONGEST_INLINE, INDENT = 120, 56, "    "
ATOM, UNARY, CONDITIONAL = 9, 8, 1
BINDING = {"*": 7, "/": 7, "%": 7, "+": 6, "-": 6}
# Few know how these bind, so they get parentheses even where C needs none.
BINDING |= dict.fromkeys(("<<", ">>", "&", "|", "^"), 3)
BINDING |= dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), 3)
Text = tuple[str, int]  # with how tightly it binds


class Printer:
    """Prints one function."""

    def __init__(self, roles: Mapping[Value, str]) -> None:
        self._roles = roles
        self._names: dict[Identifier, str] = {}
        self._taken: set[str] = set()
        self._texts: dict[Value, Text] = {}
        self._definitions: dict[Value, Text] = {}  # of the coordinates that have names
        self._uses: Counter[Value] = Counter()
        self._pieces: dict[Identifier, set[tuple[CType, int]]] = defaultdict(set)
        self._blocks: dict[Identifier, tuple[CType, int]] = {}  # a type, and how many of it
        self._lines: list[list[str]] = [[], []]  # of each open depth

    def name(self, variable: Identifier) -> str:
        if variable not in self._names:
            self._names[variable] = self.unused(variable.stem + variable.suffix)
        return self._names[variable]

    def unused(self, wish: str) -> str:
        candidates = itertools.chain([wish], (f"{wish}_{n}" for n in itertools.count(1)))
        name = next(each for each in candidates if each not in self._taken)
        self._taken.add(name)
        return name

    def body(self, statements: Sequence[Statement]) -> list[str]:
        self._count(list(_read_by(statements)))
        ids = [each for each in self._roles if each.op == "call" and self._uses[each]]
        for each in sorted(ids, key=self._roles.__getitem__):
            self._text(each)
        self._statements(statements)
        prologue, rest = self._lines
        return _indented([*prologue, "", *rest] if prologue else rest)

    def helper(self, helper: Helper) -> list[str]:
        parameters = ", ".join(f"{each.type} {self._text(each)}" for each in helper.parameters)
        self._count([helper.result])
        result = self._text(helper.result, whole=True)
        head = f"static inline {helper.result.type} {helper.name}({parameters or 'void'}) {{"
        return [head, *_indented([*self._lines[0], f"return {result};"]), "}"]

    def _count(self, roots: Sequence[Value]) -> None:
        for value in below(roots):
            self._uses.update(value.operands)
            if value.op == "block":
                self._pieces[value.data[0]].add((value.type, value.data[1]))
        self._uses.update(roots)

    def _statements(self, statements: Sequence[Statement]) -> None:
        lines, last = self._lines[-1], None
        for statement in statements:
            if last not in (None, paragraph := _paragraph(statement)):
                lines.append("")
            last = paragraph
            if isinstance(statement, Loop):
                self._loop(statement)
            elif isinstance(statement, Branch):
                condition = self._text(statement.condition, True)
                lines += [f"if ({condition}) {{", *self._nested(statement.body), "}"]
            elif isinstance(statement, Call):
                arguments = ", ".join(map(self._text, statement.arguments))
                lines.append(f"{statement.function}({arguments});")
            elif isinstance(statement, BlockCall):
                self._message(statement)
            else:
                value, target = self._text(statement.value, True), statement.target
                type = f"{target.type} " if statement.declares else ""
                lines.append(f"{type}{self._text(target, True)} = {value};")

    def _nested(self, body: Sequence[Statement]) -> list[str]:
        self._lines.append([])
        self._statements(body)
        return _indented(self._lines.pop())

    def _loop(self, loop: Loop) -> None:
        k, start, end, step = map(self._text, (loop.counter, *loop.bounds))
        body = self._nested(loop.body)
        # From C, Intel's compiler may unroll the whole loop even when it is given another factor.
        self._lines[-1].append("#pragma unroll 1  // Unrolled whole, the loop may spill.")
        self._lines[-1] += [f"for (uint {k} = {start}; {k} < {end}; {k} += {step}) {{", *body, "}"]

    def _message(self, message: BlockCall) -> None:
        *arguments, x, y = map(self._text, message.surface)
        arguments.append(f"(int2)({x}, {y})")
        if message.data is not None:
            address = self._block(message.data) if message.fills else f"&{self._text(message.data)}"
            arguments.append(f"(private {message.unit}*){address}")
        self._lines[-1].append(f"{message.builtin}({', '.join(arguments)});")

    def _block(self, whole: Value) -> str:
        """Declares it as an array of its widest piece, and gives its address."""
        variable = whole.data[0]
        types = [type for type, _ in self._pieces[variable]] or [CType(whole.type.scalar)]
        type = max(types, key=lambda each: (each.bits, each.scalar))
        count, name = whole.type.bits // type.bits, self.name(variable)
        self._blocks[variable] = type, count
        self._lines[-1].append(f"{type} {name}[{count}];" if count > 1 else f"{type} {name};")
        return name if count > 1 else f"&{name}"

    def _text(self, root: Value, whole: bool = False) -> str:
        """`whole` says that the statement holds nothing else, so that any length will do."""
        for value in below([root], self._texts.__contains__):
            if value in self._texts:
                continue
            text = self._texts[value] = self._expression(value)
            if self._deserves_name(value, 0 if whole and value is root else len(text[0])):
                name = self.unused(self._roles.get(value) or self._temporary(value))
                type = f"{value.type} const" if value.type.pointer else f"const {value.type}"
                self._lines[value.depth].append(f"{type} {name} = {text[0]};")
                self._texts[value] = name, ATOM
                if value.type == UINT and value.op != "call" and value in self._roles:
                    self._definitions[value] = text
        return self._texts[root][0]

    def _deserves_name(self, value: Value, length: int) -> bool:
        if value in self._roles:
            return True
        if value.op in ("constant", "variable", "block") or value.type.pointer == "local":
            return False
        is_short_sum = value.type == UINT and value.op in BINDING and length < 40
        return length > LONGEST_INLINE or (self._uses[value] > 1 and not is_short_sum)

    def _temporary(self, value: Value) -> str:
        stems = {"short": "is", "int": "is", "bool": "is", "uint": "bits", "ushort": "bits"}
        stem = "index" if value.type == UINT else stems.get(value.type.scalar, "x")
        return next(f"{stem}{n}" for n in itertools.count(1) if f"{stem}{n}" not in self._taken)

    def _expression(self, value: Value) -> Text:
        op, type = value.op, value.type
        parts = [self._texts[each] for each in value.operands]
        listed = ", ".join(text for text, _ in parts)
        if op == "constant":
            return (
                _literal(value) if type.count == 1 else (f"({type})({_literal(value)[0]})", UNARY)
            )
        if op == "variable":
            return self.name(value.data[0]), ATOM
        if op == "block":
            return self._piece(value)
        if op in ("call", "bitcast"):
            if op == "bitcast" and type.bits < 32 and parts[0][1] < UNARY:  # C promotes a short.
                listed = f"({value.operands[0].type})({listed})"
            return f"{value.data or f'as_{type}'}({listed})", ATOM
        if op == "cast" and type.count > 1 and not type.pointer:
            return f"convert_{type}({listed})", ATOM
        if op in ("cast", "vector"):
            return f"({type}){_bound(parts[0], UNARY) if op == 'cast' else f'({listed})'}", UNARY
        if op == "swizzle":
            return f"{_bound(parts[0], ATOM)}.s{''.join(f'{n:x}' for n in value.data)}", ATOM
        if op == "[]":
            return f"{_bound(parts[0], ATOM)}[{parts[1][0]}]", ATOM
        if len(parts) == 1:
            return op + _bound(parts[0], ATOM), UNARY
        if op == "insert":
            raise lacking("vector.insert")
        left, right = self._sides(*value.operands[-2:])
        if value in self._roles and type == UINT and op != "?:":
            # That one coordinate equals a part of another is chance, and would mislead.
            left, right = map(self._definitions.get, value.operands, (left, right))
        if op == "?:":
            condition, yes, no = (_bound(each, CONDITIONAL + 1) for each in (parts[0], left, right))
            return f"{condition} ? {yes} : {no}", CONDITIONAL
        if op == "+" and type == UINT and (value.operands[1].number or 0) >= 2**31:
            op, right = "-", (str(2**32 - value.operands[1].data), ATOM)
        binding = BINDING[op]
        needed = (
            binding if binding > BINDING["&"] else BINDING["+" if type.scalar == "bool" else "*"]
        )
        return f"{_bound(left, needed)} {op} {_bound(right, max(needed, binding + 1))}", binding

    def _sides(self, left: Value, right: Value) -> tuple[Text, Text]:
        """Beside a vector, C widens a scalar constant."""

        def side(value: Value, other: Value) -> Text:
            widens = value.type.scalar in ("half", "float", "uint", "int") and other.number is None
            return _literal(value) if value.number is not None and widens else self._texts[value]

        return side(left, right), side(right, left)

    def _piece(self, value: Value) -> Text:
        variable, first_bit = value.data
        (type, count), name = self._blocks[variable], self.name(variable)
        if type == value.type and first_bit % type.bits == 0:
            return f"{name}[{first_bit // type.bits}]" if count > 1 else name, ATOM
        address = f"(private {value.type.scalar}*){'&' if count == 1 else ''}{name}"
        address += f" + {first_bit // value.type.width}"
        return (
            f"vload{n}(0, {address})" if (n := value.type.count) > 1 else f"({address})[0]"
        ), ATOM


def _read_by(statements: Sequence[Statement]) -> Iterator[Value]:
    for statement in statements:
        if isinstance(statement, Loop):
            yield from (*statement.bounds, *_read_by(statement.body))
        elif isinstance(statement, Branch):
            yield from (statement.condition, *_read_by(statement.body))
        elif isinstance(statement, Call):
            yield from statement.arguments
        elif isinstance(statement, Assignment):
            yield from (statement.value, *statement.target.operands)
        else:
            yield from statement.surface
            if statement.data is not None and not statement.fills:
                yield statement.data


def _paragraph(statement: Statement) -> str:
    if isinstance(statement, BlockCall):
        return "read" if statement.fills else "write" if statement.data else "prefetch"
    if not isinstance(statement, Assignment):
        return type(statement).__name__
    is_result = statement.target.op == "variable" and statement.target.data[0].stem == "out"
    return "write" if is_result else "compute"


def _bound(part: Text, binding: int) -> str:
    return part[0] if part[1] >= binding else f"({part[0]})"


def _literal(constant: Value) -> Text:
    """One element, with exactly its bits."""
    scalar, width, bits = constant.type.scalar, constant.type.width, constant.data
    if scalar in ("half", "float"):
        number = float_of(constant)
        if np.isnan(number):
            return f"as_{scalar}({'(ushort)' if width == 16 else ''}{bits:#x})", ATOM
        if np.isinf(number):
            text = "-INFINITY" if number < 0 else "INFINITY"
            return f"(half){text}" if width == 16 else text, UNARY
        text = f"{number!s}{scalar[0]}"
    elif scalar in ("short", "int", "long"):
        text = str(bits - (bits >> (width - 1) << width))
    elif constant.type.count > 1 and bits > 255:
        text = hex(bits)
    else:
        text = f"{bits}u" if scalar != "bool" and bits >= 2**31 else str(bits)
    return text, UNARY if text.startswith("-") else ATOM


def _indented(lines: Sequence[str]) -> list[str]:
    return [line and INDENT + line for line in lines]


def wrapped(line: str) -> Iterator[str]:
    """A long line, broken after the commas that lie in the fewest parentheses."""
    indent = line[: len(line) - len(line.lstrip())] + INDENT
    while len(line) > COLUMNS:
        commas = [n + 1 for n in range(COLUMNS) if line.startswith(", ", n)]
        if not commas:
            break
        end = max(commas, key=lambda n: (line.count(")", 0, n) - line.count("(", 0, n), n))
        yield line[:end]
        line = indent + line[end + 1 :]
    yield line
