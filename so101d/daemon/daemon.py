"""The main process: one loop that watches the others, the keys and the signals."""

import logging
import select
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, TypeVar

from so101d.cameras.starting import ring_for
from so101d.core.errors import Error
from so101d.core.joints import Role
from so101d.core.launch import Config
from so101d.core.messages import Privileges, Tick, WrongArm
from so101d.core.schedule import Grid
from so101d.core.state import Command, Mode, State, Verb
from so101d.daemon import terminal
from so101d.daemon.camera_host import CameraHost
from so101d.daemon.camera_swap_check import Viewpoints
from so101d.daemon.control_host import ControlHost
from so101d.daemon.ending import conclude
from so101d.daemon.parts import Part
from so101d.monitoring.figures import Figures
from so101d.monitoring.narrator import Narrator
from so101d.monitoring.ranges import Ranges

if TYPE_CHECKING:
    from rich.console import RenderableType

log = logging.getLogger("so101d")

_POLL_SECONDS = 0.1
# Wrappers such as `timeout` deliver one interrupt twice.
_DOUBLE_SIGNAL_SECONDS = 0.1

SomePart = TypeVar("SomePart", bound=Part)


class Daemon:
    """`address` is its control socket. Another arm in the place of one of `needed_arms` ends it."""

    def __init__(self, config: Config, dry_run: bool = False) -> None:
        self.config, self.dry_run, self.address = config, dry_run, ""
        self.needed_arms: set[Role] = set()
        self.figures = Figures()
        self.ranges = Ranges(config) if dry_run else None
        self.grid = Grid(time.monotonic(), 1 / config.settings.rate_hz)
        self.narrator = Narrator(self.grid)
        self.finishing_since: float | None = None
        self._signals: list[int] = []
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGTSTP):
            signal.signal(number, lambda received, _: self._signals.append(received))
        self.cameras: list[CameraHost] = []
        self.rings = {name: ring_for(camera) for name, camera in config.settings.cameras.items()}
        self.control = ControlHost(config, self.grid, self.rings, dry_run)
        self.parts: list[Part] = []
        self._failure: Error | None = None
        self._halted = self._has_keys = False
        self._last_verb = Verb.FINISH

    @property
    def state(self) -> State:
        return self.control.tick.state if self.control.tick else State()

    def start_cameras(self) -> None:
        """Only once something needs them."""
        if not self.cameras:
            self.cameras = [
                self.add(CameraHost(name, camera, self.rings[name], self.narrator))
                for name, camera in self.config.settings.cameras.items()
            ]
            if len(self.cameras) > 1:
                self.add(Viewpoints(self))

    def add(self, part: SomePart) -> SomePart:
        self.parts.append(part)
        return part

    def remove(self, part: Part) -> None:
        if part in self.parts:
            self.parts.remove(part)
            part.close()

    def finish(self, failure: Error | None = None) -> None:
        """Park, release and end. The first failure is raised then."""
        self._failure = self._failure or failure
        if self.finishing_since is None:
            self.finishing_since = time.monotonic()
            self.control.send(Command(self._last_verb))

    def run(self, log_json: bool = False) -> None:
        with terminal.display(self._view, log_json), terminal.keyboard() as keys, ExitStack() as cleanup:
            self._has_keys = keys is not None
            cleanup.callback(self._close_parts)
            cleanup.callback(self.control.close)
            while not (self.control.tick and self.control.tick.output.done):
                self._turn(keys)
            self.narrator.flush(everything=True)
            state = self.state
            if self._last_verb == Verb.LEAVE:
                log.info("Ending for a restart. The servos stay as they are.")
            elif state.source or state.mode != Mode.DISCONNECTED:
                self._guarded(lambda: conclude(state, bool(self.config.rest or state.limp_pose)))
        if self._failure:
            raise self._failure

    def _turn(self, keys: terminal.Keys | None) -> None:
        watched = [each for part in self.parts for each in part.watched()]
        if any(part.awaits_ticks for part in self.parts):
            watched.append(self.control.worker.channel)
        readable, _, _ = select.select(
            [*watched, *([keys] if keys and keys.is_open else [])], [], [], _POLL_SECONDS
        )
        now = time.monotonic()
        while self._signals:
            self._on_signal(self._signals.pop(0), now)
        for key in keys.read() if keys and keys in readable else ():
            self._on_key(key)
        for message in self.control.receive(now):
            self._on_message(message)
        self._tell_parts(lambda part: part.poll(now))

    def _on_message(self, message: Tick | Privileges | WrongArm) -> None:
        match message:
            case Tick():
                self.figures.add(message)
                if self.ranges:
                    self.ranges.add(message)
                self.narrator.tell(message)
                self._follow_finishing(message)
                self._tell_parts(lambda part: part.on_tick(message))
            case Privileges():
                self.figures.privileges = message
                if not message.realtime:
                    log.info(
                        "No real-time priority, so a busy machine can delay ticks. See docs/performance.md."
                    )
            case WrongArm() if message.role in self.needed_arms and not self.state.source:
                self.finish(Error(message.message))
            case WrongArm():
                log.error("%s", message.message)

    def _follow_finishing(self, tick: Tick) -> None:
        if tick.state.finishing:
            self.finish()
        elif self.finishing_since is not None and tick.time > self.finishing_since:
            # A new control process has not heard it.
            self.control.send(Command(self._last_verb))
            if self._halted:
                self.control.send(Command(Verb.HOLD))

    def _on_signal(self, number: int, now: float) -> None:
        if number == signal.SIGTSTP:
            # Suspended, we would leave the arm moving with nobody at the keys.
            log.info("Ctrl-Z holds the arm, and does not suspend the daemon.")
            self._on_key(" ")
            return
        if number == signal.SIGINT:
            self._interrupt(now)
        elif number == signal.SIGUSR1 and self.finishing_since is None:
            self._last_verb = Verb.LEAVE
        self.finish()

    def _interrupt(self, now: float) -> None:
        if self.finishing_since is None:
            if self.state.mode not in (Mode.DISCONNECTED, Mode.IDLE):
                log.info("Stopping. Ctrl-C again halts the arm where it is.")
        elif now - self.finishing_since > _DOUBLE_SIGNAL_SECONDS:
            self._halted = True
            self.control.send(Command(Verb.HOLD))

    def _on_key(self, key: str) -> None:
        if key == "q":
            self.finish()
        self._tell_parts(lambda part: part.on_key(key))

    def _tell_parts(self, call: Callable[[Part], None]) -> None:
        for part in list(self.parts):
            try:
                if part in self.parts:
                    call(part)
            except Error as error:
                self.finish(error)

    def _guarded(self, call: Callable[[], None]) -> None:
        try:
            call()
        except Error as error:
            self._failure = Error(f"{self._failure}\n{error}") if self._failure else error

    def _close_parts(self) -> None:
        while self.parts:
            self._guarded(self.parts.pop().close)

    def _view(self) -> "RenderableType":
        from so101d.monitoring.view import render

        parts = list(self.parts)
        lines = [line for part in parts for line in part.lines()]
        keys = [line for part in parts for line in part.key_help() if self._has_keys]
        return render(self.config, self.control.tick, self.figures, [*lines, *keys])
