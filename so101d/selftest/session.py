"""`so101d selftest` from start to end: read, ask, move, park, and report."""

import sys
import textwrap
from contextlib import ExitStack, closing, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path

from so101d.bringup.configured_arm import configured_arm, read_arm
from so101d.bringup.dialogue import AbortedError, Dialogue, say
from so101d.core.errors import Error, InputError
from so101d.core.joints import COUNTS_PER_DEGREE, JOINTS, TURN, Pose, Role, names
from so101d.core.launch import ArmConfig, Config
from so101d.core.limiter import within_range
from so101d.core.rig import qualified
from so101d.core.rules import Rules, make_rules
from so101d.core.workspace import check_path
from so101d.daemon.exit_report import judge_the_arm
from so101d.files.profile import Profile, make_way, save_profile
from so101d.ipc.directory import owners
from so101d.selftest import checklist
from so101d.selftest.driver import Driver, SerialLink, TroubleError, slowed
from so101d.selftest.exercise import Exercise
from so101d.selftest.inspection import inspect
from so101d.selftest.plan import TRAVEL_DEGREES, Move, path_of, small_moves
from so101d.selftest.verdicts import judge
from so101d.servos import registers as reg
from so101d.servos.bus import Bus
from so101d.servos.identity import SilenceError, WrongArmError, check_identity
from so101d.servos.port import PortError

# Further outside its range than this, a joint could not be brought back to where it lay.
_MOST_OUTSIDE = 6 * COUNTS_PER_DEGREE
# The arm may settle a little while the person reads.
_MOST_SHIFT = 5 * COUNTS_PER_DEGREE
_DEFAULT_OUT = Path("so101d-selftest.json")
_CAUSES = {AbortedError: "person", WrongArmError: "wrong_arm", SilenceError: "silent", PortError: "port"}


def run(config: Config, out: Path | None, yes: bool, only: str | None = None) -> bool:
    """Whether no result is an error. It raises if it ended early, after it has written the file."""
    if only and only not in config.rig.arms:
        raise InputError("--side chooses within a pair, and the configuration is for one arm. Leave it out.")
    arms = [arm for arm in config.arms if only in (None, arm.name)]
    base = out or _DEFAULT_OUT
    files = [base.with_stem(f"{base.stem}_{arm.name}") if arm.name else base for arm in arms]
    if out and only:
        files = [out]
    with Dialogue() as dialogue:
        if not yes:
            dialogue.require_terminal("Asking before the arm moves", "Run it in one, or give --yes.")
        for station in config.settings.stations.values():
            if owner := next(owners(station.follower.port), None):
                raise Error(f"{owner} has the arm. Stop it first.")
        passed = [_test(config, arm, dialogue, file, yes) for arm, file in zip(arms, files, strict=True)]
    return all(passed)


def _test(config: Config, arm: ArmConfig, dialogue: Dialogue, out: Path, yes: bool) -> bool:
    if arm.name:
        say(f"\nTesting the {arm.name} follower. The other one does not move: keep it out of reach.")
    profile = Profile(release=version("so101d"), system=sys.platform, arms={})
    if backup := make_way(out):
        say(f"The old {out} is kept in {backup}.")
    # A file that cannot be written must show before anything moves.
    save_profile(out, profile)
    try:
        _Session(config, arm, dialogue, profile, guided=not yes).run()
    except Error as error:
        profile.stopped_by = profile.stopped_by or _cause(error)
        raise
    finally:
        profile.verdicts = judge(profile, config.settings.rate_hz)
        _show(profile, arm.name)
        save_profile(out, profile)
        say(f"\nThe results are in {out}. It has no personal details, so you can attach it to a bug report.")
    return all(verdict.level != "error" for verdict in profile.verdicts)


