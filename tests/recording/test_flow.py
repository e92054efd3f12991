"""The flow of episodes, on made-up ticks and a real journal."""

import pytest

from so101d.core import limiter
from so101d.core.messages import Choice, PolicyUse, Stages, Tick
from so101d.core.protection import Watch
from so101d.core.readings import Reading
from so101d.core.requests import RecordingOrder
from so101d.core.schedule import Grid
from so101d.core.state import Inputs, Mode, Output, Source, State
from so101d.datasets.journal import Mark, journals, read_journal, read_slots
from so101d.ipc.ring import SLOTS, Ring, create_ring
from so101d.recording.assignment import Assignment
from so101d.recording.flow import Flow
from so101d.recording.spool import Spool
from so101d.sim.arms import FOLLOWER
from tests.datasets.samples import setup_of
from tests.rig import wait_until

FPS = 10
BLANK = dict.fromkeys(Reading.__struct_fields__, 0)


class Session:
    """Each tick's first joint is at 1000 plus its slot, so a row tells which tick it came from."""

    def __init__(self, root, subject="leader", done=None, **order):
        self.root, self.kept, self.slot = root, [], 0
        descriptor = create_ring(16 * 16 * 3)
        self.ring = Ring(descriptor)
        setup = setup_of(fps=FPS, units="degrees", cameras={"up": (16, 16)}, calibration=FOLLOWER)
        order = RecordingOrder(str(root), "pick", **{"episode_seconds": 0.5, "reset_seconds": 0.3} | order)
        assignment = Assignment(order, setup, subject, Grid(0, 1 / FPS), {"up": descriptor}, -1)
        self.source = Source.LEADER if subject == "leader" else Source.POLICY
        self.spool = Spool(root, self.kept.append)
        self.flow = Flow(assignment, self.spool, print, 7, done)

    def film(self):
        self.ring.put(memoryview(bytes(16 * 16 * 3)), 16, 16, self.slot / FPS)
        return self.ring.newest()

    def run(self, ticks=1, mode=Mode.ACTIVE, frame=None, inputs=None, output=None, policy=None, **state):
        for _ in range(ticks):
            readings = tuple(Reading(**BLANK | {"position": at}) for at in (1000 + self.slot, *[2000] * 5))
            watches = tuple(Watch(last=reading) for reading in readings)
            now = State(mode, **{"source": self.source, "goals": (2100,) * 6, "watches": watches} | state)
            seen = inputs or Inputs(readings=readings, target=(2100.0,) * 6)
            stages, frames = Stages(0, 0, 0, 0, 0), (frame or self.film(),)
            self.flow.on_tick(
                Tick(self.slot, self.slot / FPS, stages, 0, seen, now, output or Output(), frames, policy)
            )
            self.slot += 1
        return self.flow.progress()

    def rows(self):
        self.flow.act("end")
        wait_until(lambda: self.spool.closed)
        assert self.kept == journals(self.root)
        return [[slot.row for slot in read_slots(journal)] for journal in self.kept]

    def slots(self):
        return [
            [round(FOLLOWER.to_count(0, row.state[0], "degrees")) - 1000 for row in e] for e in self.rows()
        ]


def test_timers_alone_begin_after_the_ramp_and_end_after_a_last_chance_to_redo(tmp_path):
    session = Session(tmp_path, episodes=2)
    assert session.run(4, Mode.ENGAGING).phase == "starting"
    last = session.run(5 + 3 + 5 + 3)
    assert (last.phase, last.episode, last.done, last.open) == ("resetting", 8, 2, True)
    assert session.run().phase == "saving"
    assert session.slots() == [[4, 5, 6, 7, 8], [12, 13, 14, 15, 16]]


def test_a_ramp_that_never_ends_still_runs_out_of_time(tmp_path):
    session = Session(tmp_path, "policy", episodes=1)
    assert session.run(100, Mode.ENGAGING, approach=(2000,) * 6).phase == "starting"
    assert session.run(100, Mode.ENGAGING).phase == "saving"
    assert session.slots() == [[160, 161, 162, 163, 164]]


def test_without_a_reset_the_next_episode_begins_on_the_next_tick(tmp_path):
    session = Session(tmp_path, reset_seconds=0)
    session.run(7)
    session.flow.act("next")
    session.run(2)
    assert session.slots() == [[0, 1, 2, 3, 4], [5, 6], [7, 8]]


@pytest.mark.parametrize("mode", [Mode.HOLD, Mode.FAULT, Mode.DISCONNECTED, Mode.IDLE])
def test_a_stop_pauses_the_episode_and_the_reset(tmp_path, mode):
    session = Session(tmp_path)
    session.run(2)
    session.slot += 5
    paused = session.run(20, mode)
    assert (paused.phase, paused.seconds) == ("paused", 0.2)
    assert "paused" in session.run(3, Mode.ENGAGING).verdict
    assert session.run(20, mode).phase == "resetting"
    (rows,) = session.rows()
    assert [row.after_pause for row in rows] == [False, False, True, False, False]
    assert [row.time_s for row in rows] == pytest.approx([0, 0.1, 2.7, 2.8, 2.9])


