import numpy as np
import onnx

from so101d import load_policy
from so101d.export.int8 import quantise


def test_all_but_the_ends_become_int8_and_the_actions_stay_close(stored, seen, torch_gave, tmp_path, caplog):
    original, path = load_policy(stored / "one.onnx"), tmp_path / "int8.onnx"
    quantise(stored / "one.onnx", path, map(original.feed, seen[:2]))
    assert not caplog.text

    graph = onnx.load(path).graph
    floats = {each.name for each in graph.initializer if each.data_type == onnx.TensorProto.FLOAT}
    weighted = [node for node in graph.node if node.op_type in ("Conv", "Gemm", "MatMul")]
    in_float = {node.name.split("/")[1] for node in weighted if node.input[1] in floats}
    assert in_float == {"encoder_robot_state_input_proj", "action_head"}
    model = load_policy(f"{path}#camera.top=up")
    assert 1e-4 < np.abs(model(seen[2]) - torch_gave["one"][2]).max() < 1
