"""A policy behind `ws://` or `wss://`: a stock openpi server, or `so101d serve-policy`."""

import dataclasses
import logging
import time
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta

from so101d.core.errors import Error, InputError
from so101d.core.policy import UNSTATED_JOINTS, Action, Decline, Image, Observation, Spec, Traits
from so101d.core.rig import ONE_ARM, Rig
from so101d.core.settings import Seconds, Text
from so101d.policies.answers import checked_spec
from so101d.policies.outside.images import CameraMap, Size
from so101d.policies.outside.protocol import (
    ACTION_KEY,
    OUR_KEY,
    STATE_KEY,
    TASK_KEY,
    VERSION,
    Message,
    ProtocolError,
    encode,
)
from so101d.policies.outside.suffix import Facts, Options, parse_options, settle
from so101d.policies.outside.task_check import TaskCheck
from so101d.policies.outside.websocket import ServerError, ServerLink

_STOCK_IMAGE_SIZE = (224, 224)
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 2.0

log = logging.getLogger(__name__)


class RemoteOptions(Options, frozen=True):
    state_key: Text = STATE_KEY
    gripper_key: Text | None = None
    task_key: Text = TASK_KEY
    action_key: Text = ACTION_KEY
    image_size: Annotated[str, Meta(pattern=r"^[1-9]\d{0,3}x[1-9]\d{0,3}$")] | None = None
    channels_first: bool = False
    # Both are below the daemon's defaults, so that a slow server does not cost the policy process.
    timeout_s: Seconds = 4
    start_timeout_s: Seconds = 50
    max_reply_mib: Annotated[int, Meta(ge=1, le=256)] = 4


