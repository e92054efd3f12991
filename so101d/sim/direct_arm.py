"""An emulated follower on a virtual clock, reached without a port."""

from collections.abc import Container

from so101d.core.readings import Readings
from so101d.core.state import Output
from so101d.servos.configuring import driving_values
from so101d.servos.polling import read_block, writes_of
from so101d.sim.chain import Chain


class DirectArm:
    """The joints in `silent` neither answer nor hear."""

    def __init__(self, chain: Chain) -> None:
        self.chain, self.servos, self.now = chain, chain.servos, 0.0
        self.silent: Container[int] = set()
        self.configure()

    def configure(self) -> None:
        for joint, servo in enumerate(self.servos):
            for register, value in driving_values(joint).items():
                servo[register] = value

    def wait(self, seconds: float) -> None:
        self.now += seconds
        self.chain.advance(self.now)

    def read(self) -> Readings:
        return tuple(
            None if at in self.silent else read_block(each.read) for at, each in enumerate(self.servos)
        )

    def write(self, output: Output) -> None:
        for register, values in writes_of(output):
            for joint, value in values.items():
                if joint not in self.silent:
                    self.servos[joint].write(register.address, register.encode(value))
