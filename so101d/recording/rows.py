"""From a tick to a row and its pictures."""

import cv2
from msgspec.structs import replace

from so101d.core import boundaries, limiter
from so101d.core.messages import Decision, FrameRef, Tick
from so101d.core.policy import Image
from so101d.core.state import Source
from so101d.datasets.journal import Row, Slot
from so101d.ipc.observer import Observer
from so101d.recording.assignment import Assignment

# Well above what the video keeps.
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 90)
_LIMITS = {limiter.LEAD: "lead", limiter.RANGE: "range", limiter.SPEED: "speed", limiter.EASED: "eased"}
_LIMITS |= boundaries.NAMES


class Rows:
    """Call `begin`, and then `take` before any `repeat`."""

    def __init__(self, assignment: Assignment) -> None:
        setup = assignment.setup
        self._calibration, self._units, self._cameras = setup.followers, setup.units, list(setup.cameras)
        self._observer = Observer(setup.followers, setup.units, assignment.rings)
        self._joints = setup.rig.joints
        self._other_driver = "replay" if assignment.subject == "replay" else "policy"
        self._period = assignment.grid.period
        self._last: Row
        self._probability: float | None = None
        self._decisions: list[Decision] = []
        self.begin(0.0)

    def begin(self, now: float) -> None:
        self._origin = now
        self._stored: dict[str, FrameRef | None] = dict.fromkeys(self._cameras)

    def note_choices(self, tick: Tick) -> None:
        """Those of a tick with no row, as on the ramp, go into the next row."""
        for choice in tick.policy.choices if tick.policy else ():
            if choice.probability < 1:
                so_far = 1 if self._probability is None else self._probability
                self._probability = choice.probability * so_far
            if choice.decision:
                self._decisions.append(choice.decision)

    def forget_choices(self) -> None:
        self._probability, self._decisions = None, []

    def take(self, tick: Tick, after_pause: bool, with_pictures: bool) -> Slot:
        state, target = tick.state, tick.inputs.target
        named = dict(zip(self._cameras, tick.frames, strict=True))
        new = [camera for camera, frame in named.items() if frame != self._stored[camera]]
        seen = self._observer.observe(state.positions, tick.frames, new if with_pictures else ())
        self._stored |= {camera: named[camera] for camera in seen.images}
        # A joint that has had no goal since torque came on is where it lies.
        goals = [at if goal is None else goal for goal, at in zip(state.goals, state.positions, strict=True)]
        self.note_choices(tick)
        self._last = Row(
            state=tuple(seen.state.tolist()),
            action=self._calibration.to_values(goals, self._units),
            time_s=tick.time - self._origin,
            driver=self._other_driver if state.source == Source.POLICY else str(state.source),
            requested=self._calibration.to_values(target, self._units) if target else None,
            after_pause=after_pause,
            clamps=tuple(
                f"{joint}:{name}"
                for joint, bits in zip(self._joints, tick.output.limited, strict=True)
                for bit, name in _LIMITS.items()
                if bits & bit
            ),
            stale=tuple(
                joint for joint, read in zip(self._joints, tick.inputs.readings, strict=True) if not read
            ),
            frame_age_s=tuple(map(tick.age_of, self._stored.values())),
            frame_repeated=tuple(camera not in seen.images for camera in named),
            frame_lost=tuple(camera in new and camera not in seen.images for camera in named),
            probability=self._probability,
            source=tick.policy.source if tick.policy and target else None,
            decisions=tuple(self._decisions),
            seed=tick.policy.seed if tick.policy else None,
            policy_lost=bool(tick.policy and tick.policy.absent),
        )
        self.forget_choices()
        return Slot(self._last, tuple(_jpeg(seen.images.get(camera)) for camera in named))

    def repeat(self) -> Slot:
        """For a slot in which no tick ran. It keeps the time at which its values were read."""
        cameras = len(self._cameras)
        self._last = replace(
            self._last,
            repeated=True,
            after_pause=False,
            probability=None,
            decisions=(),
            frame_age_s=tuple(None if age is None else age + self._period for age in self._last.frame_age_s),
            frame_repeated=(True,) * cameras,
            frame_lost=(False,) * cameras,
        )
        return Slot(self._last, (None,) * cameras)


def _jpeg(image: Image | None) -> bytes | None:
    if image is None:
        return None
    return cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), _JPEG)[1].tobytes()
