"""The `so101d dataset` commands that edit and join datasets."""

import math
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from so101d.cli.dataset_options import Edited, episodes_option, new_folder, option, own
from so101d.cli.options import TaskOption, dataset_to_read
from so101d.core.errors import InputError
from so101d.core.joints import Units
from so101d.core.text import counted, printable

if TYPE_CHECKING:
    from so101d.datasets.plan import Plan
    from so101d.datasets.reader import Dataset
    from so101d.datasets.units import Facts

app = typer.Typer()
_SCALES = ("degrees", "percent", "radians", "old_degrees", "counts")


def _scale(text: str) -> str:
    if (scale := re.sub("[- ]", "_", text.strip().lower())) not in _SCALES:
        raise typer.BadParameter(f"give one of {', '.join(_SCALES)}")
    return scale


Out = Annotated[Path, option("NEW", "The folder of the new dataset.", "--out", parser=new_folder)]
OptionalOut = Annotated[
    Path | None,
    option("NEW", "Write a new dataset, and leave this one as it is.", "--out", parser=new_folder),
]
CodecOption = Annotated[
    Literal["h264", "av1"] | None, option(None, "Re-encode any video that has another codec.")
]
Calibrations = Annotated[
    list[Path] | None,
    option("FILE", "The follower's calibration. For two arms: left, then right.", "--calibration"),
]
OldCalibrations = Annotated[
    list[Path] | None,
    option("FILE", "For old degrees: the calibration used for recording.", "--old-calibration"),
]
Approximate = Annotated[
    bool, typer.Option("--approximate", help="For old degrees: convert without calibrations.")
]
Gripper = Annotated[
    str | None, option("CLOSED:OPEN", "For radians: its angles when closed and open.", "--gripper")
]


def _facts(
    calibrations: list[Path] | None, old: list[Path] | None, gripper: str | None, approximate: bool
) -> "Facts":
    from so101d.datasets.units import Facts

    ends = None
    if gripper is not None:
        try:
            closed, opened = ends = tuple(map(float, gripper.split(":")))
        except ValueError:
            closed = opened = 0
        if not 0.01 < abs(opened - closed) < math.inf:
            raise InputError("--gripper takes two different numbers, as in --gripper -0.175:1.745.")
        ends = closed, opened
    return Facts(tuple(calibrations or ()), tuple(old or ()), ends, approximate)  # type: ignore[arg-type]


def _edit(
    dataset: str, out: Path | None, plan_for: "Callable[[Dataset], Plan]", given_up: list[str] | None = None
) -> "Plan":
    from so101d.datasets.editing import edit

    root = dataset_to_read(dataset) if out else own(dataset)
    inside = not out and Path.cwd().is_relative_to(root := root.resolve())
    plan = edit(root, out, plan_for, given_up or ())
    if plan.parts:
        print_written(out or (root if inside or not Path(dataset).exists() else Path(dataset)), plan)
    if inside and plan.parts:
        print(f"The folder was replaced, so enter it again: cd {root}", file=sys.stderr)
    return plan


def print_written(folder: Path, plan: "Plan") -> None:
    from so101d.datasets.editing import left_behind

    for source in plan.sources:
        name = printable(source.dataset.root)
        for line in () if source.dataset.root.resolve() == folder.resolve() else left_behind(source.dataset):
            print(line)
        if source.conversion:
            print(f"Converted {name} to {plan.units or 'radians'}.")
        if source.encoded:
            print(f"Encoded {printable(', '.join(sorted(source.encoded)))} of {name} again.")
    print(f"Wrote {printable(folder)}: {counted(len(plan.parts), 'episode')}, {counted(plan.rows, 'row')}.")


@app.command()
def drop(
    dataset: Edited,
    episodes: Annotated[list[str], episodes_option("The episodes to delete.")],
    out: OptionalOut = None,
) -> None:
    """Delete episodes permanently, and renumber the later ones.

    Example: so101d dataset drop data/pick --episodes 3,7-9
    """
    from so101d.datasets.drop import unchanged
    from so101d.datasets.ranges import as_text

    source = _edit(dataset, out, unchanged, given_up=episodes).sources[0]
    gone = {entry.index for entry in source.dataset.listing} - {entry.index for entry in source.entries}
    print(f"Dropped {as_text(gone) or 'what was not listed'}. The rest are numbered from 0.")


