"""Any of our policies, served by openpi's protocol."""

import contextlib
import dataclasses
import hmac
import logging
import socket
import threading
import time
from collections.abc import Container, Mapping
from http import HTTPStatus
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Raw
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request, Response
from websockets.sync.server import Server, ServerConnection, serve

from so101d.core.errors import Error
from so101d.core.policy import Decline, Floats, Image, Observation, Policy, Spec, traits_of
from so101d.core.poses import MAX_ROWS
from so101d.core.rig import ONE_ARM, Rig
from so101d.policies.answers import (
    MAX_IMAGE_HISTORY,
    ask,
    check_rig,
    describe_exception,
    reset,
    spec_of,
    text_of,
)
from so101d.policies.outside.images import CameraMap
from so101d.policies.outside.protocol import (
    ACTION_KEY,
    API_KEY_VARIABLE,
    MIB,
    OUR_KEY,
    STATE_KEY,
    TASK_KEY,
    VERSION,
    Message,
    ProtocolError,
    api_key,
    encode,
    is_loopback,
    library_log,
)

MAX_REQUEST_MIB = 64
MAX_CLIENTS = 8

log = logging.getLogger(__name__)


def open_server(policy: Policy, host: str, port: int) -> Server:
    """Listening, but not yet serving: call `serve_forever`."""
    service = _Service(policy)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        raise Error(f"Cannot listen on {host}:{port}: {error}. Choose another --host or --port.") from None
    if not is_loopback(host) and not api_key():
        log.warning(
            "Anyone who can reach this port can use the policy. Set %s to require a key.", API_KEY_VARIABLE
        )
    return serve(
        service.talk,
        sock=listener,
        # Browsers always send an Origin, and other clients do not, so no web page gets in.
        origins=[None],
        process_request=service.admit,
        compression=None,
        max_size=MAX_REQUEST_MIB * MIB,
        max_queue=1,
        close_timeout=1,
        logger=library_log,
    )


