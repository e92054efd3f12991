"""Giving a dataset today's format and names, other units, or other cameras."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, get_args

from so101d.core.errors import InputError
from so101d.core.text import printable
from so101d.datasets import file_io, layout
from so101d.datasets.clips import is_all_in, probe
from so101d.datasets.editing import selected
from so101d.datasets.features import ACTION, STATE, Joints
from so101d.datasets.journal import Codec
from so101d.datasets.plan import Features, Plan, Source, source_of
from so101d.datasets.reader import Dataset
from so101d.datasets.units import Facts, Scale, UnitConversion, known_scale
from so101d.datasets.video import PIXEL_FORMAT, SMALLEST_SIDE, video_info

Size = tuple[int, int]
_LARGEST_SIDE = 4096
_ROBOT_TYPES = {1: "so_follower", 2: "bi_so_follower"}


@dataclass(frozen=True)
class CameraChanges:
    """By the names that the cameras have now. The size under None is for every colour camera."""

    renamed: Mapping[str, str] = field(default_factory=dict)
    dropped: Sequence[str] = ()
    sizes: Mapping[str | None, Size] = field(default_factory=dict)
    codec: Codec | None = None


def convert_plan(
    dataset: Dataset,
    episodes: Sequence[str],
    given: Scale | None,
    to: Scale | None,
    facts: Facts,
    cameras: CameraChanges,
) -> Plan:
    source = source_of(dataset, selected(dataset, episodes))
    dataset.entries = source.entries
    features, units = with_usual_names(source), None
    if to or given or joints_of(dataset):
        scale = known_scale(dataset, given)
        units = to or (scale if scale in (None, "percent") else "degrees")
        convert_units(source, features, scale, units, facts)
    if not source.conversion and facts != Facts():
        raise InputError(f"The units of {dataset.root} would stay as they are. Say with --to which you want.")
    features = _with_cameras(source, features, cameras)
    return Plan(source.parts(), features, None if units == "radians" else units, robot_type(source))


def joints_of(dataset: Dataset) -> Joints | None:
    """None for another robot, whose rows can still be moved about."""
    with suppress(file_io.FileError):
        return dataset.joints
    return None


def robot_type(source: Source) -> str | None:
    """Converted values are as today's LeRobot records them, and the old types would say otherwise."""
    dataset = source.dataset
    return _ROBOT_TYPES[len(dataset.joints.rig.arms)] if source.conversion else dataset.info.robot_type


def with_usual_names(source: Source) -> Features:
    """The features, with LeRobot's names and order for the joints. Any other values come after them."""
    dataset, features = source.dataset, dict(source.features)
    if not (joints := joints_of(dataset)):
        return features
    usual = [f"{joint}.pos" for joint in joints.rig.joints]
    for key, feature in dataset.info.features.items():
        names = feature.listed_names()
        if key in features and set(usual) <= set(names) and feature.shape == [len(names)]:
            source.positions[key] = tuple(map(names.index, usual))
    for key, vector in ((STATE, joints.state), (ACTION, joints.action)):
        for own in vector.widths:
            if own not in features:
                raise file_io.FileError(source.entries[0].data, f"lacks the column `{own}`")
            source.positions.pop(own, None)
        first, *rest = vector.widths
        for own in rest:
            del features[own], source.keys[own]
        key = first if key in features else key
        features = _renamed(source, features, first, key)
        names = usual + [vector.names[at] for at in vector.others]
        features[key] = features[key] | {"dtype": "float32", "shape": [len(names)], "names": names}
        source.joined[key] = rest
        source.picks[key], source.positions[key] = [*vector.places, *vector.others], vector.places
    return features


def convert_units(
    source: Source, features: Features, old: Scale | None, new: Scale | None, facts: Facts
) -> None:
    dataset = source.dataset
    if new and not old:
        raise InputError(
            f"{dataset.root} does not say what units it is in. Add --units degrees or --units percent. "
            "LeRobot records in degrees from 0.4.4 and in percent up to 0.4.3."
        )
    if old and new and old != new:
        source.conversion = UnitConversion(
            dataset, old, new, facts, [entry.index for entry in source.entries]
        )
        features |= {key: features[key] | {"dtype": "float32"} for key in source.positions if key in features}


