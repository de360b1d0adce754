"""Helpers for the tests of output files."""

import contextlib
import resource


def files_in(folder):
    return {each.name: each.is_file() and each.read_bytes() for each in folder.iterdir()}


@contextlib.contextmanager
def file_size_limit(size):
    """As `ulimit -f` sets it."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
