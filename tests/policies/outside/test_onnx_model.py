import logging

import numpy as np
import onnx
import onnxruntime
import psutil
import pytest
from onnx import TensorProto, helper

from so101d import Error, Observation, Spec, load_policy
from so101d.core.rig import ONE_ARM, TWO_ARMS
from so101d.policies.answers import ask, spec_of

POSE = np.arange(6.0)
FLOAT, UINT8 = TensorProto.FLOAT, TensorProto.UINT8
FRAME = np.full((24, 32, 3), [255, 51, 0], np.uint8)


@pytest.fixture
def model(tmp_path):
    """Writes a graph, by default one that negates its first input."""

    def write(inputs=None, nodes=None, outputs=("action",), name="model.onnx", **metadata):
        inputs = inputs or {"state": (FLOAT, [1, 6])}
        graph = helper.make_graph(
            nodes or [helper.make_node("Neg", [next(iter(inputs))], [output]) for output in outputs],
            "policy",
            [helper.make_tensor_value_info(key, *kind) for key, kind in inputs.items()],
            [helper.make_empty_tensor_value_info(output) for output in outputs],
        )
        built = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        helper.set_model_props(built, metadata)
        onnx.save(built, tmp_path / name, format="protobuf")
        return tmp_path / name

    return write


@pytest.fixture
def colour_model(model):
    """Answers the mean red, green and blue of camera `top`, twice."""

    def write(kind=FLOAT, shape=(1, 3, 24, 32)):
        axes = [-2, -1] if kind == FLOAT else [-3, -2]
        nodes = [
            helper.make_node("Cast", ["observation.images.top"], ["pixels"], to=FLOAT),
            helper.make_node("ReduceMean", ["pixels"], ["colour"], axes=axes, keepdims=0),
            helper.make_node("Concat", ["colour", "colour"], ["action"], axis=-1),
        ]
        return model({"observation.images.top": (kind, shape)}, nodes, units="degrees")

    return write


def rows(spec, **seen):
    policy = load_policy(spec)
    return ask(policy, spec_of(policy), Observation(POSE, **seen)).rows


@pytest.mark.parametrize("shape", [[6], [1, 6], ["batch", 6]])
@pytest.mark.parametrize(("name", "kind"), [("state", FLOAT), ("X", TensorProto.DOUBLE)])
def test_a_lone_input_is_the_state(model, name, kind, shape):
    assert np.array_equal(rows(model({name: (kind, shape)}, units="degrees")), [-POSE])


def test_history_and_time_go_in_and_a_chunk_comes_out(model):
    inputs = {"state": (FLOAT, [1, 6]), "history": (FLOAT, [1, 4, 6]), "time": (FLOAT, [1])}
    nodes = [helper.make_node("Sum", list(inputs), ["action"]), helper.make_node("Neg", ["state"], ["value"])]
    path = model(inputs, nodes, outputs=("value", "action"), units="percent", rate_hz="15", author="anyone")
    history = np.arange(24.0).reshape(4, 6)
    assert load_policy(path).spec == Spec(units="percent", cameras=(), rate_hz=15, history=4)
    assert np.array_equal(rows(path, history=history, time=0.5), history + POSE + 0.5)


def test_units_must_be_stated_once(model):
    with pytest.raises(Error, match=r"model\.onnx#units=degrees"):
        load_policy(model())
    assert load_policy(f"{model(name='take#2.ONNX')}# Units = Percent").spec.units == "percent"
    with pytest.raises(Error, match="has units=degrees, not percent"):
        load_policy(f"{model(units='degrees')}#units=percent")
    with pytest.raises(Error, match="radians"):
        load_policy(model(units="radians"))


def test_deltas_are_added_to_the_state(model):
    assert not rows(f"{model()}#units=degrees&action_space=delta").any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("unit=degrees", "`unit` is not an option.*units, rate_hz"),
        ("timeout_s=1", "`timeout_s` is not an option"),
        ("degrees", "`degrees` is not an option"),
        ("units=radians", "`units` must be one of degrees, percent"),
        ("units=degrees&units=percent", "twice"),
        ("rate_hz=nan", "`rate_hz`"),
        ("threads=0", "`threads`"),
        ("device=gpu", "no device 'gpu'.*cuda"),
        ("device=azure", "no device 'azure'"),
        ("device=cpu:1", "no device"),
        ("units=degrees&camera.top=up", "`camera.top` names no camera"),
    ],
)
def test_a_wrong_option_is_named(model, options, message):
    with pytest.raises(Error, match=message):
        load_policy(f"{model()}#{options}")


def test_a_pair_has_twelve_values(model):
    inputs = {"state": (FLOAT, [1, 12]), "history": (FLOAT, [1, 2, 12])}
    policy = load_policy(model(inputs, [helper.make_node("Sum", list(inputs), ["action"])], units="degrees"))
    seen = Observation(np.arange(12), history=np.ones((2, 12)))
    assert policy.spec.rig == TWO_ARMS
    assert np.array_equal(ask(policy, spec_of(policy), seen).rows, [np.arange(1, 13)] * 2)
    assert load_policy(model(units="degrees")).spec.rig == ONE_ARM
    assert load_policy(model({"state": (FLOAT, [1, "joints"])}, units="degrees")).spec.rig is None


