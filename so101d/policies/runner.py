"""A policy as the daemon sees it: samples go in and chunks come out, both in encoder counts."""

import dataclasses
import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping

import numpy as np
from msgspec.structs import replace

from so101d.core.errors import InputError
from so101d.core.joints import Pose, Units
from so101d.core.launch import Config
from so101d.core.messages import Chunk, ChunkRequest, Sample, TrialCall
from so101d.core.plausibility import doubt_about_motion, doubt_about_pose, doubt_about_range
from so101d.core.policy import Decline, Floats, Image, Observation, Policy, Traits, for_task, traits_of
from so101d.core.poses import MAX_ROWS
from so101d.core.requests import PolicyChoice, next_seed
from so101d.core.rig import RigCalibration
from so101d.ipc.observer import Observer
from so101d.policies.answers import CheckedAnswer, WrongRigError, ask, check_rig, reset, spec_of
from so101d.policies.ensemble import Ensemble
from so101d.policies.marks import MarkReader
from so101d.policies.staying import Staying

# Far outside any range, yet safe to scale.
_LARGEST = 1e6
# A chunk's later rows are seldom played, and may run on in a straight line.
_JUDGED_SECONDS = 2

log = logging.getLogger(__name__)


class _WatchedImages(Mapping[str, Image]):
    """Notes which cameras a policy looks at, so that a stale one stops only a policy that needs it."""

    def __init__(self, images: Mapping[str, Image], seen: set[str]) -> None:
        self._images, self._seen = images, seen

    def __getitem__(self, name: str) -> Image:
        self._seen.add(name)
        return self._images[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._images)

    def __len__(self) -> int:
        return len(self._images)


def _resampled(rows: Floats, step: float) -> Floats:
    """A copy, with a row for every `step` rows."""
    if step == 1 or not len(rows):
        return rows.copy()
    moments = np.arange(0, len(rows) - 1 + 1e-9, step)[:MAX_ROWS]
    return np.column_stack([np.interp(moments, np.arange(len(rows)), column) for column in rows.T])


