"""The steps that need a person's hands. Each is offered, and gives whether it passed, or None if skipped."""

from collections.abc import Callable

from so101d.bringup.configured_arm import read_arm
from so101d.bringup.dialogue import Dialogue, say
from so101d.core.calibration import Calibration
from so101d.core.joints import COUNTS_PER_DEGREE, GRIPPER, JOINTS, Pose
from so101d.core.state import Mode
from so101d.files.profile import ArmProfile
from so101d.selftest import measures
from so101d.selftest.driver import Driver, TroubleError
from so101d.selftest.plan import path_of, reach_moves
from so101d.servos import registers as reg
from so101d.servos.bus import Bus
from so101d.servos.identity import stored_offsets

_HOLD_SECONDS = 20
_STEADY_CELSIUS = 5
_STEADY_COUNTS = 3 * COUNTS_PER_DEGREE


def raised_steps(
    driver: Driver,
    dialogue: Dialogue,
    arm: ArmProfile,
    steps: dict[str, bool],
    forbidden: Callable[[list[Pose]], str | None] = lambda _: None,
) -> None:
    """Each leaves the arm in the pose in which it found it."""

    def offer(name: str, text: str, perform: Callable[[], bool | None]) -> None:
        if driver.ask(f"Optional: {text} Do it? [y/N]") in ("y", "yes"):
            try:
                if (passed := perform()) is not None:
                    steps[name] = passed
            except TroubleError:
                steps[name] = False
                raise

    offer("cable", "check that the arm holds when its USB cable is pulled.", lambda: _cable(driver, dialogue))
    if arm.rows[GRIPPER].moved_counts is not None:
        offer("grip", f"grip something light for {_HOLD_SECONDS} s.", lambda: _grip(driver))
    moves = reach_moves(driver.rules, driver.target) if driver.target else []
    if moves and not forbidden(path_of(driver.target, moves)):
        text = f"stretch the arm out level for {_HOLD_SECONDS} s. It needs 50 cm of room in front and above."
        offer("reach", text, lambda: _reach(driver, arm))


def power_cycle(dialogue: Dialogue, port: str, calibration: Calibration) -> bool | None:
    if not dialogue.confirm("Optional: check what the parked arm does when its power returns. Do it?"):
        return None
    dialogue.ask("Switch the follower's power off, count to three, and switch it on. Then press Enter.")
    with Bus(port) as bus:
        memories = read_arm(bus, calibration.ids)
    if any(map(reg.ACCELERATION.decode, memories)):
        say("The servos have not restarted, so this step is skipped.")
        return None
    limp = not any(map(reg.TORQUE_ENABLE.decode, memories))
    return limp and stored_offsets(memories) == calibration.offsets


def _cable(driver: Driver, dialogue: Dialogue) -> bool | None:
    before = driver.state.positions
    dialogue.ask(
        "Pull the follower's USB cable, count to three, and plug it in. Then press Enter.", driver.tick
    )
    while not driver.connect():
        dialogue.ask(
            "The follower does not answer. Plug it into the same socket, then press Enter.", driver.tick
        )
    if driver.state.stopped_by is None:
        say("The cable was not pulled, so this step is skipped.")
        return None
    moved = max(abs(now - was) for now, was in zip(driver.state.positions, before, strict=False))
    passed = driver.state.mode == Mode.HOLD and moved <= _STEADY_COUNTS
    driver.engage()
    return passed


def _grip(driver: Driver) -> bool:
    before = driver.target[GRIPPER]
    closed, opened = (
        round(driver.rules.calibration.to_count(GRIPPER, share, "degrees")) for share in (0, 50)
    )
    driver.move(GRIPPER, opened)
    driver.ask("Hold something light between the jaws, with your fingers clear of them. Then press Enter.")
    driver.move(GRIPPER, closed)
    say(f"Let go of it. Gripping for {_HOLD_SECONDS} s.")
    heats = [each.celsius for sample in driver.wait(_HOLD_SECONDS) if (each := sample.readings[GRIPPER])]
    kept = not driver.ask("Is it still gripped? Take hold of it: the jaws open next. [Y/n]").startswith("n")
    driver.move(GRIPPER, opened)
    driver.ask("Take it out, then press Enter.")
    driver.move(GRIPPER, before)
    return kept and heats[-1] - heats[0] <= _STEADY_CELSIUS


def _reach(driver: Driver, arm: ArmProfile) -> bool:
    """A joint that cannot carry the arm is found blocked, which ends the test."""
    moves = reach_moves(driver.rules, driver.target)
    for move in moves:
        driver.move(move.joint, move.end)
    say(f"Holding for {_HOLD_SECONDS} s.")
    samples = driver.wait(_HOLD_SECONDS)
    sank = 0
    for joint in range(len(JOINTS)):
        arm.rows[joint].reach_sag_counts = abs(measures.settled(samples, joint) - driver.target[joint])
        sank = max(sank, abs(measures.settled(samples, joint) - measures.positions(samples, joint)[0]))
    for move in reversed(moves):
        driver.move(move.joint, move.start)
    return sank <= _STEADY_COUNTS
