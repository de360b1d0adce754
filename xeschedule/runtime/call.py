"""A compiled payload, as a function of NumPy arrays."""

from __future__ import annotations

import threading
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xeschedule.codegen.build import Build
from xeschedule.codegen.files import write_build
from xeschedule.errors import InputError
from xeschedule.kinds.registry import kind_of
from xeschedule.payloads.payload import Payload
from xeschedule.runtime.arrays import arguments_of, match_inputs, outputs_of

if TYPE_CHECKING:
    from xeschedule.runtime.devices import Device
    from xeschedule.runtime.session import Loaded, Session


class CompiledKernel:
    """Call it with arrays, by buffer name or in the buffers' order; it never changes them.

    It returns the output, or a tuple if there are several. A buffer that is only written may be
    left out. No device is needed until the first call: "gpu", "cpu", or by default the GPU if
    there is one.
    """

    def __init__(self, payload: Payload, build: Build, device: Device | str | None = None) -> None:
        self.payload, self.build, self._device = payload, build, device
        self._ready: tuple[Session, list[Loaded]] | None = None
        self._in_use = threading.Lock()

    @property
    def params(self) -> Any:
        """The mapping of `auto_*` parameters; for a chain of matmuls, a tuple of them."""
        return _one_or_all([kernel.params for kernel in self.build.kernels])

    @property
    def spirv(self) -> Any:
        """The kernel's SPIR-V as bytes; for a chain of matmuls, a tuple of them."""
        return _one_or_all([kernel.launch.spirv for kernel in self.build.kernels])

    def __call__(self, /, *arrays: Any, **named: Any) -> Any:
        program, notices = self.build.program, list[str]()
        names = list(arguments_of(program))
        if len(arrays) > len(names):
            raise InputError(
                f"{len(arrays)} arrays were given, and there are only {', '.join(names)}"
            )
        given = dict(zip(names, arrays, strict=False))
        if twice := sorted(given.keys() & named.keys()):
            raise InputError(f"{twice[0]} was given both by position and by name")
        inputs = match_inputs(program, given | named, notices.append)
        with self._in_use:
            session, kernels = self._ready = self._ready or self._prepare()
            for notice in notices:
                warnings.warn(notice, stacklevel=2)
            session.upload(inputs)
            for kernel in kernels:
                session.launch(kernel)
            return _one_or_all(list(session.download(outputs_of(program)).values()))

    def save(self, folder: str | Path, native: bool = False) -> list[Path]:
        """Write what `xeschedule compile` writes, and list the files."""
        return write_build(self.build, folder, native)

    def __repr__(self) -> str:
        problems = "; ".join(
            kind_of(k.dispatch.spec).describe(k.dispatch.spec) for k in self.build.kernels
        )
        return f"<CompiledKernel {problems} for {self.build.target.name}>"

    def _prepare(self) -> tuple[Session, list[Loaded]]:
        from xeschedule.runtime.devices import Device, select_device
        from xeschedule.runtime.session import Session

        device = self._device
        if not isinstance(device, Device):
            device = select_device(device, self.build.target)
        session = Session(device, self.build.program)
        return session, [session.load(launch) for launch in self.build.launches]


def _one_or_all(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else tuple(items)
