"""The `#key=value&key=value` suffix that tells us what an outside policy does not say about itself."""

from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import unquote

import msgspec
from msgspec import Meta

from so101d.core.errors import InputError
from so101d.core.joints import Units
from so101d.core.policy import Spec
from so101d.core.validation import in_words
from so101d.policies.answers import ActionSteps, EnsembleCoefficient

Threads = Annotated[int, Meta(ge=1, le=256)]
Resize = Literal["pad", "stretch", "none"]
_CAMERA = "camera."
_PLAYBACK = ("action_steps", "temporal_ensemble")


class Facts(msgspec.Struct, frozen=True):
    """What a policy may state about itself, and a user may state for it."""

    units: Units | None = None
    rate_hz: Annotated[float, Meta(gt=0, le=1000)] | None = None
    action_space: Literal["absolute", "delta", "end_effector"] | None = None
    action_steps: ActionSteps | None = None
    temporal_ensemble: EnsembleCoefficient | None = None


class Options(Facts, frozen=True):
    """`cameras` maps the policy's name for a camera to the configuration's."""

    resize: Resize | None = None
    cameras: dict[str, str] = {}


AnyOptions = TypeVar("AnyOptions", bound=Options)


def parse_options(suffix: str, kind: type[AnyOptions]) -> AnyOptions:
    known = [name for name in kind.__struct_fields__ if name != "cameras"]
    values: dict[str, str] = {}
    cameras: dict[str, str] = {}
    for pair in filter(None, suffix.split("&")):
        key, equals, value = (unquote(part).strip() for part in pair.partition("="))
        if key.lower().startswith(_CAMERA) and equals:
            home, name = cameras, key[len(_CAMERA) :]
        elif key.lower() in known and equals:
            home, name = values, key.lower()
        else:
            # The value stays out of the message, since it may be a misplaced secret.
            raise InputError(
                f"`{key}` is not an option of this policy. After # give key=value pairs, joined by &. "
                f"The keys are {', '.join(known)} and {_CAMERA}NAME."
            )
        if name in home:
            raise InputError(f"The policy option `{key}` appears twice. Keep one.")
        # Names of cameras and of a server's keys keep their case.
        home[name] = value if home is cameras or name.endswith("_key") else value.lower()
    try:
        return msgspec.convert({**values, "cameras": cameras}, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(
            f"A policy option is wrong: {in_words(error, kind=kind)}. See docs/guides/outside-models.md."
        ) from None


def settle(name: str, stated: Facts, given: Facts, needs_units: bool = True) -> Spec:
    """Options fill in what the policy leaves open, and may contradict only how its chunks are played."""
    if any(getattr(given, key) is not None for key in _PLAYBACK):
        stated = msgspec.structs.replace(stated, **dict.fromkeys(_PLAYBACK))
    settled: dict[str, Any] = {}
    for key in Facts.__struct_fields__:
        own, option = getattr(stated, key), getattr(given, key)
        if None not in (own, option) and own != option:
            raise InputError(f"{name} has {key}={own}, not {option}. Leave out the option `{key}`.")
        settled[key] = option if own is None else own
    if needs_units and settled["units"] is None:
        raise InputError(
            f"{name} does not say what units it works in, and a wrong guess moves the arm by the wrong "
            f"amount. Add those of its training data: '{name}#units=degrees' or '{name}#units=percent'. "
            "LeRobot records in degrees from 0.4.4 and in percent up to 0.4.3."
        )
    return Spec(**{key: value for key, value in settled.items() if value is not None})
