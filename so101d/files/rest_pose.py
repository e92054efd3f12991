"""Writing `follower.rest_pose` into the configuration's text, so that its comments and layout stay."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from msgspec.structs import replace

from so101d.core.errors import Error
from so101d.files.config import parse_settings
from so101d.files.disk import back_up, read_small, write_atomically


def save_rest_pose(path: Path, values: Sequence[float]) -> None:
    pose = tuple(round(value, 1) + 0.0 for value in values)
    entry = f"rest_pose: {list(pose)}"
    try:
        content = read_small(path, "configuration file")
        before, edited = parse_settings(content, path), _edited(content.decode(), entry).encode()
        if parse_settings(edited, path) != replace(before, follower=replace(before.follower, rest_pose=pose)):
            raise Error(f"{path} is laid out in a way that cannot be edited safely.")
        if before.follower.rest_pose:
            back_up(path)
        write_atomically(path.resolve(), edited)
    except (Error, UnicodeDecodeError, KeyError) as error:
        cause = error if isinstance(error, Error) else f"{path} is not plain YAML in UTF-8."
        raise Error(f"{cause}\nAll else is saved. Put this under `follower` yourself:\n  {entry}") from None


def _edited(text: str, entry: str) -> str:
    _, follower = _entries(yaml.compose(text, yaml.SafeLoader))["follower"]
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
