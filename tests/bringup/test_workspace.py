import math
import random

import pytest
from msgspec.structs import replace

from so101d.bringup.table_fit import fit_table
from so101d.core.body import make_mount
from so101d.core.boundaries import FLOOR, Boundaries, depths
from so101d.core.errors import Error
from so101d.core.kinematics import joints_for
from so101d.core.settings import BasePose, Table
from so101d.files.config import load_settings
from so101d.files.workspace_section import save_table
from so101d.servos import registers as reg
from so101d.sim.arms import FOLLOWER
from so101d.sim.script import REST
from so101d.sim.table import HEIGHT_MM, touches

TABLE = Table(-12.5, (1.5, 0, -2))
ARM = "follower: {port: a, calibration: a.json}"


def read(pose, errors=(0, 0, 0)):
    """What an arm whose calibration has these errors reads in a pose."""
    wrong = [angle + error for angle, error in zip(pose, (0, *errors, 0, 0), strict=True)]
    return tuple(round(count) for count in FOLLOWER.to_counts(wrong, "degrees"))


def test_a_calibration_that_is_some_degrees_off_does_no_harm():
    rng, fitted, unfitted = random.Random(1), [], []
    for _ in range(20):
        errors = [rng.uniform(-5, 5) for _ in range(3)]
        table = fit_table(FOLLOWER, None, [read(pose, errors) for pose in touches()]).table
        for reach, pitch in ((160, 90), (220, 70), (280, 80), (330, 55), (410, 30)):
            # The ball round the fingertip just touches the table.
            z = HEIGHT_MM + 4 + 6 * math.cos(math.radians(pitch))
            pose = read(joints_for((reach, 30, z, pitch, 0, 0), REST), errors)
            for found, each in ((fitted, table), (unfitted, Table(HEIGHT_MM))):
                boundaries = Boundaries(make_mount(FOLLOWER, None, each.offsets_deg), each.floor_mm)
                found.append(abs(depths(boundaries, pose)[FLOOR]))
    assert max(fitted) < 3 and max(unfitted) > 30


def test_the_floor_of_a_pair_is_in_the_tables_axes():
    poses = [read(pose) for pose in touches()]
    plain, raised = (fit_table(FOLLOWER, base, poses).table for base in (None, BasePose(z_mm=20, yaw_deg=90)))
    assert raised.floor_mm == pytest.approx(plain.floor_mm + 20) and abs(plain.floor_mm - HEIGHT_MM) < 2


def test_touches_that_cannot_be_trusted_are_refused():
    poses = [read(pose) for pose in touches()]
    with pytest.raises(Error, match="too similar"):
        fit_table(FOLLOWER, None, [poses[1]] * 6)
    for at in range(len(poses)):
        with pytest.raises(Error, match="Nothing was saved"):
            in_the_air = read(touches()[at], (-8, 0, 0))
            fit_table(FOLLOWER, None, [*poses[:at], in_the_air, *poses[at + 1 :]])


@pytest.mark.parametrize(
    "text",
    [
        f"# mine\n{ARM}",
        f"\ufeff# mine\r\n{ARM} # here\r\n",
        f"# mine\nWorkspace:\n  floor_mm: 3\n  box:\n    x_mm:\n    - 0\n    - 400\n# kept\n{ARM}\n",
        f"{ARM}\nworkspace: # mine\nrate_hz: 20\n",
        f"  {ARM}\n  limits:\n    hot_c: 60\n# mine\n",
        f"{{{ARM}}} # mine",
    ],
)
def test_saving_changes_nothing_else(tmp_path, text):
    path = tmp_path / "so101d.yaml"
    path.write_bytes(text.encode())
    before = load_settings(path)
    save_table(path, "", TABLE)
    after = load_settings(path)
    assert after.workspace.table_of("") == TABLE
    assert after.workspace.box == (before.workspace and before.workspace.box)
    assert replace(after, workspace=before.workspace) == before
    assert all(comment in path.read_text() for comment in ("# mine", "# here", "# kept") if comment in text)


def test_a_pair_is_rehearsed_on_the_emulator(pair_bench):
    bench = pair_bench
    bench.followers[1].servos[2][reg.TORQUE_ENABLE] = 1
    program = bench.start("workspace", terminal=True)
    for touch in range(1, 7):
        program.expect(f"Touch {touch}")
        program.type("\n")
    assert program.wait() == 1 and "right_follower is holding a pose" in program.log
    workspace = load_settings(bench.config).workspace
    assert workspace.right is None and abs(workspace.left.floor_mm - HEIGHT_MM) < 2
    assert not any(tap.writes() for tap in bench.followers)
