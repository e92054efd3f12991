"""The episode browser's routes. docs/reference/http-api.md describes them."""

import asyncio
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from so101d.core.errors import InputError
from so101d.core.settings import WebSettings
from so101d.web.assets import file_routes
from so101d.web.choices import NotAllowedError, dataset_source, existing_datasets
from so101d.web.episodes import jobs
from so101d.web.episodes.link import WorkerLink


class Catalogue(NamedTuple):
    """The datasets that a client may open. `find` raises NotAllowedError for any other name."""

    names: Callable[[], list[str]]
    find: Callable[[str], jobs.Place]
    has_daemon: bool


def episode_routes(web: WebSettings) -> list[Route]:
    """For a daemon's dashboard."""

    def find(name: str) -> jobs.Place:
        found = dataset_source(name, web)
        folders = tuple(folder for folder in web.datasets.values() if not folder.startswith("hf://"))
        return jobs.Place(str(found), folders if isinstance(found, Path) else ())

    return routes(Catalogue(lambda: existing_datasets(web), find, True), WorkerLink())


def routes(catalogue: Catalogue, worker: WorkerLink) -> list[Route]:
    async def datasets(_: Request) -> Response:
        names = await asyncio.to_thread(catalogue.names)
        return JSONResponse({"datasets": names, "daemon": catalogue.has_daemon})

    def route(path: str, kind: type[jobs.Job], method: str = "GET") -> Route:
        async def answer(request: Request) -> Response:
            given = {**request.query_params, **request.path_params}
            name = given.pop("dataset", "")
            try:
                job = _job(given, kind)
                done = await worker.ask(
                    lambda: jobs.Order(catalogue.find(name), job), request.is_disconnected
                )
            except InputError as error:
                raise HTTPException(403 if isinstance(error, NotAllowedError) else 400, str(error)) from None
            return Response(done.body, done.status, media_type="application/json")

        return Route(f"/api/v1/episodes{path}", answer, methods=[method])

    return [
        *file_routes(Path(__file__).parent / "static", "/static/episodes", "/episodes"),
        Route("/api/v1/datasets", datasets),
        route("", jobs.Listing),
        route("/{episode}", jobs.Detail),
        route("/{episode}/pictures", jobs.Pictures),
        route("/{episode}/label", jobs.Label, "POST"),
        route("/{episode}/trim", jobs.Trim, "POST"),
        route("/{episode}/drop", jobs.Drop, "POST"),
    ]


def _job(given: dict[str, str], kind: type[jobs.Job]) -> jobs.Job:
    try:
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        key = re.findall(r"`(?:\$\.)?([^`]*)`", str(error))[-1:]
        takes = ", ".join(("dataset", *(each for each in kind.__struct_fields__ if each != "episode")))
        raise InputError(
            f"`{''.join(key):.40}` is missing, unknown or out of range. This route takes: {takes}."
        ) from None
