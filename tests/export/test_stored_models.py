"""Files that `so101d export` wrote, run without torch against the actions that LeRobot gave."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from so101d import Error, Observation, Spec, load_policy
from so101d.core.rig import TWO_ARMS
from tests.rig import Bench, wait_until


@pytest.mark.parametrize(("name", "limit"), [("one", 0.001), ("int8", 1.0)])
def test_the_actions_are_those_of_torch(stored, seen, torch_gave, name, limit):
    policy = load_policy(stored / f"{name}.onnx")
    assert policy.spec == Spec(units="degrees", cameras=("up", "side"), rate_hz=30, action_steps=8)
    assert np.abs([policy(each) for each in seen] - torch_gave["one"]).max() < limit


def test_the_stored_actions_depend_on_each_input(stored, seen):
    policy, first = load_policy(stored / "one.onnx"), seen[0]
    others = [replace(first, state=first.state + 20)]
    others += [
        replace(first, images=first.images | {name: 255 - frame}) for name, frame in first.images.items()
    ]
    assert all(np.abs(policy(other) - policy(first)).max() > 0.05 for other in others)


def test_a_pair_with_ensembling(stored, seen, torch_gave):
    policy = load_policy(stored / "pair.onnx")
    assert (policy.spec.rig, policy.spec.units, policy.spec.temporal_ensemble) == (TWO_ARMS, "percent", 0.01)
    assert policy.spec.cameras == {"up": (32, 24)}
    chunks = [policy(Observation([*each.state, *-each.state], each.images)) for each in seen]
    assert np.abs(chunks - torch_gave["pair"]).max() < 0.001


def test_options_override_those_of_the_export(stored, seen):
    path = stored / "one.onnx"
    spec = load_policy(f"{path}#camera.top=wrist&action_steps=12").spec
    assert (spec.cameras, spec.action_steps) == (("wrist", "side"), 12)
    spec = load_policy(f"{stored}/pair.onnx#action_steps=5").spec
    assert (spec.action_steps, spec.temporal_ensemble) == (5, None)
    wide = replace(seen[0], images={name: frame.repeat(2, axis=1) for name, frame in seen[0].images.items()})
    assert np.array_equal(load_policy(path)(wide), load_policy(path)(seen[0]))
    assert not np.allclose(load_policy(f"{path}#resize=pad")(wide), load_policy(path)(wide), atol=0.01)
    for options, message in (("units=percent", "has units=degrees"), ("action_steps=13", "answers 12 rows")):
        with pytest.raises(Error, match=message):
            load_policy(f"{path}#{options}")


def test_the_files_are_standard_onnx(stored):
    for path in stored.glob("*.onnx"):
        model = onnx.load(path)
        onnx.checker.check_model(model, full_check=True)
        assert [each.domain for each in model.opset_import] == [""]


@pytest.mark.slow
def test_it_drives_the_arm(stored, torch_gave, tmp_path):
    """The tiny model always answers near one pose."""
    with Bench(tmp_path, cameras=("up", "side")) as bench:
        daemon = bench.start("run", "--policy", stored / "int8.onnx")
        lift = torch_gave["one"][..., 1].mean()
        assert abs(bench.rig.degrees()[1] - lift) > 15
        wait_until(lambda: abs(bench.rig.degrees()[1] - lift) < 8)
        assert daemon.stop() == 0
