"""The emulated rig: two arms, two cameras, and the files that describe them, in one folder."""

import os
import select
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec
import yaml

from so101d.core.calibration import Calibration
from so101d.core.joints import Role
from so101d.files.calibration_file import save_calibration
from so101d.files.disk import write_atomically
from so101d.files.profile import ArmProfile
from so101d.ipc.channel import Channel, socket_pair
from so101d.ipc.child import kill_and_wait, spawn
from so101d.ipc.realtime import take_priority
from so101d.sim import arms
from so101d.sim.chain import Chain
from so101d.sim.hand import Hand
from so101d.sim.likeness import build_like, imitate
from so101d.sim.script import PickAndPlace
from so101d.sim.wire import PRIORITY, Wire

CAMERAS = ("up", "side")
CAMERA_SIZE = (640, 480)
CAMERA_FPS = 30
CONFIG_NAME = "so101d.yaml"
_PAINTER_START_SECONDS = 60


class Scene(msgspec.Struct):
    degrees: tuple[float, ...]
    stalled: frozenset[str]
    # The whole state of the physics, in a rig that has it.
    qpos: list[float] | None = None


class PainterLaunch(msgspec.Struct):
    channel: int
    pipes: dict[str, str]
    scene: Scene


class Rig:
    """`build` is the follower's. An arm in `measured` is like that one instead. `new` rules out `physics`."""

    def __init__(
        self,
        folder: Path,
        cameras: Sequence[str] = CAMERAS,
        follower: Calibration = arms.FOLLOWER,
        leader: Calibration = arms.LEADER,
        physics: bool = False,
        build: arms.Build = arms.TWELVE_VOLT,
        measured: Mapping[Role, ArmProfile] = {},
        new: bool = False,
    ) -> None:
        self.folder = folder.absolute()
        self.config = self.folder / CONFIG_NAME
        self.calibration, self.leader_calibration = follower, leader
        self.cameras = {name: self.folder / f"{name}.mjpeg" for name in cameras}
        self.hands: dict[Role, Hand] = {}
        self.stalled_cameras: set[str] = set()
        self._closed = threading.Event()
        self._cleanup = ExitStack()
        builds: dict[Role, arms.Build] = {"follower": build, "leader": arms.LEADER_BUILD}
        builds |= {role: build_like(arm) for role, arm in measured.items()}
        tabletop = None
        if physics:
            from so101d.sim.physics.tabletop import Tabletop

            tabletop = Tabletop(follower, time.monotonic(), builds["follower"])
        self._tabletop, now = tabletop, time.monotonic()

        def chain(role: Role, calibration: Calibration) -> Chain:
            return Chain(arms.assemble(calibration, role, builds[role]), now, build=builds[role])

        chains: dict[Role, Chain] = {
            "follower": tabletop or chain("follower", follower),
            "leader": chain("leader", leader),
        }
        for role, arm in measured.items():
            imitate(chains[role], arm)
        self.folder.mkdir(parents=True, exist_ok=True)
        if new:
            hand = Hand(chains["follower"], follower)
            self.hands = {"follower": hand, "leader": Hand(chains["leader"], leader, hand)}
            for role in chains:
                (self.folder / f"{role}.json").unlink(missing_ok=True)
        else:
            motion = (lambda _: tabletop.hand) if tabletop else PickAndPlace()
            chains["leader"].script = lambda moment: leader.to_counts(motion(moment - now), "degrees")
            save_calibration(self.folder / "follower.json", follower)
            save_calibration(self.folder / "leader.json", leader)
        self.follower, self.leader = (Wire(chains[role], self.folder / role) for role in chains)
        self._cleanup.callback(self.follower.close)
        self._cleanup.callback(self.leader.close)
        if cameras:
            self._start_cameras()
        write_atomically(self.config, self._configuration().encode())

    def __enter__(self) -> "Rig":
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._cleanup.close()

    def degrees(self) -> tuple[float, ...]:
        """Where the follower really is."""
        return self.calibration.to_values((servo.position for servo in self.follower.chain.servos), "degrees")

    def plug_camera(self, name: str) -> None:
        self.unplug_camera(name)
        os.mkfifo(self.cameras[name])

    def unplug_camera(self, name: str) -> None:
        self.cameras[name].unlink(missing_ok=True)

    def _start_cameras(self) -> None:
        for name in self.cameras:
            self.plug_camera(name)
            self._cleanup.callback(self.unplug_camera, name)
        ours, theirs = map(self._cleanup.enter_context, socket_pair())
        pipes = {name: str(pipe) for name, pipe in self.cameras.items()}
        launch = PainterLaunch(theirs.fileno(), pipes, self._scene())
        self._cleanup.callback(kill_and_wait, spawn("so101d.sim.painter", launch, [launch.channel], nice=5))
        if self._tabletop:
            # OpenGL can take longer to start than the daemon gives a camera. The painter answers once it has.
            select.select([ours], [], [], _PAINTER_START_SECONDS)
        thread = threading.Thread(target=self._send_scenes, args=(Channel(ours, Scene),), daemon=True)
        thread.start()
        self._cleanup.callback(thread.join)

    def _send_scenes(self, channel: Channel[Scene]) -> None:
        # Put aside while it holds the GIL, it would hold up the servos' replies.
        take_priority(PRIORITY)
        while not self._closed.wait(1 / CAMERA_FPS):
            channel.send(self._scene())
            while self._tabletop and self._tabletop.news:
                with suppress(OSError):
                    print(self._tabletop.news.popleft(), file=sys.stderr)

    def _scene(self) -> Scene:
        qpos = self._tabletop.qpos if self._tabletop else None
        return Scene(self.degrees(), frozenset(self.stalled_cameras), qpos)

    def _configuration(self) -> str:
        width, height = CAMERA_SIZE
        document = {
            "rate_hz": 30,
            "units": "degrees",
            "follower": {"port": str(self.follower.port), "calibration": str(self.folder / "follower.json")},
            "leader": {"port": str(self.leader.port), "calibration": str(self.folder / "leader.json")},
            "cameras": {
                name: {"source": str(pipe), "width": width, "height": height}
                for name, pipe in self.cameras.items()
            },
        }
        return yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=1000)
