"""One command on its way to the control process, until a tick shows how it fared."""

import math
from collections.abc import Callable

from so101d.core.conditions import Finding
from so101d.core.errors import Error
from so101d.core.messages import Tick
from so101d.core.state import DRIVEN, ENERGISING, Command, Mode, State, Verb

# Told once: why something failed, or None.
Outcome = Callable[[Error | None], None]

_PATIENCE_SECONDS = 2.0
_RETRY_SECONDS = 0.25
# A control process that is replaced has not heard what was sent to the one before.
_RESEND_SECONDS = 1.0
_TOO_SLOW = "The follower's replies are lost, or too slow for a tick. Try another USB port, adapter or cable."


class OvertakenError(Error):
    """The operator has since asked for something else."""


class Attempt:
    """`command` gives None until it can be sent. A refusal is tried again for a moment, as at power-up."""

    def __init__(
        self,
        send: Callable[[Command], None],
        command: Callable[[], Command | None],
        reply: Outcome,
        state: State,
    ) -> None:
        self._send, self._command, self._reply = send, command, reply
        self._sent: Command | None = None
        self._send_at = 0.0
        self._hindered_since = math.inf
        self._known_causes = _causes(state)
        self._cancelled: Error | None = None
        self.open = True

    def poll(self, now: float) -> None:
        if not self.open or now < self._send_at:
            return
        if self._cancelled:
            self._settle(self._cancelled)
        elif command := self._command():
            self._sent, self._send_at = command, now + _RESEND_SECONDS
            self._send(command)

    def cancel(self, error: Error) -> None:
        """It is not sent any more. If it is on its way already, the tick still tells how it fared."""
        self._cancelled = self._cancelled or error
        if self._sent is None:
            self._settle(error)

    def on_tick(self, tick: Tick) -> None:
        causes = _causes(tick.state)
        if self._sent and self._sent in tick.inputs.commands:
            verb, self._sent, self._send_at = self._sent.verb, None, tick.time + _RETRY_SECONDS
            if (failure := _failure(verb, tick)) is None:
                self._settle(None)
            elif verb == Verb.DRIVE and not tick.state.finishing and not self._cancelled:
                self._hindered(tick, failure)
            else:
                self._settle(self._cancelled or Error(failure))
        elif causes is None:
            self._hindered(tick, _absence(tick))
        elif self._command() is None:
            self._hindered_since = math.inf
        if self._known_causes is None:
            self._known_causes = causes
        elif not self._sent and (new := (causes or set()) - self._known_causes):
            # Driving would clear a fault that the operator has not seen.
            self._settle(Error(f"The arm was stopped meanwhile: {new.pop().message}"))

    def _settle(self, error: Error | None) -> None:
        if self.open:
            self.open = False
            self._reply(error)

    def _hindered(self, tick: Tick, cause: str) -> None:
        self._hindered_since = min(self._hindered_since, tick.time)
        if tick.time - self._hindered_since > _PATIENCE_SECONDS:
            self._settle(Error(cause))


def _causes(state: State) -> set[Finding] | None:
    """What has stopped the arm, or None without an arm."""
    return None if state.mode == Mode.DISCONNECTED else set(filter(None, (state.fault, state.stopped_by)))


def _failure(verb: Verb, tick: Tick) -> str | None:
    state = tick.state
    if tick.output.refused and verb in ENERGISING:
        return tick.output.refused.message
    if verb == Verb.HOLD:
        return None
    if state.mode == Mode.DISCONNECTED:
        return _absence(tick)
    if verb == Verb.DRIVE and state.mode not in DRIVEN:
        return "The daemon is stopping." if state.finishing else "The arm was stopped again at once."
    if verb == Verb.PARK and state.mode in (Mode.HOLD, Mode.FAULT):
        return "Torque was on at the start, and no rest pose is known. Set `follower.rest_pose`."
    return None


def _absence(tick: Tick) -> str:
    return " ".join(finding.message for finding in tick.state.findings) or _TOO_SLOW
