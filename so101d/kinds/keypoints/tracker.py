"""What the cameras have shown of each landmark so far, and the hand's pose that follows from that."""

import cmath
import math
from collections.abc import Iterable, Mapping

import numpy as np

from so101d.core.kinematics import PAN_AXIS, RANGES
from so101d.core.policy import Floats, Image
from so101d.kinds.keypoints.backbone import Backbone
from so101d.kinds.keypoints.landmark import HEADINGS, Sighting
from so101d.kinds.keypoints.model import Model, Site, Step, event_name
from so101d.kinds.keypoints.poses import PITCH, ROLL, hand_frame
from so101d.kinds.keypoints.view import View, contrast, registration, shrunk

# Sightings that are further apart than this are of two things.
_SAME_MM = 30
# One thing must look this much more like the landmark than another, to be chosen over it.
_CLEARLY = 0.25
# A wrist camera's picture may be older than the joints' positions by about this long.
_LAG_S = 0.06
_ROLL_SPREAD, _MOST_ROLL = 35, 95


class Belief:
    """About one step's landmark."""

    def __init__(self, step: Step, name: str, grasp: bool) -> None:
        self.step, self.name, self.grasp, self.site = step, name, grasp, Site(step.poses)
        self.forget()

    def forget(self) -> None:
        self.sightings: dict[str, Sighting] = {}
        self.trouble: str | None = None
        self._others: list[complex] = []
        self._roll: float | None = None

    def update(self, sightings: list[Sighting]) -> None:
        """Takes what all cameras found in one look."""
        fresh = [
            each for each in sightings if all(abs(each.tip - other) > _SAME_MM for other in self._others)
        ]
        things = _things(fresh)
        known = _middle(self.sightings.values()) if self.sightings else None
        same = [each for each in things if known is not None and abs(_middle(each) - known) < _SAME_MM]
        if known is not None and not same:
            # Only a clear view shows that it has been moved. A poor one is of something else.
            things = [each for each in things if each[0].doubt < 0.6 and not self.step.twins]
        chosen = same[0] if same else self._choice(things)
        if not chosen:
            return
        self.trouble = None
        self._others += [
            _middle(each) for each in things if abs(_middle(each) - _middle(chosen)) > 2 * _SAME_MM
        ]
        for new in chosen:
            self.sightings = {name: old for name, old in self.sightings.items() if not _outdated(old, new)}
            if (old := self.sightings.get(new.camera)) is None or new.error_mm <= 1.1 * old.error_mm:
                self.sightings[new.camera] = new

    def _choice(self, things: list[list[Sighting]]) -> list[Sighting] | None:
        usual = complex(np.mean(self.site.places))
        reachable = [each for each in things if self._outside(each) <= self.site.margin]
        if things and not reachable:
            self.trouble = (
                f"{self.name} is {self._outside(things[0]):.0f} mm outside the area that the "
                f"demonstrations cover (limit {self.site.margin:.0f}). Move it there, or record some here"
            )
            return None
        rivals = [each for each in reachable if each[0].doubt < reachable[0][0].doubt + _CLEARLY]
        if len(rivals) > 1 and not (self.step.twins or self.site.fixed):
            self.trouble = f"{len(rivals)} things look like {self.name}. Take away all but one"
            return None
        self.trouble = None
        return min(rivals, key=lambda each: abs(_middle(each) - usual), default=None)

    def _outside(self, thing: list[Sighting]) -> float:
        return max(self.site.outside(_middle(thing)) - abs(thing[0].arm), 0)

    @property
    def known(self) -> bool:
        """A goal that was always in one place need not be seen, nor need what no camera has learned."""
        unseen_will_do = not self.step.landmarks or (self.site.fixed and not self.grasp)
        return not self.trouble and (bool(self.sightings) or unseen_will_do)

    def aim(self) -> Floats:
        """The hand's pose for this step, with the gripper at 0. It is the usual one until seen."""
        site, sightings = self.site, list(self.sightings.values())
        place = _middle(sightings) if sightings else site.middle
        nearness = 1 / (np.abs(site.places - place) + 20) ** 2
        pitch, roll = np.average(site.poses[:, [PITCH, ROLL]], axis=0, weights=nearness)
        if sightings:
            weights = [each.error_mm**-2 for each in sightings]
            tips = place + np.average([each.arm for each in sightings], weights=weights) * HEADINGS
            usual = float(np.median(site.poses[:, ROLL]))
            turns = (np.degrees(np.angle(HEADINGS / (tips - PAN_AXIS))) - usual + 180) % 360 - 180
            costs = sum(each.costs for each in sightings) + (turns / _ROLL_SPREAD) ** 2
            if self._roll is not None:
                # A square can be grasped in two ways that are equally good, and the hand must keep to one.
                costs = costs + 3 * (np.abs(usual + turns - self._roll) > 40)
            allowed = (
                (np.abs(turns) <= _MOST_ROLL)
                & (RANGES[ROLL][0] < usual + turns)
                & (usual + turns < RANGES[ROLL][1])
            )
            best = int(np.where(allowed, costs, np.inf).argmin())
            place, roll = complex(tips[best]), usual + turns[best]
            self._roll = roll
        radius, bearing = cmath.polar(place - PAN_AXIS)
        return np.array([math.degrees(bearing), radius, site.height(place), pitch, roll, 0])


