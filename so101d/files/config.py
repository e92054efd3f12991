"""The YAML configuration, with the calibration files that it names."""

import difflib
import re
from collections.abc import Callable, Sequence
from itertools import chain
from os.path import realpath
from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec import inspect
from msgspec.structs import replace

from so101d.core.addresses import checked_url, concealed, is_url, without_secrets
from so101d.core.calibration import Calibration
from so101d.core.errors import Error, InputError
from so101d.core.joints import COUNTS_PER_DEGREE, JOINTS, Pose
from so101d.core.launch import ArmConfig, Config
from so101d.core.settings import CameraSettings, Settings, key_of
from so101d.core.validation import in_words
from so101d.files.calibration_file import MAX_DEPTH, load_calibration
from so101d.files.disk import MAX_EDITED_BYTES, back_up, folded, read_small, write_atomically

CAMERA_NAME = re.compile(r"\w[\w.-]{0,63}")
SNAPSHOTS = "snapshots"
_MAX_CAMERAS = 16
_MAX_EXPANDED = 2 * MAX_EDITED_BYTES
_QUOTE_URLS = "Put a URL in quotes, after a colon and a space"
# By what PyYAML says.
_HINTS = {
    "'?'": _QUOTE_URLS,
    "'`'": "Remove any ``` lines that were copied with the text",
    r"'\t'": "Indent with spaces, not with tabs",
    "mapping values are not allowed": "Check the indentation, and that a plain space follows each colon",
}


class _NestingError(Exception):
    pass


class _Loader(yaml.SafeLoader):
    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._depth = 0
        # Each finished node's levels and characters, with its aliases expanded.
        self._extents: dict[yaml.Node, tuple[int, int]] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        line = event.start_mark.line + 1
        too_deep = f"is nested too deeply: more than {MAX_DEPTH} levels at line {line}. Remove that nesting."
        if self._depth > MAX_DEPTH:
            raise _NestingError(too_deep)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(event, yaml.AliasEvent) and node not in self._extents:
            raise _NestingError(f"is nested endlessly: the alias at line {line} is inside itself. Remove it.")
        levels, size = self._extents[node] = self._extents.get(node) or self._extent(node)
        if self._depth + levels > MAX_DEPTH:
            raise _NestingError(too_deep)
        if size > _MAX_EXPANDED:
            raise _NestingError(
                f"has nested aliases (*name) that expand to more than {_MAX_EXPANDED // 1024} KiB, from line "
                f"{line}. Write the values without aliases."
            )
        return node

    def _extent(self, node: Any) -> tuple[int, int]:
        if isinstance(node, yaml.ScalarNode):
            return 0, 1 + len(node.value)
        children = chain.from_iterable(node.value) if isinstance(node, yaml.MappingNode) else node.value
        extents = [self._extents[child] for child in children]
        return 1 + max((levels for levels, _ in extents), default=0), 1 + sum(size for _, size in extents)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # PyYAML would keep the last of two equal keys, and read a camera called `on` as True.
        keys = [key for key, _ in node.value if key.tag != "tag:yaml.org,2002:merge"]
        folded((key.value, None) for key in keys)
        for key in keys:
            key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (KeyError, AttributeError, TypeError):
            raise yaml.MarkedYAMLError(
                problem="this value does not match its YAML tag", problem_mark=node.start_mark
            ) from None

    def construct_decimal(self, node: yaml.ScalarNode) -> int | str:
        """PyYAML would read 030 as 24, and 1:30 as 90."""
        return int(node.value) if node.value.lstrip("+-").isdecimal() else str(node.value)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_decimal)


def load_config(path: Path) -> Config:
    settings = load_settings(path)
    arms = []
    for name, station in settings.stations.items():
        follower = load_calibration(Path(station.follower.calibration))
        leader = load_calibration(Path(station.leader.calibration)) if station.leader else None
        arms.append(ArmConfig(name, follower, leader, _rest_pose(path, settings, name, follower)))
    return Config(settings, tuple(arms))


def load_settings(path: Path) -> Settings:
    """The configuration alone, with absolute paths. Its calibration files need not exist yet."""
    return parse_settings(read_small(path, "configuration file"), path)


