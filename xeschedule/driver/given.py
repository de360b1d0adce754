"""What a request gives each kernel: flat values, and an entry of a tuned file or of a table."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from xeschedule.errors import InputError
from xeschedule.kinds.kind import Kind
from xeschedule.kinds.registry import KINDS, kind_of
from xeschedule.params import tuned
from xeschedule.params.keys import read_values
from xeschedule.params.ranges import Identity, identity_of
from xeschedule.params.request import Request
from xeschedule.params.tables import Row
from xeschedule.params.tuned import TunedEntry
from xeschedule.program.spec import KernelSpec
from xeschedule.targets import Target

Origin = Literal["given", "tuned"]
KNOBS = tuple(knob for kind in KINDS for knob in kind.knobs)

# Each caveat completes "the parameters for KERNEL in FILE".
MISSING = "are missing"
OTHER_SPELLING = "were tuned on another spelling of that problem"
OTHER_EPILOGUE = "are of format 1, and may have been tuned on another epilogue"


@dataclass(frozen=True)
class Given:
    """The values that a kernel must keep. The model chooses the rest."""

    values: dict[str, int]
    origins: dict[str, Origin]  # "tuned" only if for this kernel, in this range, on this target
    entry: str = ""  # a line that says which of the file's entries is in use
    caveats: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # the caveats, as sentences


@dataclass(frozen=True)
class _Contents:
    values: Mapping[str, int]
    entries: Sequence[TunedEntry] | None = None
    rows: Mapping[str, Sequence[Row]] = field(default_factory=dict)  # by kind

    @property
    def held(self) -> list[str] | None:
        """What a file with entries holds."""
        if self.entries is None and not self.rows:
            return None
        rows = (row for rows in self.rows.values() for row in rows)
        names = [each.description for each in self.entries or ()] + [r.description for r in rows]
        return list(dict.fromkeys(names))


def title_of(spec: KernelSpec) -> str:
    return f"{spec.kind} {kind_of(spec).describe(spec)}"


@functools.lru_cache(maxsize=4096)
def tuning_identity(spec: KernelSpec) -> Identity:
    return identity_of(spec, kind_of(spec).elastic(spec))


def entry_for(
    spec: KernelSpec, target: Target, params: Mapping[str, int], seconds: float, source: str
) -> TunedEntry:
    kind = kind_of(spec)
    outline = kind.outline(spec)
    return TunedEntry(
        kind=kind.name,
        description=kind.describe(spec),
        identity=tuning_identity(spec),
        problem=outline.problem if outline and outline.is_whole else None,
        target=target.name,
        source=source,
        seconds=seconds,
        tflops=spec.flops / seconds / 1e12 or None,
        params=params,
    )


def given_for_all(
    specs: Iterable[KernelSpec], target: Target, request: Request, partial: bool = False
) -> dict[KernelSpec, Given]:
    """Logs a note for each caveat. Unless `partial`, what no kernel can use is an error."""
    given = {spec: given_for(spec, target, request) for spec in dict.fromkeys(specs)}
    contents = _read(request)
    if not partial:
        require_keys(contents.values, given)
        if contents.held is not None and given and not any(g.entry for g in given.values()):
            raise InputError(
                f"{request.name} has no entry for {_listed(map(_name, given), 3)}. It holds: "
                f"{_listed(contents.held, 8) or 'none'}. "
                "Tune this problem, or copy an entry's values to a flat file"
            )
    concerned = defaultdict(list)
    for spec, each in given.items():
        for caveat in each.caveats:
            concerned[caveat].append(title_of(spec))
    for caveat, titles in concerned.items():
        request.tell(_note(request, _listed(titles, 3), caveat))
    return given


def require_keys(keys: Iterable[str], specs: Iterable[KernelSpec], where: str = "") -> None:
    """Refuse a key that none of these kernels has."""
    kinds = list(dict.fromkeys(map(kind_of, specs)))
    for key in keys:
        if not any(key in kind.keys for kind in kinds):
            owners = " and ".join(kind.name for kind in KINDS if key in kind.keys)
            own = "; ".join(f"a {kind.name} kernel takes {', '.join(kind.keys)}" for kind in kinds)
            raise InputError(
                f"{where}{key} is for {owners} kernels, and there are none here; "
                f"{own or 'leave it out'}"
            )


@functools.lru_cache(maxsize=4096)
def given_for(spec: KernelSpec, target: Target, request: Request) -> Given:
    """For a spec without symbols: see `stand_in`."""
    kind, contents = kind_of(spec), _read(request)
    params: Mapping[str, int] = {}
    line, is_tuned = "", False
    caveats = [] if contents.held is None else [MISSING]
    if found := _best_entry(spec, target, contents.entries or ()):
        entry, identity, mismatch = found
        params, line = entry.params, _entry_line(entry, identity, request)
        is_tuned = not mismatch and entry.target == target.name
        caveats = [*filter(None, [mismatch]), *_caveats(entry, target)]
    elif kind.tables and (rows := kind.tables.rows_for(contents.rows.get(kind.name, ()), spec)):
        params, caveats = _only(rows, request).params, []
        line = f"{request.name}: the row for {rows[0].description}"
    flat = _own(contents.values, kind)
    values = {**params, **flat}
    return Given(
        values,
        {key: "tuned" if is_tuned and key not in flat else "given" for key in values},
        line,
        tuple(caveats),
        tuple(_note(request, title_of(spec), caveat) for caveat in caveats),
    )


def given_for_any_size(spec: KernelSpec, target: Target, request: Request) -> dict[str, int]:
    """For a kernel of this spec's kind that nobody has seen. A file must hold just one."""
    kind, contents = kind_of(spec), _read(request)
    require_keys(contents.values, [spec])
    if contents.held is None:
        return dict(contents.values)
    entries = [each for each in contents.entries or () if each.kind == kind.name]
    rows = contents.rows.get(kind.name, ())
    names = {each.description for each in entries} | {row.description for row in rows}
    if len(names) != 1:
        count, held = "several problems" if names else f"no {kind.name}", _listed(contents.held, 8)
        raise InputError(f"{request.name} holds {count} ({held}); give the sizes")
    if rows:
        return {**_only(rows, request).params, **contents.values}
    entry = min(entries, key=lambda e: (e.target != target.name, tuned.SOURCES.index(e.source)))
    for caveat in _caveats(entry, target):
        request.tell(_note(request, entry.description, caveat))
    return {**entry.params, **contents.values}


