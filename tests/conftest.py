"""Fixtures for the optional tools. In CI a missing one fails its tests; elsewhere they skip."""

import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings
from support import need_tool

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--update-golden", action="store_true", help="rewrite tests/golden")


def pytest_configure(config):
    """One temporary cache for the whole run. The workers of xdist inherit its name."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(prefix="xeschedule-cache-")
        config.add_cleanup(folder.cleanup)
        os.environ["XESCHEDULE_CACHE"] = folder.name
        os.environ["XDG_CONFIG_HOME"] = folder.name  # which has no calibration of this user's


@pytest.fixture
def empty_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("cache")
        patch.setenv("XESCHEDULE_CACHE", str(folder))
        yield folder


@pytest.fixture
def monkeypatch(monkeypatch, empty_cache):
    """A patched compiler must neither be skipped by a hit nor leave its kernels to other tests."""
    return monkeypatch


@pytest.fixture(scope="session")
def ocloc():
    return need_tool("ocloc")


@pytest.fixture(scope="session")
def spirv_val():
    return need_tool("spirv-val")


@pytest.fixture(scope="session")
def mlir_opt_22():
    return need_tool("mlir-opt-22")


@pytest.fixture(scope="session")
def mlir_opt_23():
    return need_tool("mlir-opt-23")
