"""A camera's newest frames, in shared memory. One process writes, any number read, nobody waits.

The memory has no name, only a descriptor, so it cannot outlive the processes that use it.
"""

import mmap
import os
import struct
import sys
import tempfile
import time

from so101d.core.messages import FrameRef

SLOTS = 16
_NEWEST = struct.Struct("Q")
# Frame number (0 while it is being written), capture time, arrival time, width, height.
_SLOT = struct.Struct("QddII")
_HEADER_BYTES = mmap.PAGESIZE


def create_ring(frame_bytes: int) -> int:
    """The descriptor of a new ring. Pages that no frame reaches cost no memory."""
    if sys.platform == "linux":
        descriptor = os.memfd_create("so101d-frames")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, _HEADER_BYTES + SLOTS * frame_bytes)
    return descriptor


class RingIndex:
    """Knows which frame is newest, and maps no pixels."""

    def __init__(self, descriptor: int, mapped_bytes: int = _HEADER_BYTES) -> None:
        self._memory = mmap.mmap(descriptor, mapped_bytes)

    def newest(self) -> FrameRef | None:
        return self.frame(*_NEWEST.unpack_from(self._memory))

    def frame(self, number: int) -> FrameRef | None:
        stored, captured, _, _, _ = _SLOT.unpack_from(self._memory, _entry(number))
        return FrameRef(number, captured) if number and stored == number else None

    def arrival(self, number: int) -> float:
        """When a frame came into the ring, which for a USB camera is well after its capture."""
        return float(_SLOT.unpack_from(self._memory, _entry(number))[2])

    def size(self, number: int) -> tuple[int, int]:
        """A frame's width and height."""
        return _SLOT.unpack_from(self._memory, _entry(number))[3:]


class Ring(RingIndex):
    def __init__(self, descriptor: int) -> None:
        size = os.fstat(descriptor).st_size
        super().__init__(descriptor, size)
        self.frame_bytes = (size - _HEADER_BYTES) // SLOTS

    def put(self, pixels: memoryview, width: int, height: int, captured: float) -> None:
        number = _NEWEST.unpack_from(self._memory)[0] + 1
        start = self._start(number)
        _SLOT.pack_into(self._memory, _entry(number), 0, captured, time.monotonic(), width, height)
        self._memory[start : start + width * height * 3] = pixels
        # Not pack_into, which zeroes its bytes first, for a reader to see.
        self._memory[_entry(number) : _entry(number) + _NEWEST.size] = _NEWEST.pack(number)
        self._memory[: _NEWEST.size] = _NEWEST.pack(number)

    def copy(self, number: int) -> tuple[bytearray, int, int] | None:
        """A frame's RGB bytes, width and height, or None once it has been overwritten."""
        before = _SLOT.unpack_from(self._memory, _entry(number))
        stored, _, _, width, height = before
        start = self._start(number)
        pixels = bytearray(memoryview(self._memory)[start : start + width * height * 3])
        intact = stored == number and _SLOT.unpack_from(self._memory, _entry(number)) == before
        return (pixels, width, height) if intact else None

    def _start(self, number: int) -> int:
        return _HEADER_BYTES + number % SLOTS * self.frame_bytes


def _entry(number: int) -> int:
    return _NEWEST.size + number % SLOTS * _SLOT.size
