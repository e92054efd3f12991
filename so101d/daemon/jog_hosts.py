"""The keyboard, the gamepad and the dashboard's buttons as sources of targets."""

import logging
import time
from importlib.util import find_spec
from typing import Any

from so101d.core.conditions import Condition, Finding
from so101d.core.errors import Error, InputError, needing_extra
from so101d.core.jog import SPEEDS, STILL, Axes, Jog, Space
from so101d.core.jog_input import Buttons, HeldKey, PadLaunch, PadReport
from so101d.core.messages import Note, Tick
from so101d.core.requests import Request
from so101d.core.rules import rules_of
from so101d.core.sent import EXPIRY_SECONDS, Sent
from so101d.core.state import Source
from so101d.core.text import printable
from so101d.daemon.daemon import Daemon, log_refusal
from so101d.daemon.host import Host
from so101d.daemon.keyboard import has_terminal, toggled
from so101d.daemon.processes import GAMEPAD, Worker

log = logging.getLogger("so101d")

_OBSTACLES = {
    "held": "Let go of the controls once, and they will move the arm again.",
    "expired": "The gamepad has sent nothing new, so the arm waits. Move a stick a little.",
    "out of reach": "The tip can go no further that way. Tilt the hand, or move the joints.",
}
_KEY_HELP = {
    "tip": "i k forward, back   j l left, right   e d up, down   u o tilt   , . roll   g h close, open",
    "joints": "j l pan   i k lift   e d elbow   u o wrist_flex   , . roll   g h close, open",
}
_PAD_HELP = {
    "tip": "left stick forward, sideways   right stick up, roll   pad ↑↓ tilt   triggers open, close",
    "joints": "left stick shoulder   right stick elbow, roll   pad ↑↓ wrist_flex   triggers open, close",
}
_BUTTONS = {"b": "hold", "start": "resume", "y": "takeover", "a": "next", "back": "redo"}
# A pad that was found at the start is reported within this time.
_SEARCH_SECONDS = 1.0
# The most from the status that a page has seen to the arrival of its buttons.
_ROUND_TRIP_SECONDS = 0.5


def check_device(source: Source, space: Space | None) -> None:
    """Before anything is started."""
    if space and source == Source.LEADER:
        raise InputError("--jog is for a keyboard or a gamepad. Add --with keyboard or --with gamepad.")
    if source == Source.KEYBOARD and not has_terminal():
        raise InputError(
            "--with keyboard needs a terminal. Run it in the foreground of one, or over `ssh -t`."
        )
    if source == Source.GAMEPAD:
        with needing_extra("gamepad", "--with gamepad"):
            # Only the gamepad's process loads it.
            if not find_spec("sdl2"):
                raise ModuleNotFoundError("No module named 'sdl2'")


class _JogHost(Host):
    source: Source

    def __init__(self, daemon: Daemon, space: Space) -> None:
        self._daemon, self._arms = daemon, daemon.config.rig.arms
        self._jog = Jog(rules_of(daemon.config), space)

    def _axes(self, now: float) -> Axes | None:
        raise NotImplementedError

    def on_tick(self, tick: Tick) -> None:
        s, now = self._daemon.supervision, time.monotonic()
        self.awaits_ticks = s.job.source == self.source
        # Ticks that have piled up would each add a step.
        late = now - tick.time > self._daemon.context.grid.period + EXPIRY_SECONDS / 2
        if s.driven and s.job.source == self.source and not late:
            row = self._jog.row(self._axes(now), tick.state.engagement, tick.state.goals, tick.output.limited)
            self._daemon.control.send(Sent(tick.state.engagement, [row]))


class DashboardHost(_JogHost):
    source = Source.DASHBOARD

    def __init__(self, daemon: Daemon) -> None:
        super().__init__(daemon, "tip")
        self._held, self._heard_at = STILL, 0.0

    def take(self, buttons: Buttons, seen_at: float, now: float) -> str | None:
        """Gives what is in the way of the jog. The buttons never start the arm, nor undo a stop."""
        s, jog, self._held = self._daemon.supervision, self._jog, STILL
        if not any(buttons.axes):
            return None
        if (arm := buttons.arm or "") not in self._arms:
            raise InputError("Give `arm` as left or right for a pair, and leave it out for one arm.")
        if not s.driven or s.job.source != self.source or seen_at <= s.stopped_at:
            raise Error("The jog buttons do not drive the arm now. Start the jog first.")
        if now - seen_at > _ROUND_TRIP_SECONDS:
            raise Error("The connection is too slow to jog safely, so the arm waits.")
        jog.space, jog.speed, jog.arm = buttons.space, buttons.speed, self._arms.index(arm)
        self._held, self._heard_at = buttons.axes, now
        return _OBSTACLES.get(jog.obstacle or "")

    def _axes(self, now: float) -> Axes:
        return self._held if now - self._heard_at <= EXPIRY_SECONDS else STILL


