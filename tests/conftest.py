"""Fixtures for the optional tools. In CI a missing one fails its tests; elsewhere they skip."""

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
