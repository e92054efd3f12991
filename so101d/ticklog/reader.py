"""Reading tick logs from start to end, one chunk in memory at a time, as far as they are whole."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
from mcap import records
from mcap.stream_reader import StreamReader, breakup_chunk

from so101d.core.errors import InputError
from so101d.ticklog import records as stored

_MAX_RECORD_BYTES = 16 * 1024 * 1024
_DECODERS = {topic: msgspec.json.Decoder(kind) for kind, topic in stored.TOPICS.items()}


class Log:
    """A file, or a folder of them. Reading fills `notes` with what could not be read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.notes: list[str] = []
        try:
            found = sorted(path.iterdir()) if path.is_dir() else None
            self.files = [
                each for each in ([path] if found is None else found) if _wanted(each, named=found is None)
            ]
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        if not self.files:
            raise InputError(f"There is no .mcap file at {path}. `so101d serve` logs its tick log's folder.")

    def __iter__(self) -> Iterator[tuple[float, stored.Record]]:
        """Each record, with its time in seconds since 1970."""
        for file in self.files:
            yield from self._read(file)

    def _read(self, file: Path) -> Iterator[tuple[float, stored.Record]]:
        ours, topics = False, {}
        try:
            for record in _unpacked(file):
                if isinstance(record, records.Metadata) and record.name == stored.MARK:
                    _check_version(file, int(record.metadata["version"]))
                    ours = True
                elif isinstance(record, records.Channel):
                    topics[record.id] = record.topic
                elif isinstance(record, records.Message):
                    if not ours:
                        break
                    if decoder := _DECODERS.get(topics[record.channel_id]):
                        yield record.log_time / 1e9, decoder.decode(record.data)
        except InputError:
            raise
        except OSError as error:
            self.notes.append(f"Cannot read {file.name}: {error.strerror}.")
            return
        except Exception:
            # Damage raises whatever `struct`, a decompressor or the decoder does.
            if ours:
                self.notes.append(
                    f"{file.name} is still open, was cut short or is damaged. It was read up to there."
                )
        if not ours:
            self.notes.append(f"{file.name} is not a tick log of so101d.")


def _wanted(path: Path, named: bool) -> bool:
    return (named or path.suffix.lower() == ".mcap") and path.is_file()


def _unpacked(file: Path) -> Iterator[records.McapRecord]:
    with file.open("rb") as stream:
        for record in StreamReader(stream, emit_chunks=True, record_size_limit=_MAX_RECORD_BYTES).records:
            if not isinstance(record, records.Chunk):
                yield record
            elif record.uncompressed_size > _MAX_RECORD_BYTES:
                raise ValueError("an oversized chunk")
            else:
                yield from breakup_chunk(record, validate_crc=True)


def _check_version(file: Path, version: int) -> None:
    if version > stored.VERSION:
        raise InputError(
            f"{file} is a tick log of version {version}, and this release reads up to {stored.VERSION}. "
            "Upgrade so101d."
        )
