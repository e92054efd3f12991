"""The main process: one loop that brings events to the supervisor, and carries out its effects."""

import logging
import math
import select
import signal
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from so101d.cameras.camera_launch import ring_for
from so101d.core.errors import Error
from so101d.core.launch import Config
from so101d.core.messages import Act, Privileges, Tick, WrongArm
from so101d.core.requests import Request
from so101d.core.schedule import Grid
from so101d.core.state import Command, Mode, Source, Verb
from so101d.core.supervisor import model as m
from so101d.core.supervisor.activity import countdown, headline
from so101d.core.supervisor.transitions import supervise
from so101d.daemon.camera_host import CameraHost
from so101d.daemon.camera_swap_check import CameraSwapCheck
from so101d.daemon.control_host import ControlHost
from so101d.daemon.exit_report import conclude
from so101d.daemon.host import Context, Host
from so101d.daemon.keyboard import Keys, help_for, keyboard
from so101d.daemon.policy_host import PolicyHost
from so101d.daemon.recording_host import RecordingHost
from so101d.daemon.text_log import TextLog
from so101d.daemon.unsaved import Unsaved
from so101d.daemon.writers import Writers
from so101d.datasets.journal import Setup
from so101d.monitoring.figures import Figures
from so101d.monitoring.narrator import Narrator
from so101d.monitoring.ranges import Ranges
from so101d.monitoring.status import describe

if TYPE_CHECKING:
    from rich.console import RenderableType

log = logging.getLogger("so101d")

_POLL_SECONDS = 0.1
# Wrappers such as `timeout` deliver one interrupt twice.
_DOUBLE_SIGNAL_SECONDS = 0.1
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGTSTP)

SomeHost = TypeVar("SomeHost", bound=Host)
# Told once: why a command failed, or None.
Replier = Callable[[Error | None], None]


