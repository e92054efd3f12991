"""The one way to call a policy: the daemon, `eval` and `serve-policy` all come through here."""

import dataclasses
import numbers
import os
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np

from so101d.core.addresses import without_secrets
from so101d.core.errors import Error, InputError
from so101d.core.joints import JOINTS, Units
from so101d.core.kinematics import UnreachableError, joints_after
from so101d.core.messages import Decision
from so101d.core.plausibility import doubt_about_pose
from so101d.core.policy import UNSTATED_JOINTS, Action, Decline, Floats, Observation, Policy, Retrieved, Spec
from so101d.core.poses import MAX_ROWS, has_names, rows_of
from so101d.core.rig import ONE_ARM, TWO_ARMS, Rig, split
from so101d.core.validation import in_words

MAX_HISTORY = 1000
# Half of what a camera's ring holds.
MAX_IMAGE_HISTORY = 8
ActionSteps = Annotated[int, msgspec.Meta(ge=1, le=MAX_ROWS)]
EnsembleCoefficient = Annotated[float, msgspec.Meta(ge=-10, le=10)]
_MAX_READ = 20_000
_NOT_THEIRS = ("<frozen", f"{Path(__file__).parent}{os.sep}")


class BadAnswerError(Error):
    """The policy answered with something that is no target."""


class WrongRigError(BadAnswerError):
    """The policy answered for the other number of arms."""


class Done(Exception):  # noqa: N818 (the end of a replay is no error)
    """Raised by a policy of ours that has nothing more to do."""


@dataclass(frozen=True, eq=False)
class CheckedAnswer:
    """Absolute, finite targets of shape (H, joints), in the policy's units."""

    rows: Floats
    probability: float
    source: str | None
    decision: Decision | None = None
    # The joints that a dict has left out. Their rows hold the observed state.
    unnamed: tuple[int, ...] = ()


class _CheckedSpec(msgspec.Struct, forbid_unknown_fields=True):
    units: Units | None = None
    cameras: tuple[str, ...] | dict[str, tuple[int, int]] | None = None
    rate_hz: Annotated[float, msgspec.Meta(gt=0)] | None = None
    history: Annotated[int, msgspec.Meta(ge=0, le=MAX_HISTORY)] = 0
    start_pose: tuple[float, ...] | None = None
    action_space: Literal["absolute", "delta", "end_effector"] = "absolute"
    joints: tuple[str, ...] = UNSTATED_JOINTS
    action_steps: ActionSteps | None = None
    temporal_ensemble: EnsembleCoefficient | None = None
    image_history: Annotated[int, msgspec.Meta(ge=0, le=MAX_IMAGE_HISTORY)] = 0


def spec_of(policy: Policy) -> Spec:
    return checked_spec(getattr(policy, "spec", Spec()))


def checked_spec(given: object) -> Spec:
    """From a `Spec`, or a mapping with its fields."""
    if not isinstance(given, Spec | Mapping):
        raise InputError("The policy's `spec` must be a so101d.Spec, or a dict with its fields.")
    try:
        plain = msgspec.to_builtins(given, enc_hook=lambda value: _real_numbers(value).tolist())
        if isinstance(given, Spec) and not given.names_joints:
            plain.pop("joints", None)
        spec = Spec(**msgspec.structs.asdict(msgspec.convert(plain, _CheckedSpec)))
    except (TypeError, ValueError, BadAnswerError) as error:
        fields = ", ".join(field.name for field in dataclasses.fields(Spec))
        cause = in_words(error, kind=_CheckedSpec)
        raise InputError(f"The policy's `spec` is wrong: {cause}. Its fields are {fields}.") from None
    if tuple(name.removesuffix(".pos") for name in spec.joints) not in (ONE_ARM.joints, TWO_ARMS.joints):
        raise InputError(
            f"The policy is for the joints {', '.join(spec.joints)}; this arm has {', '.join(JOINTS)}, "
            "in that order, and a pair has them with left_ and then with right_ in front. "
            "Use a policy made for the SO-101."
        )
    if spec.start_pose is not None and not (spec.rig and spec.rig.width == len(spec.start_pose)):
        raise InputError(
            f"The policy's `spec` is wrong: its `start_pose` has {len(spec.start_pose)} values. "
            "Give six for each arm."
        )
    if spec.temporal_ensemble is not None and spec.action_steps not in (None, 1):
        raise InputError(
            "`temporal_ensemble` asks for a chunk at every tick, so it cannot go with "
            f"action_steps={spec.action_steps}. Keep one of the two."
        )
    if spec.start_pose and not all(abs(value) <= 360 for value in spec.start_pose):
        doubt = doubt_about_pose(spec.start_pose) or "must be from -360 to 360. Check their units."
        raise InputError(f"The policy's `spec` is wrong: the values of its `start_pose` {doubt}")
    if spec.action_space == "end_effector" and spec.units != "degrees":
        raise InputError('The `end_effector` action space needs angles. Add units="degrees" to the `spec`.')
    return spec


def check_rig(spec: Spec, rig: Rig) -> None:
    if spec.rig not in (None, rig):
        raise InputError(wrong_rig(spec.rig or rig, rig))


def wrong_rig(made_for: Rig, rig: Rig) -> str:
    return (
        f"The policy is for {made_for.in_words} ({made_for.width} values), and is used with {rig.in_words} "
        f"({rig.width} values). Use a policy for {rig.in_words}, or run this one with {made_for.in_words}."
    )


def reset(policy: Policy, rng: np.random.Generator) -> None:
    if hasattr(policy, "reset"):
        policy.reset(rng)


