"""Plays a recording's cues through the system's own player, on a thread, so that nothing waits for it."""

import io
import logging
import math
import subprocess
import tempfile
import threading
import time
import wave
from array import array
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from queue import SimpleQueue

from so101d.core.messages import Cue, CueName
from so101d.core.tunes import TUNES
from so101d.daemon.host import Host

log = logging.getLogger("so101d")

# PulseAudio or PipeWire, PipeWire alone, ALSA, macOS.
_PLAYERS = ("paplay", "pw-play", "aplay", "afplay")
_RATE, _LOUDNESS, _FADE_SECONDS = 22050, 14000, 0.01
# A cue that comes later than this would mislead.
_STALE_SECONDS = 2.0
_PATIENCE_SECONDS = 3.0


class Sounds(Host):
    """`cues` gives the latest ones, as `status` has them."""

    def __init__(self, cues: Callable[[], Sequence[Cue]]) -> None:
        self._cues, self._played_at = cues, -math.inf
        self._queue: SimpleQueue[Cue | None] = SimpleQueue()
        self._players, self._warned = list(_PLAYERS), False
        self._thread = threading.Thread(target=self._play_all, name="sounds", daemon=True)
        self._thread.start()

    def poll(self, now: float) -> None:
        for cue in self._cues():
            if cue.at > self._played_at:
                self._played_at = cue.at
                self._queue.put(cue)

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join(_PATIENCE_SECONDS + 1)

    def _play_all(self) -> None:
        while cue := self._queue.get():
            if not self._play(cue) and not self._warned:
                self._warned = True
                log.info("No sound: there is no sound device, or none of %s.", ", ".join(_PLAYERS))

    def _play(self, cue: Cue) -> bool:
        """False if every player fails. One that does is tried last from then on."""
        with (
            suppress(OSError),
            tempfile.NamedTemporaryFile(prefix=f"so101d-{cue.name}-", suffix=".wav") as file,
        ):
            file.write(_wav(cue.name))
            file.flush()
            for player in list(self._players):
                if time.monotonic() - cue.at > _STALE_SECONDS or _has_played(player, file.name):
                    return True
                self._players.append(self._players.pop(0))
        return False


def _has_played(player: str, file: str) -> bool:
    with suppress(OSError, subprocess.SubprocessError):
        none = subprocess.DEVNULL
        # In a process group of its own, Ctrl-C does not cut it short.
        done = subprocess.run(
            [player, file], stdin=none, stdout=none, stderr=none, timeout=_PATIENCE_SECONDS, process_group=0
        )
        return done.returncode == 0
    return False


@cache
def _wav(name: CueName) -> bytes:
    samples = array("h")
    for pitch, seconds in TUNES[name]:
        for at in (step / _RATE for step in range(round(seconds * _RATE))):
            # A note that starts or stops at once clicks.
            fade = min(at / _FADE_SECONDS, (seconds - at) / _FADE_SECONDS, 1)
            samples.append(round(_LOUDNESS * fade * math.sin(math.tau * pitch * at)))
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, _RATE, len(samples), "NONE", ""))
        sound.writeframes(samples.tobytes())
    return file.getvalue()
