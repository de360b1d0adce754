"""`xeschedule cache`."""

from __future__ import annotations

import argparse

from xeschedule import cache

EXAMPLES = """\
xeschedule cache
xeschedule cache --clear"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "XESCHEDULE_CACHE names another folder."
    parser.add_argument("--clear", action="store_true", help="delete every entry, and nothing else")


def main(args: argparse.Namespace) -> int:
    sizes = [status.st_size for status in cache.entries().values()]
    held = f"{len(sizes)} {'entry' if len(sizes) == 1 else 'entries'}, {sum(sizes) / 2**20:.1f} MiB"
    if args.clear:
        cache.clear()
        print(f"{cache.folder()}: deleted {held}")
    else:
        print(f"{cache.folder()}: {held} of at most {cache.LIMIT // 2**20} MiB")
    return 0
