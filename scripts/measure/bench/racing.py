"""One run: contenders started together, each on a rig of its own, and watched from outside."""

import json
import os
import select
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress

import numpy as np
import psutil
from commands import HERE

START_PATIENCE_SECONDS = 120
# For the ramp to end.
WARM_UP_SECONDS = 3
# In periods. A tick is late when its goal write comes this long after the one before.
LATE = 1.5


class Contender:
    def __init__(self, folder, arms, cameras, cleanup):
        self.folder, self._cleanup = folder, cleanup
        command = [sys.executable, HERE / "tapped_rig.py", folder, arms, *cameras]
        self._rig = self._spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self._expect(b"ready\n")

    def start(self, command, terminal):
        output = self._terminal() if terminal else self._cleanup.enter_context(self._log.open("w"))
        environment = os.environ | {"TERM": "xterm", "COLUMNS": "120", "LINES": "40", "HF_HUB_OFFLINE": "1"}
        self._started = time.monotonic()
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        self._process = self._spawn(command, env=environment, **streams)

    def await_motion(self):
        self._expect(b"moving\n")

    def lose(self, chance):
        self._rig.stdin.write(f"follower lose {chance}\nleader lose {chance}\n".encode())

    def begin(self):
        self._since, self._cpu_before = time.monotonic(), self._cpu_seconds()

    def end(self):
        self._until = time.monotonic()
        self._cpu = (self._cpu_seconds() - self._cpu_before) / (self._until - self._since)

    def figures(self, rate):
        """Memory is read only now, since reading it stalls the process."""
        alive = self._process.poll() is None
        family = _family(self._process) if alive else []
        seen = {
            "realtime": any(os.sched_getscheduler(each.pid) & os.SCHED_FIFO for each in family),
            "quit": not alive,
            "memory": sum(each.memory_full_info().pss for each in family) / 1e6 if alive else None,
            "cpu": self._cpu * 100 if alive else None,
        }
        ticks = _joined(*map(np.array, json.loads(self._rig.communicate()[0])))
        seen["start"] = ticks[0, 1] - self._started
        asked, written, wire, apart = ticks[(ticks[:, 1] >= self._since) & (ticks[:, 1] <= self._until)].T
        if len(written) < 2:
            return seen
        periods = np.diff(written)
        errors = np.abs(periods - 1 / rate) * 1e3
        return seen | {
            "rate": 1 / periods.mean(),
            "errors": errors.round(3).tolist(),
            "median_error": np.median(errors),
            "p99_error": np.percentile(errors, 99),
            "late": int((periods > LATE / rate).sum()),
            "longest_gap": periods.max() * 1e3,
            "read_to_write": np.median(written - asked) * 1e3,
            "beyond_wire": np.median(written - asked - wire) * 1e3,
            "median_apart": np.median(apart) * 1e3,
            "p99_apart": np.percentile(apart, 99) * 1e3,
        }

    @property
    def _log(self):
        return self.folder / "output.log"

    def _expect(self, line):
        said = select.select([self._rig.stdout], [], [], START_PATIENCE_SECONDS)[0]
        if not said or self._rig.stdout.readline() != line:
            output = self._log.read_text()[-3000:] if self._log.exists() else ""
            sys.exit(f"error: {self.folder.name} did not start.\n{output}")

    def _spawn(self, command, **options):
        process = subprocess.Popen(list(map(str, command)), **options)
        self._cleanup.callback(_kill, process)
        return process

    def _terminal(self):
        ours, theirs = os.openpty()
        self._cleanup.callback(os.close, theirs)
        threading.Thread(target=_drain, args=(ours,), daemon=True).start()
        return theirs

    def _cpu_seconds(self):
        """From the scheduler's own count, since the usual one is sampled, and too coarse for a short tick."""
        nanoseconds = 0
        for process in _family(self._process):
            with suppress(OSError):
                # The clock of all its threads, as clock_getcpuclockid(3) makes it.
                nanoseconds += time.clock_gettime_ns(~process.pid << 3 | 2)
        return nanoseconds / 1e9


def race(scenario, commands, folder, seconds):
    """`commands` maps each contender's name to a function from its rig's folder to its command."""
    with ExitStack() as cleanup:
        contenders = {
            name: Contender(folder / name, scenario.arms, () if name == "bare" else scenario.cameras, cleanup)
            for name in commands
        }
        for name, contender in contenders.items():
            contender.start(commands[name](contender.folder), scenario.terminal)
        for contender in contenders.values():
            contender.await_motion()
        for _ in range(scenario.hogs):
            cleanup.callback(_kill, subprocess.Popen([sys.executable, "-c", "while True: pass"]))
        time.sleep(WARM_UP_SECONDS)
        for contender in contenders.values():
            contender.lose(scenario.lost)
            contender.begin()
        time.sleep(seconds)
        for contender in contenders.values():
            contender.end()
        return {name: contender.figures(scenario.rate) for name, contender in contenders.items()}


def _joined(left, right=None):
    """Each tick's first read request, last goal write, wire time, and the time between its goal writes."""
    if right is None:
        return np.column_stack([left, np.zeros(len(left))])
    right = right[[np.abs(right[:, 1] - written).argmin() for written in left[:, 1]]]
    first, last = np.minimum(left, right), np.maximum(left, right)
    return np.column_stack([first[:, 0], last[:, 1], last[:, 2], last[:, 1] - first[:, 1]])


def _family(process):
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        return [parent, *parent.children(recursive=True)]
    return []


def _kill(process):
    for member in _family(process) if process.poll() is None else ():
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()


def _drain(terminal):
    with suppress(OSError):
        while os.read(terminal, 65536):
            pass
    os.close(terminal)
