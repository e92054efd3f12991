"""From a command over HTTP to a request. A client names only what the configuration allows."""

import os
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from so101d.core.addresses import shown_spec
from so101d.core.errors import InputError
from so101d.core.requests import Request
from so101d.core.settings import WebSettings
from so101d.core.text import listed
from so101d.core.validation import in_words
from so101d.ipc.commands import COMMANDS, Commands

_DATASET_NAME = re.compile(r"\w[\w.-]{0,59}")
_MAX_LISTED = 200
FITTED = ".fitted"
_FITTED_NAME = re.compile(rf"\w[\w.-]{{0,99}}\{FITTED}")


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
        given["dataset"] = (dataset_path if command == "record" else dataset_source)(given["dataset"], web)
    getattr(builder, command)(**given)
    return builder.request


def existing_datasets(web: WebSettings) -> list[str]:
    found = []
    for name, folder in web.datasets.items():
        with suppress(OSError):
            for info in islice(Path(folder).glob("*/meta/info.json"), _MAX_LISTED):
                with suppress(NotAllowedError):
                    dataset_path(dataset := f"{name}/{info.parts[-3]}", web)
                    found.append(dataset)
    return sorted(found)


def fitted_policies(web: WebSettings) -> dict[str, str]:
    """The files that the dashboard has fitted, by FOLDER/NAME. No link or folder is among them."""
    found = {}
    for name, folder in web.datasets.items():
        with suppress(OSError):
            for file in islice(Path(folder).glob(f"*{FITTED}"), _MAX_LISTED):
                if _FITTED_NAME.fullmatch(file.name) and file.is_file() and not file.is_symlink():
                    found[f"{name}/{file.name}"] = str(file)
    return dict(sorted(found.items()))


def name_of(spec: str, web: WebSettings) -> str | None:
    """Of a policy, from its `spec` in a status."""
    fitted = fitted_policies(web) if spec.endswith(FITTED) else {}
    return next((name for name, each in (web.policies | fitted).items() if shown_spec(each) == spec), None)


def _fields(command: str, body: bytes) -> dict[str, Any]:
    try:
        document = msgspec.json.decode(body.strip() or b"{}", type=dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not a JSON object: {in_words(error)}.") from None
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
    allowed = web.policies | fitted_policies(web)
    if not isinstance(name, str) or name not in allowed:
        raise NotAllowedError(
            f"Only a policy that is named under `web.policies`, or was fitted here, can be started: "
            f"{listed(allowed) or 'none'}."
        )
    return allowed[name]


def _parts(text: object, web: WebSettings) -> tuple[str, str]:
    folder, _, name = str(text).rpartition("/")
    if folder not in web.datasets:
        raise NotAllowedError(
            "Give a dataset as FOLDER/NAME, where FOLDER is named under `web.datasets`: "
            f"{', '.join(web.datasets) or 'none'}."
        )
    if not _DATASET_NAME.fullmatch(name):
        raise NotAllowedError(
            "A dataset's name has up to 60 letters, digits, _ . and -, and starts with a letter or a digit. "
            "It has no spaces, as in pick-tape."
        )
    return folder, name


def local_folders(web: WebSettings) -> list[str]:
    return [name for name, folder in web.datasets.items() if not folder.startswith("hf://")]


def dataset_source(text: object, web: WebSettings) -> Path | str:
    folder, name = _parts(text, web)
    if folder in local_folders(web):
        return dataset_path(text, web)
    return f"{web.datasets[folder].rstrip('/')}/{name}"


def dataset_path(text: object, web: WebSettings) -> Path:
    folder, name = _parts(text, web)
    if folder not in local_folders(web):
        raise NotAllowedError(f"{folder} is on the Hub, so it can only be replayed. Use another folder.")
    root = Path(os.path.realpath(web.datasets[folder]))
    if (path := Path(os.path.realpath(root / name))).parent != root:
        raise NotAllowedError(f"{text} is a link out of its folder. Add its real folder to `web.datasets`.")
    return path
