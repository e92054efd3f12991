"""The checks that come before torch. tests/interop runs real checkpoints."""

import json
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

from so101d import Error, Spec, load_policy
from so101d.core.joints import JOINTS
from so101d.core.rig import TWO_ARMS
from so101d.policies.outside.checkpoint_files import read_checkpoint
from so101d.policies.outside.suffix import Options

STATE = "observation.state"
MODES = {"STATE": "MEAN_STD", "ACTION": "MEAN_STD"}
SIX = np.arange(1, 7, dtype=np.float32)
COMPLETE = {f"{key}.{name}": SIX for key in (STATE, "action") for name in ("mean", "std")}
INPUTS = {
    STATE: {"type": "STATE", "shape": [6]},
    "observation.images.top": {"type": "VISUAL", "shape": [3, 48, 64]},
}


def write(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))


@pytest.fixture
def checkpoint(tmp_path):
    def build(statistics=COMPLETE, steps=(), scaling=None, **config):
        folder = tmp_path / "checkpoints/last/pretrained_model"
        outputs = {"action": {"type": "ACTION", "shape": [6]}}
        defaults = {"input_features": INPUTS, "output_features": outputs, "normalization_mapping": MODES}
        write(folder / "config.json", {"type": "act"} | defaults | config)
        for end, name in (("pre", "normalizer_processor"), ("post", "unnormalizer_processor")):
            settings = {"features": INPUTS | outputs, "norm_map": MODES} | (scaling or {})
            step = {"registry_name": name, "config": settings, "state_file": "statistics.safetensors"}
            write(folder / f"policy_{end}processor.json", {"steps": [*steps, step]})
        save_file(statistics, folder / "statistics.safetensors")
        save_file({"weight": SIX}, folder / "model.safetensors")
        return folder

    return build


def refused(folder, message, options="units=percent"):
    with pytest.raises(Error, match=message):
        load_policy(f"{folder}#{options}")


def test_the_spec_comes_from_the_files_of_a_training_run(checkpoint, tmp_path):
    checkpoint()
    found = read_checkpoint(tmp_path, Options(units="degrees", rate_hz=30, cameras={"top": "up"}))
    assert found.spec == Spec(units="degrees", cameras={"up": (64, 48)}, rate_hz=30)


def test_cameras_go_by_the_names_of_the_training_data(checkpoint):
    renames = {"rename_map": {"observation.images.front": "observation.images.top"}}
    folder = checkpoint(steps=[{"registry_name": "rename_observations_processor", "config": renames}])
    assert read_checkpoint(folder, Options(units="degrees")).image_keys == {
        "front": "observation.images.front"
    }


def test_only_a_model_that_masks_cameras_can_do_without_one(checkpoint):
    two = INPUTS | {"observation.images.side": INPUTS["observation.images.top"]}
    for kind in ("act", "diffusion"):
        refused(
            checkpoint(type=kind, input_features=two), "without its camera `top`", "units=percent&camera.top="
        )
    folder = checkpoint(type="smolvla", input_features=two)
    assert list(read_checkpoint(folder, Options(units="degrees", cameras={"top": ""})).spec.cameras) == [
        "side"
    ]
    refused(folder, "without its camera", "units=percent&camera.top=&camera.side=")


@pytest.mark.parametrize("key", [STATE, "action"])
@pytest.mark.parametrize("fault", ["another key", "no std", "NaN", "seven joints", "another mode"])
def test_statistics_must_cover_state_and_action(checkpoint, key, fault):
    statistics, scaling = dict(COMPLETE), None
    if fault == "another key":
        statistics = {name.replace(key, f"so100.buffer.{key}"): value for name, value in statistics.items()}
    elif fault == "no std":
        del statistics[f"{key}.std"]
    elif fault == "another mode":
        scaling = {"norm_map": MODES | {"STATE" if key == STATE else "ACTION": "QUANTILES"}}
    else:
        statistics[f"{key}.mean"] = SIX * np.nan if fault == "NaN" else np.ones(7)
    refused(checkpoint(statistics, scaling=scaling), f"do not cover `{key}`")


@pytest.mark.parametrize("scaling", [{"features": {}}, {"norm_map": {}}, {"normalize_observation_keys": []}])
def test_statistics_that_lerobot_would_skip_do_not_count(checkpoint, scaling):
    refused(checkpoint(scaling=scaling), f"do not cover `{STATE}`")


def test_a_policy_trained_unscaled_needs_no_statistics(checkpoint):
    folder = checkpoint({}, scaling={"norm_map": {}}, normalization_mapping={})
    assert read_checkpoint(folder, Options(units="degrees")).spec.units == "degrees"


def test_units_must_be_stated_and_possible(checkpoint):
    folder = checkpoint(COMPLETE | {f"{STATE}.min": SIX * -30})
    refused(folder, "pretrained_model#units=degrees", options="")
    refused(folder, "150.0, so it is not in percent")


