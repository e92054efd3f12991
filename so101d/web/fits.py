"""The dashboard's fits: one at a time, in a process of its own, from a dataset to a file beside it."""

import subprocess
from itertools import count
from os.path import lexists
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict, replace

from so101d.core.errors import Error, InputError
from so101d.core.joints import Units
from so101d.core.settings import WebSettings
from so101d.ipc.channel import Channel, socket_pair
from so101d.ipc.child import kill, spawn
from so101d.web.choices import FITTED, dataset_path

# Only our own kinds, so that no request can make a package's code run.
KINDS = {
    "nearest": "Repeats the demonstration that is closest to the arm's pose. It uses no camera.",
    "vision": "Finds the object with a fixed camera, and adapts a demonstration to its position.",
    "keypoints": "Recommended for pick and place. It needs the `keypoints` extra, and downloads 47 MB once.",
    "mlp": "A small neural network on the joint values. It uses no camera.",
}
_NICE = 5


class FitWish(Struct, frozen=True, forbid_unknown_fields=True):
    dataset: str
    kind: str
    units: Units | None = None


class FitLaunch(Struct, frozen=True):
    wish: FitWish
    dataset: str
    out: str
    web: int


class FitNews(Struct, frozen=True):
    """`share` is how much of this `stage` is done, if that is known."""

    state: Literal["running", "done", "failed", "cancelled"] = "running"
    stage: str = "Starting"
    share: float | None = None
    lines: tuple[str, ...] = ()


class Fits:
    """All of it runs in the event loop's thread, since a child dies with the thread that started it."""

    def __init__(self, web: WebSettings) -> None:
        self._web, self._ends = web, socket_pair()
        self.channel: Channel[FitNews] = Channel(self._ends[0], FitNews)
        self._process: subprocess.Popen[bytes] | None = None
        self._facts: dict[str, str] = {}
        self._news = FitNews()

    def start(self, wish: FitWish, status: dict[str, Any]) -> None:
        dataset = dataset_path(wish.dataset, self._web)
        if wish.kind not in KINDS:
            raise InputError(f"The dashboard fits only these kinds: {', '.join(KINDS)}.")
        if not (dataset / "meta").is_dir():
            raise InputError(f"There is no dataset {wish.dataset}. Record demonstrations first.")
        written = status["recording"] or (status["episodes_being_saved"] and status["last_recording"])
        if written and Path(written["dataset"]) == dataset:
            raise Error(f"{wish.dataset} is still being recorded or saved. Fit it when that has ended.")
        self.poll()
        if self._process:
            raise Error("A fit is already running. Wait for it, or cancel it.")
        # A new name each time, so that trials which were recorded still name the policy that drove.
        names = (dataset.with_name(f"{dataset.name}-{wish.kind}-{number}{FITTED}") for number in count(1))
        out, end = next(name for name in names if not lexists(name)), self._ends[1].fileno()
        policy = f"{wish.dataset.rpartition('/')[0]}/{out.name}"
        self._facts, self._news = {"dataset": wish.dataset, "kind": wish.kind, "policy": policy}, FitNews()
        self._process = spawn(
            "so101d.web.fit_process", FitLaunch(wish, str(dataset), str(out), end), [end], _NICE
        )

    def cancel(self) -> None:
        self.poll()
        if self._process:
            kill(self._process)
            self._process, self._news = None, replace(self._news, state="cancelled")

    def poll(self) -> None:
        ended = self._process and self._process.poll() is not None
        news = self.channel.receive()
        if not self._process:
            return
        self._news = news[-1] if news else self._news
        if ended and self._news.state == "running":
            text = "The fit's process ended early. It may have run out of memory; see the daemon's log."
            self._news = replace(self._news, state="failed", lines=(text,))
        if self._news.state != "running":
            kill(self._process)
            self._process = None

    def describe(self) -> dict[str, Any] | None:
        return self._facts | asdict(self._news) if self._facts else None
