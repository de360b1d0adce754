"""Parameter files, `--set`, tuned files and lighthouse's table."""

import dataclasses
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from support import CASES, cli_process

from xeschedule.driver.given import entry_for, given_for, given_for_all, given_for_any_size
from xeschedule.driver.jobs import read_job
from xeschedule.driver.loading import load_payload
from xeschedule.errors import InputError
from xeschedule.kinds.matmul import lighthouse
from xeschedule.kinds.matmul.knobs import KEYS, KNOBS
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.kinds.registry import KINDS
from xeschedule.params import tuned
from xeschedule.params.keys import switched_off
from xeschedule.params.record import Params
from xeschedule.params.request import Request
from xeschedule.targets import TARGETS
from xeschedule.tuner.results import check_saving

B580, B70 = TARGETS["b580"], TARGETS["b70"]
SQUARE = Matmul(512, 512, 512)
LINEAR = Matmul(77, 3072, 768, dtype="bf16", bias=True, activation="gelu", batch=2)
RELEASE = CASES / "release_0221c60"
OFF = switched_off(KNOBS)
TILES = (256, 256, 64, 32, 32, 32, 32, 32, 32, 8, 32, 8, 32, 2, 1, 256, 1)
WIDE = Params(dict(zip(KEYS, TILES, strict=False)) | OFF)
DEEP = Params({**WIDE, "auto_k": 64})
CLEAN = {"auto_wg_d0": 128, "auto_k": 32}


def spec_of(problem):
    return load_payload(problem).program.dispatches[0].spec


def given_to(request, problem=SQUARE, target=B580):
    spec = spec_of(problem)
    return given_for_all([spec], target, Request.of(request))[spec]


def entries_of(path):
    return tuned.read_entries(Request.of(path).document, str(path), KINDS)


def write_tuned(path, problem, params, tflops=1, source="measured", target=B580):
    entry = entry_for(spec_of(problem), target, params, problem.flops / tflops / 1e12, source)
    return tuned.write_tuned(path, [entry], KINDS)


def write_table(path, problem, params):
    return lighthouse.write(path, {spec_of(problem): params})


@pytest.fixture
def saved(tmp_path):
    def save(text, name="params.yaml"):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        "auto_wg_d0: 128\nauto_k: 32\n",
        "\ufeffauto_wg_d0: 128\r\nauto_k: 32",
        "auto_wg_d0: 128\rauto_k: 32\r",
        "auto_wg_d0: 128\nauto_k: 32\n".encode("utf-16"),
        "# größer\nauto_wg_d0: 128\nauto_k: 32\n".encode("cp1252"),
        '---\n# tiles\nauto_wg_d0:\t\'128\'  # M\n\n"auto_k": " 32"\n---\n',
        "auto_wg_d0:\u00a0128\nauto_k: 32\n",
        "wg_m: 128.0\nk_tile: 032\n",
        '{"auto_wg_d0":128,"auto_k":"32"}',
        '\ufeff// tiles\r\n{\r\n\t"wg_m": 128, /* M */\r\n\t"auto_k": 32, // K\r\n}\r\n',
    ],
)
def test_files_as_people_save_them(saved, text):
    assert given_to(saved(text)).values == CLEAN


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "holds no parameters"),
        ("# nothing\n", "holds no parameters"),
        ("[]", "holds no parameters"),
        ("auto_k=32", "must hold lines such as `auto_k: 32`"),
        ('{"auto_k": 32', "line 1: not valid YAML or JSON"),
        (b"\x89PNG\r\n\x1a\n\0\0", "is not YAML or JSON text"),
        pytest.param("[" * 1000, "is not YAML or JSON text", id="nested"),
        ("auto_k: 16\n---\nauto_k: 32", "holds 2 YAML documents"),
        ("auto_k: 16\nauto_k: 16", "line 2: not valid YAML or JSON: 'auto_k' is given twice"),
        ('{"auto_k": 16, "auto_k": 32}', "'auto_k' is given twice"),
        ("auto_k: 16\nk_tile: 32", "k_tile is given twice, once as auto_k"),
        ("auto_wg_do: 16", "unknown key 'auto_wg_do'; the nearest known one is auto_wg_d"),
        ("k: 16", "the nearest known one is auto_k"),
        *(
            (f"auto_k: {value}", "auto_k must be a whole number, 1 to 65536, not")
            for value in ("0", "-16", "32.5", "true", "", "null", "[32]", "1:04", "1.024", "9" * 30)
        ),
        ("auto_nb_prefetch: 9", "0 to 8, not '9'"),
        ('[{"layer_kind": "reduction"}]', 'no entry whose layer_kind is "matmul"'),
        ('[{"layer_kind": null}]', "entry 1: layer_kind must be a name"),
        ('[{"layer_kind": ["matmul"]}]', "entry 1: layer_kind must be a name"),
        ('[{"layer_kind": "\uff2datmul.", "m": 8, "n": 16}]', "entry 1: add k"),
        ("- m: 8\n  n: [16]\n\tk: 16", "indent with spaces, not tabs"),
        ("- 1", "entry 1: expected keys and values"),
        ('[{"m": 8, "n": 16, "wg_m": 8}]', "entry 1: add k"),
        ("format: 3\nsomething: new", "has format 3, and this xeschedule reads up to 2; upgrade"),
        ("entries: []", "a tuned file has `format: 2`"),
    ],
)
def test_bad_files_name_the_cause(saved, text, words):
    path = saved(text)
    with pytest.raises(InputError, match=re.escape(words)) as error:
        given_to(path)
    assert str(path) in str(error.value)


