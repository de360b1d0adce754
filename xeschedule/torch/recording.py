"""See and tune the kernels that a compiled model runs."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xeschedule.codegen.build import Build
from xeschedule.errors import InputError
from xeschedule.insight.overview import Usage, kernel_table, usages_of
from xeschedule.outputs import check_outputs, write_file
from xeschedule.program.indices import Symbol
from xeschedule.program.program import Program

if TYPE_CHECKING:
    from xeschedule.tuner.results import TuneResult

_active: list[Recording] = []


@dataclass
class _Calls:
    """Those of one graph with one set of parameters, whose sizes then lie in one range."""

    program: Program
    build: Build
    sizes: Mapping[Symbol, int]  # of the last call
    count: int

    @property
    def usages(self) -> list[Usage]:
        params = [kernel.params for kernel in self.build.kernels]
        return usages_of(self.program, params, self.build.target, self.sizes)


class Recording:
    """The graphs that ran inside `with record()`. It prints as tables of their kernels."""

    def __init__(self) -> None:
        self.graphs: dict[int, _Calls] = {}

    def __str__(self) -> str:
        tables = [
            kernel_table(f"graph {number} (called {each.count}×)", each.usages, each.build.target)
            for number, each in enumerate(self.graphs.values(), 1)
        ]
        return "\n".join(tables) or "No compiled graph ran."

    def dump(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write each kernel's IR after each stage, numbered as in the tables; list the files."""
        from xeschedule.driver.configure import expand
        from xeschedule.driver.lower import stage_texts

        files = {}
        for number, graph in enumerate(self._recorded(), 1):
            params, target = [kernel.params for kernel in graph.build.kernels], graph.build.target
            groups = expand(graph.program, params, target)[1]
            for first in (usage.numbers[0] for usage in graph.usages):
                for position, part in enumerate(groups[first - 1], 1):
                    name = f"kernel{first}" if part.is_main else f"kernel{first}-part{position}"
                    for step, (stage, text) in enumerate(stage_texts(part, target)):
                        files[Path(folder, f"graph{number}", name, f"{step}-{stage}.mlir")] = text
        for path, text in files.items():
            check_outputs({"folder": path}, [], make_folders=True)
            write_file(path, text.encode())
        return list(files)

    def tune(self, output: str | os.PathLike[str], **options: Any) -> TuneResult:
        """Tune each distinct kernel into a file for "params". The options are `xs.tune`'s."""
        from xeschedule.tuner.api import tune_programs

        graphs = self._recorded()
        runs = [(each.program, each.sizes, each.count) for each in graphs]
        return tune_programs(runs, output, **{"target": graphs[0].build.target.name, **options})

    def _recorded(self) -> list[_Calls]:
        if not self.graphs:
            raise InputError("no compiled graph ran; call the model inside `with record()`")
        return list(self.graphs.values())


@contextlib.contextmanager
def record() -> Iterator[Recording]:
    """Note the graphs that run, in any thread, whether they were compiled before or are now."""
    _active.append(recording := Recording())
    try:
        yield recording
    finally:
        _active.remove(recording)


def note_call(program: Program, build: Build, sizes: Mapping[Symbol, int]) -> None:
    for recording in _active:
        calls = recording.graphs.setdefault(id(build), _Calls(program, build, sizes, 0))
        calls.sizes, calls.count = sizes, calls.count + 1
