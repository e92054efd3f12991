"""A game controller inside SDL, which only the process that made it can see."""

import sdl2

TRIGGERS = ("lefttrigger", "righttrigger")


class VirtualPad:
    _stick, _tremor = None, 0.01

    def plug(self):
        sizes = (sdl2.SDL_CONTROLLER_AXIS_MAX, sdl2.SDL_CONTROLLER_BUTTON_MAX, 0)
        self._index = sdl2.SDL_JoystickAttachVirtual(sdl2.SDL_JOYSTICK_TYPE_GAMECONTROLLER, *sizes)
        self._stick = sdl2.SDL_JoystickOpen(self._index)
        self.set(**dict.fromkeys(TRIGGERS, 0))

    def unplug(self):
        sdl2.SDL_JoystickDetachVirtual(self._index)

    def tremble(self):
        """As a thumb does, inside the dead zone."""
        if self._stick:
            self._tremor *= -1
            self.set(rightx=self._tremor)

    def set(self, **controls):
        """By SDL's names: sticks from -1 to 1, triggers from 0 to 1, and buttons."""
        for name, value in controls.items():
            if (axis := sdl2.SDL_GameControllerGetAxisFromString(name.encode())) >= 0:
                raw = round(value * 65535) - 32768 if name in TRIGGERS else round(value * 32767)
                sdl2.SDL_JoystickSetVirtualAxis(self._stick, axis, raw)
            else:
                button = sdl2.SDL_GameControllerGetButtonFromString(name.encode())
                sdl2.SDL_JoystickSetVirtualButton(self._stick, button, value)
