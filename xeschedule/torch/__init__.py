"""Run PyTorch models in our kernels: `torch.compile(model, backend="xeschedule")`."""

from xeschedule.torch.compiler import Stats, backend, stats
from xeschedule.torch.memory import to_device
from xeschedule.torch.recording import Recording, record

__all__ = ["Recording", "Stats", "backend", "record", "stats", "to_device"]
