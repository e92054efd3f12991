"""Races and refusals that once moved the arm, or left something behind."""

from itertools import pairwise

import pytest
from msgspec.structs import replace

from so101d.core.conditions import Condition, Finding
from so101d.core.errors import Error
from so101d.core.messages import Acted, Progress
from so101d.core.state import DRIVEN, Mode, Verb
from so101d.core.supervisor import model as m
from tests.core.supervisor.virtual_daemon import OPTIONS, PERIOD, START, VirtualDaemon


def after(*commands):
    daemon = VirtualDaemon()
    for command in commands:
        assert daemon.do(command) is None
    daemon.run(1)
    return daemon


def in_a_reset():
    daemon = after("policy", "record")
    daemon.end_episode()
    daemon.run(0.2)
    return daemon


def test_a_reset_counts_down_and_starts_the_next_trial_from_the_start_pose():
    daemon = in_a_reset()
    status = daemon.status
    assert (daemon.mode, status.moves_in_s, status.stopped_by.cause) == (Mode.HOLD, 3, "reset")
    assert "will move by itself" in status.activity and "Resume" not in status.activity
    daemon.end_reset()
    assert [(each.verb, each.start) for each in daemon.commands] == [(Verb.DRIVE, START)]


@pytest.mark.parametrize("order", ["hold first", "timer first"])
@pytest.mark.parametrize("ticks_between", [0, 1])
def test_a_hold_in_flight_when_a_reset_ends_holds(order, ticks_between):
    daemon = in_a_reset()
    steps = [lambda: daemon.ask("hold"), daemon.end_reset][:: 1 if order == "hold first" else -1]
    steps[0]()
    for _ in range(ticks_between):
        daemon.control_tick()
    steps[1]()
    assert daemon.stays_still()
    assert (daemon.status.moves_in_s, daemon.status.stopped_by.cause) == (None, "hold")


def test_a_hold_in_flight_when_a_trial_ends_sets_no_timer():
    daemon = after("policy", "record")
    daemon.ask("hold")
    daemon.end_episode()
    daemon.end_reset()
    assert daemon.stays_still()
    assert daemon.status.resumes == "the policy wave, from its start pose"


@pytest.mark.parametrize("command", ["resume", "teleop", "policy", "park", "release", "record", "takeover"])
def test_a_command_that_arrives_after_a_later_stop_is_void(command):
    daemon = after("policy")
    asked_at, running = daemon.now, list(daemon.running)
    daemon.do("hold")
    daemon.run(2.5)
    assert "was cancelled" in str(daemon.replies[daemon.ask(command, asked_at=asked_at)])
    assert daemon.stays_still() and daemon.running == running and daemon.mode == Mode.HOLD


def test_a_resume_that_is_on_its_way_does_not_clear_a_fault_that_nobody_has_seen():
    daemon = after("teleop", "hold")
    daemon.arm.servos[0].forced_status = 0x20
    for _ in range(5):
        daemon.control_tick()
    daemon.arm.servos[0].forced_status = 0
    asked = daemon.ask("resume")
    daemon.run(1)
    assert daemon.mode == Mode.FAULT and "stopped meanwhile" in str(daemon.replies[asked])


@pytest.mark.parametrize("control", ["was frozen", "was killed", "had obeyed"])
def test_the_reply_to_a_release_that_a_hold_follows_says_whether_the_arm_dropped(control):
    daemon = after("teleop")
    asked = daemon.ask("release")
    if control == "had obeyed":
        daemon.control_tick()
    daemon.ask("hold")
    if control == "was killed":
        daemon.kill_control()
    daemon.run(1)
    dropped = control == "had obeyed"
    assert (daemon.mode == Mode.IDLE, daemon.replies[asked] is None) == (dropped, dropped)


def test_taking_over_does_not_wait_for_a_recording_that_is_starting():
    daemon = after("policy")
    daemon.report(m.Readiness("the camera up"))
    recording, taking = daemon.ask("record"), daemon.ask("takeover")
    daemon.run(PERIOD)
    assert (daemon.replies[taking], daemon.status.driver, daemon.status.taken_over) == (None, "leader", True)
    daemon.report(m.Readiness(None))
    daemon.get_ready()
    assert (daemon.replies[recording], daemon.status.driver) == (None, "leader")


