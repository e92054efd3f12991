"""The table of commands. `so101d ctl`, `so101d.Client` and the HTTP API are all made from these methods.

A docstring's first line is the command's help. What a command does is its rule in `core/supervisor/plans.py`.
"""

import inspect
import os
from pathlib import Path
from typing import Any, Literal

from so101d.core.errors import InputError
from so101d.core.joints import Units
from so101d.core.poses import number, plain

AnyPath = str | os.PathLike[str]


class Commands:
    def _send(self, command: str, options: dict[str, Any] | None = None) -> None:
        raise NotImplementedError

    def _folder(self, dataset: AnyPath) -> str:
        return str(Path(dataset).absolute())

    def hold(self) -> None:
        """Stop moving, with torque on."""
        self._send("hold")

    def resume(self) -> None:
        """Continue, starting slowly. This also clears a fault."""
        self._send("resume")

    def park(self) -> None:
        """Move slowly to rest, then turn torque off.

        It returns as the arm starts to move. The mode is `idle` once it has been released at rest.
        """
        self._send("park")

    def release(self) -> None:
        """Turn torque off at once: the arm drops."""
        self._send("release")

    def clear(self) -> None:
        """Clear a fault, and hold."""
        self._send("clear")

    def teleop(self) -> None:
        """Follow the leader."""
        self._send("teleop")

    def policy(
        self,
        spec: AnyPath,
        *,
        task: str = "",
        seed: int | None = None,
        speed: float = 1.0,
        dry_run: bool = False,
        paused: bool = False,
    ) -> None:
        """Run a policy.

        With `paused` it is only loaded, and the arm holds until `resume` or `record`.
        """
        if not isinstance(spec, str | os.PathLike):
            raise InputError(
                f"A policy runs in a process of its own, so it cannot be a {type(spec).__name__}. Put it in "
                'a file and give "file.py:name", or call it yourself: arm.send(policy(arm.observe())).'
            )
        fields = {"spec": os.fspath(spec), "task": task, "speed": speed, "dry_run": dry_run, "paused": paused}
        seeded = {} if seed is None else {"seed": seed}
        self._send("policy", {**fields, **seeded, "folder": str(Path.cwd())})

    def replay(
        self, dataset: AnyPath, *, episode: int, units: Units | None = None, speed: float = 1.0
    ) -> None:
        """Play an episode."""
        fields = {"spec": os.fspath(dataset), "episode": episode, "units": units, "speed": speed}
        if Path(dataset).exists():
            self._send("replay", fields | {"spec": str(Path(dataset).absolute())})
        else:
            # It may be a Hub ID.
            self._send("replay", fields | {"folder": str(Path.cwd())})

    def takeover(self) -> None:
        """Follow the leader instead of the policy."""
        self._send("takeover")

    def handback(self) -> None:
        """Let the policy continue."""
        self._send("handback")

    def record(
        self,
        dataset: AnyPath,
        *,
        task: str,
        episodes: int | None = None,
        episode_seconds: float = 60,
        reset_seconds: float = 10,
        codec: Literal["h264", "av1"] | None = None,
        units: Units | None = None,
        driver: Literal["teleop", "jog"] | None = None,
    ) -> None:
        """Record the policy's trials if one is loaded, or else the script or the leader."""
        fields = {"dataset": self._folder(dataset), "task": task, "codec": codec, "units": units}
        timers = {"episodes": episodes, "episode_seconds": episode_seconds, "reset_seconds": reset_seconds}
        self._send("record", fields | timers | {"driver": driver})

    def next(self) -> None:
        """End this episode, or this reset."""
        self._send("next")

    def redo(self) -> None:
        """Discard the episode, and record it again."""
        self._send("redo")

    def success(self) -> None:
        """Mark the episode as a success."""
        self._send("success")

    def failure(self) -> None:
        """Mark the episode as a failure."""
        self._send("failure")

    def end(self) -> None:
        """End the recording, and keep the episode under way."""
        self._send("end")

    def script(self) -> None:
        """Follow what scripts send."""
        self._send("script")

    def jog(self) -> None:
        """Follow the dashboard's jog buttons."""
        self._send("jog")

    def move_to(self, pose: object, *, seconds: float | None = None) -> None:
        """Move smoothly to all the joints' values, or to a dict of some, and return on arrival."""
        self._send("move_to", {"pose": plain(pose), **_numbers(seconds=seconds)})

    def move_tip(
        self,
        x: float,
        y: float,
        z: float,
        *,
        pitch: float | None = None,
        roll: float | None = None,
        gripper: float | None = None,
        arm: str | None = None,
        seconds: float | None = None,
    ) -> None:
        """Move the tip in a straight line, and return on arrival.

        The values are those of `so101d.end_effector`: millimetres, degrees, and the gripper in percent.
        """
        given = _numbers(x=x, y=y, z=z, pitch=pitch, roll=roll, gripper=gripper, seconds=seconds)
        self._send("move_tip", {**given, "arm": arm})

    def send(self, targets: object) -> None:
        """Give the next tick's pose, or a chunk with a pose for each tick. It returns at once."""
        self._send("send", {"targets": plain(targets)})


def _numbers(**given: object) -> dict[str, float]:
    return {name: number(plain(value), name) for name, value in given.items() if value is not None}


ALIASES = {"stop": "hold"}
# For scripts and HTTP only: `ctl` does not have them.
MOTIONS = ("move_to", "move_tip", "send")
# Each command's parameters, by name.
COMMANDS = {
    name: dict(list(inspect.signature(method).parameters.items())[1:])
    for name, method in vars(Commands).items()
    if not name.startswith("_")
}
