"""Which port leads to which arm. Those that are not named are found by having a person move the arm."""

from contextlib import ExitStack
from itertools import combinations
from os.path import realpath

from so101d.bringup.configured_arm import DEFAULT_IDS, ArmName, held_calibration, read_arm, read_positions
from so101d.bringup.dialogue import Dialogue, say
from so101d.bringup.sweep import Sweep, feed
from so101d.core.calibration import Calibration
from so101d.core.errors import Error, InputError
from so101d.core.joints import COUNTS_PER_DEGREE, JOINTS
from so101d.core.rig import ONE_ARM, Rig
from so101d.servos.bus import Bus

_MOVED, _STILL = 15 * COUNTS_PER_DEGREE, 5 * COUNTS_PER_DEGREE
_CHECK = (
    "Check its USB cable and power supply; new servos need `so101d setup-motors` first. "
    "`so101d doctor` gives details"
)


def assign_ports(
    dialogue: Dialogue, rig: Rig, named: dict[ArmName, str], ports: list[str]
) -> tuple[dict[ArmName, str], dict[str, Calibration]]:
    """Each arm's port, in the order of a configuration, and what the servos on each port hold."""
    for one, other in combinations(named, 2):
        if realpath(named[one]) == realpath(named[other]):
            raise InputError(
                f"{_option(one)} and {_option(other)} name the same port. Give each arm its own."
            )
    arms, held, buses = dict(named), {}, {}
    with ExitStack() as stack:
        for port in dict.fromkeys([*named.values(), *ports]):
            try:
                buses[port] = bus = stack.enter_context(Bus(port))
                held[port] = held_calibration(read_arm(bus, DEFAULT_IDS))
                say(f"An arm answers on {port}.")
            except Error as error:
                say(f"warning: {error}")
        free = {port: buses[port] for port in held if port not in named.values()}
        unnamed = _unnamed(rig, named, len(free))
        if len(free) > len(unnamed) and rig == ONE_ARM:
            say("More than two arms answer. To set up a pair, run `so101d init --arms 2` instead.")
        if unnamed and len(free) > 1:
            *first, last = map(_option, sorted(unnamed))
            options = " and ".join(filter(None, [", ".join(first), last]))
            dialogue.require_terminal("Telling the arms apart", f"Name them with {options}.")
        for name in unnamed:
            arms[name] = _moved_arm(dialogue, free, name)
            del free[arms[name]]
    return dict(sorted(arms.items())), held


def _option(name: ArmName) -> str:
    return f"--{name}".replace("_", "-")


def _unnamed(rig: Rig, named: dict[ArmName, str], free: int) -> list[ArmName]:
    """The arms to ask for, in order. There are leaders only if the followers leave a port over."""
    followers = [name for side in rig.arms if (name := ArmName(side, "follower")) not in named]
    leaders = [name for side in rig.arms if (name := ArmName(side, "leader")) not in named]
    has_leaders = free > len(followers) or len(leaders) < len(rig.arms)
    unnamed = leaders * has_leaders + followers
    if free >= len(unnamed):
        return unnamed
    if rig == ONE_ARM:
        raise Error(f"No follower was found. {_CHECK}, and --follower PORT names it.")
    raise Error(
        f"A pair has two followers, and two leaders or none, so an arm is missing "
        f"(found: {len(named) + free}). {_CHECK}, and {_option(unnamed[0])} PORT names a port."
    )


def _moved_arm(dialogue: Dialogue, buses: dict[str, Bus], name: ArmName) -> str:
    if len(buses) > 1:
        say(f"\nMove any joint of the {name} by hand, and leave the rest still.")
    moved = list(buses)
    while len(moved) > 1:
        sweeps = {port: [Sweep() for _ in JOINTS] for port in buses}
        while max((spans := {port: max(s.span for s in sweeps[port]) for port in buses}).values()) < _MOVED:
            dialogue.pause()
            for port, bus in buses.items():
                feed(sweeps[port], read_positions(bus, DEFAULT_IDS))
        moved = [port for port, span in spans.items() if span > _STILL]
        if len(moved) > 1:
            say(f"More than one arm moved. Move only the {name}.")
    say(f"The {name} is on {moved[0]}.")
    return moved[0]
