"""The physics scene, behind the daemon's limiter and the emulated servos, on the simulation's clock."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from so101d.control.controller import Controller
from so101d.control.sent_feed import SentFeed
from so101d.core.errors import Error
from so101d.core.joints import JOINTS
from so101d.core.policy import Observation
from so101d.core.poses import PartialRow, rows_of
from so101d.core.rules import make_rules
from so101d.core.sent import Sent
from so101d.core.settings import FollowerSettings, Settings
from so101d.core.state import DRIVEN, Command, Inputs, Mode, Source, State, Verb
from so101d.gym.joint_env import JointEnv, Seen, Step, as_dict, chosen_cameras, side_by_side
from so101d.rollout.lockstep import GRID, RATE_HZ, lay_out
from so101d.sim.arms import FOLLOWER
from so101d.sim.physics.world import Cameras, Judge, World
from so101d.sim.rig import CAMERA_SIZE, CAMERAS

_RULES = make_rules(Settings(FollowerSettings("simulated", "simulated"), rate_hz=RATE_HZ), FOLLOWER)


class SceneEnv(JointEnv):
    """One arm. The reward is 1 in the step in which the brick has come to rest in the box."""

    def __init__(self, cameras: Sequence[str] | None = None, render_mode: str | None = None) -> None:
        self._choose_render_mode(render_mode)
        self._names = chosen_cameras(cameras, list(CAMERAS))
        self._world = World()
        self._cameras = Cameras() if self._names or render_mode else None
        self._describe([_RULES], "degrees", dict.fromkeys(self._names, (*CAMERA_SIZE[::-1], 3)))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Seen, dict[str, Any]]:
        super().reset(seed=seed)
        self._arm, self._slot = lay_out(self._world, self.np_random), 0
        self._feed = SentFeed(RATE_HZ)
        self._controller = Controller([_RULES], {Source.SCRIPT: self._feed}, [State()])
        self._tick([None] * len(JOINTS), Command(Verb.DRIVE, Source.SCRIPT, feed=Source.SCRIPT))
        # The first actions would be lost while the servos are checked.
        while self._controller.state.mode == Mode.ENGAGING:
            self._tick([None] * len(JOINTS))
        self._judge = Judge(self._world)
        return self._seen(), self._facts()

    def step(self, action: Any) -> Step:
        row, *more = rows_of(action, JOINTS)
        if more:
            raise Error(f"A step takes one pose, not {len(more) + 1}. Give a chunk's rows one by one.")
        self._tick(
            [None if each is None else FOLLOWER.to_count(at, each, "degrees") for at, each in enumerate(row)]
        )
        had_succeeded = self._judge.succeeded
        self._judge.watch()
        ended = self._judge.succeeded or self._controller.state.mode not in DRIVEN
        return self._seen(), float(self._judge.succeeded and not had_succeeded), ended, False, self._facts()

    def render(self) -> Any:
        if self.render_mode is None or self._cameras is None:
            gymnasium.logger.warn('There is nothing to render. Give render_mode="rgb_array".')
            return None
        return side_by_side([self._cameras.picture(name, self._world.data.qpos) for name in CAMERAS])

    def close(self) -> None:
        cameras, self._cameras = self._cameras, None
        if cameras:
            cameras.close()

    def _tick(self, row: PartialRow, *commands: Command) -> None:
        controller, slot = self._controller, self._slot
        self._feed.take(Sent(controller.state.engagement, [row]), slot)
        inputs, _ = controller.choose(
            slot, GRID.start(slot), Inputs(True, self._arm.read(), None, commands), ()
        )
        self._arm.write(controller.step(slot, inputs))
        self._arm.wait(GRID.period)
        self._slot += 1

    def _seen(self) -> Seen:
        state = FOLLOWER.to_values([each.position for each in self._arm.read() if each], "degrees")
        cameras, qpos = self._cameras, self._world.data.qpos
        images = {name: cameras.picture(name, qpos) for name in self._names} if cameras else {}
        return as_dict(Observation(np.array(state), images))

    def _facts(self) -> dict[str, Any]:
        stop = self._controller.state.stopped_by
        return {
            "is_success": self._judge.succeeded,
            "outcome": "stopped" if stop else self._judge.outcome,
            "brick_mm": self._world.brick * 1000,
            "brick_yaw_deg": self._world.brick_yaw,
        }