def test_a_missing_file_and_a_folder(tmp_path):
    for path, words in ((tmp_path / "absent.yaml", "No such file"), (tmp_path, "Is a directory")):
        with pytest.raises(InputError, match=words):
            Request.of(path)


def test_set_wins_over_the_file(saved):
    request = Request.from_command_line(saved("wg_m: 128\nauto_k: 16"), ["k_tile = 32"])
    assert given_to(request).values == CLEAN


def test_every_bad_assignment_is_reported():
    with pytest.raises(InputError) as error:
        given_to(Request.from_command_line(None, ["auto_k=1.5", "wg=2", "sg_m=8", "auto_sg_d0=8"]))
    assert len(str(error.value).splitlines()) == 3
    with pytest.raises(InputError, match="KEY=VALUE"):
        Request.from_command_line(None, ["auto_k"])


def test_python_values():
    assert given_to({"wg_m": np.int64(128), "auto_k": "32"}).values == CLEAN
    assert given_to(WIDE).values == WIDE
    for bad in ({"auto_k": True}, {"auto_k": 1.5}, {"auto_k": None}, {3: 4}, 7):
        with pytest.raises(InputError):
            given_to(bad)


def test_a_tuned_file_holds_several_problems_and_refuses_others(tmp_path):
    path = tmp_path / "new" / "tuned.yaml"
    write_tuned(path, SQUARE, DEEP, 10)
    write_tuned(path, LINEAR, DEEP, np.float64(20.5))
    write_tuned(path, SQUARE, WIDE, 30)
    request = Request.from_command_line(path, ["auto_grf=256"])
    assert [entry.tflops for entry in entries_of(path)] == [30, 20.5]
    square = given_to(request)
    assert (square.values, given_to(request, LINEAR).values) == (WIDE, DEEP)
    assert (square.origins["auto_k"], square.origins["auto_grf"]) == ("tuned", "given")
    assert square.notes == ()
    with pytest.raises(InputError, match=r"no entry for 512x512x512 .*, bias\. It holds: 512x"):
        given_to(request, dataclasses.replace(SQUARE, bias=True))
    with pytest.raises(InputError, match="several problems"):
        given_for_any_size(spec_of(SQUARE), B580, request)


