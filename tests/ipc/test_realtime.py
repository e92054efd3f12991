import os
import re
import subprocess
import sys

import pytest

from so101d.ipc.realtime import GRANT_COMMAND

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these are Linux's privileges")

REFUSED = """
import os, resource
from so101d.ipc import realtime
realtime.take_priority = lambda _: False
os.nice(3)
print(realtime.take_privileges())
print(os.nice(0), resource.getrlimit(resource.RLIMIT_RTTIME)[1])
"""


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def test_without_priority_it_asks_realtimekit_and_then_takes_a_short_slice(tmp_path):
    script(tmp_path / "busctl", f'echo "$@" > {tmp_path}/asked; exit 1')
    printed = subprocess.check_output([sys.executable, "-c", REFUSED], env={"PATH": tmp_path}, text=True)
    granted, rest = printed.splitlines()
    assert re.search(r"MakeThreadRealtimeWithPID ttu (\d+) \1 20$", (tmp_path / "asked").read_text())
    assert rest == f"{min(os.nice(0) + 3, 19)} 200000"
    assert granted.startswith("real-time priority: no")
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 12):
        assert granted.endswith("short time slice: yes")


def test_the_advised_command_writes_both_limits(tmp_path):
    script(tmp_path / "sudo", "cat")
    environment = {"PATH": f"{tmp_path}:{os.defpath}", "USER": "owner"}
    written = subprocess.check_output(GRANT_COMMAND, shell=True, env=environment, text=True)
    assert written == "owner - rtprio 40\nowner - memlock unlimited\n"
