"""A LeRobot checkpoint as a policy, run by LeRobot's own model and processors."""

import contextlib
import io
import logging
import os
from pathlib import Path
from typing import Any

import numpy as np

from so101d.core.errors import InputError
from so101d.core.policy import Floats, Image, Observation, Traits
from so101d.policies.outside.checkpoint_files import STATE, read_checkpoint
from so101d.policies.outside.suffix import Options, Threads, parse_options

log = logging.getLogger(__name__)


class CheckpointOptions(Options, frozen=True):
    threads: Threads = 2
    device: str | None = None


class CheckpointPolicy(Traits):
    """torch is imported only once the files have passed, since that takes seconds."""

    takes_options = True

    def __init__(self, path: Path, suffix: str) -> None:
        options = parse_options(suffix, CheckpointOptions)
        self._checkpoint = read_checkpoint(path, options)
        self.spec = self._checkpoint.spec

        # Spinning workers starve each other on a busy machine, and take the cores that control needs.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        import torch

        torch.set_num_threads(options.threads)
        self._model, self._before, self._after = _load(self._checkpoint.folder, options.device)
        self._device = torch.device(self._model.config.device)
        log.info("Loaded LeRobot's %s on %s", self._model.config.type, self._device)
        self._checkpoint.cameras.announce()
        if self.spec.rate_hz is None:
            log.warning("The checkpoint's rate is unknown. Add the option rate_hz to have it checked.")
        if self.spec.history and self.spec.cameras:
            log.warning("This policy was trained on earlier frames too. It gets the present ones instead.")

    def reset(self, rng: np.random.Generator) -> None:
        import torch

        torch.manual_seed(int(rng.integers(2**63)))
        for part in (self._model, self._before, self._after):
            part.reset()

    def __call__(self, observation: Observation) -> Floats:
        import torch

        frames = self._checkpoint.cameras.pick(observation.images)
        with torch.inference_mode():
            # The present comes last, since processors for relative actions remember the state they saw.
            earlier = observation.history[: self.spec.history]
            steps = [self._batch(state, frames, observation.task) for state in (*earlier, observation.state)]
            batch = steps[-1]
            if self._model.config.type == "diffusion":
                keys = [key for key in self._model.config.input_features if key in batch]
                batch = {key: torch.stack([step[key] for step in steps], dim=1) for key in keys}
            # `select_action` would hand out one queued row a call, whatever time has passed.
            chunk = self._after(self._model.predict_action_chunk(batch))
        return np.asarray(chunk[0].float().cpu(), dtype=np.float64)

    def _batch(self, state: Floats, frames: dict[str, Image], task: str) -> Any:
        from lerobot.policies.utils import prepare_observation_for_inference

        # torch shares an array's memory, and wants it writable.
        arrays = {self._checkpoint.image_keys[name]: frame.copy() for name, frame in frames.items()}
        batch = {STATE: state.astype(np.float32), **arrays}
        return self._before(prepare_observation_for_inference(batch, self._device, task, "so_follower"))


def _load(folder: Path, device: str | None) -> tuple[Any, Any, Any]:
    from lerobot.configs import PreTrainedConfig
    from lerobot.policies import get_policy_class, make_pre_post_processors

    try:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            config = PreTrainedConfig.from_pretrained(folder)
            config.device = device or config.device
            if hasattr(config, "pretrained_backbone_weights"):
                # They would be downloaded as a pickle, only to be replaced by the checkpoint's.
                config.pretrained_backbone_weights = None
            model = get_policy_class(config.type).from_pretrained(folder, config=config, strict=True)
            before, after = make_pre_post_processors(
                policy_cfg=config,
                pretrained_path=str(folder),
                preprocessor_overrides={"device_processor": {"device": config.device}},
            )
        # pi0 and pi05 only print such a failure, and go on with random weights.
        for line in printed.getvalue().splitlines():
            if "Could not load state dict" in line:
                raise ValueError(line)
        return model.to(config.device).eval(), before, after
    except Exception as error:
        raise InputError(
            f"LeRobot cannot load {folder}: {str(error).strip():.500} "
            "Check the option `device`, and that this LeRobot is no older than the one that trained it."
        ) from error
