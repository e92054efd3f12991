"""The arm behind its daemon, in real time."""

import time
from collections.abc import Sequence
from typing import Any

import gymnasium

from so101d.connection import Connection
from so101d.core.rules import rules_of
from so101d.gym.joint_env import JointEnv, Seen, Step, as_dict, chosen_cameras, side_by_side
from so101d.ipc.commands import AnyPath


class ArmEnv(JointEnv):
    """It knows no task, so the reward is 0. After a stop, `step` raises until somebody resumes."""

    def __init__(
        self,
        config: AnyPath | None = None,
        start_pose: object = None,
        cameras: Sequence[str] | None = None,
        render_mode: str | None = None,
    ) -> None:
        self._choose_render_mode(render_mode)
        self._start_pose, self.client = start_pose, Connection(config)
        try:
            self._watcher = self.client._watch()
            settings = self._watcher.config.settings
            self._cameras = chosen_cameras(cameras, list(settings.cameras))
            shapes = {name: image.shape for name, image in self._watcher.whole(self._cameras).images.items()}
        except BaseException:
            self.client.close()
            raise
        self._describe(rules_of(self._watcher.config), settings.units, shapes)
        self.metadata = self.metadata | {"render_fps": settings.rate_hz}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Seen, dict[str, Any]]:
        super().reset(seed=seed)
        if (pose := (options or {}).get("start_pose", self._start_pose)) is not None:
            self.client.move_to(pose)
        return self._next(), {}

    def step(self, action: Any) -> Step:
        self.client.send(action)
        return self._next(), 0.0, False, False, {}

    def render(self) -> Any:
        if self.render_mode is None:
            gymnasium.logger.warn('There is nothing to render. Give render_mode="rgb_array".')
            return None
        return side_by_side(list(self._watcher.observe().images.values()))

    def close(self) -> None:
        self.client.close()

    def _next(self) -> Seen:
        return as_dict(self._watcher.whole(self._cameras, after=time.monotonic()))
