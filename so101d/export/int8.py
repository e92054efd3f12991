"""Quantisation of an exported ACT."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_dynamic, quantize_static

# Parts of the nodes' names, which are those of LeRobot's modules.
_VISION = ("/backbone/", "/encoder_img_feat_input_proj")
# They cost next to nothing, and every action passes through them.
_KEPT_IN_FLOAT = ("/encoder_robot_state_input_proj/", "/action_head/")
# Weights get seven bits, since with eight the sums overflow on an x86 processor without VNNI.
_WEIGHTS = {"per_channel": True, "reduce_range": True}


class _Reader(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, feeds: Iterable[dict[str, Any]]) -> None:
        self._feeds = iter(feeds)

    def get_next(self) -> dict[str, Any] | None:
        return next(self._feeds, None)


def quantise(source: Path, target: Path, feeds: Iterable[dict[str, Any]]) -> None:
    """The backbone's ranges are fixed from `feeds`. The transformer's are found in each call."""
    names = [node.name for node in onnx.load(source).graph.node]
    # The quantiser advises, through the root logger, steps that the graph has had already.
    logging.disable(logging.WARNING)
    try:
        quantize_static(
            source,
            target,
            _Reader(feeds),
            **_WEIGHTS,
            activation_type=QuantType.QUInt8,
            nodes_to_quantize=_matching(names, _VISION),
        )
        # It renames each Gemm that it turns into a MatMul.
        kept = [name + end for name in _matching(names, _KEPT_IN_FLOAT) for end in ("", "_MatMul")]
        quantize_dynamic(target, target, ["MatMul"], nodes_to_exclude=kept, **_WEIGHTS)
    finally:
        logging.disable(logging.NOTSET)


def _matching(names: list[str], parts: tuple[str, ...]) -> list[str]:
    return [name for name in names if any(part in name for part in parts)]