def test_missed_slots_are_repeated_and_flagged_but_never_overfill_an_episode(tmp_path):
    session = Session(tmp_path)
    for missed in (2, 2, 0):
        session.run()
        session.slot += missed
    (rows,) = session.rows()
    assert session.slots() == [[0, 0, 0, 3, 3]]
    assert [row.repeated for row in rows] == [False, True, True, False, True]
    assert [row.frame_age_s[0] for row in rows] == pytest.approx([0, 0.1, 0.2, 0, 0.1])


def test_a_stalled_camera_repeats_and_an_overwritten_frame_is_lost(tmp_path):
    session = Session(tmp_path)
    session.run(2, frame=session.film())
    overwritten = session.film()
    for _ in range(SLOTS):
        session.film()
    session.run(frame=overwritten)
    session.run()
    (rows,) = session.rows()
    assert [(*row.frame_repeated, *row.frame_lost) for row in rows] == [(0, 0), (1, 0), (1, 1), (0, 0)]
    assert [bool(slot.pictures[0]) for slot in read_slots(session.kept[0])] == [True, False, False, True]


def test_the_action_is_what_was_sent_and_the_request_is_kept_beside_it(tmp_path):
    session = Session(tmp_path)
    inputs = Inputs(readings=(*[Reading(**BLANK)] * 5, None), target=(2500.0,) * 6)
    session.run(inputs=inputs, output=Output(limited=(0, limiter.SPEED | limiter.LEAD, 0, 0, 0, 0)))
    ((row,),) = session.rows()
    assert row.action == FOLLOWER.to_values([2100] * 6, "degrees")
    assert row.requested == FOLLOWER.to_values([2500] * 6, "degrees")
    assert (row.clamps, row.stale) == (("shoulder_lift:lead", "shoulder_lift:speed"), ("gripper",))


@pytest.mark.parametrize("ticks", [2, 6], ids=["while recording", "while resetting"])
def test_redo_twice_discards_one_episode_and_does_not_count_it(tmp_path, ticks):
    session = Session(tmp_path, episodes=2)
    session.run(8 + ticks)
    session.flow.act("redo")
    session.flow.act("redo")
    progress = session.flow.progress()
    assert (progress.phase, progress.episode, progress.done, progress.verdict) == ("resetting", 8, 1, None)
    assert session.run(3 + 5 + 4).phase == "saving"
    assert [slots[0] for slots in session.slots()] == [0, 8 + ticks + 3]


def test_a_mark_belongs_to_the_open_episode(tmp_path):
    session = Session(tmp_path)
    session.flow.act("success")
    session.run(2)
    session.flow.act("failure")
    session.run(4)
    session.flow.act("success")
    assert session.run().outcome == "success"
    assert session.run(2).outcome is None
    session.rows()
    marks = [[each.outcome for each in read_journal(kept) if isinstance(each, Mark)] for kept in session.kept]
    assert marks == [["failure", "success"], []]


def test_a_trial_does_not_run_on_into_the_next(tmp_path):
    session = Session(tmp_path, "policy", reset_seconds=0)
    assert session.run(8, engagement=1).phase == "starting"
    assert session.run(2, engagement=2, source=Source.LEADER).phase == "starting"
    session.run(2, engagement=3)
    session.run(1, engagement=4, source=Source.LEADER)
    assert session.slots() == [[0, 1, 2, 3, 4], [10, 11, 12]]
    assert [row.driver for row in session.rows()[1]] == ["policy", "policy", "leader"]


def test_a_replacement_recorder_begins_with_a_reset_and_keeps_the_count(tmp_path):
    session = Session(tmp_path, done=1, episodes=2)
    assert (session.run().phase, session.run().episode) == ("resetting", 8)
    assert session.run(20).phase == "saving"
    assert session.slots() == [[3, 4, 5, 6, 7]]


def test_a_trials_choices_are_each_in_one_row(tmp_path):
    def chose(*chances):
        return PolicyUse(False, 0, None, tuple(Choice(chance, None) for chance in chances), None)

    session = Session(tmp_path, "policy", episode_seconds=60)
    # This ramp is given up, and its choice belongs to no trial.
    session.run(1, Mode.ENGAGING, policy=chose(0.1), engagement=1)
    session.run(2, Mode.ENGAGING, policy=chose(0.5), engagement=2)
    for chances in ((), (), (0.5, 0.75)):
        session.run(policy=chose(*chances), engagement=2)
    session.slot += 1
    session.run(policy=chose(), engagement=2)
    assert [row.probability for row in session.rows()[0]] == [0.25, None, 0.375, None, None]


@pytest.mark.parametrize(("rows", "kept"), [(2, [3]), (10, [3, 10])])
def test_ending_just_after_a_reset_keeps_no_stub(tmp_path, rows, kept):
    session = Session(tmp_path, episode_seconds=60)
    session.run(3)
    session.flow.act("next")
    assert session.run(3 + rows).phase == "recording"
    assert [len(each) for each in session.rows()] == kept


def test_the_tally_follows_the_marks_and_a_take_over_is_no_success(tmp_path):
    session = Session(tmp_path, "policy", episode_seconds=60)
    for engagement, source in enumerate((Source.POLICY, Source.LEADER, Source.POLICY)):
        session.run(engagement=engagement)
        session.run(engagement=engagement, source=source)
        for word in ("failure", "success", "next"):
            session.flow.act(word)
    assert (session.flow.progress().successes, session.flow.progress().failures) == (2, 1)
    session.flow.act("redo")
    assert (session.flow.progress().successes, session.flow.progress().failures) == (1, 1)
