"""A build folder changes in one step, and loses nothing that xeschedule did not write."""

import dataclasses
import errno
import hashlib
import itertools
import json
import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from outputs_support import file_size_limit, files_in
from support import cli

import xeschedule as xs
from xeschedule.codegen.executable import Executable
from xeschedule.codegen.files import write_build
from xeschedule.errors import InputError

SPIRV, SOURCE = "payload_kernel.spv", "payload_kernel.cl"


@pytest.fixture(scope="module")
def kernel():
    return xs.compile(xs.Matmul(32, 32, 32))


@pytest.fixture
def save(kernel, tmp_path):
    def save(version, source=True, folder=tmp_path):
        """Builds of two versions differ in every file."""
        sources = {"payload_kernel": f"// {version}"} if source else None
        write_build(with_spirv(kernel, version.encode()), folder, sources=sources)
        return files_in(folder)

    return save


def with_spirv(kernel, spirv):
    executable = Executable.of(kernel.build)
    (launch,) = executable.launches
    return dataclasses.replace(executable, launches=(dataclasses.replace(launch, spirv=spirv),))


def edit_manifest(folder, change):
    path = folder / "launch.json"
    path.write_text(json.dumps(change(json.loads(path.read_text()))))


def test_a_failed_write_leaves_the_old_build(kernel, save, tmp_path):
    before = save("old")
    with file_size_limit(100), pytest.raises(InputError) as caught:
        kernel.save(tmp_path)
    assert str(caught.value) == f"cannot write {tmp_path / SPIRV}: File too large"
    assert files_in(tmp_path) == before


@pytest.mark.parametrize("with_source", [(True, False), (False, True)])
def test_a_save_that_stops_at_any_step_leaves_one_whole_build(save, tmp_path, with_source):
    folder, killed = tmp_path / "build", tmp_path / "killed"
    new = save("new", with_source[1], folder)

    def failing(function):
        def call(*args, **options):
            if next(calls) == step:  # The copy is what a kill would leave.
                shutil.copytree(folder, killed, symlinks=True)
                raise OSError(errno.ENOSPC, "No space left on device")
            return function(*args, **options)

        return call

    def readable(place):
        return {name: content for name, content in files_in(place).items() if content}

    outcomes = set()
    for step in itertools.count():  # noqa: B007
        old, calls = save("old", with_source[0], folder), itertools.count()
        with pytest.MonkeyPatch.context() as patch:
            for owner, name in (
                (os, "fsync"),
                (os, "link"),
                (Path, "symlink_to"),
                (Path, "replace"),
            ):
                patch.setattr(owner, name, failing(getattr(owner, name)))
            try:
                save("new", with_source[1], folder)
                break
            except InputError:
                outcomes.add([old, new].index(readable(folder)))
        assert readable(killed) in (old, new)
        assert save("new", with_source[1], killed) == new
        shutil.rmtree(killed)
    assert outcomes == {0, 1}


def test_a_file_system_without_links_takes_a_build(save, tmp_path, monkeypatch):
    def refuse(*args, **options):
        raise OSError(errno.EPERM, "Operation not permitted")

    new = save("new", source=False)
    save("old")
    monkeypatch.setattr(Path, "symlink_to", refuse)
    assert save("new", source=False) == new


def test_writers_to_one_folder_take_turns(kernel, tmp_path):
    builds = [with_spirv(kernel, spirv) for spirv in (b"one", b"two")]
    with ThreadPoolExecutor(2) as pool:  # Threads contend for flock just as processes do.
        for _ in range(100):
            list(pool.map(write_build, builds, [tmp_path] * 2))
            files = files_in(tmp_path)
            listed = json.loads(files.pop("launch.json"))["sha256"]
            assert listed == {name: hashlib.sha256(files[name]).hexdigest() for name in files}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda old: {"version": "0.2.0", "configurations": []}, "not written by xeschedule"),
        (lambda old: [], "not written by xeschedule"),
        (lambda old: old | {"format": 3}, "has format 3"),
        (lambda old: old | {"target": "mine"}, "was changed after"),
    ],
)
def test_a_launch_json_that_is_not_ours_is_refused(save, tmp_path, change, words):
    save("old")
    edit_manifest(tmp_path, change)
    before = files_in(tmp_path)
    done = cli("compile", "-o", tmp_path)
    assert done.returncode == 2
    assert words in done.stderr
    assert files_in(tmp_path) == before


def test_an_edited_file_is_neither_replaced_nor_deleted(save, tmp_path, caplog):
    before = save("old") | {SOURCE: b"mine"}
    (tmp_path / SOURCE).write_text("mine")
    with pytest.raises(InputError, match=f"{SOURCE} was changed after"):
        save("new")
    assert files_in(tmp_path) == before
    after = save("new", source=False)
    assert (after[SOURCE], after[SPIRV]) == (b"mine", b"new")
    assert f"{SOURCE} was changed, so it stays" in caplog.text
    with pytest.raises(InputError, match=f"{SOURCE} is no part of an earlier build"):
        save("new")
    assert files_in(tmp_path) == after


def test_only_our_own_files_are_replaced_and_they_keep_their_mode(save, tmp_path):
    save("old")
    (tmp_path / "notes").write_text("mine")
    (tmp_path / SPIRV).chmod(0o600)
    edit_manifest(tmp_path, lambda old: old)  # A new layout is no change.
    after = save("new", source=False)
    assert after.keys() == {"launch.json", SPIRV, "notes"}
    assert json.loads(after["launch.json"])["format"] == 1
    assert stat.S_IMODE((tmp_path / SPIRV).lstat().st_mode) == 0o600


@pytest.mark.parametrize("source", [True, False])
def test_a_build_without_hashes_is_replaced_and_backed_up(save, tmp_path, caplog, source):
    new = save("new", source)
    save("old")
    keys = ("format", "target", "buffers", "kernels")
    edit_manifest(tmp_path, lambda old: {key: old[key] for key in keys})
    (tmp_path / SOURCE).write_text("mine")
    backups = {f"{name}.~1~": content for name, content in files_in(tmp_path).items()}
    assert save("new", source) == new | backups
    assert f"{SOURCE}.~1~" in caplog.text
    assert save("new", source) == new | backups