@app.command()
def trim(
    dataset: Edited,
    episodes: Annotated[list[str] | None, episodes_option("The episodes to trim. Default: all.")] = None,
    seconds: Annotated[
        str | None,
        option("FROM:TO", "Keep this time range. `2:` cuts the first 2 s, and `:-1` cuts the last second."),
    ] = None,
    rows: Annotated[str | None, option("FROM:TO", "Keep these rows. Row TO is not included.")] = None,
    margin: Annotated[float | None, option("S", "The idle time to keep at each end. Default: 0.2.")] = None,
    out: OptionalOut = None,
) -> None:
    """Cut the idle start and end off episodes, or keep a given range.

    Example: so101d dataset trim data/pick --out data/pick_trimmed
    """
    from so101d.datasets.ranges import as_text
    from so101d.datasets.trim import MARGIN_S, parse_span, trim_plan

    if sum(each is not None for each in (seconds, rows, margin)) > 1:
        raise InputError("Give only one of --seconds, --rows and --margin.")
    if margin is not None and not 0 <= margin <= 3600:
        raise InputError("--margin takes seconds, from 0 to 3600.")
    spans = [
        None if it is None else parse_span(it, name)
        for it, name in ((seconds, "--seconds"), (rows, "--rows"))
    ]

    def plan_for(opened: "Dataset") -> "Plan":
        plan, idle = trim_plan(
            opened, episodes or (), spans[0], spans[1], MARGIN_S if margin is None else margin
        )
        if idle:
            print(f"The arm never moves in these episodes, so they stay whole: {as_text(idle)}. Drop them.")
        if not out and all(part.is_whole for part in plan.parts):
            plan.parts = []
        return plan

    parts = _edit(dataset, out, plan_for).parts
    cut = [part.entry.length - len(part.rows) for part in parts if not part.is_whole]
    print(
        f"Cut {counted(sum(cut), 'row')} from {counted(len(cut), 'episode')}."
        if cut
        else "There is nothing to cut."
    )


@app.command()
def retask(
    dataset: Edited,
    task: TaskOption,
    episodes: Annotated[list[str] | None, episodes_option("The episodes to change. Default: all.")] = None,
    old: Annotated[str | None, option("TEXT", "Change only this sentence.", "--from")] = None,
    out: OptionalOut = None,
) -> None:
    """Change the task sentence of episodes.

    Example: so101d dataset retask data/pick --task "Pick up the red tape" --episodes 0-9
    """
    from so101d.datasets.ranges import as_text
    from so101d.datasets.retask import retask_plan

    parts = _edit(dataset, out, lambda opened: retask_plan(opened, episodes or (), task, old)).parts
    changed = as_text(number for number, part in enumerate(parts) if part.reworded)
    print(f'These episodes now have the task "{printable(task.strip())}": {changed}.')


@app.command()
def merge(
    datasets: Annotated[
        list[Path],
        typer.Argument(metavar="DATASET...", parser=dataset_to_read, help="Folders or Hub IDs, in order."),
    ],
    out: Out,
    episodes: Annotated[
        list[str] | None, episodes_option("The episodes to take, once per dataset. `:` means all.")
    ] = None,
    units: Annotated[
        list[str] | None,
        option(
            "UNITS",
            "The units of datasets that state none. Give it once, or once per dataset.",
            parser=_scale,
        ),
    ] = None,
    to: Annotated[
        Units | None, option(None, "The units of the result. Default: the first dataset's.")
    ] = None,
    codec: CodecOption = None,
    common: Annotated[
        bool, typer.Option("--common", help="Leave out cameras and values that not all datasets have.")
    ] = False,
    calibrations: Calibrations = None,
    old_calibrations: OldCalibrations = None,
    approximate: Approximate = False,
    gripper: Gripper = None,
) -> None:
    """Join datasets into a new one, across codecs, units and format versions.

    Example: so101d dataset merge data/monday data/tuesday --out data/pick
    """
    from so101d.datasets.editing import create
    from so101d.datasets.merge import merge_plan
    from so101d.datasets.reader import Dataset

    if len(datasets) < 2:
        raise InputError("Give two or more datasets. To change a single one, see `so101d dataset convert`.")
    facts = _facts(calibrations, old_calibrations, gripper, approximate)
    opened = [Dataset(root, show_progress=True) for root in datasets]
    given: Any = units or ()
    print_written(
        out,
        create(out, datasets, lambda: merge_plan(opened, episodes or (), given, to, facts, codec, common)),
    )


