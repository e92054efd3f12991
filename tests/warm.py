"""Runs `so101d` in a fork of a process that has imported the large libraries, which saves a second each time.

The command still has a process of its own, and imports all of so101d itself. This file is also that server.
"""

import importlib
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

LIBRARIES = (
    "av",
    "cv2",
    "msgspec",
    "numpy",
    "pyarrow.compute",
    "pyarrow.parquet",
    "scipy.spatial",
    "typer",
    "yaml",
)


class WarmPython:
    def __init__(self):
        self._path, self._server = os.environ.get("PYTHONPATH"), None

    def run(self, arguments, folder, timeout):
        command = [sys.executable, "-m", "so101d", *arguments]
        # Python reads that variable only as it starts, and the libraries of macOS do not survive a fork.
        if os.environ.get("PYTHONPATH") != self._path or sys.platform != "linux":
            return subprocess.run(
                command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=timeout
            )
        pipe = subprocess.PIPE
        self._server = self._server or subprocess.Popen(
            [sys.executable, "-P", __file__], stdin=pipe, stdout=pipe, text=True, process_group=0
        )
        with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as err:
            order = [arguments, str(folder), dict(os.environ), out.name, err.name, timeout]
            try:
                print(json.dumps(order), file=self._server.stdin, flush=True)
                status = int(self._server.stdout.readline())
            except BaseException:
                self.close()
                raise
            assert status != -signal.SIGALRM, f"{command} did not end in {timeout} s:\n{err.read()}"
            return subprocess.CompletedProcess(command, status, out.read(), err.read())

    def close(self):
        if self._server:
            with self._server:
                os.killpg(self._server.pid, signal.SIGKILL)
            self._server = None


def _become_the_command(arguments, folder, environment, out, err, timeout):
    for descriptor, path in enumerate((os.devnull, out, err)):
        with Path(path).open("r+") as file:
            os.dup2(file.fileno(), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    # As `python -m` does.
    sys.path.insert(0, folder)
    sys.argv[1:] = arguments
    signal.alarm(timeout)
    runpy.run_module("so101d", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    for name in LIBRARIES:
        importlib.import_module(name)
    for line in sys.stdin:
        if not (pid := os.fork()):
            _become_the_command(*json.loads(line))
            break
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
