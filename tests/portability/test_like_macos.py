import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from so101d.sim import wire
from tests.recording.sessions import add_numbered_cameras, keep_leader_near, lengths, start, timers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it takes Linux's own names away")

IMPORT_ALL = """
import importlib, os, pkgutil
import so101d
from so101d.core.errors import InputError
from so101d.ipc.realtime import lock_memory

assert not hasattr(os, "memfd_create") and not lock_memory()
for module in pkgutil.walk_packages(so101d.__path__, "so101d.", onerror=print):
    try:
        # Importing one of these would start its process.
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
            print(module.name)
    except InputError:
        assert module.name.startswith(("so101d.sim.physics", "so101d.rollout"))
    except ModuleNotFoundError as error:
        assert error.name in ("torch", "lerobot")
"""


@pytest.fixture(autouse=True)
def _like_macos(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("like_macos")), prepend=os.pathsep)
    # The bench's servos are emulated in this process.
    monkeypatch.setattr(wire, "sys", SimpleNamespace(platform="darwin"))
    # MuJoCo still finds itself on Linux.
    monkeypatch.setenv("MUJOCO_GL", "egl")


def test_every_module_imports():
    done = subprocess.run([sys.executable, "-c", IMPORT_ALL], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {"so101d.control.loop", "so101d.web.api", "so101d.sim.wire"} <= set(done.stdout.split())


def test_the_demo_runs(cli):
    done = cli("demo", "--duration", 1)
    assert done.returncode == 0 and "Mode: active" in done.stderr, done.stderr


def test_recording_and_dropping_work(bench, cli):
    keep_leader_near(bench)
    add_numbered_cameras(bench)
    program = start(bench, *timers(2, 0.5, 0))
    assert program.wait() == 0, program.log
    assert cli("dataset", "drop", "set", "--episode", 0).returncode == 0
    assert lengths(bench.folder / "set") == [15]
