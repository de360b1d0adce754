"""Who hears how a search is going: nobody, or a person at standard error."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tqdm import tqdm

from xeschedule.tuner.records import Source, Trial, fastest_first, unit
from xeschedule.tuner.subjects import Subject

Watcher = Callable[[Sequence[Trial]], None]


class Progress:
    """Says nothing."""

    def notice(self, message: str) -> None:
        pass

    @contextmanager
    def watch(self, subject: Subject, source: Source, size: int | None) -> Iterator[Watcher]:
        """Gives a function to call with a study's trials, first and whenever there are more."""
        yield lambda trials: None


class ProgressBar(Progress):
    """A bar on a terminal. In a log, a line whenever the best improves."""

    def __init__(self, say: Callable[[str], None] | None = None) -> None:
        self._say = say or (lambda message: print(message, file=sys.stderr))

    def notice(self, message: str) -> None:
        self._say(message)

    @contextmanager
    def watch(self, subject: Subject, source: Source, size: int | None) -> Iterator[Watcher]:
        bar = None
        shown = None

        def show(trials: Sequence[Trial]) -> None:
            nonlocal bar, shown
            if bar is None:
                resumed = f", resuming after {len(trials)} trials" if trials else ""
                print(f"tuning {subject.title}{resumed}", file=sys.stderr)
                total = size and max(size, len(trials))
                bar = tqdm(total=total, initial=len(trials), unit="trial", disable=None)
            best = next(iter(fastest_first(trials)), None)
            text = (
                f"best {best.figure} {unit(subject)}, {source}" if best else "none has worked yet"
            )
            if not bar.disable:
                bar.set_postfix_str(text, refresh=False)
                bar.update(len(trials) - bar.n)
            elif best != shown:
                print(f"  {len(trials)}{f'/{size}' if size else ''}: {text}", file=sys.stderr)
            shown = best

        try:
            yield show
        finally:
            if bar is not None:
                bar.close()
