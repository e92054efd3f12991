import os
import signal
import subprocess
import sys

from so101d.core.messages import Loaded
from so101d.ipc.child import kill, kill_and_wait, spawn
from tests.rig import wait_until


def sleeper():
    return subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"], process_group=0)


def test_both_streams_go_to_the_given_descriptor(tmp_path, monkeypatch):
    (tmp_path / "noisy.py").write_text("import os\nos.write(1, b'out ')\nos.write(2, b'error')\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with (tmp_path / "output").open("wb") as file:
        spawn("noisy", Loaded(), [], output=file.fileno()).wait()
    assert (tmp_path / "output").read_text() == "out error"


def test_a_child_that_cannot_die_yet_is_not_waited_for_and_is_reaped_later(monkeypatch):
    process = sleeper()
    monkeypatch.setattr(os, "killpg", lambda *_: None)
    kill(process)
    assert not kill_and_wait(process, 0.01)
    os.kill(process.pid, signal.SIGKILL)
    wait_until(lambda: process.returncode == -signal.SIGKILL)


def test_a_caller_can_wait_until_the_child_has_gone():
    process = sleeper()
    assert kill_and_wait(process, 30) and process.poll() == -signal.SIGKILL
