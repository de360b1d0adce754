"""Time `--help`, and the way from a payload to SPIR-V in a warm process.

python benchmarks/compile_time.py
"""

import statistics
import subprocess
import sys
import time

import xeschedule as xs

TILES = {"auto_wg_d0": 256, "auto_wg_d1": 256, "auto_sg_d0": 64, "auto_sg_d1": 32, "auto_k": 32}
NOISE = 1.1


def median_seconds(*works, repeats=9):
    """The works take turns, so that a busy moment slows them all alike."""
    times = [[] for _ in works]
    for _ in range(repeats + 1):
        for work, samples in zip(works, times, strict=True):
            start = time.perf_counter()
            work()
            samples.append(time.perf_counter() - start)
    return [statistics.median(samples[1:]) for samples in times]


def main():
    command = [sys.executable, "-m", "xeschedule", "--help"]
    (help_time,) = median_seconds(lambda: subprocess.run(command, capture_output=True, check=True))
    small, large = median_seconds(
        *(
            lambda n=size: xs.compile(xs.Matmul(n, n, n, bias=True, activation="relu"), TILES)
            for size in (1024, 32768)
        )
    )
    checks = {
        f"--help: {help_time:.3f} s (under 0.3)": help_time < 0.3,
        f"payload to SPIR-V at 1024³: {small:.3f} s (under 0.5)": small < 0.5,
        f"at 32768³: {large:.3f} s (no slower, to within 10% of noise)": large <= small * NOISE,
    }
    for text, met in checks.items():
        print(f"{'met   ' if met else 'MISSED'} {text}")
    return int(not all(checks.values()))


if __name__ == "__main__":
    sys.exit(main())
