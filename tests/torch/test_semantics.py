"""A compiled function keeps PyTorch's rules, whatever is done with its tensors."""

import copy
import io
import logging

import pytest
import torch
from torch import nn
from torch._dynamo.exc import BackendCompilerFailed

import xeschedule.torch
from xeschedule.errors import InputError
from xeschedule.torch import stats, to_device


def compiled(function, dynamic=None, **options):
    options = {"fallback": False, "device": "cpu", **options}
    return torch.compile(function, backend="xeschedule", dynamic=dynamic, options=options)


def assert_same(got, want):
    torch.testing.assert_close(got, want, check_stride=True)


def test_an_op_without_a_kernel_runs_in_pytorch_and_is_listed_once(caplog):
    def f(x):
        y = x.t() * 2
        return torch.sort(y).values + y, torch.sort(x).indices

    x, before = torch.randn(5, 7), stats().launches
    with caplog.at_level(logging.WARNING, "xeschedule"):
        assert_same(compiled(f, fallback=True)(x), f(x))
    assert stats().launches == before + 2
    (line,) = [line for line in stats().fallbacks if "sort" in line]
    assert line == "aten.sort.default: no kernel computes it"
    assert caplog.text.count(line) == 1
    torch._dynamo.reset()
    with pytest.raises(BackendCompilerFailed, match=r"sort.default: no kernel[\s\S]*leave out"):
        compiled(f)(x)


def test_sizes_that_depend_on_the_data_are_left_to_pytorch():
    def f(x):
        return (x * 2)[x > 0].exp().sum() + x

    x = torch.randn(9)
    whole = torch.compile(f, backend="xeschedule", fullgraph=True, options={"device": "cpu"})
    assert_same(whole(x), f(x))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"options": {"parms": "x"}}, "did you mean params"),
        ({"options": {"fallback": "no"}}, "must be True or False"),
        ({"options": {"params": "absent.yaml"}}, "absent.yaml"),
        ({"mode": "max-autotune"}, "Inductor"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(BackendCompilerFailed, match=message):
        torch.compile(lambda x: x + 1, backend="xeschedule", **settings)(torch.ones(2))


def test_gradients_are_right():
    model = to_device(nn.Sequential(nn.Linear(8, 6), nn.Tanh()), "cpu")
    x = torch.randn(3, 8, requires_grad=True)
    wanted = [x, *model.parameters()]
    got, want = (torch.autograd.grad(f(x).sum(), wanted) for f in (compiled(model), model))
    assert_same(got, want)


@pytest.mark.parametrize("is_resident", [False, True])
def test_arguments_are_mutated_in_place(is_resident):
    def f(x, y):
        old = x + y
        x[1:].mul_(y[1:])
        return old, x.t()

    whole, y = torch.randn(4, 9), torch.randn(4, 3)
    ours = to_device(whole.clone(), "cpu") if is_resident else whole.clone()
    got, want = compiled(f)(ours[:, 2:8:2], y), f(whole[:, 2:8:2], y)
    assert_same(ours, whole)
    assert_same(got[0], want[0])
    assert got[1].data_ptr() == ours[:, 2:].data_ptr()


def test_an_argument_that_is_passed_twice_and_mutated_is_seen_through_both():
    def f(x, y):
        x.add_(1)
        return y * 2

    ours, theirs = to_device(torch.arange(6.0), "cpu"), torch.arange(6.0)
    assert_same(compiled(f, fallback=True)(ours[:4], ours[2:]), f(theirs[:4], theirs[2:]))
    assert_same(ours, theirs)


def test_outputs_have_the_strides_and_the_aliases_of_eager_mode():
    def f(x):
        y = x.permute(2, 0, 1) + 1
        return y, y[1], x.permute(2, 0, 1) + 1, x.clone(), x[:, :0] * 2

    x = torch.randn(2, 3, 4)
    function = compiled(f)
    got, want = function(x), f(x)
    for results in (got, want):
        results[1].zero_()
    function(x + 1)
    assert_same(got[:4], want[:4])
    assert got[4].shape == (2, 0, 4)
    assert got[3].data_ptr() != x.data_ptr()


@pytest.mark.parametrize("is_resident", [False, True])
@torch.no_grad()
def test_a_weight_that_is_changed_by_any_route_is_seen(is_resident):
    model, x = nn.Linear(32, 32).half(), torch.randn(2, 32).half()
    function = compiled(to_device(model, "cpu") if is_resident else model)
    other = nn.Linear(32, 32).half()
    for change in (
        lambda: None,
        lambda: model.weight.data.mul_(2),
        lambda: model.load_state_dict(other.state_dict()),
        lambda: model.bias.numpy().fill(3),
        lambda: setattr(model.weight, "data", torch.ones_like(model.weight)),
        lambda: setattr(model, "bias", nn.Parameter(other.bias + 1)),
    ):
        change()
        torch.testing.assert_close(function(x), model(x), atol=4e-3, rtol=2e-3)


def test_weights_cross_once_stay_tied_and_can_be_saved():
    model = nn.Sequential(nn.Linear(8, 8, bias=False), nn.Linear(8, 8, bias=False))
    model[1].weight.data = model[0].weight.data.t()
    original, before = copy.deepcopy(model.state_dict()), stats().bytes_to_device
    assert to_device(to_device(model, "cpu"), "cpu") is model
    assert stats().bytes_to_device - before == 8 * 8 * 4
    assert model[1].weight.data_ptr() == model[0].weight.data_ptr()
    torch.save(model.state_dict(), file := io.BytesIO())
    file.seek(0)
    assert_same(torch.load(file), original)


def test_an_index_out_of_range_is_an_error():
    function, table = compiled(nn.functional.embedding), torch.randn(5, 4)
    assert_same(function(torch.tensor([4, 0]), table), table[[4, 0]])
    for wrong in (5, -1):
        with pytest.raises(InputError, match="out of range for a dimension of size 5"):
            function(torch.tensor([0, wrong]), table)


@torch.no_grad()
def test_batch_and_tokens_are_arguments_of_the_kernels():
    model = nn.Sequential(nn.LayerNorm(32), nn.Linear(32, 64), nn.GELU()).half()
    function = compiled(model, dynamic=True)
    with xeschedule.torch.record() as recording:
        for shape in ((2, 17), (3, 31), (5, 9), (4, 12)):
            x = torch.randn(*shape, 32).half()
            torch.testing.assert_close(function(x), model(x), atol=4e-3, rtol=4e-3)
    (graph,) = recording.graphs.values()
    assert graph.count == 4
    assert graph.program.dispatches[-1].spec.kind == "matmul"


def test_a_size_that_becomes_zero_or_large_gives_the_right_result():
    def f(x):
        return torch.cat([x[3:] * 2, x[:1]]).cumsum(0)

    function = compiled(f, dynamic=True)
    for length in (5, 3, 5000):
        assert_same(function(torch.arange(length)), f(torch.arange(length)))


@torch.no_grad()
def test_a_recording_is_shown_dumped_and_tuned(tmp_path):
    model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()).half()
    x = torch.randn(20, 64).half()
    with xeschedule.torch.record() as recording:
        compiled(model)(x)
    assert "2 kernels, 1 distinct" in str(recording)
    assert "20x64x64" in str(recording)

    files = recording.dump(tmp_path / "ir")
    assert [file.stem[2:] for file in files] == list(xeschedule.STAGES)
    assert "vector.contract" in (tmp_path / "ir/graph1/kernel1/2-vectorized.mlir").read_text()

    pins = {"auto_wg_d0": 8, "auto_wg_d1": 16, "auto_k": 16}
    recording.tune(tmp_path / "tuned.yaml", trials=2, params=pins)
    torch._dynamo.reset()
    with xeschedule.torch.record() as tuned:
        y = compiled(model, params=tmp_path / "tuned.yaml")(x[:17])
    torch.testing.assert_close(y, model(x[:17]), atol=2e-3, rtol=2e-3)
    (graph,) = tuned.graphs.values()
    assert pins.items() <= graph.build.kernels[0].params.items()