class RemotePolicy(Traits):
    takes_options = True

    def __init__(self, url: str, suffix: str, clock: Callable[[], float] = time.monotonic) -> None:
        if "?" in suffix or "@" in suffix:
            raise InputError(
                "The policy's options hold ? or @. Put a query before the #. In a password, write # as %23."
            )
        self._options = parse_options(suffix, RemoteOptions)
        self._link = ServerLink(url, self._options.max_reply_mib)
        self._clock = clock
        self._rng = np.random.default_rng()
        self._needs_reset = True
        # The first call may compile the model.
        self._timeout_s = self._options.start_timeout_s
        self._failure, self._retry_at, self._pause_s = "", 0.0, _FIRST_PAUSE_S
        try:
            self._served = self._connect(time.monotonic() + self._options.timeout_s)
            self._cameras = _camera_map(self._served, self._options)
            if self._cameras and self._served and self._served.cameras:
                self._cameras.require_all()
            self.spec = self._spec()
        except Error:
            self._link.close()
            raise
        if self._cameras:
            self._cameras.announce()
        self._task_check = TaskCheck(self.needs_task)

    def reset(self, rng: np.random.Generator) -> None:
        self._rng, self._needs_reset = rng, True

    def __call__(self, observation: Observation) -> Action:
        if self._clock() < self._retry_at:
            raise Error(self._failure)
        self._task_check.see(observation.task)
        request = self._request(observation)
        try:
            action, declined = self._ask(request)
        except Error as error:
            # Replies carry no ID, so on this connection a late one would pass for the next.
            self._link.close()
            self._failure = self._explain(error)
            self._retry_at = self._clock() + self._pause_s
            self._pause_s = min(2 * self._pause_s, _LONGEST_PAUSE_S)
            raise Error(self._failure) from None
        if self._failure:
            log.info("The policy server %s answers again", self._link.name)
        self._failure, self._pause_s = "", _FIRST_PAUSE_S
        if declined is not None:
            raise Decline(self._link.safe(declined))
        return action

    def _connect(self, deadline: float) -> Spec | None:
        """The spec of the served policy, or None from a stock server."""
        try:
            ours = Message(self._link.open(deadline)).section(OUR_KEY)
            version = ours.value("version", int)
            if version is None:
                return None
            if version > VERSION:
                raise InputError(f"{self._link.name} is served by a newer so101d. Upgrade this one.")
            self.needs_task = ours.value("needs_task", bool, False)
            spec = ours.value("spec", Spec)
            if spec and ours.value("any_rig", bool):
                spec = dataclasses.replace(spec, joints=UNSTATED_JOINTS)
            return checked_spec(spec)
        except ProtocolError as error:
            raise Error(f"The greeting of {self._link.name} {error}. Check the address.") from None

    def _spec(self) -> Spec:
        served = self._served or Spec()
        stated = msgspec.convert(served, Facts, from_attributes=True) if self._served else Facts()
        # A plain function that we serve uses the configuration's units, as it would here.
        spec = settle(self._link.name, stated, self._options, needs_units=not self._served)
        return dataclasses.replace(
            spec,
            cameras=self._cameras.needs() if self._cameras else None,
            history=served.history,
            image_history=served.image_history,
            start_pose=served.start_pose,
            joints=served.joints,
        )

    def _request(self, observation: Observation) -> dict[str, Any]:
        options = self._options
        frames = self._frames(observation.images)
        if self._served:
            earlier = map(self._frames, observation.image_history)
            return {
                STATE_KEY: observation.state,
                TASK_KEY: observation.task,
                **_image_entries(frames),
                OUR_KEY: {
                    "time": float(observation.time),
                    "history": observation.history,
                    "image_history": [_image_entries(each) for each in earlier],
                    "unplayed": observation.unplayed,
                    "delay": int(observation.delay),
                },
            }
        state = observation.state.astype(np.float32)
        flat: dict[str, Any] = {options.state_key: state, options.task_key: observation.task}
        if options.gripper_key:
            grippers = list((Rig.of_width(len(state)) or ONE_ARM).grippers)
            flat |= {options.state_key: np.delete(state, grippers), options.gripper_key: state[grippers]}
        for key, frame in frames.items():
            flat[key] = frame.transpose(2, 0, 1) if options.channels_first else frame
        return _nested(flat)

    def _frames(self, images: Mapping[str, Image]) -> Mapping[str, Image]:
        return self._cameras.pick(images) if self._cameras else images

    def _ask(self, request: dict[str, Any]) -> tuple[Action, str | None]:
        deadline = time.monotonic() + self._timeout_s
        self._timeout_s = self._options.timeout_s
        if not self._link.is_open:
            if self._connect(deadline) != self._served:
                raise Error(
                    f"{self._link.name} now serves a policy with another spec. Load the policy again."
                )
            self._needs_reset = True
        if self._served and self._needs_reset:
            request[OUR_KEY]["seed"] = int(self._rng.integers(2**63))
            self._needs_reset = False
        reply = Message(self._link.exchange(encode(request), deadline))
        ours = reply.section(OUR_KEY)
        action = Action(
            reply.array(self._options.action_key),
            ours.value("probability", float, 1.0),
            ours.value("source", str | None),
        )
        return action, ours.value("declined", str)

    def _explain(self, error: Error) -> str:
        if isinstance(error, ProtocolError):
            return f"The reply of {self._link.name} {error}. Check the server, and the option action_key."
        if isinstance(error, ServerError) and not self._served:
            return f"{error}. If it misses a key, set the options state_key, task_key and camera.KEY."
        return str(error)


def _image_entries(frames: Mapping[str, Image]) -> dict[str, Image]:
    return {f"observation/images/{name}": frame for name, frame in frames.items()}


def _camera_map(served: Spec | None, options: RemoteOptions) -> CameraMap | None:
    """None passes every camera on, as a policy that names none would get them here."""
    size: Size | None = None
    if options.image_size:
        width, height = options.image_size.split("x")
        size = int(width), int(height)
    if served is None:
        wanted = dict.fromkeys(options.cameras, size or _STOCK_IMAGE_SIZE)
        return CameraMap(wanted, options.cameras, options.resize or "pad")
    if isinstance(served.cameras, dict):
        if size:
            raise InputError("The served policy states its image sizes. Replace image_size with resize=pad.")
        return CameraMap(served.cameras, options.cameras, options.resize)
    if served.cameras is None and not options.cameras:
        if size:
            raise InputError("The served policy names no cameras. Name those to resize: camera.NAME=NAME.")
        return None
    names = options.cameras if served.cameras is None else served.cameras
    return CameraMap(dict.fromkeys(names, size), options.cameras, options.resize or "pad")


def _nested(flat: dict[str, Any]) -> dict[str, Any]:
    """`images:top` is the entry `top` of the map `images`. Dots and slashes are common inside keys."""
    request: dict[str, Any] = {}
    for key, value in flat.items():
        *outer, last = key.split(":")
        home = request
        for name in outer:
            home = home.setdefault(name, {})
            if not isinstance(home, dict):
                raise InputError(f"The options use the key `{name}` for a value and for a map. Rename one.")
        home[last] = value
    return request
