import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from tuner_fakes import Mishaps, alive, wait_for

from xeschedule.errors import XeScheduleError
from xeschedule.isolation.workers import Failure, Worker


@pytest.fixture
def worker():
    with closing(Worker(Mishaps)) as worker:
        yield worker


@pytest.mark.parametrize(
    ("method", "deadline", "outcome", "words", "replaced"),
    [
        ("abort", 60, "crash", "(Aborted): chatter", True),
        ("hang", 0.2, "timeout", "within 0.2 s", True),
        ("miscompute", 60, "wrong-result", "c[0, 0] is 1", True),
        ("refuse", 60, "build-error", "cannot lower", False),
    ],
)
def test_a_mishap_is_an_outcome_and_work_goes_on(
    worker, capfd, method, deadline, outcome, words, replaced
):
    first = worker.call("pid", deadline=60)
    with pytest.raises(Failure) as caught:
        worker.call(method, deadline=deadline)
    assert caught.value.outcome == outcome
    assert words in str(caught.value)
    assert alive(first) != replaced
    assert (worker.call("pid", deadline=60) != first) == replaced
    assert capfd.readouterr() == ("", "")


def test_a_worker_that_cannot_start_blames_no_candidate():
    with closing(Worker(Mishaps, True)) as worker, pytest.raises(XeScheduleError, match="no such"):
        worker.call("pid", deadline=60)


def test_closing_ends_a_call_under_way(worker, tmp_path):
    note = tmp_path / "pids"
    with ThreadPoolExecutor() as threads:
        call = threads.submit(worker.call, "hang", note, deadline=600)
        pids = wait_for(lambda: note.exists() and note.read_text().split())
        worker.close()
        assert isinstance(call.exception(), Failure)
    wait_for(lambda: not any(map(alive, pids)), 10)
    with pytest.raises(XeScheduleError, match="closed"):
        worker.call("pid", deadline=60)


def test_a_hung_worker_and_its_child_die_with_their_parent(tmp_path):
    note = tmp_path / "pids"
    script = (
        "import sys, tuner_fakes; from xeschedule.isolation.workers import Worker; "
        "Worker(tuner_fakes.Mishaps).call('hang', sys.argv[1], deadline=600)"
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", script, note], env=environment) as parent:
        try:
            pids = wait_for(lambda: note.exists() and note.read_text().split())
            assert all(map(alive, pids))
        finally:
            parent.kill()
    wait_for(lambda: not any(map(alive, pids)), 10)