class Daemon:
    def __init__(self, command: str, config: Config, dry_run: bool = False, log_json: bool = False) -> None:
        self.command, self.config = command, config
        has_rest_pose = tuple(arm.rest is not None for arm in config.arms)
        self.supervision = m.Supervision(config.has_leader, has_rest_pose, config.settings.rate_hz, dry_run)
        self.figures, self.ranges, self.text_log = Figures(config.rig), Ranges(config), TextLog(log_json)
        self._signals: deque[int] = deque()
        for number in _SIGNALS:
            # As under nohup.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda received, _: self._signals.append(received))
        grid = Grid(time.monotonic(), 1 / config.settings.rate_hz)
        rings = {name: ring_for(camera) for name, camera in config.settings.cameras.items()}
        self.context = Context(config, grid, rings, Narrator(grid), self.report)
        self.control = ControlHost(self.context, dry_run)
        self.hosts: list[Host] = []
        self._cameras: list[CameraHost] = []
        self._parts: dict[m.Part, Host] = {}
        self._repliers: dict[int, Replier] = {}
        self._effects: deque[m.Effect] = deque()
        self._unsaved = self.add(Unsaved(config.settings.port))
        self._keys: Keys | None = None
        self._interrupted_at = math.inf

    def add(self, host: SomeHost) -> SomeHost:
        self.hosts.append(host)
        return host

    def start_cameras(self) -> None:
        """Only once something needs them."""
        if self.context.rings and not self._cameras:
            self._cameras += [self.add(CameraHost(self.context, name)) for name in self.context.rings]
            self.add(CameraSwapCheck(self.context, self._cameras))
            self._check_readiness()

    def ask(self, request: Request, replier: Replier) -> int:
        """Gives the command's id. `replier` is told when it has taken effect, or why it cannot."""
        self._repliers[id := self.supervision.last_id + 1] = replier
        self.report(request)
        return id

    def report(self, event: m.Event) -> None:
        policy = self.supervision.job.policy
        self.supervision, effects = supervise(self.supervision, event, time.monotonic())
        if self.supervision.job.policy != policy:
            self.ranges = Ranges(self.config)
            self.context.narrator.forget_policy()
        # An effect may lead to another event, whose effects wait their turn.
        busy = bool(self._effects)
        self._effects += effects
        while self._effects and not busy:
            self._carry_out(self._effects[0])
            self._effects.popleft()

    def status(self) -> dict[str, Any]:
        backlog = sum(host.backlog for host in list(self.hosts) if isinstance(host, Writers))
        findings = [finding for host in list(self.hosts) for finding in host.findings]
        log_losses = {
            "lost_lines": self.text_log.lost_lines,
            "lost_output_bytes": self.text_log.lost_output_bytes,
        }
        known = describe(
            self.config, self.supervision, findings, self.figures, self.ranges, backlog, time.monotonic()
        )
        own = {key: value for host in list(self.hosts) for key, value in host.status().items()}
        cues = [{"name": cue.name, "at": cue.at} for cue in self.context.narrator.cues]
        return {
            "command": self.command,
            **known,
            "cues": cues,
            "jog": None,
            "marks": [],
            "last_recording": dict(self.context.last_recording) or None,
            **own,
            "log": log_losses,
        }

    def run(self) -> None:
        failures: list[Error] = []
        self._check_readiness()
        with self.text_log.shown(self._view), keyboard() as self._keys:
            try:
                while not self.control.done:
                    self._turn()
                self.context.narrator.flush(everything=True)
                conclude(self.config, self.supervision, self.ranges)
            except Error as error:
                failures.append(error)
            finally:
                self.control.close()
                while self.hosts:
                    try:
                        self.hosts.pop().close()
                    except Error as error:
                        failures.append(error)
        if failures := [*filter(None, [self.supervision.failure]), *failures]:
            raise type(failures[0])("\n".join(dict.fromkeys(map(str, failures))))

    def _turn(self) -> None:
        keys = self._keys
        watched = [each for host in self.hosts for each in host.watched()]
        if self.supervision.orders or any(host.awaits_ticks for host in self.hosts):
            watched.append(self.control.worker.channel)
        select.select([*watched, *([keys] if keys and keys.is_open else [])], [], [], _POLL_SECONDS)
        now = time.monotonic()
        for message in self.control.receive(now):
            self._on_message(message)
        while self._signals:
            self._on_signal(self._signals.popleft(), now)
        for request in keys.requests(self.supervision, now, self._on_key) if keys else ():
            if request.command == "quit":
                self.report(m.Finish())
            else:
                self.ask(request, log_refusal)
        self._tell_hosts(lambda host: host.poll(now))
        self._check_readiness()
        self.context.narrator.tell_activity(
            headline(self.supervision, for_log=True), countdown(self.supervision)
        )

    def _on_key(self, key: str, now: float) -> None:
        self._tell_hosts(lambda host: host.on_key(key, now))

    def _check_readiness(self) -> None:
        unready = next((host.unready for host in self.hosts if host.unready), None)
        if unready != self.supervision.unready:
            self.report(m.Readiness(unready))

    def _on_message(self, message: Tick | Privileges | WrongArm) -> None:
        match message:
            case Tick():
                tick = message
                if findings := [finding for host in self.hosts for finding in host.findings]:
                    tick = replace(
                        tick, state=replace(tick.state, findings=(*tick.state.findings, *findings))
                    )
                self.figures.add(tick)
                self.ranges.add(tick)
                self.context.narrator.tell(tick)
                self.report(tick)
                self._tell_hosts(lambda host: host.on_tick(tick))
            case Privileges():
                self.figures.privileges = message
                if not message.realtime:
                    log.info(
                        "No real-time priority, so a busy machine can delay ticks. "
                        "See docs/guides/real-time.md."
                    )
            case WrongArm():
                job = self.supervision.job
                needed = job.source == Source.LEADER or (job.source and message.role == "follower")
                if needed and not self.control.state.source:
                    self.report(m.Finish(Error(message.message)))
                else:
                    log.error("%s", message.message)

    def _on_signal(self, number: int, now: float) -> None:
        finishing = self.supervision.finishing
        if number == signal.SIGTSTP:
            # Suspended, we would leave the arm moving with nobody at the keys.
            log.info("Ctrl-Z holds the arm, and does not suspend the daemon.")
            self.ask(Request("hold", now), log_refusal)
        elif number == signal.SIGINT and finishing:
            if abs(now - self._interrupted_at) > _DOUBLE_SIGNAL_SECONDS:
                self.ask(Request("hold", now), log_refusal)
        else:
            if number == signal.SIGINT and self.control.state.mode not in (Mode.DISCONNECTED, Mode.IDLE):
                log.info("Stopping. Ctrl-C again halts the arm where it is.")
            self._interrupted_at = now
            self.report(m.Finish(verb=Verb.LEAVE if number == signal.SIGUSR1 else Verb.FINISH))

    def _carry_out(self, effect: m.Effect) -> None:
        match effect:
            case Command():
                self.control.send(effect)
            case m.Reply():
                self._repliers.pop(effect.id)(effect.error)
            case Act():
                recording = self._recording()
                assert recording and recording.writers
                recording.writers.act(effect)
            case m.Launch():
                self._parts[effect.part] = self.add(self._host_for(effect.part))
            case m.Close():
                self._remove(self._parts.pop(effect.part))

    def _host_for(self, part: m.Part) -> Host:
        if isinstance(part, m.RecordingPart) or part.choice.episode is None:
            self.start_cameras()
        if isinstance(part, m.PolicyPart):
            return PolicyHost(
                self.context, part, self.control, self._cameras, self.text_log.output, self.figures
            )

        def join(setup: Setup) -> Writers:
            root = Path(part.order.dataset)
            if writers := next(
                (each for each in self.hosts if isinstance(each, Writers) and each.join(root)), None
            ):
                return writers
            # The first host is closed last, so the arm and the cameras are free while it saves.
            self.hosts.insert(
                0, writers := Writers(self.context, part.order, setup, self._unsaved, self._remove)
            )
            return writers

        policies = (each for each in self._parts.values() if isinstance(each, PolicyHost))
        date = next((each.date for each in policies if each.choice == part.policy), None)
        return RecordingHost(self.context, part, self._cameras, join, self.control.ends["recorder"], date)

    def _recording(self) -> RecordingHost | None:
        return next((host for host in list(self.hosts) if isinstance(host, RecordingHost)), None)

    def _remove(self, host: Host) -> None:
        self.hosts.remove(host)
        try:
            host.close()
        except Error as error:
            self.report(m.SavingFailed(error))

    def _tell_hosts(self, call: Callable[[Host], None]) -> None:
        for host in list(self.hosts):
            try:
                if host in self.hosts:
                    call(host)
            except Error as error:
                self.report(m.Finish(error, by_itself=True))

    def _view(self) -> "RenderableType":
        from so101d.monitoring.view import render

        status = self.status()
        hints = [line for host in list(self.hosts) for line in host.hints()]
        return render(self.config, status, self.supervision.tick, hints + help_for(status) * bool(self._keys))


def log_refusal(error: Error | None) -> None:
    if error:
        log.error("%s", error)
