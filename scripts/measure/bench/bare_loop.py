"""The floor of the machine: python bare_loop.py PORT RATE

It sleeps to absolute deadlines, and sends the same two packets in every tick. It parses nothing.
"""

import os
import select
import sys
import time

import serial

from so101d.ipc.realtime import CONTROL_PRIORITY, lock_memory, take_priority
from so101d.servos.registers import BAUD_RATES, GOAL_POSITION, POSITION
from so101d.sim.chain import BROADCAST, Instruction, frame

SERVOS = range(1, 7)
READ = frame(BROADCAST, Instruction.SYNC_READ, bytes([POSITION.address, 2, *SERVOS]))
GOALS = b"".join(bytes([servo]) + GOAL_POSITION.encode(2048) for servo in SERVOS)
WRITE = frame(BROADCAST, Instruction.SYNC_WRITE, bytes([GOAL_POSITION.address, 2]) + GOALS)
REPLY_BYTES, WIRE_SECONDS, PATIENCE_SECONDS = 48, 0.0008, 0.002

connection = serial.Serial(sys.argv[1], BAUD_RATES[0])
port, period = connection.fileno(), 1 / float(sys.argv[2])
take_priority(CONTROL_PRIORITY)
lock_memory()
while True:
    time.sleep(period - time.monotonic() % period)
    os.write(port, READ)
    time.sleep(WIRE_SECONDS)
    heard = 0
    while heard < REPLY_BYTES and select.select([port], [], [], PATIENCE_SECONDS)[0]:
        heard += len(os.read(port, 4096))
    os.write(port, WRITE)