@app.command()
def convert(
    dataset: Edited,
    out: Out,
    episodes: Annotated[list[str] | None, episodes_option("The episodes to take. Default: all.")] = None,
    to: Annotated[
        Literal["degrees", "percent", "radians"] | None,
        option(None, "The new units. Default: degrees, but a dataset in percent stays in percent."),
    ] = None,
    units: Annotated[
        str | None,
        option(
            "UNITS",
            f"Its present units, if it states none: {', '.join(_SCALES)}.",
            "--units",
            "--from",
            parser=_scale,
        ),
    ] = None,
    calibrations: Calibrations = None,
    old_calibrations: OldCalibrations = None,
    approximate: Approximate = False,
    gripper: Gripper = None,
    rename: Annotated[
        list[str] | None, option("OLD=NEW", "Rename a camera.", "--rename-camera", "--rename")
    ] = None,
    drop_camera: Annotated[list[str] | None, option("NAME", "Leave a camera out.")] = None,
    resize: Annotated[list[str] | None, option("[NAME=]WxH", "Resize one camera, or all.")] = None,
    codec: CodecOption = None,
) -> None:
    """Write a dataset again in format v3.0, with other units or cameras if you ask.

    It also makes radians, phosphobot's datasets and LeRobot's old degrees usable, and asks for what it needs.

    Example: so101d dataset convert data/old --out data/new --rename-camera top=up --resize 320x240
    """
    from so101d.datasets.convert import CameraChanges, convert_plan

    renamed = dict(_fields(it, "--rename-camera", r"(.+?)\s*=\s*(.+)", "top=up") for it in rename or ())
    sized = (
        _fields(it, "--resize", r"(?:(.+?)\s*=\s*)?(\d{1,5})\s*[xX*]\s*(\d{1,5})", "320x240 or up=320x240")
        for it in resize or ()
    )
    changes = CameraChanges(
        renamed, drop_camera or (), {name: (int(w), int(h)) for name, w, h in sized}, codec
    )
    facts = _facts(calibrations, old_calibrations, gripper, approximate)
    given: Any = units
    _edit(dataset, out, lambda opened: convert_plan(opened, episodes or (), given, to, facts, changes))


def _fields(text: str, option: str, pattern: str, example: str) -> Any:
    if not (match := re.fullmatch(pattern, text.strip())):
        raise InputError(f"{option} does not take `{printable(text)}`. Give it as in {example}.")
    return match.groups()


@app.command()
def corrections(
    trials: Annotated[
        str, typer.Argument(metavar="TRIALS", help="What `run --record` wrote: a folder or Hub ID.")
    ],
    out: Out,
    episodes: Annotated[list[str] | None, episodes_option("The trials to look in. Default: all.")] = None,
) -> None:
    """Write each take-over in a policy's trials as an episode of a new dataset, to train on.

    Example: so101d dataset corrections data/trials --out data/corrections
    """
    from so101d.improvement.corrections import corrections_plan

    plan = _edit(trials, out, lambda opened: corrections_plan(opened, episodes or ()))
    for number, part in enumerate(plan.parts):
        print(f"Episode {number}: trial {part.entry.index}, rows {part.rows[0]}-{part.rows[-1]}")
