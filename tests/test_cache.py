"""The disk cache survives damage, many processes and a folder that it cannot use."""

import os
import subprocess
import sys

from hypothesis import given
from hypothesis import strategies as st
from support import cli

from xeschedule import cache

PARTS = st.lists(st.binary(max_size=3), max_size=3)
HAMMER = """
from xeschedule import cache
cache.LIMIT = 400_000
for turn in range(400):
    content = bytes([turn % 16]) * 50_000
    assert cache.cached("test", (content[:1],), lambda: content) == content
"""


def stored(name, content=b"content"):
    return cache.cached("test", (name,), lambda: content)


def size():
    return sum(status.st_size for status in cache.entries().values())


@given(PARTS, PARTS)
def test_only_equal_parts_have_equal_keys(some, others):
    assert (cache.key(*some) == cache.key(*others)) == (some == others)


def test_every_cut_and_every_flipped_byte_is_noticed(empty_cache):
    stored("a")
    (entry,) = empty_cache.iterdir()
    whole = entry.read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            entry.write_bytes(damaged)
            assert stored("a", b"rebuilt") == stored("a") == b"rebuilt"


def test_an_entry_under_another_name_is_not_taken(empty_cache):
    stored("a")
    (entry,) = empty_cache.iterdir()
    entry.rename(empty_cache / f"{cache.key('test', 'b')}.xeschedule")
    assert stored("b", b"its own") == b"its own"


def test_the_size_is_bounded_and_what_is_in_use_stays(monkeypatch):
    monkeypatch.setattr(cache, "LIMIT", 32_000)
    stored("kept")
    for turn in range(100):
        stored(str(turn), bytes(1000))
        os.utime(cache.folder() / f"{cache.key('test', str(turn))}.xeschedule", (turn, turn))
        assert stored("kept", b"rebuilt") == b"content" and size() <= cache.LIMIT
    assert stored("0", b"rebuilt") == b"rebuilt" and stored("99") == bytes(1000)


def test_processes_write_read_and_evict_at_once(empty_cache):
    processes = [subprocess.Popen([sys.executable, "-c", HAMMER]) for _ in range(4)]
    assert [each.wait() for each in processes] == [0] * 4
    assert 0 < size() <= 400_000
    assert all(path.suffix == ".xeschedule" for path in empty_cache.iterdir())


def test_a_folder_that_cannot_be_made_costs_only_rebuilds(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XESCHEDULE_CACHE", str(tmp_path / "file" / "cache"))
    assert (stored("a", b"1"), stored("a", b"2")) == (b"1", b"2")


def test_the_command_shows_and_clears_our_entries_only(empty_cache):
    stored("a")
    (mine := empty_cache / "notes.txt").write_text("mine")
    assert "1 entry" in cli("cache").stdout
    assert cli("cache", "--clear").returncode == 0
    assert list(empty_cache.iterdir()) == [mine]
