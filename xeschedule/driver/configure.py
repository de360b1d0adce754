"""Give each kernel of a program its parameters, and add the kernels that those call for."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from xeschedule.driver.given import Given, given_for_all, title_of
from xeschedule.driver.jobs import Job
from xeschedule.errors import InputError
from xeschedule.kinds.registry import kind_of
from xeschedule.params.ranges import stand_in
from xeschedule.params.record import Params
from xeschedule.params.request import Request
from xeschedule.program.expr import digest_of, substitute
from xeschedule.program.indices import Symbol, as_expr, as_index
from xeschedule.program.program import Program
from xeschedule.program.spec import Dispatch, KernelSpec
from xeschedule.targets import Target


@dataclass(frozen=True)
class Part:
    """One launch. Its kernel is named after `function`, with `_kernel` added."""

    dispatch: Dispatch
    params: Params
    function: str
    is_main: bool = True  # among the parts of one dispatch, the one that does its work


def choose_for_program(
    program: Program,
    target: Target,
    request: Request,
    *,
    strict: bool = True,
    stock: bool = False,
    pinned: Mapping[str, int] | None = None,
    values: Mapping[Symbol, int] | None = None,
    partial: bool = False,
) -> list[Params]:
    """One set for each dispatch. The request wins over `pinned`.

    `values` are those of the program's symbols. The choice is the same throughout their ranges.
    A `partial` program is one of several, so the request may hold nothing for it.
    """
    specs = [stand_in(each, values) for each in program.dispatches]
    given = given_for_all(specs, target, request, partial)
    return _choose(specs, given, target, pinned or {}, strict=strict, stock=stock)


def _choose(
    specs: Sequence[KernelSpec],
    given: Mapping[KernelSpec, Given],
    target: Target,
    pinned: Mapping[str, int],
    **options: bool,
) -> list[Params]:
    chosen = {}
    for spec in dict.fromkeys(specs):
        kind = kind_of(spec)
        own = {key: value for key, value in pinned.items() if key in kind.keys}
        try:
            chosen[spec] = kind.default(spec, target, own | given[spec].values, **options)
        except InputError as error:
            if len(specs) == 1:
                raise
            where = f"kernel {specs.index(spec) + 1} ({title_of(spec)}): "
            raise InputError("\n".join(where + line for line in str(error).splitlines())) from error
    return [chosen[spec] for spec in specs]


def choose_for_job(job: Job, target: Target, request: Request) -> list[list[Params]]:
    """For each entry. The request must hold something for one of them, but need not for all."""
    specs = [list(map(stand_in, entry.payload.program.dispatches)) for entry in job.entries]
    given = given_for_all(itertools.chain(*specs), target, request)
    pairs = zip(specs, job.entries, strict=True)
    return [_choose(own, given, target, entry.pinned) for own, entry in pairs]


def choose_for_dispatch(
    dispatch: Dispatch, values: Mapping[Symbol, int], target: Target, request: Request
) -> Params:
    """For one kernel of a larger program, at these values of that program's symbols."""
    program = Program("", {}, (dispatch,))
    return choose_for_program(program, target, request, values=values, partial=True)[0]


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
