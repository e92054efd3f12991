"""What the emulator and the machine cost a rig: python bare_rig.py FOLDER RATE

In every tick it sends so101d's read to every bus, and then a goal to each follower. It parses nothing.
"""

import os
import select
import sys
import time
from pathlib import Path

import serial

from so101d.ipc.realtime import CONTROL_PRIORITY, lock_memory, take_priority
from so101d.servos.poller import FOLLOWER_BLOCK, LEADER_BLOCK
from so101d.servos.registers import BAUD_RATES, GOAL_POSITION
from so101d.sim.chain import BROADCAST, Instruction, frame

SERVOS = range(1, 7)
GOALS = b"".join(bytes([servo]) + GOAL_POSITION.encode(2048) for servo in SERVOS)
WRITE = frame(BROADCAST, Instruction.SYNC_WRITE, bytes([GOAL_POSITION.address, 2]) + GOALS)
WIRE_SECONDS, PATIENCE_SECONDS = 0.00224, 0.004


def buses(role, block):
    """Each connection, with its request and the size of the replies."""
    read = frame(BROADCAST, Instruction.SYNC_READ, bytes([block.start, block.length, *SERVOS]))
    ports = sorted(Path(sys.argv[1]).glob(f"*{role}"))
    return [(serial.Serial(str(port), BAUD_RATES[0]), read, 6 * (6 + block.length)) for port in ports]


followers, leaders = buses("follower", FOLLOWER_BLOCK), buses("leader", LEADER_BLOCK)
period = 1 / float(sys.argv[2])
take_priority(CONTROL_PRIORITY)
lock_memory()
while True:
    time.sleep(period - time.monotonic() % period)
    for port, read, _ in followers + leaders:
        os.write(port.fd, read)
    time.sleep(WIRE_SECONDS)
    for port, _, unheard in followers + leaders:
        while unheard > 0 and select.select([port.fd], [], [], PATIENCE_SECONDS)[0]:
            unheard -= len(os.read(port.fd, 4096))
    for port, _, _ in followers:
        os.write(port.fd, WRITE)
