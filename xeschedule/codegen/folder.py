"""Which files of a folder an earlier build wrote, and which of those nobody has changed."""

from __future__ import annotations

import hashlib
import itertools
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from xeschedule.errors import InputError
from xeschedule.outputs import FolderChange, changing, naming

FORMAT = 2  # the newest
MANIFEST = "launch.json"
WAY_OUT = "move or delete it, or name another folder"


def sealed(manifest: Mapping[str, Any], digests: Mapping[str, str]) -> bytes:
    """The text of launch.json, with what it takes to see a change in it or in its files."""
    whole = {**manifest, "sha256": dict(digests)}
    return (json.dumps(whole | {"checksum": _checksum(whole)}, indent=1) + "\n").encode()


def check_folder(folder: Path) -> None:
    """Refuse, before the work begins, a folder that can take no build."""
    with naming(folder):
        if folder.is_dir():
            with changing(folder):
                _earlier_files(folder)
        elif folder.exists():
            raise InputError(f"{folder} is a file; name a folder")


def _earlier_files(folder: Path) -> dict[str, str | None]:
    """The files that the folder's launch.json lists, each with its hash if that was recorded.

    Refuses a launch.json that must not be replaced.
    """
    path = folder / MANIFEST
    if not os.path.lexists(path):
        return {}
    with naming(path):
        text = path.read_bytes() if path.is_file() else b""
    try:
        old = json.loads(text)
        if type(old["format"]) is int and old["format"] > FORMAT:
            raise InputError(
                f"{path} has format {old['format']}, and the newest known here is {FORMAT}; "
                f"upgrade xeschedule, or {WAY_OUT}"
            )
        entries = [*old["kernels"], *old["buffers"].values()]
        keys = ("spirv", "native", "opencl_c", "file")
        names = [each[key] for each in entries for key in keys if key in each]
        files = {name: old.get("sha256", {}).get(name) for name in names}
        ours = old["format"] in range(1, FORMAT + 1) and "target" in old
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        ours = False
    if not ours:
        raise InputError(f"{path} was not written by xeschedule, and would be lost; {WAY_OUT}")
    if old.keys() == {"format", "target", "buffers", "kernels"}:  # It records no hashes.
        return files | {MANIFEST: None}
    if old.pop("checksum", None) != _checksum(old):
        raise InputError(f"{path} was changed after xeschedule wrote it; {WAY_OUT}")
    return files


def make_way(
    folder: Path, new: Mapping[str, str], change: FolderChange
) -> tuple[list[str], list[str]]:
    """Decide about each file that the earlier build or the new one names. `new` gives hashes.

    Returns the files to remove, and notes for the user.
    """
    earlier = _earlier_files(folder)
    removed, backups, notes, refusals = [], [], [], []
    for path in sorted(folder.iterdir()):
        name = path.name
        if name not in earlier and name not in new:
            continue
        found = _digest(path)
        if found and found == new.get(name):
            continue
        if found and name in earlier and earlier[name] in (found, None):
            if earlier[name] is None:
                backups.append(_unused_name(path))
                change.add(backups[-1], path.read_bytes(), like=name)
            if name not in new and name != MANIFEST:
                removed.append(name)
        elif name not in new:
            notes.append(f"{path} was changed, so it stays; it is no part of the new build")
        elif name in earlier:
            refusals.append(f"{path} was changed after xeschedule wrote it; {WAY_OUT}")
        else:
            refusals.append(f"{path} is no part of an earlier build, and would be lost; {WAY_OUT}")
    if refusals:
        raise InputError("\n".join(refusals))
    if backups:
        notes.append(
            f"the earlier build in {folder} has no hashes to show whether it was edited, "
            f"so its files are kept as {', '.join(backups)}"
        )
    return removed, notes


def _unused_name(path: Path) -> str:
    """A numbered backup, as `cp --backup` names them."""
    names = (f"{path.name}.~{number}~" for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(path.with_name(name)))


def _digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    digest = hashlib.sha256()
    with naming(path), path.open("rb") as file:
        while piece := file.read(2**20):
            digest.update(piece)
    return digest.hexdigest()


def _checksum(manifest: Mapping[str, Any]) -> str:
    """Of the values, so that a formatter may lay the text out anew."""
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()
