"""`so101d workspace`: the owner touches the table with the limp arm. No servo is written to."""

from pathlib import Path

from so101d.bringup.configured_arm import ConfiguredArm, configured_arm
from so101d.bringup.dialogue import Dialogue, say
from so101d.bringup.table_fit import Fit, fit_table
from so101d.core.conditions import describe_silence
from so101d.core.errors import Error, InputError
from so101d.core.joints import Pose
from so101d.core.rig import qualified
from so101d.files.config import load_config
from so101d.files.workspace_section import save_table
from so101d.servos import registers as reg
from so101d.servos.bus import Bus
from so101d.servos.identity import check_identity

TOUCHES = (
    "about 15 cm in front of the base, with the hand pointing straight down",
    "about 25 cm away and to the left, with the hand pointing straight down",
    "about 25 cm away and to the right, with the hand at about 45 degrees",
    "about 35 cm away and to the left, with the hand at about 45 degrees",
    "as far as the arm reaches, to the right",
    "about 30 cm in front, with the hand as flat as it goes while only the tip touches",
)
# Counts a second. A hand that presses the tip on the table stays well under it.
_STILL_SPEED = 100
_PATIENCE_SECONDS = 0.3
_READS = 5


def find_table(path: Path, side: str | None) -> dict[str, Fit]:
    """By arm. Each result is saved as soon as it is known."""
    config, fits = load_config(path), {}
    if side and side not in config.rig.arms:
        raise InputError(f"{path} describes one arm. Leave out --side.")
    with Dialogue() as dialogue:
        dialogue.require_terminal("Finding the table")
        for each in config.arms:
            if side in (None, each.name):
                arm = configured_arm(config.settings, qualified(each.name, "follower"))
                touches = _touch(dialogue, arm)
                fits[each.name] = fit_table(each.follower, config.settings.stations[each.name].base, touches)
                save_table(path, each.name, fits[each.name].table)
    return fits


def _touch(dialogue: Dialogue, arm: ConfiguredArm) -> list[Pose]:
    assert arm.own
    with Bus(arm.port) as bus:
        memories = arm.identify(bus)
        check_identity(arm.port, str(arm.name), memories, arm.own, {})
        if any(map(reg.TORQUE_ENABLE.decode, memories)):
            raise Error(
                f"The {arm.name} is holding a pose, so you cannot move it. Support it and switch its power "
                "off and on, or park it with `so101d serve` and `so101d ctl park`."
            )
        say(f"Close the gripper of the {arm.name}. You will rest its tip on the table {len(TOUCHES)} times.")
        touches: list[Pose] = []
        while len(touches) < len(TOUCHES):
            place = TOUCHES[len(touches)]
            dialogue.ask(f"Touch {len(touches) + 1}: {place}. Hold it still, and press Enter.")
            if pose := _still_pose(bus, arm.ids):
                touches.append(pose)
            else:
                say("The arm was moving, so that touch does not count.")
        return touches


def _still_pose(bus: Bus, ids: tuple[int, ...]) -> Pose | None:
    """From one reading of all the servos."""
    start = reg.POSITION.address
    for _ in range(_READS):
        blocks = bus.read_blocks(ids, start, reg.VELOCITY.end - start, _PATIENCE_SECONDS)
        if not (silent := [joint for joint, servo in enumerate(ids) if servo not in blocks]):
            still = all(abs(reg.VELOCITY.decode(block, start)) <= _STILL_SPEED for block in blocks.values())
            return tuple(reg.POSITION.decode(blocks[servo], start) for servo in ids) if still else None
    raise Error(f"{describe_silence(silent, ids)}. Nothing was saved.")
