import contextlib

import numpy as np
import pytest

from so101d import Client, Decline, Observation, load_policy
from so101d.core.errors import InputError
from so101d.datasets.commit import commit
from so101d.datasets.episodes import Episode
from so101d.datasets.journal import JournalWriter, Row, Setup, Slot, next_journal
from so101d.datasets.sidecar import rows_file
from so101d.kinds import fit, mlp, policy_of, recipe_for
from so101d.kinds.fit_inputs import as_demonstrations, read_takeovers
from so101d.policies.answers import ask
from tests.kinds.sweeps import line, pose
from tests.recording.sessions import wait_for
from tests.rig import wait_until

pytestmark = pytest.mark.slow

RAMP = {"clamps": ("shoulder_lift:speed",)}
SHOWN = [line(index, lift=index) for index in range(3)]


def driven(driver, poses, **facts):
    return [
        Row(**{"state": at, "action": at, "requested": at, "time_s": 0, "driver": driver} | facts)
        for at in (pose(*each).tolist() for each in poses)
    ]


def pans(driver, numbers, **facts):
    return driven(driver, [(pan,) for pan in numbers], **facts)


def write_trial(root, rows, policy="old", units="degrees"):
    journal = JournalWriter(next_journal(root), Setup("sweep", 30, units, {}, policy=policy))
    for row in rows:
        journal.append(Slot(row))
    journal.finish()
    commit(root, journal.path)
    return root


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    """The policy lifts the arm far off the path. The operator brings it down again, and hands back."""
    rows = driven("policy", [(10, lift) for lift in range(0, 40, 2)])
    rows += driven("leader", [(10, 41), (10, 43), (10, 45)], **RAMP)
    rows += driven("leader", [(10 + step / 4, 44 - step) for step in range(41)])
    return write_trial(tmp_path_factory.mktemp("trials"), rows + driven("policy", [(20, 4)] * 5))


def test_only_what_the_operator_drove_after_each_ramp_is_taken(tmp_path):
    write_trial(tmp_path, pans("keyboard", range(50)), policy=None)
    rows = pans("policy", range(10)) + pans("leader", range(10, 15), **RAMP) + pans("leader", range(15, 25))
    # A fast hand also meets the speed limit, and a squeeze the lead's. Neither is a ramp.
    rows += pans("leader", range(25, 30), **RAMP)
    rows += pans("leader", [30], after_pause=True, **RAMP)
    rows += pans("leader", range(31, 45), clamps=("gripper:lead",)) + pans("leader", [45], requested=None)
    rows += pans("leader", range(46, 50)) + pans("policy", range(50, 55)) + pans("leader", [55] * 20)
    rows += pans("policy", [55]) + pans("leader", range(56, 70), **RAMP) + pans("policy", [70])
    write_trial(tmp_path, rows + pans("gamepad", [70] * 9) + pans("gamepad", range(70, 90)))
    write_trial(tmp_path, pans("leader", range(20)))
    found = read_takeovers(tmp_path, "degrees", 30)
    assert [(each.motion.states[:, 0].tolist(), each.finishes) for each in found] == [
        ([*range(15, 30)], False),
        ([*range(31, 45)], False),
        ([*range(70, 90)], True),
        ([*range(20)], True),
    ]
    assert found[0].place.endswith("episode 1, rows 15:30")


def test_one_that_was_handed_back_joins_the_path_that_goes_its_way(tmp_path):
    write_trial(tmp_path, driven("leader", [(pan, 3) for pan in range(50, 30, -1)]) + pans("policy", [30]))
    write_trial(tmp_path, driven("leader", [(pan, 90) for pan in range(20)]) + pans("policy", [30]))
    path = np.float32([pose(pan) for pan in (*range(60), *range(60, -1, -1))])
    near, far = as_demonstrations(read_takeovers(tmp_path, "degrees", 30), [Episode(0, path, path)], 30, 7)
    assert near.states[:, 0].tolist() == [*range(50, -1, -1)] and near.actions[-1, 1] == 0
    assert np.abs(np.diff(near.actions[:, 1])).max() < 0.21
    assert (near.index, far.index, len(far.states)) == (7, 8, 20)


