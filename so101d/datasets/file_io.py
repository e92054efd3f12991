"""Reading and writing a dataset's JSON and Parquet files, within limits, with one error for a bad file."""

import json
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from so101d.core.errors import InputError
from so101d.core.text import printable
from so101d.core.validation import in_words

COPY_AGAIN = "Download or copy the dataset again."
_LFS_POINTER = b"version https://git-lfs"
LFS_PULL = "Install Git LFS, and run `git lfs pull` in the dataset's folder."
# docs/guides/datasets.md states these limits.
MAX_ROWS = 10**7
_MAX_DOCUMENT_BYTES = 4 * 2**20
_MAX_FILE_BYTES = 2**30
_MAX_TABLE_BYTES = 8 * 2**30
_Document = TypeVar("_Document")


class FileError(InputError):
    """A stored file is missing or wrong. `problem` follows its name; like faults share a `cause`."""

    def __init__(self, file: Path, problem: str, remedy: str = COPY_AGAIN, cause: str = "damaged") -> None:
        self.file, self.problem, self.remedy, self.cause = file, printable(problem), remedy, cause
        super().__init__(f"{printable(file)} {self.problem}. {remedy}")


@contextmanager
def reading(file: Path) -> Iterator[None]:
    """Turns whatever a missing or damaged `file` raises into one message."""
    # Unlike `Path.is_file`, this takes a name that is too long.
    if not os.path.isfile(file):  # noqa: PTH113
        raise FileError(file, "is missing", COPY_AGAIN, "missing")
    try:
        yield
    except PermissionError:
        raise FileError(file, "may not be read", "Check its owner and permissions.", "permission") from None
    except KeyError as error:
        raise FileError(file, f"lacks {error}", COPY_AGAIN, "columns") from None
    except (OSError, ValueError, TypeError, ArithmeticError, RecursionError, pa.ArrowException) as error:
        if is_lfs_pointer(file):
            raise FileError(file, "is only a Git LFS pointer, without its content", LFS_PULL, "lfs") from None
        raise FileError(file, f"is truncated or damaged ({in_words(error).strip()[:300]})") from None


def is_lfs_pointer(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as stream:
        return stream.read(len(_LFS_POINTER)) == _LFS_POINTER
    return False


def read_bytes(file: Path, limit: int = _MAX_FILE_BYTES) -> bytes:
    with reading(file):
        if file.stat().st_size > limit:
            raise FileError(file, f"is over {limit // 2**20} MiB, which is the limit")
        return file.read_bytes()


def read_document(file: Path, kind: type[_Document]) -> _Document:
    with reading(file):
        return msgspec.convert(json.loads(read_bytes(file, _MAX_DOCUMENT_BYTES)), kind)


def read_json(file: Path) -> dict[str, Any]:
    return read_document(file, dict[str, Any])


def read_lines(file: Path, kind: type[_Document]) -> Iterator[_Document]:
    """A JSON document on each line."""
    with reading(file):
        for number, line in enumerate(read_bytes(file).splitlines(), 1):
            try:
                if line.strip():
                    yield msgspec.convert(json.loads(line), kind)
            except ValueError as error:
                raise ValueError(f"line {number}: {in_words(error)}") from None


def read_table(file: Path, columns: Collection[str] | Callable[[str], bool] | None = None) -> Any:
    """With all columns, or with those of `columns` that it has."""
    with reading(file):
        parquet = open_table(file)
        if columns is None:
            return parquet.read(use_threads=False)
        wanted = columns if callable(columns) else columns.__contains__
        return parquet.read(list(filter(wanted, parquet.schema_arrow.names)), use_threads=False)


def open_table(file: Path) -> Any:
    # Buffering is for remote files. On a small local one it doubles the time.
    parquet = pq.ParquetFile(file, pre_buffer=False)
    metadata = parquet.metadata
    size = sum(metadata.row_group(at).total_byte_size for at in range(metadata.num_row_groups))
    if metadata.num_rows > MAX_ROWS or size > _MAX_TABLE_BYTES:
        raise FileError(file, f"is over the limit of {MAX_ROWS:,} rows or {_MAX_TABLE_BYTES // 2**30} GiB")
    return parquet


def count_rows(file: Path) -> int:
    with reading(file):
        return int(pq.read_metadata(file).num_rows)


def write_json(file: Path, document: Any) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(document, indent=4) + "\n")


def write_table(file: Path, table: Any) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, file)
