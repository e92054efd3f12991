"""The loop: read, decide, write. It waits only for the clock, the ports and the policy's cut-off."""

import gc
import time

from msgspec import Raw, msgpack
from msgspec.structs import replace

from so101d.control.arm import IDENTIFY_SECONDS, Arm, DryArm
from so101d.control.controller import Controller, Feed
from so101d.control.leader_feed import LeaderFeed
from so101d.control.policy_feed import PolicyFeed
from so101d.core.conditions import Condition, Finding
from so101d.core.launch import ControlLaunch
from so101d.core.messages import Chunk, Forget, Stages, Tick, ToControl, WrongArm
from so101d.core.modes import disconnect, obstacle_to
from so101d.core.readings import Readings
from so101d.core.rules import make_rules
from so101d.core.schedule import HANG_SECONDS
from so101d.core.state import DRIVEN, ENERGISING, Command, Inputs, Mode, Source, Verb
from so101d.ipc.channel import Channel
from so101d.ipc.child import orphaned
from so101d.ipc.realtime import lived_seconds
from so101d.ipc.ring import RingIndex
from so101d.servos.bus import PATIENT_SECONDS
from so101d.servos.exchange import transact

_MAIN_SILENCE_SECONDS = 5.0
# The cameras need a moment after a suspension, and are not to blame.
_WAKING_SECONDS = 1.0
_STALL_SECONDS = 0.05
_GARBAGE_THRESHOLD = 2000
_SHORTEST_IDENTIFY_SECONDS = 0.006


class Loop:
    def __init__(self, launch: ControlLaunch) -> None:
        config = launch.config
        self.main: Channel[ToControl] = Channel(launch.main, ToControl)
        self.told_to_finish = False
        self._recorder: Channel[Tick] = Channel(launch.recorder, Tick)
        self._grid = launch.grid
        rules = make_rules(config.settings, config.follower, config.rest)
        self._rings = [RingIndex(ring) for ring in launch.rings.values()]
        self._policies = {
            feed: PolicyFeed(Channel(end, Chunk), launch.grid, list(launch.rings))
            for feed, end in launch.policies.items()
        }
        arm = DryArm if launch.dry_run else Arm
        self._follower = arm("follower", config)
        self._leader = LeaderFeed(arm("leader", config), config, rules) if config.leader else None
        self._arms = [self._follower, *([self._leader.arm] if self._leader else [])]
        feeds: dict[str, Feed] = {**self._policies, **({Source.LEADER: self._leader} if self._leader else {})}
        self._controller = Controller(rules, feeds, replace(disconnect(launch.state), finishing=False))
        self._main_heard_at = time.monotonic()
        self._awake_at = lived_seconds()
        self._suspension: tuple[float, Finding] | None = None

    def run(self) -> None:
        self._connect(PATIENT_SECONDS)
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
        for arm in self._arms:
            arm.close()

    def _tick(self, planned: int, slot: int) -> Tick:
        woke = time.monotonic()
        troubles = self._notice_suspension(woke)
        commands = self._commands(slot)
        readings = self._read()
        frames = tuple([ring.newest() for ring in self._rings])
        read = time.monotonic()

        follower, controller = self._follower, self._controller
        troubles += follower.findings() or tuple(self._leader.health() if self._leader else ())
        sensed = Inputs(follower.connected, readings, None, commands, troubles, follower.volt_limits)
        inputs, policy = controller.choose(slot, read, sensed, frames)
        inputs = self._fresh(inputs)
        chosen = time.monotonic()

        output = controller.step(slot, inputs)
        stepped = time.monotonic()

        self._follower.write(output)
        written = time.monotonic()

        wake = woke - self._grid.start(planned)
        stages = Stages(wake, read - woke, chosen - read, stepped - chosen, written - stepped)
        overrun = max(written - self._grid.start(planned + 1), 0.0)
        lost, corrupt = follower.take_failures()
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
            elif isinstance(message, Command):
                commands.append(message)
        abandoned = orphaned() or time.monotonic() - self._main_heard_at > _MAIN_SILENCE_SECONDS
        if (abandoned or self.told_to_finish) and not state.finishing:
            commands.append(Command(Verb.FINISH))
        if commands and any(command.verb in ENERGISING for command in commands):
            rebooted = any(watch.last and watch.last.rebooted for watch in state.watches)
            if rebooted and not obstacle_to(Verb.CLEAR, state):
                self._follower.reconnect()
        return tuple(commands)

    def _read(self) -> Readings:
        exchanges = [arm.request() for arm in self._arms]
        transact(
            [exchange for exchange in exchanges if exchange], self._grid.read_budget, self._grid.read_limit
        )
        if self._leader:
            self._leader.update(self._leader.arm.readings(exchanges[1]))
        return self._follower.readings(exchanges[0])

    def _fresh(self, inputs: Inputs) -> Inputs:
        """During a stall a servo may have tripped and fallen, and its old goal would throw it back."""
        sensed_at = self._awake_at
        while (now := lived_seconds()) - sensed_at > self._grid.period + _STALL_SECONDS:
            sensed_at, inputs = now, replace(inputs, readings=self._read())
        return inputs

    def _publish(self, tick: Tick) -> None:
        encoded = Raw(msgpack.encode(tick))
        self.main.send(encoded)
        self._recorder.send(encoded)

    def _use_slack(self, next_slot: int) -> None:
        def slack() -> float:
            return self._grid.start(next_slot) - time.monotonic()

        # Looking for a servo must not cost a moving follower a tick.
        moving = self._controller.state.mode in (*DRIVEN, Mode.PARKING)
        if not self._follower.connected:
            self._connect(PATIENT_SECONDS)
        else:
            self._seek_leader()
            budget = min(slack() / 2 - self._follower.delay, IDENTIFY_SECONDS) if moving else IDENTIFY_SECONDS
            if budget > _SHORTEST_IDENTIFY_SECONDS and self._follower.identify(budget):
                self._follower.configure()
        has_time = slack() > self._grid.period / 4
        if has_time and gc.get_count()[0] > _GARBAGE_THRESHOLD:
            gc.collect()

    def _seek_leader(self) -> None:
        if self._leader:
            arm, was_wrong = self._leader.arm, self._leader.arm.is_wrong_arm
            arm.seek()
            if arm.is_wrong_arm and not was_wrong:
                self.main.send(WrongArm(arm.role, arm.trouble))

    def _connect(self, budget: float) -> None:
        """Every arm is identified before any is written to."""
        wrong_before = [arm.is_wrong_arm for arm in self._arms]
        identified = [arm for arm in self._arms if arm.identify(budget)]
        newly_wrong = [
            arm for arm, was in zip(self._arms, wrong_before, strict=True) if arm.is_wrong_arm > was
        ]
        for arm in newly_wrong:
            self.main.send(WrongArm(arm.role, arm.trouble))
        for arm in () if newly_wrong else identified:
            arm.configure()
