"""The task, step by step: look, travel, look again, approach, grasp or release, and check."""

from collections.abc import Generator, Iterator, Sequence

import numpy as np

from so101d.core.joints import GRIPPER
from so101d.core.policy import Decline, Floats, Observation
from so101d.kinds.keypoints import paths
from so101d.kinds.keypoints.model import Model
from so101d.kinds.keypoints.poses import ROLL, joints_of, leverage, place_of, pose_of, tips_of
from so101d.kinds.keypoints.tracker import Belief, Tracker

# Each yield ends one answer. It gives None to go on, or the reason to decline.
Steps = Iterator[str | None]
Attempt = Generator[str | None, None, bool]

TRIES = 3
_CHUNK_S, _LONGEST_LOOK_S = 1.5, 0.6
_LOOK_EVERY_S = 1.0
_SETTLE_S = 1.0
_GRIP_S = 0.35
# In millimetres and in the gripper's percent, a second.
_STILL_SPEED, _STILL_JAWS = 12, 4
# A smaller correction is made on the way down. After a larger one it looks again first.
_SMALL_MM, _SMALL_DEGREES = 8, 12
# The most that is added to a joint's goal because it stops short.
_MOST_BIAS = 3.0
_UNMOVED_MM = 35
_DONE = "the task is done. Lay it out again for another run"


