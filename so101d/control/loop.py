"""The loop: read, decide, write. It waits only for the clock, the ports and the policy's cut-off."""

import gc
import math
import time

from msgspec import Raw, msgpack
from msgspec.structs import replace

from so101d.control.arms import Arms
from so101d.control.controller import Controller, Feed
from so101d.control.frame_picker import FramePicker
from so101d.control.leader_feed import LeaderFeed
from so101d.control.policy_feed import PolicyFeed
from so101d.control.sent_feed import SentFeed
from so101d.core.conditions import Condition, Finding
from so101d.core.messages import Chunk, ControlLaunch, Forget, Stages, Tick, ToControl
from so101d.core.modes import disconnect, obstacle_to
from so101d.core.rules import rules_of
from so101d.core.schedule import HANG_SECONDS
from so101d.core.sent import Sent
from so101d.core.state import DRIVEN, ENERGISING, SENDERS, Command, Inputs, Mode, Source, Verb
from so101d.ipc.channel import Channel
from so101d.ipc.child import orphaned
from so101d.ipc.realtime import lived_seconds
from so101d.ipc.ring import RingIndex

_MAIN_SILENCE_SECONDS = 5.0
# The cameras need a moment after a suspension, and are not to blame.
_WAKING_SECONDS = 1.0
_STALL_SECONDS = 0.05
_GARBAGE_THRESHOLD = 2000
_MOVING = (*DRIVEN, Mode.PARKING)


class Loop:
    def __init__(self, launch: ControlLaunch) -> None:
        config = launch.config
        self.main: Channel[ToControl] = Channel(launch.main, ToControl)
        self.told_to_finish = False
        self._recorder: Channel[Tick] = Channel(launch.recorder, Tick)
        self._grid = launch.grid
        rules = rules_of(config)
        self._cameras = [FramePicker(RingIndex(ring), launch.grid.period) for ring in launch.rings.values()]
        self._policies = {
            feed: PolicyFeed(Channel(end, Chunk), launch.grid, list(launch.rings))
            for feed, end in launch.policies.items()
        }
        self._arms = Arms(config, rules, launch.grid, launch.dry_run, self.main.send)
        self._sent = SentFeed(config.settings.rate_hz)
        feeds: dict[str, Feed] = {**self._policies, **dict.fromkeys(SENDERS, self._sent)}
        if self._arms.leaders:
            feeds[Source.LEADER] = LeaderFeed(self._arms.leaders)
        states = [replace(disconnect(state), finishing=False) for state in launch.states]
        self._controller = Controller(rules, feeds, states)
        self._main_heard_at = time.monotonic()
        self._awake_at = lived_seconds()
        self._suspension: tuple[float, Finding] | None = None

    def run(self) -> None:
        self._arms.connect()
        planned = self._grid.slot_at(time.monotonic()) + 1
        while True:
            tick = self._tick(planned, self._wait_for(planned))
            self._publish(tick)
            if tick.output.done:
                return
            self._use_slack(tick.slot + 1)
            planned = tick.slot + 1
            if tick.overrun or tick.state.mode == Mode.DISCONNECTED:
                planned = max(planned, self._grid.slot_at(time.monotonic()) + 1)

    def close(self) -> None:
        self._arms.close()

    def _tick(self, planned: int, slot: int) -> Tick:
        woke = time.monotonic()
        self._notice_suspension(woke)
        sensed_at = self._awake_at
        commands = self._commands(slot)
        readings = self._arms.read()
        read = time.monotonic()
        frames = tuple([camera.pick(read) for camera in self._cameras])
        # Again, since a suspension during the reading would look like stale cameras.
        troubles = self._notice_suspension(read)

        controller, sensed = self._controller, self._arms.inputs(readings, commands, troubles)
        inputs, policy = controller.choose(slot, read, sensed, frames)
        inputs = self._fresh(inputs, sensed_at)
        chosen = time.monotonic()

        output = controller.step(slot, inputs)
        stepped = time.monotonic()

        self._arms.write(output)
        written = time.monotonic()

        wake = woke - self._grid.start(planned)
        stages = Stages(wake, read - woke, chosen - read, stepped - chosen, written - stepped)
        overrun = max(written - self._grid.start(planned + 1), 0.0)
        lost, corrupt = self._arms.take_failures()
        heard = tuple([command.id for command in commands])
        state, feed, obstacles = controller.state, controller.feed, controller.obstacles()
        return Tick(
            slot,
            woke,
            stages,
            overrun,
            inputs,
            state,
            output,
            frames,
            policy,
            lost,
            corrupt,
            heard,
            feed,
            obstacles,
            controller.states if len(controller.states) > 1 else (),
        )

    def _notice_suspension(self, now: float) -> tuple[Finding, ...]:
        """Had this process alone been stopped for so long, the main one would have replaced it."""
        before, self._awake_at = self._awake_at, lived_seconds()
        gap = self._awake_at - before - self._grid.period
        if gap > HANG_SECONDS and self._controller.state.mode != Mode.DISCONNECTED:
            self._main_heard_at = now
            self._suspension = (now + _WAKING_SECONDS, Finding(Condition.SUSPENDED, detail=f"{gap:.0f} s"))
        return (self._suspension[1],) if self._suspension and now < self._suspension[0] else ()

    def _wait_for(self, slot: int) -> int:
        while True:
            now = time.monotonic()
            slot = self._grid.slot_to_run(slot, now)
            if now >= self._grid.start(slot):
                return slot
            time.sleep(self._grid.start(slot) - now)

    def _commands(self, slot: int) -> tuple[Command, ...]:
        commands, state = [], self._controller.state
        for message in self.main.receive():
            self._main_heard_at = time.monotonic()
            if isinstance(message, Forget):
                self._policies[message.feed].forget(slot, message.absent)
            elif isinstance(message, Sent):
                self._sent.take(message, slot)
            elif isinstance(message, Command):
                commands.append(message)
        abandoned = orphaned() or time.monotonic() - self._main_heard_at > _MAIN_SILENCE_SECONDS
        if (abandoned or self.told_to_finish) and not state.finishing:
            commands.append(Command(Verb.FINISH))
        if commands and any(command.verb in ENERGISING for command in commands):
            for follower, own in zip(self._arms.followers, self._controller.states, strict=True):
                rebooted = any(watch.last and watch.last.rebooted for watch in own.watches)
                if rebooted and not obstacle_to(Verb.CLEAR, state):
                    follower.reconnect()
        return tuple(commands)

    def _fresh(self, inputs: Inputs, sensed_at: float) -> Inputs:
        """During a stall a servo may have tripped and fallen, and its old goal would throw it back."""
        while (now := lived_seconds()) - sensed_at > self._grid.period + _STALL_SECONDS:
            sensed_at, inputs = now, replace(inputs, readings=self._arms.read())
        return inputs

    def _publish(self, tick: Tick) -> None:
        encoded = Raw(msgpack.encode(tick))
        self.main.send(encoded)
        self._recorder.send(encoded)

    def _use_slack(self, next_slot: int) -> None:
        def slack() -> float:
            return self._grid.start(next_slot) - time.monotonic()

        # Looking for a servo must not cost a moving follower a tick.
        pairs = zip(self._arms.followers, self._controller.states, strict=True)
        if any(arm.connected and state.mode in _MOVING for arm, state in pairs):
            self._arms.seek(slack)
        elif self._arms.connected:
            self._arms.seek(lambda: math.inf)
        else:
            self._arms.connect()
        has_time = slack() > self._grid.period / 4
        if has_time and gc.get_count()[0] > _GARBAGE_THRESHOLD:
            gc.collect()
