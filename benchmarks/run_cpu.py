"""Time and peak memory of `xeschedule run` on the CPU device, each in a fresh process.

python benchmarks/run_cpu.py           # 4096^3, which must take under 20 s and 2 GB
python benchmarks/run_cpu.py --large   # also other large problems, which must be correct
"""

import argparse
import json
import os
import subprocess
import sys
import time

MAIN = "--sizes 4096 4096 4096"
LIMIT_SECONDS, LIMIT_GB = 20, 2
LARGE = (
    "--sizes 1 4096 4096 --dtype bf16 --transpose-b",
    "--sizes 8 14336 4096 --dtype bf16 --transpose-b",
    "--sizes 77 3072 768 --bias --activation gelu",
    "--sizes 1024 50257 768",
    "--sizes 4096 128 4096 --batch 32",
    "--sizes 32768 32768 32",
)


def measure(flags: str) -> tuple[bool, float, float]:
    command = [sys.executable, "-m", "xeschedule", "run", "--device", "cpu", "--json"]
    start = time.perf_counter()
    with subprocess.Popen([*command, *flags.split()], stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
    seconds, gigabytes = time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9
    result = json.loads(output or '{"correct": false, "checked": "-"}')
    print(
        f"{flags:<50} {seconds:6.1f} {usage.ru_utime + usage.ru_stime:6.1f} {gigabytes:5.2f}  "
        f"{result['checked']:<7} {'correct' if result['correct'] else 'FAILED'}",
        flush=True,
    )
    return result["correct"], seconds, gigabytes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--large", action="store_true", help="takes 6 GB of memory")
    args = parser.parse_args()
    print(f"{'problem':<50} {'wall s':>6} {'CPU s':>6} {'GB':>5}  checked")
    correct, seconds, gigabytes = measure(MAIN)
    others = [measure(flags)[0] for flags in LARGE] if args.large else []
    met = seconds < LIMIT_SECONDS and gigabytes < LIMIT_GB
    print(f"4096^3 under {LIMIT_SECONDS} s and {LIMIT_GB} GB: {'met' if met else 'MISSED'}")
    return 0 if met and correct and all(others) else 1


if __name__ == "__main__":
    sys.exit(main())
