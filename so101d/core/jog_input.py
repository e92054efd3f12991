"""What keys, a gamepad and the dashboard ask of a jog. None can be sure that it is held, so all expire."""

import math
from typing import Annotated, Literal

from msgspec import Meta, Struct

from so101d.core.jog import FORWARD, LEFT, OPEN, PITCH, ROLL, STILL, UP, Axes, Space
from so101d.core.sent import EXPIRY_SECONDS

# Each axis's two keys. The other letters near them are taken by commands.
KEYS = {LEFT: "jl", FORWARD: "ik", UP: "ed", PITCH: "ou", ROLL: ".,", OPEN: "hg"}
_MOTIONS = {key: (axis, sign) for axis, pair in KEYS.items() for key, sign in zip(pair, (1, -1), strict=True)}
_TAP_SECONDS = 1 / 15
# A repeat may come this much later than the slowest of the last few, before the key counts as released.
_SLACK, _FORGETTING = 1.8, 0.8

_DEAD_ZONE = 0.15
# Most pads report only changes, so a failed link looks like a control that is held perfectly still.
# A trigger at its stop always is. It moves only the gripper, and so may count for longer.
_TRIGGER_SECONDS = 1.0


class HeldKey:
    """A terminal sends a key once, pauses, and then repeats it. It says nothing when the key goes up.

    So a press is one small step, and each repeat lasts a little longer than the time between repeats.
    """

    def __init__(self) -> None:
        self._key, self._pressed_at = "", -math.inf
        self._interval = self._left = 0.0

    def press(self, key: str, now: float) -> None:
        if key not in _MOTIONS:
            return
        since = now - self._pressed_at
        repeats = key == self._key and since <= EXPIRY_SECONDS
        self._interval = max(since, self._interval * _FORGETTING) if repeats else 0.0
        self._key, self._pressed_at = key, now
        self._left = min(max(self._interval * _SLACK, _TAP_SECONDS), EXPIRY_SECONDS)

    def axes(self, now: float, period: float) -> Axes:
        """For one tick."""
        spent = min(self._left, period) if now - self._pressed_at <= EXPIRY_SECONDS else 0
        self._left -= spent
        if spent < 1e-9:
            return STILL
        moved, sign = _MOTIONS[self._key]
        return tuple([sign * spent / period * (axis == moved) for axis in range(len(STILL))])


class Buttons(Struct, frozen=True, forbid_unknown_fields=True):
    """From the dashboard, many times a second while a button is held, and once when it is let go."""

    axes: Annotated[tuple[Annotated[float, Meta(ge=-1, le=1)], ...], Meta(min_length=6, max_length=6)] = STILL
    space: Space = "tip"
    speed: Literal["slow", "medium", "fast"] = "medium"
    arm: Literal["left", "right"] | None = None


class PadReport(Struct, frozen=True, tag=True):
    """From the gamepad's process, many times a second. Without a `name`, there is no pad."""

    time: float
    name: str | None = None
    # As the pad gives them, each from -1 to 1.
    axes: Axes = STILL
    # When anything on the pad last changed. The noise of a motion sensor does so with every packet.
    changed_at: float = 0.0
    has_sensor: bool = False
    # The buttons that went down after `since`, by SDL's names.
    pressed: tuple[str, ...] = ()
    since: float = 0.0

    def is_frozen(self, now: float) -> bool:
        patience = EXPIRY_SECONDS if self.has_sensor or any(self.speeds()[:OPEN]) else _TRIGGER_SECONDS
        return now - self.time > EXPIRY_SECONDS or now - self.changed_at > patience

    def speeds(self) -> Axes:
        """Squared, for fine control near the centre."""
        beyond = (max(abs(each) - _DEAD_ZONE, 0) / (1 - _DEAD_ZONE) for each in self.axes)
        return tuple(
            [math.copysign(min(size, 1) ** 2, each) for size, each in zip(beyond, self.axes, strict=True)]
        )


class PadLaunch(Struct, frozen=True):
    main: int
