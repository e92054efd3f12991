"""What a seed does, and when. The plan repeats exactly; how the processes interleave does not."""

import random
from itertools import cycle
from typing import NamedTuple

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
POLICIES = ("wild", "extreme", "slow", "raising", "nan", "chunked")
PROCESSES = ("control", "policies", "cameras", "recording", "recording.saver", "web")
_STARTS = ("teleop", "policy", "policy", "replay", "resume", "takeover")
_MARKS = ("next", "redo", "success", "failure")
WORDS = (*_STARTS, *_MARKS, "record", "end", "handback", "hold", "stop", "park", "clear", "release")
# On average. All of them fit into 45 s.
_FAULT_SECONDS = 1.2
# Each fault, and the line that ends it.
FAULTS = [
    *(
        (f"{arm} {fault}", f"{arm} {cure}")
        for arm, volts in (("follower", "{volts}"), ("leader", "5"))
        for fault, cure in (
            ("unplug", "plug"),
            ("lose {chance}", "mend"),
            ("corrupt {chance}", "mend"),
            ("late {chance}", "mend"),
            ("cut {count}", "mend"),
            ("delay {delay}", "delay 0"),
            ("volts {wrong_volts}", f"volts {volts}"),
        )
    ),
    ("{joint} block", "{joint} free"),
    ("{joint} brownout", None),
    ("{joint} trip", None),
    ("{joint} turn {turns}", "{joint} brownout"),
    *((f"{{joint}} heat {celsius}", "{joint} heat 30") for celsius in (58, 67, 75)),
    ("up unplug", "up plug"),
    ("up stall", "up plug"),
    *((f"kill {name}", None) for name in PROCESSES),
    *((f"freeze {name}", None) for name in PROCESSES),
]


class Order(NamedTuple):
    """The next order comes `pause` after this one is sent or, if it is `awaited`, after it is answered."""

    client: str
    word: str
    arguments: dict
    pause: float
    awaited: bool


class Fault(NamedTuple):
    time: float
    line: str
    seconds: float
    cure: str | None


def _deck(draw, cards):
    """Each card once before any comes again, so that a short run meets them all."""
    while True:
        yield from draw.sample(cards, len(cards))


def orders(seed):
    """Without end. A slow machine gets through fewer, and each scene still means the same."""
    draw = random.Random(f"orders {seed}")
    policies, words, starts = _deck(draw, POLICIES), _deck(draw, WORDS), _deck(draw, _STARTS)
    followed = cycle(["teleop", "script"])

    def order(word, pause, awaited=True, name=None):
        arguments = {}
        word = next(followed) if word == "teleop" else word
        if word == "policy":
            arguments = {"name": name or next(policies), "seed": draw.randrange(1000)}
        elif word == "replay":
            arguments = {"dataset": "stored", "episode": draw.randrange(2)}
        elif word == "record":
            timers = {"episode_seconds": draw.choice([0.5, 1]), "reset_seconds": draw.choice([0, 0.3, 1])}
            arguments = {"dataset": f"take-{draw.randrange(3)}", "task": "Go"} | timers
        client = draw.choice(["python"] * 4 + ["http"] * 3 + ["ctl"])
        return Order(client, word, arguments, draw.uniform(0.5, 1.5) * pause, awaited)

    def drive():
        return [order("end", 0), order(next(starts), 1), order("resume", 0.3)]

    def thrash():
        return [order("end", 0), order("policy", 2, name=draw.choice(["wild", "extreme"]))]

    def trials():
        return [order("end", 0), order("policy", 0.2), order("record", 1.2), order(draw.choice(_MARKS), 0.3)]

    def take_over():
        return [order("end", 0), order("policy", 0.5), order("takeover", 0.4), order("handback", 0.4)]

    def park():
        return [order("park", 1.5)]

    def scramble():
        return [order(next(words), draw.choice([0, 0.03]), awaited=False) for _ in range(6)]

    def stop():
        """Leaves time in which nothing may move."""
        return [order(draw.choice(["hold", "stop"]), 0.5), order(draw.choice([*_MARKS, "clear"]), 0.3)]

    def race():
        return [order(draw.choice(["resume", "handback", "next"]), draw.choice([0, 0.03]), False), *stop()]

    for scene in _deck(draw, [drive, drive, thrash, thrash, trials, trials, take_over, park]):
        for each in (scene, *draw.choice([[stop], [stop], [race], [scramble], [scramble, stop]])):
            yield from each()


def motions(seed):
    """What a careless script asks for, without end, whatever it is told."""
    draw = random.Random(f"motions {seed}")
    while True:
        joint, rows = draw.choice(JOINTS), draw.choice([0, 1, 1, 20])
        yield (
            ("send", {joint: [draw.uniform(-200, 200)] * rows})
            if rows
            else ("move_to", {joint: draw.uniform(0, 80)})
        )


def faults(seed, seconds, volts):
    draw = random.Random(f"faults {seed}")
    deck = _deck(draw, FAULTS)
    for slot in range(int(seconds / _FAULT_SECONDS) - 1):
        now, (line, cure) = (slot + draw.uniform(0, 2)) * _FAULT_SECONDS, next(deck)
        values = {
            "joint": draw.choice(JOINTS),
            "chance": draw.choice([0.05, 0.3, 1]),
            "count": draw.randrange(6),
            "delay": draw.choice([6, 16, 40]),
            "turns": draw.choice([-1, 1, 2]),
            "wrong_volts": draw.choice([3, 16]),
            "volts": volts,
        }
        lasts = draw.choice([0.1, 0.4, 0.8, 1.2, 2.5])
        yield Fault(now, line.format(**values), lasts, cure and cure.format(**values))
