"""What the supervisor knows, in the words that every screen shows."""

from collections.abc import Iterator

from msgspec import Struct

from so101d.core.conditions import Condition
from so101d.core.errors import Error
from so101d.core.requests import Request, sentence
from so101d.core.rig import TWO_ARMS
from so101d.core.state import DRIVEN, Mode, Source, State
from so101d.core.supervisor.model import Job, Order, Stop, Supervision
from so101d.core.supervisor.plans import RULES, hindrance, plan

_RESTING = {
    Mode.DISCONNECTED: "There is no contact with {}.",
    Mode.IDLE: "{} is limp.",
    Mode.PARKING: "{} is parking.",
}
_HOLDS = "{} holds."


class Activity(Struct, frozen=True):
    """docs/reference/status.md describes each of these keys of `status`."""

    activity: str
    driver: str | None
    taken_over: bool
    dry_run: bool
    waiting_for: str | None
    moves_in_s: float | None
    stopped_by: Stop | None
    last_job: Stop | None
    resumes: str | None
    accepts: list[str]
    refusals: dict[str, str]


def describe(s: Supervision) -> Activity:
    refusals = {name: cause for name in RULES if (cause := _refusal(s, name))}
    driven, policy = s.arm.mode in DRIVEN, s.job.policy
    replays = s.arm.source == Source.POLICY and policy and policy.choice.episode is not None
    return Activity(
        activity=headline(s),
        driver=("replay" if replays else s.arm.source) if driven else None,
        taken_over=s.job.taken_over,
        dry_run=s.dry_run or bool(policy and policy.choice.dry_run and s.job.source == Source.POLICY),
        waiting_for=_order_awaits(s) or _job_awaits(s),
        moves_in_s=countdown(s),
        stopped_by=None if driven else s.stop,
        last_job=s.ended,
        resumes=None if driven else _resumption(s),
        accepts=[name for name in RULES if name not in refusals],
        refusals=refusals,
    )


def headline(s: Supervision, for_log: bool = False) -> str:
    """The log has each new one, so its version leaves out what can change from tick to tick."""
    said = ["Dry run: nothing is written to the servos."] if s.dry_run else []
    said += [_driving(s, for_log)] if s.arm.mode in DRIVEN and s.job.source else _standing(s)
    if s.ended and s.ended != s.stop and not s.finishing:
        said.append(s.ended.message)
    if waiting := _order_awaits(s):
        said.append(f"Waiting for {waiting}{'; then the arm will move' * _will_move(s)}.")
    elif s.timer_at is not None and countdown(s) is not None:
        said.append("After the reset the arm will move by itself.")
    elif s.over and not s.finishing:
        said.append("The job is over, and the arm stays held. Key q, or `so101d ctl park`, parks it.")
    elif s.stop and s.timer_at is None and not s.orders and not _refusal(s, "resume"):
        said.append(f"Resume{' (key c, or `so101d ctl resume`)' * for_log} starts {_resumption(s)}.")
    return " ".join(said)


def _will_move(s: Supervision) -> bool:
    if s.loading and s.loading.choice.paused:
        return False
    policy = s.loading or (s.job.policy if s.job.source == Source.POLICY else None)
    return s.arm.mode not in DRIVEN and not s.dry_run and not (policy and policy.choice.dry_run)


def _driving(s: Supervision, for_log: bool) -> str:
    job, conditions = s.job, [each.condition for each in s.arm.findings]
    if not for_log and _lacks_target(s):
        return f"The arm holds, and waits for a target from {_name(job)}."
    if job.policy and job.taken_over:
        deed = f"has taken over from {job.policy.choice}"
    else:
        deed = "goes to its start pose" if s.arm.approach else "drives"
    blocked = not for_log and Condition.BLOCKED in conditions
    return sentence(f"{_name(job)} {deed}{', but a joint is blocked' * blocked}")


def _posture(arm: State) -> Mode:
    return Mode.IDLE if arm.mode == Mode.FAULT and arm.is_limp else arm.mode


def _standing(s: Supervision) -> Iterator[str]:
    mode = _posture(s.arm)
    deeds = [_RESTING.get(_posture(arm), _HOLDS) for arm in s.arms or [s.arm]]
    alike = ["each arm" if len(deeds) > 1 else "the arm"]
    subjects = alike if len(set(deeds)) == 1 else [f"the {name} arm" for name in TWO_ARMS.arms]
    if not s.dry_run:
        yield from (deed.format(subject).capitalize() for subject, deed in zip(subjects, deeds, strict=False))
    if s.arm.fault and mode != Mode.DISCONNECTED and not s.finishing:
        yield s.arm.fault.message
    elif s.stop:
        present = {each.condition for each in s.arm.findings}
        gone = isinstance(s.stop.cause, Condition) and s.stop.cause not in present
        yield (
            f"The cause of the stop is over now: {s.stop.message.partition('. ')[0].rstrip('.')}."
            if gone
            else s.stop.message
        )
    elif s.job.policy and s.job.policy.choice.dry_run and not s.dry_run:
        yield f"Dry run: {s.job.policy.choice} runs, but does not move the arm."


def _lacks_target(s: Supervision) -> bool:
    return s.tick is not None and s.arm.wants_targets and s.tick.inputs.target is None


def countdown(s: Supervision) -> float | None:
    """Seconds until the arm moves by itself: for the next trial, at the end of the command, or to cool."""
    if s.arm.park_again_in and any(each.condition == Condition.HOT for each in s.arm.findings):
        return s.arm.park_again_in / s.rate_hz
    if s.timer_at is None or s.progress is None or s.job.recording is None:
        return None
    is_last = s.progress.done >= (s.job.recording.order.episodes or s.progress.done + 1)
    return None if is_last and s.job.recording.id else max(s.progress.seconds_wanted - s.progress.seconds, 0)


def _refusal(s: Supervision, command: str) -> str | None:
    try:
        job = plan(s, Order(s.last_id + 1, Request(command, 0)))
    except Error as error:
        return str(error)
    return hindrance(s, RULES[command].verb, job)


def _name(job: Job) -> str:
    return str(job.policy.choice) if job.policy and job.source == Source.POLICY else f"the {job.source}"


def _resumption(s: Supervision) -> str | None:
    if (s.job.source is None and not s.has_script) or s.finishing:
        return None
    job = plan(s, Order(s.last_id + 1, Request("resume", 0)))
    if job.source != Source.POLICY:
        return f"following {_name(job)}"
    if job.policy and job.policy.choice.dry_run:
        return f"a dry run of {_name(job)}"
    has_start = job.afresh and job.policy and s.starts.get(job.policy.id)
    return f"{_name(job)}, from {'its start pose' if has_start else 'where the arm is'}"


def _order_awaits(s: Supervision) -> str | None:
    return next((order.awaits for order in s.orders if order.awaits), None)


def _job_awaits(s: Supervision) -> str | None:
    if s.arm.mode == Mode.DISCONNECTED:
        return "the follower" if s.tick else "the control process"
    if s.timer_at is not None:
        return "the end of the reset"
    if _lacks_target(s):
        return f"a target from {_name(s.job)}"
    if not s.progress or s.progress.phase != "starting":
        return None
    if any(each.condition == Condition.CAMERA_LOST for each in s.arm.findings):
        return "a camera, to begin the episode"
    return "a hand-back, to begin the next trial" if s.job.taken_over and s.progress.rests else None
