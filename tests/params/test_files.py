"""Parameter files, `--set`, tuned files and lighthouse's table."""

import dataclasses
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import cli_process
from xeschedule.params.files import (
    TunedEntry,
    check_output,
    read_file,
    write_lighthouse_table,
    write_tuned,
)

from xeschedule.errors import InputError
from xeschedule.kinds.matmul.problem import Matmul
from xeschedule.kinds.matmul.tiling import Params
from xeschedule.params.request import Request
from xeschedule.targets import TARGETS

B580, B70 = TARGETS["b580"], TARGETS["b70"]
SQUARE = Matmul(512, 512, 512)
LINEAR = Matmul(77, 3072, 768, dtype="bf16", bias=True, activation="gelu", batch=2)
WIDE = Params(256, 256, 64, 32, 32, 32, 32, 32, 32, 8, 32, 8, 32, 2, 1, 256, 1)
DEEP = dataclasses.replace(WIDE, k=64)
CLEAN = {"auto_wg_d0": 128, "auto_k": 32}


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
    assert read_file(saved(text)) == CLEAN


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
        ("format: 2\nsomething: new", "has format 2, and this xeschedule reads up to 1; upgrade"),
        ("entries: []", "a tuned file has `format: 1`"),
    ],
)
def test_bad_files_name_the_cause(saved, text, words):
    path = saved(text)
    with pytest.raises(InputError, match=re.escape(words)) as error:
        read_file(path)
    assert str(path) in str(error.value)


def test_a_missing_file_and_a_folder(tmp_path):
    for path, words in ((tmp_path / "absent.yaml", "No such file"), (tmp_path, "Is a directory")):
        with pytest.raises(InputError, match=words):
            Request.of(path)


def test_set_wins_over_the_file(saved):
    request = Request.from_command_line(saved("wg_m: 128\nauto_k: 16"), ["k_tile = 32"])
    assert request.given(SQUARE, B580) == CLEAN


def test_every_bad_assignment_is_reported():
    with pytest.raises(InputError) as error:
        Request.from_command_line(None, ["auto_k=1.5", "wg=2", "sg_m=8", "auto_sg_d0=8"])
    assert len(str(error.value).splitlines()) == 3
    with pytest.raises(InputError, match="KEY=VALUE"):
        Request.from_command_line(None, ["auto_k"])


def test_python_values():
    assert Request.of({"wg_m": np.int64(128), "auto_k": "32"}).given(None, B580) == CLEAN
    assert Request.of(WIDE).given(None, B580) == WIDE
    for bad in ({"auto_k": True}, {"auto_k": 1.5}, {"auto_k": None}, {3: 4}, 7):
        with pytest.raises(InputError):
            Request.of(bad)


def test_a_tuned_file_holds_several_problems_and_refuses_others(tmp_path):
    path = tmp_path / "new" / "tuned.yaml"
    write_tuned(path, [TunedEntry(SQUARE, B580, DEEP, 10, "measured")])
    write_tuned(path, [TunedEntry(LINEAR, B580, DEEP, np.float64(20.5), "measured")])
    write_tuned(path, [TunedEntry(SQUARE, B580, WIDE, 30, "measured")])
    request = Request.from_command_line(path, ["auto_grf=256"])
    assert [entry.tflops for entry in request.entries] == [30, 20.5]
    assert (request.given(SQUARE, B580), request.given(LINEAR, B580)) == (WIDE, DEEP)
    origins = request.origins(SQUARE, B580)
    assert (origins["auto_k"], origins["auto_grf"]) == ("tuned", "given")
    assert request.notes(SQUARE, B580) == []
    with pytest.raises(InputError, match=r"no entry for 512x512x512 .*, bias\. It holds: 512x"):
        request.given(dataclasses.replace(SQUARE, bias=True), B580)
    with pytest.raises(InputError, match="several problems"):
        request.given(None, B580)


def test_estimates_and_other_targets_are_labelled(tmp_path):
    path = tmp_path / "tuned.yaml"
    write_tuned(path, [TunedEntry(SQUARE, B70, WIDE, 10, "measured")])
    assert Request.of(path).given(SQUARE, B580) == WIDE
    assert set(Request.of(path).origins(SQUARE, B580).values()) == {"given"}
    assert "tuned for b70, not b580" in Request.of(path).notes(SQUARE, B580)[0]
    write_tuned(path, [TunedEntry(SQUARE, each, DEEP, 99, "estimated") for each in (B70, B580)])
    request = Request.of(path)
    assert (request.given(SQUARE, B70), request.given(SQUARE, B580)) == (WIDE, DEEP)
    assert "estimated times" in request.notes(SQUARE, B580)[0]


