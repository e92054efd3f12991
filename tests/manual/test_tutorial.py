"""The tutorial's commands, taken from its text, in order, on new emulated servos."""

import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import pytest

from so101d.core.joints import JOINTS
from so101d.datasets.commit import commit
from so101d.datasets.journal import JournalWriter, Row, Setup, Slot, next_journal
from so101d.files.calibration_file import load_calibration
from so101d.files.config import load_settings
from so101d.servos import registers as reg
from so101d.sim import arms
from so101d.sim.rig import CAMERA_SIZE
from so101d.sim.script import REST
from tests.datasets.samples import jpeg
from tests.kinds.keypoints.table import BLUE, RED, Table, Thing, demonstrate, picture, save_backbone
from tests.rig import Bench, wait_until
from tests.simulation import Cameras  # noqa: F401 (it skips this file without MuJoCo and OpenGL)

pytestmark = pytest.mark.slow
TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"
# These would search this computer's own ports. The tutorial follows each with a form that names the ports.
SEARCHING = ("setup-motors", "init")
# All that differs from the text. Ten real demonstrations would take minutes, so the recordings are short and
# are put aside, and the policy is fitted to a painted table. The camera shows that table too.
CHANGES = {
    "--dir rig": "--dir rig --duration 0.1",
    "rig/up.mjpeg": "table.avi",
    "record demos -c": "record recorded -c",
    "--episodes 10": "--episodes 1 --episode-seconds 0.5 --reset-seconds 0",
    "--record demos": "--record simulated",
    "--trials 10": "--trials 1 --episode-seconds 1",
    "dataset check demos": "dataset check recorded",
    "view demos": "view demos --no-browser",
    "--kind keypoints": "--kind keypoints --option backbone=.",
    "--duration 5": "--duration 2",
}


def commands():
    blocks = "".join(re.findall(r"(?s)```sh\n(.*?)```", TUTORIAL.read_text()))
    for written, run in CHANGES.items():
        assert written in blocks
        blocks = blocks.replace(written, run)
    return [shlex.split(line) for line in re.findall(r"(?m)^so101d (.*)", blocks) if line not in SEARCHING]


def table_with(place, yaw):
    return Table(Thing(RED, place, yaw), Thing(BLUE, 200 + 110j, half=30 + 30j))


def paint(folder):
    """Demonstrations, a video of a new layout, and a tiny network in place of the download."""
    setup, root = Setup("Put the brick in the box.", 30, "degrees", {"up": CAMERA_SIZE}), folder / "demos"
    for layout in ((200 - 90j, -30), (260 - 70j, 10), (220 - 10j, 25)):
        table, journal = table_with(*layout), JournalWriter(next_journal(root), setup)
        rows = list(zip(*demonstrate(table, [table.things]), strict=True))
        for at, (state, action, things) in enumerate(rows[::2]):
            row = Row(state=state.tolist(), action=action.tolist(), time_s=at / 30, driver="leader")
            journal.append(Slot(row, (jpeg(cv2.resize(picture(things), CAMERA_SIZE)),)))
        journal.finish()
        commit(root, journal.path)
    video = cv2.VideoWriter(folder / "table.avi", cv2.VideoWriter.fourcc(*"MJPG"), 30, CAMERA_SIZE)
    for _ in range(30):
        video.write(cv2.resize(picture(table_with(235 - 45j, 0).things), CAMERA_SIZE)[..., ::-1].copy())
    video.release()
    save_backbone(folder)


def hear(tap, hand, request):
    tap.requests.append(request)
    hand.hear(request)


def answer(program, question, keys="\n"):
    program.expect(question)
    program.type(keys)


def wait_for_motion(tap):
    lying = tap.positions()
    wait_until(lambda: abs(tap.positions()[1] - lying[1]) > 200)


def follow(bench, words):
    """Does what the tutorial tells the reader to do during this command. Gives what it printed."""
    program, status = bench.start(*words, terminal=True, config=False), 0
    match words:
        case ["setup-motors", *_]:
            for joint in reversed(JOINTS):
                answer(program, f"Connect the {joint} ")
        case ["calibrate", "--arm", role, *_]:
            program.expect("from one stop to the other")
            (seen := bench.taps[role].requests).clear()
            wait_until(lambda: len(seen) > 400)
            program.type("\n")
            if role == "follower":
                answer(program, "rest pose")
        case ["selftest", *_]:
            # Its moves take half a minute, and tests/selftest makes them.
            answer(program, r"Start\?", "n\n")
            status = 1
        case ["workspace", *_]:
            for touch in range(1, 7):
                answer(program, f"Touch {touch}:")
        case ["dataset", "view", *_]:
            answer(program, "Press Ctrl-C", "\x03")
        case ["teleop", *_] | ["run", *_, "--speed", _]:
            program.expect("Mode: active")
            wait_for_motion(bench.follower)
            program.type("q")
    assert program.wait() == status, program.log[-4000:]
    return program.log


def test_the_tutorial_leads_from_new_servos_to_a_policy_that_moves_the_arm(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_LEROBOT_CALIBRATION", str(tmp_path / "lerobot"))
    paint(tmp_path)
    emulate, *steps = commands()
    assert cli(*emulate).returncode == 0
    # The same emulator again, in this process, so that its wires can be watched.
    with Bench(tmp_path, cameras=(), new=True) as bench:
        for role, tap in bench.taps.items():
            tap.chain.on_request = partial(hear, tap, bench.rig.hands[role])
            assert {(servo[reg.ID], servo[reg.HOMING_OFFSET]) for servo in tap.servos} == {(1, 85)}
        # The two arms get their IDs at the same time, since that is all waiting.
        with ThreadPoolExecutor() as pool:
            list(pool.map(partial(follow, bench), steps[:2]))
        printed = {words[0]: follow(bench, words) for words in steps[2:]}
        assert not any(bench.follower.torque())

    assert re.search(r"The leader is on \S+/leader", printed["init"])
    for role, true in (("follower", arms.FOLLOWER), ("leader", arms.LEADER)):
        found = load_calibration(tmp_path / f"calibration/{role}.json")
        spans = [joint.span if joint.span < 4000 else 3640 for joint in true.joints]
        assert [joint.span for joint in found.joints] == pytest.approx(spans, abs=2)
    settings = load_settings(tmp_path / "so101d.yaml")
    assert settings.follower.rest_pose == pytest.approx(REST, abs=0.3)
    assert settings.workspace.floor_mm == pytest.approx(-10, abs=4)
    assert "leave-one-out error" in printed["fit"]
    for file in ("recorded/meta/info.json", "simulated/meta/info.json", "brick.png", "brick.mp4"):
        assert (tmp_path / file).exists()
