"""What `dataset check` finds, and how many signs of one cause become one finding."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from so101d.core.text import counted, printable
from so101d.datasets.file_io import COPY_AGAIN, LFS_PULL, FileError
from so101d.datasets.ranges import as_text

RESTORE_OR_DROP = "Restore the file from a copy, or remove the episode with `so101d dataset drop`."
# Up to so many faults of one kind are taken for separate accidents.
_SEPARATE = 3


@dataclass(frozen=True)
class Defect:
    """An error stops LeRobot or pairs the wrong data; a warning is about the data's quality.

    `episode` is the first of the `episodes` that it affects. Defects with the same `cause` are of one kind.
    """

    severity: Literal["error", "warning"]
    episode: int | None
    problem: str
    remedy: str
    cause: str = ""
    episodes: tuple[int, ...] = ()

    def __str__(self) -> str:
        noun = "episodes" if len(self.episodes) > 1 else "episode"
        where = f"{noun} {as_text(self.episodes)[:200]}: " if self.episodes else ""
        return printable(f"{self.severity}: {where}{self.problem}. {self.remedy}")


def unreadable(error: FileError, episode: int | None = None, part: str = "") -> Defect:
    """`part` is the camera, or other kind of file, that it belongs to."""
    problem = f"{error.file} {error.problem}"
    if error.cause == "lfs":
        return Defect("error", episode, problem, LFS_PULL, "lfs")
    remedy = RESTORE_OR_DROP if episode is not None and error.cause != "permission" else error.remedy
    return Defect("error", episode, problem, remedy, f"{error.cause} {part or error.file}")


def missing_part(root: Path, file: Path) -> Path:
    """The outermost folder that is missing with the file, or else the file."""
    folders = [root / folder for folder in reversed(file.relative_to(root).parents)]
    return next((folder for folder in folders if not folder.is_dir()), file)


def merged(defects: Iterable[Defect], episodes: int) -> Iterator[Defect]:
    """`episodes` is how many the dataset has."""
    kinds: dict[str, dict[str, list[Defect]]] = {}
    for defect in defects:
        kinds.setdefault(defect.cause or defect.problem, {}).setdefault(defect.problem, []).append(defect)
    for cause, by_problem in kinds.items():
        every = [defect for group in by_problem.values() for defect in group]
        everywhere = 1 < episodes <= len({defect.episode for defect in every} - {None})
        together = everywhere or cause == "lfs" or len(by_problem) > _SEPARATE
        for group in [every] if together else by_problem.values():
            yield _as_one(group, everywhere)


def _as_one(group: list[Defect], everywhere: bool) -> Defect:
    first, others = group[0], len({defect.problem for defect in group}) - 1
    affected = tuple(sorted({defect.episode for defect in group if defect.episode is not None}))
    problem = first.problem + (f" (and {counted(others, 'more case')} like it)" if others else "")
    # Dropping is no remedy for what every episode has.
    remedy = COPY_AGAIN if everywhere and first.remedy == RESTORE_OR_DROP else first.remedy
    return replace(
        first, episode=min(affected, default=None), problem=problem, remedy=remedy, episodes=affected
    )
