"""Samples from PyTorch's own operator tests agree with eager mode, for each op in the table."""

import functools
import random

import pytest
import torch
from fx_graphs import simulated, traced
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_unflatten

from xeschedule.params.request import Request
from xeschedule.payloads.torch.table import LOWERINGS
from xeschedule.runtime.devices import select_device
from xeschedule.targets import DEFAULT_TARGET
from xeschedule.torch.calls import CompiledSegment

CASES = """
    abs acos acosh add addmm amax amin any arange argmax argmin asin asinh atan atan2 atanh baddbmm
    bitwise_and bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor bmm cat
    ceil clamp clamp_max clamp_min clone constant_pad_nd copysign cos cosh cumsum diagonal
    div.no_rounding_mode div.floor_rounding div.trunc_rounding eq erf erfc exp exp2 expand expm1
    flip floor fmax fmin fmod full full_like gather ge gt index_copy index_select isnan le log log10
    log1p log2 log_softmax logical_and logical_not logical_or logical_xor lt max.reduction_no_dim
    max.reduction_with_dim maximum mean min.reduction_no_dim min.reduction_with_dim minimum mm mul
    native_layer_norm ne neg nn.functional.avg_pool2d nn.functional.conv1d nn.functional.conv2d
    nn.functional.embedding nn.functional.gelu nn.functional.group_norm nn.functional.max_pool2d
    nn.functional.relu nn.functional.scaled_dot_product_attention permute pow prod reciprocal
    remainder repeat round rsqrt scalar_tensor select sigmoid sign sin sinh slice slice_scatter
    softmax split_with_sizes sqrt squeeze sub sum tan tanh half trunc unfold unsqueeze var var_mean
    view where
"""
aten, prims = torch.ops.aten, torch.ops.prims
INFOS = {info.full_name: info for info in op_db}
TYPES = (torch.float32, torch.bfloat16, torch.float16, torch.int64, torch.uint8, torch.bool)
TOLERANCES = {torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 2e-2}
SIMULATED = 3  # samples of each op, beside the one whose kernels are executed


def on_the_cpu(segment):
    return CompiledSegment(Request(), DEFAULT_TARGET, select_device("cpu"), None, segment)


def samples(name):
    """In a seeded order, and of each type in turn. Those with nothing to compute are left out."""
    info, order = INFOS[name], random.Random(name)
    types = [dtype for dtype in TYPES if dtype in info.supported_dtypes("cpu")]
    order.shuffle(types)
    for dtype in types * 8:
        sample = order.choice(list(info.sample_inputs("cpu", dtype)))
        leaves, structure = tree_flatten(((sample.input, *sample.args), sample.kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        if all(map(torch.numel, tensors)) and not sample.kwargs.get("dropout_p"):
            yield functools.partial(call, info, leaves, structure), tensors


def call(info, leaves, structure, *tensors):
    given = iter(tensors)
    leaves = [next(given) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
    args, kwargs = tree_unflatten(leaves, structure)
    return info(*args, **kwargs)


def check(function, tensors, runner):
    """Gives the ops of the graph, if all of them are in the table."""
    seen = {}
    want, got = function(*tensors), traced(function, runner, seen)(*tensors)
    types = [x.dtype for x in [*tensors, *tree_flatten(want)[0]]]
    tolerance = max((TOLERANCES.get(dtype, 0) for dtype in types), default=0)
    torch.testing.assert_close(got, want, rtol=tolerance, atol=tolerance, equal_nan=True)
    return set() if any(seen.values()) else set(seen)


@functools.cache
def reached_by(name, runner, count):
    reached = []
    for function, tensors in samples(name):
        reached += filter(None, [check(function, tensors, runner)])
        if len(reached) == count:
            return set().union(*reached)
    raise AssertionError(f"fewer than {count} samples of {name} need no fallback")


@pytest.mark.parametrize("name", CASES.split())
def test_kernels_agree_with_eager(name):
    assert reached_by(name, on_the_cpu, 1)


IOTA = {"start": 1, "step": 2, "dtype": torch.int64, "device": "cpu", "requires_grad": False}
# What OpInfo has no entry for.
OTHERS = {
    "_int_mm": lambda x: torch._int_mm(x.to(torch.int8), x.to(torch.int8)),
    "aliases": lambda x: aten._unsafe_view(aten.alias(x).detach() + 1, [16]),
    "index": lambda x: aten._unsafe_index(x, [torch.tensor([2, 0])]),
    "primitives": lambda x: prims.sum(x, [0]) + prims.var(x, [1], correction=1),
    "iota": lambda x: x + prims.convert_element_type(prims.iota(4, **IOTA), torch.float32),
    "strided": lambda x: torch.empty_strided((4, 4), (1, 4)).fill_(2) + x,
    "shifts": lambda x: (x.long() << 3) >> 1,
    "copy": lambda x: torch.zeros(4, 4, 4).copy_(x),
    "constant": lambda x: x * torch.tensor([1.0, 2.0, 3.0, 4.0]),
    "assertion": lambda x: torch._assert_async(x[0, 0] < 100, "too large") or x + 1,
    "empty": lambda x: torch.empty(4, 4).fill_(2) + torch.empty_like(x).zero_(),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_kernels_agree_with_eager(name):
    assert check(OTHERS[name], [torch.randn(4, 4) * 9], on_the_cpu)


def test_more_samples_agree_in_simulation_and_reach_the_whole_table():
    reached = set().union(*(reached_by(name, simulated, SIMULATED) for name in CASES.split()))
    reached.update(*(check(each, [torch.randn(4, 4)], simulated) for each in OTHERS.values()))
    assert LOWERINGS.keys() - reached - {op.rpartition(".")[0] for op in reached} == set()
