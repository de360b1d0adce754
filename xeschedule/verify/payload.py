"""Hold a program to the payload that it was made from, by ways that share no code with that."""

from __future__ import annotations

from collections.abc import Mapping

import ml_dtypes
import numpy as np

from xeschedule.payloads.payload import Payload
from xeschedule.payloads.problem import Problem
from xeschedule.program.buffers import Buffer
from xeschedule.program.dtypes import FLOATS, Array, numpy_type
from xeschedule.program.shapes import static_shape
from xeschedule.verify.kernel import unwritten
from xeschedule.verify.reference.bounds import Bounds
from xeschedule.verify.reference.spec import allows_tf32
from xeschedule.verify.report import Tally

_MOST_SPOTS, _SPOTS_AT_ONCE = 48, 12


class SpotCheck:
    """Compares the bounds that a problem's specs give with its definition, at a few places."""

    def __init__(self, problem: Problem, inputs: Mapping[str, Array], seed: int) -> None:
        self.problem, self.inputs, self.faults = problem, inputs, list[str]()
        self._rng, self._left = np.random.default_rng(seed), _MOST_SPOTS
        floats = [each.dtype for each in inputs.values() if each.dtype.kind not in "biu"]
        self._eps = max((float(ml_dtypes.finfo(each).eps) for each in floats), default=0)

    def __call__(self, buffer: Buffer, places: Array, bounds: Bounds) -> None:
        if self._left <= 0 or self.faults or not buffer.is_argument:
            return
        self._left -= _SPOTS_AT_ONCE
        spots = np.unravel_index(self._rng.integers(places.size, size=_SPOTS_AT_ONCE), places.shape)
        bounds, slack = bounds[spots].astype(float), np.zeros(_SPOTS_AT_ONCE)
        size = np.nan_to_num(abs(bounds.middle()), posinf=0)
        if buffer.dtype in FLOATS:  # for the roundings on the way, which the definition lacks
            eps = max(self._eps, float(ml_dtypes.finfo(numpy_type(buffer.dtype)).eps), 2.0**-16)
            slack = 4 * eps * (size + size.mean()) + 2.0**-24
        for place, low, high in zip(
            places[spots], bounds.low - slack, bounds.high + slack, strict=True
        ):
            index = tuple(map(int, np.unravel_index(place, static_shape(buffer.allocated_shape))))
            with np.errstate(all="ignore"):
                value = self.problem.reference(self.inputs, index)
            if np.isfinite([low, high]).all() and (value < low or value > high):
                self.faults.append(
                    f"by the problem's definition {buffer.name}{list(index)} is {value:.6g}, "
                    f"but its kernel is built to give {(low + high) / 2:.6g}"
                )
                return


def compare_with_module(
    payload: Payload,
    inputs: Mapping[str, Array],
    observed: Mapping[str, Array],
    failed: str | None,
    tally: Tally,
) -> None:
    """`observed` has each buffer as its kernel left it, and `failed` the check that failed."""
    from xeschedule.verify.reference.module import interpret

    program, own = payload.program, Tally()
    tf32 = any(allows_tf32(each.spec) for each in program.dispatches)
    # If the compiler wrongly takes an argument for a mere output, the results differ.
    given = {name: unwritten(each) for name, each in program.arguments.items()} | dict(inputs)
    outcome = interpret(payload, given, observed, tf32)
    for name in dict.fromkeys([*outcome.values, *program.outputs]):
        if name in outcome.values and (name in observed or name in given):
            bounds = outcome.values[name]
            values = (observed[name] if name in observed else given[name]).reshape(bounds.shape)
            if name in observed:
                own.compare(name, values, bounds)
            # An argument that is copied onto itself needs no kernel.
            if name in observed or bounds.admits(values).all():
                continue
        own.faults.append(f"the payload and its kernels disagree on writing {name}")
    if outcome.failed and not failed:
        own.faults.append(f"no kernel reported a check that fails: {outcome.failed}")
    elif failed and not outcome.may_fail:
        own.faults.append(f"every check passes, but the kernels say that {failed}")
    tally.faults += [f"against the module itself, {each}" for each in own.failures()]
    tally.loose = max(tally.loose, own.loose)
