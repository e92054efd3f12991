"""What a LeRobot checkpoint's files say, checked before torch or LeRobot touches them."""

import json
import logging
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open

from so101d.core.errors import InputError
from so101d.core.policy import Floats, Spec
from so101d.core.rig import ONE_ARM, Rig
from so101d.core.validation import in_words
from so101d.datasets.layout import read_info, stored_units
from so101d.datasets.location import lerobot_copy
from so101d.files import hub
from so101d.policies.answers import ActionSteps, EnsembleCoefficient
from so101d.policies.outside.images import CameraMap, Size
from so101d.policies.outside.suffix import Facts, Options, settle

STATE, ACTION = "observation.state", "action"
# Of the rest, some need a call on every tick, and some run code from a repository that the checkpoint names.
TYPES = ("act", "diffusion", "smolvla", "pi0", "pi05")
# These read the task, fit any frame to their own size, do without a camera, and can continue a chunk.
FLOW_TYPES = ("smolvla", "pi0", "pi05")
_STEP_THAT_RUNS_REMOTE_CODE = "action_tokenizer_processor"
_STATISTICS = {
    "MEAN_STD": ("mean", "std"),
    "MIN_MAX": ("min", "max"),
    "QUANTILES": ("q01", "q99"),
    "QUANTILE10": ("q10", "q90"),
}
_MAX_JSON_BYTES = 1024 * 1024
T = TypeVar("T")

log = logging.getLogger(__name__)


class _Feature(msgspec.Struct):
    type: str
    shape: list[int]


class _Config(msgspec.Struct):
    type: str
    input_features: dict[str, _Feature]
    output_features: dict[str, _Feature]
    normalization_mapping: dict[str, str] = {}
    n_obs_steps: int = 1
    n_action_steps: ActionSteps | None = None
    temporal_ensemble_coeff: EnsembleCoefficient | None = None
    use_peft: bool = False


class _StepConfig(msgspec.Struct):
    features: dict[str, _Feature] = {}
    norm_map: dict[str, str] = {}
    normalize_observation_keys: list[str] | None = None
    rename_map: dict[str, str] = {}


class _Step(msgspec.Struct):
    registry_name: str | None = None
    config: _StepConfig = msgspec.field(default_factory=_StepConfig)
    state_file: str | None = None


class _Pipeline(msgspec.Struct):
    steps: list[_Step]


class _Dataset(msgspec.Struct):
    repo_id: str = ""
    root: str | None = None


class _Training(msgspec.Struct):
    dataset: _Dataset


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """`image_keys` gives the batch key for each of the policy's camera names."""

    folder: Path
    spec: Spec
    cameras: CameraMap
    image_keys: dict[str, str]
    state_statistics: dict[str, Floats]


def read_checkpoint(path: Path, options: Options) -> Checkpoint:
    folder = _find(path)
    config = _read_json(folder / "config.json", _Config)
    rig = _check_model(folder, config)
    before, after = (_read_steps(folder / f"policy_{end}processor.json") for end in ("pre", "post"))
    state = _statistics(folder, config, before, "normalizer_processor", STATE, "STATE")
    _statistics(folder, config, after, "unnormalizer_processor", ACTION, "ACTION")

    trained, joints = _training_data(folder, state)
    stated = msgspec.structs.replace(
        trained, action_steps=config.n_action_steps, temporal_ensemble=config.temporal_ensemble_coeff
    )
    spec = settle(str(path), stated, options)
    ends = (np.delete(state[end], rig.grippers) for end in ("min", "max") if end in state)
    largest = max((np.abs(values).max() for values in ends), default=0)
    if spec.units == "percent" and largest > 100.001:
        raise InputError(
            f"{path} was trained on the value {largest:.1f}, so it is not in percent. Try units=degrees."
        )

    cameras, keys = _cameras(folder, config, before, options)
    history = config.n_obs_steps - 1 if config.type == "diffusion" else 0
    spec = replace(
        spec,
        cameras=cameras.needs(),
        history=history,
        image_history=history if keys else 0,
        joints=joints or rig.joints,
    )
    return Checkpoint(folder, spec, cameras, keys, state)


