"""How `xeschedule compile` scales with a module's depth and with its weights.

Time must grow no faster than the number of layers, and peak memory must stay within four times
the weights. Exits 1 if either is missed. Needs about 2 GB of space for temporary files.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

ROWS = 64
CHUNK = 2**20  # elements


def write_digits(file, count, random):
    for start in range(0, count, CHUNK):
        values = random.standard_normal(min(CHUNK, count - start), np.float32) / 50
        file.write(values.astype(np.float16).tobytes().hex())


def write_mlp(path, widths, form="dense_resource"):
    """Linear layers with ReLU and embedded weights, stored N×K as PyTorch's are."""
    random = np.random.default_rng(0)
    layers = list(enumerate(itertools.pairwise(widths)))
    with path.open("w") as file:
        first, last = (f"tensor<{ROWS}x{width}xf16>" for width in (widths[0], widths[-1]))
        file.write(f"func.func @main(%x0: {first}) -> {last} {{\n")
        for i, (k, n) in layers:
            x, y, total = (f"tensor<{ROWS}x{t}>" for t in (f"{k}xf16", f"{n}xf16", f"{n}xf32"))
            w, t = f"tensor<{n}x{k}xf16>", f"tensor<{k}x{n}xf16>"
            if form == "dense":
                file.write(f'  %w{i} = arith.constant dense<"0x')
                write_digits(file, n * k, random)
                file.write(f'"> : {w}\n')
            else:
                file.write(f"  %w{i} = arith.constant dense_resource<w{i}> : {w}\n")
            file.write(
                f"  %e{i} = tensor.empty() : {t}\n"
                f"  %t{i} = linalg.transpose ins(%w{i} : {w}) outs(%e{i} : {t})"
                " permutation = [1, 0]\n"
                f"  %z{i} = arith.constant dense<0.0> : {total}\n"
                f"  %s{i} = linalg.matmul ins(%x{i}, %t{i} : {x}, {t}) outs(%z{i} : {total})"
                f" -> {total}\n"
                f"  %r{i} = arith.maximumf %s{i}, %z{i} : {total}\n"
                f"  %x{i + 1} = arith.truncf %r{i} : {total} to {y}\n"
            )
        file.write(f"  return %x{len(layers)} : {last}\n}}\n")
        if form == "dense_resource":
            file.write("{-#\n  dialect_resources: {\n    builtin: {")
            for i, (k, n) in layers:
                file.write(f'{"," * (i > 0)}\n      w{i}: "0x02000000')
                write_digits(file, n * k, random)
                file.write('"')
            file.write("\n    }\n  }\n#-}\n")


def compile_module(path):
    """CPU seconds, wall seconds and peak resident bytes of the command and its children."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        command = [sys.executable, "-m", "xeschedule", "compile", path, "-o", folder]
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit("compile failed")
        return usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss * 1024


def depth_is_linear(path):
    print("layers  CPU s  wall s  CPU s a layer")
    rates = []
    for count in (3, 10, 30):
        write_mlp(path, [512 + 32 * i for i in range(count + 1)])  # no two layers are alike
        cpu, wall, _ = compile_module(path)
        rates.append(cpu / count)
        print(f"{count:6}  {cpu:5.1f}  {wall:6.1f}  {rates[-1]:13.2f}", flush=True)
    return rates[-1] <= rates[0]


def memory_is_bounded(path, megabytes):
    print("\nweights                        MB  peak MB  ratio  wall s")
    ratios = []
    for form, count in (("dense_resource", 8), ("dense_resource", 1), ("dense", 1)):
        # An odd width, so that the weights have to be padded as well.
        width = int((megabytes * 1e6 / 2 / count) ** 0.5) | 1
        write_mlp(path, [width] * (count + 1), form)
        _, wall, peak = compile_module(path)
        size = 2 * count * width**2
        ratios.append(peak / size)
        figures = f"{size / 1e6:5.0f}  {peak / 1e6:7.0f}  {ratios[-1]:5.1f}  {wall:6.1f}"
        print(f"{f'{count} x {form}':27} {figures}", flush=True)
    return max(ratios) <= 4


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=500, help="of weights (default: 500)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "mlp.mlir"
        targets = {"time": depth_is_linear(path), "memory": memory_is_bounded(path, args.megabytes)}
    print(
        "\n" + ", ".join(f"{name}: {'met' if met else 'MISSED'}" for name, met in targets.items())
    )
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