def _renamed(source: Source, features: Features, old: str, new: str) -> Features:
    source.keys[new] = source.keys.pop(old)
    return {new if key == old else key: feature for key, feature in features.items()}


def _with_cameras(source: Source, features: Features, changes: CameraChanges) -> Features:
    dataset = source.dataset
    sizes = {name and dataset.camera(name).key: size for name, size in changes.sizes.items()}
    dropped = {dataset.camera(name).key for name in changes.dropped}
    for camera in dataset.cameras.values():
        key = camera.key
        if key in dropped or key not in features:
            features.pop(key, None), source.keys.pop(key, None)
        elif camera.depth:
            if key in sizes:
                raise InputError(
                    f"{printable(key)} holds depth, which so101d cannot encode. Keep its size, or drop it."
                )
        elif not camera.in_rows or changes.codec or sizes.get(key, sizes.get(None)):
            codec, pixels, size = probe(source, key)
            wanted = sizes.get(key, sizes.get(None, size))
            if codec and wanted == size and (not changes.codec or is_all_in(changes.codec, source, key)):
                features[key] = video_feature(features[key], codec, pixels, size, dataset.fps)
            else:
                chosen = changes.codec or (codec if codec in get_args(Codec) else "h264")
                features[key] = encoded_feature(key, chosen, wanted, dataset.fps)
                source.encoded.add(key)
    names = {dataset.camera(old).key: new for old, new in changes.renamed.items()}
    for new in names.values():
        if not re.fullmatch(r"\w[\w.-]{0,63}", new):
            raise InputError(
                f"`{printable(new)}` cannot name a camera. Use up to 64 letters, digits, _ . and -."
            )
    keys = {
        key: layout.CAMERA_PREFIX + names[key].removeprefix(layout.CAMERA_PREFIX) if key in names else key
        for key in features
    }
    if len(set(keys.values())) < len(keys):
        raise InputError("Two cameras would have the same name. Rename the other one too, or drop it.")
    source.keys = {keys[key]: source.keys[key] for key in features}
    source.encoded = {keys[key] for key in source.encoded}
    return {keys[key]: feature for key, feature in features.items()}


def video_feature(
    old: dict[str, Any], codec: str, pixels: str | None, size: Size, fps: float
) -> dict[str, Any]:
    """As LeRobot describes such video today."""
    details = {key: it for key, it in (old.get("info") or {}).items() if key != "video.is_depth_map"} | {
        "video.height": size[1],
        "video.width": size[0],
        "video.codec": codec,
        "video.pix_fmt": pixels,
        "video.fps": round(fps) if fps == round(fps) else fps,
        "video.channels": 3,
        "is_depth_map": False,
    }
    names = ["height", "width", "channels"]
    return {
        "dtype": "video",
        "shape": [size[1], size[0], 3],
        "names": names,
        "info": {"has_audio": False} | details,
    }


def encoded_feature(key: str, codec: Any, size: Size, fps: float) -> dict[str, Any]:
    if size[0] % 2 or size[1] % 2 or min(size) < SMALLEST_SIDE[codec] or max(size) > _LARGEST_SIDE:
        raise InputError(
            f"{printable(key)} would be {size[0]}x{size[1]}, but {codec} needs even sides from "
            f"{SMALLEST_SIDE[codec]} to {_LARGEST_SIDE}. Choose one with `so101d dataset convert --resize`."
        )
    if fps != round(fps):
        raise InputError(
            f"so101d encodes video only at a whole number of Hz, not at {fps:g} Hz. Keep the video as it is."
        )
    return video_feature({"info": video_info(codec, size, round(fps))}, codec, PIXEL_FORMAT, size, fps)
