"""The disk cache of compiled kernels: one file for each entry, named by the hash of its key.

An entry appears by a rename, so processes need no lock. Whatever goes wrong with the folder or
with an entry only costs a rebuild.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from xeschedule.tools import cache_folder

LIMIT = 2**30  # bytes; past it, the entries that were used longest ago go
OURS = re.compile(r"[0-9a-f]{64}\.xeschedule(\.[0-9a-f]{16})?")  # an entry, or one being written
CHECKSUM_BYTES = 32

misses: Counter[str] = Counter()  # of this process, for each section
_room: dict[Path, int] = {}  # the bytes that this process may write before it measures again


def folder() -> Path:
    named = os.environ.get("XESCHEDULE_CACHE")
    return Path(named).expanduser() if named else cache_folder() / "kernels"


def cached(section: str, parts: tuple[str | bytes, ...], build: Callable[[], bytes]) -> bytes:
    """What `build` returns, or returned earlier. `parts` must hold all that can change it."""
    name = key(section, *parts)
    if (content := read(name)) is None:
        content = build()
        misses[section] += 1
        write(name, content)
    return content


def key(*parts: str | bytes) -> str:
    pieces = (part if isinstance(part, bytes) else os.fsencode(part) for part in parts)
    return hashlib.sha256(b"".join(hashlib.sha256(each).digest() for each in pieces)).hexdigest()


def read(name: str) -> bytes | None:
    """An entry holds code that we run, so one that another user put there is not taken."""
    with suppress(OSError, RuntimeError):  # RuntimeError: there is no home folder.
        path = folder() / f"{name}.xeschedule"
        with path.open("rb") as file:
            checksum, content = file.read(CHECKSUM_BYTES), file.read()
            is_trusted = os.fstat(file.fileno()).st_uid in (0, os.geteuid())
        if is_trusted and checksum == _checksum(name, content):
            with suppress(OSError):
                os.utime(path)
            return content
    return None


def write(name: str, content: bytes) -> None:
    with suppress(OSError, RuntimeError):
        place = folder()
        place.mkdir(parents=True, exist_ok=True)
        partial = place / f"{name}.xeschedule.{os.urandom(8).hex()}"
        try:
            partial.touch(0o644, exist_ok=False)
            partial.write_bytes(_checksum(name, content) + content)
            partial.replace(place / f"{name}.xeschedule")
        finally:
            partial.unlink(missing_ok=True)
        _room[place] = _room.get(place, 0) - len(content) - CHECKSUM_BYTES
        if _room[place] < 0:
            _trim(LIMIT - LIMIT // 16)
            _room[place] = LIMIT // 16


def entries() -> dict[Path, os.stat_result]:
    """Our files only, since the folder may hold the user's too."""
    found = {}
    with suppress(FileNotFoundError), os.scandir(folder()) as listing:
        for each in listing:
            if OURS.fullmatch(each.name) and each.is_file(follow_symlinks=False):
                with suppress(FileNotFoundError):
                    found[Path(each.path)] = each.stat()
    return found


def clear() -> None:
    for path in entries():
        path.unlink(missing_ok=True)


def _trim(size: int) -> None:
    for path, status in sorted(entries().items(), key=lambda each: -each[1].st_mtime_ns):
        size -= status.st_size
        if size < 0:
            with suppress(OSError):
                path.unlink()


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()
