"""An ONNX file as a policy. Its inputs are told apart by name, as docs/outside-models.md lays out."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import onnxruntime
from numpy.typing import NDArray

from so101d.core.errors import Error, InputError
from so101d.core.joints import JOINTS
from so101d.core.policy import Image, Observation, Traits
from so101d.policies.outside.images import CameraMap, Size
from so101d.policies.outside.suffix import Facts, Options, Threads, parse_options, settle

_TYPES = {
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
    "tensor(float16)": np.float16,
    "tensor(uint8)": np.uint8,
}
_IMAGES = "images."
_FATAL_ONLY = 4


class OnnxOptions(Options, frozen=True):
    threads: Threads = 2


class OnnxPolicy(Traits):
    takes_options = True

    def __init__(self, path: Path, suffix: str) -> None:
        options = parse_options(suffix, OnnxOptions)
        self._path = path
        self._session = _open(path, options.threads)
        try:
            self._inputs = _inputs(self._session.get_inputs())
            self._output = _output([output.name for output in self._session.get_outputs()])
            stated = msgspec.convert(self._session.get_modelmeta().custom_metadata_map, Facts, strict=False)
        except ValueError as error:
            raise InputError(
                f"{path} is no policy for this arm: {error}. docs/outside-models.md says how to export one."
            ) from None
        spec = settle(str(path), stated, options)
        wanted = {
            role.removeprefix(_IMAGES): _image_size(node)
            for role, node in self._inputs.items()
            if role.startswith(_IMAGES)
        }
        self._cameras = CameraMap(wanted, options.cameras, options.resize)
        self._cameras.require_all()
        self._cameras.announce()
        history = self._inputs["history"].shape[-2] if "history" in self._inputs else 0
        self.spec = replace(spec, cameras=self._cameras.needs(), history=history)

    def __call__(self, observation: Observation) -> NDArray[Any]:
        values: dict[str, Any] = {
            "state": observation.state,
            "history": observation.history,
            "time": observation.time,
        }
        for name, frame in self._cameras.pick(observation.images).items():
            values[_IMAGES + name] = _pixels(frame, self._inputs[_IMAGES + name])
        feed = {
            node.name: np.array(values[role], _TYPES[node.type], order="C", ndmin=len(node.shape))
            for role, node in self._inputs.items()
            if role in values
        }
        try:
            actions = np.asarray(self._session.run([self._output], feed)[0])
        except Exception as error:  # onnxruntime's errors share no narrower base.
            raise Error(f"{self._path} failed: {error}") from None
        return actions[0] if actions.ndim == 3 and len(actions) == 1 else actions


def _open(path: Path, threads: int) -> Any:
    onnxruntime.disable_telemetry_events()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    settings.inter_op_num_threads = 1
    # Idle workers would otherwise spin on the cores that control and the cameras need.
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    settings.log_severity_level = _FATAL_ONLY
    try:
        return onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise InputError(
            f"Cannot load {path}: {str(error).strip()} Copy or export it again; "
            "if it is newer than onnxruntime, upgrade that."
        ) from None


def _inputs(nodes: list[Any]) -> dict[str, Any]:
    roles = {node.name.removeprefix("observation."): node for node in nodes}
    if len(nodes) == 1 and not any(role == "time" or role.startswith(_IMAGES) for role in roles):
        roles = {"state": nodes[0]}
    for role, node in roles.items():
        shape = _shape_for(role, node)
        batched = node.shape if len(node.shape) > len(shape) else [1, *node.shape]
        if len(batched) != len(shape) + 1 or any(
            isinstance(found, int) and wanted not in (None, found)
            for found, wanted in zip(batched, (1, *shape), strict=True)
        ):
            layout = ", ".join(str(size or "any") for size in shape)
            raise ValueError(f"its input `{node.name}` has shape {node.shape}, not [{layout}]")
    return roles


def _shape_for(role: str, node: Any) -> tuple[int | None, ...]:
    """The shape that an input must have, without the batch axis."""
    is_image = role.startswith(_IMAGES)
    if node.type not in _TYPES or (_is_bytes(node) and not is_image):
        raise ValueError(f"its input `{node.name}` is a {node.type}, not floats")
    if is_image:
        return (None, None, 3) if _is_bytes(node) else (3, None, None)
    if role == "state":
        return (len(JOINTS),)
    if role == "time":
        return (1,) if node.shape else ()
    if role != "history":
        raise ValueError(f"its input `{node.name}` is none of state, history, time and images.NAME")
    if len(node.shape) < 2 or not isinstance(node.shape[-2], int):
        raise ValueError(f"its input `{node.name}` has no fixed number of rows")
    return (None, len(JOINTS))


def _output(names: list[str]) -> str:
    chosen = names if len(names) == 1 else [name for name in names if name in ("action", "actions")]
    if not chosen:
        raise ValueError(f"none of its outputs ({', '.join(names)}) is called `action`")
    return chosen[0]


def _is_bytes(node: Any) -> bool:
    return _TYPES[node.type] is np.uint8


def _image_size(node: Any) -> Size | None:
    height, width = node.shape[-3:-1] if _is_bytes(node) else node.shape[-2:]
    return (width, height) if isinstance(width, int) and isinstance(height, int) else None


def _pixels(frame: Image, node: Any) -> NDArray[Any]:
    return frame if _is_bytes(node) else frame.transpose(2, 0, 1) / np.float32(255)