@functools.lru_cache(maxsize=16)
def _read(request: Request) -> _Contents:
    document, name = request.document, request.name
    values = read_values(request.assignments, KNOBS, f"{request.option}: ")
    if tuned.is_tuned(document):
        return _Contents(values, tuned.read_entries(document, name, KINDS))
    for kind in KINDS:
        if kind.tables and (rows := kind.tables.read(document, name)):
            return _Contents(values, rows={kind.name: rows})
    assert isinstance(document, Mapping), "a list is a table"
    return _Contents(read_values(document.items(), KNOBS, f"{name}: ") | values)


def _best_entry(
    spec: KernelSpec, target: Target, entries: Sequence[TunedEntry]
) -> tuple[TunedEntry, Identity, str] | None:
    """An entry, the sizes that it was tuned at, and a caveat if it may be of another kernel."""
    if not entries:
        return None
    kind = kind_of(spec)
    outline, own = kind.outline(spec), tuning_identity(spec)
    nearest = outline and tuned.identity_of_problem(outline.problem)
    ranked = []
    for entry in entries:
        identity, mismatch = entry.identity, ""
        distance = identity.distance(own) if identity else math.inf
        if distance == math.inf and entry.problem and outline and nearest:
            identity = tuned.identity_of_problem(entry.problem)
            if outline.is_whole:
                distance = identity.distance(nearest)
                mismatch = OTHER_SPELLING if entry.identity else ""
            elif entry.identity is None:
                distance, mismatch = identity.distance(nearest), OTHER_EPILOGUE
        if identity is None or distance == math.inf or entry.kind != kind.name:
            continue
        if distance and kind.violations(spec, entry.params):
            continue  # A rule of this kind depends on the size.
        rank = (
            bool(mismatch),
            entry.target != target.name,
            distance > 0,
            tuned.SOURCES.index(entry.source),
            distance,
            entry.identity is None,
            entry.problem != (outline and outline.problem),  # a batch of 1, against none
        )
        ranked.append((rank, (entry, identity, mismatch)))
    return min(ranked, key=lambda pair: pair[0])[1] if ranked else None


def _caveats(entry: TunedEntry, target: Target) -> list[str]:
    caveats = []
    if entry.target != target.name:
        caveats.append(f"were tuned for {entry.target}, not {target.name}")
    if entry.source != "measured":
        caveats.append(f"rest on {entry.source} times, not measured ones")
    return caveats


def _note(request: Request, kernels: str, caveat: str) -> str:
    if caveat == MISSING:
        return f"{request.name} has no entry for {kernels}, so untuned defaults are used there"
    return f"the parameters for {kernels} in {request.name} {caveat}"


def _entry_line(entry: TunedEntry, identity: Identity, request: Request) -> str:
    line = f"{request.name}: the entry for {entry.description}, {entry.source} on {entry.target}"
    ranges = [f"{name} from {a} to {b}" for name, (a, b) in identity.ranges.items() if a < b]
    return f"{line}, which serves {' and '.join(ranges)}" if ranges else line


def _only(rows: Sequence[Row], request: Request) -> Row:
    if any(row.params != rows[0].params for row in rows):
        raise InputError(
            f"{request.name} has {len(rows)} entries for {rows[0].description}; keep one"
        )
    return rows[0]


def _own(values: Mapping[str, int], kind: Kind) -> dict[str, int]:
    return {key: value for key, value in values.items() if key in kind.keys}


def _name(spec: KernelSpec) -> str:
    return kind_of(spec).describe(spec)


def _listed(names: Iterable[str], most: int) -> str:
    listed = list(names)
    if len(listed) > most:
        listed[most:] = [f"and {len(listed) - most} more"]
    return "; ".join(listed)
