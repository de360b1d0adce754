"""Using the schedule from a Python pipeline."""

import re
from dataclasses import replace

import numpy as np
import pytest
from matmuls import assert_correct, assert_matches, compiled, cpu_session, random_inputs, tiles
from mlir import ir
from mlir.dialects import llvm, transform
from support import CASES

import xeschedule as xs
from xeschedule.codegen.spirv import serialize
from xeschedule.kinds.matmul.builders import program_of
from xeschedule.mlir_support import find

PARAMS = tiles(64, 32, 32, 16, 32)
RELU = xs.Matmul(128, 96, 64, activation="relu")


@pytest.fixture
def context():
    with ir.Context() as context, ir.Location.unknown():
        yield context


def two_functions(style):
    return ir.Module.parse((CASES / f"two_functions_on_{style}.mlir").read_text())


def function_text(module, name):
    return str(ir.SymbolTable(module.operation)[name])


def assert_final_module_is_correct(module, problem):
    spirv = serialize(find(module, "gpu.module")[0])
    assert_correct(problem, replace(compiled(problem, PARAMS).launch, spirv=spirv))


def test_every_public_name_exists():
    assert all(hasattr(xs, name) for name in xs.__all__)
    assert not hasattr(xs, "lowerr")


def test_a_schedule_needs_no_sizes_and_is_in_the_callers_context(context):
    schedule = xs.get_schedule_module(has_relu=True, params=PARAMS)
    assert schedule.context is context
    assert "transform.with_named_sequence" in schedule.operation.attributes
    assert schedule.body.operations[0].attributes["sym_name"].value == "__transform_main"
    for problem in (RELU, replace(RELU, m=64, n=32, k=32)):
        assert_final_module_is_correct(
            xs.apply_schedule(schedule, xs.build_payload(problem)), problem
        )


def test_a_schedule_needs_no_context_either():
    schedule = xs.get_schedule_module(True, True, "xegpu-wg", PARAMS)
    lowered = xs.apply_schedule(schedule, xs.build_payload(replace(RELU, bias=True)))
    assert "xegpu.dpas" in str(lowered)


def test_a_schedule_finds_the_one_function_with_a_matmul(context):
    module = two_functions("memrefs")
    ir.SymbolTable(module.operation)["first"].erase()
    lowered = xs.apply_schedule(xs.get_schedule_module(True, True, "xegpu-wg", PARAMS), module)
    assert "gpu.launch_func" in function_text(lowered, "second")
    for name in ("benchmark", "unrelated"):
        assert function_text(lowered, name) == function_text(module, name)


@pytest.mark.parametrize("sizes", [(32, 96, 64), (100, 96, 64), (128, 96, 48)])
def test_a_schedule_stops_at_sizes_that_its_tiles_do_not_divide(context, sizes):
    payload = xs.build_payload(xs.Matmul(*sizes))
    before = str(payload)
    with pytest.raises(xs.CompileError, match="that 64x32x32 divides") as caught:
        xs.apply_schedule(xs.get_schedule_module(params=PARAMS), payload)
    assert str(payload) == before
    caught.value.ir_path.unlink()


@pytest.mark.parametrize("style", ["memrefs", "tensors"])
def test_a_schedule_without_a_payload_finds_out_the_signature(context, style):
    other = "func.func @other(%x: tensor<4xf32>) -> tensor<4xf32> { return %x : tensor<4xf32> }"
    module = ir.Module.parse((CASES / f"two_functions_on_{style}.mlir").read_text() + other)
    schedule = xs.get_schedule_module(stop_at_stage="xegpu-wg", params=PARAMS, function="first")
    lowered = xs.apply_schedule(schedule, module)
    assert "xegpu.dpas" in function_text(lowered, "first_kernel")
    assert ("tensor" in function_text(lowered, "other")) == (style == "memrefs")


def test_a_schedule_stops_when_work_would_stay_on_the_host(context):
    text = str(xs.build_payload(replace(RELU, activation=None)))
    copy = "%t = tensor.empty() : tensor<128x64xf16>\n%u = linalg.copy ins(%0 : tensor<128x64xf16>)"
    copy += " outs(%t : tensor<128x64xf16>) -> tensor<128x64xf16>\n%v = linalg.round"
    copy += " ins(%u : tensor<128x64xf16>) outs(%t : tensor<128x64xf16>) -> tensor<128x64xf16>\n"
    text = re.sub(r"(%\d+ = linalg.matmul.*?ins\()%0", copy + r"\1%v", text)
    with pytest.raises(xs.CompileError, match="one matmul and its epilogue"):
        xs.apply_schedule(xs.get_schedule_module(params=PARAMS), ir.Module.parse(text))


def test_a_function_in_a_nested_module_is_refused(context):
    module = ir.Module.parse(
        "module { module @inner {" + (CASES / "two_functions_on_tensors.mlir").read_text() + "} }"
    )
    with pytest.raises(xs.UnsupportedError, match="nested"):
        xs.lower(module, function="first")


def test_a_bias_beyond_xegpu_wg_points_to_lower():
    with pytest.raises(xs.UnsupportedError, match=r"xs\.lower"):
        xs.get_schedule_module(has_bias=True)


