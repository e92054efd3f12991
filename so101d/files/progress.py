"""A progress bar on standard error, when that is a terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TypeVar

from so101d.core.text import printable

_Step = TypeVar("_Step")
# If set, it is told the label, the steps done and their total, and no bar is drawn.
listener: ContextVar[Callable[[str, int, int | None], None] | None] = ContextVar("listener", default=None)


def progress(steps: Iterable[_Step], label: str, total: int | None = None) -> Iterator[_Step]:
    """`total` is for steps that have no length."""
    with progress_bar(label, len(steps) if isinstance(steps, Sized) else total) as advance:
        for step in steps:
            yield step
            advance(1)


@contextmanager
def progress_bar(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives a function that advances it. The bar goes at the end."""
    if tell := listener.get():
        done = 0

        def advance(steps: int) -> None:
            nonlocal done
            tell(label, done := done + steps, total)

        advance(0)
        yield advance
        return
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    # Imported here, since a policy's process loads modules that use this, and never calls it.
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    text = TextColumn("{task.description}", markup=False)
    columns = (text, BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    # Results stay on standard output, which may be a file.
    console, shared = Console(stderr=True), sys.stdout.isatty()
    with Progress(*columns, console=console, transient=True, redirect_stdout=shared) as bar:
        yield partial(bar.advance, bar.add_task(printable(label), total=total))