def test_a_command_prints_the_label_once(tmp_path):
    write_tuned(tmp_path / "tuned.yaml", [TunedEntry(SQUARE, B70, WIDE, 10, "estimated")])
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
    assert read_file(saved(text)) == [TunedEntry(SQUARE, "some-later-card", CLEAN, 1.5, "replayed")]


@pytest.mark.parametrize("text", ["auto_k: 32", "format: 2\nentries: []", "notes: [", "[1]"])
@pytest.mark.parametrize("write", [write_tuned, write_lighthouse_table])
def test_other_files_are_never_overwritten(saved, text, write):
    path = saved(text)
    with pytest.raises(InputError):
        check_output(path, lighthouse=write is write_lighthouse_table)
    with pytest.raises(InputError):
        write(path, [TunedEntry(SQUARE, B580, WIDE, 1, "measured")])
    assert path.read_text() == text


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "tuned.yaml"
    write_tuned(path, [TunedEntry(SQUARE, B580, WIDE, 1, "measured")])
    before = path.read_text()

    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(InputError, match="No space left"):
        write_tuned(path, [TunedEntry(LINEAR, B580, WIDE, 1, "measured")])
    assert (path.read_text(), list(tmp_path.iterdir())) == (before, [path])


def test_writers_take_turns_and_follow_links(tmp_path):
    link = tmp_path / "link.yaml"
    link.symlink_to("tuned.yaml")
    entries = [[TunedEntry(Matmul(m, 16, 16), B580, WIDE, 1, "measured")] for m in range(1, 9)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write_tuned, [link] * 8, entries))
    assert link.readlink() == Path("tuned.yaml")
    assert len(read_file(link)) == 8


def test_lighthouse_table_in_and_out(saved):
    other = {"layer_kind": "reduction", "m": 512, "n": 512, "rows": 4}
    old = {"m": 64, "n": 32, "k": 16, "wg_m": 64, "prefetch_nb": 3}
    path = saved(json.dumps([other, old]), "table.json")
    write_lighthouse_table(path, [TunedEntry(SQUARE, B580, DEEP, 1, "measured")])
    write_lighthouse_table(path, [TunedEntry(SQUARE, B580, WIDE, 1, "measured")])
    *kept, row = json.loads(path.read_text())
    assert kept == [other, old]
    assert (row["k"], row["k_tile"], row["prefetch_a_nb"], row["prefetch_b_nb"]) == (512, 32, 2, 1)

    request = Request.of(path)
    assert request.given(Matmul(64, 32, 16), B580) == {"auto_wg_d0": 64, "auto_nb_prefetch": 3}
    values = request.given(dataclasses.replace(SQUARE, bias=True), B70)
    assert values | {"auto_grf": 256, "auto_group_m": 1} == WIDE
    assert Request.of(row).given(SQUARE, B580) == values
    with pytest.raises(InputError, match="It holds: 64x32x16; 512x512x512"):
        request.given(Matmul(32, 64, 16), B580)


def test_a_table_is_never_ambiguous(saved, tmp_path):
    rows = [{"m": 512, "n": 512, "k": 512, "k_tile": k} for k in (16, 32)]
    with pytest.raises(InputError, match="2 entries for 512x512x512"):
        Request.of(saved(json.dumps(rows))).given(SQUARE, B580)
    entries = [TunedEntry(SQUARE, B580, each, 1, "measured") for each in (WIDE, DEEP)]
    with pytest.raises(InputError, match="one entry for each size"):
        write_lighthouse_table(tmp_path / "table.json", entries)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.data())
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, data):
    path = tmp_path_factory.mktemp("damaged") / "file"
    write = data.draw(st.sampled_from([write_tuned, write_lighthouse_table]))
    write(path, [TunedEntry(LINEAR, B580, WIDE, 1, "measured")])
    words = re.split(r"([\w.]+)", path.read_text())
    damage = st.sampled_from(["", "[]", "{}", "{a: b}", "null", "-1", "*x", "&x [*x]", "\n", '"'])
    words[data.draw(st.integers(0, len(words) - 1))] = data.draw(damage)
    path.write_text("".join(words))
    try:
        assert Request.of(path).given(LINEAR, B580).items() <= WIDE.items()
    except InputError as error:
        assert str(path) in str(error)
