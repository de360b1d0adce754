"""What the hardware and the lowering accept. Guesses about speed belong to the model.

The rules take any subset of the keys, and judge what that subset already decides.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from xeschedule.errors import InputError
from xeschedule.kinds.matmul import formats
from xeschedule.kinds.matmul.formats import is_transposed
from xeschedule.kinds.matmul.knobs import KNOBS
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.kinds.matmul.tiling import OperandTiles
from xeschedule.params.record import Params
from xeschedule.program.dtypes import ITEM_BYTES
from xeschedule.targets import (
    BLOCK_COLUMNS,
    DPAS_K,
    DPAS_M,
    DPAS_N,
    MAX_BLOCK_ROWS,
    MAX_SLM_BYTES,
    MAX_SUBGROUPS,
    REGISTER_BYTES,
)

# One K step is fully unrolled, and compile time grows faster than its length.
MAX_DPAS = 512
MAX_PREFETCH_MESSAGES = 64  # of one operand, by one subgroup

# The sizes that each extent of a load can have, and the tile that it must divide.
LOADS = {
    "load_a_d0": ((8, 16, 32), "sg_d0"),
    "load_a_d1": ((16, 32), "k"),
    "load_b_d0": ((16, 32), "k"),
    "load_b_d1": ((16, 32), "sg_d1"),
}
# The workgroup's tile that each extent of a prefetch share must divide.
SHARES = {
    "prefetch_a_d0": "wg_d0",
    "prefetch_a_d1": "k",
    "prefetch_b_d0": "k",
    "prefetch_b_d1": "wg_d1",
}

Values = dict[str, int]  # keyed by the knobs' names without auto_


def check(params: Mapping[str, int], problem: Matmul, *, strict: bool = True) -> None:
    if found := violations(params, problem, strict=strict):
        raise InputError("\n".join(found))


def violations(params: Mapping[str, int], problem: Matmul, *, strict: bool = True) -> list[str]:
    """A line for each broken rule. Without `strict`, a K step may be of any size."""
    values = {key.removeprefix("auto_"): value for key, value in params.items()}
    out_of_range = [
        f"{knob.name}={params[knob.name]} must be from {knob.low} to {knob.high}"
        for knob in KNOBS
        if not knob.low <= params.get(knob.name, knob.low) <= knob.high
    ]
    if out_of_range:
        return out_of_range
    if isinstance(params, Params):  # It has to hold some share, even where none is used.
        for operand, distance in zip("ab", ("auto_nb_prefetch", "auto_nb_prefetch_b"), strict=True):
            if not params[distance]:
                del values[f"prefetch_{operand}_d0"], values[f"prefetch_{operand}_d1"]
    if needs_copy(problem) and values.get("copy_a") == 0:
        return [f"a transposed A of {problem.dtype} needs auto_copy_a=1; leave the key out"]
    problem = after_copy(problem) if needs_copy(problem) or values.get("copy_a") else problem
    found = [
        *_tiles(values, problem),
        *_loads(values),
        *_shares(values, problem),
        *_subgroups(values),
        *_parts(values),
    ]
    if strict:
        found += [*_registers(values, problem), *_step_length(values, problem)]
    return found


def after_copy(problem: Matmul) -> Matmul:
    """What is left to the matmul's own kernel with `auto_copy_a`."""
    return replace(problem, transpose_a=False)


def needs_copy(problem: Matmul) -> bool:
    """Only a 16-bit A is turned by the matmul's own kernel."""
    return problem.transpose_a and formats.is_converted(problem, "a")


def most_dpas(problem: Matmul) -> int:
    """Pieces of 8×16×16, in one K step."""
    return MAX_DPAS // formats.piece_length(problem)


def partial_sum_bytes(wg_d0: Any, wg_d1: Any, split_k: Any) -> Any:
    """The SLM through which all parts of K but the first hand over their sums."""
    return 4 * wg_d0 * wg_d1 * (split_k - 1)


def tile_units(problem: Matmul) -> Values:
    """What each tile is a multiple of. A transposing message reads 16 rows of A."""
    rows = BLOCK_COLUMNS if problem.transpose_a else DPAS_M
    return {
        "wg_d0": rows,
        "wg_d1": DPAS_N,
        "sg_d0": rows,
        "sg_d1": DPAS_N,
        "k": formats.k_unit(problem),
    }


