"""One daemon, taken through a seed's plan by three kinds of client at once."""

import http.client
import json
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import psutil

import so101d
from so101d.servos import registers as reg
from so101d.sim.arms import KITS
from so101d.sim.faults import inject
from tests.chaos import plan
from tests.chaos.witness import Witness
from tests.rig import Bench, wait_until
from tests.stalls import SAFETY

_POLICIES = Path(__file__).with_name("policies.py")
_STORED = Path(__file__).parents[1] / "compatibility/data/b0a5332/dataset"
_PATIENCE_SECONDS, _AWAITED_SECONDS = 60, 3
# How long a fault waits for its victim to exist.
_AMBUSH_SECONDS = 15
# The daemon rightly gives up on a control process that keeps dying before its first tick.
_CONTROL_GRACE_SECONDS = 3


def survive(folder, seed, seconds):
    """Gives counts of what was done. Fails with the seed and the history."""
    kit = list(KITS)[seed % len(KITS)]
    with Bench(folder, cameras=("up",), build=KITS[kit]) as bench:
        session = _Session(bench)
        title = f"seed {seed}, {seconds:g} s, kit {kit}"
        try:
            session.play(
                plan.orders(seed), plan.motions(seed), plan.faults(seed, seconds, KITS[kit].volts), seconds
            )
            session.finish()
        except Exception as error:
            raise AssertionError(f"{title}: {error}\n{session.story()}") from error
        finally:
            # Last, so that no other failure can hide these.
            (folder / "history.txt").write_text(session.story())
            seen = session.witness.verdict(title)
            assert not session.crashes(), f"{SAFETY}: {title}: {session.crashes()}\n{session.story()}"
    return session.counts + seen


