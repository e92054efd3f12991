"""Errors that users see as one message, with its cause and remedy, and no traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class Error(Exception):
    """A command failed or was refused. The message gives the cause and the remedy."""

    exit_status = 1


class InputError(Error):
    """An argument or a file is wrong."""

    exit_status = 2


def error_with(message: str, exit_status: int) -> Error:
    """As another process raised it."""
    return (InputError if exit_status == InputError.exit_status else Error)(message)


@contextmanager
def needing_extra(name: str, subject: str) -> Iterator[None]:
    """Around the imports of what an extra installs."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f'{subject} needs the `{name}` extra ({error}). Run `pip install ".[{name}]"` in the checkout, '
            "or see docs/guides/install.md."
        ) from None
