"""Targets that are sent to the arm, by a script, the keyboard or a gamepad."""

from msgspec import Struct

from so101d.core.poses import PartialRow

# For how long after its tick the last row still counts.
EXPIRY_SECONDS = 0.25


class Sent(Struct, frozen=True, tag=True):
    """Main to control: rows in counts, one for each tick. They replace all earlier ones.

    The first is for `slot`, or else for the next tick. None keeps a joint's last target. Rows of any other
    `engagement` than the present one are void, so none can outlive a stop.
    """

    engagement: int
    rows: list[PartialRow]
    slot: int | None = None