def test_a_fault_is_cleared_without_the_leader():
    daemon = after("teleop")
    daemon.arm.servos[0].forced_status = 0x20
    daemon.run(0.3)
    daemon.arm.servos[0].forced_status, daemon.feeds["leader"].lost = 0, True
    daemon.run(0.1)
    assert "clear" in daemon.status.accepts and "leader" in daemon.status.refusals["resume"]
    assert (daemon.do("clear"), daemon.mode) == (None, Mode.HOLD)


@pytest.mark.parametrize("command", ["teleop", "takeover"])
@pytest.mark.parametrize("noticed", [True, False])
def test_asking_for_an_absent_leader_changes_nothing(command, noticed):
    daemon = after("policy")
    before = daemon.status
    daemon.feeds["leader"].lost = True
    daemon.run(PERIOD * noticed)
    assert "No contact with the leader" in daemon.do(command)
    assert (daemon.mode, daemon.status.activity, len(daemon.running)) == (Mode.ACTIVE, before.activity, 1)


def test_a_policy_that_fails_to_load_leaves_the_present_one_driving():
    daemon = after("policy")
    job, asked = daemon.s.job, daemon.ask("policy", replace(OPTIONS["policy"], spec="typo"))
    assert daemon.status.waiting_for == "the policy typo to load"
    daemon.report(m.PartEnded(daemon.running[1], Error("There is no policy at `typo`.")))
    daemon.run(0.2)
    assert "no policy at" in str(daemon.replies[asked])
    assert (daemon.mode, daemon.s.job, daemon.running) == (Mode.ACTIVE, job, [job.policy])


def test_after_a_stop_while_a_policy_loads_resume_means_what_drove_before():
    daemon = after("teleop")
    daemon.ask("policy")
    assert (daemon.status.driver, daemon.status.taken_over) == ("leader", False)
    daemon.do("hold")
    assert (daemon.running, daemon.status.resumes) == ([], "following the leader")


@pytest.mark.parametrize("second", ["loads", "fails"])
def test_of_two_policies_that_load_the_later_one_drives_unless_it_fails(second):
    daemon = after()
    asked = [daemon.ask("policy", replace(OPTIONS["policy"], spec=name)) for name in ("first", "second")]
    daemon.report(m.PolicyReady(asked[0], None))
    assert daemon.stays_still(0.5)
    ended = m.PartEnded(daemon.running[1], Error("It is missing."))
    daemon.report(m.PolicyReady(asked[1], None) if second == "loads" else ended)
    daemon.run(0.2)
    assert [part.choice.spec for part in daemon.running] == ["second" if second == "loads" else "first"]
    assert [daemon.replies[each] is None for each in asked] == [second == "fails", second == "loads"]


@pytest.mark.parametrize("opening", [["teleop"], ["policy", "takeover"]])
def test_asking_for_the_leader_again_cancels_a_policy_that_is_loading(opening):
    daemon = after(*opening)
    asked = daemon.ask("policy")
    daemon.do(opening[-1])
    assert "later command" in str(daemon.replies[asked]) and daemon.status.driver == "leader"


def test_the_end_of_a_replay_does_not_cancel_the_next_policy():
    daemon = after("replay")
    asked = daemon.ask("policy")
    daemon.report(m.PartEnded(daemon.running[0]))
    assert daemon.stays_still(0.5)
    daemon.get_ready()
    daemon.run(0.2)
    assert (daemon.replies[asked], daemon.status.driver) == (None, "policy")


def test_the_leader_goes_on_when_the_recorder_dies_in_a_take_over():
    daemon = after("policy", "record", "takeover")
    daemon.report(m.RecorderLost("The recorder's process died", died=True))
    daemon.report(Progress("starting", rests=1))
    daemon.run(0.2)
    assert (daemon.status.driver, daemon.status.waiting_for) == (
        "leader",
        "a hand-back, to begin the next trial",
    )
    daemon.ask("handback")
    assert daemon.commands[-1].start == START


