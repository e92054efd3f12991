"""A policy driving emulated servos through the daemon's plan, modes and limiter, on a virtual clock."""

import contextlib

import numpy as np

from so101d import Decline, Observation
from so101d.core.chunks import Plan
from so101d.core.modes import step
from so101d.core.readings import Reading
from so101d.core.rules import make_rules
from so101d.core.settings import FollowerSettings, Settings
from so101d.core.state import Command, Inputs, Source, State, Verb
from so101d.policies.answers import ask, reset, spec_of
from so101d.servos import registers as reg
from so101d.sim.arms import FOLLOWER, assemble

RATE = 30
PHASES = ("reach", "open", "close", "carry", "release", "return")
_SUBSTEPS = 7


def drive(policy, pose, seconds, *, ramp=True, seed=0, gain=16):
    """The poses of an arm that starts at `pose`, from the policy's first call. The daemon's gain is 16."""
    spec = spec_of(policy)
    rules = make_rules(Settings(FollowerSettings("port", "calibration")), FOLLOWER)
    servos = assemble(FOLLOWER, "follower")
    for servo, position in zip(servos, FOLLOWER.to_counts(map(float, pose), spec.units), strict=True):
        servo[reg.P_GAIN] = gain
        servo.place(position)
        # It lies there at power-on, and so does not fall to the emulator's own rest pose first.
        servo.motor.falls_to = None
        servo.reboot()
    start = tuple(map(round, FOLLOWER.to_counts(spec.start_pose, spec.units))) if ramp else None
    commands = (Command(Verb.DRIVE, Source.POLICY, start),)
    state, plan, poses = State(), Plan(RATE), []
    reset(policy, np.random.default_rng(seed))
    while len(poses) < seconds * RATE:
        readings = tuple(_read(servo) for servo in servos)
        tick, target = len(poses), None
        if state.wants_targets:
            poses.append(FOLLOWER.to_values((each.position for each in readings), spec.units))
            history = [poses[max(earlier, 0)] for earlier in range(tick - spec.history, tick)]
            seen = Observation(poses[-1], time=tick / RATE, history=np.reshape(history, (-1, 6)))
            # With a row at hand the daemon does not wait, and the answer counts from the next tick.
            waits, target = not plan.covers(tick), plan.row(tick)
            with contextlib.suppress(Decline):
                rows = ask(policy, spec, seen).rows
                plan.merge(
                    tick, [FOLLOWER.to_counts(row, spec.units) for row in rows.tolist()], tick + (not waits)
                )
            target = plan.row(tick) if waits else target
        state, output = step(
            rules, state, Inputs(readings=readings, target=target and tuple(target), commands=commands)
        )
        assert state.stopped_by is None and output.refused is None, state.findings
        commands = ()
        for joint, goal in output.goals.items():
            servos[joint].write(reg.GOAL_POSITION.address, reg.GOAL_POSITION.encode(goal))
        for servo in servos * _SUBSTEPS:
            servo.advance(1 / RATE / _SUBSTEPS)
    return np.array(poses)


def _read(servo):
    servo.read(0, 0)
    torque = servo[reg.TORQUE_ENABLE] == 1
    return Reading(servo[reg.POSITION], servo[reg.GOAL_POSITION], torque, servo[reg.LOAD], 120, 25)


def phases_done(poses):
    """How many of `PHASES` the first attempt at pick_place_tape's motion gets through, in order.

    The bounds, in percent, are read off the demonstrations. Going home early or opening on the way ends it.
    A second grasp at the pick does not, since two of the demonstrations have one.
    """
    done = 0
    for pan, lift, elbow, _, _, gripper in poses:
        at_pick, at_place = pan < -3 and lift > -10, pan > 12 and lift > 10
        opened, closed = gripper > 12, gripper < 6
        if done == 3 and opened and at_pick:
            done = 2
        if (1 <= done <= 4 and lift < -40) or (done == 3 and opened and not at_place):
            break
        done += (
            at_pick,
            at_pick and opened,
            at_pick and closed,
            at_place and closed,
            at_place and opened,
            lift < -90 and elbow > 90,
        )[done]
        if done == len(PHASES):
            break
    return int(done)
