"""What drives the arm, and every way of changing that."""

import logging
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from so101d.core.errors import Error, InputError
from so101d.core.messages import Tick
from so101d.core.requests import PolicyChoice, RecordingOrder, Request
from so101d.core.state import Command, Mode, Source, Verb
from so101d.daemon.attempt import Attempt, Outcome, OvertakenError
from so101d.daemon.daemon import Daemon
from so101d.daemon.parts import Part
from so101d.daemon.policy_host import PolicyHost

if TYPE_CHECKING:
    from so101d.daemon.recording_host import RecordingHost

log = logging.getLogger("so101d")

_KEYS: dict[str, Request] = {" ": "hold", "p": "hold", "c": "resume", "!": "release"}


def log_failure(error: Error | None) -> None:
    if error and not isinstance(error, OvertakenError):
        log.error("%s", error)


class Jobs(Part):
    def __init__(self, daemon: Daemon) -> None:
        self.daemon = daemon
        self.policy: PolicyHost | None = None
        self.recording: RecordingHost | None = None
        # The source that was asked for and has not engaged yet, and whether it starts afresh.
        self._wanted: tuple[Source, bool] | None = None
        self._attempts: list[Attempt] = []
        # The newest attempt that would set the arm moving, and who waits for it.
        self._driving: tuple[Attempt, Outcome] | None = None

    @property
    def awaits_ticks(self) -> bool:
        return bool(self._attempts or self.policy or self.recording)

    def obey(self, request: Request, reply: Outcome = log_failure, ended: Outcome = log_failure) -> None:
        """`reply` is told when the request has taken effect, and `ended` when a job that it began is over."""
        try:
            self._obey(request, reply, ended)
        except Error as error:
            reply(error)

    def withdraw(self, reply: Outcome) -> None:
        """Whoever waited for this reply has gone, and does not expect the arm to set off later."""
        if self._driving and self._driving[1] is reply:
            self._give_up(OvertakenError("It was withdrawn."))

    def restart_policy(self) -> None:
        """From its start pose, for a new trial."""
        self._drive(log_failure, Source.POLICY, afresh=True)

    def await_trial(self) -> None:
        """The next `resume` is a `restart_policy`."""
        self._wanted = (Source.POLICY, True)

    def poll(self, now: float) -> None:
        self._attempts = [attempt for attempt in self._attempts if attempt.open]
        for attempt in list(self._attempts):
            attempt.poll(now)

    def on_tick(self, tick: Tick) -> None:
        if self._wanted and tick.state.source == self._wanted[0] and not tick.output.refused:
            heard = any(command.source == self._wanted[0] for command in tick.inputs.commands)
            self._wanted = None if heard and tick.state.mode != Mode.DISCONNECTED else self._wanted
        for attempt in list(self._attempts):
            attempt.on_tick(tick)

    def on_key(self, key: str) -> None:
        if key in _KEYS:
            self.obey(_KEYS[key])
        elif key == "t" and self.policy:
            self.obey("handback" if self.daemon.state.source == Source.LEADER else "takeover")

    def key_help(self) -> list[str]:
        take_over = "t take over or hand back   " if self.policy and self.daemon.config.leader else ""
        return [f"space pause   c continue   {take_over}q park and quit   ! torque off (the arm drops)"]

    def _obey(self, request: Request, reply: Outcome, ended: Outcome) -> None:
        match request:
            case "hold" | "park" | "release" | "clear":
                self._send(lambda: Command(Verb(request)), reply)
            case "next" | "redo" | "end" | "success" | "failure":
                if self.recording is None:
                    raise Error(f"Nothing is being recorded, so `{request}` does not apply.")
                self.recording.act(request)
                reply(None)
            case _ if self.daemon.finishing_since is not None:
                raise Error("The daemon is stopping.")
            case "resume":
                self._resume(reply)
            case "teleop":
                self._require_leader()
                self._require_no_recording()
                self._drop_policy()
                self._drive(reply, Source.LEADER)
            case "takeover":
                self._require_leader()
                self._require_policy()
                self._drive(reply, Source.LEADER)
            case "handback":
                self._require_policy()
                if self.daemon.state.source != Source.LEADER:
                    raise Error("Nobody has taken over. To go on with the policy, resume.")
                self._drive(reply, Source.POLICY)
            case PolicyChoice():
                self._start_policy(request, reply, ended)
            case RecordingOrder():
                self._start_recording(request, reply, ended)

    def _resume(self, reply: Outcome) -> None:
        source = self._wanted[0] if self._wanted else self.daemon.state.source
        if source is None or (source == Source.POLICY and self.policy is None):
            raise Error("There is nothing to resume. Start teleoperation, a policy or a replay first.")
        self._drive(reply, *(self._wanted or (None, False)))

    def _start_policy(self, choice: PolicyChoice, reply: Outcome, ended: Outcome) -> None:
        def over(error: Error | None) -> None:
            wanted = self._wanted is not None and self._wanted[0] == Source.POLICY
            self._drop_policy()
            if error and wanted:
                self._give_up(error)
            ended(error)

        self._require_no_recording()
        self._drop_policy()
        if choice.episode is None:
            self.daemon.start_cameras()
        self.policy = self.daemon.add(PolicyHost(self.daemon, choice, over))
        self._drive(reply, Source.POLICY, afresh=True)

    def _start_recording(self, order: RecordingOrder, reply: Outcome, ended: Outcome) -> None:
        from so101d.daemon.recording_host import RecordingHost

        def over(error: Error | None) -> None:
            if self.recording:
                self.daemon.remove(self.recording)
            self.recording = None
            self._give_up(error or OvertakenError("The recording was ended before the arm engaged."))
            ended(error)

        self._require_no_recording()
        if self.policy is None:
            self._require_leader()
        self.recording = self.daemon.add(RecordingHost(self, order, over))
        self.daemon.start_cameras()
        if self.policy is None and self.daemon.state.source != Source.LEADER:
            self._wanted = (Source.LEADER, False)
        self._resume(reply)

    def _drive(self, reply: Outcome, source: Source | None, afresh: bool = False) -> None:
        def command() -> Command | None:
            if self.daemon.finishing_since is not None or not all(part.ready for part in self.daemon.parts):
                return None
            return Command(Verb.DRIVE, source, self.policy.start if afresh and self.policy else None)

        def told(error: Error | None) -> None:
            # After a refusal, `resume` means what was driving before.
            if error and not isinstance(error, OvertakenError) and source == Source.LEADER:
                self._wanted = None
            reply(error)

        self._wanted = (source, afresh) if source else None
        self._driving = (self._send(command, told), reply)

    def _send(self, command: Callable[[], Command | None], reply: Outcome) -> Attempt:
        """What was asked for earlier must not move the arm after this."""
        for earlier in list(self._attempts):
            earlier.cancel(OvertakenError("A later command came before this one took effect."))
        attempt = Attempt(self.daemon.control.send, command, reply, self.daemon.state)
        self._attempts.append(attempt)
        attempt.poll(time.monotonic())
        return attempt

    def _give_up(self, error: Error) -> None:
        if self._driving:
            self._driving[0].cancel(error)

    def _drop_policy(self) -> None:
        if self.policy is None:
            return
        state, wanted = self.daemon.state, self._wanted is not None and self._wanted[0] == Source.POLICY
        if state.source != Source.LEADER and state.mode != Mode.PARKING and not self.daemon.finishing_since:
            self.daemon.control.send(Command(Verb.HOLD))
        self.daemon.remove(self.policy)
        self.policy, self._wanted = None, None if wanted else self._wanted

    def _require_leader(self) -> None:
        if self.daemon.config.leader is None:
            raise InputError("The configuration has no `leader`. Add its `port` and `calibration`.")

    def _require_policy(self) -> None:
        if self.policy is None or not self.policy.ready:
            raise Error("No policy is running. Start one first.")

    def _require_no_recording(self) -> None:
        if self.recording:
            raise Error("A recording is under way. End it first, with `so101d ctl end`.")
