"""What a dataset's features mean: where each joint's value is, and which features are cameras."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from so101d.core.joints import GRIPPER, JOINTS
from so101d.core.rig import ONE_ARM, TWO_ARMS, Rig
from so101d.core.text import listed, printable
from so101d.datasets.layout import Feature, Info

Origin = Literal["lerobot", "old", "phosphobot", "unnamed"]
STATE, ACTION = "observation.state", "action"
# The joints of the arm's MuJoCo and Isaac models. Longer names come first, as `pitch` is part of one.
_ALIASES = {"wrist_pitch": 3, "rotation": 0, "pitch": 1, "elbow": 2, "jaw": 5}
_JOINT_NAMES = {name: at for at, name in enumerate(JOINTS)} | _ALIASES
_POSITION = {"pos", "position", "positions", "qpos"}
_SUFFIXES = _POSITION | {"joint", "angle", "deg", "rad", "left", "right"}
_OTHER_QUANTITY = re.compile(r"q?vel|speed|load|current|torque|effort|force|temp|volt|accel|delta|eef?$")
_NUMBERED = re.compile(r"(?:motor|joint|servo|j|q|state|action)?_?(\d{1,2})(?:_pos|_position)?")
# phosphobot calls the second arm `secondary`.
_SIDES = {"left": 0, "right": 1, "secondary": 1}
# Values without names may as well be the gripper's pose, unless the key says otherwise.
_HOLDS_JOINTS = re.compile(r"(^|\.)(state|actions?|qpos)$|joint")
_HOLDS_AN_ARM = re.compile(rf"{_HOLDS_JOINTS.pattern}|[._](arm|left|right)$")
_CAMERA_PREFIX = re.compile(r"^observations?\.(images?\.)?(?=.)")


@dataclass(frozen=True)
class Vector:
    """The values of one or more features, side by side. `places` says where each joint of the rig is."""

    widths: dict[str, int]
    names: list[str]
    places: tuple[int, ...]

    @property
    def others(self) -> list[int]:
        """The places of the values that are no joint's position."""
        return [at for at in range(sum(self.widths.values())) if at not in self.places]

    def source(self, joint: int) -> tuple[str, int]:
        """The feature that holds this joint, and its place there."""
        return [(key, at) for key, width in self.widths.items() for at in range(width)][self.places[joint]]


@dataclass(frozen=True)
class Joints:
    """`origin` is what the names suggest: `old` is LeRobot before June 2025."""

    rig: Rig
    state: Vector
    action: Vector
    origin: Origin

    @property
    def keys(self) -> tuple[str, ...]:
        return (*self.state.widths, *self.action.widths)


@dataclass(frozen=True)
class Camera:
    """`size` is (width, height), or None if the shape is no picture's. A configuration calls it `alias`."""

    key: str
    alias: str
    size: tuple[int, int] | None
    depth: bool
    in_rows: bool
    codec: str | None


def find_joints(info: Info) -> Joints:
    """Raises ValueError unless state and action hold the joints of one or two arms."""
    state, action = (
        _vector(info, STATE, {"observation", "state"}),
        _vector(info, ACTION, {"action", "actions"}),
    )
    if len(state.places) != len(action.places):
        raise ValueError(f"its state holds {len(state.places)} joints, and its action {len(action.places)}")
    names = ["_".join(_words(name)) for name in state.names + action.names]
    named = any(joint != GRIPPER for joint, _ in filter(None, map(_joint_in, names)))
    origin: Origin = "lerobot" if named else "unnamed"
    if any(name.startswith("main_") for name in names):
        origin = "old"
    elif {"motor_1", "motor_6"} <= set(names) and "motor_0" not in names:
        origin = "phosphobot"
    return Joints(ONE_ARM if len(state.places) == len(JOINTS) else TWO_ARMS, state, action, origin)


def _vector(info: Info, usual: str, words: set[str]) -> Vector:
    """From the usual feature, the only one of its family that holds the joints, or several that do."""
    family = [
        key
        for key, feature in info.features.items()
        if feature.dtype.startswith(("float", "int", "uint", "double"))
        and words.intersection(_words(key)[:1])
        and not any(map(_OTHER_QUANTITY.match, _words(key)))
    ]
    found, objections = {}, {}
    for key in family:
        feature = info.features[key]
        try:
            places = _places(feature, trusted=bool(_HOLDS_JOINTS.search(key)))
            found[key] = Vector({key: feature.shape[0]}, feature.listed_names(), places)
        except ValueError as objection:
            objections[key] = f"`{printable(key)}` {objection}"
    if usual in found:
        return found[usual]
    if len(found) == 1:
        return next(iter(found.values()))
    with suppress(ValueError):
        if split := _split({key: _names_among_others(key, info.features[key]) for key in family}):
            return split
    if found:
        raise ValueError(f"it has no usable `{usual}`, and {listed(found)} could each be meant")
    raise ValueError(objections.get(usual) or next(iter(objections.values()), f"it has no feature `{usual}`"))


def _split(features: dict[str, list[str]]) -> Vector | None:
    """From the names of each feature's values, as when the gripper or each arm has a feature of its own."""
    names = [name for each in features.values() for name in each]
    if not (places := _by_name(names) or _by_number(names)):
        return None
    owners = [key for key, each in features.items() for _ in each]
    used = {owners[place] for place in places}
    kept = [at for at, key in enumerate(owners) if key in used]
    widths = {key: len(each) for key, each in features.items() if key in used}
    return Vector(widths, [names[at] for at in kept], tuple(map(kept.index, places)))


