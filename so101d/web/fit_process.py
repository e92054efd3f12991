"""The process of one fit for the dashboard. It does what `so101d fit` does with no options."""

import os
import sys
import time
from pathlib import Path

from so101d import kinds
from so101d.core.errors import Error
from so101d.datasets.reader import Dataset
from so101d.files import progress
from so101d.ipc.channel import Channel
from so101d.ipc.child import die_with_parent, read_launch
from so101d.kinds.fit_job import FitJob
from so101d.kinds.policy_file import write_fitted
from so101d.web.fits import FitLaunch, FitNews

_MAX_LINES, _MAX_LINE = 40, 600


def _fit(launch: FitLaunch) -> list[str]:
    dataset, out = Dataset(Path(launch.dataset), show_progress=True), Path(launch.out)
    recipe = kinds.recipe_for(launch.wish.kind, dataset.fps)
    job = FitJob(dataset, recipe, launch.wish.units, ":", keep_failures=False, ignore_tasks=False)
    job.add_cameras([])
    write_fitted(out, fitted := job.fit())
    return [*job.report(fitted, out), *job.remarks]


def main() -> None:
    die_with_parent()
    launch = read_launch(FitLaunch)
    web: Channel[None] = Channel(launch.web, None)
    if sys.platform == "linux":
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    os.nice(19)

    def tell(label: str, done: int, total: int | None) -> None:
        between = done == total
        web.send(
            FitNews(
                stage="Fitting" if between else label, share=done / total if total and not between else None
            )
        )

    progress.listener.set(tell)
    try:
        news = FitNews("done", "Done", 1, tuple(line[:_MAX_LINE] for line in _fit(launch)[:_MAX_LINES]))
    except Error as error:
        news = FitNews("failed", "Failed", lines=(str(error)[: _MAX_LINES * _MAX_LINE],))
    while not web.send(news):
        time.sleep(0.1)


if __name__ == "__main__":
    main()
