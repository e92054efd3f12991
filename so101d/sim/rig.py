"""The emulated rig: one or two followers with leaders, two cameras, and their files, in one folder."""

import os
import select
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
import yaml

from so101d.core.calibration import Calibration
from so101d.core.joints import Role
from so101d.core.rig import qualified
from so101d.files.calibration_file import file_name, save_calibration
from so101d.files.disk import write_atomically
from so101d.files.profile import ArmProfile
from so101d.ipc.channel import Channel, socket_pair
from so101d.ipc.child import kill_and_wait, spawn
from so101d.ipc.realtime import take_priority
from so101d.sim import arms
from so101d.sim.chain import Chain
from so101d.sim.hand import Hand
from so101d.sim.likeness import build_like, imitate
from so101d.sim.script import motion_of
from so101d.sim.table import TableHand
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


@dataclass
class Station:
    """One follower and its leader, with their true calibrations."""

    follower: Wire
    leader: Wire
    calibration: Calibration
    leader_calibration: Calibration

    def degrees(self) -> tuple[float, ...]:
        return self.calibration.to_values((servo.position for servo in self.follower.chain.servos), "degrees")


class Rig:
    """`build` is each follower's. An arm in `measured` is like that one instead.

    `new` and `pair` each rule out `physics`. In a pair, `follower`, `leader` and `measured` are the left's.
    `wires` and `hands` are by the names of the ports, such as `leader` or `right_leader`.
    """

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
        pair: bool = False,
        right_follower: Calibration = arms.RIGHT_FOLLOWER,
        right_leader: Calibration = arms.RIGHT_LEADER,
        right_measured: Mapping[Role, ArmProfile] = {},
    ) -> None:
        self.folder = folder.absolute()
        self.config = self.folder / CONFIG_NAME
        self.calibration, self.leader_calibration = follower, leader
        self.cameras = {name: self.folder / f"{name}.mjpeg" for name in cameras}
        self.stations: dict[str, Station] = {}
        self.wires: dict[str, Wire] = {}
        self.hands: dict[str, Hand] = {}
        self.stalled_cameras: set[str] = set()
        self._closed = threading.Event()
        self._cleanup = ExitStack()
        self._kit: dict[Role, arms.Build] = {"follower": build, "leader": arms.LEADER_BUILD}
        tabletop = None
        if physics:
            from so101d.sim.physics.tabletop import Tabletop

            tabletop = Tabletop(follower, time.monotonic(), self._builds(measured)["follower"])
        self._tabletop, self._start = tabletop, time.monotonic()
        self.folder.mkdir(parents=True, exist_ok=True)
        first = self._add_station("left" if pair else "", follower, leader, measured, new)
        self.follower, self.leader = first.follower, first.leader
        if pair:
            self._add_station("right", right_follower, right_leader, right_measured, new)
        # The order in which `init` asks for them.
        asked = sorted(self.hands, key=lambda name: name.endswith("follower"))
        for at, name in enumerate(asked):
            self.hands[name].waits_for = [self.hands[each] for each in asked[:at]]
        if cameras:
            self._start_cameras()
        write_atomically(self.config, self._configuration().encode())

    def __enter__(self) -> "Rig":
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._cleanup.close()

    def degrees(self) -> tuple[float, ...]:
        """Where each follower really is."""
        return tuple(value for station in self.stations.values() for value in station.degrees())

    def plug_camera(self, name: str) -> None:
        self.unplug_camera(name)
        os.mkfifo(self.cameras[name])

    def unplug_camera(self, name: str) -> None:
        self.cameras[name].unlink(missing_ok=True)

    def _builds(self, measured: Mapping[Role, ArmProfile]) -> dict[Role, arms.Build]:
        return self._kit | {role: build_like(arm) for role, arm in measured.items()}

    def _add_station(
        self,
        side: str,
        follower: Calibration,
        leader: Calibration,
        measured: Mapping[Role, ArmProfile],
        new: bool,
    ) -> Station:
        tabletop, start = self._tabletop, self._start

        def chain(role: Role, calibration: Calibration) -> Chain:
            build = self._builds(measured)[role]
            return Chain(arms.assemble(calibration, role, build), start, build=build)

        chains: dict[Role, Chain] = {
            "follower": tabletop or chain("follower", follower),
            "leader": chain("leader", leader),
        }
        for role, arm in measured.items():
            imitate(chains[role], arm)
        chains["follower"].before_answer = TableHand(chains["follower"].servos, follower).hear
        if new:
            hand = self.hands[qualified(side, "follower")] = Hand(chains["follower"], follower)
            self.hands[qualified(side, "leader")] = Hand(chains["leader"], leader, hand, side)
            for role in chains:
                self._calibration_file(side, role).unlink(missing_ok=True)
        else:
            motion = (lambda _: tabletop.hand) if tabletop else motion_of(side)
            chains["leader"].script = lambda moment: leader.to_counts(motion(moment - start), "degrees")
            save_calibration(self._calibration_file(side, "follower"), follower)
            save_calibration(self._calibration_file(side, "leader"), leader)
        wires = {role: Wire(chains[role], self.folder / qualified(side, role)) for role in chains}
        for wire in wires.values():
            self.wires[wire.port.name] = wire
            self._cleanup.callback(wire.close)
        self.stations[side] = Station(wires["follower"], wires["leader"], follower, leader)
        return self.stations[side]

    def _calibration_file(self, side: str, role: Role) -> Path:
        return self.folder / file_name(role, side)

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
        stations: dict[str, dict[str, dict[str, str]]] = {
            side: {
                role: {
                    "port": str(self.wires[qualified(side, role)].port),
                    "calibration": str(self._calibration_file(side, role)),
                }
                for role in self._kit
            }
            for side in self.stations
        }
        document: dict[str, object] = {
            "rate_hz": 30,
            "units": "degrees",
            **(stations.get("") or {"arms": stations}),
            "cameras": {
                name: {"source": str(pipe), "width": width, "height": height}
                for name, pipe in self.cameras.items()
            },
        }
        return yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=1000)
