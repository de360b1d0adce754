"""Measure TFLOP/s on an Intel GPU for a standard list of shapes, beside PyTorch's matmul.

    python benchmarks/on_gpu.py [--trials N]

Both sides are timed by device events over queued launches, on random data, from a cold cache.
Each of our kernels is checked first.
"""

import argparse
import statistics
import sys

import xeschedule as xs
from xeschedule.runtime.devices import select_device
from xeschedule.verify.check import Checker
from xeschedule.verify.timing import time_kernels

# As PyTorch computes them: the result has the type of the inputs, and overwrites C.
SQUARE = {"out_dtype": "f16", "accumulate": False}
LINEAR = {"dtype": "bf16", "out_dtype": "bf16", "accumulate": False, "transpose_b": True}
SHAPES = [
    *(xs.Matmul(size, size, size, **SQUARE) for size in (1024, 2048, 4096, 8192)),
    xs.Matmul(8192, 4096, 1536, **LINEAR),
    *(xs.Matmul(tokens, 14336, 4096, **LINEAR) for tokens in (1, 8, 512, 4096)),
    xs.Matmul(77, 3072, 768, **LINEAR),
    xs.Matmul(4096, 128, 4096, batch=32, **SQUARE),
]
FLUSH_BYTES = 512 * 2**20


def our_tflops(problem, device, trials=0):
    target = device.target and device.target.name
    params = (
        xs.tune(problem, target=target, backend="gpu", trials=trials).best.params
        if trials
        else None
    )
    compiled = xs.compile(problem, params, target)
    checker = Checker(compiled.payload, device)
    if not (report := checker.check(compiled.build)).correct:
        raise xs.WrongResultError(f"{problem}: {report.message}")
    session = checker.session
    (timing,) = time_kernels(session, [session.load(compiled.build.kernels[0])])
    return problem.flops / timing.seconds / 1e12


def torch_tflops(problem, repeats=30):
    """None without a PyTorch that sees the GPU."""
    try:
        import torch
    except ImportError:
        return None
    if not (hasattr(torch, "xpu") and torch.xpu.is_available()):
        return None
    options = {
        "device": "xpu",
        "dtype": torch.float16 if problem.dtype == "f16" else torch.bfloat16,
    }
    batch = [problem.batch] if problem.batch else []
    a = torch.randn(*batch, problem.m, problem.k, **options)
    if problem.transpose_b:
        b = torch.randn(*batch, problem.n, problem.k, **options).mT
    else:
        b = torch.randn(*batch, problem.k, problem.n, **options)
    c, junk = a @ b, torch.randn(FLUSH_BYTES // 2, **options)
    events = [[torch.xpu.Event(enable_timing=True) for _ in "01"] for _ in range(2 * repeats)]
    for start, end in events:
        junk.sum()
        start.record()
        torch.matmul(a, b, out=c)
        end.record()
    torch.xpu.synchronize()
    warm = events[repeats:]
    return problem.flops / statistics.median(start.elapsed_time(end) for start, end in warm) / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=0, help="tune each shape first")
    trials = parser.parse_args().trials
    try:
        device = select_device("gpu")
        print(f"TFLOP/s on {device}, driver {device.driver_version}\n")
        print("| Problem | xeschedule, measured | PyTorch, measured |\n| --- | --- | --- |")
        for problem in SHAPES:
            ours, theirs = our_tflops(problem, device, trials), torch_tflops(problem)
            print(f"| {problem} | {ours:.1f} | {f'{theirs:.1f}' if theirs else '-'} |", flush=True)
    except xs.XeScheduleError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_status
    return 0


if __name__ == "__main__":
    sys.exit(main())
