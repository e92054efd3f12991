import os
import time
from types import SimpleNamespace

from so101d.cameras.camera_launch import ring_for
from so101d.core.messages import Heartbeat, Opening
from so101d.core.settings import CameraSettings
from so101d.daemon import processes
from so101d.daemon.camera_host import CameraHost
from so101d.ipc.channel import Channel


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


def test_a_camera_has_its_time_to_open_after_its_process_has_loaded(monkeypatch):
    launches, notes, camera = [], [], CameraSettings(source=0, width=32, height=24)
    child = SimpleNamespace(poll=lambda: None)
    monkeypatch.setattr(processes, "spawn", lambda _, launch, *__: launches.append(launch) or child)
    monkeypatch.setattr(processes, "kill", lambda _: None)
    context = SimpleNamespace(
        config=SimpleNamespace(settings=SimpleNamespace(cameras={"up": camera})),
        rings={"up": ring_for(camera)},
        narrator=SimpleNamespace(say=notes.append),
    )
    host, start = CameraHost(context, "up"), time.monotonic()

    def wait(first, last):
        for half in range(2 * first, 2 * last):
            host.poll(start + half / 2)

    wait(0, 30)
    Channel(os.dup(launches[0].main), Heartbeat).send(Opening())
    wait(30, 39)
    assert host.unready and not notes
    wait(39, 41)
    assert not host.unready and "it has stalled" in notes[0].text
