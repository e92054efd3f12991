from typing import get_args

import pytest

from so101d import Client
from so101d.cli import ctl
from so101d.core.requests import PolicyChoice
from so101d.ipc.commands import COMMANDS, MOTIONS


def test_ctl_the_client_and_the_api_know_the_same_commands():
    methods = {name for name in dir(Client) if not name.startswith("_")}
    assert methods - {"status", "observations", "observe", "close"} == set(COMMANDS)
    assert set(get_args(ctl.Word)) - {"stop"} == set(COMMANDS) - set(MOTIONS)


@pytest.mark.parametrize("command", [["record"], ["run", "--policy", "hold", "--record"], ["ctl", "record"]])
@pytest.mark.parametrize(("flag", "value"), [("--episodes", 0), ("--reset-seconds", "nan")])
def test_a_recordings_flags_have_the_same_bounds_in_every_command(cli, command, flag, value):
    result = cli(*command, "set", "--task", "pick", "-c", "absent.yaml", flag, value)
    assert result.returncode == 2
    assert f"Invalid value for '{flag}'" in result.stderr


def test_a_recordings_flag_is_refused_without_a_recording(cli):
    result = cli("run", "--policy", "hold", "-c", "absent.yaml", "--reset-seconds", 0)
    assert result.returncode == 2
    assert "--reset-seconds applies to a recording" in result.stderr


def test_a_seed_is_drawn_unless_one_is_given():
    assert len({PolicyChoice("hold").seeded(None).seed for _ in range(5)}) > 1
    assert PolicyChoice("hold").seeded(0).seed == 0
