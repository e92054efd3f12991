"""One contender's emulated rig: python tapped_rig.py FOLDER ARMS [CAMERA...]

It takes faults on standard input. When that ends, it prints the ticks that each follower's wire saw.
"""

import gc
import json
import sys
from pathlib import Path

from so101d.servos.registers import GOAL_POSITION
from so101d.sim.chain import Instruction
from so101d.sim.faults import inject
from so101d.sim.rig import Rig


class Tap:
    """A tick is the time of its first read request, that of its goal write, and the read's wire time."""

    def __init__(self, chain, announces):
        self.ticks, self._read, self._announces = [], None, announces
        chain.on_request = self._hear

    def _hear(self, request):
        is_write = request.instruction == Instruction.SYNC_WRITE
        if request.instruction == Instruction.SYNC_READ:
            self._read = self._read or request
        elif is_write and request.parameters[0] == GOAL_POSITION.address and self._read:
            self.ticks.append((self._read.time, request.time, wire_seconds(self._read)))
            self._read = None
            if len(self.ticks) == 1 and self._announces:
                print("moving", flush=True)


def wire_seconds(read):
    """At 1 Mbaud: the request, and each reply with the three bytes' pause before it."""
    _, length, *servos = read.parameters
    return (8 + len(servos) + len(servos) * (3 + 6 + length)) * 10e-6


gc.disable()
with Rig(Path(sys.argv[1]), cameras=sys.argv[3:], pair=sys.argv[2] == "2") as rig:
    # Or every run would lose the same replies.
    for wire in rig.wires.values():
        wire.chain._random.seed()
    taps = [Tap(each.follower.chain, each.follower is rig.follower) for each in rig.stations.values()]
    print("ready", flush=True)
    for line in sys.stdin:
        inject(rig, line)
print(json.dumps([tap.ticks for tap in taps]))