def checkpoint_type(path: Path) -> str:
    return _read_json(_find(path) / "config.json", _Config).type


def _cameras(
    folder: Path, config: _Config, steps: list[_Step], options: Options
) -> tuple[CameraMap, dict[str, str]]:
    # The processors rename the training data's cameras to the model's, so we feed the former.
    original = {new: old for step in steps for old, new in step.config.rename_map.items()}
    keys: dict[str, str] = {}
    sizes: dict[str, Size | None] = {}
    for key, feature in config.input_features.items():
        if feature.type == "VISUAL" and ".empty_camera_" not in key:
            name = original.get(key, key).removeprefix("observation.").removeprefix("images.")
            keys[name], sizes[name] = original.get(key, key), (feature.shape[2], feature.shape[1])
    if config.type not in FLOW_TYPES:
        cameras = CameraMap(sizes, options.cameras, options.resize)
        cameras.require_all()
        return cameras, keys
    # A fine-tune keeps the base model's list of cameras and sizes, whatever it was trained on.
    if options.resize in ("pad", "stretch"):
        log.warning("The option `resize` is ignored: this model fits frames itself, as it did in training.")
    trained = _trained_keys(folder, steps, original)
    unused = [name for name, key in keys.items() if key not in trained]
    renames = dict.fromkeys(unused if len(unused) < len(keys) else (), "") | options.cameras
    cameras = CameraMap(dict.fromkeys(sizes), renames, None)
    if not cameras.needs():
        cameras.require_all()
    return cameras, keys


def _trained_keys(folder: Path, steps: list[_Step], original: Mapping[str, str]) -> set[str]:
    """The features of the training data, as far as they were renamed or have statistics."""
    stored: list[str] = []
    for step in steps:
        if step.registry_name == "normalizer_processor" and step.state_file:
            with safe_open(folder / step.state_file, framework="numpy") as file:
                stored += [name.rpartition(".")[0] for name in list(file.keys())]
    return {*original.values(), *stored}


def _find(path: Path) -> Path:
    usual = (".", "pretrained_model", "last/pretrained_model", "checkpoints/last/pretrained_model")
    # `last` is a link, which many ways of copying leave out.
    for inner in (*usual, *(f"{each}/pretrained_model" for each in hub.numbered_checkpoints(path))):
        if (path / inner / "config.json").is_file():
            return path / inner
    raise InputError(
        f"{path} is a folder with no LeRobot checkpoint. Give the one that holds config.json and "
        "model.safetensors, such as checkpoints/last/pretrained_model. For a dataset, see `so101d fit`."
    )


def _read_json(path: Path, kind: type[T]) -> T:
    try:
        if path.stat().st_size > _MAX_JSON_BYTES:
            raise ValueError("it is over 1 MiB")
        return msgspec.convert(json.loads(path.read_bytes()), kind)
    except (OSError, ValueError, RecursionError) as error:
        raise _damaged(path, error) from None


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(
        f"Cannot use {path}: {in_words(error)}. Give a whole LeRobot checkpoint, or copy it again."
    )


def _check_model(folder: Path, config: _Config) -> Rig:
    if config.type not in TYPES:
        raise InputError(
            f"{folder} holds a `{config.type}` policy; the types that load are {', '.join(TYPES)}. "
            "Wrap it in a function of your own, and give that as file.py:name."
        )
    if config.use_peft:
        raise InputError(f"{folder} holds a PEFT adapter. Merge it into its base model, and give that.")
    action = config.output_features.get(ACTION)
    rig = Rig.of_width(math.prod(action.shape) if action else 0) or ONE_ARM
    for key, features in ((STATE, config.input_features), (ACTION, config.output_features)):
        shape = features[key].shape if key in features else "none"
        if shape != [rig.width]:
            raise InputError(
                f"{folder} has `{key}` of shape {shape}, not [{rig.width}]. Use a policy trained for one "
                "SO-101 arm or a pair, with six values of state and of action for each arm."
            )
    for key, feature in config.input_features.items():
        if key != STATE and not (feature.type == "VISUAL" and len(feature.shape) == 3):
            raise InputError(f"{folder} needs `{key}`. Use a policy that needs only joints and cameras.")
    weights = folder / "model.safetensors"
    if not weights.is_file():
        raise InputError(
            f"{folder} has no model.safetensors. Copy it again; weights in a pickle are never opened."
        )
    # Opening proves that the file is as long as its header says.
    _read_tensors(weights, ())
    return rig


