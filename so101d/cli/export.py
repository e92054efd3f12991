"""`so101d export`."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from so101d.cli.options import JsonOption, dataset_to_read
from so101d.core.errors import InputError, needing_extra

if TYPE_CHECKING:
    from so101d.export.exporter import Report

app = typer.Typer()


@app.command()
def export(
    checkpoint: Annotated[
        str,
        typer.Argument(
            metavar="CHECKPOINT", help="A LeRobot ACT checkpoint, with the options after # that `run` takes."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .onnx file to write.")],
    int8: Annotated[
        Path | None,
        typer.Option(
            "--int8",
            metavar="DATASET",
            parser=dataset_to_read,
            help="Quantise on this dataset's frames, and report the error.",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Turn a checkpoint into one ONNX file, which runs faster and without torch.

    The file is checked against the checkpoint, and is not kept if it differs.

    Example: so101d export 'outputs/train/act#units=degrees&rate_hz=30' --out act.onnx
    """
    from so101d.files.hub import ids_in_errors, local_policy

    folder, suffix = _split(local_policy(checkpoint.strip()))
    with ids_in_errors(), needing_extra("export", "Exporting takes Python 3.12 and"):
        from so101d.export import exporter

        report = exporter.export(folder, suffix, out, int8)
    if as_json:
        figures = {"float32": asdict(report.float32), "int8": report.int8 and asdict(report.int8)}
        print(json.dumps({"file": str(out), "bytes": out.stat().st_size} | figures, indent=2))
    else:
        print(*_lines(report, out), sep="\n")


def _split(text: str) -> tuple[Path, str]:
    """A path may hold a # too."""
    from so101d.core.addresses import shown_spec

    place, _, suffix = text.rpartition("#")
    for folder, options in ((text, ""), (place, suffix)):
        with suppress(OSError, RuntimeError):
            if folder and (path := Path(folder).expanduser()).is_dir():
                return path, options
    raise InputError(
        f"There is no checkpoint at `{shown_spec(place or text)}`. "
        "Give the output folder of LeRobot's training, or a Hub ID."
    )


def _lines(report: "Report", out: Path) -> Iterator[str]:
    from so101d.datasets.ranges import as_text

    spec, int8 = report.spec, report.int8
    facts = [
        f"{out.stat().st_size / 1e6:.1f} MB in {'int8' if int8 else 'float32'}",
        f"{len(spec.joints)} joints in {spec.units}",
        f"{spec.rate_hz:g} Hz" if spec.rate_hz else "rate unknown",
        f"action_steps={spec.action_steps}"
        if spec.temporal_ensemble is None
        else f"temporal_ensemble={spec.temporal_ensemble:g}",
    ]
    yield f"Wrote {out}: {', '.join(facts)}. Cameras: {', '.join(spec.cameras or ())}."
    yield f"In float32 it is within {report.float32.largest_deg:.2g}° of the checkpoint."
    if not int8:
        return
    found = int8.difference
    yield f"Calibrated int8 on episodes {as_text(int8.calibration_episodes)}."
    yield f"On {int8.held_out_frames} frames of the held-out episodes {as_text(int8.held_out_episodes)}:"
    yield (
        f"  int8 differs from float32 by {found.mean_deg:.2f}° on average, {found.p99_deg:.2f}° at the "
        f"99th percentile and {found.largest_deg:.2f}° at most"
    )
    yield (
        f"  its gripper differs by {found.gripper_mean_percent:.2f}% on average and "
        f"{found.gripper_largest_percent:.2f}% at most"
    )
    yield (
        f"  the mean error against the demonstrations is {int8.float32_error.mean_deg:.2f}° in float32 and "
        f"{int8.int8_error.mean_deg:.2f}° in int8"
    )
