import numpy as np
import pytest

from so101d import Error, Spec
from so101d.core.rig import ONE_ARM, TWO_ARMS
from so101d.datasets.frames import pictures
from so101d.datasets.reader import Dataset
from so101d.export.samples import dataset_samples

SPEC = Spec(units="percent", joints=ONE_ARM.joints)


@pytest.fixture
def root(shared):
    return shared / "datasets/numbered_v30"


@pytest.mark.parametrize("sources", [{"up": "wrist"}, {"wrist": "up"}], ids=["trained", "configured"])
def test_held_out_episodes_are_others_and_each_frame_is_its_row(root, sources):
    calibration, held_out = dataset_samples(root, SPEC, sources)
    assert calibration and held_out
    assert {each.episode for each in calibration}.isdisjoint(each.episode for each in held_out)

    dataset, sample = Dataset(root), held_out[len(held_out) // 2]
    episode = dataset.episode(sample.episode)
    row = len(episode.actions) - len(sample.actions)
    assert np.array_equal(sample.observation.state, episode.states[row])
    [(name, frame)] = sample.observation.images.items()
    assert name in sources.values()
    assert np.array_equal(frame, list(pictures(dataset, sample.episode, "up"))[row])


def test_a_dataset_for_another_rig_is_refused(root):
    with pytest.raises(Error, match="is for one arm"):
        dataset_samples(root, Spec(units="percent", joints=TWO_ARMS.joints), {"up": "up"})
    with pytest.raises(Error, match=r"needs the camera wrist.*camera\.NAME="):
        dataset_samples(root, SPEC, {"wrist": "wrist"})
