"""Run native code that cannot be trusted with this process."""

from __future__ import annotations

import faulthandler
import os
import tempfile
import warnings
from collections.abc import Callable


def in_child_process(work: Callable[[], bytes]) -> bytes:
    """The result of `work`, run in a fork. Raises RuntimeError if that fails or crashes."""
    with tempfile.TemporaryFile() as result, tempfile.TemporaryFile() as errors:
        with warnings.catch_warnings():
            # Python warns of forking beside threads, but the child takes none of their locks.
            warnings.simplefilter("ignore", DeprecationWarning)
            child = os.fork()
        if not child:
            status = 1
            try:
                faulthandler.disable()
                os.dup2(errors.fileno(), 2)
                result.write(work())
                result.flush()
                status = 0
            except Exception as error:
                os.write(2, str(error).encode())
            finally:
                os._exit(status)
        failed = os.waitpid(child, 0)[1]
        output = errors if failed else result
        output.seek(0)
        if failed:
            raise RuntimeError(output.read().decode(errors="replace") or "the back end crashed")
        return output.read()
