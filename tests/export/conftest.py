from pathlib import Path

import numpy as np
import pytest

from so101d import Observation

FORMATS = sorted((Path(__file__).parent / "data").iterdir())


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def stored(request):
    """What `remake.py` exported, in each format that there has been."""
    return request.param


@pytest.fixture
def torch_gave(stored):
    return dict(np.load(stored / "torch.npz"))


@pytest.fixture
def seen(torch_gave):
    pairs = zip(torch_gave["states"], torch_gave["frames"], strict=True)
    return [Observation(state, {"up": up, "side": side}) for state, (up, side) in pairs]
