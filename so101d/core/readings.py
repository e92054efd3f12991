"""What one servo says of itself in a tick."""

from enum import IntFlag

from msgspec import Struct

# The load that one count of position error causes, at the gain that we set.
LOAD_PER_COUNT = 4.07


class Status(IntFlag):
    VOLTAGE = 0x01
    ENCODER = 0x02
    OVERHEAT = 0x04
    OVERCURRENT = 0x08
    OVERLOAD = 0x20


class Reading(Struct, frozen=True, array_like=True, gc=False):
    """`load` is drive duty in 0.1 %, `decivolts` the supply, and `speed_cap` is in counts/s, 0 for none."""

    position: int
    goal: int = 0
    torque: bool = False
    load: int = 0
    decivolts: int = 0
    celsius: int = 0
    status: int = 0
    speed_cap: int = 0
    # Its RAM has lost what we wrote there.
    rebooted: bool = False


# One entry per joint; None where no valid reply came in this tick.
Readings = tuple[Reading | None, ...]
