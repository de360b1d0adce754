"""`xeschedule run`: compile, execute, compare with NumPy, and time on a GPU."""

from __future__ import annotations

import argparse
import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from xeschedule.cli.options import (
    add_problem_options,
    inputs_of,
    notice,
    payload_of,
    request_of,
)
from xeschedule.errors import InputError, WrongResultError
from xeschedule.outputs import check_outputs
from xeschedule.targets import Target, get_target

if TYPE_CHECKING:
    from xeschedule.codegen.build import Build
    from xeschedule.params.record import Params
    from xeschedule.program.dtypes import Array
    from xeschedule.program.program import Program
    from xeschedule.runtime.devices import Device
    from xeschedule.verify.check import Report

EXAMPLES = """\
xeschedule run --op attention --sizes 512 512 64 --heads 8 --causal
xeschedule run model.mlir --inputs in.npz --output out.npz"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_problem_options(parser)
    parser.add_argument("--device", choices=("gpu", "cpu"), help="default: a GPU if there is one")
    parser.add_argument(
        "--inputs", type=Path, metavar="IN.npz", help="arrays by buffer name (default: random)"
    )
    parser.add_argument(
        "--output", type=Path, metavar="OUT.npz", help="run every workgroup, and save the outputs"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of the random data")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def main(args: argparse.Namespace) -> int:
    from xeschedule.driver.configure import choose_for_program

    # All that the user can have got wrong is checked before a device or a compiler is loaded.
    request, payload, target = request_of(args), payload_of(args), get_target(args.target)
    program = payload.program
    params = choose_for_program(program, target, request)
    if args.seed < 0:
        raise InputError(f"--seed must be 0 or more, not {args.seed}")
    check_outputs({"--output": args.output}, inputs_of(args))
    inputs = _read_inputs(args.inputs, program) if args.inputs else None

    from xeschedule.codegen.compiler import build_program
    from xeschedule.runtime.arrays import write_npz
    from xeschedule.runtime.devices import select_device
    from xeschedule.verify.check import Checker
    from xeschedule.verify.sampling import slow_run_notice
    from xeschedule.verify.timing import time_kernels

    device = select_device(args.device, target)
    if device.target and not device.is_a(target) and args.target is None:
        target = get_target(device.target)
        params = choose_for_program(program, target, request)
    if mismatch := _mismatch(device, target):
        notice(mismatch)
    checker = Checker(payload, device, inputs, args.seed)
    build = build_program(program, params, target)
    session = checker.session_for(build)

    if args.output and device.kind == "cpu" and (slow := slow_run_notice(build.kernels)):
        notice(slow)
    report = checker.check(build, whole=args.output is not None)
    if args.output:
        write_npz(args.output, session.download(program.outputs))
    seconds = None
    if report.correct and device.kind == "gpu":
        timings = time_kernels(session, [session.load(each) for each in build.launches])
        seconds = sum(timing.seconds for timing in timings)

    _print_result(build, device, report, seconds, args.json)
    if not report.correct:
        raise WrongResultError(report.message)
    return 0


def _read_inputs(path: Path, program: Program) -> dict[str, Array]:
    from xeschedule.runtime.arrays import match_inputs, read_npz

    arrays = read_npz(path)
    inputs = match_inputs(program, arrays, notice)
    for name in sorted(arrays.keys() - inputs.keys()):
        notice(f"{name} in {path} is not used: it is only an output")
    return inputs


def _mismatch(device: Device, target: Target) -> str | None:
    if device.kind == "cpu" or device.is_a(target):
        return None
    if device.target:
        return f"the GPU is a {device.target.name}, but the kernel is made for {target.name}"
    pci_id = f" (PCI id {device.pci_id:04X})" if device.pci_id else ""
    return (
        f"{device.name}{pci_id} is not a known target, so the kernel is made for {target.name}; "
        "--target picks another"
    )


def _tiles(params: Params) -> str:
    if {"auto_wg_d0", "auto_wg_d1", "auto_sg_d0", "auto_sg_d1", "auto_k"} <= params.keys():
        p = params
        return f"workgroup {p.wg_d0}x{p.wg_d1}, subgroup {p.sg_d0}x{p.sg_d1}, k {p.k}"
    return ", ".join(f"{key.removeprefix('auto_')} {value}" for key, value in params.items())


def _print_result(
    build: Build, device: Device, report: Report, seconds: float | None, as_json: bool
) -> None:
    from xeschedule.kinds.registry import kind_of

    specs = [kernel.dispatch.spec for kernel in build.kernels]
    tflops = sum(spec.flops for spec in specs) / seconds / 1e12 if seconds else None
    gbps = sum(spec.bytes_moved for spec in specs) / seconds / 1e9 if seconds else None
    if as_json:
        result = {
            "format": 1,
            "correct": report.correct,
            "device": device.kind,
            "device_name": device.name,
            "target": build.target.name,
            "checked": report.checked,
            "message": report.message,
            "max_error": report.max_error,
            "seconds": seconds,
            "tflops": tflops,
            "gbps": gbps,
            "kernels": [
                {
                    "problem": kind_of(spec).describe(spec),
                    "kind": spec.kind,
                    "params": dict(kernel.params),
                }
                for spec, kernel in zip(specs, build.kernels, strict=True)
            ],
        }
        print(json.dumps(result, indent=2))
        return
    for (spec, params), count in Counter(
        zip(specs, (k.params for k in build.kernels), strict=True)
    ).items():
        times = f" ({count} times)" if count > 1 else ""
        print(f"problem  {kind_of(spec).describe(spec)}{times}")
        print(f"tiles    {_tiles(params)}")
    print(f"device   {device}, running the kernel for {build.target.name}")
    print(f"result   {f'correct: {report.message}' if report.correct else 'WRONG'}")
    if seconds and tflops is not None and gbps is not None:
        is_memory_bound = gbps / build.target.bandwidth_gbs > tflops / build.target.peak_tflops
        speed = f"{gbps:.1f} GB/s" if is_memory_bound else f"{tflops:.2f} TFLOP/s"
        print(f"time     {seconds * 1e6:.1f} us, {speed} (measured, cold cache)")
    elif report.correct:
        print("time     not measured: that takes a GPU")