def test_a_job_that_fails_under_a_hold_does_not_park_an_arm_that_was_found_holding():
    daemon = after("teleop", "hold")
    daemon.controller.state = replace(daemon.controller.state, source=None)
    daemon.s = m.Supervision(has_leader=True, has_rest_pose=(True,), last_id=daemon.s.last_id)
    daemon.report(m.Start(OPTIONS["policy"]))
    daemon.ask("hold")
    daemon.run(0.2)
    daemon.report(m.PartEnded(daemon.s.job.policy, Error("It is missing.")))
    assert daemon.stays_still() and daemon.mode == Mode.HOLD


def test_speed_belongs_to_one_policy():
    daemon = after()
    daemon.do("policy", replace(OPTIONS["policy"], speed=0.05))

    def largest_step():
        pans = []
        for _ in range(60):
            daemon.run(PERIOD)
            pans.append(daemon.controller.state.goals[0] or pans[-1])
        return max(abs(b - a) for a, b in pairwise(pans))

    assert largest_step() == 5
    for command in ("takeover", "park", "policy"):
        daemon.do(command)
        assert largest_step() > 15


def test_a_stopped_replay_is_not_resumed_by_recording():
    daemon = after("replay", "hold")
    assert "would resume the replay of /data, episode 0" in daemon.do("record")
    assert daemon.stays_still()
    assert (daemon.do("resume"), daemon.do("record"), daemon.status.driver) == (None, None, "replay")


@pytest.mark.parametrize("refused", [False, True])
def test_a_recording_that_names_its_driver_moves_the_arm_only_after_its_checks(refused):
    daemon, order = after("policy"), replace(OPTIONS["record"], driver="teleop")
    assert "The policy has the arm" in daemon.do("record", order)
    daemon.do("hold")
    asked = daemon.ask("record", order)
    assert daemon.stays_still(0.5)
    if refused:
        daemon.report(m.PartEnded(daemon.s.recording, Error("No frames.")))
        assert daemon.stays_still(0.5) and daemon.replies[asked] and daemon.s.job.policy
    else:
        daemon.get_ready()
        daemon.run(0.2)
        assert (daemon.replies[asked], daemon.status.driver, daemon.s.job.policy) == (None, "leader", None)


def test_recording_during_a_take_over_records():
    daemon = after("policy", "takeover")
    assert (daemon.do("record"), daemon.status.driver) == (None, "leader")


@pytest.mark.parametrize("cause", ["hold", "no leader"])
def test_a_recording_that_fails_to_start_leaves_nothing_behind(cause):
    daemon = after()
    daemon.feeds["leader"].lost = cause == "no leader"
    asked = daemon.ask("record")
    if cause == "hold":
        daemon.ask("hold")
    daemon.run(2.5)
    daemon.feeds["leader"].lost = False
    assert daemon.replies[asked] and daemon.running == []
    assert "nothing to resume" in daemon.do("resume")
    assert (daemon.do("teleop"), daemon.running) == (None, [])


def test_a_control_process_that_is_replaced_in_a_reset_holds():
    daemon = in_a_reset()
    daemon.kill_control()
    daemon.end_reset()
    assert daemon.stays_still() and daemon.status.stopped_by.cause == "control_replaced"


def test_a_suspension_in_a_reset_holds():
    daemon = in_a_reset()
    daemon.findings = (Finding(Condition.SUSPENDED, detail="60 s"),)
    daemon.control_tick()
    daemon.end_reset()
    daemon.findings = ()
    assert daemon.stays_still() and daemon.status.stopped_by.cause == "suspended"


@pytest.mark.parametrize("noticed", [True, False])
def test_redo_after_the_recorder_has_died_says_so(noticed):
    daemon = after("teleop", "record")
    death = m.RecorderLost("The recorder's process was ended by signal 9", died=True)
    if noticed:
        daemon.report(death)
    asked = daemon.ask("redo")
    assert noticed or asked not in daemon.replies
    daemon.report(death)
    assert "was ended by signal 9" in str(daemon.replies[asked])
    assert daemon.mode in DRIVEN


def test_the_recorder_has_the_last_word_on_a_mark():
    daemon = after("teleop", "record")
    asked = daemon.ask("success")
    daemon.report(Acted(asked, "No episode is open."))
    assert str(daemon.replies[asked]) == "No episode is open."


