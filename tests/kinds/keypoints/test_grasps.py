import numpy as np
import pytest

from so101d.datasets.reader import Dataset
from so101d.kinds.keypoints.camera import Camera, Matches, guesses, refined
from so101d.kinds.keypoints.grasps import demonstrations_of
from so101d.kinds.keypoints.poses import degrees_per_unit, hand_frame, place_of


def test_people_s_demonstrations_have_one_grasp_and_one_release(shared):
    scale, episodes = degrees_per_unit("percent"), Dataset(shared / "datasets/pick_place_tape").episodes()
    shown = demonstrations_of({e.index: (e.states * scale, e.actions * scale) for e in episodes}, 30)
    places = np.array([[place_of(s.poses[e.row]) for e in s.events] for s in shown if len(s.events) == 2])
    assert len(places) >= 49 and (places[:, 0].imag > 0).all() and (places[:, 1].imag < -50).all()


def test_a_wrist_camera_is_calibrated_from_the_object_despite_wrong_matches():
    rng, offset = np.random.default_rng(0), np.array([-5, 0, 18, 5.0])
    true = Camera(True, np.array([0.4, -1.5, 0.4, -60, 50, 10, np.log(0.6), -0.1]))
    grasps = np.repeat(rng.normal((0, 10, 10, 65, 0, 10), (20, 5, 5, 3, 20, 0), (8, 6)), 5, axis=0)
    before = grasps + rng.normal((0, -15, -10, 20, 0, 0), 5, grasps.shape)
    hands, holders = (np.array([hand_frame(row) for row in rows]) for rows in (before, grasps))
    matches = Matches(np.zeros((40, 2)), hands, holders, np.zeros(40, bool), np.full(40, 2.0))
    pixels = true.pixels(matches.points(offset), hands)
    pixels[::5] = rng.uniform(-0.4, 0.4, (8, 2))
    matches = matches._replace(pixels=pixels)
    camera, _ = refined(guesses(matches, offset, on_wrist=True)[0], matches, offset)
    assert camera.terms[3:6] == pytest.approx(true.terms[3:6], abs=5)
