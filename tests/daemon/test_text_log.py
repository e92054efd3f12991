import logging
import os
import signal
import subprocess
import sys

from so101d import Client, Error
from so101d.daemon.text_log import TextLog
from tests.rig import wait_until


def test_the_log_goes_on_after_a_failed_write_and_counts_it(monkeypatch):
    written, failures = [], [BlockingIOError()]

    def write(_, data):
        if failures:
            raise failures.pop()
        written.append(data.decode())
        return len(data)

    monkeypatch.setattr(os, "write", write)
    with TextLog(as_json=True).shown(lambda: ""):
        for text in ("first", "second"):
            logging.getLogger("so101d").info(text)
        wait_until(lambda: len(written) == 2)
    assert "second" in written[0] and "has lost 1 lines" in written[1]


def test_with_nobody_reading_and_the_terminal_gone_a_noisy_policy_goes_on(bench):
    (bench.folder / "noisy.py").write_text("def policy(obs):\n    print('x' * 500_000)\n    return obs.state")
    command = [
        "nohup",
        sys.executable,
        "-m",
        "so101d",
        "run",
        "--policy",
        "noisy.py:policy",
        "-c",
        bench.config,
    ]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}

    def status():
        try:
            return Client(bench.config).status()
        except Error:
            return None

    with subprocess.Popen(command, cwd=bench.folder, **pipes) as run:
        try:
            wait_until(status)
            run.send_signal(signal.SIGHUP)
            wait_until(lambda: status()["log"]["lost_output_bytes"] > 5_000_000)
            assert (status()["driver"], status()["findings"]) == ("policy", [])
            run.terminate()
            assert run.wait(30) == 0
        finally:
            run.kill()