def least_registers(sg_d0: Any, sg_d1: Any, load_a: Any, load_b: Any, problem: Matmul) -> Any:
    """For the accumulator and one load of each operand, in elements. Takes arrays too."""
    load_a = BLOCK_COLUMNS**2 if problem.transpose_a else load_a
    load_b = BLOCK_COLUMNS**2 if problem.transpose_b else load_b
    return (4 * sg_d0 * sg_d1 + ITEM_BYTES[problem.dtype] * (load_a + load_b)) // REGISTER_BYTES


def dpas_per_step(sg_d0: Any, sg_d1: Any, k: Any) -> Any:
    return sg_d0 * sg_d1 * k // (DPAS_M * DPAS_N * DPAS_K)


def _tiles(values: Values, problem: Matmul) -> Iterator[str]:
    units = tile_units(problem)
    for name, unit in units.items():
        if values.get(name, unit) % unit:
            why = "one DPAS" if unit == DPAS_M or "d0" not in name else "one transposing load of A"
            why = "one load of B" if name == "k" and problem.weights else why
            yield (
                f"{_show(values, name)} is not a multiple of {unit}, the extent of {why}"
                + _try(values[name], _multiples(values[name], unit))
            )
    for sg, wg in (("sg_d0", "wg_d0"), ("sg_d1", "wg_d1")):
        if sg in values and wg in values and values[wg] % values[sg]:
            yield _does_not_divide(values, sg, wg, range(units[sg], values[wg] + 1, units[sg]))


def _loads(values: Values) -> Iterator[str]:
    for name, (sizes, tile) in LOADS.items():
        if name not in values:
            continue
        tile = tile if tile in values else tile.replace("sg", "wg")
        if values[name] not in sizes:
            what = "rows" if name.endswith("d0") else "columns"
            limit = f"one load moves at most {MAX_BLOCK_ROWS} {what}, in whole DPAS operands"
            yield f"{_show(values, name)} must be {_either(sizes)}: {limit}"
        elif values.get(tile, 0) % values[name]:
            yield _does_not_divide(values, name, tile, sizes)


def _shares(values: Values, problem: Matmul) -> Iterator[str]:
    for name, tile in SHARES.items():
        if name not in values:
            continue
        _, operand, axis = name.split("_")
        unit = BLOCK_COLUMNS if (axis == "d0") == is_transposed(problem, operand) else 1
        sizes = range(unit, values.get(tile, 0) + 1, unit)
        if values[name] % unit:
            fitting = [size for size in sizes if values[tile] % size == 0]
            yield (
                f"{_show(values, name)} is not a multiple of {unit}, the columns of one prefetch: "
                f"{operand.upper()} is contiguous along it"
                + _try(values[name], fitting or _multiples(values[name], unit))
            )
        elif values.get(tile, 0) % values[name]:
            yield _does_not_divide(values, name, tile, sizes)


def _subgroup_count(values: Values) -> int | None:
    if not {"wg_d0", "wg_d1", "sg_d0", "sg_d1"} <= values.keys():
        return None
    if values["wg_d0"] % values["sg_d0"] or values["wg_d1"] % values["sg_d1"]:
        return None
    return values["wg_d0"] * values["wg_d1"] // (values["sg_d0"] * values["sg_d1"])


def _subgroups(values: Values) -> Iterator[str]:
    grf = values.get("grf", 128)
    if grf not in MAX_SUBGROUPS:
        yield f"auto_grf={grf} must be {_either(MAX_SUBGROUPS)}"
    count, most = _subgroup_count(values) or 1, max(MAX_SUBGROUPS.values())
    if count > most:
        yield (
            f"{_pair(values, 'wg')} over {_pair(values, 'sg')} is {count} subgroups; a workgroup "
            f"holds at most {most}, or {MAX_SUBGROUPS[256]} with 256 registers "
            "(shrink auto_wg or enlarge auto_sg)"
        )
    elif count > MAX_SUBGROUPS.get(grf, most):
        yield (
            f"{count} subgroups need auto_grf=128; "
            f"with {grf} registers a workgroup holds at most {MAX_SUBGROUPS[grf]}"
        )


def _parts(values: Values) -> Iterator[str]:
    split, count = values.get("split_k", 1), _subgroup_count(values) or 1
    most = MAX_SUBGROUPS.get(values.get("grf", 128), MAX_SUBGROUPS[128])
    if count <= most < count * split:
        yield (
            f"auto_split_k={split} makes {count * split} subgroups, {count} for each part of K; a "
            f"workgroup holds at most {most} (shrink auto_split_k or auto_wg)"
        )
    size = partial_sum_bytes(values.get("wg_d0", 0), values.get("wg_d1", 0), split)
    if size > MAX_SLM_BYTES:
        yield (
            f"auto_split_k={split} with {_pair(values, 'wg')} needs {size} bytes of shared local "
            f"memory for partial sums; a workgroup has {MAX_SLM_BYTES} "
            "(shrink auto_split_k or auto_wg)"
        )


