"""Records a bench's wires and commands, and holds them against the judge."""

import json
import time
from collections import Counter

from so101d.servos import registers as reg
from so101d.sim.script import REST
from tests.chaos.judge import DEGREE, Command, FollowerJudge, Limits, Packet, judge_leader
from tests.stalls import SAFETY

# From Feetech's manual.
_TORQUE, _GOAL, _BROADCAST, _OVERHEAT = 40, 42, 0xFE, 4
_CUTS_TORQUE = (0x06, 0x08, 0x0A)
_HISTORY_SECONDS = 8


def listen(tap):
    """The list to which each request that reaches this arm is added."""
    packets, servos = [], tap.servos

    def note(request):
        def called(servo_id):
            return [joint for joint, each in enumerate(servos) if servo_id in (each[reg.ID], _BROADCAST)]

        goals, torques = {}, {}
        if request.instruction in _CUTS_TORQUE:
            torques = dict.fromkeys(called(request.servo), 0)
        for servo_id, address, data in request.writes():
            memory = dict(enumerate(data, address))
            if _GOAL in memory:
                goals |= dict.fromkeys(called(servo_id), memory[_GOAL] + 256 * memory[_GOAL + 1])
            if _TORQUE in memory:
                torques |= dict.fromkeys(called(servo_id), memory[_TORQUE])
        truth = [
            (
                round(each.position) % 4096,
                each[reg.GOAL_POSITION],
                each[reg.TORQUE_ENABLE] == 1,
                each.motor.celsius,
                bool(each.status & _OVERHEAT or each.hidden_turns or not 0 <= each.position < 4096),
            )
            for each in servos
        ]
        packets.append(Packet(request.time, *zip(*truth, strict=True), goals, torques))

    tap.chain.on_request = note
    return packets


def default_limits(calibration, rest):
    """From a calibration file, and the defaults in docs/guides/safety.md at 30 Hz."""
    ranges = [(each["range_min"], each["range_max"]) for each in json.loads(calibration.read_text()).values()]
    ranges = [
        (2047.5 - 160 * DEGREE, 2047.5 + 160 * DEGREE) if each == (0, 4095) else each for each in ranges
    ]
    return Limits(*zip(*ranges, strict=True), rest, int(300 * DEGREE / 30), int(60 * DEGREE / 30))


class Witness:
    """Make it before the daemon starts. It sets the rest pose, so that it knows where torque may go off."""

    def __init__(self, bench):
        bench.configure(follower={"rest_pose": list(REST)})
        rest = tuple(map(round, bench.rig.calibration.to_counts(REST, "degrees")))
        self.limits = default_limits(bench.rig.folder / "follower.json", rest)
        self.follower, self.leader = listen(bench.follower), listen(bench.leader)
        self.commands, self._history = [], []
        self._start = time.monotonic()

    def note(self, text):
        self._history.append((time.monotonic(), text))

    def command(self, word, send, label=""):
        """`send` gives the outcome, and what was said."""
        self.note(f"> {word} {label}")
        self.commands.append(command := Command(word, time.monotonic()))
        command.outcome, said = send()
        command.answered = time.monotonic()
        self.note(f"< {word} {label}: {command.outcome} {said.strip():.150}")
        return command.outcome

    def history(self, end=None):
        """All of it, or what led up to a moment."""
        return "\n".join(
            f"{moment - self._start:9.3f}  {text}"
            for moment, text in sorted(self._history)
            if end is None or end - _HISTORY_SECONDS < moment < end + 1
        )

    def verdict(self, title):
        """Fails on any violation. Otherwise gives the counts of what was judged."""
        judge = FollowerJudge(self.limits, list(self.commands), list(self.follower))
        violations = sorted(judge.violations + judge_leader(list(self.leader)))
        lines, shown = [], {}
        for each in violations:
            if each.time > shown.get(each.rule, 0) + _HISTORY_SECONDS:
                shown[each.rule] = each.time
                heading = f"At {each.time - self._start:.3f} s, `{each.rule}`, joint {each.joint + 1}"
                lines += [f"\n{heading}: {each.detail}", self.history(each.time)]
        if violations:
            counts = dict(Counter(each.rule for each in violations))
            raise AssertionError("\n".join([f"{SAFETY}: {title}: {counts}", *lines]))
        return judge.seen