def test_estimates_and_other_targets_are_labelled(tmp_path):
    path = tmp_path / "tuned.yaml"
    write_tuned(path, SQUARE, WIDE, 10, target=B70)
    assert given_to(path).values == WIDE
    assert set(given_to(path).origins.values()) == {"given"}
    assert "tuned for b70, not b580" in given_to(path).notes[0]
    for target in (B70, B580):
        write_tuned(path, SQUARE, DEEP, 99, "estimated", target)
    assert (given_to(path, target=B70).values, given_to(path).values) == (WIDE, DEEP)
    assert "estimated times" in given_to(path).notes[0]


def test_an_entry_serves_its_range_of_m_and_the_nearest_wins(tmp_path):
    path = tmp_path / "tuned.yaml"
    write_tuned(path, Matmul(128, 512, 512), WIDE)
    for m in (33, 127):
        found = given_to(path, Matmul(m, 512, 512))
        assert (found.values, found.origins["auto_k"]) == (WIDE, "tuned")
        assert "128x512x512" in found.entry
        assert "m from 33 to 128" in found.entry
    for sizes in ((32, 512, 512), (129, 512, 512), (128, 496, 512), (128, 512, 496)):
        with pytest.raises(InputError, match="no entry"):
            given_to(path, Matmul(*sizes))
    write_tuned(path, Matmul(40, 512, 512), DEEP)
    assert [given_to(path, Matmul(m, 512, 512)).values for m in (50, 100)] == [DEEP, WIDE]


def test_an_entry_is_for_its_own_epilogue_only(tmp_path):
    halved = (RELEASE / "two_layers.mlir").read_text()
    (tmp_path / "other.mlir").write_text(halved.replace("dense<0.5>", "dense<0.25>"))
    own, other = (
        load_payload(path).program.dispatches[-1].spec
        for path in (RELEASE / "two_layers.mlir", tmp_path / "other.mlir")
    )
    tuned.write_tuned(tmp_path / "t.yaml", [entry_for(own, B580, WIDE, 1e-6, "measured")], KINDS)
    request = Request.of(tmp_path / "t.yaml")
    assert [given_for(each, B580, request).values for each in (own, other)] == [WIDE, {}]


def test_the_releases_file_serves_its_kernels_and_survives_a_rewrite(tmp_path):
    path = Path(shutil.copy(RELEASE / "tuned.yaml", tmp_path))
    stored = [OFF | entry["params"] for entry in yaml.safe_load(path.read_text())["entries"]]
    programs = [entry.payload.program for entry in read_job(RELEASE / "job.yaml").entries]
    specs = [d.spec for each in programs for d in each.dispatches if d.spec.kind == "matmul"]
    for _ in range(2):
        found = [given_for(spec, B580, Request.of(path)) for spec in specs]
        assert [each.values for each in found] == stored
        # The last multiplies by 0.5, which format 1 had no word for.
        assert [each.origins["auto_k"] for each in found] == ["tuned", "tuned", "tuned", "given"]
        write_tuned(path, SQUARE, WIDE)
    assert len(entries_of(path)) == 5


def test_a_command_prints_the_label_once(tmp_path):
    write_tuned(tmp_path / "tuned.yaml", SQUARE, WIDE, 10, "estimated", B70)
    words = ["emit", "--stop-at", "initial", *SQUARE.flags(), "--target", "b580"]
    result = cli_process(*words, "--params", tmp_path / "tuned.yaml")
    assert result.returncode == 0
    assert [result.stderr.count(text) for text in ("for b70, not b580", "estimated")] == [1, 1]


def test_format_1_stays_readable(saved):
    text = """
format: 1
entries:
- problem: {m: 512, n: 512, k: 512, dtype: f16, out_dtype: f32, bias: false, accumulate: true}
  target: some-later-card
  source: replayed
  tflops: 1.5
  params: {auto_wg_d0: 128, auto_k: 32}
"""
    (entry,) = entries_of(saved(text))
    assert (entry.problem, entry.target, entry.source) == (SQUARE, "some-later-card", "replayed")
    assert (entry.params, entry.tflops) == (OFF | CLEAN, 1.5)
    assert {"auto_split_k": 1, "auto_barrier": 0, "auto_keep_descriptors": 0}.items() <= OFF.items()