@pytest.mark.parametrize("trouble", ["recorder_lost", "recording_failed"])
def test_a_trial_that_cannot_be_recorded_stops_and_says_why(trouble):
    daemon = after("policy", "record")
    if trouble == "recorder_lost":
        daemon.report(m.RecorderLost("The disk is full", died=False))
        assert "resume" not in daemon.status.accepts
        daemon.report(Progress("starting"))
    else:
        daemon.report(m.PartEnded(daemon.running[1], Error("The disk is full.")))
    assert daemon.stays_still()
    assert daemon.status.stopped_by.cause == trouble and "disk is full" in daemon.status.activity


def test_the_end_of_a_replay_is_told_and_resume_is_not_offered():
    daemon = after("replay")
    daemon.report(m.PartEnded(daemon.running[0]))
    assert daemon.stays_still()
    assert daemon.status.last_job.message == "The replay of /data, episode 0 has ended."
    assert "resume" not in daemon.status.accepts


def test_the_cause_of_a_stop_outlives_the_trouble():
    daemon = after("teleop")
    daemon.feeds["leader"].lost = True
    daemon.run(1)
    daemon.feeds["leader"].lost = False
    daemon.run(1)
    daemon.do("hold")
    assert (daemon.status.stopped_by.cause, daemon.status.driver) == ("leader_lost", None)
    assert "is over now: No contact with the leader." in daemon.status.activity


def test_after_losing_torque_a_policy_resumes_from_its_start_pose():
    daemon = after("policy")
    daemon.do("hold")
    assert daemon.status.resumes == "the policy wave, from where the arm is"
    daemon.do("release")
    daemon.ask("resume")
    assert daemon.commands[-1].start == START


def test_the_end_of_a_duration_does_not_undo_a_hold():
    daemon = VirtualDaemon(m.Start(OPTIONS["policy"]))
    daemon.get_ready()
    daemon.run(1)
    daemon.do("hold")
    daemon.report(m.Finish(by_itself=True))
    assert daemon.stays_still() and "The job is over" in daemon.status.activity
    daemon.do("park")
    daemon.run(3)
    assert daemon.s.tick.output.done and daemon.mode == Mode.IDLE


def test_a_stop_while_the_command_line_s_job_starts_keeps_it_for_resume():
    daemon = VirtualDaemon(m.Start(OPTIONS["policy"], OPTIONS["record"]))
    daemon.ask("hold")
    daemon.get_ready()
    assert daemon.stays_still() and daemon.mode == Mode.IDLE
    assert (daemon.do("resume"), daemon.status.driver, len(daemon.running)) == (None, "policy", 2)


def test_a_dry_run_asks_the_policy_and_moves_nothing():
    daemon = after("teleop")
    assert daemon.do("policy", replace(OPTIONS["policy"], dry_run=True)) is None
    assert daemon.stays_still() and daemon.s.tick.inputs.target and daemon.status.dry_run
    assert "dry run" in daemon.do("record")
    daemon.do("hold")
    daemon.run(PERIOD)
    assert daemon.s.tick.inputs.target is None


def test_a_dry_run_never_says_that_the_arm_will_move():
    daemon = VirtualDaemon()
    daemon.ask("policy", replace(OPTIONS["policy"], dry_run=True))
    assert daemon.status.activity.endswith("to load.")
    daemon.get_ready()
    daemon.run(0.5)
    daemon.do("hold")
    assert daemon.status.resumes == "a dry run of the policy wave"


def test_a_recording_of_a_replay_that_ends_first_does_not_fall_to_the_leader():
    daemon = after("replay")
    asked = daemon.ask("record")
    daemon.report(m.PartEnded(daemon.s.job.policy, None))
    daemon.get_ready()
    daemon.run(0.5)
    assert "no longer drives" in str(daemon.replies[asked])
    assert daemon.stays_still() and not daemon.running


def test_status_does_not_offer_a_policy_while_two_are_loading():
    daemon = after("policy")
    daemon.ask("policy")
    daemon.ask("replay")
    assert daemon.status.refusals["policy"] == daemon.do("policy")