def _registers(values: Values, problem: Matmul) -> Iterator[str]:
    if "sg_d0" not in values and "sg_d1" not in values:
        return
    least = tile_units(problem) | {name: sizes[0] for name, (sizes, _) in LOADS.items()}
    v = least | {k: x for k, x in values.items() if k not in LOADS or x in LOADS[k][0]}
    loads = v["load_a_d0"] * v["load_a_d1"], v["load_b_d0"] * v["load_b_d1"]
    needed = least_registers(v["sg_d0"], v["sg_d1"], *loads, problem)
    count = (_subgroup_count(values) or 1) * values.get("split_k", 1)
    crowded = MAX_SUBGROUPS[256] < count <= MAX_SUBGROUPS[128]
    grf = v["grf"] if v.get("grf") in MAX_SUBGROUPS else 128 if crowded else 256
    if needed > grf:
        sums = 4 * v["sg_d0"] * v["sg_d1"] // REGISTER_BYTES
        ways = "shrink auto_sg" + (" or the loads" if sums < grf - 16 else "")
        ways += ", or set auto_grf=256" if needed <= 256 and not crowded else ""
        yield (
            f"{_pair(v, 'sg')} needs {needed} registers, {sums} for the accumulator and "
            f"{needed - sums} for one load of A and of B; a thread has {grf}"
            + (f" in a workgroup of {count} subgroups" if crowded and grf == 128 else "")
            + f" ({ways})"
        )


def _step_length(values: Values, problem: Matmul) -> Iterator[str]:
    v = tile_units(problem) | values
    dpas = dpas_per_step(v["sg_d0"], v["sg_d1"], v["k"])
    if dpas > most_dpas(problem):
        yield (
            f"{_show(v, 'k')} with {_pair(v, 'sg')} unrolls {dpas} DPAS in one K step; "
            f"at most {most_dpas(problem)} compile in reasonable time (shrink auto_k or auto_sg)"
        )
    count = _subgroup_count(values)
    distances = {"a": values.get("nb_prefetch")}
    distances["b"] = values.get("nb_prefetch_b", distances["a"])
    for operand, distance in distances.items():
        names = [f"prefetch_{operand}_d{axis}" for axis in (0, 1)]
        if not (count and distance and {*names, "k"} <= values.keys()):
            continue
        if any(_shares({name: v[name] for name in (*names, "k", "wg_d0", "wg_d1")}, problem)):
            continue
        first, second = names[::-1] if is_transposed(problem, operand) else names
        tile, share = (v[SHARES[first]], v[SHARES[second]]), (v[first], v[second])
        line = formats.line(problem, operand)
        messages = OperandTiles(tile, tile, tile, share, distance, count, line).prefetch_messages
        if messages > MAX_PREFETCH_MESSAGES:
            yield (
                f"{_pair(v, f'prefetch_{operand}')} unrolls {messages} prefetch messages in one K "
                f"step; at most {MAX_PREFETCH_MESSAGES} compile in reasonable time "
                "(enlarge the share to powers of two, or shrink auto_k)"
            )


def _does_not_divide(values: Values, part: str, whole: str, sizes: Iterable[int]) -> str:
    fitting = [size for size in sizes if values[whole] % size == 0]
    hint = _try(values[part], fitting) or f" (change auto_{whole})"
    return f"{_show(values, part)} does not divide {_show(values, whole)}{hint}"


def _multiples(value: int, unit: int) -> list[int]:
    return [unit * max(1, value // unit), unit * math.ceil(value / unit)]


def _try(value: int, choices: Iterable[int]) -> str:
    """The nearest choice on each side of a value."""
    ordered = sorted(set(choices))
    nearest = [c for c in ordered if c < value][-1:] + [c for c in ordered if c > value][:1]
    return f" (try {_either(nearest)})" if nearest else ""


def _either(choices: Iterable[int]) -> str:
    *others, last = map(str, choices)
    return f"{', '.join(others)} or {last}" if others else last


def _show(values: Values, name: str) -> str:
    return f"auto_{name}={values[name]}"


def _pair(values: Values, name: str) -> str:
    return f"auto_{name}={values[f'{name}_d0']}x{values[f'{name}_d1']}"
