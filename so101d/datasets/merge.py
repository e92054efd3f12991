"""Joining datasets, whatever their format versions, units and codecs."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, get_args

import numpy as np

from so101d.core.errors import InputError
from so101d.core.joints import Units
from so101d.core.text import listed, printable
from so101d.datasets import file_io
from so101d.datasets.clips import is_all_in, probe
from so101d.datasets.convert import (
    convert_units,
    encoded_feature,
    joints_of,
    robot_type,
    video_feature,
    with_usual_names,
)
from so101d.datasets.editing import selected
from so101d.datasets.journal import Codec
from so101d.datasets.plan import COUNTERS, Features, Plan, Source, source_of
from so101d.datasets.reader import CONVENTIONS, Dataset
from so101d.datasets.units import Facts, Scale, apparent_units, known_scale
from so101d.datasets.video import PIXEL_FORMAT

_COMMON = "Add --common to keep only what all of them have"


def merge_plan(
    datasets: Sequence[Dataset],
    episodes: Sequence[str],
    given: Sequence[Scale],
    to: Units | None,
    facts: Facts,
    codec: Codec | None,
    common: bool,
) -> Plan:
    """`episodes` has one text for each dataset, or none. `given` may also have one for them all."""
    if len(episodes) not in (0, len(datasets)):
        raise InputError("Give --episodes once for each dataset, in order. `:` stands for all.")
    if len(given) not in (0, 1, len(datasets)):
        raise InputError("Give --units once for all datasets that do not state theirs, or once for each.")
    sources = [source_of(it, selected(it, episodes[at : at + 1])) for at, it in enumerate(datasets)]
    first = datasets[0]
    for source in sources:
        other = source.dataset
        other.entries = source.entries
        if other.fps != first.fps:
            raise InputError(
                f"{first.root} has {first.fps:g} rows a second, and {other.root} has {other.fps:g}. "
                "Only datasets of one rate can be merged."
            )
        if len({joints.rig.in_words if (joints := joints_of(it)) else None for it in (first, other)}) > 1:
            raise InputError(
                f"{first.root} and {other.root} do not have the same arms, so they cannot be merged."
            )
    scales = _scales(sources, given) if to or given or joints_of(first) else []
    # Their names stay too, since the reader tells the old degrees by them.
    as_they_are = not to and facts == Facts() and _in_one_convention(sources, scales)
    own = {source: source.features if as_they_are else with_usual_names(source) for source in sources}
    features = _shared_features(own, common)
    units = _join_units(sources, features, scales, to, facts) if scales and not as_they_are else None
    for key, feature in features.items():
        if feature["dtype"] in ("video", "image"):
            features[key] = _camera(sources, key, feature, codec)
    for source in sources:
        source.keys = {key: source.keys[key] for key in features}
    parts = [part for source in sources for part in source.parts()]
    return Plan(parts, features, units, robot_type(sources[0]))


def _shared_features(own: dict[Source, Features], common: bool) -> Features:
    first, *others = own
    for source in others:
        for has, lacks in ((first, source), (source, first)):
            if not common and (missing := sorted(own[has].keys() - own[lacks].keys())):
                raise InputError(
                    f"{has.dataset.root} has {listed(missing)}, and {lacks.dataset.root} does not. "
                    f"{_COMMON}. If a camera only has another name, use "
                    "`so101d dataset convert --rename`."
                )
    keys = [key for key in own[first] if all(key in each for each in own.values())]
    unlike = [key for key in keys if not all(_number_alike(key, first, it) for it in others)]
    if unlike and not common:
        raise InputError(
            f"The numbers in {listed(unlike)} mean different things in these datasets, whose tables in meta/ "
            "differ. Add --common to leave them out."
        )
    return {key: _shared_values(own, key, common) for key in keys if key not in unlike}


def _number_alike(key: str, *sources: Source) -> bool:
    """A column such as `subtask_index` points into a table, and only the first dataset's table is kept."""
    if key in COUNTERS or not key.endswith("_index"):
        return True
    files = [it.dataset.root / f"meta/{key.removesuffix('_index')}s.parquet" for it in sources]
    first, other = (file_io.read_table(file).to_pylist() if file.exists() else None for file in files)
    return bool(first == other)


