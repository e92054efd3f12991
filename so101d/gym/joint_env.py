"""What the two environments share, so that a policy made in one runs in the other."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from so101d.core.errors import InputError
from so101d.core.joints import Units
from so101d.core.policy import Image, Observation
from so101d.core.rig import RigCalibration
from so101d.core.rules import Rules

Seen = dict[str, Any]
Step = tuple[Seen, float, bool, bool, dict[str, Any]]


class JointEnv(gymnasium.Env[Seen, Any]):
    """An action is each joint's target. The keys of an observation are those that LeRobot expects."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    def _describe(self, rules: Sequence[Rules], units: Units, shapes: Mapping[str, tuple[int, ...]]) -> None:
        calibration = RigCalibration(tuple(each.calibration for each in rules))
        low, high = ([at for each in rules for at in getattr(each, end)] for end in ("low", "high"))
        ends = np.array([calibration.to_values(each, units) for each in (low, high)], np.float32)
        self.action_space = spaces.Box(ends.min(axis=0), ends.max(axis=0))
        # A limp arm may lie outside its range.
        seen: dict[str, spaces.Space[Any]] = {"agent_pos": spaces.Box(-360, 360, (len(low),))}
        if shapes:
            seen["pixels"] = spaces.Dict(
                {name: spaces.Box(0, 255, shapes[name], np.uint8) for name in shapes}
            )
        self.observation_space = spaces.Dict(seen)

    def _choose_render_mode(self, mode: str | None) -> None:
        if mode not in (None, "rgb_array"):
            raise InputError(f'There is no render mode {mode!r:.40}. Give "rgb_array", or none.')
        self.render_mode = mode


def chosen_cameras(wanted: Sequence[str] | None, known: Sequence[str]) -> list[str]:
    names = list(known if wanted is None else [wanted] if isinstance(wanted, str) else wanted)
    for name in (name for name in names if name not in known):
        raise InputError(f"There is no camera {name!r:.40}. There are: {', '.join(known) or 'none'}.")
    return names


def as_dict(observation: Observation) -> Seen:
    pixels = {"pixels": dict(observation.images)} if observation.images else {}
    return {"agent_pos": observation.state.astype(np.float32), **pixels}


def side_by_side(images: Sequence[Image]) -> Image:
    """Black where there is no picture."""
    height = max((len(image) for image in images), default=0)
    padded = [np.pad(image, ((0, height - len(image)), (0, 0), (0, 0))) for image in images]
    return np.hstack(padded) if padded else np.zeros((16, 16, 3), np.uint8)
