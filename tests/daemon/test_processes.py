import time
from types import SimpleNamespace

from so101d.core.messages import Heartbeat
from so101d.daemon import processes


def test_a_child_that_is_stuck_in_a_driver_is_replaced_without_being_waited_for(monkeypatch):
    """It has no `wait`, and no signal ends it."""
    started, killed = [], []
    stuck = SimpleNamespace(poll=lambda: None)
    monkeypatch.setattr(processes, "spawn", lambda *_: started.append(stuck) or stuck)
    monkeypatch.setattr(processes, "kill", killed.append)
    worker = processes.Worker(processes.WEB._replace(start_seconds=2), lambda _: (Heartbeat(), []), Heartbeat)
    causes, start = [], time.monotonic()
    for tenth in range(35):
        worker.receive(start + tenth / 10)
        causes += filter(None, [worker.failure(start + tenth / 10)])
    assert (causes, len(killed), len(started)) == (["hangs"], 1, 2)
