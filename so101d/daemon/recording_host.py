"""Starts one recording: it waits for the cameras and the dataset, and then hands it to the writers."""

import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from so101d.core.addresses import shown_spec
from so101d.core.errors import Error, InputError
from so101d.core.supervisor.model import PartEnded, RecordingPart
from so101d.daemon.camera_host import CameraHost
from so101d.daemon.host import Context, Host
from so101d.daemon.writers import Writers
from so101d.datasets.journal import Setup
from so101d.recording.assignment import Assignment

_CAMERA_PATIENCE_SECONDS = 3.0


class RecordingHost(Host):
    """`join` gives the dataset's writers, and `control` is the recorder's way to the ticks."""

    awaits_ticks = True

    def __init__(
        self,
        context: Context,
        part: RecordingPart,
        cameras: Sequence[CameraHost],
        join: Callable[[Setup], Writers],
        control: int,
        policy_date: str | None,
    ) -> None:
        self._context, self._part, self._cameras, self._join, self._control = (
            context,
            part,
            cameras,
            join,
            control,
        )
        self._policy_date, self._since = policy_date, time.monotonic()
        self.writers: Writers | None = None
        self._setup: Setup

    def poll(self, now: float) -> None:
        try:
            if self.writers is None:
                self._describe(now)
            elif failure := self.writers.take_failure():
                raise failure
            elif self.writers.can_record:
                self._assign(self.writers)
            elif self.writers.is_saving:
                self._context.report(PartEnded(self._part))
        except Error as error:
            self._context.report(PartEnded(self._part, error))

    def close(self) -> None:
        """The writers go on by themselves."""
        if self.writers:
            self.writers.leave()

    def _describe(self, now: float) -> None:
        config, policy, sizes = self._context.config, self._part.policy, {}
        if (rate := config.settings.rate_hz) % 1:
            raise InputError(f"A dataset needs a whole number of Hz, not {rate:g} Hz. Change `rate_hz`.")
        for camera in self._cameras:
            frame = camera.index.newest()
            if frame and frame.captured > self._since:
                sizes[camera.name] = camera.index.size(frame.number)
            elif not camera.unready and now - self._since > _CAMERA_PATIENCE_SECONDS:
                raise Error(
                    f"Camera {camera.name} delivers no frames. Check it, or take it out of `cameras`."
                )
        if len(sizes) == len(self._cameras):
            self._setup = Setup(
                self._part.order.task,
                int(rate),
                config.settings.units,
                sizes,
                calibration=config.arms[0].follower,
                leader_calibration=config.arms[0].leader,
                right_calibration=config.calibrations.get("right_follower"),
                right_leader_calibration=config.calibrations.get("right_leader"),
                policy=shown_spec(policy.spec) if policy else None,
                policy_date=self._policy_date,
            )
            self.writers = self._join(self._setup)

    def _assign(self, writers: Writers) -> None:
        context, order = self._context, self._part.order
        if order.codec not in (None, writers.codec) or self._setup.cameras != writers.setup.cameras:
            raise InputError(
                f"{writers.root} holds {writers.codec} video of the last recording's sizes. Keep to those, "
                "or record to a new folder."
            )
        setup = replace(self._setup, codec=writers.codec)
        writers.record(
            Assignment(order, setup, self._part.subject, context.grid, context.rings, self._control)
        )
