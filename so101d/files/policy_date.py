"""When a policy's file was saved, which tells it from an earlier one of the same name."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path


def policy_date(spec: str, folder: str | None = None) -> str | None:
    """None for a policy that is no local file or folder."""
    place = spec.rpartition("#")[0] or spec
    for text in (spec, place, re.sub(r"\.py:\w+$", ".py", place)):
        with suppress(OSError, RuntimeError, ValueError):
            seconds = Path(folder or "", Path(text).expanduser()).stat().st_mtime
            return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"
    return None
