from so101d.files.references import save_reference, thumbnail
from so101d.sim.painter import draw
from so101d.sim.script import REST


def test_a_run_warns_of_cameras_that_have_traded_places_and_goes_on(camera_bench):
    bench = camera_bench
    for name, view in (("up", "side"), ("side", "up")):
        picture = thumbnail(bytearray(draw(view, REST)[..., ::-1].copy()), 640, 480)
        save_reference(bench.rig.folder / f"snapshots/{name}.reference.ppm", picture)
    program = bench.run_policy("def policy(obs):\n    return obs.state\n")
    program.expect("side and up look swapped")
    bench.follower.wait_for_goals(3)
    assert program.stop() == 0
    assert program.log.count("swapped") == 1
