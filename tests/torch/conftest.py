import importlib.util

import pytest
from support import missing

for name in ("torch", "transformers", "expecttest"):
    # This folder is found as a namespace package, which has no origin.
    if not getattr(importlib.util.find_spec(name), "origin", None):
        missing(f"{name} is missing: pip install -e '.[torch-tests]'")


@pytest.fixture(autouse=True)
def fresh_torch():
    import torch

    from xeschedule.runtime.devices import find_devices, why_missing

    if not find_devices("cpu"):
        missing(why_missing("cpu"))
    torch._dynamo.reset()
    torch.manual_seed(0)
