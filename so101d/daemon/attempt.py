"""One command on its way to the control process, until a tick shows how it fared."""

import math
from collections.abc import Callable

from so101d.core.errors import Error
from so101d.core.messages import Tick
from so101d.core.state import DRIVEN, Command, Mode, Verb

# Told once: why something failed, or None.
Outcome = Callable[[Error | None], None]

_PATIENCE_SECONDS = 2.0
_RETRY_SECONDS = 0.25
# A control process that is replaced has not heard what was sent to the one before.
_RESEND_SECONDS = 1.0
_TOO_SLOW = "The follower's replies are lost, or too slow for a tick. Try another USB port, adapter or cable."


class OvertakenError(Error):
    pass


class Attempt:
    """`command` gives None until it can be sent. A refusal is tried again for a moment, as at power-up."""

    def __init__(
        self, send: Callable[[Command], None], command: Callable[[], Command | None], reply: Outcome
    ) -> None:
        self._send, self._command, self._reply = send, command, reply
        self._sent: Command | None = None
        self._send_at = 0.0
        self._hindered_since = math.inf
        self.open = True

    def poll(self, now: float) -> None:
        if self.open and now >= self._send_at and (command := self._command()):
            self._sent, self._send_at = command, now + _RESEND_SECONDS
            self._send(command)

    def on_tick(self, tick: Tick) -> None:
        if self._sent and self._sent in tick.inputs.commands:
            verb, self._sent, self._send_at = self._sent.verb, None, tick.time + _RETRY_SECONDS
            failure = _failure(verb, tick)
            if failure and verb == Verb.DRIVE and not tick.state.finishing:
                self._hindered(tick, failure)
            else:
                self.settle(Error(failure) if failure else None)
        elif tick.state.mode == Mode.DISCONNECTED:
            self._hindered(tick, _absence(tick))
        elif self._command() is None:
            self._hindered_since = math.inf

    def settle(self, error: Error | None) -> None:
        if self.open:
            self.open = False
            self._reply(error)

    def _hindered(self, tick: Tick, cause: str) -> None:
        self._hindered_since = min(self._hindered_since, tick.time)
        if tick.time - self._hindered_since > _PATIENCE_SECONDS:
            self.settle(Error(cause))


def _failure(verb: Verb, tick: Tick) -> str | None:
    state = tick.state
    if tick.output.refused:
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
