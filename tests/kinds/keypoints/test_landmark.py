import numpy as np
import pytest

from so101d.kinds.keypoints.landmark import Appearance, Peak
from so101d.kinds.keypoints.view import View


@pytest.mark.parametrize(("shaded", "bottom"), [(False, 115), (True, 140)])
def test_a_shaded_outline_takes_in_the_dark_side_and_leaves_out_the_shadow(shaded, bottom):
    picture = np.full((240, 320, 3), (160, 135, 105), np.uint8)
    picture[100:115, 140:180] = 240, 130, 10
    picture[115:140, 140:180] = 65, 35, 3
    picture[140:160, 140:180] = 55, 46, 36
    view = View(picture, np.zeros((30, 40, 1), np.float32), np.eye(3, 4))
    similarity = np.zeros((30, 40), np.float32)
    similarity[13, 19:21] = 1
    appearance = Appearance(np.ones((1, 1), np.float32), True, 50, shaded=shaded)
    hull = appearance.outline(view, similarity, Peak(np.array([160.0, 107]), 1), 1).hull
    assert [*hull.min(axis=0), *hull.max(axis=0)] == pytest.approx([140, 100, 180, bottom], abs=2)
