"""Reading lists of conversions."""

import json

import pytest
from support import ROOT, cli

from xeschedule.insight.conversions import Conversion, Layout
from xeschedule.insight.layouts.files import read_conversions

WANTED = Conversion(
    "conversion 1", (32, 16), "f16", Layout(inst_data=(32, 16)), Layout(inst_data=(8, 16))
)
ENTRY = "type: 32x16xf16, source: {inst_data: [32, 16]}, target: {inst_data: [8, 16]}"
AS_JSON = {"tile": "32x16xf16", "from": {"inst_data": [32, 16]}, "to": {"inst_data": [8, 16]}}


def saved(folder, text):
    (folder / "list.yaml").write_text(text)
    return folder / "list.yaml"


@pytest.mark.parametrize(
    "text",
    [
        f"- {{{ENTRY}}}",
        f"{{{ENTRY}}}",
        f"conversions: [{{{ENTRY}}}]",
        json.dumps({"format": 1, "conversions": [AS_JSON]}),
        "- type: vector<32 x 16 x f16>\n"
        "  input_layout: '#xegpu.layout<inst_data = [32, 16]>'\n"
        '  target_layout: "#xegpu.layout<inst_data=[8,16]>"',
    ],
)
def test_every_spelling_means_the_same(text, tmp_path):
    assert read_conversions(saved(tmp_path, text)) == [WANTED]


def test_a_name_that_json_escapes_in_halves_is_joined(tmp_path):
    name = "\N{ROCKET} A"
    (read,) = read_conversions(saved(tmp_path, json.dumps([AS_JSON | {"name": name}])))
    assert read.name == name


def test_what_explain_prints_is_read(tmp_path):
    whole = json.loads(cli("explain", "--sizes", 64, 64, 64, "--json").stdout)
    for document in (whole, whole["conversions"]):
        read = read_conversions(saved(tmp_path, json.dumps(document)))
        assert read
        assert [(each.name, str(each.source)) for each in read] == [
            (each["operand"], each["source"]) for each in whole["conversions"]
        ]


def changed(old, new):
    assert old in ENTRY
    return f"- {{{ENTRY}}}\n- {{{ENTRY.replace(old, new)}}}"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "expected a list of conversions"),
        ("conversions: []", "expected a list of conversions"),
        ("- 3", "conversion 1: expected a type, a source and a target, not '3'"),
        (f"conversion: [{{{ENTRY}}}]", "did you mean conversions?"),
        (f"format: 2\nconversions: [{{{ENTRY}}}]", "this release reads format 1"),
        (changed("source", "sorce"), "conversion 2: unknown key 'sorce'; did you mean source?"),
        (changed("inst_data: [8", "inst: [8"), "target: unknown key 'inst'; did you mean inst_"),
        (changed("type:", "tile: 8x16xf16, type:"), "gives the type a second time"),
        (changed("type: 32x16xf16, ", ""), "type is missing"),
        (changed("type:", "name: [a], type:"), "the name must be text"),
        (changed("32x16xf16", "32x16"), "the type must be like 64x32xf16"),
        (changed("32x16xf16", "'32x16xf16> -> i1'"), "the type must be like 64x32xf16"),
        (changed("32x16xf16", "0x16xf16"), "whole numbers from 1"),
        (changed("[8, 16]", "[8.5, 16]"), "not '8.5'"),
        (changed("[8, 16]", "8"), "must be a list such as"),
        (changed("[8, 16]", "[16]"), "each of the tile's 2 dimensions"),
        (changed("[8, 16]", "[8, 16], order: [1, 1]"), "order must list each dimension once"),
        (changed("inst_data: [8", "sg_data: [8"), "sg_data needs sg_layout"),
        (changed("{inst_data: [8, 16]}", "'#xegpu.layout<inst_data = [8, 16]>}'"), "not a layout"),
        ("- type: 8x16xf16\n  to: {}\n  from: #xegpu.layout<inst_data = [8, 16]>", "put quotes"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(text, complaint, tmp_path):
    done = cli("layouts", saved(tmp_path, text))
    assert (done.returncode, done.stdout) == (2, "")
    assert "list.yaml" in done.stderr
    assert complaint in done.stderr


def test_the_example_in_the_manual_is_read(tmp_path):
    text = (ROOT / "docs/layouts.md").read_text().split("```yaml")[1].split("```")[0]
    assert [each.type for each in read_conversions(saved(tmp_path, text))] == ["64x32xf16"] * 2
