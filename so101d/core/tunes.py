"""What each cue of a recording sounds like, on the daemon's machine and in the dashboard."""

from so101d.core.messages import CueName

# Each note's pitch in Hz and its length in seconds. They differ in direction and rhythm, not only in pitch.
TUNES: dict[CueName, tuple[tuple[int, float], ...]] = {
    "countdown": ((660, 0.08),),
    "start": ((660, 0.1), (1320, 0.25)),
    "end": ((880, 0.1), (440, 0.25)),
    "redo": ((990, 0.06), (740, 0.06), (990, 0.06), (740, 0.06)),
    "doubtful": ((294, 0.22), (277, 0.22), (262, 0.3)),
    "finished": ((523, 0.1), (659, 0.1), (784, 0.1), (1047, 0.25)),
}