def parse_settings(content: bytes, path: Path) -> Settings:
    try:
        document = yaml.load(content, _Loader)
        settings = msgspec.convert(
            _tidy(document or {}, inspect.type_info(Settings), ""), Settings, strict=False
        )
        settings = _anchored(settings, path.absolute().parent)
        _check(settings)
    except _NestingError as error:
        raise InputError(f"{path} {error}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML. Fix it:\n{_without_excerpts(error)}") from None
    except ValueError as error:
        cause = without_secrets(in_words(error, "the file"))
        raise InputError(
            f"{path}: {cause}. docs/reference/configuration.md lists the keys and their bounds."
        ) from None
    return settings


def _without_excerpts(error: yaml.YAMLError) -> str:
    """PyYAML would show a part of the line, which may be a part of a password."""
    if not isinstance(error, yaml.MarkedYAMLError):
        return str(error)
    places = ((error.context, error.context_mark), (error.problem, error.problem_mark))
    lines = [f"  line {at.line + 1}, column {at.column + 1}: {text}" for text, at in places if text and at]
    return "\n".join(lines + [f"{hint}." for sign, hint in _HINTS.items() if sign in str(error.problem)])


def _tidy(value: Any, kind: inspect.Type, where: str) -> Any:
    """Forgive letter case, outer spaces and empty sections, and name an unknown key."""
    if isinstance(kind, inspect.UnionType):
        kind = kind.types[0]
    if isinstance(kind, inspect.LiteralType):
        choices = {str(choice): choice for choice in kind.values}
        if (text := str(value).strip().lower()) not in choices:
            raise ValueError(f"`{where[:-1]}` must be one of {', '.join(choices)}")
        return choices[text]
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, dict) and isinstance(kind, inspect.DictType):
        # The arms' names are ours, and every other name is the user's.
        entries = folded(value.items()) if where == "arms." else value
        return {key.strip(): _named(item, kind.value_type, where + key) for key, item in entries.items()}
    if not (isinstance(value, dict) and isinstance(kind, inspect.StructType)):
        return value
    fields = {field.name: field.type for field in kind.fields}
    section = {}
    for key, item in folded(value.items()).items():
        if key not in fields:
            if re.search("[@/]", key):
                raise ValueError(
                    f"a key of `{where[:-1] or 'the file'}` looks like a part of a URL. {_QUOTE_URLS}"
                )
            close = difflib.get_close_matches(key, fields, n=1)
            hint = f"did you mean `{close[0]}`" if close else f"known here: {', '.join(fields)}"
            raise ValueError(f"unknown key `{where}{key}` ({hint})")
        if item is not None or not isinstance(fields[key], inspect.StructType | inspect.DictType):
            section[key] = _tidy(item, fields[key], f"{where}{key}.")
    return section


def _named(value: Any, kind: inspect.Type, where: str) -> Any:
    """msgspec would not say which entry of a mapping is wrong."""
    value = _tidy(value, kind, f"{where}.")
    try:
        return (
            msgspec.convert(value, kind.cls, strict=False) if isinstance(kind, inspect.StructType) else value
        )
    except msgspec.ValidationError as error:
        raise ValueError(in_words(error, within=where)) from None


def camera_source(text: str, absolute: Callable[[str], str]) -> str | int:
    """An index, a URL or a path. A malformed URL is a `ValueError`."""
    if text.isdecimal():
        return int(text)
    return checked_url(text) if is_url(text) else absolute(text)


def _anchored(settings: Settings, folder: Path) -> Settings:
    def absolute(path: str) -> str:
        if "\0" in path:
            raise ValueError(f"the path {path!r} holds a null character")
        return str(folder / (Path.home() / path[2:] if path.startswith("~/") else path))

    def arm(section: Any) -> Any:
        return section and replace(
            section, port=absolute(section.port), calibration=absolute(section.calibration)
        )

    def camera(name: str, section: CameraSettings) -> CameraSettings:
        try:
            source = camera_source(str(section.source), absolute)
        except ValueError as error:
            raise ValueError(f"`cameras.{name}.source`: {error}") from None
        reference = absolute(section.reference or f"{SNAPSHOTS}/{name}.reference.ppm")
        return concealed(replace(section, source=source, reference=reference))

    web = replace(
        settings.web,
        token_file=settings.web.token_file and absolute(settings.web.token_file),
        policy_folder=absolute(settings.web.policy_folder),
        datasets={
            name: each if each.startswith("hf://") else absolute(each)
            for name, each in settings.web.datasets.items()
        },
    )
    return replace(
        settings,
        web=web,
        follower=arm(settings.follower),
        leader=arm(settings.leader),
        arms={
            name: replace(each, follower=arm(each.follower), leader=arm(each.leader))
            for name, each in settings.arms.items()
        },
        cameras={name: camera(name, each) for name, each in settings.cameras.items()},
        tick_log=replace(
            settings.tick_log, folder=settings.tick_log.folder and absolute(settings.tick_log.folder)
        ),
    )