@pytest.mark.parametrize(("device", "provider"), [("CUDA", "CUDA"), ("cuda:1", "CUDA"), ("coreml", "CoreML")])
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_missing_device_is_an_error(model, monkeypatch, device, provider):
    name, spec = f"{provider}ExecutionProvider", f"{model(units='degrees')}#device={device}"
    if name in onnxruntime.get_available_providers():
        pytest.skip("this device is here")
    with pytest.raises(Error, match=f"has no {name}.*leave out the option `device`"):
        load_policy(spec)
    # Listed, as when its libraries are missing. ONNX Runtime itself then goes on with the CPU.
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [name])
    with pytest.raises(Error, match=f"device={device.lower()}"):
        load_policy(spec)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": 2, "resize": "new"}', "has format 2.*Upgrade"),
        ('{"format": 1, "resize": "new"}', "not a policy.*resize"),
        ("[" * 5000, "not a policy"),
    ],
    ids=["newer", "damaged", "nested"],
)
def test_metadata_that_would_be_misread_is_refused(model, text, message):
    with pytest.raises(Error, match=message):
        load_policy(model(units="degrees", so101d=text))


def test_threads_are_capped(model):
    def started(count):
        before = {thread.id for thread in psutil.Process().threads()}
        policies.append(load_policy(f"{model()}#units=degrees&threads={count}"))
        return len({thread.id for thread in psutil.Process().threads()} - before)

    policies = []
    started(1)
    assert (started(1), started(3)) == (0, 2)


@pytest.mark.parametrize(
    ("kind", "shape", "colour"),
    [(FLOAT, [1, 3, 24, 32], [1, 0.2, 0]), (UINT8, [1, 24, 32, 3], [255, 51, 0])],
)
def test_images_arrive_as_rgb_under_their_new_name(colour_model, caplog, kind, shape, colour):
    caplog.set_level(logging.INFO)
    spec = f"{colour_model(kind, shape)}#camera.top=Up"
    assert load_policy(spec).spec.cameras == {"Up": (32, 24)}
    assert "Camera Up feeds the policy's top at 32x24" in caplog.text
    assert np.allclose(rows(spec, images={"Up": FRAME}), [colour * 2], atol=1e-5)


def test_an_image_input_cannot_go_unfed(colour_model):
    with pytest.raises(Error, match="cannot run without its camera `top`"):
        load_policy(f"{colour_model()}#camera.top=")


def test_a_frame_is_resized_only_on_request(colour_model):
    path, images = colour_model(shape=[1, 3, 16, 16]), {"top": FRAME}
    with pytest.raises(Error, match=r"at 16x16, and got 32x24.*resize=pad"):
        rows(path, images=images)
    with pytest.raises(Error, match=r"needs the camera `top`, and got: up.*camera\.top="):
        rows(path, images={"up": FRAME})
    assert load_policy(f"{path}#resize=pad").spec.cameras == ("top",)
    assert rows(f"{path}#resize=pad", images=images)[0, 0] == 0.75
    assert rows(f"{path}#resize=stretch", images=images)[0, 0] == 1
    assert load_policy(f"{path}#resize=none").spec.cameras == {"top": (16, 16)}


def test_a_file_for_any_size_cannot_be_resized_for(model):
    path = model(units="degrees", so101d='{"format": 1, "resize": "none"}')
    with pytest.raises(Error, match="export it again with resize=pad"):
        load_policy(f"{path}#resize=pad")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"state": (FLOAT, [1, 7])}, r"shape \[1, 7\], not \[6\]"),
        ({"state": (FLOAT, [8, 6])}, r"shape \[8, 6\]"),
        ({"state": (TensorProto.INT64, [6])}, "not floats"),
        ({"history": (FLOAT, [4, 12])}, "`history` has shape|`state` has shape"),
        ({"noise": (FLOAT, [6])}, "`noise` is none of"),
        ({"history": (FLOAT, [1, "n", 6])}, "no fixed number"),
        ({"images.top": (FLOAT, [1, 24, 32, 3])}, r"not \[3, any, any\]"),
    ],
)
def test_another_convention_is_refused(model, more, message):
    with pytest.raises(Error, match=message):
        load_policy(model({"state": (FLOAT, [6])} | more, units="degrees"))


def test_the_action_must_be_told_from_other_outputs(model):
    with pytest.raises(Error, match=r"\(a, b\) is called `action`"):
        load_policy(model(outputs=("a", "b"), units="degrees"))


@pytest.mark.parametrize("keep", [0, 40])
def test_a_truncated_file_is_refused(model, keep):
    path = model(units="degrees")
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(Error, match=r"Cannot load .*model\.onnx"):
        load_policy(path)
