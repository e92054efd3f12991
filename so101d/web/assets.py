"""A page's own files. They are served from memory, so that no request ever names a file."""

from collections.abc import Iterator
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

STATIC = Path(__file__).parent / "static"
_MEDIA = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def file_routes(folder: Path, prefix: str, page: str | None) -> Iterator[Route]:
    """`page` is the path of the folder's index.html, or None to leave that out."""
    for file in folder.iterdir():
        if file.suffix in _MEDIA and (path := page if file.name == "index.html" else f"{prefix}/{file.name}"):
            yield _route(path, file)


def _route(path: str, file: Path) -> Route:
    content = file.read_bytes()

    async def answer(_: Request) -> Response:
        return Response(content, media_type=_MEDIA[file.suffix])

    return Route(path, answer)
