"""Episode numbers as users type them: `0,2:5` is 0, 2, 3 and 4."""

import re
from collections.abc import Iterable
from itertools import groupby

from so101d.core.errors import InputError


def _span(text: str, count: int) -> range:
    """`A:B`, where either end may be left out. Empty unless it is a range of `count` episodes."""
    match = re.fullmatch(r"\s*(\d{0,9})\s*:\s*(\d{0,9})\s*", text)
    if not match or int(match[2] or count) > count:
        return range(0)
    return range(int(match[1] or 0), int(match[2] or count))


def numbers_in(text: str, count: int, option: str) -> set[int]:
    numbers: set[int] = set()
    for part in set(text.split(",")):
        single = re.fullmatch(r"\s*\d{1,9}\s*", part)
        if not (named := _span(f"{part}:{int(part) + 1}" if single else part, count)):
            raise InputError(
                f"{option}: `{part.strip()}` is no episode or range within 0:{count}. "
                "Give numbers and ranges, as in 0,2:5 for 0, 2, 3 and 4."
            )
        numbers.update(named)
    return numbers


def as_text(numbers: Iterable[int]) -> str:
    runs = groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in run] for _, run in runs)
    return ",".join(f"{run[0]}:{run[-1] + 1}" if len(run) > 1 else str(run[0]) for run in spans)
