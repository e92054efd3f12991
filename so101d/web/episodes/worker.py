"""The process that reads, decodes and edits, one job at a time."""

from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import msgspec

from so101d.core.errors import Error, InputError
from so101d.web.episodes import access, edits, jobs, pictures, views


def serve(launch: jobs.Launch) -> None:
    with Connection(launch.connection) as connection, suppress(EOFError, ConnectionError):
        while True:
            order = msgspec.msgpack.decode(connection.recv_bytes(), type=jobs.Order)
            connection.send_bytes(msgspec.msgpack.encode(answer(order)))


def answer(order: jobs.Order) -> jobs.Answer:
    try:
        return jobs.Answer(200, msgspec.json.encode(_do(order.place, order.job)))
    except Error as error:
        kinds = {access.StaleError: 412, access.ForbiddenError: 403, InputError: 400, Error: 409}
        status, message = next(code for kind, code in kinds.items() if isinstance(error, kind)), str(error)
    except Exception as error:
        status, message = 500, f"That failed with {error!r:.300}. Run `so101d dataset check` on the dataset."
    return jobs.Answer(status, msgspec.json.encode({"error": message.encode(errors="replace").decode()}))


def _do(place: jobs.Place, job: jobs.Job) -> dict[str, Any]:
    if isinstance(job, jobs.Listing):
        version, dataset, complete = access.read_anew(place, job.quick)
        listing = views.listing(dataset, complete)
        return {"version": version, "refusals": access.refusals(place, dataset), **listing}
    dataset = access.as_listed(place, job.version, job.episode)
    if isinstance(job, jobs.Detail):
        return views.detail(dataset, job.episode)
    if isinstance(job, jobs.Pictures):
        return pictures.block(dataset, job)
    edits.apply(place, dataset, job)
    return {}
