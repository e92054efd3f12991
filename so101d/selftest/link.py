"""The follower's port and the clock, as one tick needs them."""

import time
from typing import Protocol

from so101d.control.arm import Arm
from so101d.core.launch import Config
from so101d.core.schedule import Grid
from so101d.core.state import Inputs, Output
from so101d.servos.exchange import transact

_IDENTIFY_SECONDS = 0.2


class Link(Protocol):
    def read(self) -> tuple[float, Inputs]:
        """Waits for the next tick. Gives the time at which the servos were asked, and their answers."""

    def write(self, output: Output) -> float:
        """Gives the time at which it was sent."""


class SerialLink:
    def __init__(self, config: Config) -> None:
        self._arm = Arm("follower", config)
        self._grid = Grid(time.monotonic(), 1 / config.settings.rate_hz)

    def read(self) -> tuple[float, Inputs]:
        arm, grid = self._arm, self._grid
        if arm.identify(_IDENTIFY_SECONDS):
            arm.configure()
        now = time.monotonic()
        time.sleep(grid.start(grid.slot_at(now) + 1) - now)
        asked_at, exchange = time.monotonic(), arm.request()
        transact([exchange] if exchange else [], grid.read_limit, grid.read_limit)
        readings = arm.readings(exchange)
        return asked_at, Inputs(arm.connected, readings, findings=arm.findings(), volt_limits=arm.volt_limits)

    def write(self, output: Output) -> float:
        self._arm.write(output)
        return time.monotonic()

    def close(self) -> None:
        self._arm.close()
