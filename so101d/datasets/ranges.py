"""Episode numbers as users type and read them."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby

from so101d.core.errors import InputError

_PART = re.compile(r"\s*(?:(\d{1,9})\s*(?:-\s*(\d{1,9}))?|(\d{0,9})\s*:\s*(\d{0,9}))\s*", re.ASCII)


def chosen(texts: Sequence[str], present: Collection[int], option: str = "--episodes") -> set[int]:
    """Those of `present` that are named. `0,2:5` and `0,2-4` are 0, 2, 3 and 4. A range may span a gap."""
    count, numbers = max(present, default=-1) + 1, set()
    for part in dict.fromkeys(",".join(texts).split(",")):
        span = _span(part, count)
        named = [number for number in min(span, present, key=len) if number in span and number in present]
        if span.stop > count or not named:
            raise InputError(
                f"{option}: there is no episode `{part.strip()[:40]}`. There are: "
                f"{as_text(present)[:200] or 'none'}. Give numbers or ranges: "
                "0,2-4 and 0,2:5 are 0, 2, 3 and 4."
            )
        numbers.update(named)
    return numbers


def _span(text: str, count: int) -> range:
    if not (match := _PART.fullmatch(text)):
        return range(0)
    first, last, start, stop = match.groups()
    return range(int(first), int(last or first) + 1) if first else range(int(start or 0), int(stop or count))


def as_text(numbers: Iterable[int]) -> str:
    """With both ends included, so that no number shows in a list that it is not in."""
    runs = groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in run] for _, run in runs)
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in spans)
