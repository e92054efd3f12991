"""Ticks on a virtual clock, from the real `step` and servos that go wherever they are told."""

import math

from msgspec.structs import replace

from so101d.core.messages import FrameRef, Stages, Tick
from so101d.core.modes import disconnect, step
from so101d.core.readings import Reading
from so101d.core.rules import make_rules
from so101d.core.settings import FollowerSettings, Settings
from so101d.core.state import Command, Inputs, Source, State, Verb
from so101d.monitoring.figures import Figures
from so101d.sim.arms import FOLLOWER
from so101d.ticklog import records as stored
from so101d.ticklog.reader import Log, ReplayCheck
from so101d.ticklog.records import by_name
from so101d.ticklog.writer import LogWriter, QueuedTick

RULES = make_rules(Settings(FollowerSettings("port", "calibration")), FOLLOWER)
MIDDLE = [round(joint.middle) for joint in FOLLOWER.joints]
DRIVE = Command(Verb.DRIVE, Source.POLICY)
QUICK = Stages(wake=0.0001, read=0.002, policy=0.001, step=0.0002, write=0.0001)


class Story:
    def __init__(self, folder, max_bytes=10**8, port="/dev/ttyACM0", camera="up", realtime=True, origin=1000):
        self.writer = LogWriter(folder, max_bytes, [RULES], [camera])
        self.run = stored.Run("serve", port, 1, realtime, realtime, by_name(RULES, stored.Rules))
        self.state, self.slot, self.dropped = State(), 0, 0
        self.origin, self.connected, self.figures = origin, True, Figures()
        self.readings = tuple(Reading(at, at, decivolts=120, celsius=30) for at in MIDDLE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.writer.finish()

    def tick(self, *commands, target=None, logged=True, frame_age=0.02, policy=None, lost=(), **stages):
        self.slot += 1
        time, stages = self.origin + self.slot / self.run.rules.rate_hz, replace(QUICK, **stages)
        target = target or tuple(at + 300 * math.sin(self.slot / 9 + at) for at in MIDDLE)
        inputs = Inputs(self.connected, self.readings, target, commands, volt_limits=((40, 140),) * 6)
        self.state, output = step(RULES, self.state, inputs)
        self.readings = tuple(
            replace(each, position=output.goals[joint], torque=True) if joint in output.goals else each
            for joint, each in enumerate(self.readings)
        )
        overrun = max(stages.wake + stages.read + stages.policy + stages.step + stages.write - 1 / 30, 0)
        frames, corrupt = (frame_age and FrameRef(self.slot, time - frame_age),), (0,) * len(lost)
        tick = Tick(
            self.slot, time, stages, overrun, inputs, self.state, output, frames, policy, lost, corrupt
        )
        self.figures.add(tick)
        if logged:
            self.writer.add(QueuedTick(self.run, tick, self.dropped))
            self.dropped = 0
        if self.slot % 30 == 0:
            self.writer.flush()

    def go_on(self, ticks, **options):
        for _ in range(ticks):
            self.tick(**options)

    def brown_out(self):
        self.readings = (replace(self.readings[0], rebooted=True), *self.readings[1:])
        self.go_on(5)
        assert self.state.fault
        self.readings = (replace(self.readings[0], rebooted=False), *self.readings[1:])

    def replace_control(self):
        self.state, self.run = disconnect(self.state), replace(self.run, control_pid=self.run.control_pid + 1)


def records(path, kind=stored.Tick):
    return [record for _, record in Log(path) if isinstance(record, kind)]


def replayed(path):
    replay = ReplayCheck()
    for record in records(path, stored.Record):
        replay.add(record)
    return replay
