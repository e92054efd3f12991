"""From a command over HTTP to a request. A client names only what the configuration allows."""

import os
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar, cast, get_args

import msgspec

from so101d.core.errors import InputError
from so101d.core.requests import MotionWord, PolicyChoice, RecordingOrder, RecordingWord, Request
from so101d.core.settings import WebSettings

_WORDS = (*get_args(MotionWord), *get_args(RecordingWord))
# The keys of each command's body: those that it needs, and those that it may have.
_KEYS = {
    "policy": (("name",), ("task", "seed")),
    "replay": (("dataset", "episode"), ("units",)),
    "record": (("dataset", "task"), ("episodes", "episode_seconds", "reset_seconds", "codec", "units")),
}
COMMANDS = (*_WORDS, *_KEYS)
_DATASET_NAME = re.compile(r"\w[\w.-]{0,59}")
_MAX_LISTED = 200

Kind = TypeVar("Kind")


class NotAllowedError(InputError):
    pass


def request_for(command: str, body: bytes, web: WebSettings) -> Request:
    given = _fields(command, body)
    if command in _WORDS:
        return cast(Request, command)
    if command == "policy":
        spec = _policy(given.pop("name"), web)
        return _checked(given | {"spec": spec, "folder": web.policy_folder}, PolicyChoice)
    dataset = str(_dataset(given.pop("dataset"), web))
    if command == "replay":
        # `episode` is sure to be there. Without it, the path would be loaded as a policy.
        return _checked(given | {"spec": dataset}, PolicyChoice)
    return _checked(given | {"dataset": dataset}, RecordingOrder)


def existing_datasets(web: WebSettings) -> list[str]:
    found = []
    for name, folder in web.datasets.items():
        with suppress(OSError):
            for info in islice(Path(folder).glob("*/meta/info.json"), _MAX_LISTED):
                with suppress(NotAllowedError):
                    _dataset(dataset := f"{name}/{info.parts[-3]}", web)
                    found.append(dataset)
    return sorted(found)


def _fields(command: str, body: bytes) -> dict[str, Any]:
    try:
        document = msgspec.json.decode(body.strip() or b"{}", type=dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not a JSON object: {error}.") from None
    needed, optional = _KEYS.get(command, ((), ()))
    for key in document.keys() - {*needed, *optional}:
        known = ", ".join((*needed, *optional)) or "nothing"
        raise InputError(f"`{command}` does not take `{key:.40}`. It takes {known}.")
    given = {key: value for key, value in document.items() if value is not None}
    for key in needed:
        if key not in given:
            raise InputError(f"`{command}` needs `{key}`.")
    return given


def _checked(fields: dict[str, Any], kind: type[Kind]) -> Kind:
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{str(error).replace('$.', ''):.200}.") from None


def _policy(name: object, web: WebSettings) -> str:
    if not isinstance(name, str) or name not in web.policies:
        known = ", ".join(web.policies) or "none"
        raise NotAllowedError(f"Only a policy named under `web.policies` can be started here: {known}.")
    return web.policies[name]


def _dataset(text: object, web: WebSettings) -> Path:
    folder, _, name = str(text).rpartition("/")
    if folder not in web.datasets or not _DATASET_NAME.fullmatch(name):
        raise NotAllowedError(
            "Give a dataset as FOLDER/NAME. NAME has up to 60 letters, digits, _ . and -, and FOLDER is "
            f"named under `web.datasets`: {', '.join(web.datasets) or 'none'}."
        )
    root = Path(os.path.realpath(web.datasets[folder]))
    if (path := Path(os.path.realpath(root / name))).parent != root:
        raise NotAllowedError(f"{text} is a link out of its folder. Add its real folder to `web.datasets`.")
    return path
