"""Call one segment of a graph. It is compiled when its sizes first enter a new range."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import torch
from tqdm.auto import tqdm

from xeschedule.codegen.build import Build
from xeschedule.codegen.compiler import build_program
from xeschedule.driver.configure import choose_for_program
from xeschedule.driver.loading import with_precision
from xeschedule.kinds.registry import KINDS
from xeschedule.params.ranges import range_of, varying_sizes
from xeschedule.params.record import Params
from xeschedule.params.request import Request
from xeschedule.payloads.partition import partition
from xeschedule.payloads.torch.reader import traced
from xeschedule.payloads.torch.segments import Segment
from xeschedule.payloads.torch.sizes import Values, symbols_for, value_of
from xeschedule.program.buffers import Buffer
from xeschedule.program.indices import Symbol
from xeschedule.program.program import Program
from xeschedule.runtime.devices import Device
from xeschedule.runtime.resident import upload
from xeschedule.runtime.runner import Runner
from xeschedule.runtime.sizes import Sizes
from xeschedule.targets import BASE_ALIGNMENT, Target
from xeschedule.torch.memory import bytes_of, is_resident, tensor_of, write_back
from xeschedule.torch.recording import note_call


@dataclass
class _Variant:
    """The segment's program for one choice of symbols, and its builds."""

    program: Program
    orders: list[list[int]]  # of each result's dimensions in memory
    by_ranges: dict[object, tuple[Build, Runner]] = field(default_factory=dict)
    by_params: dict[tuple[Params, ...], tuple[Build, Runner]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._varying = {size for each in self.program.dispatches for size in varying_sizes(each)}
        self._sizes = Sizes(self._varying)

    def ranges(self, sizes: Mapping[Symbol, int]) -> object:
        """All that the choice of parameters depends on."""
        return tuple(map(range_of, self._sizes.shape(self._varying, self._sizes.values(sizes))))


@dataclass(eq=False)
class CompiledSegment:
    request: Request
    target: Target
    device: Device
    precision: str | None
    segment: Segment
    _variants: dict[tuple[Symbol, ...], _Variant] = field(default_factory=dict)

    def __call__(self, values: Values, *tensors: torch.Tensor) -> list[torch.Tensor]:
        symbols = symbols_for(values)
        if (key := tuple(symbols.values())) not in self._variants:
            graph, orders = self.segment.read(symbols)
            program = with_precision(partition(graph, KINDS), self.precision)
            self._variants[key] = _Variant(program, orders)
        variant, sizes = self._variants[key], dict(zip(key, values.values(), strict=True))
        if (ranges := variant.ranges(sizes)) not in variant.by_ranges:
            variant.by_ranges[ranges] = self._build(variant, sizes)
        build, runner = variant.by_ranges[ranges]
        note_call(variant.program, build, sizes)

        addresses, held, copies = {}, [], []
        for node, given, buffer in zip(
            self.segment.inputs, tensors, build.program.buffers.values(), strict=False
        ):
            held.append(tensor := _laid_out(given.resolve_neg(), buffer, traced(node), values))
            # The runner would move an unaligned view whole, with the other views in its gaps.
            has_gaps = buffer.strides is not None and buffer.access != "read"
            is_awkward = has_gaps and tensor.data_ptr() % BASE_ALIGNMENT
            if is_resident(tensor, self.device) and not is_awkward:
                addresses[buffer.name] = tensor.data_ptr()
            else:
                copies.append((buffer, tensor, array := upload(bytes_of(tensor), self.device)))
                addresses[buffer.name] = array.memory.address
        try:
            results = runner(addresses, sizes)
        finally:
            runner.heap.wait()  # PyTorch may touch any of the tensors as soon as this returns.
        for buffer, tensor, array in copies:
            if buffer.access != "read":
                write_back(tensor, array)
        outputs = enumerate(zip(self.segment.outputs, variant.orders, strict=True))
        return [
            tensor_of(results[f"result{n}"], traced(x).dtype, order) for n, (x, order) in outputs
        ]

    def _build(self, variant: _Variant, sizes: Mapping[Symbol, int]) -> tuple[Build, Runner]:
        program, target = variant.program, self.target
        params = tuple(
            choose_for_program(program, target, self.request, values=sizes, partial=True)
        )
        if params not in variant.by_params:
            with _progress("compiling") as progress:
                build = build_program(program, params, target, progress)
            with _progress("building for the device") as progress:
                variant.by_params[params] = build, Runner(self.device, build, progress)
        return variant.by_params[params]


def _laid_out(
    tensor: torch.Tensor, buffer: Buffer, like: torch.Tensor, values: Values
) -> torch.Tensor:
    """An op that ran in PyTorch may have given other strides than its trace did."""
    if buffer.strides is None:
        return tensor.contiguous()
    strides = [value_of(stride, values) for stride in like.stride()]
    steps = zip(tensor.shape, tensor.stride(), strides, strict=True)
    if all(size == 1 or given == wanted for size, given, wanted in steps):
        return tensor
    return torch.empty_strided(tensor.shape, strides, dtype=tensor.dtype).copy_(tensor)


@contextlib.contextmanager
def _progress(what: str) -> Iterator[Callable[[int, int], None]]:
    with tqdm(desc=f"xeschedule: {what}", unit=" kernels", leave=False, delay=1) as bar:

        def update(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield update
