"""A compiled payload, as a function of arrays."""

from __future__ import annotations

import functools
import threading
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xeschedule.codegen.build import Build, Launch
from xeschedule.codegen.executable import Executable
from xeschedule.errors import InputError
from xeschedule.runtime.arrays import Signature
from xeschedule.runtime.resident import DeviceArray

if TYPE_CHECKING:
    from xeschedule.runtime.devices import Device
    from xeschedule.runtime.runner import Runner

_preparing = threading.Lock()


class CompiledKernel:
    """Call it with arrays, by buffer name or in the buffers' order; it never changes them.

    It returns the output, or a tuple if there are several: device arrays if every input is one,
    and otherwise NumPy's. A buffer that is only written may be left out. No device is needed until
    a call: "gpu", "cpu", or by default that of its device arrays, or else the GPU if there is one.
    """

    def __init__(
        self, build: Build | Executable, device: Device | str | None = None, title: str = ""
    ) -> None:
        self.build, self._device, self._title = build, device, title or build.program.name
        self._runners: dict[Device | None, Runner] = {}

    @functools.cached_property
    def _executable(self) -> Executable:
        return Executable.of(self.build) if isinstance(self.build, Build) else self.build

    @functools.cached_property
    def _signature(self) -> Signature:
        return Signature(self.build.program)

    @property
    def params(self) -> Any:
        """The mapping of `auto_*` parameters; for a program of several kernels, a tuple of them."""
        return _one_or_all([launch.params for launch in self._main_launches()])

    @property
    def spirv(self) -> Any:
        """The kernel's SPIR-V as bytes; for a program of several kernels, a tuple of them."""
        return _one_or_all([launch.spirv for launch in self._main_launches()])

    def __call__(self, /, *arrays: Any, **named: Any) -> Any:
        names, notices = self._signature.types, list[str]()
        if len(arrays) > len(names):
            raise InputError(
                f"{len(arrays)} arrays were given, and there are only {', '.join(names)}"
            )
        given = dict(zip(names, arrays, strict=False))
        if twice := sorted(given.keys() & named.keys()):
            raise InputError(f"{twice[0]} was given both by position and by name")
        inputs = self._signature.match(given | named, notices.append)
        resident = [each for each in inputs.values() if isinstance(each, DeviceArray)]
        runner = self._runner(resident[0].device if resident else None)
        for notice in notices:
            warnings.warn(notice, stacklevel=2)
        outputs = list(runner(inputs).values())
        if resident and len(resident) == len(inputs):
            return _one_or_all(outputs)
        return _one_or_all([each.numpy() for each in outputs])

    def save(self, folder: str | Path, native: bool = False) -> list[Path]:
        """Write what `xeschedule compile` writes, and list the files."""
        from xeschedule.codegen.files import write_build

        return write_build(self._executable, folder, native)

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledKernel, (self.build, self._device, self._title)

    def __repr__(self) -> str:
        return f"<CompiledKernel {self._title} for {self.build.target.name}>"

    def _main_launches(self) -> list[Launch]:
        return [self._executable.launches[at] for at in self._executable.main]

    def _runner(self, home: Device | None) -> Runner:
        """`home` is where the call's device arrays are."""
        if home in self._runners:
            return self._runners[home]
        from xeschedule.runtime.devices import select_device
        from xeschedule.runtime.runner import Runner

        device = self._device
        if device is None or isinstance(device, str):
            is_home = home is not None and device in (None, home.kind)
            device = home if home and is_home else select_device(device, self.build.target)
        with _preparing:
            if device not in self._runners:
                self._runners[device] = Runner(device, self._executable)
            return self._runners.setdefault(home, self._runners[device])


def _one_or_all(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else tuple(items)
