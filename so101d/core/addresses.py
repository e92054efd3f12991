"""Network addresses as they may be shown or stored."""

import re

_URL = re.compile(r"(?P<scheme>[a-z][a-z0-9+.-]{0,30}://)(?P<rest>\S+)", re.IGNORECASE)


def without_secrets(text: str) -> str:
    """Each URL in `text` loses its user, password and query, where tokens go. Options after a # stay."""
    return _URL.sub(_bare, text)


def _bare(url: re.Match[str]) -> str:
    place, mark, options = url["rest"].rpartition("@")[2].partition("#")
    return url["scheme"] + place.partition("?")[0] + mark + options