def _things(sightings: list[Sighting]) -> list[list[Sighting]]:
    """Those at one place together, the least doubtful first."""
    things: list[list[Sighting]] = []
    for each in sorted(sightings, key=lambda each: each.doubt):
        thing = next((thing for thing in things if abs(thing[0].tip - each.tip) < _SAME_MM), None)
        if thing is None:
            things.append([each])
        elif all(other.camera != each.camera for other in thing):
            thing.append(each)
    return things


def _middle(sightings: Iterable[Sighting]) -> complex:
    tips, errors = zip(*((each.tip, each.error_mm) for each in sightings), strict=True)
    return complex(np.average(tips, weights=np.array(errors) ** -2))


def _outdated(old: Sighting, new: Sighting) -> bool:
    return abs(old.tip - new.tip) > 4 + 2 * new.error_mm + (old.camera != new.camera) * 2 * old.error_mm


class Tracker:
    def __init__(self, model: Model) -> None:
        self._model, self._backbone = model, Backbone(model.weights)
        self.beliefs = [
            Belief(step, event_name(at, len(model.steps)), at % 2 == 0) for at, step in enumerate(model.steps)
        ]
        self.forget()

    def forget(self) -> None:
        self.marks: list[tuple[str, float, float, str]] = []
        self._warps: dict[str, Floats] = {}
        for belief in self.beliefs:
            belief.forget()

    def cameras(self, beliefs: Iterable[Belief], on_wrist: bool) -> list[str]:
        mounted = self._model.cameras
        names = {name for belief in beliefs for name in belief.step.landmarks}
        return sorted(name for name in names if mounted[name].camera.on_wrist == on_wrist)

    def view(self, name: str, picture: Image, joints: Floats) -> View:
        picture, reference = shrunk(picture), self._model.cameras[name].texture
        if name not in self._warps:
            self._warps[name] = np.eye(3) if reference is None else registration(reference, picture)
        return View(picture, self._backbone.features(picture), hand_frame(joints), self._warps[name])

    def find(self, belief: Belief, name: str, view: View) -> list[Sighting]:
        landmark = belief.step.landmarks.get(name)
        return (
            landmark.find(name, self._model.cameras[name].camera, view, belief.site.height)
            if landmark
            else []
        )

    def covered(self, images: Mapping[str, Image], names: Iterable[str]) -> str | None:
        dark = [name for name in names if contrast(images[name]) < self._model.cameras[name].least_contrast]
        return f"camera {dark[0]} shows almost nothing. Uncover it, or turn on the light" if dark else None

    def look(
        self,
        beliefs: list[Belief],
        images: Mapping[str, Image],
        names: list[str],
        joints: Floats,
        speed: float,
    ) -> None:
        """`speed` is the hand's, in millimetres a second."""
        views = {name: self.view(name, images[name], joints) for name in names}
        self.marks = [mark for mark in self.marks if mark[0] not in views]
        for belief in beliefs:
            found = [each for name, view in views.items() for each in self.find(belief, name, view)]
            belief.update([self._blurred(each, speed) for each in found])
            for each in found:
                x, y = (each.hull.mean(axis=0) / views[each.camera].picture.shape[1::-1]).tolist()
                self.marks.append((each.camera, x, y, belief.name))

    def _blurred(self, sighting: Sighting, speed: float) -> Sighting:
        moved = _LAG_S * speed * self._model.cameras[sighting.camera].camera.on_wrist
        return sighting._replace(error_mm=math.hypot(sighting.error_mm, moved))
