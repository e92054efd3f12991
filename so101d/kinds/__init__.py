"""The kinds of `so101d fit`. Each folder here names its own in `KINDS`, and installed packages add more."""

import importlib
import pkgutil
from collections.abc import Iterator
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from so101d.core.errors import InputError
from so101d.core.joints import Units
from so101d.core.rig import ONE_ARM, TWO_ARMS, Rig
from so101d.core.text import printable, sentence_key
from so101d.core.validation import in_words
from so101d.kinds.base import (
    NO_FOOTAGE,
    Episodes,
    FittedPolicy,
    Footage,
    by_task,
    fingerprint,
    start_pose,
    without_idle,
)
from so101d.kinds.plugin import GROUP, plugin_kind
from so101d.kinds.policy_file import SHARED_OPTIONS, Fitted, Recipe, read_fitted, write_fitted
from so101d.kinds.task_chooser import TaskChooser


def built_in(first: str = "") -> Iterator[tuple[str, type[FittedPolicy]]]:
    """Each folder is imported when its turn comes, so that one kind can run without another's libraries."""
    folders = [module.name for module in pkgutil.iter_modules(__path__) if module.ispkg]
    for folder in sorted(folders, key=lambda folder: folder != first):
        yield from importlib.import_module(f"{__name__}.{folder}").KINDS.items()


def kind_named(name: str, package: str | None = None) -> type[FittedPolicy]:
    ours = () if package else built_in(first=name)
    return next((kind for key, kind in ours if key == name), None) or plugin_kind(name, package)


def kind_names() -> dict[str, str]:
    """By their lower case. No package is imported, so a broken one spoils no other kind."""
    return {name.lower(): name for name in sorted({*dict(built_in()), *entry_points(group=GROUP).names})}


def described(name: str) -> str:
    try:
        kind = kind_named(name)
    except InputError as error:
        return str(error)
    options = [f"{option.replace('_', '-')}={value}" for option, value in kind.defaults(30, {}).items()]
    return f"{kind.__doc__} {', '.join(options + ['takeovers'] * kind.takes_takeovers)}"


def recipe_for(kind: str, fps: float, /, **options: Any) -> Recipe:
    """The kind's defaults with the options that are not None. One that would have no effect is refused."""
    given = {option: value for option, value in options.items() if value is not None}
    values = dict(kind_named(kind).defaults(fps, given))
    for option, value in (values | given).items():
        flag = f"--{option.replace('_', '-')}" if option in SHARED_OPTIONS else f"--option {option}"
        if option not in values:
            raise InputError(f"--kind {kind} takes no {flag}. Leave it out: see `so101d fit --help`.")
        try:
            wanted = Recipe.__annotations__[option] if option in SHARED_OPTIONS else type(values[option])
            values[option] = msgspec.convert(value, wanted, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"{in_words(error, flag, wanted)}.") from None
    own = {option: values.pop(option) for option in list(values) if option not in SHARED_OPTIONS}
    return Recipe(kind, **values, own=own or msgspec.UNSET)


def check_rig(kind: str, rig: Rig) -> None:
    if rig != ONE_ARM and not kind_named(kind).serves_pairs:
        raise InputError(f"--kind {kind} does not support a pair of arms. Use --kind nearest or mlp.")


def fit(
    episodes: Episodes,
    units: Units | None,
    fps: float,
    recipe: Recipe,
    footage: Footage | None = None,
    corrections: Episodes | tuple[()] = (),
    keep_task: bool = False,
) -> Fitted:
    """`corrections` are episodes that begin midway, so none of them gives the start pose.

    With `keep_task`, even a policy of one task refuses any other sentence.
    """
    kind, pair = kind_named(recipe.kind), any(each.states.shape[1] == TWO_ARMS.width for each in episodes)
    check_rig(recipe.kind, TWO_ARMS if pair else ONE_ARM)
    if not (whole := without_idle(episodes, fps, recipe.keep_idle)):
        raise InputError("The arm never moves in these episodes. Give demonstrations in which it does.")
    every, footage = [*episodes, *corrections], footage or NO_FOOTAGE
    draft = Fitted(
        recipe,
        units,
        fps,
        start_pose(whole),
        {},
        (*map(fingerprint, every),),
        footage.cameras,
        arms=2 if pair else 1,
    )
    tasks = by_task(episodes)
    if not (kind.by_task and (keep_task or len(tasks) > 1)):
        return kind.train(draft, every, footage)
    parts = {}
    for task, own in tasks.items():
        added = [each for each in corrections if sentence_key(each.task) == sentence_key(task)]
        try:
            parts[task] = fit(own, units, fps, recipe, footage, added)
        except InputError as error:
            raise InputError(
                f'For the task "{printable(task)}": {error} If all are one task, add --ignore-tasks.'
            ) from None
    return replace(draft, tasks=parts)


def episodes_used(fitted: Fitted, episodes: Episodes) -> set[int]:
    """The numbers of those that it kept."""
    if fitted.tasks:
        tasks = by_task(episodes)
        return set().union(*(episodes_used(part, tasks[task]) for task, part in fitted.tasks.items()))
    if "episodes" in fitted.arrays:
        return {each.index for each in episodes} & set(map(int, fitted.arrays["episodes"].values()[:, 0]))
    return {each.index for each in without_idle(episodes, fitted.rate_hz, fitted.recipe.keep_idle)}


def fit_to_file(
    path: Path, episodes: Episodes, units: Units, fps: float, recipe: Recipe | None = None
) -> None:
    write_fitted(path, fit(episodes, units, fps, recipe or recipe_for("nearest", fps)))


def load_fitted(path: Path) -> FittedPolicy:
    try:
        return policy_of(read_fitted(path))
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}. Copy or fit it again.") from None


def policy_of(fitted: Fitted, as_baseline: bool = False) -> FittedPolicy:
    if fitted.tasks:
        return TaskChooser(
            fitted, {task: policy_of(part, as_baseline) for task, part in fitted.tasks.items()}
        )
    kind = kind_named(fitted.recipe.kind, fitted.package)
    return kind.as_baseline(fitted) if as_baseline else kind(fitted)
