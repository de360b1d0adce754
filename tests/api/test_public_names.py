"""The public interface, listed here so that no change to it goes unseen.

A later release may add names, and parameters that have defaults.
"""

import functools
import inspect

import pytest
from support import cli

import xeschedule as xs

SIGNATURES = {
    "Matmul": "m, n, k, *, dtype='f16', out_dtype='f32', bias=False, activation=None, "
    "accumulate=True, transpose_a=False, transpose_b=False, batch=None, precision=None, "
    "weights=None, group_size=None",
    "Softmax": "rows, columns, *, dtype='f16', out_dtype=None",
    "LayerNorm": "rows, columns, *, dtype='f16', out_dtype=None, eps=1e-05",
    "RMSNorm": "rows, columns, *, dtype='f16', out_dtype=None, eps=1e-05",
    "Attention": "queries, keys, head_dim, *, batch=1, heads=1, kv_heads=None, dtype='f16', "
    "scale=None, causal=False",
    "build_payload": "problem",
    "lower": "payload, params=None, stop_at='final', *, function=None, target=None, hooks=None, "
    "binary=False, precision=None",
    "get_schedule_module": "has_bias=False, has_relu=False, stop_at_stage='', params=None, *, "
    "payload=None, function=None, target=None",
    "apply_schedule": "schedule, payload",
    "Schedule": "payload=None, params=None, *, has_bias=False, has_relu=False, function=None, "
    "target=None",
    "Schedule.module": "self, stop_at='final'",
    "Schedule.text": "self, stop_at='final', llvm=22",
    "Schedule.append": "self, module, after='initial', through='final'",
    "Schedule.to_workgroup_level": "self, module",
    "Schedule.from_workgroup_level": "self, module",
    "compile": "problem, params=None, target=None, *, function=None, device=None, precision=None",
    "load": "folder, *, device=None",
    "to_device": "array, device=None",
    "estimate": "problem, params=None, target=None",
    "tune": "source, *, function=None, target=None, params=None, backend=None, trials=None, "
    "timeout=None, seed=0, replay=None, study=None, workers=None, deadline=None, "
    "search_group_m=False, progress=False, start_from=(), lighthouse=False, precision=None",
}
ERRORS = {
    "XeScheduleError": (Exception, 1),
    "CompileError": (xs.XeScheduleError, 1),
    "WrongResultError": (xs.XeScheduleError, 1),
    "InputError": (ValueError, 2),
    "UnsupportedError": (xs.InputError, 2),
    "MissingToolError": (xs.XeScheduleError, 3),
}
PROBLEM = (
    "--function --sizes --dtype --out-dtype --batch --activation --relu --bias --no-accumulate "
    "--transpose-a --transpose-b --target --params --set --verbose --op --precision --weights "
    "--group-size --heads --kv-heads --scale --causal --eps"
)
OPTIONS = {
    "emit": f"{PROBLEM} --stop-at --schedule --llvm --normalize --native -o",
    "compile": f"{PROBLEM} -o --native --opencl-c --job",
    "run": f"{PROBLEM} --device --inputs --output --seed --json",
    "explain": f"{PROBLEM} --json --plot --matmul",
    "tune": f"{PROBLEM} --job --backend --replay --trials --timeout --search-group-m --seed "
    "--study --workers --deadline -o --output --report --json --start-from",
    "layouts": "--json --target --device",
    "bench": "--quick --device -o",
    "calibrate": "--verbose",
    "cache": "--clear",
    "doctor": "--verbose",
}


def test_the_names_are_those_listed():
    listed = {name.partition(".")[0] for name in SIGNATURES} | {*ERRORS, "STAGES", "__version__"}
    assert set(xs.__all__) == listed
    assert (
        *("initial", "tiled", "vectorized", "bufferized"),
        *("xegpu-initial", "xegpu-wg", "xevm", "final"),
    ) == xs.STAGES


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_signature_is_as_listed(name):
    signature = inspect.signature(functools.reduce(getattr, name.split("."), xs))
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    assert str(inspect.Signature(bare)) == f"({SIGNATURES[name]})"


@pytest.mark.parametrize("name", ERRORS)
def test_an_error_keeps_its_base_and_status(name):
    base, status = ERRORS[name]
    assert issubclass(getattr(xs, name), base)
    assert getattr(xs, name).exit_status == status


@pytest.mark.parametrize("command", OPTIONS)
def test_a_command_keeps_its_options(command):
    words = cli(command, "--help").stdout.replace(",", " ").split()
    assert set(OPTIONS[command].split()) <= set(words)
