import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

import so101d
from tests.rig import Bench

pytestmark = pytest.mark.slow


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized", "error:.*WARN(?!.*symmetric)")
def test_a_pair_passes_check_env_and_a_reset_does_not_undo_a_stop(tmp_path):
    with Bench(tmp_path, cameras=("up",), pair=True) as bench:
        with gymnasium.make("so101d.gym:so101d/Arm-v0", config=bench.config) as env:
            check_env(env.unwrapped)
            seen, _ = env.reset(options={"start_pose": {"right_shoulder_pan": 10}})
            assert seen["agent_pos"][6] == pytest.approx(10, abs=1) and list(seen["pixels"]) == ["up"]
            env.unwrapped.client.hold()
            env.reset()
            with pytest.raises(so101d.Error, match="stopped"):
                env.step(seen["agent_pos"])
        assert not any(on for arm in bench.followers for on in arm.torque())
