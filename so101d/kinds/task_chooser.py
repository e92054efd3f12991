"""A policy that was fitted on several tasks: one policy for each, and the task sentence chooses."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from so101d.core.policy import Action, NamedTargets, Observation, for_task
from so101d.kinds.base import FittedPolicy
from so101d.kinds.policy_file import Fitted


class TaskChooser(FittedPolicy):
    def __init__(self, fitted: Fitted, parts: Mapping[str, FittedPolicy]) -> None:
        super().__init__(fitted)
        self.tasks = self.parts = parts
        self.needs_task = len(parts) > 1
        self.counts_hits = any(part.counts_hits for part in parts.values())
        shown = [part.demonstrated for part in parts.values() if part.demonstrated is not None]
        self.demonstrated = np.concatenate(shown) if shown else None
        self._chosen: dict[str, FittedPolicy] = {}
        self._rng = np.random.default_rng()

    @property
    def marks(self) -> list[object]:
        return [mark for part in self._chosen.values() for mark in getattr(part, "marks", ())]

    def reset(self, rng: np.random.Generator) -> None:
        self._chosen, self._rng = {}, rng

    def __call__(self, observation: Observation) -> ArrayLike | NamedTargets | Action:
        if observation.task not in self._chosen:
            part = for_task(self, observation.task)
            assert isinstance(part, FittedPolicy)
            if hasattr(part, "reset"):
                part.reset(self._rng)
            self._chosen = {observation.task: part}
        return self._chosen[observation.task](observation)
