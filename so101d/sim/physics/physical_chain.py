"""The emulated servos' firmware, driving the scene's joints in place of shafts of its own."""

import math
from collections.abc import Sequence

import mujoco

from so101d.core.calibration import Calibration
from so101d.core.joints import COUNTS_PER_DEGREE, GRIPPER
from so101d.core.kinematics import JAW_RANGE
from so101d.sim import arms
from so101d.sim.chain import Chain
from so101d.sim.motor import Motor
from so101d.sim.physics.world import World
from so101d.sim.script import REST

COUNTS_PER_RADIAN = math.degrees(COUNTS_PER_DEGREE)
_BLOCKING_NM = 100.0


class _JointMotor(Motor):
    duty = 0.0

    def advance(self, seconds: float, duty: float | None) -> None:
        self.duty = duty or 0.0
        self.draw_current(seconds, duty)


class PhysicalChain(Chain):
    """A follower that lies limp at `pose`, in degrees."""

    def __init__(
        self,
        world: World,
        calibration: Calibration,
        now: float = 0.0,
        pose: Sequence[float] = REST,
        build: arms.Build = arms.TWELVE_VOLT,
    ) -> None:
        super().__init__(arms.assemble(calibration, "follower", build), now, build=build)
        world.fit_motors(build.stall_nm, build.top_speed / COUNTS_PER_RADIAN)
        self._world = world
        self._friction = world.model.dof_frictionloss.copy()
        zeros = [joint.middle for joint in calibration.joints]
        # The jaws meet at the low end of the gripper's calibration.
        zeros[GRIPPER] = calibration.joints[GRIPPER].range_min - JAW_RANGE[0] * COUNTS_PER_DEGREE
        self._zeros = [servo.shaft_at(zero) for servo, zero in zip(self.servos, zeros, strict=True)]
        counts = calibration.to_counts(pose, "degrees")
        world.pose_arm([(at - zero) / COUNTS_PER_RADIAN for at, zero in zip(counts, zeros, strict=True)])
        self._motors = [
            _JointMotor(top_speed=build.top_speed, stall_amps=build.stall_amps) for _ in self.servos
        ]
        for servo, motor in zip(self.servos, self._motors, strict=True):
            servo.motor = motor
        self._read_joints()

    def advance(self, now: float) -> None:
        model, data = self._world.model, self._world.data
        seconds = model.opt.timestep
        for joint, motor in enumerate(self._motors):
            blocked = motor.obstacle[0] == motor.obstacle[1]
            model.dof_frictionloss[joint] = _BLOCKING_NM if blocked else self._friction[joint]
        while now - self._now > seconds / 2:
            self._step(seconds)
            data.ctrl = [motor.duty for motor in self._motors]
            mujoco.mj_step(model, data)
            self._read_joints()

    def _read_joints(self) -> None:
        data = self._world.data
        joints = zip(self._motors, self._zeros, data.qpos.tolist(), data.qvel.tolist(), strict=False)
        for motor, zero, angle, speed in joints:
            motor.shaft, motor.speed = zero + angle * COUNTS_PER_RADIAN, speed * COUNTS_PER_RADIAN
