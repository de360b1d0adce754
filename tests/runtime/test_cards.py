"""A card that is present and cannot be used, with stand-ins for sysfs and OpenCL."""

from types import SimpleNamespace

import pytest
from runtime_support import SMALL_FLAGS, cpu
from support import cli

from xeschedule import targets
from xeschedule.errors import MissingToolError
from xeschedule.runtime import cards, devices, queries
from xeschedule.runtime.opencl import cl

RUN = ["run", "--sizes", 8, 32, 32, *SMALL_FLAGS]


@pytest.fixture
def machine(tmp_path):
    """Its OpenCL lists the CPU, and whichever GPUs a test adds."""
    handles = [cpu().handle]

    def plug(pci_id=0xE20B, module="xe", node=True, extensions=None):
        card = tmp_path / "pci" / "0000:03:00.0"
        (card / "drm" / "renderD128").mkdir(parents=True)
        (card / "vendor").write_text("0x8086\n")
        (card / "device").write_text(f"{pci_id:#x}\n")
        if module:
            (tmp_path / module).mkdir()
            (card / "driver").symlink_to(tmp_path / module)
        if node:
            (tmp_path / "renderD128").touch()
        if extensions is not None:
            facts = {"name": "Arc", "vendor_id": 0x8086, "driver_version": "24.35.1", "id": pci_id}
            handles.append(SimpleNamespace(type=cl.device_type.GPU, extensions=extensions, **facts))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(targets, "PCI_DEVICES", tmp_path / "pci")
        patch.setattr(cards, "DEVICE_FILES", tmp_path)
        patch.setattr(devices, "_handles", lambda: handles)
        patch.setattr(queries, "pci_id", lambda handle: handle.id)
        yield plug


@pytest.mark.parametrize(
    ("card", "words"),
    [
        ({}, ["Arc B580", "no OpenCL driver lists it", "24.31"]),
        ({"pci_id": 0xE211}, ["Arc Pro B60", "25.18"]),
        ({"pci_id": 0xE222}, ["Arc Pro B65", "25.27"]),
        ({"module": None}, ["no kernel driver"]),
        ({"module": "vfio-pci"}, ["vfio-pci holds it"]),
        ({"node": False}, ["renderD128 is missing", "--device /dev/dri"]),
        ({"extensions": ""}, ["24.35.1, lacks 2-D block loads"]),
    ],
)
def test_run_stops_with_the_cause_and_the_way_out(machine, card, words):
    machine(**card)
    for choice in ([], ["--device", "gpu"]):
        done = cli(*RUN, *choice)
        assert (done.returncode, done.stdout) == (3, "")
        for each in [*words, cards.RELEASES, "--device cpu"]:
            assert each in done.stderr
    assert words[0] in " ".join(cli("doctor").stdout.split())


def test_a_user_outside_the_render_group_is_told(machine, monkeypatch):
    machine()
    monkeypatch.setattr(cards, "os", SimpleNamespace(access=lambda *_: False, R_OK=4, W_OK=2))
    with pytest.raises(MissingToolError, match="usermod -aG render"):
        devices.select_device()


def test_a_listed_card_that_cannot_be_opened_stops_too(machine):
    machine(0xE223, extensions=" ".join(devices._GPU_EXTENSIONS))
    gpu = devices.select_device()

    def refuse(handles):
        cl.Context.__wrapped__([])

    refuse.__wrapped__ = cl.Context
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cl, "Context", refuse)
        with pytest.raises(MissingToolError, match=r"(?s)cannot be opened.*25\.27"):
            devices.context_of(gpu)


def test_the_cpu_still_runs_when_it_is_asked_for(machine):
    machine(0xE222)
    done = cli(*RUN, "--device", "cpu")
    assert done.returncode == 0 and "b65" in done.stdout


def test_another_intel_gpu_does_not_stop_the_fall_back(machine):
    machine(0x56A0, extensions="")  # an Arc A770
    assert devices.select_device().kind == "cpu"
