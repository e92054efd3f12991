import re

import numpy as np

from so101d.sim.painter import draw
from tests.rig import wait_until


def test_what_it_prints_is_a_configuration_and_faults_go_in_by_a_pipe(bench):
    emulator = bench.start("emulate", "--dir", "own", config=False)
    emulator.expect("Emulating")
    (bench.folder / "printed.yaml").write_text(wait_until(lambda: "cameras" in emulator.out and emulator.out))
    teleop = bench.start("teleop", "-c", "printed.yaml", config=False)
    teleop.expect("Mode: active")
    (bench.folder / "own/faults").write_text("nonsense\nFollower cut 3\n")
    emulator.expect("'nonsense' is no fault")
    teleop.expect("IDs 4-6 silent: check the cable after elbow_flex")
    assert emulator.stop() == 0
    assert not (bench.folder / "own/follower").exists()


def test_it_does_not_write_over_a_real_arms_files(cli, tmp_path):
    (tmp_path / "follower.json").write_text("precious")
    result = cli("emulate", "--dir", ".")
    assert (result.returncode, (tmp_path / "follower.json").read_text()) == (2, "precious")


def test_its_cameras_show_the_pose():
    for view in ("up", "side"):
        assert np.mean(draw(view, [0] * 6) != draw(view, [40, 30, 0, 0, 0, 0])) > 0.01


def test_the_demo_runs_the_whole_job_with_a_live_view(bench):
    demo = bench.start("demo", "--duration", "3", config=False, terminal=True)
    assert demo.wait(120) == 0
    assert "scripted demonstrations" in demo.log
    assert re.search(r"shoulder_lift .*●", demo.log)
    assert "of 33.3 ms" in demo.log
    assert re.search(r"frame age +up \d+ ms +side \d+ ms", demo.log)
    assert "answers from a demonstration" in demo.log