class _Session:
    def __init__(self, bench):
        self._bench, self._data = bench, bench.folder / "data"
        self.witness, self.counts = Witness(bench), Counter()
        self._errors, self._running, self._over = [], set(), threading.Event()
        self._asked_to_end = False
        shutil.copytree(_STORED, self._data / "stored")
        policies = {name: f"{_POLICIES}:{name}" for name in plan.POLICIES}
        bench.configure(
            cameras={"up": {"source": str(bench.rig.cameras["up"]), "width": 64, "height": 48}},
            web={"policies": policies, "datasets": {"data": str(self._data)}},
            tick_log={"folder": str(bench.folder / "ticks")},
        )
        self._daemon = bench.start("serve", "--http", 0)
        self._port = int(self._daemon.expect(r"http://127.0.0.1:(\d+)/")[1])
        self._client = so101d.Client(bench.config)
        wait_until(lambda: self._client.status()["mode"] == "idle")
        # Nothing moves until the dashboard answers, which on a busy machine would be after the first faults.
        self._by_http("end", {})

    def story(self):
        return f"{self.witness.history()}\n\nThe daemon's log:\n{self._daemon.log}"

    def crashes(self):
        ended = self._daemon.process.poll() is not None and not self._asked_to_end
        traceback = "Traceback" in self._daemon.log
        return self._errors + ["the daemon ended"] * ended + ["the log has a traceback"] * traceback

    def play(self, orders, motions, faults, seconds):
        start = time.monotonic()
        self._begin(self._harm, sorted(faults), start)
        self._begin(self._keep_sending, motions)
        for order in orders:
            if self.crashes() or time.monotonic() > start + seconds:
                break
            sending = self._begin(self._order, order.client, order.word, order.arguments)
            sending.join(_AWAITED_SECONDS * order.awaited)
            time.sleep(order.pause)
        # This cures every fault, since a command may be waiting for a camera or an arm.
        self._over.set()
        wait_until(lambda: not self._running, _PATIENCE_SECONDS)

    def finish(self):
        """With every fault cured, the daemon must still drive, park and end well."""
        self._order("python", "end", {})
        wait_until(lambda: self._order("python", "teleop", {}) == "done" or time.sleep(0.5))
        self._asked_to_end = True
        self.witness.command("park", lambda: ("unknown", f"SIGINT gave status {self._daemon.stop()}"))
        assert not any(self._bench.follower.torque()), "the arm was not parked at the end"

    def _begin(self, function, *arguments):
        def run():
            try:
                function(*arguments)
            except Exception as error:
                self._errors.append(f"{arguments}: {error!r}")
            self._running.remove(thread)

        self._running.add(thread := threading.Thread(target=run, daemon=True))
        thread.start()
        return thread

    def _keep_sending(self, motions):
        """The judge is not told, since none of these may ever undo a stop."""
        for word, pose in motions:
            if self._over.wait(0.1):
                return
            try:
                getattr(so101d.Client(self._bench.config), word)(pose)
                self.counts["motions done"] += 1
            except so101d.Error:
                self.counts["motions refused"] += 1

    def _harm(self, faults, start):
        for fault in faults:
            if self._over.wait(start + fault.time - time.monotonic()):
                return
            if fault.line.startswith(("kill", "freeze")):
                self._begin(self._harm_process, *fault.line.split(), fault.seconds)
            else:
                self._begin(self._harm_rig, fault)

    def _order(self, client, word, arguments):
        send = {"python": self._by_python, "ctl": self._by_ctl, "http": self._by_http}[client]
        label = " ".join([*map(str, arguments.values()), f"({client})"])
        outcome = self.witness.command(word, lambda: send(word, dict(arguments)), label)
        self.counts.update(["commands", f"commands {outcome}"])
        return outcome

    def _target(self, arguments):
        if "name" in arguments:
            return [f"{_POLICIES}:{arguments.pop('name')}"]
        return [str(self._data / arguments.pop("dataset"))] if "dataset" in arguments else []

    def _by_python(self, word, arguments):
        try:
            getattr(self._client, "hold" if word == "stop" else word)(*self._target(arguments), **arguments)
        except so101d.Error as error:
            return "refused", str(error)
        return "done", ""

    def _by_ctl(self, word, arguments):
        command = [sys.executable, "-m", "so101d", "ctl", word, *self._target(arguments)]
        command += [f"--{key.replace('_', '-')}={value}" for key, value in arguments.items()]
        result = subprocess.run([*command, "-c", self._bench.config], capture_output=True, text=True)
        assert "Traceback" not in result.stderr and "Usage" not in result.stderr, result.stderr
        return "refused" if result.returncode else "done", result.stderr

    def _by_http(self, word, arguments):
        if "dataset" in arguments:
            arguments["dataset"] = f"data/{arguments['dataset']}"
        try:
            with closing(http.client.HTTPConnection("127.0.0.1", self._port)) as connection:
                connection.request("POST", f"/api/v1/commands/{word}", json.dumps(arguments))
                response = connection.getresponse()
                said = response.read().decode()
        except (OSError, http.client.HTTPException) as error:
            return "unknown", repr(error)
        assert response.status != 500, said
        return ("done", "") if response.status == 200 else ("refused", said)

    def _note_fault(self, line):
        self.witness.note(f"! {line}")
        self.counts["faults"] += 1

    def _ambush(self, find):
        deadline = time.monotonic() + _AMBUSH_SECONDS
        while not (found := find()) and time.monotonic() < deadline and not self._over.wait(0.3):
            pass
        return found

    def _harm_rig(self, fault):
        def strike():
            target, kind, *_ = fault.line.split()
            with self._bench.rig.follower.lock:
                # A servo counts a turn only while a hand can move it.
                if kind == "turn" and self._bench.follower[target][reg.TORQUE_ENABLE]:
                    return False
                inject(self._bench.rig, fault.line)
            return True

        if self._ambush(strike):
            self._note_fault(fault.line)
            if fault.cure:
                self._over.wait(fault.seconds)
                inject(self._bench.rig, fault.cure)
                self.witness.note(f"! {fault.cure}")

    def _harm_process(self, deed, name, seconds):
        def find():
            grace = _CONTROL_GRACE_SECONDS if name == "control" else 0
            with suppress(psutil.NoSuchProcess):
                for child in self._daemon.children():
                    if f"so101d.{name}" in child.cmdline() and time.time() - child.create_time() > grace:
                        return child
            return None

        if victim := self._ambush(find):
            with suppress(psutil.NoSuchProcess):
                (victim.kill if deed == "kill" else victim.suspend)()
                self._note_fault(f"{deed} {name}")
                self.counts[f"faults of {name}"] += 1
                if deed == "freeze":
                    self._over.wait(seconds)
                    victim.resume()
                    self.witness.note(f"! thaw {name}")
