"""Labelling, trimming and dropping. The version is checked again once the dataset is locked."""

from so101d.core.errors import InputError
from so101d.datasets import labels
from so101d.datasets.drop import unchanged
from so101d.datasets.editing import edit, writing
from so101d.datasets.plan import Plan
from so101d.datasets.reader import Dataset
from so101d.datasets.transaction import locked
from so101d.datasets.trim import trim_plan
from so101d.web.episodes import access, jobs


def apply(place: jobs.Place, dataset: Dataset, job: jobs.Edit) -> None:
    root, entry = dataset.root, dataset.entry(job.episode)
    if reason := access.refusals(place, dataset).get(type(job).__name__.lower()):
        raise access.ForbiddenError(reason)
    if isinstance(job, jobs.Label):
        with locked(root), writing(root):
            access.require_version(root, job.version)
            labels.write_outcomes(root, {job.episode: None if job.outcome == "none" else job.outcome})
        return
    if isinstance(job, jobs.Trim) and not job.start < job.stop <= entry.length:
        raise InputError(f"`start` must be below `stop`, and `stop` at most {entry.length}.")

    def plan_for(opened: Dataset) -> Plan:
        access.require_version(root, job.version)
        if isinstance(job, jobs.Trim):
            return trim_plan(opened, [str(job.episode)], None, (job.start, job.stop), 0)[0]
        return unchanged(opened)

    edit(root, None, plan_for, [str(job.episode)] if isinstance(job, jobs.Drop) else ())
