"""The first gamepad that SDL knows. Its mappings give every model the same sticks and buttons."""

import ctypes
import math
import warnings
from collections.abc import Iterator
from typing import Any

from so101d.core.jog_input import PadReport

with warnings.catch_warnings():
    # It announces which copy of SDL it has found.
    warnings.simplefilter("ignore")
    import sdl2

STOP = "b"
_FULL = 32767
# A pad that connects reports its held buttons as if they had just been pressed.
_SETTLE_SECONDS = 0.5


class Pad:
    def __init__(self) -> None:
        sdl2.SDL_SetHint(sdl2.SDL_HINT_JOYSTICK_ALLOW_BACKGROUND_EVENTS, b"1")
        sdl2.SDL_SetHint(sdl2.SDL_HINT_NO_SIGNAL_HANDLERS, b"1")
        if sdl2.SDL_Init(sdl2.SDL_INIT_GAMECONTROLLER):
            raise SystemExit(f"SDL cannot look for gamepads: {sdl2.SDL_GetError().decode(errors='replace')}")
        self._pad: Any = None
        self._seen: object = None
        self._opened_at = self._changed_at = self._read_at = -math.inf

    def read(self, now: float) -> PadReport:
        pressed, since, self._read_at = list(self._presses()), self._read_at, now
        if self._pad and not sdl2.SDL_GameControllerGetAttached(self._pad):
            sdl2.SDL_GameControllerClose(self._pad)
            self._pad = None
        if not (self._pad or self._open(now)):
            return PadReport(now, pressed=(STOP,) * (STOP in pressed))
        if now - self._opened_at < _SETTLE_SECONDS or STOP in pressed or self._button(STOP):
            pressed = [STOP] * (STOP in pressed)
        axes = (
            -self._axis("leftx"),
            -self._axis("lefty"),
            -self._axis("righty"),
            self._button("dpdown") - self._button("dpup"),
            self._axis("rightx"),
            self._axis("lefttrigger") - self._axis("righttrigger"),
        )
        motion = (ctypes.c_float * 3)()
        sdl2.SDL_GameControllerGetSensorData(self._pad, sdl2.SDL_SENSOR_ACCEL, motion, len(motion))
        if (seen := (*axes, *motion)) != self._seen:
            self._seen, self._changed_at = seen, now
        name = (sdl2.SDL_GameControllerName(self._pad) or b"unnamed").decode(errors="replace")
        return PadReport(now, name, axes, self._changed_at, any(motion), tuple(pressed), since)

    def _open(self, now: float) -> bool:
        known = filter(sdl2.SDL_IsGameController, range(sdl2.SDL_NumJoysticks()))
        self._pad = next(filter(None, map(sdl2.SDL_GameControllerOpen, known)), None)
        if self._pad:
            self._opened_at = now
            sdl2.SDL_GameControllerSetSensorEnabled(self._pad, sdl2.SDL_SENSOR_ACCEL, sdl2.SDL_TRUE)
        return bool(self._pad)

    def _presses(self) -> Iterator[str]:
        """From events, so that no press is too short to be seen."""
        event = sdl2.SDL_Event()
        while sdl2.SDL_PollEvent(event):
            if event.type == sdl2.SDL_CONTROLLERBUTTONDOWN:
                yield sdl2.SDL_GameControllerGetStringForButton(event.cbutton.button).decode()

    def _axis(self, name: str) -> float:
        axis = sdl2.SDL_GameControllerGetAxisFromString(name.encode())
        return float(sdl2.SDL_GameControllerGetAxis(self._pad, axis) / _FULL)

    def _button(self, name: str) -> float:
        button = sdl2.SDL_GameControllerGetButtonFromString(name.encode())
        return float(sdl2.SDL_GameControllerGetButton(self._pad, button))
