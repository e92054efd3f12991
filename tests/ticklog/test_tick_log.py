import errno
import logging
import os
import re
import signal
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
from mcap.writer import Writer

import so101d
from so101d.core.conditions import Condition, Finding
from so101d.core.errors import InputError
from so101d.core.messages import Privileges, Tick
from so101d.core.state import Inputs, Output, State
from so101d.files.config import load_config
from so101d.ticklog import records as stored
from so101d.ticklog import tick_log
from tests.rig import wait_until
from tests.ticklog.logged import QUICK, records, replayed


def so_far(folder, kind=stored.Tick):
    with suppress(InputError):
        return records(folder, kind)
    return []


def written_goals(ticks):
    rows = [
        {at + 1: each.goal for at, each in enumerate(tick.joints) if each.goal is not None} for tick in ticks
    ]
    return [row for row in rows if row]


def test_serve_logs_what_reached_the_wire_and_it_replays_after_sigkill(bench, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(bench.folder / "state"))
    daemon = bench.start("serve")
    folder = Path(daemon.expect(r"The tick log is in (.*)\n")[1])
    assert folder.is_relative_to(bench.folder / "state")
    so101d.Client(bench.config).teleop()
    bench.follower.wait_for_goals(30)
    sent = bench.follower.goals()
    wait_until(lambda: written_goals(so_far(folder))[: len(sent)] == sent)

    daemon.child("control").kill()
    wait_until(lambda: len(so_far(folder, stored.Run)) == 2 and so_far(folder)[-1].mode == "hold")
    before = len(so_far(folder))
    daemon.kill()
    replay = replayed(folder)
    assert replay.different == 0
    assert replay.same + replay.skipped >= before
    assert replay.same > 30
    assert list((folder / "incidents").glob("fault-*.mcap"))


@pytest.mark.parametrize(("frozen_for", "cause"), [(1, "late or frozen"), (2.6, "process replaced")])
def test_a_frozen_control_process_fails_the_report_and_shows_in_status(bench, cli, frozen_for, cause):
    bench.configure(tick_log={"folder": "ticks"})
    daemon, client = bench.start("serve"), so101d.Client(bench.config)
    daemon.expect("The tick log is in")
    client.teleop()
    bench.follower.wait_for_goals(5)
    control = daemon.child("control")
    control.suspend()
    time.sleep(frozen_for)
    with suppress(psutil.NoSuchProcess):
        control.resume()
    wait_until(lambda: client.status()["skipped_slots"] >= 25)
    assert client.status()["overruns"]
    daemon.stop(signal.SIGTERM)
    result = cli("report", "-c", bench.config, "--max-overruns", 0)
    assert result.returncode == 1
    assert cause in result.stdout
    overruns, skipped = re.search(r"loop overruns: (\d+) .slots skipped: (\d+)", daemon.out).groups()
    assert f"Overruns: {overruns}; skipped slots: {skipped}" in result.stdout


def test_a_foreground_command_logs_only_when_it_is_asked_to(bench, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(bench.folder / "state"))
    assert bench.start("teleop", "--duration", 0.1).wait() == 0
    assert not (bench.folder / "state").exists()
    bench.configure(tick_log={"folder": "ticks"})
    assert bench.start("teleop", "--duration", 0.1).wait() == 0
    ticks = records(bench.config.parent / "ticks")
    assert ticks[-1].mode == "idle"
    assert replayed(bench.config.parent / "ticks").different == 0


def test_a_folder_that_cannot_be_written_does_not_stop_the_arm(bench):
    bench.configure(tick_log={"folder": f"{bench.config}/under-a-file"})
    daemon = bench.start("serve")
    daemon.expect("Cannot write the tick log in .*under-a-file")
    so101d.Client(bench.config).teleop()
    bench.follower.wait_for_goals(5)
    assert daemon.stop(signal.SIGTERM) == 0
    assert daemon.log.count("Cannot write the tick log") == 1


@pytest.fixture
def part(bench, caplog):
    caplog.set_level(logging.INFO, "so101d")
    bench.configure(tick_log={"folder": str(bench.folder / "ticks")})
    with closing(tick_log.TickLog(load_config(bench.config), "serve")) as part:
        yield part


def give(part, slot, *findings):
    tick = Tick(
        slot, slot / 30, QUICK, 0.0, Inputs(connected=False), State(findings=findings), Output(), (), None
    )
    part.on_tick(tick, 1, Privileges(True, True))


def test_a_stalled_disk_costs_the_log_ticks_and_the_daemon_nothing(part, tmp_path, monkeypatch, caplog):
    moving, add = threading.Event(), Writer.add_message
    monkeypatch.setattr(Writer, "add_message", lambda *arguments: moving.wait() and add(*arguments))
    for slot in range(2000):
        give(part, slot)
    moving.set()
    wait_until(lambda: len(so_far(tmp_path / "ticks")) >= 300)
    give(part, 2000)
    part.close()
    ticks = records(tmp_path / "ticks")
    assert len(ticks) <= 302
    assert len(ticks) + sum(each.dropped for each in ticks) == 2001
    assert caplog.text.count("the disk does not keep up") == 1


def test_a_full_disk_leaves_no_empty_files_and_the_log_goes_on_after_it(part, tmp_path, monkeypatch, caplog):
    tries = []

    def full(*_):
        tries.append(1)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(tick_log, "_RETRY_SECONDS", 0.01)
    with monkeypatch.context() as patch:
        patch.setattr(Writer, "add_message", full)
        for slot in range(5):
            give(part, slot)
        wait_until(lambda: len(tries) == 5)
    give(part, 5)
    wait_until(lambda: "being written again" in caplog.text)
    assert [(each.slot, each.dropped) for each in so_far(tmp_path / "ticks")] == [(5, 5)]
    assert len(list((tmp_path / "ticks").iterdir())) == 1
    assert caplog.text.count("No space left") == 1


def test_the_log_goes_on_after_a_tick_that_cannot_be_encoded_even_when_it_is_closing(part, tmp_path, caplog):
    give(part, 0, Finding(Condition.FOLLOWER_LOST, detail="\udcff"))
    wait_until(lambda: "Cannot write the tick log" in caplog.text)
    give(part, 1)
    part.close()
    assert [(each.slot, each.dropped) for each in records(tmp_path / "ticks")] == [(1, 1)]