def ask(policy: Policy, spec: Spec, observation: Observation) -> CheckedAnswer:
    """Raises `BadAnswerError`, and lets through `Decline` and whatever else the policy raises."""
    # Copied first, since a policy may change its observation in place.
    origin = observation.state.copy()
    rig = Rig.of_width(len(origin))
    assert rig
    check_rig(spec, rig)
    result = policy(observation)
    action = result if isinstance(result, Action) else Action(result)
    unnamed: tuple[int, ...] = ()
    if has_names(action.targets):
        filled, unnamed = _filled(action.targets, spec, rig, origin)
        action = dataclasses.replace(action, targets=filled)
    try:
        rows = np.empty(0) if action.targets is None else _real_numbers(action.targets)
        probability = float(_real_numbers(action.probability).item())
    except (TypeError, ValueError, OverflowError):
        count = "six" if rig == ONE_ARM else rig.width
        raise BadAnswerError(f"it answered {result!r:.60}, not {count} numbers") from None
    width = rows.shape[-1] if rows.ndim in (1, 2) else 0
    if width != rig.width or not 0 < rows.size <= MAX_ROWS * width:
        found = "None" if action.targets is None else f"shape {rows.shape}"
        text = f"it answered {found}, not shape ({rig.width},) or (H, {rig.width}) with H up to {MAX_ROWS}"
        if (made_for := Rig.of_width(width)) and made_for != rig:
            raise WrongRigError(f"{text}. {wrong_rig(made_for, rig).rstrip('.')}")
        raise BadAnswerError(text)
    if not np.isfinite(rows).all():
        raise BadAnswerError("it answered NaN or infinity")
    if not 0 <= probability <= 1:
        raise BadAnswerError(f"it answered the probability {probability:g}, not one from 0 to 1")
    source = None if action.source is None else text_of(action.source)[:80]
    rows = np.atleast_2d(rows)
    if spec.action_space == "end_effector":
        arms = zip(rig.arms, np.hsplit(rows, len(rig.arms)), split(origin.tolist()), strict=True)
        rows = np.hstack([_solved(*arm) for arm in arms])
    decision = action.decision if isinstance(action, Retrieved) else None
    absolute = rows + origin * (spec.action_space == "delta")
    return CheckedAnswer(absolute, probability, source, decision, unnamed)


def _filled(poses: object, spec: Spec, rig: Rig, origin: Floats) -> tuple[Floats, tuple[int, ...]]:
    """The rows of an answer by joint name, and the joints that it never names."""
    if spec.action_space == "end_effector":
        raise BadAnswerError("it answered a dict of joints, but its action space is `end_effector`")
    try:
        rows = np.array(rows_of(poses, rig.joints), dtype=np.float64)
    except InputError as error:
        raise BadAnswerError(f"it answered a dict that is not a pose. {str(error).rstrip('.')}") from None
    missing = np.isnan(rows)
    staying = origin * (spec.action_space == "absolute")
    return np.where(missing, staying, rows), tuple(np.flatnonzero(missing.all(axis=0)).tolist())


def _real_numbers(given: object, depth: int = 0) -> Floats:
    """Refuses what numpy would silently turn into a number that the policy did not mean."""
    if isinstance(given, Sequence) and not isinstance(given, str | bytes | bytearray | memoryview):
        if depth > 3 or len(given) > 10 * MAX_ROWS:
            raise ValueError("it is too large")
        if all(type(each) in (float, int) for each in given):
            return np.array(given, dtype=np.float64)
        if all(isinstance(each, bool | np.bool_) for each in given):
            raise TypeError("it holds only booleans")
        return np.array([_real_numbers(each, depth + 1) for each in given])
    array = np.asanyarray(given)
    if np.ma.is_masked(array):
        raise BadAnswerError("it answered masked values, which cannot be used as targets")
    if array.dtype == object and array.ndim:
        return _real_numbers(array.tolist(), depth + 1)
    # A boolean among numbers is a way to write 0 or 1.
    kinds = "fiub" if depth and not array.ndim else "fiu"
    is_number = array.dtype.kind in kinds or (array.dtype == object and isinstance(given, numbers.Number))
    if not is_number or isinstance(given, bytearray):
        raise TypeError(f"{type(given).__name__} holds no real numbers")
    return np.asarray(array, dtype=np.float64)


def _solved(arm: str, poses: Floats, state: Sequence[float]) -> Floats:
    """Each row's joints are those closest to the row before, so that the arm does not flip on the way."""
    rows = [list(state)]
    try:
        for pose in poses.tolist():
            rows.append(joints_after(rows[-1], pose))
    except UnreachableError as error:
        raise Decline(f"{arm} arm: {error}" if arm else str(error)) from None
    return np.array(rows[1:])


def text_of(value: object) -> str:
    """Like `str`, but it never raises, is valid UTF-8, and holds no URL's secrets."""
    try:
        text = str(value)[:_MAX_READ]
    except BaseException:
        return f"({type(value).__name__} has no readable text)"
    return without_secrets(text.encode(errors="backslashreplace").decode())


def describe_exception(error: BaseException) -> str:
    """One line on an exception from a user's code, with the place that raised it."""
    if isinstance(error, Error):
        return text_of(error)
    frames = traceback.extract_tb(error.__traceback__)
    frames = [frame for frame in frames if not frame.filename.startswith(_NOT_THEIRS)]  # type: ignore[assignment]
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return text_of(f"{type(error).__name__}{place}: {text_of(error)}")
