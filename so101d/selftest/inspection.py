"""What reading alone tells of an arm: its servos and its round trips."""

from statistics import median, quantiles

from so101d.bringup.bus_scan import time_block_read
from so101d.bringup.dialogue import Dialogue
from so101d.core.calibration import Calibration
from so101d.core.conditions import describe_silence
from so101d.core.errors import Error
from so101d.core.joints import JOINTS, Role
from so101d.files.profile import ArmProfile, JointProfile
from so101d.servos import registers as reg
from so101d.servos.bus import Bus
from so101d.servos.poller import FOLLOWER_BLOCK, LEADER_BLOCK

_READS = 50
_PATIENCE_SECONDS = 0.3


def inspect(bus: Bus, role: Role, own: Calibration, memories: list[bytes], dialogue: Dialogue) -> ArmProfile:
    start, end = reg.VOLTAGE.address, reg.TEMPERATURE.end
    health = bus.read_blocks(own.ids, start, end - start, _PATIENCE_SECONDS)
    if silent := [joint for joint, servo in enumerate(own.ids) if servo not in health]:
        raise Error(f"{bus.port.path}: {describe_silence(silent, own.ids)}.")
    joints = {
        name: JointProfile(
            entry,
            (reg.FIRMWARE_MAJOR.decode(memory), reg.FIRMWARE_MINOR.decode(memory)),
            reg.MIN_VOLTAGE.decode(memory) / 10,
            reg.MAX_VOLTAGE.decode(memory) / 10,
            reg.TEMPERATURE.decode(health[entry.id], start),
            reg.POSITION.decode(memory),
        )
        for name, entry, memory in zip(JOINTS, own.joints, memories, strict=True)
    }
    # Each servo has a meter of its own. The dip is measured on the lowest one too.
    volts = min(reg.VOLTAGE.decode(block, start) for block in health.values()) / 10
    return ArmProfile(joints, volts, *_round_trips(bus, role, own.ids, dialogue))


def _round_trips(
    bus: Bus, role: Role, ids: tuple[int, ...], dialogue: Dialogue
) -> tuple[float, float, float, float]:
    """Of the read that the daemon makes in each tick, until the last servo's reply."""
    block, trips = FOLLOWER_BLOCK if role == "follower" else LEADER_BLOCK, []
    for _ in range(_READS):
        dialogue.check()
        if seconds := time_block_read(bus.port, ids, block):
            trips.append(seconds * 1000)
    if len(trips) < _READS / 2:
        raise Error(f"{bus.port.path}: most replies are lost, or come too late. Run `so101d doctor`.")
    usual, wire = median(trips), bus.sync_read(ids, block.start, block.length).wire_seconds() * 1000
    slow, lost = quantiles(trips, n=20)[-1], 1 - len(trips) / _READS
    return round(usual, 2), round(slow, 2), round(max(usual - wire, 0), 2), round(lost, 2)