def _read_steps(path: Path) -> list[_Step]:
    if not path.exists():
        raise InputError(
            f"{path.parent} has no {path.name}, so nothing would scale state and action. Copy it again, or "
            "convert an old checkpoint with `python -m lerobot.processor.migrate_policy_normalization`."
        )
    steps = _read_json(path, _Pipeline).steps
    # LeRobot would import and call whatever an unregistered step names as its `class`.
    if any(step.registry_name in (None, _STEP_THAT_RUNS_REMOTE_CODE) for step in steps):
        raise InputError(
            f"{path} has a step that runs code from outside LeRobot. "
            "If you trust it, wrap the policy in a function of your own, and give that as file.py:name."
        )
    return steps


def _read_tensors(path: Path, names: tuple[str, ...]) -> dict[str, Floats]:
    try:
        with safe_open(path, framework="numpy") as file:
            present = set(file.keys())
            return {name: np.asarray(file.get_tensor(name), np.float64) for name in names if name in present}
    except (OSError, TypeError, SafetensorError) as error:
        raise _damaged(path, error) from None


def _statistics(
    folder: Path, config: _Config, steps: list[_Step], scaler: str, key: str, feature_type: str
) -> dict[str, Floats]:
    """LeRobot passes a feature with no statistics through unchanged, which sends z-scores as angles."""
    step = next((step for step in steps if step.registry_name == scaler), _Step())
    names = tuple(f"{key}.{name}" for pair in _STATISTICS.values() for name in pair)
    stored = _read_tensors(folder / step.state_file, names) if step.state_file else {}
    usable = {
        name.removeprefix(f"{key}."): values
        for name, values in stored.items()
        if list(values.shape) == config.output_features[ACTION].shape and np.isfinite(values).all()
    }
    mode = step.config.norm_map.get(feature_type, "IDENTITY")
    trained_with = config.normalization_mapping.get(feature_type, "IDENTITY")
    if mode == trained_with == "IDENTITY":
        return usable
    scaled_keys = step.config.normalize_observation_keys
    selected = key == ACTION or (key in step.config.features and (scaled_keys is None or key in scaled_keys))
    needed = _STATISTICS.get(mode, ())
    if not (selected and needed and all(name in usable for name in needed)):
        raise InputError(
            f"The statistics in {folder} do not cover `{key}`, so the arm would get unscaled numbers. "
            "Use a checkpoint that was trained or fine-tuned on SO-101 data, with its own processor files."
        )
    return usable


def _training_data(folder: Path, state: dict[str, Floats]) -> tuple[Facts, tuple[str, ...] | None]:
    """A checkpoint stores no units, rate or joint names. Its dataset does, if it is still here, unchanged."""
    for root in _dataset_folders(folder):
        with suppress(InputError, KeyError, TypeError, ValueError):
            mean = _read_json(root / "meta" / "stats.json", dict[str, Any])[STATE]["mean"]
            if np.allclose(mean, state["mean"], rtol=0, atol=1e-4):
                info = read_info(root)
                facts, names = Facts(units=stored_units(root), rate_hz=info.fps), info.features[ACTION].names
                if not isinstance(names, list):
                    return facts, None
                return facts, tuple(str(name).removeprefix("main_") for name in names)
    return Facts(), None


def _dataset_folders(folder: Path) -> list[Path]:
    """Most trainings name their dataset only by its Hub ID, or by a path on another machine."""
    try:
        dataset = _read_json(folder / "train_config.json", _Training).dataset
    except InputError:
        return []
    name = hub.parse(dataset.repo_id)
    return [Path(each) for each in (dataset.root, name and lerobot_copy(name)) if each]
