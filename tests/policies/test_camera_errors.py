"""The options after # are offered only for a policy that takes them."""

import onnx
import pytest
from onnx import TensorProto, helper


@pytest.fixture
def model(tmp_path):
    state = helper.make_tensor_value_info("state", TensorProto.FLOAT, [6])
    top = helper.make_tensor_value_info("images.top", TensorProto.UINT8, [24, 32, 3])
    action = helper.make_empty_tensor_value_info("action")
    graph = helper.make_graph(
        [helper.make_node("Identity", ["state"], ["action"])], "", [state, top], [action]
    )
    built = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(built, tmp_path / "model.onnx")
    return "model.onnx#units=degrees"


@pytest.mark.parametrize(("more", "hint"), [("", "#camera.NAME="), ("&camera.top=up", "#resize=pad")])
def test_a_model_is_offered_the_option(camera_bench, model, more, hint):
    daemon = camera_bench.start("run", "--policy", model + more)
    assert daemon.wait() == 2 and hint in daemon.log
    assert not camera_bench.follower.goals()


@pytest.mark.parametrize("cameras", [["top"], {"up": (32, 24)}])
def test_a_function_is_not(camera_bench, cameras):
    daemon = camera_bench.run_policy(f"def policy(obs): ...\npolicy.spec = {{'cameras': {cameras}}}\n")
    assert daemon.wait() == 2 and "needs the camera" in daemon.log and "#" not in daemon.log
