"""Fetching a policy, or a dataset to replay, from the Hub, inside the policy's process."""

import io
import logging
import os
import threading
from collections.abc import Callable
from typing import Any

from so101d.core.requests import PolicyChoice
from so101d.files import hub

log = logging.getLogger("so101d")
_BEAT_SECONDS = 0.25
_BEATS_PER_LINE = 12


def _local_spec(choice: PolicyChoice, **options: Any) -> str:
    if choice.episode is None:
        return hub.local_policy(choice.spec, **options)
    from so101d.datasets.location import dataset_path  # It loads pyarrow.

    return str(dataset_path(choice.spec, **options))


def is_on_hub(choice: PolicyChoice) -> bool:
    return not os.path.lexists(choice.spec) and bool(hub.hub_name(choice.spec.strip().partition("#")[0]))


def fetch(choice: PolicyChoice, beat: Callable[[], object]) -> str:
    """Calls `beat` for as long as it takes, and logs the progress, since there is no terminal for a bar."""
    bars: list[Any] = []
    done = threading.Event()

    def report() -> None:
        beats = 0
        while not done.wait(_BEAT_SECONDS):
            beat()
            if (beats := beats + 1) % _BEATS_PER_LINE == 0:
                count, total = max([(0, 0), *((bar.n, bar.total or 0) for bar in bars)])
                log.info("Downloading %s: %.0f of %.0f MB.", choice, count / 1e6, total / 1e6)

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        from tqdm import tqdm  # type: ignore[import-untyped]

        class Unseen(tqdm):  # type: ignore[misc]
            def __init__(self, *arguments: Any, **keywords: Any) -> None:
                keywords.pop("name", None)
                super().__init__(*arguments, **keywords | {"file": io.StringIO(), "disable": False})
                bars.append(self)

            def display(self, *_: Any, **__: Any) -> None:
                pass

        return _local_spec(choice, tqdm_class=Unseen)
    finally:
        done.set()
        reporter.join()