def poses_reached(policy, start):
    """By an arm that covers half the way to its target in each tick."""
    path = [start] * (policy.spec.history + 1)
    with contextlib.suppress(Decline):
        for tick in range(150):
            seen = Observation(path[-1], time=tick / 30, history=path[-1 - policy.spec.history : -1])
            path.append((path[-1] + ask(policy, policy.spec, seen).rows[0]) / 2)
    return np.array(path)


@pytest.mark.parametrize("kind", ["nearest", "mlp"])
def test_the_policy_makes_the_correction_and_then_finishes_the_task(trials, monkeypatch, kind):
    monkeypatch.setattr(mlp, "ROUNDS", 20)
    monkeypatch.setattr(mlp, "EXAMPLES", 3000)
    corrections = as_demonstrations(read_takeovers(trials, "degrees", 30), SHOWN, 30, 3)
    fitted = fit(SHOWN, "degrees", 30, recipe_for(kind, 30), corrections=corrections * 5)
    assert fitted.start_pose == tuple(pose(0, 1))
    path = poses_reached(policy_of(fitted), pose(10, 44))
    assert path[np.abs(path[:, 0] - 15).argmin(), 1] == pytest.approx(24, abs=8)
    assert path[-1, 0] > 55 and path[-1, 1] < 5


def test_the_command_adds_them_to_the_demonstrations(cli, lines, trials, tmp_path):
    command, astray = ("fit", lines, "--episodes", "0:2", "--out", "p"), Observation(pose(10, 44))
    cli(*command, "--kind", "nearest")
    with pytest.raises(Decline):
        load_policy(tmp_path / "p")(astray)
    done = cli(*command, "--kind", "nearest", "--takeovers", trials)
    assert "Episodes used: 2. Take-overs: 1." in done.stdout
    assert f"Demonstration 4 is the take-over in {trials}, episode 0, rows 23:64." in done.stderr
    assert load_policy(tmp_path / "p")(astray).source == 4
    refused = cli(*command, "--kind", "vision", "--takeovers", trials)
    assert refused.returncode == 2 and "needs whole demonstrations" in refused.stderr


def test_trials_that_cannot_be_used_are_refused(lines, trials, tape, tmp_path):
    for root in (lines, tape):
        with pytest.raises(InputError, match="holds no take-over"):
            read_takeovers(root, "degrees", 30)
    for units, fps in (("percent", 30), ("degrees", 60)):
        with pytest.raises(InputError, match=f"in degrees at 30 Hz, and .* in {units} at {fps} Hz"):
            read_takeovers(trials, units, fps)
    write_trial(write_trial(tmp_path, pans("leader", range(20))), pans("leader", range(30)))
    rows_file(tmp_path, 0).replace(rows_file(tmp_path, 1))
    with pytest.raises(InputError, match="20 rows, and its episode 30"):
        read_takeovers(tmp_path, "degrees", 30)


def test_a_lost_reply_does_not_end_the_ramp(tmp_path):
    rows = pans("leader", range(5), **RAMP) + pans("leader", [4], stale=("shoulder_lift",))
    write_trial(tmp_path, rows + pans("leader", range(5, 20), **RAMP) + pans("leader", range(20, 40)))
    [found] = read_takeovers(tmp_path, "degrees", 30)
    assert found.motion.states[:, 0].tolist() == [*range(20, 40)]


def test_the_ramp_of_a_recorded_take_over_is_left_out(bench):
    pan, *others = bench.rig.degrees()
    bench.hold_leader(pan + 40, *others)
    holder = f"def policy(obs):\n    return {[pan, *others]}"
    program = bench.run_policy(holder, "--record", "set", "--task", "turn")
    client = Client(bench.config)
    wait_for(bench, 0.2, phase="recording")
    client.takeover()
    wait_until(lambda: bench.rig.degrees()[0] > pan + 38 and client.status()["mode"] == "active")
    for step in range(20):
        bench.hold_leader(pan + 41 + step, *others)
        bench.follower.wait_for_goals(2)
    client.handback()
    wait_until(lambda: bench.rig.degrees()[0] < pan + 30)
    client.end()
    assert program.wait() == 0
    found = read_takeovers(bench.folder / "set", "degrees", 30)
    actions = np.concatenate([each.motion.actions[:, 0] for each in found]) - pan
    assert actions.min() > 39.5 and np.ptp(actions) > 10 and not found[-1].finishes
