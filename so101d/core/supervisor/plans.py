"""What each command would make of the job, and why it may be refused. Nothing here changes anything."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from so101d.core.conditions import Condition, Severity
from so101d.core.errors import Error, InputError
from so101d.core.messages import Progress
from so101d.core.modes import obstacle_to
from so101d.core.requests import JointMove, PolicyChoice, RecordingOrder, Targets, TipMove
from so101d.core.state import ENERGISING, POLICY_FEEDS, Mode, Source, Verb
from so101d.core.supervisor.model import Job, Order, Part, PolicyPart, RecordingPart, Supervision

_NO_TICK = "The control process is starting."
_TOO_SLOW = "The follower's replies are lost, or too slow for a tick. Try another USB port, adapter or cable."


def _same(s: Supervision, order: Order) -> Job:
    return s.job


def _park(s: Supervision, order: Order) -> Job:
    homeless = [arm for arm, has in zip(s.arms, s.has_rest_pose, strict=False) if not (has or arm.limp_pose)]
    if any(arm.mode not in (Mode.IDLE, Mode.DISCONNECTED) for arm in homeless):
        keys = "`rest_pose` for both followers" if len(s.arms) > 1 else "`follower.rest_pose`"
        raise Error(f"Torque was on at the start, and no rest pose is known. Set {keys}.")
    return s.job


def _resume(s: Supervision, order: Order) -> Job:
    if s.job.source is None and s.has_script:
        return Job(Source.SCRIPT)
    if s.job.source is None:
        raise Error("There is nothing to resume. Start teleoperation, a policy or a replay first.")
    # An arm that has lost torque is no longer where the policy left it. A replay has its own place.
    fell = s.job.policy is not None and s.job.policy.choice.episode is None and None in s.arm.goals
    return replace(s.job, afresh=s.job.afresh or (fell and not s.driven))


def _teleop(s: Supervision, order: Order) -> Job:
    _require_leader(s, s.operator)
    _require_no_recording(s, order)
    return Job(s.operator)


def _jog(s: Supervision, order: Order) -> Job:
    if s.job.source == Source.DASHBOARD or (s.job.recording and s.job.policy):
        return replace(s.job, source=Source.DASHBOARD)
    _require_no_recording(s, order)
    return Job(Source.DASHBOARD)


def _script(s: Supervision, order: Order) -> Job:
    if s.dry_run:
        raise InputError("A dry run sends no goals, so a script cannot move the arm. Use `so101d serve`.")
    if s.job.source == Source.SCRIPT:
        return s.job
    _require_no_recording(s, order)
    return Job(Source.SCRIPT)


def _motion(s: Supervision, order: Order) -> Job:
    """These come in loops, so they never undo a stop, nor take the arm from what another caller started."""
    stop = s.stop or s.arm.fault
    if stop and (s.stoppers or s.arm.fault or s.job.source == Source.SCRIPT):
        own = s.job.source in (None, Source.SCRIPT)
        remedy = "Resume first" if own else "Give it to scripts first, with `so101d ctl script`"
        raise Error(f"The arm is stopped. {stop.message} {remedy}.")
    if (
        s.job.source != Source.SCRIPT
        and (stop or s.job.source)
        and not 0 != order.request.caller == s.starter
    ):
        cause = stop.message if stop else f"The {s.job.source} has the arm."
        raise Error(f"{cause} Give the arm to scripts first, with `so101d ctl script`.")
    return _script(s, order)


def _takeover(s: Supervision, order: Order) -> Job:
    _require_leader(s, s.operator)
    _require_policy(s)
    return replace(s.job, source=s.operator)


def _handback(s: Supervision, order: Order) -> Job:
    _require_policy(s)
    if not s.job.taken_over:
        raise Error("Nobody has taken over. To continue with the policy, resume.")
    return replace(s.job, source=Source.POLICY)


def _policy(s: Supervision, order: Order) -> Job:
    _require_no_recording(s, order)
    policy = order.part if isinstance(order.part, PolicyPart) else None
    if policy is None:
        # `status` asks without a policy, and must give the same answer.
        _free_feed(s)
    return Job(Source.POLICY, policy, afresh=True)


def _record(s: Supervision, order: Order) -> Job:
    _require_no_recording(s, order)
    recording = order.part if isinstance(order.part, RecordingPart) else None
    job = s.job
    if recording and recording.order.driver:
        job = Job(Source.DASHBOARD if recording.order.driver == "jog" else s.operator)
        # The recorder would begin with the rows of the old source.
        if s.driven and not order.sent and (s.job.policy or s.job.source != job.source):
            raise Error(f"The {s.job.source} has the arm. Stop it first, or switch and then record.")
    policy = job.policy.choice if job.policy else None
    if s.dry_run or (policy and policy.dry_run):
        raise InputError("A dry run sends no goals, so it cannot be recorded. Leave out --dry-run.")
    if s.loading:
        raise Error(f"It is not clear yet what will drive: {s.loading.choice} is loading. Wait for it.")
    if policy and policy.episode is not None and not s.driven:
        raise Error(f"Recording would resume {policy}, which was stopped. Resume it first, or teleoperate.")
    source = job.source or (Source.SCRIPT if recording and recording.order.scripted else s.operator)
    _require_leader(s, source)
    if recording and recording.policy != policy:
        raise Error(
            f"Nothing was recorded: {recording.policy or 'the leader'} no longer drives. Start it again."
        )
    return replace(job, source=source, recording=recording, afresh=job.afresh or not s.driven)


def _end(s: Supervision, order: Order) -> Job:
    if s.recording is None:
        raise Error(f"Nothing is being recorded, so `{order.request.command}` does not apply.")
    return replace(s.job, recording=None)


def _in_episode(s: Supervision, order: Order) -> Job:
    _end(s, order)
    command = order.request.command
    if s.recorder_trouble:
        raise Error(f"{s.recorder_trouble}, so `{command}` was not done. The episode stays as it was.")
    if refusal := (s.progress if s.progress and s.job.recording else Progress()).refusal(command):
        raise Error(refusal)
    return s.job


class Rule(NamedTuple):
    """`plan` gives the job that the command leads to, or raises why not. With no `verb`, a recorder acts."""

    verb: Verb | None
    plan: Callable[[Supervision, Order], Job] = _same
    # The struct that checks its options. `plan` finds one in `order.request.options`.
    options: type | None = None


RULES = {
    "hold": Rule(Verb.HOLD),
    "resume": Rule(Verb.DRIVE, _resume),
    "park": Rule(Verb.PARK, _park),
    "release": Rule(Verb.RELEASE),
    "clear": Rule(Verb.CLEAR),
    "teleop": Rule(Verb.DRIVE, _teleop),
    "policy": Rule(Verb.DRIVE, _policy, PolicyChoice),
    "replay": Rule(Verb.DRIVE, _policy, PolicyChoice),
    "takeover": Rule(Verb.DRIVE, _takeover),
    "handback": Rule(Verb.DRIVE, _handback),
    "record": Rule(Verb.DRIVE, _record, RecordingOrder),
    "next": Rule(None, _in_episode),
    "redo": Rule(None, _in_episode),
    "success": Rule(None, _in_episode),
    "failure": Rule(None, _in_episode),
    "end": Rule(None, _end),
    "script": Rule(Verb.DRIVE, _script),
    "jog": Rule(Verb.DRIVE, _jog),
    "move_to": Rule(Verb.DRIVE, _motion, JointMove),
    "move_tip": Rule(Verb.DRIVE, _motion, TipMove),
    "send": Rule(Verb.DRIVE, _motion, Targets),
}
# The supervisor only lets the script drive. Its host then makes the motion.
MOTIONS = tuple(name for name, rule in RULES.items() if rule.plan is _motion)


def verb_of(order: Order) -> Verb | None:
    return RULES[order.request.command].verb


def plan(s: Supervision, order: Order) -> Job:
    rule = RULES[order.request.command]
    if s.finishing and rule.verb == Verb.DRIVE:
        raise Error("The daemon is stopping.")
    return rule.plan(s, order)


def part_for(s: Supervision, id: int, options: object) -> Part | None:
    """A new policy loads beside the present one, which goes on if the new one fails."""
    if isinstance(options, PolicyChoice):
        return PolicyPart(id, options, _free_feed(s))
    if not isinstance(options, RecordingOrder):
        return None
    if not options.task.strip():
        raise InputError("A recording needs a task. Give a sentence that describes it.")
    return RecordingPart(id, options, s.job.policy.choice if s.job.policy and not options.driver else None)


def feed_of(job: Job) -> str:
    return job.policy.feed if job.policy and job.source == Source.POLICY else job.source or ""


def hindrance(s: Supervision, verb: Verb | None, job: Job) -> str | None:
    """What is in the way now, and may go by itself."""
    if verb is None or verb == Verb.HOLD:
        return None
    if s.tick is None:
        return _NO_TICK
    if not s.reaches(verb):
        return " ".join(each.message for each in s.arm.findings if each.severity > Severity.WARN) or _TOO_SLOW
    found = obstacle_to(Verb.CLEAR, s.arm) if verb in ENERGISING else None
    if verb == Verb.DRIVE:
        found = found or s.tick.obstacles.get(feed_of(job))
    if verb == Verb.DRIVE and job.recording and job.source == Source.POLICY:
        if s.recorder_trouble:
            return f"{s.recorder_trouble}, so a trial cannot be recorded. Try again in a moment."
        found = found or next(
            (each for each in s.arm.findings if each.condition == Condition.CAMERA_LOST), None
        )
    return found.message if found else None


def awaited(s: Supervision, order: Order, job: Job) -> str | None:
    """What a command that drives still waits for. Taking over from a policy waits for nothing."""
    if order.request.command == "takeover" or verb_of(order) != Verb.DRIVE:
        return None
    if job.policy and job.policy.id not in s.starts:
        return f"{job.policy.choice} to load"
    if isinstance(order.part, PolicyPart) and s.loading and s.loading != order.part:
        return f"{s.loading.choice} to load"
    if job.recording and s.progress is None:
        return f"the checks of {job.recording.order.dataset}"
    return s.unready


def _free_feed(s: Supervision) -> str:
    taken = [part.feed for part in s.parts if isinstance(part, PolicyPart)]
    for feed in (feed for feed in POLICY_FEEDS if feed not in taken):
        return feed
    raise Error("Other policies are still loading. Wait for them, or cancel them with `hold`.")


def _require_leader(s: Supervision, source: Source) -> None:
    if source == Source.LEADER and not s.has_leader:
        raise InputError(
            "The configuration has no `leader`. Add its `port` and `calibration`, or start so101d with "
            "--with keyboard or --with gamepad."
        )


def _require_policy(s: Supervision) -> None:
    if s.job.policy is None or s.job.policy.id not in s.starts:
        raise Error("No policy is running. Start one first.")


def _require_no_recording(s: Supervision, order: Order) -> None:
    if s.recording and s.recording is not order.part:
        raise Error("A recording is under way. End it first, on the dashboard or with `so101d ctl end`.")
