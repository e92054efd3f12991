"""The configuration as `step` needs it: in encoder counts and control ticks."""

from msgspec import Struct
from msgspec.structs import replace

from so101d.core.boundaries import Boundaries, make_boundaries
from so101d.core.calibration import FULL_TURN_SPAN, Calibration
from so101d.core.joints import COUNTS_PER_DEGREE, MAX_COUNT, WRIST_ROLL, Pose
from so101d.core.launch import Config
from so101d.core.settings import Settings

# Slow enough for a servo that unwinds to be seen, and switched off, within 10 degrees.
_PROBATION_SPEED = 30 * COUNTS_PER_DEGREE
_PROBATION_STEP = 12


class Rules(Struct, frozen=True):
    """Goals stay within `low`..`high`. Steps are per control tick; `engage_speed` is per second."""

    calibration: Calibration
    rate_hz: float
    low: Pose
    high: Pose
    step: int
    engage_step: int
    engage_speed: int
    lead: int
    warm_celsius: int
    hot_celsius: int
    rest: Pose | None
    blocked_error: int
    park_tolerance: int
    # Per second, while a servo is checked for a hidden turn. Logs from before that check have 0.
    probation_speed: int
    # Its name in a pair.
    arm: str = ""
    workspace: Boundaries | None = None

    def ticks(self, seconds: float) -> int:
        return max(round(seconds * self.rate_hz), 1)

    def slowed(self, share: float) -> "Rules":
        """Slowing a policy's clock does not slow one that ignores it, so the speed limit shrinks too."""
        if share == 1:
            return self
        step = max(int(self.step * share), 1)
        return replace(self, step=step, engage_step=min(self.engage_step, step))


def rules_of(config: Config) -> tuple[Rules, ...]:
    followers = {arm.name: arm.follower for arm in config.arms}
    return tuple(
        replace(
            make_rules(config.settings, arm.follower, arm.rest, arm.name),
            workspace=make_boundaries(config.settings, followers, arm.name),
        )
        for arm in config.arms
    )


def make_rules(
    settings: Settings, calibration: Calibration, rest: Pose | None = None, arm: str = ""
) -> Rules:
    limits = settings.limits
    low = [joint.range_min for joint in calibration.joints]
    high = [min(joint.range_max, MAX_COUNT) for joint in calibration.joints]
    roll = calibration.joints[WRIST_ROLL]
    # A full turn says nothing of the real stops, and its ends lie on the encoder's seam.
    if roll.span >= FULL_TURN_SPAN:
        reach = limits.wrist_roll_deg * COUNTS_PER_DEGREE
        low[WRIST_ROLL], high[WRIST_ROLL] = int(roll.middle - reach) + 1, int(roll.middle + reach)
    engage_speed = min(limits.engage_deg_s, limits.speed_deg_s) * COUNTS_PER_DEGREE
    return Rules(
        calibration=calibration,
        rate_hz=settings.rate_hz,
        low=tuple(low),
        high=tuple(high),
        step=int(limits.speed_deg_s * COUNTS_PER_DEGREE / settings.rate_hz),
        engage_step=int(engage_speed / settings.rate_hz),
        engage_speed=int(engage_speed),
        lead=int(limits.lead_deg * COUNTS_PER_DEGREE),
        warm_celsius=limits.warm_c,
        hot_celsius=limits.hot_c,
        rest=rest,
        probation_speed=int(min(engage_speed, _PROBATION_SPEED, _PROBATION_STEP * settings.rate_hz)),
        blocked_error=round(limits.blocked_deg * COUNTS_PER_DEGREE),
        park_tolerance=round(limits.park_tolerance_deg * COUNTS_PER_DEGREE),
        arm=arm,
    )
