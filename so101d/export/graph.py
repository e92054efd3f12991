"""A LeRobot ACT, between its own processors, traced into one ONNX graph."""

import copy
import io
import warnings
from itertools import pairwise
from pathlib import Path
from typing import Any

import onnxruntime
import torch
from torch.nn.utils import fuse_conv_bn_weights

from so101d.policies.outside.checkpoint import CheckpointPolicy
from so101d.policies.outside.checkpoint_files import STATE
from so101d.policies.outside.onnx_session import FATAL_ONLY

_OPSET = 17


def write_graph(original: CheckpointPolicy, path: Path, any_size: bool) -> None:
    """With `any_size` it takes frames of every size, and otherwise those of the training."""
    config, keys = original.model.config, original.checkpoint.image_keys
    module = _Act(original.model, original.before, original.after, list(keys.values())).eval()
    state = torch.zeros(1, len(original.spec.joints))
    frames = {
        f"images.{name}": torch.zeros(1, *feature.shape[1:], 3, dtype=torch.uint8)
        for name, feature in zip(keys, config.image_features.values(), strict=True)
    }
    free_axes = {name: {1: f"{name}.height", 2: f"{name}.width"} for name in frames}
    traced = io.BytesIO()
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        # The tracing exporter is in every torch that LeRobot allows, and stores no paths of source files.
        torch.onnx.export(
            module,
            (state, *frames.values()),
            traced,
            input_names=["state", *frames],
            output_names=["action"],
            dynamic_axes=free_axes if any_size else None,
            opset_version=_OPSET,
            dynamo=False,
        )
    # Computes all that is constant now, and not at every start. This level uses only standard operators.
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    settings.optimized_model_filepath = str(path)
    settings.log_severity_level = FATAL_ONLY
    onnxruntime.InferenceSession(traced.getvalue(), settings, ["CPUExecutionProvider"])


class _Act(torch.nn.Module):  # type: ignore[misc]
    """From a state and RGB bytes to a chunk of actions, all in the training data's units."""

    def __init__(self, policy: Any, before: Any, after: Any, image_keys: list[str]) -> None:
        super().__init__()
        self.act, self._image_features = copy.deepcopy(policy.model), list(policy.config.image_features)
        _fold_batch_norms(self.act)
        self._before, self._after, self._image_keys = before, after, image_keys

    def forward(self, state: Any, *frames: Any) -> Any:
        pixels = (_channels_first(frame).float() / 255 for frame in frames)
        batch = self._before({STATE: state, **dict(zip(self._image_keys, pixels, strict=True))})
        return self._after(self._chunk(batch[STATE], [batch[key] for key in self._image_features]))

    def _chunk(self, state: Any, images: list[Any]) -> Any:
        """LeRobot's own `forward` lists the tokens one by one, which would trace to thousands of nodes.

        They have no batch axis here, as ONNX Runtime would then choose a slower layer norm.
        """
        act = self.act
        latent = act.encoder_latent_input_proj(torch.zeros(1, act.config.latent_dim))
        tokens = [latent, act.encoder_robot_state_input_proj(state)]
        places = [act.encoder_1d_feature_pos_embed.weight]
        for image in images:
            features = act.backbone(image)["feature_map"]
            tokens.append(act.encoder_img_feat_input_proj(features)[0].flatten(1).T)
            places.append(act.encoder_cam_feat_pos_embed(features)[0].flatten(1).T)
        positions, queries = torch.cat(places), act.decoder_pos_embed.weight
        encoded = act.encoder(torch.cat(tokens), pos_embed=positions)
        decoded = act.decoder(
            torch.zeros_like(queries), encoded, encoder_pos_embed=positions, decoder_pos_embed=queries
        )
        return act.action_head(decoded)[None]


def _channels_first(frame: Any) -> Any:
    """ONNX Runtime would move a plain `permute` past the normalisation, which is then ten times slower."""
    return frame.flatten(1, 2).transpose(1, 2).reshape(1, 3, frame.shape[1], frame.shape[2])


def _fold_batch_norms(model: Any) -> None:
    """Left to ONNX Runtime, this would give each camera its own copy of the backbone's weights."""
    for parent in list(model.modules()):
        for (_, conv), (name, norm) in pairwise(list(parent.named_children())):
            if hasattr(norm, "running_var"):
                conv.weight, conv.bias = fuse_conv_bn_weights(
                    conv.weight,
                    conv.bias,
                    norm.running_mean,
                    norm.running_var,
                    norm.eps,
                    norm.weight,
                    norm.bias,
                )
                setattr(parent, name, torch.nn.Identity())
