"""One episode of a dataset, as a policy."""

from pathlib import Path

import numpy as np

from so101d.core.joints import Units
from so101d.core.policy import Floats, Observation, Spec, Traits
from so101d.datasets.reader import Dataset
from so101d.policies.answers import Done

_CHUNK_SECONDS = 1.0


class EpisodeReplay(Traits):
    """After a pause it goes on from where it was."""

    def __init__(self, root: Path, episode: int, units: Units | None) -> None:
        dataset = Dataset(root)
        self.demonstrated = dataset.episode(episode).actions
        self._actions = self.demonstrated.astype(np.float64)
        self._fps = dataset.fps
        self._first = self._row = 0
        self.spec = Spec(
            units=dataset.units(units),
            joints=dataset.joints.rig.joints,
            cameras=(),
            rate_hz=self._fps,
            # The runner judges every row, and names one that is far out.
            start_pose=self._actions[0].clip(-360, 360).tolist(),
        )

    def reset(self, _: np.random.Generator) -> None:
        self._first = self._row

    def __call__(self, observation: Observation) -> Floats:
        self._row = self._first + round(observation.time * self._fps)
        if self._row >= len(self._actions):
            raise Done
        return self._actions[self._row : self._row + max(round(_CHUNK_SECONDS * self._fps), 1)]
