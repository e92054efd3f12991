"""`emulate --new`, for a person who only presses Enter."""

import re
from functools import partial

import pytest

from so101d.core.joints import JOINTS
from so101d.files.calibration_file import load_calibration
from so101d.files.config import load_settings
from so101d.servos import registers as reg
from so101d.sim import arms
from so101d.sim.chain import BROADCAST, Chain, Instruction, frame
from so101d.sim.hand import Hand
from so101d.sim.script import REST
from tests.rig import Bench, wait_until


def hear(tap, hand, request):
    tap.requests.append(request)
    hand.hear(request)


def test_servos_that_are_numbered_in_any_order_end_at_their_joints():
    chain = Chain(arms.assemble(arms.FOLLOWER, "follower"))
    Hand(chain, arms.FOLLOWER)
    for wanted in (3, 1, 6, 6, 2, 5, 4):
        assert [reply[2] for _, reply in chain.receive(frame(BROADCAST, Instruction.PING), 0)] == [1]
        assert sum(servo.powered for servo in chain.servos) == 1
        chain.receive(frame(1, Instruction.WRITE, bytes([reg.ID.address, wanted])), 0)
    chain.receive(frame(BROADCAST, Instruction.PING), 0)
    assert [(servo[reg.ID], servo.powered) for servo in chain.servos] == [(at, True) for at in range(1, 7)]


@pytest.mark.parametrize(
    "options", [("--new", "--physics"), ("--kit", "5v", "--profile", "p"), ("--kit", "9v")]
)
def test_options_that_exclude_each_other_are_refused(cli, options):
    result = cli("emulate", *options)
    assert result.returncode == 2 and options[0] in result.stderr


def test_the_whole_bring_up_needs_only_enter(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_LEROBOT_CALIBRATION", str(tmp_path / "lerobot"))
    with Bench(tmp_path, cameras=(), new=True) as bench:
        taps = {"follower": bench.follower, "leader": bench.leader}
        for role, tap in taps.items():
            tap.chain.on_request = partial(hear, tap, bench.rig.hands[role])
        assert not list(bench.rig.folder.glob("*.json"))
        assert {(s[reg.ID], s[reg.HOMING_OFFSET]) for tap in taps.values() for s in tap.servos} == {(1, 85)}
        numbering = [bench.start("setup-motors", "--arm", role, terminal=True) for role in taps]
        for joint in reversed(JOINTS):
            for program in numbering:
                program.expect(f"Connect the {joint} ")
                program.type("\n")
        assert [program.wait() for program in numbering] == [0, 0]

        init = bench.start("init", "--force", "--port", "rig/leader", "--port", "rig/follower", terminal=True)
        assert init.wait() == 0 and re.search(r"The leader is on \S+/leader", init.log)

        for role, true in (("follower", arms.FOLLOWER), ("leader", arms.LEADER)):
            calibrate = bench.start("calibrate", "--arm", role, terminal=True)
            calibrate.expect("from one stop to the other")
            seen = taps[role].requests
            seen.clear()
            wait_until(lambda seen=seen: len(seen) > 400)
            calibrate.type("\n")
            if role == "follower":
                calibrate.expect("rest pose")
                calibrate.type("\n")
            assert calibrate.wait() == 0
            found = load_calibration(bench.rig.folder / f"calibration/{role}.json")
            spans = [joint.span if joint.span < 4000 else 3640 for joint in true.joints]
            assert [joint.span for joint in found.joints] == pytest.approx(spans, abs=2)
        assert load_settings(bench.config).follower.rest_pose == pytest.approx(REST, abs=0.3)

        doctor = bench.start("doctor")
        assert doctor.wait() == 0, doctor.out
        teleop = bench.start("teleop")
        teleop.expect("Mode: active")
        lying = bench.follower.positions()
        wait_until(lambda: abs(bench.follower.positions()[1] - lying[1]) > 200)
        assert teleop.stop() == 0
