"""A LeRobot checkpoint as a policy, run by LeRobot's own model and processors."""

import contextlib
import io
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from so101d.core.errors import InputError
from so101d.core.policy import Floats, Image, Observation, Traits
from so101d.core.rig import TWO_ARMS
from so101d.policies.outside.checkpoint_files import ACTION, FLOW_TYPES, STATE, read_checkpoint
from so101d.policies.outside.suffix import Options, Threads, parse_options
from so101d.policies.outside.task_check import TaskCheck

log = logging.getLogger(__name__)


class CheckpointOptions(Options, frozen=True):
    threads: Threads = 2
    device: str | None = None
    rtc: bool | None = None


class CheckpointPolicy(Traits):
    """torch is imported only once the files have passed, since that takes seconds."""

    takes_options = True

    def __init__(self, path: Path, suffix: str) -> None:
        options = parse_options(suffix, CheckpointOptions)
        self.checkpoint = read_checkpoint(path, options)
        self.spec = self.checkpoint.spec

        # Spinning workers starve each other on a busy machine, and take the cores that control needs.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        import torch

        torch.set_num_threads(options.threads)
        self.model, self.before, self.after = _load(self.checkpoint.folder, options.device)
        self._device = torch.device(self.model.config.device)
        log.info("Loaded LeRobot's %s on %s", self.model.config.type, self._device)
        self.checkpoint.cameras.announce()
        if self.spec.rate_hz is None:
            log.warning("The checkpoint's rate is unknown. Add the option rate_hz to have it checked.")
        config = self.model.config
        self.needs_task = config.type in FLOW_TYPES
        self._task_check = TaskCheck(self.needs_task)
        # Unplayed rows are joint values, so they cannot guide a model that answers poses of the tip.
        can_continue = config.type in FLOW_TYPES and self.spec.action_space != "end_effector"
        if options.rtc and not can_continue:
            raise InputError(
                f"Real-time chunking is for {', '.join(FLOW_TYPES)} with joint values as actions. "
                "Leave out the option `rtc`."
            )
        self._rtc = _enable_rtc(self.model) if can_continue and options.rtc is not False else None
        self._steps = self.spec.action_steps or 1
        if config.type == "diffusion":
            # LeRobot would cut the chunk at its own `n_action_steps`.
            self._steps = self.spec.action_steps or config.n_action_steps
            config.n_action_steps = config.horizon - config.n_obs_steps + 1
        length = config.n_action_steps if config.type == "diffusion" else config.chunk_size
        if self._steps > length:
            raise InputError(f"{path} answers {length} rows. Give action_steps={length} or fewer.")

    def reset(self, rng: np.random.Generator) -> None:
        import torch

        torch.manual_seed(int(rng.integers(2**63)))
        for part in (self.model, self.before, self.after):
            part.reset()

    def __call__(self, observation: Observation) -> Floats:
        import torch

        self._task_check.see(observation.task)
        # Not `inference_mode`, in which real-time chunking cannot take its gradient.
        with torch.no_grad():
            # `select_action` would hand out one queued row a call, whatever time has passed.
            if self.model.config.type == "diffusion":
                # The rows beyond `action_steps` make up for those that a delay costs.
                chunk = self.model.predict_action_chunk(self._stacked(observation))
                chunk = chunk if observation.delay else chunk[:, : self._steps]
            elif self._rtc and observation.delay and len(observation.unplayed):
                chunk = self._continued(observation)
            else:
                batch = self._batch(observation.state, observation.images, observation.task)
                chunk = self.model.predict_action_chunk(self.before(batch))
            return np.asarray(self.after(chunk)[0].float().cpu(), dtype=np.float64)

    def _stacked(self, observation: Observation) -> dict[str, Any]:
        """The present comes last, and stands in for what is missing, as at the start of an episode."""
        import torch

        count = self.spec.history + 1
        states = _last(count, [*observation.history, observation.state])
        images = _last(count, [*observation.image_history, observation.images])
        steps = [
            self.before(self._batch(state, frames, observation.task))
            for state, frames in zip(states, images, strict=True)
        ]
        keys = [key for key in self.model.config.input_features if key in steps[-1]]
        return {key: torch.stack([step[key] for step in steps], dim=1) for key in keys}

    def _continued(self, observation: Observation) -> Any:
        """Real-time chunking: a chunk that begins with the rows that the arm plays during the call."""
        import torch

        assert self._rtc
        rows = observation.unplayed - observation.state * (self.spec.action_space == "delta")
        batch = self._batch(observation.state, observation.images, observation.task)
        # As in training, the processors scale actions, and make them relative if the model wants that.
        batch = self.before(batch | {ACTION: torch.tensor(rows[None], dtype=torch.float32)})
        # Guidance that ended within the delay would only shape rows that are skipped.
        horizon = max(self._rtc.execution_horizon, observation.delay)
        unplayed = batch.pop(ACTION)[:, : min(horizon, self.model.config.chunk_size)]
        return self.model.predict_action_chunk(
            batch, prev_chunk_left_over=unplayed, inference_delay=observation.delay, execution_horizon=horizon
        )

    def _batch(self, state: Floats, images: Mapping[str, Image], task: str) -> Any:
        from lerobot.policies.utils import prepare_observation_for_inference

        # torch shares an array's memory, and wants it writable.
        frames = self.checkpoint.cameras.pick(images)
        arrays = {self.checkpoint.image_keys[name]: frame.copy() for name, frame in frames.items()}
        batch = {STATE: state.astype(np.float32), **arrays}
        robot = "bi_so_follower" if len(state) == TWO_ARMS.width else "so_follower"
        return prepare_observation_for_inference(batch, self._device, task, robot)


def _last(count: int, items: list[Any]) -> list[Any]:
    return (items[:1] * count + items)[-count:]


def _enable_rtc(model: Any) -> Any:
    """With the checkpoint's own settings, or else LeRobot's."""
    from lerobot.policies.rtc.configuration_rtc import RTCConfig

    settings = model.config.rtc_config = model.config.rtc_config or RTCConfig()
    settings.enabled = True
    model.init_rtc_processor()
    return settings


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
        return model.to(config.device).eval().requires_grad_(False), before, after
    except Exception as error:
        raise InputError(
            f"LeRobot cannot load {folder}: {str(error).strip():.500} "
            "Check the option `device`, and that this LeRobot is no older than the one that trained it."
        ) from error
