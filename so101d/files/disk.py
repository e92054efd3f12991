"""Reading small files that users edit, and replacing files without ever leaving half of one."""

import os
import time
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any

from so101d.core.errors import Error, InputError

MAX_EDITED_BYTES = 64 * 1024


def read_small(path: Path, kind: str) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_EDITED_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the {kind} {path}: {error.strerror}. Check the path.") from None
    if len(content) > MAX_EDITED_BYTES:
        raise InputError(
            f"{path} is over {MAX_EDITED_BYTES // 1024} KiB, so it is not a {kind}. Check the path."
        )
    return content


def folded(pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    """A mapping whose keys ignore letter case and outer spaces. A repeated key is a ValueError."""
    mapping = {}
    for key, value in pairs:
        name = str(key).strip().lower()
        if name in mapping:
            raise ValueError(f"the key `{name}` appears twice; keep one")
        mapping[name] = value
    return mapping


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_atomically(path: Path, content: bytes) -> None:
    """After a crash or a power cut, `path` holds either its old content or all of the new."""
    draft = path.parent / f".{path.name}.draft"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        sync_folder(path.parent)
    except OSError as error:
        raise Error(
            f"Cannot write {path}: {error.strerror}. Check the path, its permissions and the free space."
        ) from error


def backup_path(path: Path) -> Path:
    """A name beside `path` that is still free."""
    names = (f"{path.name}.{time.strftime('%Y-%m-%d')}-{number}.bak" for number in count(1))
    return next(free for name in names if not os.path.lexists(free := path.with_name(name)))


def back_up(path: Path) -> Path | None:
    """The copy's path, if there is a file to copy."""
    if not os.path.lexists(path):
        return None
    write_atomically(backup := backup_path(path), read_small(path, "configuration or calibration file"))
    return backup
