"""The loop: read, decide, write. It waits only for the clock, the ports and the policy's cut-off."""

import gc
import time

from msgspec import Raw, msgpack
from msgspec.structs import replace

from so101d.control.arm import IDENTIFY_SECONDS, Arm, DryArm
from so101d.control.leader_feed import LeaderFeed
from so101d.control.policy_feed import PolicyFeed
from so101d.core.conditions import Finding
from so101d.core.launch import ControlLaunch
from so101d.core.messages import Chunk, Forget, Frames, PolicyUse, Stages, Tick, ToControl, WrongArm
from so101d.core.modes import disconnect, obstacle_to_driving, step
from so101d.core.readings import Readings
from so101d.core.rules import make_rules
from so101d.core.state import DRIVEN, ENERGISING, Command, Inputs, Mode, Source, Verb
from so101d.ipc.channel import Channel
from so101d.ipc.child import orphaned
from so101d.ipc.ring import RingIndex
from so101d.servos.bus import PATIENT_SECONDS
from so101d.servos.exchange import transact

_MAIN_SILENCE_SECONDS = 5.0
_GARBAGE_THRESHOLD = 2000
_SHORTEST_IDENTIFY_SECONDS = 0.006


class Loop:
    def __init__(self, launch: ControlLaunch) -> None:
        config = launch.config
        self.main: Channel[ToControl] = Channel(launch.main, ToControl)
        self.told_to_finish = False
        self._recorder: Channel[Tick] = Channel(launch.recorder, Tick)
        self._grid = launch.grid
        self._rules = make_rules(config.settings, config.follower, config.rest)
        self._state = replace(disconnect(launch.state), finishing=False)
        self._rings = [RingIndex(ring) for ring in launch.rings.values()]
        self._policy = PolicyFeed(Channel(launch.policy, Chunk), launch.grid, list(launch.rings))
        arm = DryArm if launch.dry_run else Arm
        self._follower = arm("follower", config)
        self._leader = LeaderFeed(arm("leader", config), config, self._rules) if config.leader else None
        self._arms = [self._follower, *([self._leader.arm] if self._leader else [])]
        self._main_heard_at = time.monotonic()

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
        commands = self._commands()
        readings = self._read()
        frames = tuple(ring.newest() for ring in self._rings)
        read = time.monotonic()

        switching = any(command.source for command in commands)
        target, policy = (None, None) if switching else self._target(slot, readings, frames)
        chosen = time.monotonic()

        findings = self._findings(commands, frames, chosen)
        inputs = Inputs(
            self._follower.connected, readings, target, commands, findings, self._follower.volt_limits
        )
        self._state, output = step(self._rules, self._state, inputs)
        stepped = time.monotonic()

        self._follower.write(output)
        written = time.monotonic()

        wake = woke - self._grid.start(planned)
        stages = Stages(wake, read - woke, chosen - read, stepped - chosen, written - stepped)
        overrun = max(written - self._grid.start(planned + 1), 0.0)
        failures = self._follower.take_failures()
        return Tick(slot, woke, stages, overrun, inputs, self._state, output, frames, policy, *failures)

    def _wait_for(self, slot: int) -> int:
        while True:
            now = time.monotonic()
            slot = self._grid.slot_to_run(slot, now)
            if now >= self._grid.start(slot):
                return slot
            time.sleep(self._grid.start(slot) - now)

    def _commands(self) -> tuple[Command, ...]:
        commands = []
        for message in self.main.receive():
            self._main_heard_at = time.monotonic()
            if isinstance(message, Forget):
                self._policy.forget()
            elif isinstance(message, Command):
                commands.append(message)
        abandoned = orphaned() or time.monotonic() - self._main_heard_at > _MAIN_SILENCE_SECONDS
        if (abandoned or self.told_to_finish) and not self._state.finishing:
            commands.append(Command(Verb.FINISH))
        if commands and any(command.verb in ENERGISING for command in commands):
            rebooted = any(watch.last and watch.last.rebooted for watch in self._state.watches)
            if rebooted and not obstacle_to_driving(self._state):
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

    def _target(
        self, slot: int, readings: Readings, frames: Frames
    ) -> tuple[tuple[float, ...] | None, PolicyUse | None]:
        state = self._state
        if not state.wants_targets or not self._follower.connected:
            return None, None
        if state.source == Source.LEADER:
            return self._leader.target(state) if self._leader else None, None
        known = zip(readings, state.positions, strict=True)
        positions = tuple(reading.position if reading else last for reading, last in known)
        return self._policy.target(slot, state.engagement, positions, frames)

    def _findings(self, commands: tuple[Command, ...], frames: Frames, now: float) -> tuple[Finding, ...]:
        """Only the source in use, or the one asked for, can stop the arm."""
        if trouble := self._follower.findings():
            return trouble
        unwell = self._leader.health() if self._leader else []
        source = next(
            (command.source for command in reversed(commands) if command.source), self._state.source
        )
        if source == Source.LEADER and self._leader:
            return (*unwell, *self._leader.findings())
        return (*unwell, *(self._policy.findings(frames, now) if source == Source.POLICY else ()))

    def _publish(self, tick: Tick) -> None:
        encoded = Raw(msgpack.encode(tick))
        self.main.send(encoded)
        self._recorder.send(encoded)

    def _use_slack(self, next_slot: int) -> None:
        def slack() -> float:
            return self._grid.start(next_slot) - time.monotonic()

        # Looking for a servo must not cost a moving follower a tick.
        moving = self._state.mode in (*DRIVEN, Mode.PARKING)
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
