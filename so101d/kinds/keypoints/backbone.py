"""Pretrained features: the first stages of a ResNet, built into an ONNX graph from its weights."""

from itertools import count
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from so101d.core.errors import InputError
from so101d.core.policy import Image

Singles = NDArray[np.float32]
# Each convolution's kernel and bias, with its batch norm folded in.
Weights = dict[str, tuple[Singles, Singles]]

STAGES = ("layer1", "layer2")
STRIDE = 8
# Pictures are shrunk to about this many pixels for the network. Outlines use the picture itself.
PIXELS = 384 * 288
_FILE = "model.safetensors"
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
# Added to each channel, so that the noise in dark pixels has no hue.
_BLACK = 0.04
# A shadow changes brightness and leaves hue alone, so brightness counts for less.
_BRIGHTNESS_WEIGHT = 0.15
# Colours that are this far from the picture's median count as fully distinct.
_DISTINCT = 0.2
_NO_EXTRA = (
    '--kind keypoints needs the `keypoints` extra ({}). Run `pip install ".[keypoints]"` in the checkout.'
)


def require_libraries() -> None:
    try:
        import onnx  # noqa: F401
        import onnxruntime  # noqa: F401
        import safetensors  # noqa: F401
    except ModuleNotFoundError as error:
        raise InputError(_NO_EXTRA.format(error)) from None


def read_weights(source: str) -> Weights:
    """From a model on the Hugging Face Hub, or a folder or file, with timm's or torchvision's names."""
    require_libraries()
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    from so101d.files import hub

    path, remedy = Path(source).expanduser(), f"Give --option backbone=FOLDER, with a ResNet's {_FILE} in it."
    if name := hub.hub_name(source):
        try:
            path = hub.download(name, "model", allow_patterns=[_FILE])
        except InputError as error:
            raise InputError(
                f"Cannot get the backbone {source}. {str(error).partition('. ')[2]} {remedy}"
            ) from None
    try:
        tensors = load_file(path / _FILE if path.is_dir() else path)
        names = [key.removesuffix(".weight") for key, tensor in tensors.items() if tensor.ndim == 4]
        weights = {name: _folded(tensors, name) for name in names if name.startswith(("conv1", *STAGES))}
        Backbone(weights).features(np.zeros((48, 64, 3), np.uint8))
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"Cannot use {source} as a backbone ({error!s:.100}). {remedy}") from None
    return weights


def _folded(tensors: dict[str, Any], name: str) -> tuple[Singles, Singles]:
    norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
    kernel = tensors[f"{name}.weight"].astype(np.float32)
    gain, shift, mean, variance = (
        tensors[f"{norm}.{part}"].astype(np.float32)
        for part in ("weight", "bias", "running_mean", "running_var")
    )
    gain /= np.sqrt(variance + 1e-5)
    return kernel * gain[:, None, None, None], shift - mean * gain


def _graph(weights: Weights) -> bytes:
    from onnx import TensorProto, helper, numpy_helper

    nodes: list[Any] = []
    constants: list[Any] = []

    def node(kind: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(kind, inputs, [output := f"n{len(nodes)}"], **attributes))
        return output

    def convolve(source: str, name: str, stride: int = 1) -> str:
        kernel, bias = weights[name]
        constants.extend([numpy_helper.from_array(kernel, name), numpy_helper.from_array(bias, f"{name}+")])
        return node("Conv", source, name, f"{name}+", strides=[stride] * 2, pads=[kernel.shape[-1] // 2] * 4)

    halving = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
    flow, outputs = node("MaxPool", node("Relu", convolve("picture", "conv1", 2)), **halving), []
    for stage in STAGES:
        for block in (f"{stage}.{number}" for number in count()):
            if f"{block}.conv1" not in weights:
                break
            stride = 2 if block.endswith(".0") and stage != STAGES[0] else 1
            names = sorted(name for name in weights if name.startswith(f"{block}.conv"))
            strided, inner = next(name for name in names if weights[name][0].shape[-1] == 3), flow
            for name in names:
                inner = convolve(inner, name, stride if name == strided else 1)
                inner = inner if name == names[-1] else node("Relu", inner)
            if f"{block}.downsample.0" in weights:
                flow = convolve(flow, f"{block}.downsample.0", stride)
            flow = node("Relu", node("Add", inner, flow))
        outputs.append(node("AveragePool", flow, **halving) if stage == STAGES[0] else flow)
    graph = helper.make_graph(
        nodes,
        "backbone",
        [helper.make_tensor_value_info("picture", TensorProto.FLOAT, [1, 3, "height", "width"])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        constants,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return bytes(model.SerializeToString())


class Backbone:
    def __init__(self, weights: Weights) -> None:
        """Raises ValueError unless the weights are those of a ResNet."""
        require_libraries()
        import onnxruntime

        if not {"conv1", *(f"{stage}.0.conv1" for stage in STAGES)} <= weights.keys():
            raise ValueError("its weights are not those of a ResNet")
        options = onnxruntime.SessionOptions()
        # The other cores belong to the control loop and the cameras.
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        try:
            self._session = onnxruntime.InferenceSession(_graph(weights), options, ["CPUExecutionProvider"])
            self._stages(np.zeros((32, 32, 3), np.float32))
        except Exception as error:
            # ONNX Runtime's errors have no base class of their own.
            raise ValueError("its weights are not those of a ResNet") from error

    def features(self, picture: Image) -> Singles:
        """For each cell, how it differs from most of the picture, as a vector of at most unit length."""
        height, width, _ = picture.shape
        scale = (PIXELS / (width * height)) ** 0.5 / STRIDE
        cells = max(round(width * scale), 4), max(round(height * scale), 4)
        small = cv2.resize(picture, (cells[0] * STRIDE, cells[1] * STRIDE), interpolation=cv2.INTER_AREA)
        exposed = small.astype(np.float32) / exposure(picture)
        stages = [
            _centred(each) for each in self._stages((np.minimum(exposed * 0.45, 1) - _MEAN) / _DEVIATION)
        ]
        # The network centres a cell on its first pixel.
        colour = _centred(colours(cv2.blur(np.asarray(exposed), (5, 5))[::STRIDE, ::STRIDE]))
        # What is no more distinct than most of the picture stays short, and so resembles nothing.
        parts = [_shortened(each, 2 * float(np.median(np.linalg.norm(each, axis=2)))) for each in stages]
        return np.concatenate([*parts, _shortened(colour, _DISTINCT)], axis=2) / np.float32(3**0.5)

    def _stages(self, pixels: NDArray[Any]) -> list[Singles]:
        batch = np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)
        return [each[0].transpose(1, 2, 0) for each in self._session.run(None, {"picture": batch})]


def exposure(picture: Image) -> float:
    return max(float(np.median(picture[::16, ::16].mean(axis=2))), 20.0)


def colours(exposed: NDArray[Any]) -> Singles:
    """Chromaticity and brightness, of pixels that have been divided by their picture's exposure."""
    lifted = exposed + np.float32(_BLACK / 0.45)
    total = lifted @ np.ones((3, 1), np.float32)
    return np.concatenate([lifted / total, _BRIGHTNESS_WEIGHT * np.log(total)], axis=-1, dtype=np.float32)


def _centred(cells: Singles) -> Singles:
    return np.subtract(cells, np.median(cells[1::3, 1::3], axis=(0, 1)), dtype=np.float32, order="C")


def _shortened(cells: Singles, full: float) -> Singles:
    return np.asarray(cells / np.maximum(np.linalg.norm(cells, axis=2, keepdims=True), full + 1e-6))
