"""Helpers that many test files share."""

import contextlib
import io
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from xeschedule.tools import find_tool

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests" / "cases"


def missing(reason):
    """Fail in CI, and skip elsewhere."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def need_tool(name):
    return find_tool(name) or missing(f"{name} is missing: run scripts/fetch_tools.py all")


def cli(*words):
    """Run a command in this process, which is quick. Returns as subprocess.run does."""
    from xeschedule.cli.main import main

    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(word) for word in words])
    return subprocess.CompletedProcess(words, status, out.getvalue(), err.getvalue())


def cli_process(*words, **options):
    """Run a command in a process of its own."""
    command = [sys.executable, "-m", "xeschedule", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    return [code for language, code in found if language in languages]
