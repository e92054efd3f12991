"""Text from users and their files: shown safely, compared kindly, and counted in words."""

import re
import unicodedata
from collections.abc import Iterable

# Control characters, lone surrogates, line separators, and what reverses the direction of writing.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """On one line, with what would control a terminal written as an escape, such as `\\x1b`."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def sentence_key(sentence: str) -> str:
    """Equal for task sentences that differ only in letter case, spaces or the final stop."""
    return " ".join(unicodedata.normalize("NFKC", sentence).casefold().split()).rstrip(".!。 ")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[object], most: int = 12) -> str:
    shown = [printable(item)[:200] for item in items]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")
