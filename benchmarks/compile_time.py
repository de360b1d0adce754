"""The compiler's own speed, as ratios of CPU time within one run.

python benchmarks/compile_time.py [--release CHECKOUT]

With a checkout of the first release, `emit --stop-at vectorized` is compared with that one's.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from mlir import ir

import xeschedule as xs
from xeschedule import cache

ROOT = Path(__file__).parent.parent
TILES = {"auto_wg_d0": 256, "auto_wg_d1": 256, "auto_sg_d0": 64, "auto_sg_d1": 32, "auto_k": 32}
NOISE = 1.1


def cpu_seconds():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def median_seconds(*works, repeats):
    """The works take turns, so that a busy moment slows them all alike. Each starts uncached."""
    times = [[] for _ in works]
    for _ in range(repeats + 1):
        for work, samples in zip(works, times, strict=True):
            cache.clear()
            start = cpu_seconds()
            work()
            samples.append(cpu_seconds() - start)
    return [statistics.median(samples[1:]) for samples in times]


def command(checkout, *words):
    """As an installed package runs: from bytecode, which the first run writes."""
    environment = os.environ | {
        "PYTHONPATH": str(checkout),
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(cache.folder() / "bytecode"),
    }
    words = [sys.executable, "-m", "xeschedule", *words]
    return lambda: subprocess.run(
        words, cwd=checkout, env=environment, capture_output=True, check=True
    )


def matmul(size):
    return lambda: xs.compile(xs.Matmul(size, size, size, bias=True, activation="relu"), TILES)


def chain(length):
    steps = "".join(
        f"%{n + 1} = linalg.matmul ins(%{n}, %w : !T, !T) outs(%c : !T) -> !T\n"
        for n in range(length)
    )
    text = f"""!T = tensor<512x512xf16>
    func.func @f(%0: !T, %w: !T, %c: !T) -> !T {{ {steps} return %{length} : !T }}"""
    return lambda: xs.compile(ir.Module.parse(text, ir.Context()))


def checks(release, repeats):
    (seconds,) = median_seconds(command(ROOT, "--help"), repeats=repeats)
    yield f"--help: {seconds:.3f} s (under 0.3)", seconds < 0.3
    if release:
        emits = (command(each, "emit", "--stop-at", "vectorized") for each in (ROOT, release))
        now, then = median_seconds(*emits, repeats=repeats)
        text = f"emit --stop-at vectorized: {now:.2f} s, {now / then:.2f} of the release's"
        yield f"{text} (under 0.5)", now < then / 2
    small, large, one, many = median_seconds(
        matmul(1024), matmul(32768), chain(1), chain(200), repeats=repeats
    )
    yield f"payload to SPIR-V at 1024³: {small:.3f} s (under 0.5)", small < 0.5
    yield f"at 32768³: {large:.3f} s (no slower, to within 10% of noise)", large <= small * NOISE
    yield f"200 equal matmuls: {many:.2f} s, {many / one:.1f} times one (under 3)", many < 3 * one


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--release", type=lambda name: Path(name).resolve(), metavar="CHECKOUT")
    parser.add_argument("--repeats", type=int, default=9)
    args, missed = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as os.environ["XESCHEDULE_CACHE"]:
        for text, met in checks(args.release, args.repeats):
            print(f"{'met   ' if met else 'MISSED'} {text}", flush=True)
            missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
