"""An ONNX file as a policy. Its inputs are told apart by name, as docs/guides/outside-models.md lays out."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from so101d.core.errors import Error, InputError
from so101d.core.policy import Image, Observation, Traits
from so101d.core.rig import ONE_ARM, TWO_ARMS, Rig
from so101d.policies.outside.images import CameraMap, Size
from so101d.policies.outside.onnx_metadata import NewerFormatError, from_metadata
from so101d.policies.outside.onnx_session import CPU, open_session
from so101d.policies.outside.suffix import Options, Threads, parse_options, settle

_TYPES = {
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
    "tensor(float16)": np.float16,
    "tensor(uint8)": np.uint8,
}
_IMAGES = "images."


log = logging.getLogger(__name__)


class OnnxOptions(Options, frozen=True):
    threads: Threads = 2
    device: str = CPU


class OnnxPolicy(Traits):
    takes_options = True

    def __init__(self, path: Path, suffix: str) -> None:
        options = parse_options(suffix, OnnxOptions)
        self._path = path
        self._session = open_session(path, options.threads, options.device)
        try:
            stated, exported = from_metadata(self._session.get_modelmeta().custom_metadata_map)
            self._inputs, rig = _inputs(self._session.get_inputs())
            self._output = _output(self._session.get_outputs())
        except NewerFormatError as error:
            raise InputError(f"{path} {error}. Upgrade so101d, or export it again with this one.") from None
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{path} is not a policy for this arm: {error}. "
                "docs/guides/outside-models.md says how to export one."
            ) from None
        if options.device != CPU:
            if exported.precision == "int8":
                raise InputError(
                    f"{path} is in int8, which only the CPU computes. Leave out the option `device`, "
                    "or export it again without --int8."
                )
            log.info("Loaded %s on %s", path, options.device)
        spec = settle(str(path), stated, options)
        rows = self._output.shape[-2] if len(self._output.shape) > 1 else None
        if isinstance(rows, int) and (spec.action_steps or 0) > rows:
            raise InputError(f"{path} answers {rows} rows. Give action_steps={rows} or fewer.")
        wanted = {
            role.removeprefix(_IMAGES): _image_size(node)
            for role, node in self._inputs.items()
            if role.startswith(_IMAGES)
        }
        resize = options.resize or exported.resize
        if exported.resize == "none" and resize != "none":
            raise InputError(
                f"{path} was exported with resize=none, so it has no size to fit images to. "
                f"Leave out the option, or export it again with resize={resize}."
            )
        # A graph with a fixed size takes no other.
        self._cameras = CameraMap(
            wanted, exported.cameras | options.cameras, None if resize == "none" else resize
        )
        self._cameras.require_all()
        self._cameras.announce()
        history = self._inputs["history"].shape[-2] if "history" in self._inputs else 0
        joints = rig.joints if rig else spec.joints
        self.spec = replace(spec, cameras=self._cameras.needs(), history=history, joints=joints)

    def __call__(self, observation: Observation) -> NDArray[Any]:
        feed = self.feed(observation)
        try:
            actions = np.asarray(self._session.run([self._output.name], feed)[0])
        except Exception as error:  # onnxruntime's errors share no narrower base.
            raise Error(f"{self._path} failed: {error}") from None
        return actions[0] if actions.ndim == 3 and len(actions) == 1 else actions

    def feed(self, observation: Observation) -> dict[str, NDArray[Any]]:
        """The graph's inputs, by name."""
        values: dict[str, Any] = {
            "state": observation.state,
            "history": observation.history,
            "time": observation.time,
        }
        for name, frame in self._cameras.pick(observation.images).items():
            values[_IMAGES + name] = _pixels(frame, self._inputs[_IMAGES + name])
        return {
            node.name: np.array(values[role], _TYPES[node.type], copy=None, order="C", ndmin=len(node.shape))
            for role, node in self._inputs.items()
            if role in values
        }


def _inputs(nodes: list[Any]) -> tuple[dict[str, Any], Rig | None]:
    """The nodes by their role, and the rig if their shapes tell it."""
    roles = {node.name.removeprefix("observation."): node for node in nodes}
    if len(nodes) == 1 and not any(role == "time" or role.startswith(_IMAGES) for role in roles):
        roles = {"state": nodes[0]}
    widths = [size for role in ("state", "history") if role in roles for size in roles[role].shape[-1:]]
    rig = next((rig for rig in (ONE_ARM, TWO_ARMS) if rig.width in widths), None)
    for role, node in roles.items():
        shape = _shape_for(role, node, (rig or ONE_ARM).width)
        batched = node.shape if len(node.shape) > len(shape) else [1, *node.shape]
        if len(batched) != len(shape) + 1 or any(
            isinstance(found, int) and wanted not in (None, found)
            for found, wanted in zip(batched, (1, *shape), strict=True)
        ):
            layout = ", ".join(str(size or "any") for size in shape)
            raise ValueError(f"its input `{node.name}` has shape {node.shape}, not [{layout}]")
    return roles, rig


def _shape_for(role: str, node: Any, width: int) -> tuple[int | None, ...]:
    """The shape that an input must have, without the batch axis."""
    is_image = role.startswith(_IMAGES)
    if node.type not in _TYPES or (_is_bytes(node) and not is_image):
        raise ValueError(f"its input `{node.name}` is a {node.type}, not floats")
    if is_image:
        return (None, None, 3) if _is_bytes(node) else (3, None, None)
    if role == "state":
        return (width,)
    if role == "time":
        return (1,) if node.shape else ()
    if role != "history":
        raise ValueError(f"its input `{node.name}` is none of state, history, time and images.NAME")
    if len(node.shape) < 2 or not isinstance(node.shape[-2], int):
        raise ValueError(f"its input `{node.name}` has no fixed number of rows")
    return (None, width)


def _output(nodes: list[Any]) -> Any:
    chosen = nodes if len(nodes) == 1 else [node for node in nodes if node.name in ("action", "actions")]
    if not chosen:
        names = ", ".join(node.name for node in nodes)
        raise ValueError(f"none of its outputs ({names}) is called `action`")
    return chosen[0]


def _is_bytes(node: Any) -> bool:
    return _TYPES[node.type] is np.uint8


def _image_size(node: Any) -> Size | None:
    height, width = node.shape[-3:-1] if _is_bytes(node) else node.shape[-2:]
    return (width, height) if isinstance(width, int) and isinstance(height, int) else None


def _pixels(frame: Image, node: Any) -> NDArray[Any]:
    return frame if _is_bytes(node) else frame.transpose(2, 0, 1) / np.float32(255)