def _shared_values(own: dict[Source, Features], key: str, common: bool) -> dict[str, Any]:
    """Values are matched by their names."""
    first, *_ = own
    feature = own[first][key]
    if key in COUNTERS or feature["dtype"] in ("video", "image"):
        return feature
    names = {source: _names(source, key, each[key]) for source, each in own.items()}
    shared = [name for name in names[first] if all(name in each for each in names.values())]
    for source, each in own.items():
        if all(names.values()) and len(shared) > 1:
            if not common and (odd := set(names[source]) ^ set(names[first])):
                raise InputError(
                    f"`{printable(key)}` holds {listed(sorted(odd))} in only one of "
                    f"{first.dataset.root} and {source.dataset.root}. {_COMMON}."
                )
            if names[source] != shared:
                places = source.picks.get(key, range(len(names[source])))
                source.picks[key] = [places[names[source].index(name)] for name in shared]
        elif each[key]["shape"] != feature["shape"] or (
            all(names.values()) and names[source] != names[first]
        ):
            raise InputError(
                f"`{printable(key)}` holds other values in {source.dataset.root} than in "
                f"{first.dataset.root}, so they cannot be merged."
            )
        if each[key]["dtype"] != feature["dtype"]:
            if not all(
                it["dtype"].startswith(("float", "int", "uint", "bool")) for it in (feature, each[key])
            ):
                raise InputError(
                    f"`{printable(key)}` has another type in {source.dataset.root} than in "
                    f"{first.dataset.root}, so they cannot be merged."
                )
            feature = feature | {"dtype": np.promote_types(feature["dtype"], each[key]["dtype"]).name}
    return feature | {"shape": [len(shared)], "names": shared} if len(shared) > 1 else feature


def _names(source: Source, key: str, feature: dict[str, Any]) -> list[str]:
    declared = source.dataset.info.features.get(source.keys[key])
    names = feature["names"] if key in source.picks else declared.listed_names() if declared else []
    return list(names) if feature["shape"] == [len(set(names))] else []


def _scales(sources: list[Source], given: Sequence[Scale]) -> list[Scale | None]:
    scales: list[Scale | None] = []
    for at, source in enumerate(sources):
        scale = known_scale(source.dataset, given[at] if len(given) > 1 else None)
        scales.append(scale or (known_scale(source.dataset, given[0]) if given else None))
        source.dataset.release()
    return scales


def _in_one_convention(sources: list[Source], scales: list[Scale | None]) -> bool:
    """Whether all are in radians, say, under the same names. Joining those needs no conversion."""
    if len(set(scales)) != 1 or scales[0] not in CONVENTIONS:
        return False
    return all(source.dataset.joints == sources[0].dataset.joints for source in sources)


def _join_units(
    sources: list[Source], features: Features, scales: list[Scale | None], to: Units | None, facts: Facts
) -> Units | None:
    if None in scales:
        # Values that look alike are joined as they are. Degrees can look like percent, so looks never
        # lead to a conversion, or to a result that claims to be in percent.
        looks = [scale or apparent_units(it.dataset) for scale, it in zip(scales, sources, strict=True)]
        if to or len(set(looks)) > 1 or "percent" in scales:
            convert_units(sources[scales.index(None)], features, None, "degrees", facts)
        return next((it.dataset.stored_units for it in sources if it.dataset.stored_units), None)
    to = to or next((scale for scale in scales if scale in ("degrees", "percent")), "degrees")
    for source, scale in zip(sources, scales, strict=True):
        convert_units(source, features, scale, to, facts)
    return to


def _camera(sources: list[Source], key: str, feature: dict[str, Any], codec: Codec | None) -> dict[str, Any]:
    """The codec that has the most rows is kept, so that the least is encoded."""
    first, cameras = sources[0].dataset, [source.dataset.camera(key) for source in sources]
    found = [probe(source, key) for source in sources]
    size = found[0][2]
    for source, (*_, own) in zip(sources, found, strict=True):
        if own != size:
            raise InputError(
                f"{printable(key)} is {size[0]}x{size[1]} in {first.root}, and {own[0]}x{own[1]} in "
                f"{source.dataset.root}. Give them one size with `so101d dataset convert --resize`."
            )
    if any(camera.depth for camera in cameras):
        details = [source.features[key].get("info") or {} for source in sources]
        scales = [
            {name: it for name, it in each.items() if re.search("depth_(m|u)|shift|log", name)}
            for each in details
        ]
        if len(set(found)) > 1 or any(each != scales[0] for each in scales):
            raise InputError(
                f"The depth in {printable(key)} is not stored in the same way in all. "
                "Leave it out with `so101d dataset convert --drop-camera`."
            )
        return feature
    if not codec and all(camera.in_rows for camera in cameras):
        return feature
    rows: Counter[tuple[str | None, str | None]] = Counter()
    for source, (own_codec, pixels, _) in zip(sources, found, strict=True):
        rows[own_codec, pixels] += sum(entry.length for entry in source.entries)
    kept = found[0][:2]
    if len(rows) > 1 or codec not in (None, kept[0]):
        kept = max(
            ((each, PIXEL_FORMAT) for each in ([codec] if codec else get_args(Codec))), key=rows.__getitem__
        )
    for source, each in zip(sources, found, strict=True):
        if each[:2] != kept or (codec and not is_all_in(codec, source, key)):
            source.encoded.add(key)
    if any(key in source.encoded for source in sources):
        return encoded_feature(key, kept[0], size, first.fps)
    return video_feature(feature, str(kept[0]), kept[1], size, first.fps)
