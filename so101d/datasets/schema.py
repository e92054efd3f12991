"""What a recording looks like to LeRobot, and whether it may join an existing dataset."""

import os
import tempfile
from pathlib import Path
from typing import Any, cast, get_args

import msgspec
import numpy as np

from so101d.core.errors import InputError
from so101d.core.joints import COUNTS_PER_DEGREE, Units
from so101d.core.rig import ONE_ARM, Rig
from so101d.datasets import file_io, layout, sidecar, stats
from so101d.datasets.episodes import Episode, beyond_percent, check_values, dataset_units, read_episodes
from so101d.datasets.journal import WORK_FOLDER, Codec, Setup, journals, read_setup
from so101d.datasets.layout import CAMERA_PREFIX, INFO, SIDECAR, Info, read_info, stored_units
from so101d.datasets.video import PIXEL_FORMAT, SMALLEST_SIDE, video_info

_ELSEWHERE = "or record to a new folder."


def new_info(setup: Setup) -> dict[str, Any]:
    names = [f"{joint}.pos" for joint in setup.rig.joints]
    joints = {"dtype": "float32", "shape": [len(names)], "names": names}
    features: dict[str, Any] = {"action": joints, "observation.state": joints}
    for camera, (width, height) in setup.cameras.items():
        features[CAMERA_PREFIX + camera] = {
            "dtype": "video",
            "shape": [height, width, 3],
            "names": ["height", "width", "channels"],
            "info": video_info(setup.codec, (width, height), setup.fps),
        }
    for name in ("timestamp", "frame_index", "episode_index", "index", "task_index"):
        features[name] = {"dtype": "float32" if name == "timestamp" else "int64", "shape": [1], "names": None}
    return {
        "codebase_version": "v3.0",
        "fps": setup.fps,
        "features": features,
        "total_episodes": 0,
        "total_frames": 0,
        "total_tasks": 0,
        "chunks_size": 1000,
        "data_files_size_in_mb": 100,
        "video_files_size_in_mb": 200,
        "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
        if setup.cameras
        else None,
        "robot_type": "so_follower" if setup.rig == ONE_ARM else "bi_so_follower",
        "splits": {},
    }


def admit(root: Path, setup: Setup, codec: Codec | None, units: Units | None) -> Codec:
    """Refuses a recording that cannot go to `root`, and otherwise gives the codec that it must use.

    `codec` and `units` are what the user said: the codec wanted, and the units of another program's dataset.
    """
    check_nothing_in_the_way(root)
    _check_writable(root)
    for unsaved in filter(None, map(read_setup, journals(root))):
        info = msgspec.convert(new_info(unsaved), Info)
        check_match(root, info, setup)
        _require_units(root, unsaved.units, setup.units)
        codec = existing_codec(root, info, codec)
    if (root / INFO).exists():
        info = read_info(root)
        check_match(root, info, setup)
        check_whole(root, info)
        if info.total_episodes:
            layout.read_tasks(root, info)
        if (root / layout.STATS).exists():
            stats.read_for_pooling(root / layout.STATS)
        _check_units(root, info, setup, units)
        codec = existing_codec(root, info, codec)
    elif any(not path.name.startswith((".", "lost+found")) for path in root.iterdir()):
        raise InputError(f"{root} holds other files and no {INFO}. Give a dataset, {_ELSEWHERE}")
    codec = codec or "h264"
    for camera, (width, height) in setup.cameras.items():
        if width % 2 or height % 2 or min(width, height) < SMALLEST_SIDE[codec]:
            raise InputError(
                f"Camera {camera} gives {width}x{height}, but {codec} needs even sides of at least "
                f"{SMALLEST_SIDE[codec]}. Set its `width` and `height`."
            )
    return codec


def check_nothing_in_the_way(root: Path) -> None:
    """The next episode takes its number from info.json. If that is lost or old, it would replace another."""
    if not layout.is_started(root):
        return
    episode = read_info(root).total_episodes
    for file in (sidecar.notes_file(root, episode), sidecar.rows_file(root, episode)):
        if os.path.lexists(file):
            raise InputError(
                f"{file} belongs to an episode that {INFO} does not count, and the next would overwrite it. "
                "Restore meta/ from a copy, or move that file away if its episode is gone."
            )


def _check_writable(root: Path) -> None:
    tops = [root / name for name in (WORK_FOLDER, "meta", "data", "videos") if os.path.lexists(root / name)]
    below = [path for top in tops for depth in ("*/", "*/*/") for path in top.glob(depth)]
    for folder in (root, *tops, *below):
        try:
            tempfile.TemporaryFile(dir=folder, prefix=".").close()
        except OSError as error:
            raise InputError(
                f"Cannot record to {folder}: {error.strerror}. Make it a folder that you may write to, "
                f"{_ELSEWHERE}"
            ) from None


