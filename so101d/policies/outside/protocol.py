"""openpi's messages: msgpack maps that hold arrays as maps. Only the entries that we use are decoded."""

import logging
import math
import os
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Raw
from numpy.typing import NDArray

from so101d.core.errors import Error, InputError
from so101d.core.poses import MAX_ROWS

STATE_KEY, TASK_KEY, ACTION_KEY = "observation/state", "prompt", "actions"
# What the protocol has no place for travels under this key, which stock peers ignore.
OUR_KEY = "so101d"
VERSION = 1
API_KEY_VARIABLE = "SO101D_API_KEY"
MIB = 1024 * 1024

_MAP = Annotated[dict[str, Raw], Meta(max_length=256)]
_ARRAY_MAP = Annotated[dict[bytes, Raw], Meta(max_length=4)]
_DTYPE = Annotated[str, Meta(pattern=r"^([<>][fiu][248]|\|[iu]1)$")]
_SHAPE = Annotated[list[Annotated[int, Meta(ge=0, le=2**16)]], Meta(max_length=4)]
_LIST = Annotated[list[float | Annotated[list[float], Meta(max_length=64)]], Meta(max_length=MAX_ROWS)]

# At DEBUG the library logs every header, the API key included, and at ERROR a traceback for each bad peer.
library_log = logging.Logger("websockets", logging.CRITICAL)


class ProtocolError(Error):
    """A message breaks the protocol. The text continues "the message ..."."""


def api_key() -> str | None:
    key = os.environ.get(API_KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{API_KEY_VARIABLE} must be one line of ASCII. Set it again.")
    return key or None


def is_loopback(host: str) -> bool:
    return host in ("localhost", "127.0.0.1", "::1")


def encode(message: Mapping[str, Any]) -> bytes:
    return msgspec.msgpack.encode(message, enc_hook=_array_as_map)


def _array_as_map(array: NDArray[Any]) -> dict[bytes, Any]:
    return {b"__ndarray__": True, b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}


class Message:
    """A received map. Entries stay bytes until asked for by type, so a peer cannot choose what is built."""

    def __init__(self, data: bytes | str | Raw) -> None:
        try:
            if isinstance(data, str):
                raise ValueError("it is text")
            self._entries: dict[str, Raw] = _decode(data, _MAP)
        except ValueError as error:
            raise ProtocolError(f"is not a msgpack map of openpi's protocol ({error})") from None

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    def names(self) -> list[str]:
        return list(self._entries)

    def section(self, key: str) -> "Message":
        return Message(self._entries.get(key, encode({})))

    def value(self, key: str, kind: Any, default: Any = None) -> Any:
        try:
            return _decode(self._entries[key], kind) if key in self else default
        except ValueError as error:
            raise ProtocolError(f"has a wrong `{key}` ({error})") from None

    def axes(self, key: str) -> int:
        """Of an array of any type, and 0 for whatever else."""
        try:
            return len(_decode(_decode(self._entries[key], _ARRAY_MAP)[b"shape"], _SHAPE))
        except (KeyError, ValueError):
            return 0

    def array(self, key: str) -> NDArray[Any]:
        if key not in self:
            raise ProtocolError(f"has no `{key}`, only: {', '.join(self._entries) or 'nothing':.200}")
        try:
            return _array(self._entries[key])
        except ValueError as error:
            raise ProtocolError(f"has a `{key}` that is not an array of numbers ({error})") from None


def _decode(data: bytes | Raw, kind: Any) -> Any:
    try:
        return msgspec.msgpack.decode(data, type=kind)
    except (RecursionError, msgspec.DecodeError) as error:
        raise ValueError(f"{error!s:.200}") from None


def _array(data: Raw) -> NDArray[Any]:
    found = _decode(data, _ARRAY_MAP | _LIST)
    if isinstance(found, list):
        return np.array(found, dtype=np.float64)
    if set(found) != {b"__ndarray__", b"data", b"dtype", b"shape"}:
        raise ValueError("its keys are not those of an array")
    dtype, shape = np.dtype(_decode(found[b"dtype"], _DTYPE)), _decode(found[b"shape"], _SHAPE)
    content = _decode(found[b"data"], bytearray)
    if len(content) != math.prod(shape) * dtype.itemsize:
        raise ValueError(f"shape {shape} of {dtype} does not match its {len(content)} bytes")
    return np.frombuffer(content, dtype).reshape(shape)