def _check(settings: Settings) -> None:
    if len(settings.cameras) > _MAX_CAMERAS:
        raise ValueError(f"`cameras` has more than {_MAX_CAMERAS} cameras")
    devices = set()
    for name, camera in settings.cameras.items():
        if not CAMERA_NAME.fullmatch(name):
            raise ValueError(f"`cameras.{name}`: name a camera with up to 64 letters, digits, _, - and dots")
        device = f"/dev/video{camera.source}" if isinstance(camera.source, int) else realpath(camera.source)
        if device in devices and device.startswith("/dev/video"):
            raise ValueError(f"`cameras.{name}.source` is the same device as another camera's")
        devices.add(device)
    ports: dict[str, str] = {}
    for name, station in settings.stations.items():
        for role, arm in (("follower", station.follower), ("leader", station.leader)):
            key = key_of(name, f"{role}.port")
            if arm and (first := ports.setdefault(realpath(arm.port), key)) != key:
                raise ValueError(f"`{key}` is the same device as `{first}`")
    slowest = settings.rate_hz / COUNTS_PER_DEGREE
    for key in ("speed_deg_s", "engage_deg_s"):
        if getattr(settings.limits, key) < slowest:
            raise ValueError(f"`limits.{key}` must be over {slowest:.1f}, one encoder count per tick")


def _rest_pose(path: Path, settings: Settings, arm: str, calibration: Calibration) -> Pose | None:
    values, key = settings.stations[arm].follower.rest_pose, key_of(arm, "follower.rest_pose")
    if values is None:
        return None
    pose = tuple(round(count) for count in calibration.to_counts(values, settings.units))
    slack = 5 * COUNTS_PER_DEGREE
    for name, count, joint in zip(JOINTS, pose, calibration.joints, strict=True):
        if not joint.range_min - slack <= count <= joint.range_max + slack:
            raise InputError(
                f"{path}: `{key}` puts {name} outside its calibrated range. "
                f"Give six values in {settings.units}, with the gripper in 0..100."
            )
    return pose


def save_rest_pose(path: Path, values: Sequence[float], arm: str = "") -> None:
    """Edits the configuration's text, so that its comments and layout stay."""
    pose = tuple(round(value, 1) + 0.0 for value in values)
    entry, key = f"rest_pose: {list(pose)}", key_of(arm, "follower")
    try:
        content = read_small(path, "configuration file")
        before, edited = parse_settings(content, path), _edited(content.decode(), key, entry).encode()
        station = before.stations[arm]
        follower = replace(station.follower, rest_pose=pose)
        wanted = (
            {"arms": before.arms | {arm: replace(station, follower=follower)}} if arm else {key: follower}
        )
        if parse_settings(edited, path) != replace(before, **wanted):
            raise Error(f"{path} is laid out in a way that cannot be edited safely.")
        if station.follower.rest_pose:
            back_up(path)
        write_atomically(path.resolve(), edited)
    except (Error, UnicodeDecodeError, KeyError) as error:
        cause = error if isinstance(error, Error) else f"{path} is not plain YAML in UTF-8."
        raise Error(f"{cause}\nThe rest is saved. Put this under `{key}` yourself:\n  {entry}") from None


def _edited(text: str, section: str, entry: str) -> str:
    follower: Any = yaml.compose(text, yaml.SafeLoader)
    for name in section.split("."):
        _, follower = _entries(follower)[name]
    if old := _entries(follower).get("rest_pose"):
        return text[: old[0].start_mark.index] + entry + text[_end(old[1]) :]
    key, value = follower.value[-1]
    at = _end(value)
    if follower.flow_style:
        return f"{text[:at]}, {entry}{text[at:]}"
    newline = "\r\n" if "\r\n" in text else "\n"
    line_end = (text + newline).index(newline, at)
    return f"{text[:line_end]}{newline}{' ' * key.start_mark.column}{entry}{text[line_end:]}"


def _entries(node: Any) -> dict[str, tuple[yaml.Node, yaml.MappingNode]]:
    return {key.value.strip().lower(): (key, value) for key, value in node.value}


def _end(node: yaml.Node) -> int:
    """A block sequence's own end lies past the comments that follow it."""
    is_block = isinstance(node, yaml.SequenceNode) and not node.flow_style
    return int((node.value[-1] if is_block else node).end_mark.index)
