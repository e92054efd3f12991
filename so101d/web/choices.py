"""From a command over HTTP to a request. A client names only what the configuration allows."""

import os
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from so101d.core.errors import InputError
from so101d.core.requests import Request
from so101d.core.settings import WebSettings
from so101d.ipc.commands import COMMANDS, Commands

_DATASET_NAME = re.compile(r"\w[\w.-]{0,59}")
_MAX_LISTED = 200


class NotAllowedError(InputError):
    pass


class _Builder(Commands):
    def __init__(self, web: WebSettings, asked_at: float) -> None:
        self._web, self._asked_at = web, asked_at

    def _send(self, command: str, options: dict[str, Any] | None = None) -> None:
        if options and "folder" in options:
            options["folder"] = self._web.policy_folder
        self.request = Request(command, self._asked_at, options)


def request_for(command: str, body: bytes, web: WebSettings, asked_at: float) -> Request:
    """The daemon checks the types and bounds of its options."""
    given, builder = _fields(command, body), _Builder(web, asked_at)
    if "name" in given:
        given["spec"] = _policy(given.pop("name"), web)
    if "dataset" in given:
        given["dataset"] = _dataset(given["dataset"], web, writing=command == "record")
    getattr(builder, command)(**given)
    return builder.request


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
    # A policy goes by its name in the configuration.
    keys = {"name" if key == "spec" else key: each for key, each in COMMANDS[command].items()}
    for key in document.keys() - keys.keys():
        raise InputError(f"`{command}` does not take `{key:.40}`. It takes {', '.join(keys) or 'nothing'}.")
    given = {key: value for key, value in document.items() if value is not None}
    for key, parameter in keys.items():
        if parameter.default is parameter.empty and key not in given:
            raise InputError(f"`{command}` needs `{key}`.")
    return given


def _policy(name: object, web: WebSettings) -> str:
    if not isinstance(name, str) or name not in web.policies:
        known = ", ".join(web.policies) or "none"
        raise NotAllowedError(f"Only a policy named under `web.policies` can be started here: {known}.")
    return web.policies[name]


def _dataset(text: object, web: WebSettings, writing: bool = False) -> Path | str:
    folder, _, name = str(text).rpartition("/")
    if folder not in web.datasets or not _DATASET_NAME.fullmatch(name):
        raise NotAllowedError(
            "Give a dataset as FOLDER/NAME. NAME has up to 60 letters, digits, _ . and -, and FOLDER is "
            f"named under `web.datasets`: {', '.join(web.datasets) or 'none'}."
        )
    if web.datasets[folder].startswith("hf://"):
        if writing:
            raise NotAllowedError(
                f"{folder} is on the Hub, so it can only be replayed. Record to another folder."
            )
        return f"{web.datasets[folder].rstrip('/')}/{name}"
    root = Path(os.path.realpath(web.datasets[folder]))
    if (path := Path(os.path.realpath(root / name))).parent != root:
        raise NotAllowedError(f"{text} is a link out of its folder. Add its real folder to `web.datasets`.")
    return path
