"""Finding one episode's rows in a Parquet file that may hold many."""

from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from so101d.datasets import file_io
from so101d.datasets.file_io import FileError

_LONG_FILE_ROWS, _BATCH_ROWS = 20_000, 2048


class _WholeFile:
    """Its rows are sorted into episodes once. A failure is kept too, as many episodes may share the file."""

    def __init__(self, path: Path, columns: tuple[str, ...] | None) -> None:
        self.path, self._failure = path, None
        try:
            with file_io.reading(path):
                self._table = file_io.read_table(path, columns and ("episode_index", *columns))
                if (episodes := self._table["episode_index"]).null_count:
                    raise ValueError("`episode_index` has empty cells")
                self._numbers = np.asarray(episodes.cast(pa.int64()))
                if (np.diff(self._numbers) < 0).any():
                    order = np.argsort(self._numbers, kind="stable")
                    self._table, self._numbers = self._table.take(order), self._numbers[order]
        except FileError as error:
            self._failure = error

    def rows_of(self, episode: int) -> Any:
        if self._failure:
            raise self._failure.with_traceback(None)
        start, stop = np.searchsorted(self._numbers, [episode, episode + 1]).tolist()
        return self._table.slice(start, stop - start)


class _LongFile:
    """Read in batches for as long as its episodes are asked for in order, so that memory stays flat."""

    def __init__(self, path: Path, columns: tuple[str, ...] | None, spans: dict[int, range]) -> None:
        self.path, self._columns, self._spans = path, columns, spans
        file = pq.ParquetFile(path, buffer_size=2**16, pre_buffer=False)
        names = columns and [it for it in file.schema_arrow.names if it in ("episode_index", *columns)]
        self._batches = file.iter_batches(_BATCH_ROWS, columns=names, use_threads=False)
        # The batches at hand, and the row of the file that they begin with.
        self._held: list[Any] = []
        self._first = 0
        self._whole: _WholeFile | None = None

    @classmethod
    def of(cls, path: Path, columns: tuple[str, ...] | None) -> "_LongFile | None":
        """None for a file that is short, out of order or damaged."""
        with suppress(FileError), file_io.reading(path):
            if file_io.count_rows(path) > _LONG_FILE_ROWS:
                numbers = file_io.read_table(path, ["episode_index"])["episode_index"].to_numpy()
                if numbers.dtype.kind == "i" and (numbers[1:] >= numbers[:-1]).all():
                    edges = [0, *(np.flatnonzero(numbers[1:] != numbers[:-1]) + 1).tolist(), len(numbers)]
                    return cls(path, columns, {int(numbers[a]): range(a, b) for a, b in pairwise(edges)})
        return None

    def rows_of(self, episode: int) -> Any:
        span = self._spans.get(episode)
        if not self._whole and span and span.start >= self._first:
            with suppress(FileError, StopIteration), file_io.reading(self.path):
                while self._first + sum(map(len, self._held)) < span.stop:
                    self._held.append(next(self._batches))
                    while self._held and self._first + len(self._held[0]) <= span.start:
                        self._first += len(self._held.pop(0))
                return pa.Table.from_batches(self._held).slice(span.start - self._first, len(span))
        self._whole = self._whole or _WholeFile(self.path, self._columns)
        return self._whole.rows_of(episode)


DataFile = _WholeFile | _LongFile


def open_data_file(path: Path, columns: tuple[str, ...] | None) -> DataFile:
    return _LongFile.of(path, columns) or _WholeFile(path, columns)
