"""Where studies are kept: in memory, in an SQLite file, or on a PostgreSQL server.

Each place also has numbered locks that end with the process that holds them. They tell a trial
that a peer is running from one that a killed process left behind, with no clock or heartbeat.
"""

from __future__ import annotations

import fcntl
import os
import re
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Protocol

import optuna
import sqlalchemy
from optuna.storages import BaseStorage, InMemoryStorage, RDBStorage
from sqlalchemy.engine import URL, make_url
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from xeschedule.errors import InputError

EXAMPLE = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE"


class Locks(Protocol):
    def acquire(self, number: int, wait: bool = False) -> bool: ...
    def release(self, number: int) -> None: ...


class NoLocks:
    def acquire(self, number: int, wait: bool = False) -> bool:
        return True

    def release(self, number: int) -> None:
        pass


class FileLocks:
    """Locks on single bytes of the database file, far beyond those that SQLite uses."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def acquire(self, number: int, wait: bool = False) -> bool:
        try:
            self._set(fcntl.F_OFD_SETLKW if wait else fcntl.F_OFD_SETLK, fcntl.F_WRLCK, number)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def release(self, number: int) -> None:
        self._set(fcntl.F_OFD_SETLK, fcntl.F_UNLCK, number)

    def _set(self, command: int, kind: int, number: int) -> None:
        flock = struct.pack("hhqqi4x", kind, os.SEEK_SET, 2**48 + number, 1, 0)
        fcntl.fcntl(self._descriptor, command, flock)


class ServerLocks:
    """PostgreSQL's advisory locks, on a connection of their own."""

    NAMESPACE = int.from_bytes(b"xesc", "big")

    def __init__(self, connection: sqlalchemy.Connection) -> None:
        self._connection = connection.execution_options(isolation_level="AUTOCOMMIT")
        # The server notices within a minute that a host has gone, and frees its locks.
        for setting in ("idle = 30", "interval = 10", "count = 3"):
            self._connection.exec_driver_sql(f"SET tcp_keepalives_{setting}")

    def acquire(self, number: int, wait: bool = False) -> bool:
        return self._call("advisory_lock" if wait else "try_advisory_lock", number) is not False

    def release(self, number: int) -> None:
        if not self._connection.invalidated:  # Otherwise its locks have ended with it.
            self._call("advisory_unlock", number)

    def _call(self, function: str, number: int) -> object:
        query = f"SELECT pg_{function}({self.NAMESPACE}, {number})"
        return self._connection.exec_driver_sql(query).scalar()


class Database:
    """An open place for studies. `shown` names it without its password."""

    storage: BaseStorage
    locks: Locks

    def __init__(self, place: str | os.PathLike[str] | None) -> None:
        url = None if place is None else parse_place(place)
        self.shown = "memory" if url is None else _shown(url)
        self._secrets = [] if url is None else _secrets(url)
        self._lost = ""  # why the place can no longer be used
        with ExitStack() as stack, self._clear_errors():
            stack.callback(optuna.logging.set_verbosity, optuna.logging.get_verbosity())
            optuna.logging.set_verbosity(optuna.logging.WARNING)
            if url is None:
                self.storage, self.locks = InMemoryStorage(), NoLocks()
            else:
                self._connect(url, stack)
            self.close = stack.pop_all().close

    def _connect(self, url: URL, stack: ExitStack) -> None:
        is_file = url.drivername == "sqlite"
        options = {"timeout": 60} if is_file else {"connect_timeout": 10}
        options = {key: value for key, value in options.items() if key not in url.query}
        engine = sqlalchemy.create_engine(url, connect_args=options)
        stack.callback(engine.dispose)
        if is_file:
            descriptor = os.open(str(url.database), os.O_RDWR | os.O_CREAT, 0o666)
            stack.callback(os.close, descriptor)
            self.locks = FileLocks(descriptor)
        else:
            self.locks = ServerLocks(stack.enter_context(engine.connect()))
        with self.alone():  # Optuna's creation of its tables is not safe against a peer's.
            tables = set(sqlalchemy.inspect(engine).get_table_names())
            if is_file and tables and not tables & {"studies", "version_info"}:
                raise InputError(f"{self.shown} is another program's database; name a new file")
            try:
                # The pool spares Optuna a second parsing of the URL, which mangles odd paths.
                storage = RDBStorage(f"{url.drivername}://", {"pool": engine.pool})
            except RuntimeError as error:  # the tables of another Optuna release
                raise InputError(f"cannot use the study at {self.shown}: {error}") from None
        self.storage = optuna.storages.get_storage(storage)  # This caches finished trials.

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Keep every peer out of the database meanwhile. After one failure, all calls fail."""
        if self._lost:
            raise InputError(self._lost)
        with self._clear_errors():
            self.locks.acquire(0, wait=True)
            try:
                yield
            finally:
                self.locks.release(0)

    @contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, optuna.exceptions.StorageInternalError, OSError) as error:
            cause: Any = error
            while cause.__cause__ is not None:
                cause = cause.__cause__
            reason = (getattr(cause, "strerror", None) or str(cause) or repr(cause)).splitlines()[0]
            for secret in self._secrets:
                reason = reason.replace(secret, "***")
            way_out = "check the server and the URL" if "://" in self.shown else "name another file"
            self._lost = f"cannot use the study at {self.shown}: {reason}; {way_out}"
            raise InputError(self._lost) from None


def parse_place(place: str | os.PathLike[str]) -> URL:
    """A path or a URL. What cannot be read is never quoted, since it may hold a password."""
    if not isinstance(place, str | os.PathLike) or not os.fspath(place):
        raise InputError(f"a study is kept in a file, or at {EXAMPLE}")
    text = os.fspath(place)
    if not re.search(r"://|password\s*=|^[\w+]+:.*@|^postgres[\w+]*:", text, re.IGNORECASE):
        return URL.create("sqlite", database=str(Path(text).expanduser().absolute()))
    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        raise InputError(f"cannot read the study's URL; write it as {EXAMPLE}") from None
    kind = url.drivername.partition("+")[0].lower()
    if kind == "sqlite" and url.database:
        return URL.create("sqlite", database=str(Path(url.database).absolute()))
    if kind not in ("postgres", "postgresql"):
        raise InputError(f"cannot keep a study at this {kind} URL; give a file, or {EXAMPLE}")
    if re.search(r"(@|password=).*@", text):
        raise InputError("write an @ in the user or password of the study's URL as %40")
    return url.set(drivername="postgresql+psycopg")


def _shown(url: URL) -> str:
    if url.drivername == "sqlite":
        return str(url.database)
    query = {key: value for key, value in url.query.items() if key in ("host", "port")}
    return url.set(drivername="postgresql", query=query).render_as_string(hide_password=True)


def _secrets(url: URL) -> list[str]:
    given = [v for key, values in url.normalized_query.items() if "pass" in key for v in values]
    return [str(secret) for secret in (url.password, *given) if secret]
