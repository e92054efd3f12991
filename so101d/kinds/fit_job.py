"""`so101d fit`: from a dataset and the user's choices to a policy, and what is said of it."""

from collections.abc import Iterator
from pathlib import Path

from so101d import kinds
from so101d.core.errors import InputError
from so101d.core.joints import Units
from so101d.core.text import counted, listed, printable
from so101d.datasets.ranges import as_text
from so101d.datasets.reader import Dataset, Episode
from so101d.kinds.base import NO_FOOTAGE, FittedPolicy, by_task, without_tasks
from so101d.kinds.fit_inputs import as_demonstrations, choose_episodes, dataset_footage, read_takeovers
from so101d.kinds.policy_file import Fitted, Recipe


class FitJob:
    """`remarks` are what the user should hear before the work begins."""

    def __init__(
        self,
        dataset: Dataset,
        recipe: Recipe,
        units: Units | None,
        episodes: str,
        keep_failures: bool,
        ignore_tasks: bool,
    ) -> None:
        self._dataset, self._recipe, self._kind = dataset, recipe, kinds.kind_named(recipe.kind)
        self._episodes, self._failures = choose_episodes(dataset, episodes, keep_failures)
        kinds.check_rig(recipe.kind, dataset.joints.rig)
        self._units = dataset.units(units)
        self._several_tasks = not ignore_tasks and len(by_task(dataset.sound_episodes)) > 1
        self._episodes = without_tasks(self._episodes) if ignore_tasks else self._episodes
        self._corrections: list[Episode] = []
        self._footage = NO_FOOTAGE
        self.remarks = list(dataset.remarks())
        if not self._kind.by_task and (count := len(by_task(self._episodes))) > 1:
            self.remarks.append(
                f"These episodes show {count} tasks, and {recipe.kind} does not read the task sentence. "
                "To learn one of them, choose its episodes with --episodes."
            )

    def add_takeovers(self, roots: list[Path]) -> None:
        fps, unused = self._dataset.fps, max(entry.index for entry in self._dataset.entries) + 1
        if taken := [each for root in roots for each in read_takeovers(root, self._units, fps)]:
            self._corrections = as_demonstrations(taken, self._episodes, fps, unused)
        for takeover, correction in zip(taken, self._corrections, strict=True):
            self.remarks.append(f"Demonstration {correction.index} is the take-over in {takeover.place}.")

    def add_cameras(self, typed: list[str]) -> None:
        if not self._kind.needs_footage:
            return
        cameras = self._dataset.cameras
        names = [name.strip() for text in typed for name in ([text] if text in cameras else text.split(","))]
        self._footage = dataset_footage(self._dataset, names, self._episodes[0].index)
        for name, camera in cameras.items():
            if camera.depth and not names:
                self.remarks.append(f"Left out the camera {printable(name)}, which holds depth.")
            elif camera.alias != name and camera.alias in self._footage.cameras:
                self.remarks.append(
                    f"In the configuration, call the camera `{printable(name)}` {camera.alias}."
                )

    def fit(self) -> Fitted:
        given = (self._episodes, self._units, self._dataset.fps, self._recipe, self._footage)
        try:
            return kinds.fit(*given, self._corrections, keep_task=self._several_tasks)
        except InputError as error:
            if self._failures:
                error.args = (
                    f"{error} Episodes marked as failures were left out: {as_text(self._failures)}.",
                )
            raise

    def report(self, fitted: Fitted, out: Path) -> Iterator[str]:
        used = kinds.episodes_used(fitted, self._episodes)
        pair = " for two arms" * (fitted.arms > 1)
        added = f" Take-overs: {len(self._corrections)}." if self._corrections else ""
        yield (
            f"Wrote {out}: {self._recipe.kind}{pair} in {self._units} at {fitted.rate_hz:g} Hz. "
            f"Episodes used: {len(used)}.{added}"
        )
        if self._failures:
            yield (
                f"Left out {counted(len(self._failures), 'episode')} marked as a failure: "
                f"{as_text(self._failures)}. To use failures, add --keep-failures."
            )
        # A kind with a report of its own gives its reason for each episode there.
        reports = self._kind.report is not FittedPolicy.report
        if not reports and (unusable := {each.index for each in self._episodes} - used):
            cause = "that it could not use" if self._kind.needs_footage else "in which nothing moves"
            yield f"Left out {counted(len(unusable), 'episode')} {cause}: {as_text(unusable)}."
        tasks = by_task(self._episodes)
        if fitted.tasks:
            yield "Choose with --task: " + listed((f'"{task}"' for task in fitted.tasks), 50) + "."
        if not reports:
            return
        if not fitted.tasks:
            yield from kinds.policy_of(fitted).report(self._episodes, self._footage, out)
        for number, (task, part) in enumerate(fitted.tasks.items()):
            yield f'Task "{printable(task)}":'
            yield from kinds.policy_of(part).report(tasks[task], self._footage, Path(f"{out}-{number}"))
