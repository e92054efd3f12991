"""What is refused before torch loads. tests/interop exports real checkpoints."""

import shutil

import pytest

from so101d import Error
from so101d.export.exporter import export
from tests.hub.test_names import cached
from tests.policies.outside.test_checkpoint_files import checkpoint  # noqa: F401

# ruff: noqa: F811 (the fixture)


@pytest.mark.parametrize(
    ("options", "name", "message"),
    [
        ("", "model.onnx", "does not say what units"),
        ("units=degrees", "model.bin", r"ends in \.onnx"),
        ("units=degrees&device=tpu", "model.onnx", "no device 'tpu'"),
        ("units=degrees&camera.wrist=up", "model.onnx", "names no camera"),
    ],
)
def test_wrong_arguments(checkpoint, tmp_path, options, name, message):
    with pytest.raises(Error, match=message):
        export(checkpoint(), options, tmp_path / name, None)
    assert [each.name for each in tmp_path.iterdir()] == ["checkpoints"]


def test_only_an_earlier_export_is_replaced(checkpoint, stored, tmp_path):
    (out := tmp_path / "mine.onnx").write_text("precious")
    with pytest.raises(Error, match="so it is kept"):
        export(checkpoint(), "units=degrees", out, None)
    shutil.copy(stored / "one.onnx", out)
    with pytest.raises(Error, match="does not say what units"):
        export(checkpoint(), "", out, None)


def test_frames_of_another_size_need_the_option_resize(checkpoint, shared, tmp_path):
    with pytest.raises(Error, match="at 64x48, and got 320x240"):
        export(
            checkpoint(), "units=percent&camera.top=up", tmp_path / "a.onnx", shared / "datasets/numbered_v30"
        )


def test_another_type_is_refused_first_and_named_by_its_hub_id(checkpoint, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    shutil.copytree(checkpoint(type="diffusion"), cached(tmp_path / "hub", "models--me--pick", "main"))
    result = cli("export", "me/pick", "--out", "model.onnx")
    assert result.returncode == 2
    assert result.stderr.startswith("error: me/pick holds a `diffusion` policy. Only `act` can be exported")
