"""An emulated rig with a record of its wires, and `so101d` processes to run against it."""

import os
import re
import select
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from itertools import pairwise

import psutil
import yaml

from so101d.core.joints import COUNTS_PER_DEGREE, JOINTS
from so101d.core.rig import split
from so101d.servos import registers as reg
from so101d.sim.rig import Rig
from tests.stalls import StallWatch

STEP = int(300 * COUNTS_PER_DEGREE / 30)
ENGAGE_STEP = int(60 * COUNTS_PER_DEGREE / 30)


def wait_until(condition, seconds=30):
    """Gives the condition's first true value. The limit is patience, not a claim about speed."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def largest_step(goals):
    """Of a list of {servo ID: goal}."""
    series = [
        [row[servo] for row in goals if servo in row] for servo in {key for row in goals for key in row}
    ]
    return max(abs(b - a) for each in series for a, b in pairwise(each))


def _last_of_each(goals):
    """Any one write may lack a servo, since one whose reply is late gets no goal."""
    latest = {servo: goal for row in goals for servo, goal in row.items()}
    return [latest[servo] for servo in sorted(latest)]


class Tap:
    """One arm of the rig: its servos, its faults, and every request that reached it."""

    def __init__(self, wire):
        self.wire, self.chain, self.servos = wire, wire.chain, wire.chain.servos
        self.requests = []
        wire.chain.on_request = self.requests.append

    def __getitem__(self, joint):
        return self.servos[JOINTS.index(joint)]

    def writes(self):
        return [write for request in list(self.requests) for write in request.writes()]

    def timed_goals(self, first=0):
        """(time, {servo ID: goal}) for each goal write, from the request with that number."""
        goal = reg.GOAL_POSITION
        rows = [
            (
                request.time,
                {servo: goal.decode(data, at) for servo, at, data in request.writes() if at == goal.address},
            )
            for request in self.requests[first:]
        ]
        return [row for row in rows if row[1]]

    def goals(self, since=0.0):
        return [row for moment, row in self.timed_goals() if moment >= since]

    def last_goals(self):
        return _last_of_each(self.goals())

    def first_goals(self):
        return _last_of_each(reversed(self.goals()))

    def wait_for_goals(self, count):
        """Until so many more goal writes have come."""
        first = len(self.requests)
        wait_until(lambda: len(self.timed_goals(first)) >= count)

    def positions(self):
        return [round(servo.position) for servo in self.servos]

    def torque(self):
        return [servo[reg.TORQUE_ENABLE] for servo in self.servos]


class Program:
    """`so101d` running in the background, with a terminal of its own if asked."""

    def __init__(self, arguments, folder, terminal=False):
        command = [sys.executable, "-m", "so101d", *map(str, arguments)]
        self.log = self.out = ""
        self._children = set()
        if terminal:
            self._terminal, theirs = os.openpty()
            # It takes the terminal as its own, as under a login shell.
            login = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
            command = [sys.executable, "-c", login, *command]
            environment = os.environ | {"TERM": "xterm", "COLUMNS": "200"}
            self.process = subprocess.Popen(command, cwd=folder, stdin=theirs, env=environment)
            os.close(theirs)
            streams = {"log": self._terminal}
        else:
            pipe = subprocess.PIPE
            self.process = subprocess.Popen(
                command, cwd=folder, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe
            )
            streams = {"log": self.process.stderr.fileno(), "out": self.process.stdout.fileno()}
        self._listening = True
        self._readers = [
            threading.Thread(target=self._read, args=each, daemon=True) for each in streams.items()
        ]
        for reader in self._readers:
            reader.start()

    def _read(self, name, descriptor):
        with suppress(OSError):
            while self._listening:
                if select.select([descriptor], [], [], 0.1)[0]:
                    if not (data := os.read(descriptor, 65536)):
                        return
                    setattr(self, name, getattr(self, name) + data.decode(errors="replace"))

    def expect(self, pattern, seconds=30):
        """Waits for the pattern in standard error, or on the terminal."""
        with suppress(AssertionError):
            return wait_until(lambda: re.search(pattern, self.log), seconds)
        raise AssertionError(f"no {pattern!r} in:\n{self.log[-4000:]}")

    def type(self, keys):
        os.write(self._terminal, keys.encode())

    def hang_up(self):
        self._listening = False
        self._readers[0].join()
        os.close(self._terminal)

    def children(self):
        with suppress(psutil.NoSuchProcess):
            self._children.update(psutil.Process(self.process.pid).children(recursive=True))
        # A copy, since the chaos test asks from several threads.
        return [child for child in self._children.copy() if _alive(child)]

    def child(self, module):
        """A process by its module, such as `control`."""

        def find():
            with suppress(psutil.NoSuchProcess):
                return next((each for each in self.children() if f"so101d.{module}" in each.cmdline()), None)

        return wait_until(find)

    def wait(self, seconds=60):
        status = self.process.wait(seconds)
        for reader in self._readers:
            reader.join(5)
        assert "Traceback" not in self.log, self.log
        return status

    def stop(self, number=signal.SIGINT):
        self.process.send_signal(number)
        return self.wait()

    def kill(self):
        """All at once: an orphaned control process would begin to park."""
        self.process.send_signal(signal.SIGSTOP)
        for child in self.children():
            with suppress(psutil.NoSuchProcess):
                child.kill()
        self.process.kill()
        self.process.wait()


def _alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Bench:
    """With `pair=True` there are four arms, and `follower` and `leader` are the left ones.

    `taps` holds each arm by its port's name. `followers` and `leaders` are in the order left, right.
    """

    def __init__(self, folder, **options):
        self.folder = folder
        self.rig = Rig(folder / "rig", **options)
        self.config = self.rig.config
        self.taps = {name: Tap(wire) for name, wire in self.rig.wires.items()}
        self.followers, self.leaders = (
            [tap for name, tap in self.taps.items() if name.endswith(role)] for role in ("follower", "leader")
        )
        self.follower, self.leader = self.followers[0], self.leaders[0]
        self._programs = []
        self._stalls = StallWatch()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for program in self._programs:
            program.kill()
        self._stalls.close()
        self.rig.__exit__()

    def configure(self, **changes):
        """Changes top-level keys, merging into sections."""
        document = yaml.safe_load(self.config.read_text())
        for key, value in changes.items():
            document[key] = document.get(key, {}) | value if isinstance(value, dict) else value
        self.config.write_text(yaml.safe_dump(document, sort_keys=False))

    def configure_arm(self, name, **changes):
        """Changes one arm's section, such as that of `right_follower`."""
        document = yaml.safe_load(self.config.read_text())
        side, _, role = name.rpartition("_")
        (document["arms"][side] if side else document)[role] |= changes
        self.config.write_text(yaml.safe_dump(document, sort_keys=False))

    def hold_leader(self, *degrees):
        """Six values for each leader."""
        for station, values in zip(self.rig.stations.values(), split(degrees), strict=True):
            pose = station.leader_calibration.to_counts(values, "degrees")
            station.leader.chain.script = lambda _, pose=pose: pose

    def start(self, *arguments, terminal=False, config=True):
        arguments = [*arguments, "-c", self.config] if config else arguments
        self._programs.append(Program(arguments, self.folder, terminal))
        return self._programs[-1]

    def run_policy(self, source, *arguments, **options):
        """`source` defines `policy`."""
        (self.folder / "mine.py").write_text(source)
        return self.start("run", "--policy", "mine.py:policy", *arguments, **options)
