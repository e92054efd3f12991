"""How a log line looks: for a person, for journald, or as JSON."""

import json
import logging
import os
from datetime import UTC, datetime

_PRIORITIES = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}


class LineFormatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        self.as_json, self._journal = as_json, _goes_to_journal()
        bare = as_json or self._journal
        super().__init__("%(message)s" if bare else "%(asctime)s %(levelname)-7s %(message)s", "%H:%M:%S")

    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record)
        if self.as_json:
            moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
            text = json.dumps({"time": moment, "level": record.levelname.lower(), "message": text})
        if not self._journal:
            return text
        # journald makes an entry of each line.
        return "\n".join(f"<{_PRIORITIES.get(record.levelno, 7)}>{line}" for line in text.splitlines())

    def failure(self, message: str) -> str:
        """The line that says why the daemon ended."""
        if not (self.as_json or self._journal):
            return f"error: {message}"
        return self.format(logging.LogRecord("so101d", logging.ERROR, "", 0, message, None, None))


def _goes_to_journal() -> bool:
    """The variable alone does not tell: a terminal that systemd started inherits it too."""
    stream = os.fstat(2)
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
