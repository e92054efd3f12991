import cv2
import numpy as np
import pytest

from so101d.files.references import load_reference, save_reference, swaps, thumbnail
from so101d.sim.painter import draw
from so101d.sim.script import REST, PickAndPlace


def small(picture):
    return thumbnail(bytearray(np.ascontiguousarray(picture[..., ::-1])), *picture.shape[1::-1])


def views(pose, light=1.0):
    return {name: small((draw(name, pose) * light).astype(np.uint8)) for name in ("up", "side")}


@pytest.mark.parametrize("light", [1.0, 0.4])
@pytest.mark.parametrize("seconds", [0, 2, 3.7, 6.8])
def test_only_an_exchange_counts_whatever_the_pose_and_the_light(seconds, light):
    references, seen = views(REST), views(PickAndPlace()(seconds), light)
    assert swaps(seen, references) == []
    assert swaps({"up": seen["side"], "side": views(REST, 0)["up"]}, references) == []
    (message,) = swaps({"up": seen["side"], "side": seen["up"]}, references)
    assert "side and up look swapped" in message


def test_real_pictures_from_a_camera_that_has_moved_a_little(shared):
    video = cv2.VideoCapture(str(shared / "video/wrist_camera.mp4"))
    frames = [video.read()[1] for _ in range(10)]
    references = {"wrist": small(frames[0]), "side": views(REST)["side"]}
    wrist = small(frames[-1][20:, 20:])
    assert not swaps({"wrist": wrist, "side": references["side"]}, references)
    assert swaps({"side": wrist, "wrist": references["side"]}, references)


def test_a_reference_is_an_ordinary_picture_and_anything_else_is_ignored(tmp_path):
    path, picture = tmp_path / "up.ppm", views(REST)["up"]
    assert load_reference(path) is None
    save_reference(path, picture)
    assert load_reference(path) == picture == cv2.imread(str(path))[..., ::-1].tobytes()
    path.write_bytes(path.read_bytes()[:-1])
    assert load_reference(path) is None


@pytest.mark.parametrize("rotation", [90, 180, 270, -90])
def test_a_reference_does_not_depend_on_the_rotation(rotation):
    picture = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)
    turned = np.rot90(picture, -rotation // 90)
    assert thumbnail(turned.tobytes(), *turned.shape[1::-1], rotation) == picture[1::2, 1::2].tobytes()
