"""A fitted policy's file: a line with its version, one MessagePack map, and that map's CRC-32."""

import zlib
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from so101d.core.errors import InputError
from so101d.core.joints import Units
from so101d.core.policy import Spec
from so101d.files.disk import write_atomically
from so101d.kinds.recipe import Recipe

VERSION = 1
MAX_BYTES = 2**30
_MAGIC = b"so101d policy "
_CHECKSUM_BYTES = 4


class Array(msgspec.Struct, frozen=True):
    """Little-endian float32, row by row."""

    shape: tuple[int, ...]
    data: bytes

    @classmethod
    def of(cls, values: ArrayLike) -> "Array":
        array = np.asarray(values, dtype="<f4")
        return cls(array.shape, array.tobytes())


class Fitted(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    recipe: Recipe
    units: Units | None
    rate_hz: Annotated[float, msgspec.Meta(gt=0)]
    start_pose: tuple[float, float, float, float, float, float] | None
    arrays: dict[str, Array]
    # A checksum of each episode, by which `eval` knows those that the policy has seen.
    fitted_on: tuple[int, ...] = ()
    # The (width, height) of each camera that it looks at.
    cameras: dict[str, tuple[int, int]] = {}

    def array(self, name: str, *shape: int | None) -> NDArray[np.float32]:
        """Raises ValueError unless it is finite and has this shape, where None is any length but 0."""
        if name not in self.arrays:
            raise ValueError(f"it has no `{name}`")
        array = np.frombuffer(self.arrays[name].data, "<f4").reshape(self.arrays[name].shape)
        fits = array.ndim == len(shape) and all(
            wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
        )
        if not (fits and array.size and np.isfinite(array).all()):
            raise ValueError(f"`{name}` has the wrong shape or is not finite")
        return array


class FittedPolicy:
    def __init__(self, fitted: Fitted) -> None:
        self.fitted_on = fitted.fitted_on
        self.spec = Spec(
            units=fitted.units,
            cameras=fitted.cameras or (),
            rate_hz=fitted.rate_hz,
            history=fitted.recipe.history,
            start_pose=fitted.start_pose,
        )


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
    except msgspec.ValidationError as error:
        # The checksum is right, so a kind or an option that we do not know was written on purpose.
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
    content = b"%b%d\n%b%b" % (_MAGIC, VERSION, body, _checksum(body))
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
