"""The mechanics behind an emulated servo: a shaft with lag, weight, stops and heat."""

import math
from dataclasses import dataclass

from so101d.core.joints import TURN

# counts/s at full duty, and duty per count of error and unit of P: a lag of 72 ms at LeRobot's gain.
TOP_SPEED = 3400
DUTY_PER_COUNT = 0.166 * math.tau / TURN
MAX_DUTY = 0.97
STALL_AMPS = 2.7
AMBIENT_CELSIUS = 25.0
_FALL_SPEED = 1500
# A full stall passes 50 °C within a minute, as owners report.
_STALL_RISE_CELSIUS = 170
_COOLING_SECONDS = 300


@dataclass
class Motor:
    """Positions are raw encoder counts, and count on past a turn."""

    shaft: float = 2048.0
    stops: tuple[float, float] = (-math.inf, math.inf)
    obstacle: tuple[float, float] = (-math.inf, math.inf)
    # Where gravity takes it without drive, and the share of full duty that holding it up costs.
    falls_to: float | None = None
    weight: float = 0.0
    celsius: float = AMBIENT_CELSIUS
    speed: float = 0.0
    amps: float = 0.0
    top_speed: float = TOP_SPEED
    stall_amps: float = STALL_AMPS

    def advance(self, seconds: float, duty: float | None) -> None:
        """`duty` is -1..1, or None for a limp motor."""
        fall = 0.0 if self.falls_to is None else self.falls_to - self.shaft
        if duty is None:
            travel = math.copysign(min(abs(fall), _FALL_SPEED * seconds), fall)
        else:
            pull = math.copysign(min(abs(fall), self.weight * self.top_speed * seconds), fall)
            travel = duty * self.top_speed * seconds + pull
        low, high = max(self.stops[0], self.obstacle[0]), min(self.stops[1], self.obstacle[1])
        moved = min(max(self.shaft + travel, min(low, self.shaft)), max(high, self.shaft)) - self.shaft
        self.shaft += moved
        self.speed = moved / seconds
        self.draw_current(seconds, duty)

    def draw_current(self, seconds: float, duty: float | None) -> None:
        effort = 0.0 if duty is None else min(abs(duty - self.speed / self.top_speed), 1)
        self.amps = effort * self.stall_amps
        settled = AMBIENT_CELSIUS + _STALL_RISE_CELSIUS * (self.amps / STALL_AMPS) ** 2
        self.celsius += (settled - self.celsius) * seconds / _COOLING_SECONDS
