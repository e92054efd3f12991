"""Writes the configuration's `workspace`, and leaves the rest of its text as it is."""

from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec.structs import asdict, replace

from so101d.core.errors import Error
from so101d.core.settings import Table, WorkspaceSettings
from so101d.files.config import parse_settings
from so101d.files.disk import back_up, read_small, write_atomically


def save_table(path: Path, arm: str, table: Table) -> None:
    content = read_small(path, "configuration file")
    before = parse_settings(content, path)
    changes: dict[str, Any] = {arm: table} if arm else asdict(table)
    wanted = replace(before.workspace or WorkspaceSettings(), **changes)
    keys = _given(msgspec.json.decode(msgspec.json.encode(wanted)))
    try:
        edited = _edited(content.decode(), keys).encode()
        if parse_settings(edited, path) != replace(before, workspace=wanted):
            raise Error(f"{path} is laid out in a way that cannot be edited safely.")
        if before.workspace:
            back_up(path)
        write_atomically(path.resolve(), edited)
    except (Error, UnicodeDecodeError) as error:
        cause = error if isinstance(error, Error) else f"{path} is not in UTF-8."
        raise Error(f"{cause}\nPut this into it yourself:\n{_entry(keys, False)}") from None


def _given(section: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _given(value) if isinstance(value, dict) else value
        for key, value in section.items()
        if value not in (None, [0, 0, 0])
    }


def _entry(keys: dict[str, Any], flow: bool) -> str:
    text = yaml.safe_dump({"workspace": keys}, default_flow_style=flow or None, sort_keys=False, width=1000)
    return text.strip()[1:-1] if flow else text.strip()


def _edited(text: str, keys: dict[str, Any]) -> str:
    root: Any = yaml.compose(text, yaml.SafeLoader)
    newline = "\r\n" if "\r\n" in text else "\n"
    gap = newline + " " * root.value[0][0].start_mark.column
    entry = _entry(keys, root.flow_style).replace("\n", gap)
    for key, value in root.value:
        if key.value.strip().lower() == "workspace":
            return text[: key.start_mark.index] + entry + text[_end(value) :]
    at = _end(root.value[-1][1])
    if root.flow_style:
        return f"{text[:at]}, {entry}{text[at:]}"
    line_end = (text + newline).index(newline, at)
    return f"{text[:line_end]}{newline}{gap}{entry}{text[line_end:] or newline}"


def _end(node: Any) -> int:
    """A block's own end lies past the comments that follow it."""
    if isinstance(node, yaml.ScalarNode) or node.flow_style:
        return int(node.end_mark.index)
    return _end(node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1])