class _Session:
    def __init__(
        self, config: Config, arm: ArmConfig, dialogue: Dialogue, profile: Profile, guided: bool
    ) -> None:
        self._arm, self._dialogue, self._profile, self._guided = arm, dialogue, profile, guided
        self._config = slowed(config)
        # Where the other follower of a pair lies, if there is a workspace to keep.
        self._neighbour: Pose = ()
        self._rules = make_rules(self._config.settings, arm.follower, arm.rest)
        self._leader: Bus | None = None

    def run(self) -> None:
        station = self._config.settings.stations[self._arm.name]
        say("Reading the servos, and timing their answers.")
        with ExitStack() as stack:
            # Open while we ask, so that no other program takes the arm meanwhile.
            with Bus(station.follower.port) as follower:
                memories = self._inspect(follower, "follower")
                if station.leader:
                    self._leader = stack.enter_context(Bus(station.leader.port))
                    self._inspect(self._leader, "leader")
                lying = _lying(self._rules, memories)
                moves = small_moves(self._rules, lying)
                self._check_workspace(lying, moves)
                say(_announcement(self._rules, moves))
                if self._guided and not self._dialogue.confirm("Start?"):
                    raise AbortedError("Nothing has moved.")
            link = stack.enter_context(closing(SerialLink(self._config, self._arm.name)))
            self._drive(Driver(link, self._rules, self._dialogue), lying, moves)
        if self._guided:
            passed = checklist.power_cycle(self._dialogue, station.follower.port, self._arm.follower)
            self._profile.steps |= {} if passed is None else {"power": passed}
        self._profile.finished = True

    def _drive(self, driver: Driver, lying: list[int], moves: list[Move]) -> None:
        arm = self._profile.arms["follower"]
        if not driver.connect():
            raise TroubleError(list(driver.state.findings))
        if any(abs(now - was) > _MOST_SHIFT for now, was in zip(driver.state.positions, lying, strict=True)):
            raise Error("The arm was moved after its moves were planned. Let it lie, and run this again.")
        steps = partial(
            checklist.raised_steps, driver, self._dialogue, arm, self._profile.steps, self._forbidden
        )
        exercise = Exercise(driver, arm, self._guided, self._read_leader if self._leader else None)
        try:
            exercise.run(moves, steps if self._guided else lambda: None)
        except Error as error:
            self._profile.stopped_by = _cause(error)
            raise
        finally:
            driver.park()
            # What it says of an arm that is left holding matters more than why the test ended.
            judge_the_arm(driver.state, can_park=True)

    def _check_workspace(self, lying: list[int], moves: list[Move]) -> None:
        """Beforehand, since a guard that slowed a move would spoil its measurement."""
        if self._config.settings.workspace is None:
            return
        for side in set(self._config.rig.arms) - {self._arm.name}:
            other = configured_arm(self._config.settings, qualified(side, "follower"))
            with Bus(other.port) as bus:
                self._neighbour = tuple(reg.POSITION.decode(memory) % TURN for memory in other.identify(bus))
        if reason := self._forbidden(path_of(within_range(self._rules, lying), moves)):
            raise Error(
                f"The test cannot move from this pose. {reason} Turn the arm by hand to where it has more "
                "room, or test it with a configuration that has no `workspace`."
            )

    def _forbidden(self, path: list[Pose]) -> str | None:
        if self._config.settings.workspace is None:
            return None
        is_first = self._arm.name == self._config.rig.arms[0]
        poses = [pose + self._neighbour if is_first else self._neighbour + pose for pose in path]
        return check_path(self._config, poses)

    def _inspect(self, bus: Bus, role: Role) -> list[bytes]:
        name = qualified(self._arm.name, role)
        own = self._arm.follower if role == "follower" else self._arm.leader
        assert own
        memories = configured_arm(self._config.settings, name).identify(bus)
        check_identity(bus.port.path, name, memories, own, {})
        self._profile.arms[role] = inspect(bus, role, own, memories, self._dialogue)
        return memories

    def _read_leader(self) -> list[int]:
        leader, follower, units = self._arm.leader, self._arm.follower, self._config.settings.units
        assert leader and self._leader
        ends = zip(*((entry.range_min, entry.range_max) for entry in leader.joints), strict=True)
        lows, highs = (follower.to_counts(leader.to_values(end, units), units) for end in ends)
        return [
            reg.POSITION.decode(memory) * (1 if high > low else -1)
            for memory, low, high in zip(read_arm(self._leader, leader.ids), lows, highs, strict=True)
        ]


def _lying(rules: Rules, memories: list[bytes]) -> list[int]:
    """The pose of an arm that the test can begin with."""
    if any(map(reg.TORQUE_ENABLE.decode, memories)):
        raise Error(
            "The follower is holding a pose, and the test begins with a limp arm. Support it, switch its "
            "power off, lay it in its rest pose, and switch the power on."
        )
    lying = [reg.POSITION.decode(memory) % TURN for memory in memories]
    pairs = enumerate(zip(lying, within_range(rules, lying), strict=True))
    if outside := [joint for joint, (at, inside) in pairs if abs(at - inside) > _MOST_OUTSIDE]:
        raise Error(
            f"{names(outside)} lies outside its range. Move it by hand towards the middle of its travel. "
            "If the arm rests like this, run `so101d calibrate` and sweep the whole travel."
        )
    return lying


def _cause(error: Error) -> dict[str, list[str]]:
    """Not its message, which may name a path."""
    if isinstance(error, TroubleError):
        return {each.condition: [JOINTS[joint] for joint in each.joints] for each in error.findings}
    return {next((name for kind, name in _CAUSES.items() if isinstance(error, kind)), "failed_check"): []}


def _announcement(rules: Rules, moves: list[Move]) -> str:
    home = "at its rest pose" if rules.rest else "where it lies now"
    speed = rules.engage_speed / COUNTS_PER_DEGREE
    return "\n".join(
        [
            f"\nThe torque will come on. Then one joint at a time moves by up to {TRAVEL_DEGREES}°, at "
            f"{speed:.0f}°/s:",
            *(f"  {number}. {move.sight(rules)}" for number, move in enumerate(moves, 1)),
            f"They move back in the opposite order. The arm parks {home}, and goes limp.",
            "Clamp it down and let it lie by itself. Clear its reach, and keep a hand on the power switch.",
            "Space holds the arm. Ctrl-C parks it and ends the test.",
        ]
    )


def _show(profile: Profile, side: str) -> None:
    # The terminal may have hung up.
    with suppress(OSError):
        print(f"\nThe {side} side:" if side else "")
        for verdict in profile.verdicts:
            lead = f"{verdict.level:<8}{verdict.subject:<14}"
            print(textwrap.fill(verdict.message, 100, initial_indent=lead, subsequent_indent=" " * len(lead)))
        sys.stdout.flush()