class Runner:
    def __init__(
        self,
        policy: Policy,
        choice: PolicyChoice,
        config: Config,
        rings: Mapping[str, int],
        observer: Callable[[RigCalibration, Units, Mapping[str, int]], Observer] = Observer,
    ) -> None:
        policy = for_task(policy, choice.task)
        self._policy, self._choice, self._calibration = policy, choice, config.calibration
        self._spec = spec = spec_of(policy)
        check_rig(spec, config.calibration.rig)
        self._units, self._rate = spec.units or config.settings.units, config.settings.rate_hz
        self._cameras = list(rings)
        self.traits, self.marks = traits_of(policy), MarkReader(policy)
        self._needed = set(spec.cameras or ())
        self._observer = observer(config.calibration, self._units, rings)
        self._seed = choice.seed
        self._engagement: int | None = None
        self._needs_reset = False
        self._staying = Staying()
        remembered = max(spec.history, spec.image_history)
        self._samples: deque[Sample] = deque(maxlen=int(remembered / choice.speed) + 2)
        coefficient = spec.temporal_ensemble
        self._ensemble = None if coefficient is None else Ensemble(coefficient * choice.speed)
        steps = 1 if self._ensemble else spec.action_steps
        self._steps = steps and math.ceil(steps / choice.speed - 1e-9)
        self._answered: int | None = None
        # A row for each tick. At a lower speed, ticks fall between the policy's own rows.
        self._last_rows: Floats = np.empty(0)
        if spec.rate_hz is not None and abs(spec.rate_hz - self._rate) > 0.01 * self._rate:
            raise InputError(
                f"The policy was made for {spec.rate_hz:g} Hz, and would move at the wrong speed at "
                f"{self._rate:g}. Set `rate_hz: {spec.rate_hz:g}` in the configuration."
            )
        if missing := sorted(self._needed - set(rings)):
            option = "end the policy with #camera.NAME=CONFIGURED_NAME"
            remedy = option if self.traits.takes_options and rings else "rename one"
            raise InputError(
                f"The policy needs the camera {', '.join(missing)}; the configuration has "
                f"{', '.join(rings) or 'none'}. Add it under `cameras`, or {remedy}."
            )

    @property
    def start(self) -> Pose | None:
        if self._spec.start_pose is None:
            return None
        return tuple(round(each) for each in self._calibration.to_counts(self._spec.start_pose, self._units))

    def try_out(self, trial: TrialCall, dry_run: bool = False) -> None:
        """Raises if the policy cannot drive this rig. Declining is no failure: the arm may lie anywhere.

        A dry run is there to show wrong values, so it is only warned of them.
        """

        def judge(subject: str, doubt: str | None) -> None:
            if doubt and dry_run:
                log.warning("A real run would be refused. The values of %s %s", subject, doubt)
            elif doubt:
                raise InputError(f"The values of {subject} {doubt}")

        arm = self._calibration, self._units
        if (actions := self.traits.demonstrated) is not None:
            episode = self._choice.episode
            subject = "the policy's demonstrations" if episode is None else f"episode {episode}"
            judge(subject, doubt_about_motion(actions) or doubt_about_range(actions, *arm))
        if (start := self._spec.start_pose) is not None:
            judge("the start pose", doubt_about_pose(start) or doubt_about_range(start, *arm))
        self.remember(Sample(0, -1, 0, trial.positions, trial.frames))
        observation = self._observation()
        self._check_images(observation.images)
        state, degrees = observation.state.copy(), self._calibration.to_values(trial.positions, "degrees")
        try:
            reset(self._policy, np.random.default_rng(self._choice.seed))
            rows = self._ask(observation).rows[: round(_JUDGED_SECONDS * self._rate) + 1]
        except Decline:
            return
        except WrongRigError as error:
            raise InputError(f"The policy failed its trial call: {error}.") from None
        subject = f"the policy's trial answer ({', '.join(f'{value:.4g}' for value in rows[0])})"
        # The units of a file or a server may be a mere default.
        is_code = not isinstance(self._policy, Traits)
        certain = doubt_about_pose(rows, degrees, vouched=True) or doubt_about_range(rows, *arm, state)
        doubt = doubt_about_pose(rows, degrees, vouched=is_code and self._spec.units is not None)
        if doubt and is_code and not certain:
            doubt += f' If they are right, set the policy\'s `spec` to so101d.Spec(units="{self._units}").'
        judge(subject, doubt or certain)

    def remember(self, sample: Sample) -> None:
        if self._samples and self._samples[-1].engagement != sample.engagement:
            self._samples.clear()
        self._samples.append(sample)

    @property
    def is_asked(self) -> bool:
        """Whether the newest sample calls for an answer. Without `action_steps`, each does."""
        request = self._samples[-1].request
        return not self._steps or (request is not None and request.since != self._answered)

    def answer(self) -> Chunk:
        """For the newest sample. Raises whatever the policy does, which is not called without its frames."""
        sample, started = self._samples[-1], time.monotonic()
        if sample.engagement != self._engagement:
            self._seed = self._seed if self._engagement is None else next_seed(self._seed)
            self._engagement, self._needs_reset = sample.engagement, True
        self._answered = sample.request.since if sample.request else None
        # Before the reset, which may take longer than the cameras keep a frame.
        observation = self._observation()
        if self._lacks_frames(observation.images):
            return self.no_answer()
        if self._needs_reset:
            reset(self._policy, np.random.default_rng(self._seed))
            self._needs_reset = False
        answer = self._ask(observation)
        rows = _resampled(answer.rows.clip(-_LARGEST, _LARGEST), self._choice.speed)
        self._last_rows = self._ensemble.add(rows, self._request.played) if self._ensemble else rows
        rows = self._in_counts(self._last_rows)
        # Demonstrated actions are goals already, even where one meets the position.
        if self.traits.demonstrated is None:
            self._staying.keep_goals(rows, sample, answer.unnamed)
        blank = self.no_answer()
        frames = [frame for at, frame in enumerate(sample.frames) if frame and at in blank.cameras]
        return replace(
            blank,
            rows=rows.tolist(),
            seconds=time.monotonic() - started,
            probability=answer.probability,
            source=answer.source,
            decision=answer.decision,
            steps=self._steps,
            captured=min((frame.captured for frame in frames), default=None),
        )

    def no_answer(self) -> Chunk:
        sample = self._samples[-1]
        cameras = tuple(at for at, name in enumerate(self._cameras) if name in self._needed)
        return Chunk(sample.slot, sample.engagement, [], 0.0, cameras, seed=self._seed)

    def _ask(self, observation: Observation) -> CheckedAnswer:
        now, *earlier = (
            _WatchedImages(each, self._needed) for each in (observation.images, *observation.image_history)
        )
        watched = dataclasses.replace(observation, images=now, image_history=earlier)
        return ask(self._policy, self._spec, watched)

    def _lacks_frames(self, images: Mapping[str, Image]) -> bool:
        """A policy that names no cameras may look at any that delivers."""
        wanted = self._needed.intersection(self._cameras)
        if self._spec.cameras is None:
            frames = zip(self._cameras, self._samples[-1].frames, strict=False)
            wanted |= {name for name, frame in frames if frame}
        else:
            wanted &= set(self._spec.cameras)
        return not wanted.issubset(images)

    def _observation(self) -> Observation:
        sample = self._samples[-1]
        seen = self._observer.observe(sample.positions, sample.frames, self._spec.cameras)
        seconds = sample.elapsed / self._rate * self._choice.speed
        states = [each.positions for each in self._earlier(self._spec.history)]
        played, speed = self._request.played, self._choice.speed
        return dataclasses.replace(
            seen,
            task=self._choice.task,
            time=seconds,
            history=np.array([self._calibration.to_values(each, self._units) for each in states]),
            image_history=self._image_history(seen.images),
            unplayed=np.empty(0) if played is None else _resampled(self._last_rows[played:], 1 / speed),
            delay=math.ceil(self._request.delay * speed),
        )

    @property
    def _request(self) -> ChunkRequest:
        return self._samples[-1].request or ChunkRequest(0)

    def _earlier(self, count: int) -> list[Sample]:
        """Before the first sample the arm counts as still, and a skipped slot repeats the one before."""
        slots = [sample.slot for sample in self._samples]
        wanted = slots[-1] - np.arange(count, 0, -1) / self._choice.speed
        return [self._samples[at] for at in np.maximum(np.searchsorted(slots, wanted, side="right") - 1, 0)]

    def _image_history(self, present: Mapping[str, Image]) -> list[Mapping[str, Image]]:
        """A frame that its ring no longer holds is replaced by the next newer one."""
        history = [present]
        for sample in reversed(self._earlier(self._spec.image_history)):
            found = self._observer.observe(sample.positions, sample.frames, present).images
            history.insert(0, {**history[0], **found})
        return history[:-1]

    def _in_counts(self, rows: Floats) -> Floats:
        zero, one = (
            np.array(self._calibration.to_counts([value] * rows.shape[1], self._units)) for value in (0, 1)
        )
        return np.asarray(zero + (one - zero) * rows, dtype=np.float64)

    def _check_images(self, images: Mapping[str, Image]) -> None:
        sizes = self._spec.cameras if isinstance(self._spec.cameras, Mapping) else {}
        for name in self._spec.cameras or ():
            if name not in images:
                raise InputError(f"The policy needs the camera {name}, which delivers no frames. Check it.")
            if name not in sizes:
                continue
            height, width, _ = images[name].shape
            if tuple(sizes[name]) != (width, height):
                option = ", or end the policy with #resize=pad" if self.traits.takes_options else ""
                raise InputError(
                    f"The policy needs the camera {name} at {sizes[name][0]}x{sizes[name][1]}, not "
                    f"{width}x{height}. Set its `width` and `height` in the configuration{option}."
                )