@pytest.mark.parametrize(
    "dataset",
    [{"root": "me/pick"}, {"repo_id": "me/pick", "root": None}, {"repo_id": "me/pick", "root": "gpu/pick"}],
)
def test_our_own_dataset_vouches_for_units_while_it_is_unchanged(checkpoint, tmp_path, monkeypatch, dataset):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_LEROBOT_HOME", str(tmp_path))
    folder, meta = checkpoint(), tmp_path / "me/pick/meta"
    (meta.parent / "data").mkdir(parents=True)
    write(folder / "train_config.json", {"dataset": dataset})
    features = {"action": {"dtype": "float32", "shape": [6], "names": JOINTS[::-1]}}
    write(meta / "info.json", {"codebase_version": "v3.0", "fps": 15, "features": features})
    write(meta / "so101d.json", {"version": 1, "units": "degrees"})
    write(meta / "stats.json", {STATE: {"mean": SIX.tolist()}})
    spec = read_checkpoint(folder, Options()).spec
    assert (spec.units, spec.rate_hz, spec.joints) == ("degrees", 15, JOINTS[::-1])
    refused(folder, "has units=degrees, not percent")
    write(meta / "stats.json", {STATE: {"mean": [0] * 6}})
    refused(folder, "does not say what units", options="")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"type": "vqbet"}, "`vqbet` policy"),
        ({"use_peft": True}, "PEFT"),
        ({"output_features": {"action": {"type": "ACTION", "shape": [14]}}}, r"shape \[14\]"),
        ({"input_features": INPUTS | {"force": {"type": "ENV", "shape": [3]}}}, "needs `force`"),
        ({"input_features": 3}, r"Cannot use .*config\.json"),
        ({"steps": [{"class": "builtins.dict", "config": {}}]}, "runs code from outside"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(checkpoint, changes, message):
    refused(checkpoint(**changes), message)


@pytest.mark.parametrize(
    "name", ["config.json", "policy_postprocessor.json", "model.safetensors", "statistics.safetensors"]
)
def test_a_truncated_file_is_named(checkpoint, name):
    path = checkpoint() / name
    path.write_bytes(path.read_bytes()[:-3])
    refused(path.parent, f"Cannot use .*{name}")


def test_pickled_weights_and_old_checkpoints_are_refused(checkpoint):
    folder = checkpoint()
    (folder / "policy_preprocessor.json").unlink()
    refused(folder, "migrate_policy_normalization")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    refused(folder, "pickle are never opened")


def test_without_torch_a_sound_checkpoint_asks_for_the_extra(checkpoint, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    refused(checkpoint(), r'pip install "\.\[lerobot\]"')


@pytest.mark.parametrize(
    ("config", "options", "expected"),
    [
        ({"n_action_steps": 100}, {}, (100, None)),
        ({"n_action_steps": 100}, {"action_steps": 20}, (20, None)),
        ({"n_action_steps": 100}, {"temporal_ensemble": 0}, (None, 0)),
        ({"n_action_steps": 1, "temporal_ensemble_coeff": 0.01}, {}, (1, 0.01)),
        ({"n_action_steps": 1, "temporal_ensemble_coeff": 0.01}, {"action_steps": 20}, (20, None)),
    ],
)
def test_chunks_are_played_the_checkpoint_s_way_unless_an_option_says_otherwise(
    checkpoint, config, options, expected
):
    spec = read_checkpoint(checkpoint(**config), Options(units="degrees", **options)).spec
    assert (spec.action_steps, spec.temporal_ensemble) == expected


def test_diffusion_asks_for_earlier_states_and_frames(checkpoint):
    spec = read_checkpoint(checkpoint(type="diffusion", n_obs_steps=3), Options(units="degrees")).spec
    assert (spec.history, spec.image_history) == (2, 2)


@pytest.mark.parametrize("kind", ["smolvla", "pi0", "pi05"])
def test_a_fine_tune_gets_raw_frames_from_only_the_cameras_that_it_was_trained_on(checkpoint, kind):
    keys = [f"observation.images.camera{number}" for number in (1, 2, 3)]
    inputs = {STATE: INPUTS[STATE]} | {key: {"type": "VISUAL", "shape": [3, 256, 256]} for key in keys}

    def cameras(statistics=COMPLETE, steps=(), **options):
        folder = checkpoint(statistics, steps, type=kind, input_features=inputs)
        return read_checkpoint(folder, Options(units="degrees", **options)).spec.cameras

    renames = {"rename_map": {"observation.images.up": keys[0], "observation.images.side": keys[1]}}
    steps = [{"registry_name": "rename_observations_processor", "config": renames}]
    assert cameras(steps=steps) == ("up", "side")
    assert cameras(steps=steps, resize="none", cameras={"camera3": ""}) == ("up", "side")
    assert cameras(steps=steps, cameras={"up": "top", "camera3": "wrist"}) == ("top", "side", "wrist")
    assert cameras(COMPLETE | {f"{keys[1]}.mean": SIX[:3]}) == ("camera2",)
    assert cameras() == ("camera1", "camera2", "camera3")


def test_a_checkpoint_for_a_pair_says_so(checkpoint):
    twelve = np.array([*SIX[:5], 120] * 2, np.float32)
    folder = checkpoint(
        {f"{key}.{name}": twelve for key in (STATE, "action") for name in ("mean", "std", "max")},
        input_features={STATE: {"type": "STATE", "shape": [12]}},
        output_features={"action": {"type": "ACTION", "shape": [12]}},
    )
    assert read_checkpoint(folder, Options(units="percent")).spec.rig == TWO_ARMS
