"""A fitted policy's file: a line with its version, one MessagePack map, and that map's CRC-32."""

import re
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta
from msgspec.structs import replace
from numpy.typing import ArrayLike, NDArray

from so101d.core.errors import InputError
from so101d.core.joints import Units
from so101d.core.rig import ONE_ARM, TWO_ARMS, Rig
from so101d.files.disk import write_atomically

# Version 2 adds `arms` and `tasks`. A policy with neither is written as version 1, which every release reads.
VERSION = 2
MAX_BYTES = 2**30
MAX_TICKS = 200
_MAGIC = b"so101d policy "
_CHECKSUM_BYTES = 4


class Recipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The defaults here make the plainest policy. `recipe_for` gives those that work on an arm."""

    kind: str
    horizon: Annotated[int, Meta(ge=1, le=MAX_TICKS)] = 1
    history: Annotated[int, Meta(ge=0, le=MAX_TICKS)] = 0
    action_space: Literal["absolute", "delta"] = "absolute"
    keep_idle: bool = True
    scaled: bool = False
    neighbours: Annotated[int, Meta(ge=1, le=100)] = 1
    select: Literal["greedy", "epsilon-greedy", "softmax", "average"] = "average"
    epsilon: Annotated[float, Meta(ge=0, le=1)] = 0.1
    temperature: Annotated[float, Meta(ge=1e-6, le=1e6)] = 1.0
    seed: Annotated[int, Meta(ge=0, le=2**32 - 1)] = 0
    # Options that only this kind has. Without any the key is left out, so that earlier releases can read it.
    own: dict[str, bool | int | float | str] | msgspec.UnsetType = msgspec.UNSET


SHARED_OPTIONS = [name for name in Recipe.__struct_fields__ if name not in ("kind", "own")]


class Array(msgspec.Struct, frozen=True, omit_defaults=True):
    """Row by row. Only a package's arrays have another type than little-endian float32."""

    shape: tuple[int, ...]
    data: bytes
    dtype: str = "<f4"

    @classmethod
    def of(cls, values: ArrayLike, dtype: str = "<f4") -> "Array":
        array = np.asarray(values, dtype)
        return cls(array.shape, array.tobytes(), dtype)

    def values(self) -> NDArray[Any]:
        if not re.fullmatch(r"\|[biu]1|[<>][iuf][248]", self.dtype):
            raise ValueError(f"an array holds {self.dtype:.20}, not numbers")
        return np.frombuffer(self.data, self.dtype).reshape(self.shape)


class Fitted(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    recipe: Recipe
    units: Units | None
    rate_hz: Annotated[float, Meta(ge=0.01, le=10_000)]
    start_pose: tuple[float, ...] | None
    arrays: dict[str, Array]
    # A checksum of each episode, by which `eval` knows those that the policy has seen.
    fitted_on: tuple[int, ...] = ()
    # The (width, height) of each camera that it looks at.
    cameras: dict[str, tuple[int, int]] = {}
    # The distribution that added its kind, and what that kind's `fit` returned: arrays, and the rest as JSON.
    package: Annotated[str, Meta(pattern=r"^\w[\w.-]{0,99}$")] | None = None
    own_arrays: dict[str, Array] = {}
    metadata: str = "{}"
    arms: Literal[1, 2] = 1
    # By sentence, a whole policy for each task. The outer one then has no arrays.
    tasks: "dict[str, Fitted]" = {}

    def __post_init__(self) -> None:
        if self.start_pose is not None and len(self.start_pose) != self.rig.width:
            raise ValueError(f"`start_pose` has {len(self.start_pose)} values, not {self.rig.width}")
        if any(part.tasks or part.arms != self.arms for part in self.tasks.values()):
            raise ValueError("a policy under `tasks` does not match the whole")

    @property
    def rig(self) -> Rig:
        return ONE_ARM if self.arms == 1 else TWO_ARMS

    def with_arrays(self, arrays: Mapping[str, ArrayLike]) -> "Fitted":
        return replace(self, arrays=self.arrays | {name: Array.of(each) for name, each in arrays.items()})

    def array(self, name: str, *shape: int | None) -> NDArray[np.float32]:
        """Raises ValueError unless it is finite and has this shape, where None is any length but 0."""
        if name not in self.arrays:
            raise ValueError(f"it has no `{name}`")
        array = self.arrays[name].values()
        fits = array.ndim == len(shape) and all(
            wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
        )
        if not (fits and array.size and np.isfinite(array).all()):
            raise ValueError(f"`{name}` has the wrong shape or is not finite")
        return array


def read_fitted(path: Path) -> Fitted:
    """Raises ValueError when the file is ours but damaged, and `InputError` for anything else."""
    if not _is_ours(path):
        raise InputError(f"{path} is not a fitted policy. Give a file that `so101d fit` wrote.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over 1 GiB, the limit for a fitted policy. Copy or fit it again.")
    with path.open("rb") as file:
        version = file.readline(32).removeprefix(_MAGIC).strip()
        if version.isdigit() and int(version) > VERSION:
            raise InputError(
                f"{path} is in format {int(version)}, newer than this so101d reads ({VERSION}). "
                "Update so101d, or fit the policy again."
            )
        content = memoryview(file.read())
    body, checksum = content[:-_CHECKSUM_BYTES], content[-_CHECKSUM_BYTES:]
    if not version.isdigit() or checksum != _checksum(body):
        raise ValueError("it is truncated or has been altered")
    try:
        return msgspec.msgpack.decode(body, type=Fitted)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except msgspec.ValidationError as error:
        # The checksum is right, so an option that we do not know was written on purpose.
        if str(error).startswith(("Invalid enum value", "Object contains unknown field")):
            raise InputError(
                f"{path} was fitted by a newer so101d ({error}). Update so101d, or fit the policy again."
            ) from None
        raise


def check_replaceable(path: Path) -> None:
    if _exists(path) and not _is_ours(path):
        raise InputError(f"{path} exists and is not a fitted policy, so it is kept. Give another --out.")


def write_fitted(path: Path, fitted: Fitted) -> None:
    check_replaceable(path)
    body = msgspec.msgpack.encode(fitted)
    content = b"%b%d\n%b%b" % (
        _MAGIC,
        VERSION if fitted.tasks or fitted.arms > 1 else 1,
        body,
        _checksum(body),
    )
    if len(content) > MAX_BYTES:
        raise InputError("The policy would be over 1 GiB. Fit fewer demonstrations with --episodes.")
    write_atomically(path, content)


def _checksum(body: bytes | memoryview) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES, "little")


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError as error:
        raise InputError(f"Cannot use {path}: {error.strerror}. Check the path.") from None


def _is_ours(path: Path) -> bool:
    if _exists(path) and not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return file.read(len(_MAGIC)) == _MAGIC
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