class _DeviceHost(_JogHost):
    """One that `--with` names. It takes the leader's place."""

    def __init__(self, daemon: Daemon, space: Space) -> None:
        super().__init__(daemon, space)
        daemon.supervision.operator = self.source

    def status(self) -> dict[str, Any]:
        jog = self._jog
        arm = self._arms[jog.arm] or None
        return {"jog": {"device": self.source.value, "space": jog.space, "speed": jog.speed, "arm": arm}}

    def _choose(self, **choices: Any) -> None:
        for name, choice in choices.items():
            setattr(self._jog, name, choice)
        self._daemon.context.narrator.say(Note(logging.INFO, self._state(), "changes of the jog"), limit=5)

    def _switch_space(self) -> None:
        self._choose(space="joints" if self._jog.space == "tip" else "tip")

    def _state(self) -> str:
        jog = self._jog
        arm = self._arms[jog.arm] and f"{self._arms[jog.arm]} arm's "
        return f"The {self.source} moves the {arm}{jog.space}, at {jog.speed} speed."

    def _hints(self, motions: str, choices: str, arm: str) -> list[str]:
        state = f"{self._state()} {_OBSTACLES.get(self._jog.obstacle or '', '')}"
        return [state, motions, f"{choices}   {arm}" if len(self._arms) > 1 else choices]


class KeyboardHost(_DeviceHost):
    source = Source.KEYBOARD

    def __init__(self, daemon: Daemon, space: Space) -> None:
        super().__init__(daemon, space)
        self._key = HeldKey()

    def on_key(self, key: str, now: float) -> None:
        if key == "m":
            self._switch_space()
        elif key == "\t":
            self._choose(arm=(self._jog.arm + 1) % len(self._arms))
        elif key in ("1", "2", "3"):
            self._choose(speed=list(SPEEDS)[int(key) - 1])
        else:
            self._key.press(key, now)

    def hints(self) -> list[str]:
        return self._hints(_KEY_HELP[self._jog.space], "m tip or joints   1 2 3 speed", "tab other arm")

    def _axes(self, now: float) -> Axes:
        return self._key.axes(now, self._daemon.context.grid.period)


class GamepadHost(_DeviceHost):
    """The command line's job waits for a pad, since that has the stop button."""

    source = Source.GAMEPAD

    def __init__(self, daemon: Daemon, space: Space, awaited: bool) -> None:
        super().__init__(daemon, space)
        self.unready = "a gamepad" if awaited else None
        self._worker: Worker[PadReport] = Worker(GAMEPAD, lambda main: (PadLaunch(main), []), PadReport)
        self._report, self._first_at = PadReport(0), 0.0

    def watched(self) -> list[Any]:
        return [self._worker.channel]

    def poll(self, now: float) -> None:
        for report in self._worker.receive(now):
            self._worker.alive(report.time)
            self._first_at = self._first_at or now
            self._take(report)
        if cause := self._worker.failure(now):
            text = f"The gamepad's process {cause}. Restarting it."
            self._daemon.context.narrator.say(Note(logging.WARNING, text, "restarts of the gamepad"))
            self._take(PadReport(now))
        missing = self._first_at and self._report.name is None and now - self._first_at > _SEARCH_SECONDS
        self.findings = (Finding(Condition.GAMEPAD_LOST),) if missing else ()

    def hints(self) -> list[str]:
        choices = "B stop   Start continue   Y take over   A next   Back redo   X tip or joints   ←→ speed"
        return self._hints(_PAD_HELP[self._jog.space], choices, "LB RB arm")

    def close(self) -> None:
        self._worker.close()

    def _axes(self, now: float) -> Axes | None:
        speeds = self._report.speeds()
        if any(speeds) and self._report.is_frozen(now):
            return None
        return speeds

    def _take(self, report: PadReport) -> None:
        before, self._report, s = self._report, report, self._daemon.supervision
        if report.name and not before.name:
            self.unready = None
            log.info("Gamepad: %s", printable(report.name))
        elif before.name and not report.name and s.driven and s.job.source == self.source:
            self._daemon.ask(Request("hold", report.time), log_refusal)
        for button in report.pressed:
            self._press(button, report.since)

    def _press(self, button: str, asked_at: float) -> None:
        s, speeds = self._daemon.supervision, list(SPEEDS)
        if command := _BUTTONS.get(button):
            if s.job.recording or command not in ("next", "redo"):
                self._daemon.ask(Request(toggled(command, s), asked_at), log_refusal)
        elif button == "x":
            self._switch_space()
        elif button in ("leftshoulder", "rightshoulder"):
            self._choose(arm=len(self._arms) - 1 if button == "rightshoulder" else 0)
        elif button in ("dpleft", "dpright"):
            at = speeds.index(self._jog.speed) + (1 if button == "dpright" else -1)
            self._choose(speed=speeds[min(max(at, 0), len(speeds) - 1)])
