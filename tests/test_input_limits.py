"""Small files that would take minutes or gigabytes to read are refused at once."""

import pytest
from support import cli

from xeschedule.driver.loading import payload_from_text
from xeschedule.errors import InputError
from xeschedule.params.documents import read_document

NESTED = ", ".join(["&a0 [x, x]", *(f"&a{n + 1} [*a{n}, *a{n}]" for n in range(40))])


@pytest.mark.parametrize(
    ("words", "text", "message"),
    [
        ("emit --params", f"- layer_kind: [{NESTED}]", "aliases expand to over 1 MB"),
        ("tune --job", f"target: [{NESTED}]\nproblems: [a]", "aliases expand to over 1 MB"),
        ("layouts", f"- name: [&a {'x' * 10_000}{', *a' * 200}]", "aliases expand to over 1 MB"),
        ("tune --job", "target: [b580]\nproblems: [a]", "target must be a name"),
        ("emit --params", " /*" * 50_000, "must hold lines such as"),
        ("emit --params", '\\"' * 50_000, "must hold lines such as"),
        ("emit --params", "[" + "1," * 200_000, "over 100,000 values"),
        ("emit --params", " " * (4 * 2**20 + 1), "over 4 MB"),
        ("tune --replay", " " * (16 * 2**20 + 1), "over 16 MB"),
    ],
    ids=lambda text: text[:20],
)
def test_a_file_past_a_limit(tmp_path, monkeypatch, words, text, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").write_text(text)
    done = cli(*words.split(), "file")
    assert done.returncode == 2
    assert message in done.stderr


def test_only_the_first_faults_of_a_file_are_listed(tmp_path):
    (tmp_path / "file").write_text("".join(f"key{n}: 1\n" for n in range(100)))
    assert len(cli("emit", "--params", tmp_path / "file").stderr.splitlines()) == 20


def test_ordinary_aliases_work(tmp_path):
    (tmp_path / "file").write_text("- &tiles {auto_k: 32}\n- *tiles")
    assert read_document(tmp_path / "file") == [{"auto_k": "32"}] * 2


def call_tree(depth):
    """Each function calls the next one twice, and the last multiplies."""
    T = "tensor<32x32xf16>"
    functions = [
        f"""func.func private @f{n}(%a: {T}) -> {T} {{
              %b = call @f{n + 1}(%a) : ({T}) -> {T}
              %c = call @f{n + 1}(%b) : ({T}) -> {T}
              return %c : {T} }}"""
        for n in range(depth)
    ]
    last = f"""func.func private @f{depth}(%a: {T}) -> {T} {{
          %b = linalg.matmul ins(%a, %a : {T}, {T}) outs(%a : {T}) -> {T}
          return %b : {T} }}"""
    return "\n".join([*functions, last]).encode()


def test_a_call_tree_is_limited_by_its_size_when_inlined():
    assert len(payload_from_text(call_tree(3), "m").program.dispatches) == 8
    with pytest.raises(InputError, match=r"^m:1: inlining the calls of @f0 would add over 50,000"):
        payload_from_text(call_tree(28), "m")
