import time
from types import SimpleNamespace

import pytest

from so101d.daemon.script_lease import ScriptLease
from tests.core.supervisor.virtual_daemon import VirtualDaemon

ME, OTHER = 7, 8


def leased(*stops):
    """A daemon that a script drives, and that has then been stopped. Also what its lease reports."""
    daemon, reported = VirtualDaemon(), []
    daemon.do("script")
    for command, caller in stops:
        daemon.ask(command, caller=caller)
        daemon.run(0.1)
    lease = ScriptLease(SimpleNamespace(supervision=daemon.s, report=reported.append))
    lease.attach(ME)
    return lease, reported


def test_only_the_last_script_to_leave_ends_the_daemon():
    lease, reported = leased(("hold", ME))
    lease.attach(OTHER)
    assert (lease.leave(OTHER), reported) == ("stays", [])
    assert (lease.leave(ME), len(reported)) == ("ends", 1)


@pytest.mark.parametrize(
    "stops", [[("hold", OTHER)], [("hold", 0), ("hold", ME)], [("hold", ME), ("hold", 0)]]
)
def test_it_never_parks_under_another_s_hold(stops):
    lease, reported = leased(*stops)
    assert lease.leave(ME) == "stopped"
    lease.poll(time.monotonic() + 3600)
    assert reported == []


@pytest.mark.parametrize(("stops", "going"), [([], "lose"), ([("park", OTHER)], "leave")])
def test_it_ends_a_little_later_after_a_death_or_another_s_park(stops, going):
    lease, reported = leased(*stops)
    before = time.monotonic()
    getattr(lease, going)(ME)
    lease.poll(before + 4)
    assert reported == []
    lease.poll(time.monotonic() + 6)
    assert len(reported) == 1
