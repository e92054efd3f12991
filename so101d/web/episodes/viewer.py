"""The episode browser on one dataset, with no daemon."""

import socket
from collections.abc import Iterable

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse
from starlette.routing import Route

from so101d.web.assets import STATIC, file_routes
from so101d.web.choices import NotAllowedError
from so101d.web.connections import bounded_server
from so101d.web.episodes.jobs import Place
from so101d.web.episodes.link import WorkerLink
from so101d.web.episodes.routes import Catalogue, routes
from so101d.web.guard import Guard, refusal


def view(
    name: str,
    place: Place,
    worker: WorkerLink,
    listener: socket.socket,
    hosts: Iterable[str],
    token: str | None,
) -> None:
    def find(wanted: str) -> Place:
        if wanted != name:
            raise NotAllowedError(f"Only {name} is open here. Run `so101d dataset view` for another dataset.")
        return place

    app = Starlette(
        routes=[
            Route("/", lambda _: RedirectResponse("episodes")),
            *file_routes(STATIC, "/static", None),
            *routes(Catalogue(lambda: [name], find, False), worker),
        ],
        exception_handlers={HTTPException: lambda _, error: refusal(error.status_code, error.detail)},
    )
    server = bounded_server(Guard(app, hosts, token), streams=False)
    server.run([listener])
