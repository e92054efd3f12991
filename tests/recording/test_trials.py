"""Recording a policy and a replay, and replaying a recording, at the wire."""

import math
import re
from itertools import groupby

import numpy as np
import pytest

from so101d import Client
from so101d.datasets.commit import commit
from so101d.datasets.journal import JournalWriter, Slot, next_journal
from so101d.datasets.sidecar import read_notes
from so101d.datasets.video import read_frames
from tests.datasets.samples import number_in, row_of, setup_of
from tests.recording.sessions import add_numbered_cameras, lengths, sidecar, timers, wait_for
from tests.rig import ENGAGE_STEP, STEP, largest_step
from tests.stalls import SAFETY

READER = """
import so101d

def policy(obs):
    picture = obs.images["up"]
    number = sum(1 << bit for bit in range(8) if picture[8, 16 * bit + 8].mean() > 128)
    return so101d.Action(obs.state, 0.25, str(number))
"""
TURNER = """
import so101d

class Turner:
    spec = so101d.Spec(start_pose={start})

    def __call__(self, obs):
        return [{start}[0] + min(10 * obs.time, 20), *{start}[1:]]

policy = Turner()
"""
# Its first choices fall on the ramp. Each takes over a tick, so that it arrives along with the next answer.
CHOOSER = """
import time
import so101d

class Chooser:
    def reset(self, rng):
        self.rng, self.calls, self.goal = rng, 0, None

    def __call__(self, obs):
        self.calls += 1
        self.goal = self.goal or [obs.state[0] + 20, *obs.state[1:]]
        if self.calls % 3 != 1 or self.calls > 24:
            return self.goal
        time.sleep(0.04)
        return so101d.Action(self.goal, round(self.rng.uniform(0.1, 0.9), 3))

policy = Chooser()
"""


def turner(bench):
    return TURNER.format(start=[round(value, 1) for value in bench.rig.degrees()])


def test_each_row_has_the_frame_that_the_policy_saw_in_its_tick(bench, root):
    add_numbered_cameras(bench)
    program = bench.run_policy(READER, "--seed", 41, "--record", "set", "--task", "read", "--duration", 2)
    assert program.wait() == 0, program.log
    rows = sidecar(root, 0)
    assert lengths(root) == [len(rows)]
    lags = [
        (number_in(frame) - int(row["source"])) % 256
        for frame, row in zip(read_frames(root, 0, "up"), rows, strict=True)
        if row["source"]
    ]
    # On a busy machine an answer can come a few ticks late, but never early.
    assert np.median(lags) == 0 and max(lags) < 30
    assert 0.25 in {row["probability"] for row in rows}
    assert (read_notes(root, 0).policy, read_notes(root, 0).seed) == ("mine.py:policy", 41)


def test_each_trial_has_its_own_seed_and_every_choice_once(bench, root):
    program = bench.run_policy(
        CHOOSER, "--seed", 5, "--record", "set", "--task", "choose", *timers(2, 2.5, 0.2)
    )
    assert program.wait() == 0
    seeds = [read_notes(root, trial).seed for trial in (0, 1)]
    assert seeds[0] == 5 != seeds[1]
    assert re.findall(r"with seed (\d+)", program.log) == [str(seed) for seed in seeds]
    made = [np.random.default_rng(seed).uniform(0.1, 0.9, 8).round(3).tolist() for seed in seeds]
    assert [float(each) for each in re.findall(r"probability ([\d.]+)", program.log)] == made[0] + made[1]
    for trial, chances in enumerate(made):
        recorded = [row["probability"] for row in sidecar(root, trial) if row["probability"] is not None]
        assert math.prod(recorded) == pytest.approx(math.prod(chances))
        assert len(recorded) <= len(chances) and max(recorded) < 1

    again = bench.run_policy(CHOOSER, "--seed", seeds[1])
    again.expect(f"probability {made[1][-1]}")
    assert again.stop() == 0
    assert [float(each) for each in re.findall(r"probability ([\d.]+)", again.log)] == made[1]


