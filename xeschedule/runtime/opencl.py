"""pyopencl, loaded so that it also works when the home folder is read-only."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from xeschedule.tools import cache_folder

__all__ = ["cl", "environment_variable", "loader"]


@contextmanager
def environment_variable(name: str, value: str) -> Iterator[None]:
    """For a library that reads it once. The user's other processes do not inherit it."""
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        del os.environ[name]
        if before is not None:
            os.environ[name] = before


def loader() -> ctypes.CDLL:
    """OpenCL's C functions. A symbol is also looked up in a library's dependencies."""
    return ctypes.CDLL(cl._cl.__file__)


def _can_cache() -> bool:
    try:
        cache_folder().parent.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):  # The second is for a user who has no home.
        return False
    return os.access(cache_folder().parent, os.W_OK)


with nullcontext() if _can_cache() else environment_variable("PYOPENCL_NO_CACHE", "1"):
    import pyopencl as cl