@pytest.mark.parametrize("text", ["auto_k: 32", "format: 3\nentries: []", "notes: [", "[1]"])
@pytest.mark.parametrize("write", [write_tuned, write_table])
def test_other_files_are_never_overwritten(saved, text, write):
    path = saved(text, "old.json" if write is write_table else "old.yaml")
    with pytest.raises(InputError):
        check_saving(path)
    with pytest.raises(InputError):
        write(path, SQUARE, WIDE)
    assert path.read_text() == text


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "tuned.yaml"
    write_tuned(path, SQUARE, WIDE)
    before = path.read_text()

    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(InputError, match="No space left"):
        write_tuned(path, LINEAR, WIDE)
    assert (path.read_text(), list(tmp_path.iterdir())) == (before, [path])


def test_writers_take_turns_and_follow_links(tmp_path):
    link = tmp_path / "link.yaml"
    link.symlink_to("tuned.yaml")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda m: write_tuned(link, Matmul(m, 16, 16), WIDE), range(1, 9)))
    assert link.readlink() == Path("tuned.yaml")
    assert len(entries_of(link)) == 8


def test_lighthouse_table_in_and_out(saved):
    other = {"layer_kind": "reduction", "m": 512, "n": 512, "rows": 4}
    old = {"m": 64, "n": 32, "k": 16, "wg_m": 64, "prefetch_nb": 3}
    path = saved(json.dumps([other, old]), "table.json")
    write_table(path, SQUARE, DEEP)
    write_table(path, SQUARE, WIDE)
    *kept, row = json.loads(path.read_text())
    assert kept == [other, old]
    assert (row["k"], row["k_tile"], row["prefetch_a_nb"], row["prefetch_b_nb"]) == (512, 32, 2, 1)

    assert given_to(path, Matmul(64, 32, 16)).values == OFF | {
        "auto_wg_d0": 64,
        "auto_nb_prefetch": 3,
    }
    values = given_to(path, dataclasses.replace(SQUARE, bias=True), B70).values
    assert values | {"auto_grf": 256, "auto_group_m": 1} == WIDE
    assert given_to(row).values == values
    with pytest.raises(InputError, match="It holds: 64x32x16; 512x512x512"):
        given_to(path, Matmul(32, 64, 16))


def test_a_table_is_never_ambiguous(saved):
    rows = [{"m": 512, "n": 512, "k": 512, "k_tile": k} for k in (16, 32)]
    with pytest.raises(InputError, match="2 entries for 512x512x512"):
        given_to(saved(json.dumps(rows)))


@pytest.mark.parametrize(("operand", "outer", "inner"), [("a", "m", "k"), ("b", "k", "n")])
def test_a_transposed_operands_prefetch_tile_is_in_memory_order(tmp_path, operand, outer, inner):
    path, key = tmp_path / "table.json", f"prefetch_{operand}"
    turned = dataclasses.replace(SQUARE, **{f"transpose_{operand}": True})
    params = {**WIDE, f"auto_{key}_d0": 32, f"auto_{key}_d1": 8}
    write_table(path, SQUARE, DEEP)
    write_table(path, turned, params)
    row, plain = json.loads(path.read_text())
    assert (row[f"{key}_{outer}"], row[f"{key}_{inner}"]) == (8, 32)
    assert (row[f"transpose_{operand}"], plain[f"transpose_{operand}"]) == (True, False)
    assert given_to(path, turned).values.items() <= params.items()
    assert given_to(path).values.items() <= DEEP.items()


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.data())
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, data):
    path = tmp_path_factory.mktemp("damaged") / "file"
    write = data.draw(st.sampled_from([write_tuned, write_table]))
    write(path, LINEAR, WIDE)
    words = re.split(r"([\w.]+)", path.read_text())
    damage = st.sampled_from(["", "[]", "{}", "{a: b}", "null", "-1", "*x", "&x [*x]", "\n", '"'])
    words[data.draw(st.integers(0, len(words) - 1))] = data.draw(damage)
    path.write_text("".join(words))
    try:
        assert given_to(path, LINEAR).values.items() <= WIDE.items()
    except InputError as error:
        assert str(path) in str(error)
