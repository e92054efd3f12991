"""Errors that users see as one message, with its cause and remedy, and no traceback."""


class Error(Exception):
    """The job failed."""

    exit_status = 1


class InputError(Error):
    """An argument or a file is wrong."""

    exit_status = 2