def test_the_two_halves_join_in_the_callers_sequence(context):
    schedule, own = xs.Schedule(params=PARAMS), ir.Module.create()
    own.operation.attributes["transform.with_named_sequence"] = ir.UnitAttr.get()
    with ir.InsertionPoint(own.body):
        readonly = [{"transform.readonly": ir.UnitAttr.get()}]
        main = transform.NamedSequenceOp("mine", [transform.any_op_t()], [], arg_attrs=readonly)
    with ir.InsertionPoint(main.body):
        handle = schedule.to_workgroup_level(main.bodyTarget)
        transform.annotate(handle, "mine.was_here")
        schedule.from_workgroup_level(handle)
        transform.YieldOp()
    lowered = xs.apply_schedule(own, xs.build_payload(RELU))
    assert "mine.was_here" in lowered.operation.attributes
    assert_final_module_is_correct(lowered, RELU)


def test_a_hook_changes_the_kernel(context):
    def drop_the_relu(module):
        (relu,) = find(module, "arith.maximumf")
        relu.result.replace_all_uses_with(relu.operands[0])

    problem = replace(RELU, m=77, bias=True)
    lowered = xs.lower(xs.build_payload(problem), PARAMS, hooks={"vectorized": drop_the_relu})
    assert lowered.context is context
    assert_final_module_is_correct(lowered, replace(problem, activation=None))


@pytest.mark.parametrize("style", ["memrefs", "tensors"])
@pytest.mark.parametrize("stage", ["tiled", "xegpu-wg", "final"])
def test_lower_changes_only_the_named_function_of_a_copy(context, style, stage):
    module = two_functions(style)
    before = str(module)
    lowered = xs.lower(module, stop_at=stage, function="second", binary=stage == "final")
    assert str(module) == before
    assert lowered.operation.verify()
    assert function_text(lowered, "second") != function_text(module, "second")
    for name in ("first",) if stage == "final" else ("first", "unrelated"):
        assert function_text(lowered, name) == function_text(module, name)


def test_the_final_module_translates_with_every_function_in_it(context):
    module = two_functions("memrefs")
    for name in ("second", "first"):  # Each payload is lowered in its turn.
        module = xs.lower(module, function=name, binary=True)
    host = llvm.translate_module_to_llvmir(module.operation)
    assert all(f"define void @{name}(" in host for name in ("first", "benchmark", "unrelated"))


def test_a_function_that_is_called_keeps_its_signature(context):
    a, b, c = "tensor<128x64xf16>", "tensor<64x96xf16>", "tensor<128x96xf32>"
    caller = f"""func.func @caller(%a: {a}, %b: {b}, %c: {c}) {{
      %r = call @second(%a, %b, %c) : ({a}, {b}, {c}) -> {c}
      return
    }}"""
    module = ir.Module.parse((CASES / "two_functions_on_tensors.mlir").read_text() + caller)
    lowered = xs.lower(module, stop_at="xevm", function="second")
    assert lowered.operation.verify()
    assert function_text(lowered, "caller") == function_text(module, "caller")
    with pytest.raises(xs.UnsupportedError, match="stop at xevm"):
        xs.lower(module, function="second")


def test_a_chain_with_weights_becomes_host_code_that_launches_binaries():
    path = CASES / "pytorch" / "sequential_with_weights.mlir"
    module = xs.lower(path, binary=True)
    text, host = str(module), llvm.translate_module_to_llvmir(module.operation)
    assert host.count("call void @mgpuLaunchKernel") == 2
    assert text.count("gpu.binary") == text.count("gpu.launch_func") == 2
    assert text.count("llvm.call @mgpuMemcpy") == 4
    weights = re.compile(r'"0x[0-9A-F]{8}([0-9A-F]+)"')
    assert sorted(weights.findall(text)) == sorted(weights.findall(path.read_text()))


def test_a_kernel_is_callable_and_can_be_saved(tmp_path):
    problem = xs.Matmul(40, 50, 36, bias=True, activation="relu")
    cpu_session(program_of(problem))
    kernel, inputs = xs.compile(problem, target="b580"), random_inputs(problem)
    assert_matches(problem, kernel(**inputs), inputs)
    assert (tmp_path / "payload_kernel.spv") in kernel.save(tmp_path)


@pytest.mark.parametrize(
    "call",
    [
        lambda: xs.Matmul(8, 8, 8.0),
        lambda: xs.Matmul(True, 8, 8),
        lambda: xs.Matmul(8, 8, 8, bias="no"),
        lambda: xs.Matmul(8, 8, 8, activation="tanh"),
        lambda: xs.lower(RELU, stop_at="vector"),
        lambda: xs.lower(RELU, stop_at="tiled", hooks={"xevm": print}),
        lambda: xs.lower(RELU, stop_at="xevm", binary=True),
        lambda: xs.lower(42),
        lambda: xs.compile(RELU, target="a770"),
        lambda: xs.estimate("model.mlir"),
        lambda: xs.get_schedule_module(params={"auto_k": 24}),
        lambda: xs.Schedule().text(llvm="23"),
        lambda: xs.apply_schedule(xs.get_schedule_module(), "payload.mlir"),
        lambda: xs.Schedule().append(None),
        lambda: xs.Schedule().append(None, after="xevm", through="tiled"),
        lambda: xs.apply_schedule(xs.build_payload(RELU), xs.build_payload(RELU)),
    ],
)
def test_bad_arguments_raise_our_own_error(call):
    with pytest.raises(xs.InputError):
        call()


def test_numpy_integers_are_sizes():
    assert xs.Matmul(*np.array([8, 16, 32])) == xs.Matmul(8, 16, 32)
