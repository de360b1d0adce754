"""Writing the user's files: never over an input, and all old or all new whatever happens."""

from __future__ import annotations

import errno
import fcntl
import io
import os
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from xeschedule.errors import InputError

DRAFT = ".xeschedule-draft"
_MOST_LINKS = 40  # in a row, as in Linux
_NO_LINKS = (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS)


def check_outputs(
    outputs: Mapping[str, Path | None], inputs: Iterable[Path | None], make_folders: bool = False
) -> None:
    """Refuse, before the work begins, what would fail or destroy something at its end.

    `outputs` holds each file under the option that names it.
    """
    wanted = {option: path for option, path in outputs.items() if path}
    uses = {_identity(path): "an input" for path in inputs if path and path.is_file()}
    streams: dict[object, str] = {}
    for option, path in wanted.items():
        with naming(path):
            identity, shared = _identity(path), is_stream(path)
        # Streams may share a file with each other, since they only add to it.
        if other := uses.get(identity) or (None if shared else streams.get(identity)):
            raise InputError(f"{option} needs another name: {path} is both {other} and {option}")
        (streams if shared else uses)[identity] = option
    for option, path in wanted.items():
        with naming(path):
            if not is_stream(path) and (fault := _fault(path, make_folders)):
                raise InputError(f"{option} cannot write {path}: {fault}")


def is_stream(path: Path) -> bool:
    """Whether this is a device, a pipe or an open descriptor, which has no old contents."""
    special = path.exists() and not path.is_file() and not path.is_dir()
    return special or _descriptor(path) is not None


def write_file(path: Path, content: bytes) -> None:
    with writing(path) as file:
        file.write(content)


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path`, or of what that links to, if the block succeeds."""
    with naming(path):
        if is_stream(path):
            yield (whole := io.BytesIO())
            descriptor = _descriptor(path)  # Opening it anew would undo a shell's >>.
            out = path.open("wb") if descriptor is None else os.fdopen(os.dup(descriptor), "wb")
            with suppress(BrokenPipeError), out:  # The reader may have seen enough.
                out.write(whole.getbuffer())
            return
        real = _real(path)
        draft = real.with_name(f"{DRAFT}-{secrets.token_hex(8)}")
        try:
            with _successor(draft, real) as file:
                yield file
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def updating(path: Path) -> Iterator[None]:
    """Take turns with the others who read this file in order to write it again."""
    with naming(path):
        if is_stream(path):
            yield
        else:
            with _locked(_real(path).parent):
                yield


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Turn a failure of the system into an error that names the file and the cause."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error


class FolderChange:
    """Several files of a folder that change in one step, even if the process is killed.

    The new files gather in DRAFT/new, and the old ones get second names in DRAFT/old. Each name in
    the folder then becomes a link through DRAFT/current, so that one rename switches them all.
    `settle` puts the current files back in place of the links.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._draft = folder, folder / DRAFT
        self._added: list[str] = []

    def add(self, name: str, content: bytes | memoryview, like: str | None = None) -> None:
        """Add last the file that lists the others. A copy takes the mode of the file `like`."""
        new, path = self._draft / "new", self._folder / name
        with naming(path):
            new.mkdir(parents=True, exist_ok=True)
            with _successor(new / name, self._folder / (like or name)) as file:
                file.write(content)
        self._added.append(name)

    def commit(self, removed: Sequence[str]) -> None:
        folder, draft, names = self._folder, self._draft, [*removed, *self._added]
        (draft / "old").mkdir()
        try:
            (draft / "current").symlink_to("old")
            for name in names:
                if os.path.lexists(folder / name):
                    os.link(folder / name, draft / "old" / name, follow_symlinks=False)
        except OSError as error:
            if error.errno not in _NO_LINKS:
                raise
            self._commit_without_links(removed)
            return
        for name in names:
            self._point(folder / name, Path(DRAFT, "current", name))
        self._point(draft / "current", Path("new"))

    def settle(self) -> None:
        """Tidy up after a change that succeeded, failed or was killed."""
        if not self._draft.exists():
            return
        for path in list(self._folder.iterdir()):
            if path.is_symlink() and path.readlink() == Path(DRAFT, "current", path.name):
                if os.path.lexists(current := self._folder / path.readlink()):
                    current.replace(path)
                else:
                    path.unlink()
        shutil.rmtree(self._draft)

    def _point(self, path: Path, target: Path) -> None:
        (link := self._draft / "link").symlink_to(target)
        link.replace(path)

    def _commit_without_links(self, removed: Sequence[str]) -> None:
        """As on FAT. The list is absent while files move, so a mixture never passes for whole."""
        for name in (self._added[-1], *removed):
            (self._folder / name).unlink(missing_ok=True)
        for name in self._added:
            (self._draft / "new" / name).replace(self._folder / name)


@contextmanager
def changing(folder: Path) -> Iterator[FolderChange]:
    """Writers take turns. The folder's files stay as they are unless the change is committed."""
    with naming(folder), _locked(_real(folder)):
        change = FolderChange(folder)
        change.settle()
        try:
            yield change
        finally:
            change.settle()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # Some network file systems cannot lock a folder.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        with suppress(OSError):  # Closing would not do: a forked child shares the lock.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


@contextmanager
def _successor(draft: Path, old: Path) -> Iterator[BinaryIO]:
    """A new file with the owner and mode of `old`. It is on the disk when the block ends."""
    with draft.open("xb") as file:
        if old.is_file():
            if not os.access(old, os.W_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
            status = old.stat()
            for owner in ((-1, status.st_gid), (status.st_uid, -1)):
                with suppress(OSError):  # Only root may give a file away.
                    os.chown(draft, *owner)
            with suppress(PermissionError):  # FAT has no modes.
                draft.chmod(stat.S_IMODE(status.st_mode))
        yield file
        file.flush()
        os.fsync(file.fileno())


def _fault(path: Path, make_folders: bool) -> str | None:
    real = _real(path)
    folder = next((each for each in real.parents if each.exists()), real)
    if real.is_dir():
        return "it is a folder; name a file"
    if not folder.is_dir():
        return f"{folder} is not a folder"
    if folder != real.parent and not make_folders:
        return f"there is no folder {real.parent}; make it first"
    if real.exists() and not os.access(real, os.W_OK):
        return "it is read-only; name another file"
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        (probe := real.with_name(f"{DRAFT}-{secrets.token_hex(8)}")).touch()
        probe.unlink()
    except OSError as error:
        return f"no file can be made in {real.parent} ({error.strerror}); name another folder"
    return None


def _real(path: Path) -> Path:
    """With its links followed. It need not exist, but a loop of links is an error."""
    with suppress(FileNotFoundError, NotADirectoryError):
        path.stat()
    return path.resolve()


def _identity(path: Path) -> object:
    """Equal for all the names of a file, even of one that is yet to be made."""
    if not path.exists():
        return _real(path)
    status = path.stat()
    return status.st_dev, status.st_ino


def _descriptor(path: Path) -> int | None:
    """The number behind a name such as /dev/stdout or /dev/fd/3."""
    for _ in range(_MOST_LINKS):
        if not path.is_symlink():
            break
        if path.parent.resolve() == Path("/proc/self/fd").resolve():
            return int(path.name)
        path = path.parent / path.readlink()
    return None
