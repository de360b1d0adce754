"""How `xeschedule compile` scales with a module's depth and with its weights, from an empty cache.

Time and memory must grow no faster than the number of layers, a chain of 200 equal matmuls must
take under three times as long as one, and peak memory must stay within four times the weights.
Exits 1 if any is missed. Needs about 2 GB of space for temporary files.
"""

import argparse
import itertools
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

ROWS = 64
CHUNK = 2**20  # elements
NOISE = 0.15  # of a figure
LLAMA = Path(__file__).parent.parent / "tests" / "cases" / "transformers" / "llama.mlir"
VALUE = re.compile(r"%\w+")


def llama(layers):
    """torch-mlir's export of two layers, with the second repeated on weights of its own."""
    text = LLAMA.read_text()
    # The export calls that layer's input %132 and its output %198.
    start, end = text.index("    %133 = "), text.index("    %199 = ")
    used = set(VALUE.findall(text[start:end]))
    weights = re.findall(r"    (%\w+)( = arith.constant dense_resource.*\n)", text)
    layer = "".join(name + rest for name, rest in weights if name in used) + text[start:end]
    own = set(re.findall(r"(%\w+)(?::\d)? = ", layer))

    def renamed(part, names):
        return VALUE.sub(lambda found: names.get(found[0], found[0]), part)

    pieces, last = [text[:end]], "%198"
    for number in range(layers - 2):
        names = {name: f"%layer{number}_{name[1:]}" for name in own}
        pieces.append(renamed(layer, names | {"%132": last}))
        last = names["%198"]
    return "".join([*pieces, renamed(text[end:], {"%198": last})])


def chain(count):
    t = "tensor<512x512xf16>"
    steps = "".join(
        f"  %x{i + 1} = linalg.matmul ins(%x{i}, %w : {t}, {t}) outs(%zero : {t}) -> {t}\n"
        for i in range(count)
    )
    head = f"func.func @main(%x0: {t}, %w: {t}) -> {t} {{\n"
    return f"{head}  %zero = arith.constant dense<0.0> : {t}\n{steps}  return %x{count} : {t}\n}}\n"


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
        command = [sys.executable, "-m", "xeschedule", "compile", path, "-o", f"{folder}/out"]
        environment = os.environ | {"XESCHEDULE_CACHE": f"{folder}/cache"}
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit("compile failed")
        return usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss * 1024


def depth_is_linear(path):
    """The second step adds twice the layers that the first does, and so may cost twice as much."""
    print("Llama, layers  CPU s  peak MB")
    figures = []
    for layers in (3, 12, 30):
        path.write_text(llama(layers))
        cpu, _, peak = compile_module(path)
        figures.append((cpu, peak))
        print(f"{layers:13}  {cpu:5.1f}  {peak / 1e6:7.0f}", flush=True)
    return all(
        large - middle <= 2 * (middle - small) + NOISE * large
        for small, middle, large in zip(*figures, strict=True)
    )


def equal_kernels_are_shared(path):
    print("\nequal matmuls  CPU s")
    seconds = []
    for count in (1, 200):
        path.write_text(chain(count))
        seconds.append(min(compile_module(path)[0] for _ in range(3)))
        print(f"{count:13}  {seconds[-1]:5.1f}", flush=True)
    return seconds[1] < 3 * seconds[0]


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
        targets = {
            "depth": depth_is_linear(path),
            "equal kernels": equal_kernels_are_shared(path),
            "weights": memory_is_bounded(path, args.megabytes),
        }
    print(
        "\n" + ", ".join(f"{name}: {'met' if met else 'MISSED'}" for name, met in targets.items())
    )
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
