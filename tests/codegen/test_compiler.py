"""Each distinct kernel is compiled once, whichever process asks for it."""

import pickle
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from graphs import Builder, matmul
from support import ROOT

from xeschedule import CompileError, Matmul, cache
from xeschedule.codegen import compiler, lowering, native
from xeschedule.codegen.files import write_build
from xeschedule.driver.configure import choose_for_program
from xeschedule.driver.loading import load_payload
from xeschedule.params.record import Params
from xeschedule.params.request import Request
from xeschedule.targets import DEFAULT_TARGET, TARGETS

SMALL = load_payload(Matmul(32, 32, 32)).program


def defaults(program):
    return choose_for_program(program, DEFAULT_TARGET, Request({}))


def built(program, params=None, progress=None):
    """The build, and how many kernels had to be compiled for it."""
    before = cache.misses["spirv"]
    build = compiler.build_program(program, params or defaults(program), DEFAULT_TARGET, progress)
    return build, cache.misses["spirv"] - before


def chain(*widths):
    builder = Builder()
    node, _ = builder.argument(32, widths[0])
    for width in widths[1:]:
        node = matmul(node, builder.argument(node.shape[1], width)[0])
    return builder.finish(node)


def test_twelve_equal_matmuls_are_one_compile_and_one_file(empty_cache, tmp_path):
    build, compiles = built(chain(*[32] * 13))
    assert (len(build.launches), compiles) == (12, 1)
    write_build(build, tmp_path / "out")
    assert len(list(tmp_path.glob("out/*.spv"))) == 1
    again, compiles = built(chain(*[32] * 4))  # Another program has the same kernel.
    assert (again.launches[0].spirv, compiles) == (build.launches[0].spirv, 0)


def test_a_hit_in_another_process_loads_no_compiler(empty_cache):
    (launch,) = built(SMALL)[0].launches
    assert launch.name == "payload_kernel"
    script = (
        "import sys, xeschedule as xs; xs.compile(xs.Matmul(32, 32, 32));"
        "print([name for name in ('mlir', 'llvmlite') if name in sys.modules])"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr


def test_the_key_holds_all_that_can_change_a_kernel(monkeypatch):
    (params,) = defaults(SMALL)
    unit = compiler.Unit(SMALL.dispatches[0].spec, params, "f", DEFAULT_TARGET)
    relu = load_payload(Matmul(32, 32, 32, activation="relu")).program.dispatches[0].spec
    others = [
        unit._replace(spec=relu),
        unit._replace(name="g"),
        unit._replace(target=TARGETS["pvc"]),
        unit._replace(target=replace(DEFAULT_TARGET, cores=1)),
        *(unit._replace(params=Params({**params, key: params[key] + 1})) for key in params),
    ]
    keys = {each.key for each in [unit, *others]}
    assert len(keys) == 1 + len(others)
    assert unit._replace(params=Params(dict(reversed(list(params.items()))))).key == unit.key
    monkeypatch.setattr(compiler, "fingerprint", lambda: "another compiler")
    assert unit.key not in keys


def test_the_fingerprint_follows_our_source_and_the_tools(tmp_path, monkeypatch):
    package = shutil.copytree(
        ROOT / "xeschedule", tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__")
    )
    fingerprint = compiler.fingerprint.__wrapped__
    (package / "cli" / "main.py").write_text("")
    seen = {fingerprint(package)}
    assert seen == {fingerprint()}
    for name in ("targets.py", "codegen/legalize.py", "kinds/matmul/rewrites/joins.py"):
        (package / name).write_text("")
        seen.add(fingerprint(package))
    monkeypatch.setattr(compiler.metadata, "version", lambda name: "99")
    assert len(seen | {fingerprint(package)}) == 5


@pytest.mark.parametrize("damage", [lambda old: b"", lambda old: old[:-9] + b"\xff" + old[-8:]])
def test_a_damaged_entry_is_rebuilt(empty_cache, damage):
    first, _ = built(SMALL)
    (entry,) = empty_cache.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    second, compiles = built(SMALL)
    assert (second.launches, compiles, built(SMALL)[1]) == (first.launches, 1, 0)


@pytest.fixture
def in_workers(monkeypatch):
    monkeypatch.setattr(compiler, "cores", lambda: 2)
    monkeypatch.setattr(compiler, "KERNELS_PER_WORKER", 1)
    monkeypatch.setattr(compiler, "_lower", None)


def test_workers_give_the_same_kernels_and_report_progress(empty_cache, request):
    program, seen = chain(32, 64, 32, 32), []
    alone, _ = built(program)
    cache.clear()
    request.getfixturevalue("in_workers")
    together, compiles = built(program, progress=lambda *both: seen.append(both))
    assert (together.launches, compiles) == (alone.launches, 3)
    assert built(program, progress=lambda *both: seen.append(both))[1] == 0
    assert seen == [(0, 3), (1, 3), (2, 3), (3, 3)]


def test_a_crash_in_a_worker_is_an_error_that_names_the_kernel(in_workers):
    program = chain(32, 64, 32)
    good, bad = defaults(program)
    with pytest.raises(CompileError, match=r"matmul_\w+ could not be compiled.*Assertion"):
        built(program, [good, Params({**bad, "auto_sg_d0": 5})])


def test_an_error_leaves_a_worker_with_its_stage_and_its_ir(monkeypatch):
    monkeypatch.setattr(lowering, "serialize", lambda *_: int("no SPIR-V"))
    unit = compiler.Unit(SMALL.dispatches[0].spec, *defaults(SMALL), "f", DEFAULT_TARGET)
    error = pickle.loads(pickle.dumps(compiler.UnitCompiler().compile(unit)))
    assert error.stage == "spirv" and "gpu.module" in error.ir_path.read_text()
    error.ir_path.unlink()


def test_ocloc_runs_once_for_each_code_option_and_setting(ocloc, monkeypatch):
    (launch,) = built(SMALL)[0].launches
    first, before = native.build_native(launch, DEFAULT_TARGET), cache.misses.copy()
    assert (native.build_native(launch, DEFAULT_TARGET), cache.misses) == (first, before)
    monkeypatch.setattr(native, "_compile", lambda *_: b"anew")
    code, options = launch.spirv, launch.build_options
    assert native.build_binary(code, options, DEFAULT_TARGET) == first.binary
    assert native.build_binary(code, options + " -g", DEFAULT_TARGET) == b"anew"
    assert native.build_binary(code, options, TARGETS["b70"]) == b"anew"
    monkeypatch.setenv("IGC_DisableLoopUnroll", "1")
    assert native.build_binary(code, options, DEFAULT_TARGET) == b"anew"
