"""The parameter tables of llvm/lighthouse: JSON lists with a row for each size.

A row gives the prefetch tile of a transposed operand in memory order, so its `prefetch_a_m` then
runs along K. Its load tile for such an operand is always 16x16, in either order.
"""

from __future__ import annotations

import itertools
import json
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from xeschedule.errors import InputError
from xeschedule.kinds.matmul import formats, rules
from xeschedule.kinds.matmul.contraction import contraction_of
from xeschedule.kinds.matmul.knobs import KEYS, KNOBS
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.kinds.matmul.space import legal_space
from xeschedule.kinds.matmul.table import subgroups
from xeschedule.params.documents import as_mapping, old_document, update_document
from xeschedule.params.keys import describe, read_values, switched_off
from xeschedule.params.problems import read_problem
from xeschedule.params.space import Columns, Space, first_of_each, select
from xeschedule.params.tables import Row
from xeschedule.program.spec import KernelSpec
from xeschedule.targets import BLOCK_COLUMNS, DPAS_K, DPAS_M, DPAS_N, Target

THEIR_KEYS = {knob.name: knob.aliases[0] for knob in KNOBS if knob.aliases}
ASSUMED = {"auto_grf": 256, "auto_group_m": 1, **switched_off(KNOBS)}  # A row has no such keys.
TRANSPOSES = ("transpose_a", "transpose_b")
TRAITS = (*"mnk", *TRANSPOSES)
# The columns and rows in memory that a prefetch tile may have, from the most preferred.
PREFETCH_TILES = tuple(itertools.product((32, 16), (8, 16, 32)))
FEWEST_SUBGROUPS = 16  # that compute, and that prefetch, in the rows that its own tuner accepts


def read(document: Any, name: str) -> list[Row] | None:
    if isinstance(document, Mapping):
        return _rows([dict(document)], name) if {*"mnk"} <= document.keys() else None
    if rows := _rows(document, name):
        return rows
    raise InputError(f'{name} has no entry whose layer_kind is "matmul"')


def rows_for(rows: Sequence[Row], spec: KernelSpec) -> list[Row]:
    """A row serves any 16-bit matmul of its size. Its own wins, then the one that says most."""
    if formats.is_converted(contraction_of(spec).problem, "b"):
        return []
    traits = _traits(spec)
    found = [row for row in rows if row.traits.items() <= traits.items()]
    fits = [(_slot(row.traits) == _slot(traits), len(row.traits)) for row in found]
    return [row for row, fit in zip(found, fits, strict=True) if fit == max(fits)]


def slot(spec: KernelSpec) -> object:
    return _slot(_traits(spec))


def space(spec: KernelSpec, target: Target, pinned: Mapping[str, int]) -> Space:
    """Its tiles divide the sizes, and it prefetches both operands, one tile to a subgroup."""
    problem = contraction_of(spec).problem
    refusal = f"lighthouse cannot lower {problem}"
    if formats.is_converted(problem, "b"):
        raise InputError(f"{refusal}: its tables are for 16-bit operands; write a YAML file")
    for key, value in ASSUMED.items():
        if pinned.get(key, value) != value:
            raise InputError(f"{refusal} with {key}={pinned[key]}; write a YAML file instead")
    if problem.m % DPAS_M or problem.n % DPAS_N or problem.k % DPAS_K:
        units = f"{DPAS_M}, {DPAS_N} and {DPAS_K}"
        raise InputError(f"{refusal}: M, N and K must be multiples of {units}; write a YAML file")
    points = legal_space(problem, target, {**pinned, **ASSUMED}).columns
    divide = problem.m % points["wg_d0"] + problem.n % points["wg_d1"] + problem.k % points["k"]
    points = select(points, divide == 0)
    usual = subgroups(points) >= FEWEST_SUBGROUPS
    legal = np.ones_like(usual)
    for operand, distance in zip("ab", ("nb_prefetch", "nb_prefetch_b"), strict=True):
        if f"auto_{distance}" not in pinned and pinned.get("auto_nb_prefetch") != 0:
            points[distance] = np.maximum(points[distance], 1)
        takers = _choose_prefetch_tile(points, operand, problem, pinned)
        legal &= (takers > 0) & (points[distance] > 0)
        usual &= takers >= FEWEST_SUBGROUPS
        if formats.is_transposed(problem, operand):
            for axis in (0, 1):
                legal &= points[f"load_{operand}_d{axis}"] == BLOCK_COLUMNS
    if not legal.any():
        raise InputError(
            f"{refusal}{' with these pins' if pinned else ''}: it needs tiles that divide the "
            "sizes, prefetch distances from 1, prefetch tiles from 8x16 to 32x32, and loads of "
            "16x16 for a transposed operand; write a YAML file instead"
        )
    found = Space.from_columns(KEYS, points).rows(legal & usual if (legal & usual).any() else legal)
    return found.rows(first_of_each(found.table))