@pytest.mark.parametrize("is_resident", [False, True])
@pytest.mark.parametrize("width", [3, 40, 64])
def test_interleaved_views_are_both_changed_in_place(width, is_resident):
    def scale(q, k):
        q.mul_(2)
        k.mul_(3)

    fused = torch.ones(5, 3 * width)
    fused = to_device(fused) if is_resident else fused
    torch.compile(scale, backend="xeschedule", options={"fallback": False})(
        *fused.split(width, -1)[:2]
    )
    assert fused.tolist() == [[2] * width + [3] * width + [1] * width] * 5


def test_a_lazily_negated_tensor_is_read():
    x = torch.tensor([1 + 2j, 3 - 4j]).conj().imag
    assert torch.compile(lambda x: x * 2, backend="xeschedule")(x).tolist() == [-4, 8]


@pytest.mark.parametrize("batch", [(1, 2), (2,)])
def test_attention_is_one_kernel_when_every_size_may_change(batch):
    attend = torch.nn.functional.scaled_dot_product_attention
    options = {"fallback": False}
    ours = torch.compile(lambda *x: attend(*x), backend="xeschedule", dynamic=True, options=options)
    for tokens, size in ((20, 64), (37, 64), (37, 32)):
        operands, before = [torch.randn(*batch, tokens, size).half() for _ in "qkv"], stats()
        torch.testing.assert_close(ours(*operands), attend(*operands), atol=4e-3, rtol=4e-3)
        assert stats().launches - before.launches <= 2  # The second checks the lengths.
