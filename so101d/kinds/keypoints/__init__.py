from collections.abc import Iterable
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from so101d.core.policy import Floats, Observation
from so101d.kinds.base import Episodes, FittedPolicy, Footage, Options, action_bounds
from so101d.kinds.keypoints.model import restored, stored
from so101d.kinds.keypoints.poses import degrees_per_unit
from so101d.kinds.keypoints.routine import Routine
from so101d.kinds.keypoints.tracker import Tracker
from so101d.kinds.policy_file import Fitted

BACKBONE = "timm/resnet18.a1_in1k"


class Keypoints(FittedPolicy):
    """Finds objects and goals with pretrained features, and checks its grasps. For pick and place."""

    needs_footage = by_task = True

    @classmethod
    def defaults(cls, fps: float, given: Options) -> Options:
        return {"backbone": BACKBONE}

    @classmethod
    def train(cls, draft: Fitted, episodes: Episodes, footage: Footage) -> Fitted:
        # Imported here, since running needs less.
        from so101d.kinds.keypoints.train import train

        model = train(draft, episodes, footage, str((draft.recipe.own or {}).get("backbone", BACKBONE)))
        draft = replace(draft, cameras={name: footage.cameras[name] for name in model.cameras})
        used = [(each.index, len(each.states)) for each in episodes if each.index in model.findings.episodes]
        return stored(model, draft.with_arrays({"bounds": action_bounds(episodes), "episodes": used}))

    def __init__(self, fitted: Fitted) -> None:
        super().__init__(fitted)
        self._model, self._fps = restored(fitted), fitted.rate_hz
        self._scale, self._tracker = degrees_per_unit(fitted.units), Tracker(self._model)
        self._routine = Routine(self._model, self._tracker, self._fps)

    @property
    def marks(self) -> list[tuple[str, float, float, str]]:
        """What the last look found, for the dashboard."""
        return self._tracker.marks

    def reset(self, rng: np.random.Generator) -> None:
        self._routine = Routine(self._model, self._tracker, self._fps)

    def __call__(self, observation: Observation) -> Floats:
        return self._routine.answer(observation, observation.state * self._scale) / self._scale

    def report(self, episodes: Episodes, footage: Footage, stem: Path) -> Iterable[str]:
        from so101d.kinds.keypoints.report import report

        return report(self._model, self._tracker, episodes, footage, self._scale, self._fps, stem)


KINDS = {"keypoints": Keypoints}
