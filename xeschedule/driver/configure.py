"""Give each kernel of a program its parameters, and add the kernels that those call for."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from xeschedule.errors import InputError
from xeschedule.kinds.registry import kind_of
from xeschedule.params.record import Params
from xeschedule.params.request import Request
from xeschedule.program.expr import digest_of, substitute
from xeschedule.program.indices import as_expr, as_index
from xeschedule.program.program import Program
from xeschedule.program.spec import Dispatch
from xeschedule.targets import Target


@dataclass(frozen=True)
class Part:
    """One launch. Its kernel is named after `function`, with `_kernel` added."""

    dispatch: Dispatch
    params: Params
    function: str
    is_main: bool = True  # among the parts of one dispatch, the one that does its work


def choose_for_program(
    program: Program, target: Target, request: Request, *, strict: bool = True, stock: bool = False
) -> list[Params]:
    """One set for each dispatch."""
    chosen = {}
    for number, spec in enumerate((each.spec for each in program.dispatches), 1):
        if spec in chosen:
            continue
        kind = kind_of(spec)
        if spec.kind == "matmul":
            from xeschedule.kinds.matmul.contraction import contraction_of

            given = request.given(contraction_of(spec).problem, target)
        else:
            given = {key: value for key, value in request.values.items() if key in kind.keys}
        try:
            chosen[spec] = kind.default(spec.typical(), target, given, strict=strict, stock=stock)
        except InputError as error:
            if len(program.dispatches) == 1:
                raise
            where = f"kernel {number} ({kind.name} {kind.describe(spec.typical())}): "
            raise InputError("\n".join(where + line for line in str(error).splitlines())) from error
    return [chosen[each.spec] for each in program.dispatches]


def expand(
    program: Program, params: Sequence[Params], target: Target
) -> tuple[Program, list[list[Part]]]:
    """The parts of each dispatch, and the program with the intermediate buffers that they add.

    A lone kernel is named after the program. Any other is named by its identity, so that equal
    kernels are one, in whatever program they stand.
    """
    buffers, expanded = dict(program.buffers), []
    unused = (name for n in itertools.count() if (name := f"scratch{n}") not in buffers)
    for dispatch, chosen in zip(program.dispatches, params, strict=True):
        spec = dispatch.spec
        expansion, dispatches = kind_of(spec).expand(spec, chosen), [dispatch]
        if expansion:
            names = {str(at): name for at, name in enumerate(dispatch.buffers)}
            sizes = dict(zip(spec.symbols, map(as_expr, dispatch.sizes), strict=True))
            for buffer in expansion.buffers.values():
                name = names[buffer.name] = next(unused)
                buffers[name] = replace(buffer.with_sizes(sizes), name=name)
            dispatches = [
                Dispatch(
                    each.spec,
                    tuple(names[name] for name in each.buffers),
                    tuple(as_index(substitute(as_expr(size), sizes)) for size in each.sizes),
                )
                for each in expansion.dispatches
            ]
        main = next(each for each in dispatches if each.spec.kind == spec.kind)
        parts = []
        for each in dispatches:
            kind = kind_of(each.spec)
            own = (
                chosen if kind.name == spec.kind else kind.default(each.spec.typical(), target, {})
            )
            name = f"{kind.name}_{digest_of(each.spec.digest, sorted(own.items()))[:12]}"
            is_lone = each is main and len(program.dispatches) == 1
            parts.append(Part(each, own, program.identifier if is_lone else name, each is main))
        expanded.append(parts)
    return replace(program, buffers=buffers), expanded
