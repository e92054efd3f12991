"""The steps of an export. The file gets its name only after it has passed every check."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import onnx
from msgspec.structs import replace

from so101d.core.errors import Error, InputError
from so101d.core.policy import Floats, Observation, Spec
from so101d.export.accuracy import Difference, check_float32, check_int8, difference
from so101d.export.samples import Sample, dataset_samples, random_observations
from so101d.files.disk import write_atomically
from so101d.files.progress import progress
from so101d.policies.answers import checked_spec
from so101d.policies.outside.checkpoint import CheckpointPolicy
from so101d.policies.outside.checkpoint_files import checkpoint_type, read_checkpoint
from so101d.policies.outside.onnx_metadata import KEY, Exported, to_metadata
from so101d.policies.outside.onnx_model import OnnxOptions, OnnxPolicy
from so101d.policies.outside.onnx_session import CPU, open_session, provider_for
from so101d.policies.outside.suffix import parse_options

_REAL_FRAMES_CHECKED = 4


@dataclass(frozen=True)
class Int8Report:
    """All on the held-out frames. The last two are the errors against the demonstrated actions."""

    calibration_episodes: list[int]
    held_out_episodes: list[int]
    held_out_frames: int
    difference: Difference
    float32_error: Difference
    int8_error: Difference


@dataclass(frozen=True)
class Report:
    spec: Spec
    float32: Difference
    int8: Int8Report | None


def export(folder: Path, suffix: str, out: Path, dataset: Path | None) -> Report:
    if (kind := checkpoint_type(folder)) != "act":
        raise InputError(
            f"{folder} holds a `{kind}` policy. Only `act` can be exported. Give the checkpoint itself to "
            "`run --policy`, or to `serve-policy` on a faster machine."
        )
    options = parse_options(suffix, OnnxOptions)
    _check_replaceable(out)
    if dataset and options.device != CPU:
        raise InputError("Only the CPU computes int8. Leave out --int8, or the option `device`.")
    provider_for(options.device)
    checkpoint = read_checkpoint(folder, options)
    spec = checked_spec(checkpoint.spec)
    sources = {name: options.cameras.get(name, name) for name in checkpoint.image_keys}
    calibration, held_out = dataset_samples(dataset, spec, sources) if dataset else ([], [])
    real = [sample.observation for sample in held_out[:: len(held_out) // _REAL_FRAMES_CHECKED + 1]]
    for observation in real:
        checkpoint.cameras.pick(observation.images)

    with _workspace(out) as draft:
        from so101d.export.graph import write_graph
        from so101d.export.int8 import quantise

        original = CheckpointPolicy(folder, _on_the_cpu(suffix))
        write_graph(original, draft, any_size=options.resize == "none")
        exported = Exported(cameras=options.cameras, resize=options.resize)
        model = _described(draft, spec, exported, options)

        features = original.model.config.image_features.values()
        sizes = {source: each.shape[:0:-1] for source, each in zip(sources.values(), features, strict=True)}
        if options.resize:
            sizes = {source: (width + 37, height + 21) for source, (width, height) in sizes.items()}
        seen = [*random_observations(checkpoint.state_statistics, len(spec.joints), sizes), *real]
        chunks, originals = (
            _chunks(model, seen, "Running the export"),
            _chunks(original, seen, "Running torch"),
        )
        float32, int8 = check_float32(chunks, originals, spec.units), None

        if dataset:
            small = draft.with_stem("int8")
            quantise(
                draft, small, (model.feed(each.observation) for each in progress(calibration, "Calibrating"))
            )
            quantised = _described(small, spec, replace(exported, precision="int8"), options)
            int8, draft = _judge_int8(quantised, model, calibration, held_out), small
        write_atomically(out, draft.read_bytes())
    return Report(spec, float32, int8)


def _check_replaceable(out: Path) -> None:
    if out.suffix.lower() != ".onnx":
        raise InputError(f"Cannot write {out}. Give --out the name of a file that ends in .onnx.")
    if not os.path.lexists(out):
        return
    with suppress(InputError):
        if out.is_file() and KEY in open_session(out, 1, CPU).get_modelmeta().custom_metadata_map:
            return
    raise InputError(f"{out} exists and is not an exported model, so it is kept. Give another --out.")


def _on_the_cpu(suffix: str) -> str:
    """`device` names where the export is checked. The original is the reference, and stays on the CPU."""
    pairs = [
        pair for pair in suffix.split("&") if unquote(pair.partition("=")[0]).strip().lower() != "device"
    ]
    return "&".join([*pairs, "device=cpu"])


@contextmanager
def _workspace(out: Path) -> Iterator[Path]:
    """Beside the result, so that a wrong path shows before the work, and a small /tmp does not matter."""
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=out.parent) as folder:
            yield Path(folder) / "float32.onnx"
    except OSError as error:
        raise Error(
            f"Cannot write {out}: {error.strerror}. Check the path, its permissions and the free space."
        ) from None


def _described(path: Path, spec: Spec, exported: Exported, options: OnnxOptions) -> OnnxPolicy:
    """Adds the metadata, and loads the file as `run` will."""
    model = onnx.load(path)
    onnx.helper.set_model_props(model, to_metadata(spec, exported))
    # ONNX Runtime lists its own operator sets too, which another runtime would refuse.
    used = {node.domain for node in model.graph.node}
    for unused in [each for each in model.opset_import if each.domain not in used]:
        model.opset_import.remove(unused)
    onnx.save(model, path)
    return OnnxPolicy(path, f"threads={options.threads}&device={options.device}")


def _chunks(policy: Callable[[Observation], Any], seen: Sequence[Observation], label: str) -> list[Floats]:
    return [np.asarray(policy(observation), np.float64) for observation in progress(seen, label)]


def _judge_int8(
    quantised: OnnxPolicy, model: OnnxPolicy, calibration: list[Sample], held_out: list[Sample]
) -> Int8Report:
    seen, units = [sample.observation for sample in held_out], model.spec.units
    demonstrated = [sample.actions for sample in held_out]
    exact, rounded = _chunks(model, seen, "Running float32"), _chunks(quantised, seen, "Running int8")
    return Int8Report(
        calibration_episodes=sorted({sample.episode for sample in calibration}),
        held_out_episodes=sorted({sample.episode for sample in held_out}),
        held_out_frames=len(held_out),
        difference=check_int8(rounded, exact, units),
        float32_error=difference(exact, demonstrated, units),
        int8_error=difference(rounded, demonstrated, units),
    )
