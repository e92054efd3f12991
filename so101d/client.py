"""Private, but for `so101d.Client`: commanding and watching a running daemon from Python."""

import dataclasses
import os
import select
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

from so101d.core.errors import Error, InputError
from so101d.core.joints import Units
from so101d.core.requests import PolicyChoice, RecordingOrder
from so101d.ipc.calling import Call, Subscription, call
from so101d.ipc.directory import owners

if TYPE_CHECKING:
    from so101d.core.policy import Observation

AnyPath = str | os.PathLike[str]
_RECORDING = RecordingOrder("-", "")


class Client:
    """The daemon that has the follower of `config`, or without one the only daemon on this machine.

    A command returns once it has taken effect, and raises `so101d.Error` if it cannot.
    """

    def __init__(self, config: AnyPath | None = None) -> None:
        self._port = None
        if config is not None:
            from so101d.files.config import load_settings

            try:
                self._port = load_settings(Path(config)).follower.port
            except InputError as error:
                raise InputError(f"{error}\nIf only one daemon runs, it can be reached without -c.") from None

    def status(self) -> dict[str, Any]:
        return cast(dict[str, Any], self._call("status"))

    def observations(self) -> Iterator["Observation"]:
        """Each time the newest, at most one a tick, until the daemon ends. `time` starts at 0."""
        from so101d.ipc.observing import Observer

        with closing(Subscription(self._address())) as feed:
            observer, first = Observer(feed.config.follower, feed.config.settings.units, feed.rings), None
            ending = feed.connection.fileno()
            while ending not in select.select([feed.ticks.fileno(), ending], [], [])[0]:
                for tick in feed.ticks.receive()[-1:]:
                    if tick.state.positions:
                        first = first or tick.time
                        seen = observer.observe(tick.state.positions, tick.frames)
                        yield dataclasses.replace(seen, time=tick.time - first)

    def teleop(self) -> None:
        self._call("teleop")

    def policy(self, spec: AnyPath, *, task: str = "", seed: int | None = None) -> None:
        self._call(PolicyChoice(os.fspath(spec), task, folder=str(Path.cwd())).seeded(seed))

    def replay(self, dataset: AnyPath, *, episode: int, units: Units | None = None) -> None:
        self._call(PolicyChoice(str(Path(dataset).absolute()), episode=episode, units=units))

    def record(
        self,
        dataset: AnyPath,
        *,
        task: str,
        episodes: int | None = None,
        episode_seconds: float = _RECORDING.episode_seconds,
        reset_seconds: float = _RECORDING.reset_seconds,
        codec: Literal["h264", "av1"] | None = None,
        units: Units | None = None,
    ) -> None:
        """Records the policy's trials if one is loaded, and otherwise teleoperation."""
        root = str(Path(dataset).absolute())
        self._call(RecordingOrder(root, task, episodes, episode_seconds, reset_seconds, codec, units))

    def hold(self) -> None:
        self._call("hold")

    def resume(self) -> None:
        self._call("resume")

    def park(self) -> None:
        """Returns as the arm sets off. The mode is `idle` once it has been released at rest."""
        self._call("park")

    def release(self) -> None:
        """Torque off at once: the arm drops."""
        self._call("release")

    def clear(self) -> None:
        self._call("clear")

    def takeover(self) -> None:
        self._call("takeover")

    def handback(self) -> None:
        self._call("handback")

    def next(self) -> None:
        self._call("next")

    def redo(self) -> None:
        self._call("redo")

    def success(self) -> None:
        self._call("success")

    def failure(self) -> None:
        self._call("failure")

    def end(self) -> None:
        """Ends the recording, and keeps the episode under way."""
        self._call("end")

    def _call(self, request: Call) -> Any:
        return call(self._address(), request)

    def _address(self) -> str:
        found = list(owners(self._port))
        if not found:
            where = f"has the arm on {self._port}" if self._port else "is running"
            raise Error(
                f"No daemon {where}. Start one with `so101d serve`; to reach the service, join its group."
            )
        if len(found) > 1 and self._port is None:
            listed = ", ".join(f"{each} on {each.port}" for each in found)
            raise InputError(f"Several daemons are running: {listed}. Name one by its configuration (-c).")
        return found[0].socket
