"""An emulated arm that behaves like one that `selftest` measured."""

from statistics import median

from msgspec.structs import replace

from so101d.files.profile import ArmProfile
from so101d.servos import registers as reg
from so101d.sim.arms import STANDARD_KIT, TWELVE_VOLT, Build, assemble
from so101d.sim.chain import Chain

# Only 12 V servos all store a higher limit than this.
_LOW_VOLTAGE_LIMIT = 13
# With a shorter lag the emulator's steps would oscillate.
_SHORTEST_LAG_SECONDS = 0.01
# The emulated servos draw current only to hold a weight. Little sag must not make the supply useless.
_MOST_OHMS = 1.0


def build_like(arm: ArmProfile) -> Build:
    """The kit of the same voltage stands in for what was not measured."""
    max_volts = min(row.max_volts for row in arm.rows)
    kit = STANDARD_KIT if max_volts < _LOW_VOLTAGE_LIMIT else TWELVE_VOLT
    lags = [row.lag_ms / 1000 for row in arm.rows if row.lag_ms is not None]
    # An emulated joint sags the same in every pose, so it takes the worst.
    sag = tuple(
        usual if row.sag_counts is None else max(abs(row.sag_counts), row.reach_sag_counts or 0)
        for row, usual in zip(arm.rows, kit.sag, strict=True)
    )
    build = replace(
        kit,
        volts=arm.volts,
        max_volts=max_volts,
        lag_seconds=max(median(lags), _SHORTEST_LAG_SECONDS) if lags else kit.lag_seconds,
        sag=sag,
        adapter_seconds=arm.adapter_ms / 1000,
    )
    if arm.lowest_volts is None:
        return build
    servos = assemble(arm.calibration, "follower", build)
    amps = build.stall_amps * sum(servo.motor.weight for servo in servos)
    dip = max(arm.volts - arm.lowest_volts, 0)
    return replace(build, supply_ohms=dip and dip / max(amps, dip / _MOST_OHMS))


def imitate(chain: Chain, arm: ArmProfile) -> None:
    """What differs from servo to servo, and so is no part of a build."""
    chain.faults.lose = arm.lost_replies
    for servo, row in zip(chain.servos, arm.rows, strict=True):
        servo[reg.FIRMWARE_MAJOR], servo[reg.FIRMWARE_MINOR] = row.firmware
        servo[reg.MIN_VOLTAGE], servo[reg.MAX_VOLTAGE] = round(row.min_volts * 10), round(row.max_volts * 10)
        servo.motor.celsius = row.celsius
        servo.hide_turns(int(row.ran_away))
