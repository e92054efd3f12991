"""The emulated arms, as if assembled and calibrated."""

from msgspec import Struct
from msgspec.structs import replace

from so101d.core.calibration import FULL_TURN_SPAN, Calibration, JointCalibration
from so101d.core.joints import HEAVY_JOINTS, JOINTS, TURN, Role, clamp
from so101d.servos import registers as reg
from so101d.sim.motor import DUTY_PER_COUNT, STALL_AMPS, TOP_SPEED, Motor
from so101d.sim.script import REST
from so101d.sim.servo import Servo

# A hand sweeping a joint stops a little short of its hard stops.
_PLAY = 60
# Duty for each count of error, at LeRobot's gain.
_STIFFNESS = 16 * DUTY_PER_COUNT
_LAG_SECONDS = 1 / (_STIFFNESS * TOP_SPEED)


class Build(Struct, frozen=True):
    """What one physical arm is made of. The defaults are a follower with 12 V servos.

    Give the same build to `assemble` and to `Chain`, or else to `PhysicalChain` or `Tabletop` alone.
    `KITS` has the followers that are sold, and `LEADER_BUILD` is every kit's leader.
    """

    # The supply without a load, and the volts that it loses for each ampere that the servos draw.
    volts: float = 12.0
    supply_ohms: float = 0.0
    # The limit that the servos store: 14 V in a 12 V servo, and 8 V in a 7.4 V one.
    max_volts: float = 14.0
    # At full duty on that supply. Only the physics scene has torques.
    stall_nm: float = 3.03
    stall_amps: float = STALL_AMPS
    # How far behind a moving goal a joint runs, at P = 16. A longer lag also lowers the top speed.
    lag_seconds: float = _LAG_SECONDS
    # The counts by which each raised joint stands short of its goal, at P = 16. Only the joints that
    # fall have any. The physics scene ignores this, since its links have weight.
    sag: tuple[float, ...] = (0.0,) * len(JOINTS)
    # What the USB adapter adds to each reply.
    adapter_seconds: float = 0.0

    @property
    def top_speed(self) -> float:
        """Counts per second at full duty."""
        return TOP_SPEED * (_LAG_SECONDS / self.lag_seconds)


TWELVE_VOLT = Build()
# The standard kit has 7.4 V servos on 5 V. An identified motor model gives the first, and the
# datasheet the weaker second.
STANDARD_KIT = Build(5.0, 0.1, 8.0, 2.38, 2.0, 0.089, (0, 65, 50, 10, 0, 0))
WEAK_STANDARD_KIT = replace(
    STANDARD_KIT, stall_nm=1.35, stall_amps=1.7, lag_seconds=0.103, sag=(0, 115, 88, 18, 0, 0)
)
KITS = {"12v": TWELVE_VOLT, "5v": STANDARD_KIT, "5v-weak": WEAK_STANDARD_KIT}
LEADER_BUILD = Build(volts=5.0, max_volts=8.0)


def _calibration(*rows: tuple[int, int, int]) -> Calibration:
    return Calibration(tuple(JointCalibration(joint + 1, 0, *row) for joint, row in enumerate(rows)))


# Homing offset, range_min, range_max.
FOLLOWER = _calibration(
    (-1210, 790, 3300),
    (640, 870, 3220),
    (-355, 940, 3150),
    (1475, 890, 3200),
    (-820, 0, 4095),
    (915, 2030, 3480),
)
LEADER = _calibration(
    (505, 770, 3330),
    (-1630, 850, 3230),
    (1120, 925, 3165),
    (-260, 880, 3215),
    (1790, 0, 4095),
    (-745, 2040, 3290),
)
# A pair has those two on its left.
RIGHT_FOLLOWER = _calibration(
    (1335, 760, 3350),
    (-480, 895, 3240),
    (725, 905, 3135),
    (-1560, 860, 3185),
    (290, 0, 4095),
    (-1095, 2005, 3510),
)
RIGHT_LEADER = _calibration(
    (-670, 745, 3310),
    (1245, 835, 3205),
    (-1415, 950, 3180),
    (830, 905, 3230),
    (-185, 0, 4095),
    (1660, 2020, 3255),
)


def assemble(calibration: Calibration, role: Role, build: Build | None = None) -> list[Servo]:
    """An arm lying limp in its rest pose. The leader stays where it is put."""
    build = build or (LEADER_BUILD if role == "leader" else TWELVE_VOLT)
    servos = []
    for name, entry, rest, sag in zip(
        JOINTS, calibration.joints, calibration.to_counts(REST, "degrees"), build.sag, strict=True
    ):
        position = clamp(round(rest), entry.range_min, entry.range_max)
        saved = {
            reg.ID: entry.id,
            reg.HOMING_OFFSET: entry.homing_offset,
            reg.MIN_POSITION: entry.range_min,
            reg.MAX_POSITION: entry.range_max,
            reg.MAX_VOLTAGE: round(build.max_volts * 10),
        }
        shaft = (position + entry.homing_offset) % TURN
        servo = Servo(saved, Motor(shaft, top_speed=build.top_speed, stall_amps=build.stall_amps))
        servo.volts = build.volts
        if entry.span < FULL_TURN_SPAN:
            servo.motor.stops = (
                servo.shaft_at(entry.range_min - _PLAY),
                servo.shaft_at(entry.range_max + _PLAY),
            )
        if role == "follower" and name in HEAVY_JOINTS:
            servo.motor.falls_to, servo.motor.weight = servo.motor.shaft, sag * _STIFFNESS
        servos.append(servo)
    return servos