def _choose_prefetch_tile(
    points: Columns, operand: str, problem: Matmul, pinned: Mapping[str, int]
) -> Any:
    """Set the one that the most subgroups take part in. Returns how many, or 0 if none fits."""
    axes = (1, 0) if formats.is_transposed(problem, operand) else (0, 1)
    names = [f"prefetch_{operand}_d{axis}" for axis in axes]
    height, width = (points[rules.SHARES[name]] for name in names)
    most = np.zeros_like(height)
    for columns, rows in PREFETCH_TILES:
        tile = dict(zip(names, (rows, columns), strict=True))
        if all(pinned.get(f"auto_{name}", size) == size for name, size in tile.items()):
            takers = (height // rows) * (width // columns)
            fits = (height % rows + width % columns == 0) & (takers <= subgroups(points))
            better = fits & (takers > most)
            most = np.where(better, takers, most)
            points |= {name: np.where(better, size, points[name]) for name, size in tile.items()}
    return most


def check(path: Path) -> None:
    _rows_to_keep(old_document(path), path)


def write(path: Path, winners: Mapping[KernelSpec, Mapping[str, int]]) -> list[str]:
    """Each row replaces the one for its sizes and transposes."""
    notes = [
        f"lighthouse's table has no key for {key}={params[key]}, so {contraction_of(spec)} may "
        "run at another speed from it; a YAML file keeps every parameter"
        for spec, params in winners.items()
        for key, usual in ASSUMED.items()
        if params.get(key, usual) != usual
    ]

    def rewrite(document: Any) -> str:
        table = _rows_to_keep(document, path)
        for spec, params in winners.items():
            _add(table, _traits(spec), params, path)
        return json.dumps(table, indent=4) + "\n"

    update_document(path, rewrite)
    return notes


def _add(table: list[Any], traits: dict[str, Any], params: Mapping[str, int], path: Path) -> None:
    swapped = _swapped(params, traits)
    tiles = {theirs: int(swapped[ours]) for ours, theirs in THEIR_KEYS.items()}
    stated = {at: row.traits for at, each in enumerate(table) for row in _rows([each], str(path))}
    same_size = [at for at, old in stated.items() if _slot(old)[:3] == _slot(traits)[:3]]
    replaced = [at for at in same_size if _slot(stated[at]) == _slot(traits)]
    for at in replaced:  # It says what the old row said, so that it serves the same kernels.
        table[at] = {"layer_kind": "matmul", **stated[at], **tiles}
    if not replaced:
        # lighthouse takes the last row of a size for plain operands, whatever that row says.
        is_plain = not any(traits[name] for name in TRANSPOSES)
        place = len(table) if is_plain or not same_size else same_size[0]
        table.insert(place, {"layer_kind": "matmul", **traits, **tiles})


def _traits(spec: KernelSpec) -> dict[str, Any]:
    return {name: getattr(contraction_of(spec).problem, name) for name in TRAITS}


def _slot(traits: Mapping[str, Any]) -> tuple[int, ...]:
    return tuple(traits.get(name, False) for name in TRAITS)


def _swapped(params: Mapping[str, int], traits: Mapping[str, Any]) -> dict[str, int]:
    """With the prefetch tiles of transposed operands turned from one order to the other."""
    others = {
        f"auto_prefetch_{operand}_d{axis}": f"auto_prefetch_{operand}_d{1 - axis}"
        for operand, axis in itertools.product("ab", (0, 1))
        if traits.get(f"transpose_{operand}")
    }
    return {others.get(key, key): value for key, value in params.items()}


def _rows(document: list[Any], name: str) -> list[Row]:
    rows = []
    for number, fields in enumerate(document, 1):
        where = f"{name}, entry {number}: "
        kind = as_mapping(fields, where).get("layer_kind", "matmul")
        if not isinstance(kind, str) or kind.strip() in ("", "null"):
            raise InputError(f"{where}layer_kind must be a name, not {describe(kind)}")
        if unicodedata.normalize("NFKC", kind).strip().rstrip(".").lower() != "matmul":
            continue
        stated = {key: fields[key] for key in TRAITS if key in fields}
        problem = read_problem(stated, {Matmul.op: Matmul}, where)
        traits = {key: getattr(problem, key) for key in stated}
        tiles = [item for item in fields.items() if item[0] not in (*stated, "layer_kind")]
        params = switched_off(KNOBS) | _swapped(read_values(tiles, KNOBS, where), traits)
        words = ["{m}x{n}x{k}".format_map(traits), *filter(traits.get, TRANSPOSES)]
        rows.append(Row(" ".join(words), traits, params))
    return rows


def _rows_to_keep(document: Any, path: Path) -> list[Any]:
    if not document:
        return []
    try:
        rows = json.loads(path.read_bytes())
    except ValueError:
        rows = None
    if not isinstance(rows, list):
        raise InputError(f"{path} is not a JSON table, and would be lost; choose another name")
    _rows(rows, str(path))
    return rows
