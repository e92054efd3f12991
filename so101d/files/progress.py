"""A progress bar on standard error, when that is a terminal."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

_Step = TypeVar("_Step")


def progress(steps: Sequence[_Step], label: str) -> Iterable[_Step]:
    # Imported here, since a policy's process loads modules that use this, and never calls it.
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    return track(steps, label, console=console) if console.is_terminal else steps
