#!/usr/bin/env python3
"""Fetch Intel's offline compiler and other optional tools into a cache folder.

The tools come from Debian suites newer than most systems run. They are unpacked with all their
dependencies, C library included, and started through that root's own loader, so the system's
packages, sources and apt state are never touched, and root is not needed.

xeschedule looks in $XESCHEDULE_TOOLS, or else ~/.cache/xeschedule/tools.
"""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
LIBRARIES = "usr/lib/x86_64-linux-gnu"
LOADER = "ld-linux-x86-64.so.2"


@dataclass(frozen=True)
class Group:
    """Packages of one suite, and the commands to expose: name -> glob under the root."""

    suite: str
    packages: tuple[str, ...]
    commands: dict[str, str]


GROUPS = {
    "intel": Group(
        "forky",
        (
            "intel-ocloc",
            "libigc2",
            "libigdfcl2",
            "libigc2-tools",
            "spirv-tools",
            "intel-opencl-icd",
        ),
        {
            "ocloc": "usr/bin/ocloc*",
            "spirv-val": "usr/bin/spirv-val",
            "spirv-dis": "usr/bin/spirv-dis",
        },
    ),
    "mlir-22": Group("stable", ("mlir-22-tools",), {"mlir-opt-22": "usr/lib/llvm-22/bin/mlir-opt"}),
    "mlir-23": Group("sid", ("mlir-23-tools",), {"mlir-opt-23": "usr/lib/llvm-23/bin/mlir-opt"}),
}


class FetchError(Exception):
    pass


def default_folder() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("XESCHEDULE_TOOLS") or cache / "xeschedule" / "tools")


def run(command: Sequence[str | Path]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise FetchError(f"{command[0]} failed:\n{done.stdout[-1500:]}{done.stderr[-1500:]}")
    return done.stdout


def system_mirror() -> str:
    """The Debian mirror that this machine's apt already uses."""
    listing = run(["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"])
    for uri in listing.split():
        if uri.rstrip("/").endswith("/debian"):
            return uri
    raise FetchError("apt has no Debian mirror configured; name one with --mirror URL")


def download(group: Group, mirror: str, keyring: Path, work: Path) -> list[Path]:
    """Download the group with every dependency, as if onto an empty system."""
    for folder in ("lists/partial", "archives/partial", "empty"):
        (work / folder).mkdir(parents=True)
    (work / "status").touch()
    (work / "sources.list").write_text(
        f"deb [arch=amd64 signed-by={keyring}] {mirror} {group.suite} main\n"
    )
    settings = {
        "Dir::Etc::SourceList": work / "sources.list",
        "Dir::Etc::SourceParts": work / "empty",
        "Dir::Etc::Preferences": work / "status",
        "Dir::Etc::PreferencesParts": work / "empty",
        "Dir::State": work,
        "Dir::State::Lists": work / "lists",
        "Dir::State::status": work / "status",
        "Dir::Cache": work,
        "Dir::Cache::Archives": work / "archives",
        "Debug::NoLocking": "true",
        "Acquire::Retries": "3",
        "Acquire::Languages": "none",
        "APT::Install-Recommends": "false",
        "APT::Sandbox::User": "root",
    }
    # The system's hooks would run its own maintenance on our private update.
    (work / "apt.conf").write_text(
        "#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
        + "".join(f'{key} "{value}";\n' for key, value in settings.items())
    )
    apt = ["apt-get", "-q", "-c", str(work / "apt.conf")]
    run([*apt, "update", "--error-on=any"])
    run([*apt, "install", "--download-only", "--yes", *group.packages])
    return sorted((work / "archives").glob("*.deb"))


def write_launcher(path: Path, root: Path, program: Path | None) -> None:
    """A script that starts `program`, or else its own arguments, on the root's libraries."""
    libraries = root / LIBRARIES
    search = [libraries, libraries / "intel-opencl", *sorted(root.glob("usr/lib/llvm-*/lib"))]
    words = [libraries / LOADER, "--library-path", ":".join(map(str, search))]
    if program:
        words.append(program)
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
    path.chmod(0o755)


def fetch(name: str, folder: Path, mirror: str, keyring: Path) -> None:
    group, root = GROUPS[name], folder / name
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        work = Path(temporary)
        for package in download(group, mirror, keyring, work):
            run(["dpkg", "-x", package, work / "root"])
        shutil.rmtree(root, ignore_errors=True)
        (work / "root").rename(root)
    for command, pattern in group.commands.items():
        programs = [path for path in sorted(root.glob(pattern)) if not path.is_symlink()]
        if not programs:
            raise FetchError(f"Debian {group.suite} no longer has {pattern}")
        write_launcher(folder / "bin" / command, root, programs[-1])
    for driver in root.glob("usr/lib/**/libigdrcl.so"):
        write_launcher(folder / "bin" / "with-intel-driver", root, None)
        (folder / "vendors").mkdir(exist_ok=True)
        (folder / "vendors" / "intel-gpu.icd").write_text(f"{driver}\n")
    (root / ".complete").touch()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "groups", nargs="*", metavar="GROUP", help=f"{', '.join(GROUPS)} or all (default: intel)"
    )
    parser.add_argument("--folder", type=Path, default=default_folder())
    parser.add_argument("--mirror", help="a Debian mirror (default: the one that apt uses)")
    parser.add_argument("--keyring", type=Path, default=KEYRING, help="Debian's archive keyring")
    parser.add_argument("--refresh", action="store_true", help="fetch again what is already there")
    args = parser.parse_args()
    names = list(GROUPS) if "all" in args.groups else args.groups or ["intel"]
    if unknown := [name for name in names if name not in GROUPS]:
        parser.error(f"unknown group {unknown[0]!r}; choose from {', '.join(GROUPS)} or all")
    folder = args.folder.resolve()
    try:
        for name in names:
            if (folder / name / ".complete").exists() and not args.refresh:
                print(f"{name}: already in {folder}", file=sys.stderr)
                continue
            if not (shutil.which("apt-get") and shutil.which("dpkg") and args.keyring.exists()):
                raise FetchError(f"this needs apt-get, dpkg and Debian's keyring ({args.keyring})")
            (folder / "bin").mkdir(parents=True, exist_ok=True)
            print(f"{name}: fetching from Debian {GROUPS[name].suite}", file=sys.stderr)
            fetch(name, folder, args.mirror or system_mirror(), args.keyring)
    except FetchError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