class Routine:
    """Joints are in degrees. The path is played by the clock, and changed only in rows not yet sent."""

    def __init__(self, model: Model, tracker: Tracker, fps: float) -> None:
        self._model, self._tracker, self._fps = model, tracker, fps
        self._steps = self._task()
        self._tick: int | None = None
        self._reason: str | None = None
        self._looked_at: int | None = None
        self._lead = round(0.2 * fps)
        self._speed = self._jaw_speed = 0.0
        self._bias = np.zeros(GRIPPER + 1)

    def answer(self, observation: Observation, joints: Floats) -> Floats:
        tick, pose = round(observation.time * self._fps), pose_of(joints)
        if self._tick is None:
            self._path, self._goals, self._near = pose[None], self._goal_for(joints)[None], joints
            self._earlier = tick, pose
        else:
            elapsed = max(tick - self._tick, 0)
            if self._looked_at == self._tick:
                self._lead = min(elapsed + 1, round(_LONGEST_LOOK_S * self._fps))
            if not self._reason:
                played = min(elapsed, len(self._path) - 1)
                self._path, self._goals = self._path[played:], self._goals[played:]
        self._measure_speeds(tick, pose)
        self._tick, self._now, self._images, self._joints, self._pose = (
            tick,
            tick,
            observation.images,
            joints,
            pose,
        )
        if reason := next(self._steps):
            self._reason = reason
            raise Decline(reason)
        self._reason = None
        return self._goals[np.minimum(np.arange(round(_CHUNK_S * self._fps)), len(self._goals) - 1)]

    def _measure_speeds(self, tick: int, pose: Floats) -> None:
        """Over a tenth of a second at least, since one count in one tick is a high speed."""
        then, earlier = self._earlier
        if (seconds := (tick - then) / self._fps) >= 0.099:
            self._speed = float(np.linalg.norm(tips_of(pose) - tips_of(earlier))) / seconds
            self._jaw_speed, self._earlier = abs(pose[GRIPPER] - earlier[GRIPPER]) / seconds, (tick, pose)

    def _task(self) -> Steps:
        beliefs = self._tracker.beliefs
        yield from self._await_layout()
        while True:
            places = []
            for grasp in range(0, len(beliefs), 2):
                yield from self._move_object(beliefs[grasp], beliefs[grasp + 1 : grasp + 2])
                places.append(complex(place_of(self._path[-1])))
            released = self._path[-1]
            path = min(self._model.last_paths, key=lambda path: abs(place_of(path[0]) - place_of(released)))
            end = path[-1].copy()
            end[GRIPPER] = released[GRIPPER] if len(beliefs) % 2 else end[GRIPPER]
            yield from self._follow(np.vstack(paths.bent(path, released, end)))
            while len(beliefs) % 2:
                yield None
            yield from self._await_layout(places)

    def _await_layout(self, released: Sequence[complex] = ()) -> Steps:
        """Declines until all that the demonstrations showed at their start is there, and lies still.

        After a run, the first object must also lie away from the places at which that run released things.
        """
        tracker = self._tracker
        first, needed = tracker.beliefs[0], [each for each in tracker.beliefs if each.step.at_start]
        last: Floats | None = None
        waited = bool(released)
        while True:
            tracker.forget()
            reason = tracker.covered(self._images, self._model.cameras) or self._look(needed, wrist=False)
            # At rest, the arm may hide from a fixed camera what its own camera sees.
            reason = reason or self._look([each for each in needed if not each.sightings], fixed=False)
            reason = reason or next(filter(None, map(self._obstacle, needed)), None)
            aim = first.aim()
            unmoved = any(abs(place_of(aim) - place) < _UNMOVED_MM for place in released)
            if released and (reason or not first.sightings or unmoved):
                reason = _DONE
            # Somebody has been putting it right, and may still have a hand on it.
            steady = last is not None and abs(place_of(aim) - place_of(last)) < _SMALL_MM
            if not reason and (steady or not waited):
                return
            last, waited = None if reason else aim, True
            yield from self._pause(_LOOK_EVERY_S, reason or f"it waits for {first.name} to lie still")

    def _obstacle(self, belief: Belief) -> str | None:
        if not belief.known:
            cameras = " or ".join(belief.step.landmarks)
            return belief.trouble or f"camera {cameras} does not see {belief.name}. Put it in plain view"
        if joints_of(belief.aim(), self._near) is None:
            return f"{belief.name} is out of the arm's reach. Move it nearer"
        return None

    def _move_object(self, thing: Belief, goals: list[Belief]) -> Steps:
        if thing is not self._tracker.beliefs[0] and thing.step.twins:
            thing.forget()
            self._look([thing], wrist=False)
        home = self._path[-1].copy()
        travel, approach = self._plan(thing)
        way_back = travel[::-1]
        for _ in range(TRIES):
            yield from self._travel(thing, travel, goals)
            hover = yield from self._approach(thing, approach)
            yield from self._grip(thing.step.gripper)
            if self._holds(thing) and (not goals or (yield from self._deliver(thing, goals[0]))):
                return
            yield from self._grip(hover[GRIPPER])
            yield from self._follow(np.array([self._path[-1], hover]))
            yield from self._settle()
            thing.forget()
            self._look([thing], fixed=False)
            if thing.sightings:
                travel, approach = hover[None], approach - approach[0] + hover
                self._aim = approach[-1]
                continue
            # From here the arm hides the object, or has pushed it out of the wrist camera's view.
            yield from self._follow(np.vstack(paths.bent(way_back, hover, home)))
            yield from self._await(thing, thing.step.at_start)
            travel, approach = self._plan(thing)
        yield from self._follow(np.vstack(paths.bent(way_back, self._path[-1], home)))
        while True:
            yield f"it failed to hold {thing.name} {TRIES} times. Check it, and run the policy again"

    def _deliver(self, thing: Belief, goal: Belief) -> Attempt:
        """False if the object was dropped on the way."""
        travel, approach = self._plan(goal)
        if not (yield from self._travel(goal, travel, [], carrying=thing)):
            return False
        yield from self._approach(goal, approach)
        yield from self._grip(goal.step.gripper)
        return True

    def _plan(self, belief: Belief) -> tuple[Floats, Floats]:
        """By the demonstration that needs the least bending."""
        start, aim, step = self._path[-1], belief.aim(), belief.step
        ends = place_of(np.array([start, aim]))
        path = min(step.paths, key=lambda path: np.abs(place_of(path[[0, -1]]) - ends).sum())
        aim[GRIPPER] = (
            np.median([each[-1, GRIPPER] for each in step.paths]) if belief.grasp else start[GRIPPER]
        )
        self._aim = aim
        return paths.bent(path, start, aim)

    def _change(self, belief: Belief) -> Floats:
        """How far the aim has moved since it was last asked."""
        aim = belief.aim()
        aim[GRIPPER] = self._aim[GRIPPER]
        change, self._aim = aim - self._aim, aim
        return np.asarray(change)

    def _travel(
        self, belief: Belief, path: Floats, also: list[Belief], carrying: Belief | None = None
    ) -> Attempt:
        self._play(paths.paced(path, self._fps))
        while len(self._path) > 1:
            if carrying and not self._holds(carrying):
                self._play(self._rest()[:1])
                return False
            due = self._looked_at is None or self._now - self._looked_at >= _LOOK_EVERY_S * self._fps
            if due and len(self._path) > 2 * self._lead and (belief.grasp or not belief.site.fixed):
                unseen = [each for each in also if not each.sightings]
                while reason := self._look([belief, *unseen]):
                    yield reason
                if np.abs(change := self._change(belief)).max() > 0:
                    self._play(paths.shifted(self._rest(), change, self._fps))
            yield None
        return not carrying or self._holds(carrying)

    def _approach(self, belief: Belief, path: Floats) -> Generator[str | None, None, Floats]:
        """Gives the pose from which it went down."""
        total = np.zeros_like(self._aim)
        for _ in range(TRIES):
            yield from self._settle()
            self._correct_for_sag()
            yield from self._await(belief, True, fixed=not belief.sightings)
            total = self._change(belief)
            shift = abs(place_of(self._aim) - place_of(self._aim - total))
            if shift < _SMALL_MM and abs(total[ROLL]) < _SMALL_DEGREES:
                break
            yield from self._follow(np.array([self._path[-1], self._path[-1] + total]))
        hover = self._path[-1].copy()
        path = path + self._aim - path[-1]
        # The upper half takes the last correction, so that the lower is as it was shown.
        shares = np.maximum(np.linspace(1, -1, len(path)), 0)[:, None]
        yield from self._follow(np.vstack([hover, path + shares * (hover - path[0])]))
        yield from self._settle()
        return np.asarray(hover)

    def _await(self, belief: Belief, needed: bool, fixed: bool = True) -> Steps:
        while reason := self._look([belief], fixed=fixed) or (needed and self._obstacle(belief)):
            yield from self._pause(_LOOK_EVERY_S, reason)
            fixed = True

    def _look(self, beliefs: list[Belief], fixed: bool = True, wrist: bool = True) -> str | None:
        """Gives the reason if it cannot."""
        tracker = self._tracker
        names = tracker.cameras(beliefs, False) * fixed + tracker.cameras(beliefs, True) * wrist
        if reason := tracker.covered(self._images, names):
            return reason
        if names:
            tracker.look(beliefs, self._images, names, self._joints, self._speed)
            self._looked_at = self._now
        return None

    def _holds(self, thing: Belief) -> bool:
        return thing.step.empty is None or self._joints[GRIPPER] > thing.step.empty

    def _grip(self, width: float) -> Steps:
        end = self._path[-1].copy()
        end[GRIPPER] = width
        yield from self._follow(np.linspace(self._path[-1], end, max(round(_GRIP_S * self._fps), 2)))
        yield from self._settle()

    def _follow(self, path: Floats) -> Steps:
        self._play(paths.paced(path, self._fps))
        while len(self._path) > 1:
            yield None

    def _settle(self) -> Steps:
        until = self._now + _SETTLE_S * self._fps
        while self._now < until and (self._speed > _STILL_SPEED or self._jaw_speed > _STILL_JAWS):
            yield None

    def _pause(self, seconds: float, reason: str) -> Steps:
        until = self._now + seconds * self._fps
        while self._now < until:
            yield reason

    def _correct_for_sag(self) -> None:
        """In the air, a joint that stands short of its goal is held back by weight or friction."""
        if (wanted := joints_of(self._path[-1], self._joints)) is not None:
            self._bias[:ROLL] = np.clip(self._bias + wanted - self._joints, -_MOST_BIAS, _MOST_BIAS)[:ROLL]

    def _kept(self) -> int:
        """The rows that will have been played by the time that this answer comes."""
        return self._lead if self._looked_at == self._now else 1

    def _rest(self) -> Floats:
        return self._path[min(self._kept(), len(self._path) - 1) :]

    def _play(self, path: Floats) -> None:
        kept, goals = np.minimum(np.arange(self._kept()), len(self._path) - 1), []
        for pose in path:
            # On the way, a pose beyond the arm's reach is waited out.
            joints = joints_of(pose, self._near)
            self._near = self._near if joints is None else joints
            goals.append(self._goal_for(self._near))
        self._path, self._goals = np.vstack([self._path[kept], path]), np.vstack([self._goals[kept], goals])

    def _goal_for(self, joints: Floats) -> Floats:
        return np.asarray(joints + self._model.sag * leverage(joints) + self._bias)