class _Client:
    """One connection. A stock client sends no time, history or seed, so they are made up from its calls."""

    def __init__(self, spec: Spec) -> None:
        self.rng = np.random.default_rng()
        self._spec = spec
        self._started = time.monotonic()
        self._history: Floats | None = None
        self._image_history: list[Mapping[str, Image]] = []
        cameras = spec.cameras or ()
        self._cameras = CameraMap(cameras if isinstance(cameras, dict) else dict.fromkeys(cameras), {}, None)

    def observe(self, request: Message) -> Observation:
        ours = request.section(OUR_KEY)
        rig = Rig.of_width(request.array(STATE_KEY).size) or self._spec.rig or ONE_ARM
        check_rig(self._spec, rig)
        state, images = _joints(request, STATE_KEY, (rig.width,)), self._images(request)
        if self._history is None or self._history.shape[1] != rig.width:
            self._image_history = [images] * self._spec.image_history
            self._started, self._history = time.monotonic(), np.tile(state, (self._spec.history, 1))
        history = self._history
        self._history = np.vstack([history, state])[1:]
        if "history" in ours and self._spec.history:
            history = _joints(ours, "history", history.shape)
        image_history = self._image_history
        self._image_history = [*image_history, images][1:]
        if sent := ours.value("image_history", Annotated[list[Raw], Meta(max_length=MAX_IMAGE_HISTORY)]):
            image_history = [self._images(Message(each)) for each in sent]
        unplayed = np.empty(0)
        if "unplayed" in ours and (count := ours.array("unplayed").size // rig.width):
            unplayed = _joints(ours, "unplayed", (min(count, MAX_ROWS), rig.width))
        return Observation(
            state,
            images,
            request.value(TASK_KEY, str, ""),
            ours.value("time", float, time.monotonic() - self._started),
            history,
            image_history,
            unplayed,
            ours.value("delay", Annotated[int, Meta(ge=0)], 0),
        )

    def _images(self, message: Message) -> Mapping[str, Image]:
        images = _images(message, self._spec.cameras)
        return images if self._spec.cameras is None else self._cameras.pick(images)


class _Service:
    def __init__(self, policy: Policy) -> None:
        self._policy, self._spec = policy, spec_of(policy)
        # `ask` turns deltas into targets, so clients get those.
        joints = self._spec.rig.joints if self._spec.rig else ONE_ARM.joints
        served = dataclasses.replace(self._spec, action_space="absolute", joints=joints)
        notes = {"any_rig": self._spec.rig is None, "needs_task": traits_of(policy).needs_task}
        self._greeting = encode({OUR_KEY: {"version": VERSION, "spec": served, **notes}})
        self._key = api_key()
        self._seats = threading.Semaphore(MAX_CLIENTS)
        self._turn = threading.Lock()
        self._last_client: _Client | None = None

    def admit(self, connection: ServerConnection, request: Request) -> Response | None:
        if request.path == "/healthz":
            return connection.respond(HTTPStatus.OK, "OK\n")
        offered = ",".join(request.headers.get_all("Authorization")).encode(errors="replace")
        if self._key and not hmac.compare_digest(offered, f"Api-Key {self._key}".encode()):
            return connection.respond(HTTPStatus.UNAUTHORIZED, "Send `Authorization: Api-Key KEY`.\n")
        return None

    def talk(self, connection: ServerConnection) -> None:
        if not self._seats.acquire(blocking=False):
            connection.close(CloseCode.TRY_AGAIN_LATER, f"already serving {MAX_CLIENTS} clients")
            return
        try:
            with contextlib.suppress(ConnectionClosed):
                self._take_turns(connection)
        finally:
            self._seats.release()

    def _take_turns(self, connection: ServerConnection) -> None:
        peer, client = connection.remote_address[0], _Client(self._spec)
        log.info("%s connected", peer)
        connection.send(self._greeting)
        for data in connection:
            try:
                reply = self._answer(client, Message(data))
            except (Exception, SystemExit) as error:
                is_request = isinstance(error, ProtocolError)
                cause = f"The request {error}." if is_request else describe_exception(error)
                cause = "".join(letter if letter.isprintable() else " " for letter in cause[:1000])
                log.warning("A call from %s failed: %s", peer, cause)
                connection.send(cause)
                connection.close(CloseCode.INTERNAL_ERROR)
                return
            connection.send(encode(reply))

    def _answer(self, client: _Client, request: Message) -> dict[str, Any]:
        observation = client.observe(request)
        seed = request.section(OUR_KEY).value("seed", Annotated[int, Meta(ge=0)])
        # A stock client cannot be told of a decline, so it is sent the pose that it has.
        rows = np.array([observation.state])
        with self._turn:
            started = time.monotonic()
            if seed is not None:
                client.rng = np.random.default_rng(seed)
            # There is one policy, and what it remembers of one arm must not steer another.
            if seed is not None or client is not self._last_client:
                self._last_client = client
                reset(self._policy, client.rng)
            try:
                answer = ask(self._policy, self._spec, observation)
                rows, ours = answer.rows, {"probability": answer.probability, "source": answer.source}
            except Decline as reason:
                ours = {"declined": text_of(reason)}
            timing = {"infer_ms": 1000 * (time.monotonic() - started)}
        return {ACTION_KEY: rows, "policy_timing": timing, "server_timing": timing, OUR_KEY: ours}


def _joints(message: Message, key: str, shape: tuple[int, ...]) -> Floats:
    values = message.array(key).astype(np.float64)
    if values.shape != shape or not np.isfinite(values).all():
        raise ProtocolError(f"has a `{key}` that is not finite numbers of shape {shape}")
    return values


def _images(request: Message, wanted: Container[str] | None) -> dict[str, Image]:
    """`observation/NAME` and `observation/images/NAME` both hold the camera NAME. The rest is not read."""
    images = {}
    for key in request.names():
        name = key.rpartition("/")[2]
        if key.startswith("observation/") and (request.axes(key) > 2 if wanted is None else name in wanted):
            frame = request.array(key)
            if frame.dtype != np.uint8 or frame.shape[2:] != (3,) or not frame.size:
                raise ProtocolError(f"has a `{key}` that is not uint8 of height x width x 3")
            images[name] = frame
    return images
