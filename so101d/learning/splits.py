"""Which rows a policy is fitted on."""

import re

from so101d.core.errors import InputError
from so101d.datasets.reading import Episode


def episodes_in(episodes: list[Episode], span: str) -> list[Episode]:
    """The episodes numbered from A up to, but not including, B, for the text `A:B`."""
    match = re.fullmatch(r"\s*(\d{0,9})\s*:\s*(\d{0,9})\s*", span)
    end = episodes[-1].index + 1
    if match:
        first, stop = int(match[1] or 0), int(match[2] or end)
        chosen = [episode for episode in episodes if first <= episode.index < stop]
        if chosen and stop <= end:
            return chosen
    raise InputError(
        f"--episodes {span} is no range of these episodes. Give A:B, within {episodes[0].index}:{end}."
    )
