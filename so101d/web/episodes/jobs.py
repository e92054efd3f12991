"""What the web process asks of the worker. A `version` is that of the list which the user was looking at."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

MAX_PICTURES = 60
_Count = Annotated[int, Meta(ge=0, le=10**7)]


class Place(Struct, frozen=True):
    """A folder or a Hub ID. With `within`, no link in it may lead out of those folders."""

    location: str
    within: tuple[str, ...] = ()
    read_only: bool = False


class Listing(Struct, tag=True, forbid_unknown_fields=True):
    """A `quick` one gives only the first episodes, if reading all of them would take long."""

    quick: bool = False


class OfEpisode(Struct, tag=True, forbid_unknown_fields=True):
    version: str
    episode: _Count


class Detail(OfEpisode):
    pass


class Pictures(OfEpisode):
    row: _Count
    count: Annotated[int, Meta(ge=1, le=MAX_PICTURES)] = 1
    step: Annotated[int, Meta(ge=1, le=MAX_PICTURES)] = 1
    width: Annotated[int, Meta(ge=16, le=960)] = 640


class Label(OfEpisode):
    outcome: Literal["success", "failure", "none"]


class Trim(OfEpisode):
    start: _Count
    stop: _Count


class Drop(OfEpisode):
    pass


Edit = Label | Trim | Drop
Job = Listing | Detail | Pictures | Edit


class Order(Struct):
    place: Place
    job: Job


class Answer(Struct):
    """An HTTP status, and a JSON body that the web process passes on unread."""

    status: int
    body: bytes


class Launch(Struct):
    connection: int
