from contextlib import suppress

import numpy as np

from so101d.core.joints import JOINTS
from so101d.core.policy import Action, Decline, Floats, Observation
from so101d.kinds.base import Episodes, Footage
from so101d.kinds.policy_file import Fitted
from so101d.kinds.retrieval import Places, Retrieval
from so101d.kinds.vision.background import HEIGHT, WIDTH
from so101d.kinds.vision.blobs import BLOB, LOOKS, MOVED_PIXELS, PLACE, SAME_LOOKS, Layouts, Pixels, unlike
from so101d.kinds.vision.scene_check import Watcher

# In standard deviations of a thing's place.
_MAX_STRANGENESS = 4.5
# The distance in pose that a second's jump along a demonstration must gain.
_JUMP_COST = 6.0
# How far a joint may go past its demonstrated range, as a share of that.
_MARGIN = 0.25


class Vision(Retrieval):
    """A demonstration that began with the objects nearby, corrected for where they lie now."""

    needs_footage = True

    @classmethod
    def train(cls, draft: Fitted, episodes: Episodes, footage: Footage) -> Fitted:
        # Imported here, since running needs less.
        from so101d.kinds.vision.train import train

        return train(draft, episodes, footage)

    def __init__(self, fitted: Fitted) -> None:
        super().__init__(fitted)
        shown = self.shown
        self._watcher = Watcher(fitted)
        # A phase is the same moment of the task in every demonstration.
        self._phases = fitted.array("phases", len(shown.states)).astype(np.intp)
        self._untouched_until = float(fitted.array("untouched_until"))
        count, things = len(shown.firsts), len(self._watcher.camera_of)
        starts = fitted.array("starts", count, things, BLOB) if things else np.empty((count, 0, BLOB))
        self._layouts = Layouts(starts.astype(np.float64))
        shape = (int(self._phases.max()) + 1, self._layouts.terms.shape[1], len(JOINTS))
        self._slopes = fitted.array("slopes", *shape) if things else np.empty(shape)
        self._metric = np.einsum("ptj,puj->tu", self._slopes, self._slopes) / len(self._slopes)
        self._first_thumbnails = np.searchsorted(self._watcher.thumbnail_places, shown.firsts)
        if self._phases.min() < 0 or self._first_thumbnails.max() >= len(self._watcher.thumbnail_places):
            raise ValueError("its phases or thumbnails do not match its rows")
        margin = _MARGIN * np.ptp(shown.actions, axis=0)
        self._bounds = shown.actions.min(axis=0) - margin, shown.actions.max(axis=0) + margin

    def reset(self, rng: np.random.Generator) -> None:
        super().reset(rng)
        self._place: int | None = None
        self._last = 0
        self._refusal: str | None = None
        self.marks: list[tuple[str, float, float, str]] = []
        self._decided_tick: int | None = None

    def __call__(self, observation: Observation) -> Action:
        tick, timed = self._tick(observation)
        elapsed = tick - self._decided_tick if timed and self._decided_tick is not None else None
        decision = None
        if elapsed is None or elapsed >= self.recipe.horizon:
            if self._place is not None and not self._refusal:
                self._place += elapsed or 1
                self._place = None if self._place > self._last else self._place
            self._decided_tick, self._refusal, elapsed = tick, None, 0
            try:
                decision = self._decide(*self._candidates(observation))
                self._place = decision.places[decision.taken]
                self._last = int(self.shown.last[self._place])
            except Decline as reason:
                self._refusal = str(reason)
        if self._refusal or self._place is None:
            raise Decline(self._refusal)
        ahead = np.minimum(self._place + elapsed + np.arange(self.recipe.horizon), self._last)
        targets = np.clip(self.shown.actions[ahead] + self._bend(ahead), *self._bounds)
        return self._answer(targets, self._place, decision)

    def candidates_at(self, place: int) -> Places:
        """This spoils a trial that is under way."""
        terms, watcher = self._layouts.terms, self._watcher
        self._place, self._shifts = place, terms[self._demonstration(place)] - terms
        return self._near(self.shown.states[place].astype(np.float64), watcher.gaps_at(place))[0]

    def _candidates(self, observation: Observation) -> tuple[Places, Floats]:
        """Places to go on from, each in another demonstration, and their distances."""
        self.marks = []
        pictures, gaps = self._watcher.look(observation.images)
        if self._place is None:
            self._locate(self._find(pictures))
        elif self._phases[self._place] < self._untouched_until:
            self._track(pictures)
        return self._near(observation.state, gaps)

    def _near(self, state: Floats, gaps: Pixels) -> tuple[Places, Floats]:
        bends = np.sqrt(np.abs(np.einsum("dt,tu,du->d", self._shifts, self._metric, self._shifts)))
        # With no things to go by, the most similar pictures choose the demonstration.
        unlikeness = bends if self._shifts.size else np.minimum.reduceat(gaps, self._first_thumbnails)
        nearest = np.argsort(unlikeness, kind="stable")[: self.recipe.neighbours]
        places, distances = np.array([self._entry(each, state) for each in nearest]).T
        near = distances <= self.reach
        if not near.any():
            self._place = None
            raise Decline(
                f"the arm is far from where the demonstrations would be ({distances.min():.3g}, limit "
                f"{self.reach:.3g}). Check that nothing blocks it, and run the policy again"
            )
        return places[near].astype(np.intp), (unlikeness[nearest] + distances)[near]

    def _find(self, pictures: list[Pixels]) -> Floats:
        blobs, watcher = self._watcher.find(pictures), self._watcher
        places = (blobs[:, PLACE] + 0.5) / (WIDTH, HEIGHT)
        self.marks = [
            (watcher.cameras[camera], x, y, "object")
            for camera, (x, y) in zip(watcher.camera_of, places.tolist(), strict=True)
            if not np.isnan(x)
        ]
        return blobs

    def _locate(self, blobs: Floats) -> None:
        blobs = self._layouts.completed(blobs)
        for camera, distance in zip(self._watcher.camera_of, self._layouts.strangeness(blobs), strict=True):
            if not distance <= _MAX_STRANGENESS:
                raise Decline(
                    f"camera {self._watcher.cameras[camera]} does not see the object where the "
                    "demonstrations began with it. Put it there, in plain view"
                )
        self._blobs, self._shifts = blobs, self._layouts.terms_of(blobs) - self._layouts.terms

    def _track(self, pictures: list[Pixels]) -> None:
        """Until the arm gets to the things, it follows one that is moved. One that is hidden stays put."""
        blobs = self._find(pictures)
        blobs[~(unlike(blobs, self._blobs[:, LOOKS]) < SAME_LOOKS)] = np.nan
        if (np.linalg.norm((blobs - self._blobs)[:, PLACE], axis=1) > MOVED_PIXELS).any():
            with suppress(Decline):
                self._locate(blobs)

    def _entry(self, demonstration: int, state: Floats) -> tuple[int, float]:
        """The place in it, about the present phase, whose bent pose is closest, and that distance."""
        shown, horizon = self.shown, self.recipe.horizon
        due = first = shown.firsts[demonstration]
        last = shown.last[first]
        if self._place is not None and first <= self._place <= last:
            due = self._place
        elif self._place is not None:
            due = first + np.searchsorted(self._phases[first:last], self._phases[self._place])
        places = np.arange(max(due - horizon + 1, first), min(due + horizon, last) + 1)
        distances = np.linalg.norm(shown.states[places] + self._bend(places) - state, axis=1)
        best = np.argmin(distances + _JUMP_COST * np.abs(places - due) / self.rate)
        return int(places[best]), float(distances[best])

    def _bend(self, places: Places) -> Floats:
        """What the things' shift adds to these places, which are all in one demonstration."""
        return np.asarray(self._shifts[self._demonstration(places[0])] @ self._slopes[self._phases[places]])

    def _demonstration(self, place: int) -> int:
        return int(np.searchsorted(self.shown.firsts, place, side="right")) - 1


KINDS = {"vision": Vision}
