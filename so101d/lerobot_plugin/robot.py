"""A LeRobot robot whose every action passes the daemon's limiter."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lerobot.robots import Robot, RobotConfig

from so101d.connection import Connection
from so101d.core.errors import Error
from so101d.files.config import load_settings

log = logging.getLogger("so101d")


@RobotConfig.register_subclass("so101d")
@dataclass(kw_only=True)
class So101dConfig(RobotConfig):  # type: ignore[misc]
    # The so101d configuration, which has the ports, the calibration, the cameras and the limits.
    config: Path = Path("so101d.yaml")


class So101d(Robot):  # type: ignore[misc]
    config_class = So101dConfig
    name = "so101d"

    def __init__(self, config: So101dConfig) -> None:
        self._client: Connection | None = None
        super().__init__(config)
        self.config, settings = config, load_settings(config.config)
        # A dataset carries this name. With LeRobot's own, it can be resumed and merged with LeRobot's.
        self.name = self.robot_type = "bi_so_follower" if settings.arms else "so_follower"
        self.cameras = dict(settings.cameras)
        self._keys = [f"{joint}.pos" for joint in settings.rig.joints]

    @property
    def action_features(self) -> dict[str, type]:
        return dict.fromkeys(self._keys, float)

    @property
    def observation_features(self) -> dict[str, Any]:
        """LeRobot asks before it connects, and only a running camera tells its size."""
        self.connect()
        seen = self.get_observation()
        return self.action_features | {name: seen[name].shape for name in self.cameras}

    @property
    def is_connected(self) -> bool:
        return self._client is not None

    @property
    def is_calibrated(self) -> bool:
        """The daemon uses no arm that does not match its calibration."""
        return True

    def connect(self, calibrate: bool = True) -> None:
        if self._client is None:
            self._client = Connection(self.config.config, leaders=False)
            if any(arm.leader for arm in self._client._watch().config.arms):
                log.warning(
                    "The daemon that was running already reads the leader, so LeRobot cannot. If LeRobot "
                    "needs the leader, stop that daemon first."
                )

    def calibrate(self) -> None:
        raise Error(f"so101d keeps its own calibration. Run `so101d calibrate -c {self.config.config}`.")

    def configure(self) -> None:
        """The daemon sets up the servos."""

    def get_observation(self) -> dict[str, Any]:
        seen = self._connected()._watch().whole(list(self.cameras))
        return {**dict(zip(self._keys, seen.state.tolist(), strict=True)), **seen.images}

    def send_action(self, action: dict[str, Any]) -> dict[str, Any]:
        targets = {key: value for key, value in action.items() if key.endswith(".pos")}
        self._connected().send(targets or action)
        return targets

    def disconnect(self) -> None:
        client, self._client = self._client, None
        if client:
            client.close()

    def _connected(self) -> Connection:
        if self._client is None:
            raise Error("The robot is not connected. Call `connect` first.")
        return self._client
