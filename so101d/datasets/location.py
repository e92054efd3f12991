"""From what a user typed for a dataset, a path or a Hub ID, to its folder."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from so101d.core.errors import InputError
from so101d.datasets import layout
from so101d.files import hub


def dataset_path(text: str, **options: Any) -> Path:
    """For reading. `options` are for the download."""
    name = hub.hub_name(text)
    if not name or os.path.lexists(layout.beside(Path(text), "old")):
        return Path(text)
    return lerobot_copy(name) or hub.download(name, "dataset", **options) / name.inner


def lerobot_copy(name: hub.HubName) -> Path | None:
    """The dataset as LeRobot recorded or downloaded it on this machine."""
    return hub.lerobot_folder(name) or _lerobot_download(name)


def _lerobot_download(name: hub.HubName) -> Path | None:
    """LeRobot keeps a cache of its own, by version tag, and may have fetched only some episodes."""
    cache = hub.lerobot_home() / "hub" / f"datasets--{name.repo.replace('/', '--')}"
    for revision in [name.revision] if name.revision else [*layout.VERSIONS, "main"]:
        with suppress(OSError, ValueError, InputError):
            root = cache / "snapshots" / (cache / "refs" / revision).read_text().strip() / name.inner
            if not missing_file(root):
                return root
    return None


def missing_file(root: Path) -> Path | None:
    entries = layout.list_entries(root, layout.read_info(root))
    files = (file for each in entries for file in (each.data, *(clip.file for clip in each.clips.values())))
    return next((file for file in files if not file.exists()), None)
