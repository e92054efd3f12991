"""Network addresses as they may be shown or stored. Only a camera's own process gets all of its URL."""

import re
from urllib.parse import urlsplit

from msgspec.structs import asdict, replace

from so101d.core.settings import CameraSettings

# A password that was not escaped may hold any character, even a space.
_URL = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+.-]{0,30}://)(?P<rest>(?:[^\s/@:\[]*:(?!\d+\b)[^@/\n]{0,100}@)?\S+)",
    re.IGNORECASE,
)
# The first @ that a host follows ends the password. A later one belongs to the query or the options.
_FROM_HOST = re.compile(r"(?:^|@)((?:\[[^\]@]*\]|[^/?#@:]*)(?::\d+)?(?:/[^?#@]*)?(?:[?#].*)?)$")
_SECRET_OPTION = re.compile(r"[\w-]*(token|secret|password|auth|api.?key)[\w-]*=|key=", re.IGNORECASE)
_BARE_URL = re.compile(r"^(?:[^@/]*:[^@]*|[^@]*:[^@/]*)@|\?[\w-]+=")
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)


def without_secrets(text: str) -> str:
    """Each URL in `text` loses its user, password and query, where tokens go. Options after a # stay."""
    return _URL.sub(_bare, text)


def shown_spec(spec: str) -> str:
    """What `--policy` was given, even if that is a URL whose scheme is mistyped or left out."""
    if "://" in spec or not _BARE_URL.search(spec):
        return without_secrets(spec)
    return without_secrets(f"ws://{spec}").removeprefix("ws://")


def _bare(url: re.Match[str]) -> str:
    found = _FROM_HOST.search(url["rest"])
    place, _, suffix = (found[1] if found else url["rest"].rpartition("@")[2]).partition("#")
    pairs = suffix.partition("?")[0].split("&")
    options = "&".join(pair for pair in pairs if "@" not in pair and not _SECRET_OPTION.match(pair[:100]))
    return url["scheme"] + place.partition("?")[0] + (f"#{options}" if options else "")


class _Concealed(CameraSettings, frozen=True, dict=True):
    """The whole URL is an attribute and not a field, so no encoding and no `repr` holds it."""


def is_url(source: str | int) -> bool:
    """Also one without its scheme, if it holds a password or a query, which must not pass for a path."""
    return isinstance(source, str) and bool(_SCHEME.match(source) or _BARE_URL.search(source))


def shown(source: str | int) -> str | int:
    """A URL loses its path too, since some cameras take the password there."""
    if not is_url(source):
        return source
    parts = urlsplit(without_secrets(str(source)))
    return f"{parts.scheme}://{parts.netloc}"


def checked_url(url: str) -> str:
    """The URL as FFmpeg takes it. A `ValueError` repeats no part of it."""
    scheme, _, rest = url.partition("://")
    if scheme.lower() not in ("http", "https", "rtsp"):
        raise ValueError("a camera's URL must start with http://, https:// or rtsp://")
    try:
        parts = urlsplit(url)
        valid = parts.hostname and parts.port != 0 and "@" not in rest.removeprefix(parts.netloc)
    except ValueError:
        valid = False
    if not valid or " " in url or not url.isprintable():
        raise ValueError(
            "write a camera's URL as its scheme, then USER:PASSWORD@HOST:PORT/PATH. Only HOST is required. "
            "Within a password or a token, write a space as %20, # as %23, / as %2F, ? as %3F and @ as %40"
        )
    return f"{scheme.lower()}://{rest}"


def concealed(camera: CameraSettings) -> CameraSettings:
    """The same camera, with a `source` that may be shown, stored and sent."""
    if not is_url(camera.source):
        return camera
    public = _Concealed(**asdict(replace(camera, source=shown(camera.source))))
    vars(public)["url"] = camera.source
    return public


def revealed(camera: CameraSettings) -> CameraSettings:
    """It needs the very object that `concealed` gave, since a copy does not have the URL."""
    return replace(camera, source=vars(camera)["url"]) if isinstance(camera, _Concealed) else camera
