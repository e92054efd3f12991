"""The calibration files that LeRobot has left on this machine."""

import os
from collections.abc import Iterator
from pathlib import Path

from so101d.core.joints import Role

_KINDS: dict[Role, str] = {"follower": "robots", "leader": "teleoperators"}
# Up to LeRobot 0.4.2 the folders were named after the model.
_PREFIXES = ("so", "so101", "so100")


def lerobot_files() -> Iterator[tuple[Role, Path]]:
    """Each file with the role that its folder gives it, the present folders first."""
    environment = {
        key: Path(value).expanduser() for key, value in os.environ.items() if key.startswith("HF_")
    }
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    home = environment.get("HF_LEROBOT_HOME", environment.get("HF_HOME", cache / "huggingface") / "lerobot")
    base = environment.get("HF_LEROBOT_CALIBRATION", home / "calibration").absolute()
    for prefix in _PREFIXES:
        for role, kind in _KINDS.items():
            for path in sorted((base / kind / f"{prefix}_{role}").glob("*.json")):
                yield role, path
