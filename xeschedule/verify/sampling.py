"""Which workgroups the CPU has time to run."""

from __future__ import annotations

import math
import random
from collections.abc import Iterable

from xeschedule.codegen.build import Kernel, Triple

CPU_FLOPS = 4e9  # roughly what the software builtins do in a second
_MOST_GROUPS = 64
_FIXED_COST = 32  # of loading and storing a tile, in terms of its sum


def cpu_seconds(kernels: Iterable[Kernel]) -> float:
    """A rough guess at how long running every workgroup takes."""
    return sum(math.prod(each.launch.groups) * _group_seconds(each) for each in kernels)


def slow_run_notice(kernels: Iterable[Kernel]) -> str | None:
    if (seconds := cpu_seconds(kernels)) < 20:
        return None
    span = f"{seconds:.0f} s" if seconds < 180 else f"{seconds / 60:.0f} minutes"
    return f"running every workgroup on the CPU may take about {span}"


def sample_groups(kernel: Kernel, seconds: float, seed: int) -> list[Triple] | None:
    """The first and last workgroups, other corners, then random ones; None if all fit the time."""
    columns, rows, _ = kernel.launch.groups
    total = math.prod(kernel.launch.groups)
    count = max(2, int(min(seconds / _group_seconds(kernel), total)))
    if count >= total:
        return None
    count = min(count, _MOST_GROUPS)
    ranked = [0, total - 1, columns - 1, total - columns]
    ranked += random.Random(seed).sample(range(total), count)
    chosen = sorted(list(dict.fromkeys(ranked))[:count])
    return [(at % columns, at // columns % rows, at // (columns * rows)) for at in chosen]


def _group_seconds(kernel: Kernel) -> float:
    params = kernel.params
    terms = math.ceil(kernel.layer.problem.k / params.k) * params.k + _FIXED_COST
    return 2 * params.wg_d0 * params.wg_d1 * terms / CPU_FLOPS
