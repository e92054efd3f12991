"""`/metrics`. Counters and gauges come from the daemon's status, and histograms from its ticks."""

from collections.abc import Callable, Iterator
from typing import Any

from prometheus_client import CollectorRegistry, Histogram, disable_created_metrics, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from so101d.core.conditions import Condition
from so101d.core.launch import Config
from so101d.core.messages import Tick
from so101d.core.state import Mode, Source
from so101d.ipc.commands import COMMANDS
from so101d.monitoring.figures import STAGES
from so101d.monitoring.status import frame_ages

Status = dict[str, Any]

_SHORT = (0.0001, 0.00025, 0.0005, 0.001, 0.002, 0.004, 0.008, 0.016, 0.025, 0.05, 0.1, 0.5)
_LONG = (0.001, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5)
_COUNTERS = {
    "ticks": "Ticks with the arm connected.",
    "overruns": "Ticks that ended after their deadline.",
    "skipped_slots": "Slots that had no tick.",
    "policy_misses": "Ticks for which the policy had no target.",
    "stale_readings": "Joint readings that did not come within their tick.",
    "limited_ticks": "Ticks in which the limiter changed a target.",
}


class Metrics:
    def __init__(self, config: Config, status: Callable[[], Status]) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._cameras = list(config.settings.cameras)
        self._registry = CollectorRegistry()
        self._registry.register(_FromStatus(status))
        # With the period as an edge, the share of ticks in time can be read off exactly.
        ticks = sorted({*_SHORT, round(1 / config.settings.rate_hz, 6)})
        self._tick = self._histogram("tick", "From the start of a slot to the end of its tick.", ticks)
        self._stage = self._histogram("stage", "Time in each stage of a tick.", _SHORT, "stage")
        self._policy = self._histogram("policy", "Time that the policy took to answer.", _LONG)
        self._frame = self._histogram("frame_age", "Age of a frame when a tick used it.", _LONG, "camera")

    def add(self, tick: Tick) -> None:
        if tick.state.mode == Mode.DISCONNECTED:
            return
        self._tick.observe(tick.stages.total)
        for stage in STAGES:
            self._stage.labels(stage).observe(getattr(tick.stages, stage))
        if tick.policy and tick.policy.seconds is not None:
            self._policy.observe(tick.policy.seconds)
        for camera, age in zip(self._cameras, frame_ages(tick), strict=True):
            if age is not None:
                self._frame.labels(camera).observe(max(age, 0))

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def _histogram(self, name: str, about: str, buckets: Any, *labels: str) -> Histogram:
        return Histogram(f"so101d_{name}_seconds", about, labels, registry=self._registry, buckets=buckets)


class _FromStatus(Collector):
    def __init__(self, status: Callable[[], Status]) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status()
        for name, about in _COUNTERS.items():
            yield CounterMetricFamily(f"so101d_{name}", about, status[name])
        yield from _state(status)
        yield from _devices(status)
        yield _gauge("recording", "1 while a recording is under way.", status["recording"] is not None)
        if status["recording"] and status["recording"]["phase"] != "starting":
            free = status["recording"]["free_bytes"]
            yield _gauge("recording_free_bytes", "Free space for the dataset being recorded.", free)


def _state(status: Status) -> Iterator[Metric]:
    present = {each["condition"] for each in [*status["findings"], status["fault"]] if each}
    yield _gauges("mode", "1 for the present mode.", "mode", {each: each == status["mode"] for each in Mode})
    yield _gauges(
        "condition", "1 for what is wrong now.", "condition", {each: each in present for each in Condition}
    )
    drivers = {each: each == status["driver"] for each in (*Source, "replay")}
    yield _gauges("driver", "1 for what drives the arm now.", "driver", drivers)
    cause = status["stopped_by"] and status["stopped_by"]["cause"]
    yield _gauges("stopped_by", "1 for what has stopped the arm.", "cause", {cause: 1} if cause else {})
    accepted = {each: each in status["accepts"] for each in COMMANDS}
    yield _gauges("command_accepted", "1 for each command that would be accepted now.", "command", accepted)
    yield _gauge("waiting", "1 while the arm waits for something.", status["waiting_for"] is not None)
    yield _gauge("dry_run", "1 during a dry run.", status["dry_run"])
    yield _gauge("period_seconds", "The time that a tick may take.", 1 / status["target_rate_hz"])
    yield _gauge("realtime", "1 if the control process has real-time priority.", status["realtime"])
    yield _gauge("locked_memory", "1 if the control process has locked its memory.", status["locked_memory"])


def _devices(status: Status) -> Iterator[Metric]:
    def by_joint(key: str, scale: float = 1) -> dict[str, float]:
        return {name: each[key] * scale for name, each in status["joints"].items() if each[key] is not None}

    yield _gauges("servo_temperature_celsius", "Each servo's temperature.", "joint", by_joint("celsius"))
    yield _gauges("servo_supply_volts", "Each servo's supply.", "joint", by_joint("volts"))
    yield _gauges("servo_load_ratio", "Each servo's drive duty.", "joint", by_joint("load_percent", 0.01))
    errors = CounterMetricFamily("so101d_bus_errors", "Replies that failed.", labels=["joint", "kind"])
    for kind in ("lost", "corrupt"):
        for joint, count in by_joint(f"{kind}_replies").items():
            errors.add_metric([joint, kind], count)
    yield errors
    live = {name: each["live"] for name, each in status["cameras"].items()}
    yield _gauges("camera_up", "1 if the camera delivers frames.", "camera", live)


def _gauge(name: str, about: str, value: float) -> Metric:
    return GaugeMetricFamily(f"so101d_{name}", about, value)


def _gauges(name: str, about: str, label: str, values: dict[str, Any]) -> Metric:
    family = GaugeMetricFamily(f"so101d_{name}", about, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
