"""Keeps a policy's process alive, and gives each new one its trial call."""

import logging
import time
from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict, replace

from so101d.core.conditions import Condition, Finding
from so101d.core.errors import Error, error_with
from so101d.core.launch import PolicyLaunch
from so101d.core.messages import (
    Failed,
    Fetching,
    Finished,
    Forget,
    FromPolicy,
    Loaded,
    Mark,
    Marked,
    Note,
    Ready,
    Tick,
    TrialCall,
)
from so101d.core.requests import next_seed
from so101d.core.supervisor.model import PartEnded, PolicyPart, PolicyReady
from so101d.daemon.camera_host import CameraHost
from so101d.daemon.control_host import ControlHost
from so101d.daemon.host import Context, Host
from so101d.daemon.processes import POLICY, Worker
from so101d.files.policy_date import policy_date
from so101d.monitoring.figures import Figures

log = logging.getLogger("so101d")

# A policy that is no longer asked does not see what has moved since.
_MARK_SECONDS = 2.0


class PolicyHost(Host):
    """The first process must pass its trial call. Later ones are replaced for ever, except in a replay."""

    awaits_ticks = True

    def __init__(
        self,
        context: Context,
        part: PolicyPart,
        control: ControlHost,
        cameras: Sequence[CameraHost],
        output: int,
        figures: Figures,
    ) -> None:
        self._context, self._part, self._control, self._cameras = context, part, control, cameras
        self._replays, self._seed = part.choice.episode is not None, part.choice.seed
        self._spec, self._figures = part.choice.spec, figures
        self.choice, self.date = part.choice, policy_date(part.choice.spec, part.choice.folder)
        self._proven = self._awaits_trial = False
        self._ready_at: float | None = None
        self._marks: tuple[Mark, ...] = ()
        self._marked_at = 0.0
        timeouts = context.config.settings.policy
        kind = POLICY._replace(start_seconds=timeouts.start_timeout_s, silence_seconds=timeouts.timeout_s)
        self._worker: Worker[FromPolicy] = Worker(kind, self._launch, FromPolicy, output)

    def watched(self) -> list[Any]:
        return [self._worker.channel]

    def on_tick(self, tick: Tick) -> None:
        use = tick.policy if tick.feed == self._part.feed else None
        if self._ready_at and tick.time > self._ready_at:
            if not use or not use.unanswered_seconds:
                self._worker.alive(tick.time)
            if use and use.seed not in (None, self._seed):
                self._seed = use.seed or 0
                if not self._replays:
                    log.info("The policy is reset, with seed %d.", self._seed)
        if self._awaits_trial:
            self._worker.alive(tick.time, self._worker.kind.start_seconds)
            if tick.state.positions and not any(camera.unready for camera in self._cameras):
                # Newer than the tick's, which may be from just before a camera's first frame.
                frames = tuple(camera.index.newest() for camera in self._cameras) or tick.frames
                self._awaits_trial = not self._worker.channel.send(TrialCall(tick.state.positions, frames))

    def poll(self, now: float) -> None:
        for message in self._worker.receive(now):
            if self._worker.running:
                self._handle(message, now)
        cause = self._worker.failure(now)
        if cause == "hangs":
            deed, key = (
                ("answered", "timeout_s") if self._ready_at else ("loaded and answered", "start_timeout_s")
            )
            seconds = getattr(self._context.config.settings.policy, key)
            text = f"The policy has not {deed} in {seconds:g} s. If it is that slow, raise `policy.{key}`."
            self._fail(Error(text), Condition.POLICY_HUNG)
        elif cause:
            self._fail(Error(f"The policy's process {cause}."))

    def status(self) -> dict[str, Any]:
        fresh = time.monotonic() - self._marked_at < _MARK_SECONDS
        return {"marks": [asdict(mark) for mark in self._marks]} if fresh else {}

    def close(self) -> None:
        self._worker.close()
        self._control.send(Forget(self._part.feed, absent=True))

    def _handle(self, message: FromPolicy, now: float) -> None:
        match message:
            case Note():
                self._context.narrator.say(message, limit=10 if message.level < logging.WARNING else 1)
            case Fetching():
                self._worker.alive(now, self._worker.kind.start_seconds)
                # A replacement must run the same model, even if the Hub has a newer one by then.
                self._spec = message.spec or self._spec
            case Loaded():
                self._awaits_trial = True
            case Ready():
                if not self._replays:
                    log.info("The policy is ready, with seed %d.", self._seed)
                self._figures.counts_hits |= message.counts_hits
                self._ready_at, self._proven, self.findings = now, True, ()
                self._worker.alive(now)
                self._control.send(Forget(self._part.feed, absent=False))
                self._context.report(PolicyReady(self._part.id, message.start))
            case Marked():
                self._marks, self._marked_at = message.marks, now
            case Finished():
                self._context.report(PartEnded(self._part))
            case Failed():
                self._worker.replace(now)
                self._fail(error_with(message.message, message.exit_status))

    def _fail(self, error: Error, condition: Condition = Condition.POLICY_CRASHED) -> None:
        self._seed, self._ready_at, self._awaits_trial = next_seed(self._seed), None, False
        self._control.send(Forget(self._part.feed, absent=True))
        # A new process would not know how far a replay had come.
        if self._proven and not self._replays:
            self.findings = (Finding(condition, detail=f"{error} Its process is being replaced."),)
        else:
            self._context.report(PartEnded(self._part, error))

    def _launch(self, main: int) -> tuple[PolicyLaunch, list[int]]:
        control, rings = self._control.ends[self._part.feed], self._context.rings
        choice = replace(self._part.choice, spec=self._spec, seed=self._seed)
        return PolicyLaunch(self._context.config, choice, main, control, rings), [control, *rings.values()]
