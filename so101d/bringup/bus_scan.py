"""Which servos are on a port, at any ID and baud rate, and how fast they answer. It only reads."""

import select
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from so101d.core.calibration import MAX_ID
from so101d.servos import registers as reg
from so101d.servos.bus import PATIENT_SECONDS, Bus
from so101d.servos.exchange import checksum, find_replies
from so101d.servos.poller import Block
from so101d.servos.port import Port, PortError

BAUD = reg.BAUD_RATES[0]
FACTORY_ID = 1
_BROADCAST, _PING, _READ, _SYNC_READ = 0xFE, 0x01, 0x02, 0x82
_ATTEMPTS = 4
_EXCHANGE_BYTES, _TURNAROUND_SECONDS = 20, 0.001


class Found(NamedTuple):
    """`memory` is None where several servos talk at once."""

    id: int
    baud: int
    memory: bytes | None


@dataclass
class Survey:
    servos: list[Found] = field(default_factory=list)
    rejected_bauds: list[int] = field(default_factory=list)


def survey(path: str, expected: Sequence[int] = ()) -> Survey:
    """Looks no further once every expected ID has answered by itself."""
    with Bus(path) as bus:
        servos = [found for servo in expected if (found := _examine(bus.port, servo, BAUD))]
        if expected and sum(found.memory is not None for found in servos) == len(expected):
            return Survey(servos)
        result = Survey(servos + _scan(bus.port, BAUD, skipping=expected))
    for baud in reg.BAUD_RATES[1:]:
        try:
            bus = Bus(path, baud)
        except PortError:
            result.rejected_bauds.append(baud)
            continue
        with bus:
            result.servos += _scan(bus.port, baud)
    return result


def time_reads(port: Port, servo: int, count: int) -> list[float]:
    """The seconds that each answered read of a servo's position took."""
    question = (servo, _READ, reg.POSITION.address, reg.POSITION.size)
    answers = (_ask(port, servo, reg.POSITION.size, question) for _ in range(count))
    return [seconds for data, _, seconds in answers if data]


def time_block_read(port: Port, ids: Sequence[int], block: Block) -> float | None:
    """The seconds until the last servo answers the read that each tick makes."""
    question = (_BROADCAST, _SYNC_READ, block.start, block.length, *ids)
    data, _, seconds = _ask(port, ids[-1], block.length, question)
    return seconds if data else None


def _ask(port: Port, servo: int, length: int, question: tuple[int, ...]) -> tuple[bytes | None, bool, float]:
    """Once, with no retry. Gives `servo`'s data, whether noise came in its place, and the seconds taken."""
    port.clearPort()
    started, heard = time.monotonic(), b""
    request = _send(port, *question)
    deadline = started + PATIENT_SECONDS + length * port.byte_seconds
    while select.select([port], [], [], max(deadline - time.monotonic(), 0))[0] and len(heard) < 4096:
        heard = (heard + port.take()).removeprefix(request)
        if (data := find_replies(heard, length).get(servo)) is not None:
            return data, False, time.monotonic() - started
    return None, len(heard) > length, time.monotonic() - started


def _examine(port: Port, servo: int, baud: int) -> Found | None:
    """Replies that collide can pass the checksum by chance, so more than one block is read."""
    memory = None
    for address, length in ((reg.POSITION.address, reg.POSITION.size), (0, reg.CURRENT.end)):
        garbled = 0
        for _ in range(_ATTEMPTS):
            memory, collided, _seconds = _ask(port, servo, length, (servo, _READ, address, length))
            garbled += collided
            if memory is not None:
                break
        else:
            return Found(servo, baud, None) if garbled >= _ATTEMPTS - 1 else None
    return Found(servo, baud, memory)


def _scan(port: Port, baud: int, skipping: Sequence[int] = ()) -> list[Found]:
    if not _is_anyone_there(port):
        return []
    others = [servo for servo in range(MAX_ID + 2) if servo not in skipping]
    heard = b""
    for servo in others:
        _send(port, servo, _READ, reg.ID.address, 1)
        time.sleep(_EXCHANGE_BYTES * port.byte_seconds + _TURNAROUND_SECONDS)
        heard += port.take()
    time.sleep(PATIENT_SECONDS)
    heard += port.take()
    candidates = [servo for servo in others if bytes([0xFF, 0xFF, servo, 3]) in heard]
    if not candidates and not skipping:
        # Replies that collide may lose their headers, and new servos all have one ID.
        candidates = [FACTORY_ID]
    return [found for servo in candidates if (found := _examine(port, servo, baud))]


def _is_anyone_there(port: Port) -> bool:
    """Several servos answer a broadcast at once, so any noise counts."""
    port.clearPort()
    request = _send(port, _BROADCAST, _PING)
    time.sleep(PATIENT_SECONDS)
    return bool(port.take().removeprefix(request))


def _send(port: Port, servo: int, instruction: int, *parameters: int) -> bytes:
    """Not through the SDK, which would discard the replies that are still to be read."""
    body = bytes([servo, len(parameters) + 2, instruction, *parameters])
    port.writePort([0xFF, 0xFF, *body, checksum(body)])
    return port.last_sent
