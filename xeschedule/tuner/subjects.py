"""The distinct kernels of a job. Each is tuned alone, in a program of its own."""

from __future__ import annotations

import contextlib
import functools
import math
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from xeschedule.driver.given import given_for_all
from xeschedule.driver.jobs import Entry, Job
from xeschedule.errors import InputError, UnsupportedError, XeScheduleError
from xeschedule.kinds.kind import Kind
from xeschedule.kinds.registry import kind_of
from xeschedule.outputs import naming, write_file
from xeschedule.params.ranges import stand_in, stand_in_values
from xeschedule.params.record import Params
from xeschedule.params.request import Request
from xeschedule.params.space import Space
from xeschedule.program.buffers import Buffer
from xeschedule.program.program import Program
from xeschedule.program.shapes import static, static_shape
from xeschedule.program.spec import Dispatch, KernelSpec
from xeschedule.targets import Target
from xeschedule.tools import cache_folder

MOST_KEPT = 2**14  # elements of a floating-point constant; random data replaces a larger one


@dataclass(frozen=True)
class Subject:
    """One kernel, for one target, with some parameters pinned."""

    name: str
    entry: Entry  # the first that has it
    dispatch: Dispatch  # in that entry's program
    target: Target
    pinned: Mapping[str, int]
    starts: tuple[Mapping[str, int], ...] = ()  # to be completed, and tried after the default
    launches: int = 1  # in one run of the whole job

    @functools.cached_property
    def spec(self) -> KernelSpec:
        return stand_in(self.dispatch, self.entry.values)

    @property
    def kind(self) -> Kind:
        return kind_of(self.spec)

    @property
    def description(self) -> str:
        return self.kind.describe(self.spec)

    @property
    def title(self) -> str:
        return f"{self.name}: {self.description}" if self.name else self.description

    def complete(self, given: Mapping[str, int], strict: bool = True) -> Params:
        return self.kind.default(self.spec, self.target, given, strict=strict)

    def table_space(self, given: Mapping[str, int]) -> Space:
        """What lighthouse can lower, from the model's favourite down. InputError if nothing."""
        if self.kind.tables is None:
            raise InputError(f"lighthouse's table has no rows for a {self.kind.name} kernel")
        space = self.kind.tables.space(self.spec, self.target, given)
        return space.rows(self.kind.seconds(self.spec, space, self.target).argsort(kind="stable"))

    def fits_table(self, params: Params) -> bool:
        with contextlib.suppress(InputError):
            return params in self.table_space(params)
        return False

    @functools.cached_property
    def program(self) -> Program:
        """The kernel alone, at the sizes of its stand-in, and without its weights."""
        from xeschedule.verify.check import alone  # which loads OpenCL

        dispatch, values = Dispatch(self.spec, self.dispatch.buffers), self.entry.values
        sizes = {**(values or {}), **stand_in_values(self.dispatch, values)}
        buffers = {}
        for name in dispatch.buffers:
            buffer = replace(self.entry.payload.program.buffers[name].bind(sizes), origin=None)
            views = zip(dispatch.buffers, self.spec.views, strict=True)
            extent = max(static(view.extent) for each, view in views if each == name)
            elements = math.prod(static_shape(buffer.allocated_shape))
            if extent > elements:  # The stand-in is larger than the sizes that were seen.
                buffer = Buffer(name, (extent,), buffer.dtype)
            if elements > MOST_KEPT and "f" in buffer.dtype:
                buffer = replace(buffer, data=None)
            buffers[name] = buffer
        return alone(Program("payload", buffers, ()), dispatch)

    def command(self, verb: str, params: Params, *options: str) -> str:
        """A shell command for this kernel with these parameters; empty if there can be none."""
        sets = [word for key, value in params.items() for word in ("--set", f"{key}={value}")]
        with contextlib.suppress(XeScheduleError):
            words = [verb, *self._words, "--target", self.target.name, *options, *sets]
            return shlex.join(["xeschedule", *words])
        return ""

    @functools.cached_property
    def _words(self) -> list[str]:
        from xeschedule.mlir_support import new_context

        payload, precision = self.entry.payload, self.spec.attributes.get("precision")
        if payload.problem is not None:
            return payload.problem.flags()
        flags = [f"--precision={precision}"] if precision else []
        if len(payload.program.dispatches) > 1 or not (payload.path and payload.path.is_file()):
            with contextlib.suppress(UnsupportedError), new_context():  # if it has no plain form
                text = str(self.kind.build(self.spec, None, "payload"))
                path = cache_folder() / "reproducers" / f"{self.spec.digest[:16]}.mlir"
                with naming(path):
                    path.parent.mkdir(parents=True, exist_ok=True)
                write_file(path, text.encode())
                return [str(path), *flags]
        if not payload.path:
            raise UnsupportedError("no file holds this kernel")
        return [str(payload.path.absolute()), f"--function={payload.program.name}", *flags]


def subjects_of(
    job: Job, target: Target, request: Request, starts: Sequence[Request] = ()
) -> list[Subject]:
    """In the job's order. Equal kernels with equal pins are one, under all of their names."""
    kernels = [
        (name, entry, dispatch, stand_in(dispatch, entry.values))
        for entry in job.entries
        for name, dispatch in _named_dispatches(entry)
    ]
    if not kernels:
        raise InputError("there is nothing to tune: no kernel is needed to compute this")
    specs = [spec for *_, spec in kernels]
    pins, *given = (given_for_all(specs, target, each) for each in (request, *starts))
    equals = defaultdict(list)
    for name, entry, dispatch, spec in kernels:
        own_pins, own_start = (
            {key: value for key, value in values.items() if key in kind_of(spec).keys}
            for values in (entry.pinned, entry.start_from)
        )
        pinned = own_pins | pins[spec].values
        first = tuple(filter(None, [*(each[spec].values for each in given), own_start]))
        subject = Subject(name, entry, dispatch, target, pinned, first, entry.calls)
        equals[spec, Params(pinned)].append(subject)
    return list(map(_merged, equals.values()))


def _named_dispatches(entry: Entry) -> Iterator[tuple[str, Dispatch]]:
    dispatches = entry.payload.program.dispatches
    for number, dispatch in enumerate(dispatches, 1):
        place = f"{dispatch.spec.kind} {number}" if len(dispatches) > 1 else ""
        yield f"{entry.name} {place}".strip(), dispatch


def _merged(equals: Sequence[Subject]) -> Subject:
    names = list(dict.fromkeys(each.name for each in equals if each.name))
    return replace(
        equals[0],
        name=", ".join(names) if len(names) < 4 else f"{names[0]} and {len(names) - 1} more",
        starts=tuple(dict.fromkeys(Params(start) for each in equals for start in each.starts)),
        launches=sum(each.launches for each in equals),
    )