def _names_among_others(key: str, feature: Feature) -> list[str]:
    """With what the key says of its values. Empty if nothing says what they are."""
    names = feature.listed_names()
    if feature.shape == [1] and _joint_in(key):
        return [key]
    if feature.shape in ([GRIPPER], [len(JOINTS)]) and len(names) <= 1 and _HOLDS_AN_ARM.search(key):
        names = [f"joint_{at + 1}" for at in range(feature.shape[0])]
    whose = "".join(f"{word}_" for word in _words(key) if word in (*TWO_ARMS.arms, "leader"))
    return [whose + name for name in names] if feature.shape == [len(names)] else []


def _places(feature: Feature, trusted: bool) -> tuple[int, ...]:
    names, width = feature.listed_names(), feature.shape[0]
    if len(feature.shape) != 1:
        raise ValueError(f"has the shape {feature.shape}, not a list of joints")
    # One name for the whole vector says nothing of its parts.
    if len(names) <= 1:
        if trusted and Rig.of_width(width):
            return tuple(range(width))
        raise ValueError(f"holds {width} values without `names`, so the joints cannot be identified")
    if len(names) != width:
        raise ValueError(f"has {len(names)} `names` for {width} values")
    if places := _by_name(names) or _by_number(names):
        return places
    raise ValueError(f"holds {listed(names, 14)}, not the joints {', '.join(JOINTS)}")


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())


def _joint_in(name: str) -> tuple[int, list[str]] | None:
    """The joint whose position this names, and the name's other words."""
    text = f"_{'_'.join(_words(name))}_"
    for joint, number in _JOINT_NAMES.items():
        before, found, after = text.partition(f"_{joint}_")
        if found:
            others = _words(before) + _words(after)
            is_position = _SUFFIXES.issuperset(_words(after)) and not any(map(_OTHER_QUANTITY.match, others))
            return (number, others) if is_position else None
    return None


def _by_name(names: list[str]) -> tuple[int, ...] | None:
    candidates: dict[tuple[str, int], list[tuple[tuple[bool, int], int]]] = {}
    for place, name in enumerate(names):
        if found := _joint_in(name):
            joint, others = found
            side = next((word for word in others if word in TWO_ARMS.arms), "")
            # The plainest name wins, as `gripper.pos` does over `leader_gripper.pos`.
            rank = (_POSITION.isdisjoint(others), len(set(others) - {"follower"}))
            candidates.setdefault((side, joint), []).append((rank, place))
    joints = range(len(JOINTS))
    sides = [side for side in (*TWO_ARMS.arms, "") if all((side, joint) in candidates for joint in joints)]
    # Part of a second arm means that the names were not understood.
    if sides not in ([""], list(TWO_ARMS.arms)) and (len(sides) != 1 or len(candidates) > len(JOINTS)):
        return None
    ranked = [sorted(candidates[side, joint]) for side in sides for joint in joints]
    for best, *rest in ranked:
        if rest and rest[0][0] == best[0]:
            raise ValueError(f"names a joint twice: {listed([names[best[1]], names[rest[0][1]]])}")
    return tuple(each[0][1] for each in ranked)


def _by_number(names: list[str]) -> tuple[int, ...] | None:
    """Servos are numbered from the base. The gripper may have its name in place of a number."""
    places: list[int] = []
    for side in (0, 1):
        numbered, grippers = [], []
        for place, words in enumerate(map(_words, names)):
            if max((_SIDES.get(word, 0) for word in words), default=0) != side:
                continue
            if match := _NUMBERED.fullmatch("_".join(word for word in words if word not in _SIDES)):
                numbered.append((int(match[1]), place))
            elif (joint := _joint_in(names[place])) and joint[0] == GRIPPER:
                grippers.append(place)
        numbered.sort()
        in_a_row = all(number - numbered[0][0] == at for at, (number, _) in enumerate(numbered))
        if not in_a_row or len(grippers) != (len(numbered) == GRIPPER):
            return None
        places += [place for _, place in numbered] + grippers
        if len(places) % len(JOINTS):
            return None
    return tuple(places) if Rig.of_width(len(places)) else None


def find_cameras(info: Info) -> dict[str, Camera]:
    cameras: dict[str, Camera] = {}
    for key, feature in info.features.items():
        if feature.dtype in ("video", "image"):
            name = _CAMERA_PREFIX.sub("", key)
            name = key if name in cameras else name
            alias = re.sub(r"^\W|[^\w.-]", "_", name)[:64]
            while any(alias == other.alias for other in cameras.values()):
                alias = f"{alias[:58]}_{len(cameras)}"
            cameras[name] = _camera(key, alias, feature)
    return cameras


def _camera(key: str, alias: str, feature: Feature) -> Camera:
    details, shape = (feature.video_info or {}) | (feature.info or {}), feature.shape
    size, channels = None, 1
    if len(shape) in (2, 3) and min(shape) > 0:
        if len(shape) == 3:
            channels, shape = (shape[0], shape[1:]) if shape[0] <= 4 < shape[2] else (shape[2], shape[:2])
        axes = [name.lower() for name in feature.listed_names() if name.lower() in ("height", "width")]
        size = (shape[0], shape[1]) if axes == ["width", "height"] else (shape[1], shape[0])
    flag = details.get("is_depth_map", details.get("video.is_depth_map"))
    named = "depth" in key.lower()
    deep = re.match(r"gray1\d", str(details.get("video.pix_fmt")))
    depth = bool(flag or deep or (named and (flag is None or channels == 1)))
    codec = details.get("video.codec")
    return Camera(
        key, alias, size, depth, feature.dtype == "image", codec if isinstance(codec, str) else None
    )
