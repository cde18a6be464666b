import logging
import os
import threading
import time

import numpy as np
import pytest

from mo.errors import UsageError
from mo.graph.storage import ScratchFile
from mo.measure.runtime.bounds import Bounds, ChildDied, Lifeline
from mo.measure.runtime.forked import call_in_fork
from tests.processes import linux_only

pytestmark = linux_only
AMPLE = Bounds(60)
log = logging.getLogger("mo")


def test_the_value_and_the_log_come_back_from_another_process(caplog):
    def work():
        log.warning("about %s", threading.Lock)
        return os.getpid()

    assert call_in_fork(work, AMPLE) not in (None, os.getpid())
    assert caplog.messages == [f"about {threading.Lock}"]


@pytest.mark.parametrize(
    ("error", "kind", "text"),
    [
        (UsageError("wrong"), UsageError, "^wrong"),
        (OSError(28, "full"), OSError, "Errno 28"),
        (ValueError(threading.Lock()), RuntimeError, "^ValueError: <unlocked"),
    ],
)
def test_an_exception_comes_back_with_its_place(error, kind, text):
    def work():
        raise error

    with pytest.raises(kind, match=text) as caught:
        call_in_fork(work, AMPLE)
    assert "in work" in caught.value.__notes__[0]


def test_a_death_names_the_last_stage(caplog):
    def work():
        log.info("mixing")
        log.debug("a detail")
        os._exit(7)

    with caplog.at_level(logging.DEBUG, "mo"), pytest.raises(ChildDied, match=r"^ended with status 7 while mixing$"):
        call_in_fork(work, AMPLE)


def test_only_silence_counts_against_the_time():
    def work():
        for _ in range(15):
            time.sleep(0.05)
            log.warning("still here")
        return "done"

    assert call_in_fork(work, Bounds(0.5)) == "done"
    with pytest.raises(ChildDied, match=r"stopped after 0.2 s"):
        call_in_fork(lambda: time.sleep(60), Bounds(0.2))


def test_memory_is_bounded():
    def work():
        return [time.sleep(0.02) or np.ones(10_000_000, np.uint8) for _ in range(50)] and None

    with pytest.raises(ChildDied, match=r"stopped at 0.1 GB of memory"):
        call_in_fork(work, Bounds(60, 100e6))


def test_a_fork_that_reads_the_scratch_file_does_not_disturb_its_parent():
    scratch = ScratchFile()
    spans = [scratch.append([bytes([at]) * 6000]) for at in range(9)]
    assert spans[0].read() == bytes([0]) * 6000
    assert call_in_fork(spans[5].read, AMPLE) == bytes([5]) * 6000
    assert spans[1].read() == bytes([1]) * 6000


@pytest.mark.parametrize("pid", [0, -1])
def test_a_lifeline_is_tied_to_one_process_only(monkeypatch, pid):
    calls, lifeline = [], Lifeline()
    monkeypatch.setattr("fcntl.fcntl", lambda *arguments: calls.append(arguments))
    with pytest.raises(ValueError, match="one process"):
        lifeline.tie(pid)
    lifeline.close()
    assert not calls
