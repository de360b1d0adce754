"""The loop that fills a study."""

from __future__ import annotations

import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager

from xeschedule.isolation.workers import Terminated
from xeschedule.tuner.backends.evaluator import Evaluator
from xeschedule.tuner.records import Evaluation, Trial
from xeschedule.tuner.studies.study import Claim, Study

TICK = 0.1  # seconds between looks at Ctrl-C, and at peers
PATIENCE = 20.0  # seconds to wait for the last trials of peers, so as to report on them too
MOST_TERMINATIONS = 3  # of the workers of one trial


def fill(
    study: Study,
    evaluator: Evaluator,
    size: int,
    end: float,
    on_trials: Callable[[list[Trial]], None],
) -> None:
    """Go on until the study has `size` trials, the space is used up, or the clock passes `end`.

    Trials under way at `end` are finished. Ctrl-C puts them back, and raises KeyboardInterrupt.
    """
    running: dict[Future[Evaluation], Claim] = {}
    terminations: Counter[int] = Counter()
    threads = ThreadPoolExecutor(evaluator.width)

    def settle(future: Future[Evaluation], stopping: bool) -> None:
        claim, error = running.pop(future), future.exception()
        terminations[claim.trial_id] += isinstance(error, Terminated)
        if stopping and (error or not future.result().worked):
            study.put_back(claim)  # The signal may have reached its compiler too.
        elif isinstance(error, Terminated) and terminations[claim.trial_id] < MOST_TERMINATIONS:
            study.put_back(claim)
        else:
            study.finish(claim, future.result())

    with _deferred_interrupt() as interrupted:
        try:
            on_trials(trials := study.trials())
            evaluator.remember(study.every_trial())
            last_news = time.monotonic()
            owes_default = evaluator.default not in [None, *(trial.params for trial in trials)]
            while not interrupted.is_set():
                # The default goes alone, so that any best so far has been compared with it.
                is_first, owes_default = owes_default or not trials, False
                width, in_time = (
                    1 if is_first else evaluator.width,
                    is_first or time.monotonic() < end,
                )
                while in_time and len(running) < width and (claim := study.claim(size)):
                    running[threads.submit(evaluator.evaluate, claim.params)] = claim
                if running:
                    if not (done := wait(running, TICK, FIRST_COMPLETED).done):
                        continue
                    for future in sorted(done, key=lambda each: running[each].trial_id):
                        settle(future, interrupted.is_set())
                elif in_time and study.held_by_peers and time.monotonic() < last_news + PATIENCE:
                    time.sleep(TICK)
                else:
                    on_trials(study.trials())
                    break
                if (latest := study.trials()) != trials:
                    last_news = time.monotonic()
                    on_trials(trials := latest)
                    evaluator.remember(trials)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)  # Closing the crew ends them.
            study.give_back()


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Hold Ctrl-C back until no write to the study is under way. A second one is not held."""
    interrupted = threading.Event()
    previous = {}

    def hold(number: int, frame: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) is signal.default_int_handler:
                previous[number] = signal.signal(number, hold)
    try:
        yield interrupted
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if interrupted.is_set():
        raise KeyboardInterrupt
