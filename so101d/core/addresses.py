"""Network addresses as they may be shown or stored."""

import re

# A password that was not escaped may hold any character, even a space.
_URL = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+.-]{0,30}://)(?P<rest>(?:[^\s/@:\[]*:(?!\d+\b)[^@/\n]{0,100}@)?\S+)",
    re.IGNORECASE,
)
# The first @ that a host follows ends the password. A later one belongs to the query or the options.
_FROM_HOST = re.compile(r"(?:^|@)((?:\[[^\]@]*\]|[^/?#@:]*)(?::\d+)?(?:/[^?#@]*)?(?:[?#].*)?)$")
_SECRET_OPTION = re.compile(r"[\w-]*(token|secret|password|auth|api.?key)[\w-]*=|key=", re.IGNORECASE)


def without_secrets(text: str) -> str:
    """Each URL in `text` loses its user, password and query, where tokens go. Options after a # stay."""
    return _URL.sub(_bare, text)


def _bare(url: re.Match[str]) -> str:
    found = _FROM_HOST.search(url["rest"])
    place, _, suffix = (found[1] if found else url["rest"].rpartition("@")[2]).partition("#")
    pairs = suffix.partition("?")[0].split("&")
    options = "&".join(pair for pair in pairs if "@" not in pair and not _SECRET_OPTION.match(pair[:100]))
    return url["scheme"] + place.partition("?")[0] + (f"#{options}" if options else "")
