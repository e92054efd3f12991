"""The middle of a tick: from commands and readings to goals. The daemon and `rollout` both go through it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from so101d.core import coordinator
from so101d.core.conditions import Finding, Severity
from so101d.core.joints import Pose
from so101d.core.messages import Frames, PolicyUse
from so101d.core.rules import Rules
from so101d.core.state import ENERGISING, Command, Goals, Inputs, Output, State, Verb

Target = tuple[float, ...]


class Moment(NamedTuple):
    """What a feed is told in a tick. A new `engagement` makes whatever it had planned void."""

    slot: int
    now: float
    engagement: int
    positions: Pose
    frames: Frames
    goals: Goals


class Feed(Protocol):
    """A source of targets."""

    def target(self, moment: Moment) -> tuple[Target | None, PolicyUse | None]:
        """In counts, or None to hold. It may wait no longer than the tick's cut-off."""

    def findings(self, moment: Moment, asked: bool) -> Sequence[Finding]:
        """What is wrong with it. They stop the arm only while this feed is the one in use."""


class Controller:
    """`rules` and `states` have one entry for each arm."""

    def __init__(self, rules: Sequence[Rules], feeds: Mapping[str, Feed], states: Sequence[State]) -> None:
        self.states, self._rules, self._feeds = tuple(states), rules, feeds
        self.state = state = coordinator.joined(self.states)
        self._moment: Moment
        self.feed: str | None = state.source if state.source in feeds else None
        # In a dry run the arm is not engaged, so this stands in for the engagement.
        self._rehearsal: int | None = None
        self._stopped_in = -1

    def choose(
        self, slot: int, now: float, sensed: Inputs, frames: Frames
    ) -> tuple[Inputs, PolicyUse | None]:
        """Takes the commands that are not void, and the target and findings of the feed in use."""
        state, commands, name = self.state, sensed.commands, self.feed
        positions = tuple([each.position for each in sensed.readings if each])
        if len(positions) < len(sensed.readings):
            known = zip(sensed.readings, state.positions, strict=False)
            positions = tuple([reading.position if reading else last for reading, last in known])
        self._moment = moment = Moment(
            slot, now, self._rehearsal or state.engagement, positions, frames, state.goals
        )
        asking = bool((state.wants_targets or self._rehearsal) and sensed.connected and positions)
        if commands:
            commands = self._admitted(commands)
            asking &= not any(
                each.source or (each.verb == Verb.HOLD and self._rehearsal) for each in commands
            )
            name = next((each.feed for each in reversed(commands) if each.feed), name)
        target, use = self._feeds[name].target(moment) if asking and name else (None, None)
        findings = sensed.findings
        # With the arm in trouble, or the computer just woken, a feed's own trouble says nothing new.
        if name and not any(map(_stops, findings)):
            findings += tuple(self._feeds[name].findings(moment, asking))
        return Inputs(sensed.connected, sensed.readings, target, commands, findings, sensed.volt_limits), use

    def obstacles(self) -> dict[str, Finding]:
        """By feed: why it could not drive. No goal depends on it, so it can wait until after the write."""
        feeds = self._feeds.items()
        return {
            name: each for name, feed in feeds for each in feed.findings(self._moment, False) if _stops(each)
        }

    def step(self, slot: int, inputs: Inputs) -> Output:
        before = self.states
        self.states, output = coordinator.step(self._rules, before, inputs)
        self.state = state = coordinator.joined(self.states)
        if (state.findings or state.stopped_by or state.fault) and coordinator.new_stop(before, self.states):
            self._stopped_in, self._rehearsal = slot, None
        for command in inputs.commands:
            if command.verb != Verb.CLEAR and not (command.verb == Verb.DRIVE and output.refused):
                self.feed = command.feed or self.feed
                self._rehearsal = -1 - command.id if command.feed and command.verb == Verb.HOLD else None
        return output

    def _admitted(self, commands: Sequence[Command]) -> tuple[Command, ...]:
        """A hold undoes any motion that came with it, but could not undo a release."""
        hold = max((at for at, each in enumerate(commands) if each.verb == Verb.HOLD), default=0)
        live = (each for at, each in enumerate(commands) if at >= hold or each.verb != Verb.RELEASE)
        return tuple(each for each in live if self._admits(each))

    def _admits(self, command: Command) -> bool:
        """Not one that was sent in ignorance of a stop, nor a feed that would only stop the present one."""
        if command.verb not in ENERGISING:
            return True
        if command.seen_slot is not None and command.seen_slot < self._stopped_in:
            return False
        return not command.feed or not any(
            map(_stops, self._feeds[command.feed].findings(self._moment, False))
        )


def _stops(finding: Finding) -> bool:
    return finding.severity > Severity.WARN