def test_trials_begin_at_the_start_pose_with_a_hold_between(bench, root):
    program = bench.run_policy(turner(bench), "--record", "set", "--task", "turn", *timers(2, 1, 0.3))
    assert program.wait() == 0
    assert lengths(root) == [30, 30]
    pans = [[row["requested"][0] for row in sidecar(root, trial) if row["requested"]] for trial in (0, 1)]
    assert abs(pans[1][0] - pans[0][0]) < 4 < pans[0][-1] - pans[1][0]
    assert program.log.count("Mode: hold") == 2
    assert largest_step(bench.follower.goals()) <= STEP, SAFETY


def test_take_overs_are_labelled_and_a_stopped_arm_waits_for_the_operator(bench, root):
    program = bench.run_policy(turner(bench), "--record", "set", "--task", "turn", "--reset-seconds", 600)
    client = Client(bench.config)
    for switch in (client.takeover, client.handback, client.failure):
        wait_for(bench, wait_for(bench, phase="recording")["seconds"] + 0.2)
        switch()
    client.next()
    program.expect("Mode: hold")
    client.hold()
    client.next()
    program.expect("Resume .* starts the policy mine.py:policy, from its start pose")
    bench.follower.wait_for_goals(15)
    assert (client.status()["mode"], wait_for(bench)["phase"]) == ("hold", "starting")
    client.resume()
    wait_for(bench, 1, phase="recording", episode=1)
    client.end()
    assert program.wait() == 0
    drivers = [driver for driver, _ in groupby(row["driver"] for row in sidecar(root, 0))]
    assert drivers == ["policy", "leader", "policy"]
    assert read_notes(root, 0).policy_date.endswith(" UTC")
    assert [read_notes(root, trial).outcome for trial in (0, 1)] == ["failure", None]


def sweep(bench, root, pans):
    """An episode in percent, though the configuration is in degrees."""
    calibration, start = bench.rig.calibration, bench.rig.degrees()
    journal = JournalWriter(next_journal(root), setup_of(cameras={}))
    poses = [calibration.to_counts((start[0] + pan, *start[1:]), "degrees") for pan in pans]
    for pose in poses:
        journal.append(Slot(row_of(0, action=calibration.to_values(pose, "percent"))))
    journal.finish()
    commit(root, journal.path)
    return [round(pose[0]) for pose in poses]


def test_replay_ramps_to_the_episode_and_plays_it_through_the_limiter(bench, root):
    pans = sweep(bench, root, [*range(15, 45), *[10] * 15])
    missing = bench.start("replay", root, "--episode", 1)
    assert missing.wait() == 2
    assert "no episode 1" in missing.log and bench.follower.goals() == []

    assert bench.start("replay", root, "--episode", 0).wait() == 0
    goals = bench.follower.goals()
    sent = [row[1] for row in goals if 1 in row]
    arrival, peak = sent.index(pans[0]), sent.index(max(sent))
    assert largest_step(goals[: arrival + 1]) <= ENGAGE_STEP < largest_step(goals) <= STEP
    assert len(set(sent[arrival:peak]) & set(pans)) > 20 and pans[-1] in sent[peak:]
    assert bench.follower.torque() == [0] * 6


def test_a_recording_of_a_replay_is_labelled_and_ends_with_it(bench, root):
    sweep(bench, bench.folder / "old", [step / 6 for step in range(150)])
    program, client = bench.start("serve"), Client(bench.config)
    program.expect("Mode: idle")
    client.replay(bench.folder / "old", episode=0)
    client.record(root, task="again")
    program.expect("Episode 0 is saved")
    assert client.status()["recording"] is None
    assert {row["driver"] for row in sidecar(root, 0)} == {"replay"}
    assert program.stop() == 0