def check_match(root: Path, info: Info, setup: Setup) -> None:
    """The checks whose cost does not grow with the dataset."""
    require_v3(root, info)
    if info.fps != setup.fps:
        raise InputError(
            f"{root} was recorded at {info.fps:g} Hz, not {setup.fps}. "
            f"Set `rate_hz: {info.fps:g}`, {_ELSEWHERE}"
        )
    cameras = {name: tuple(feature.shape[1::-1]) for name, feature in info.cameras.items()}
    if cameras != setup.cameras:
        raise InputError(
            f"{root} has the cameras: {_describe_cameras(cameras)}. The configuration has: "
            f"{_describe_cameras(setup.cameras)}. Make `cameras` match, {_ELSEWHERE}"
        )
    ours = new_info(setup)["features"]
    theirs = {key: feature.names for key, feature in info.features.items()}
    different = sorted(theirs.keys() ^ ours.keys())
    different += [key for key in ("action", "observation.state") if theirs.get(key) != ours[key]["names"]]
    if different:
        raise InputError(
            f"{root} differs from a recording of {setup.rig.in_words} in the features "
            f"{', '.join(different)}. Record to a new folder."
        )
    _require_units(root, stored_units(root) or setup.units, setup.units)


def require_v3(root: Path, info: Info) -> None:
    if info.codebase_version != "v3.0":
        raise InputError(
            f"{root} is in format {info.codebase_version}, which so101d reads but does not change. "
            f"Convert it with `so101d dataset convert {root} --out NEW`."
        )


def check_whole(root: Path, info: Info) -> None:
    """LeRobot finds rows by position, so after a gap every new row would get another's picture."""
    entries = layout.list_entries(root, info)
    rows = sum(map(file_io.count_rows, layout.data_files(root)))
    numbered = [entry.index for entry in entries] == list(range(info.total_episodes))
    if not (numbered and rows == info.total_frames == sum(entry.length for entry in entries)):
        raise InputError(
            f"{root} should hold {info.total_episodes} episodes and {info.total_frames} rows, but lists "
            f"{len(entries)} and holds {rows}. `so101d dataset check` says what is wrong."
        )


def _describe_cameras(cameras: dict[str, Any]) -> str:
    return ", ".join(f"{name} {'x'.join(map(str, size))}" for name, size in cameras.items()) or "none"


def existing_codec(root: Path, info: Info, wanted: Codec | None) -> Codec | None:
    for feature in info.cameras.values():
        details = feature.info or {}
        codec = details.get("video.codec", wanted or "h264")
        pixels = details.get("video.pix_fmt", PIXEL_FORMAT)
        if codec not in get_args(Codec) or pixels != PIXEL_FORMAT:
            raise InputError(
                f"{root} holds {codec} {pixels} video, which so101d cannot add to. Use a new folder."
            )
        if wanted not in (None, codec):
            raise InputError(f"{root} holds {codec} video, not {wanted}. Leave out --codec, {_ELSEWHERE}")
        wanted = cast(Codec, codec)
    return wanted


def _check_units(root: Path, info: Info, setup: Setup, given: Units | None) -> None:
    ours = setup.units
    if info.total_frames == 0 or ((root / SIDECAR).exists() and given is None):
        return
    episodes = read_episodes(root)
    check_values(root, episodes)
    if given is None and (apparent := _apparent_units(episodes, setup.rig)):
        if apparent != ours:
            raise InputError(
                f"{root} does not state its units, but its values look like {apparent}, not {ours}. Set "
                f"`units: {apparent}`, {_ELSEWHERE} If you know that it is in {ours}, add --units {ours}."
            )
        return
    _require_units(root, dataset_units(root, episodes, given), ours)


def _apparent_units(episodes: list[Episode], rig: Rig) -> Units | None:
    """Measured degrees are whole encoder counts from a middle that may lie between two. Percent is not."""
    angles = np.delete(np.concatenate([episode.states for episode in episodes]), rig.grippers, axis=1)
    half_counts = angles * 2 * COUNTS_PER_DEGREE
    if np.abs(half_counts - half_counts.round()).max() < 0.01:
        return "degrees"
    return None if beyond_percent(episodes) else "percent"


def _require_units(root: Path, theirs: Units, ours: Units) -> None:
    if theirs != ours:
        raise InputError(f"{root} was recorded in {theirs}, not {ours}. Set `units: {theirs}`, {_ELSEWHERE}")
