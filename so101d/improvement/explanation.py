"""What `improve` prints."""

from collections.abc import Iterator

import numpy as np

from so101d.improvement.methods import BASELINE, LEARNERS, Improved, Improver
from so101d.kinds.retrieval import MERITS

_LISTED = 40


def report(improver: Improver, method: str, improved: Improved) -> Iterator[str]:
    evidence = improver.evidence
    yield f"Method: {method}, on {improved.basis}."
    preferred, avoided = _kept(improver) if method == BASELINE else _ranked(improver, improved)
    verbs = ("Keeps", "Leaves out") if method == BASELINE else ("Prefers", "Avoids")
    yield f"{verbs[0]} demonstrations: {_listed(preferred)}."
    yield f"{verbs[1]}: {_listed(avoided)}."
    if evidence.home and (absent := len(improver.policy.shown.firsts) - len(evidence.demonstrations)):
        fate = "left out" if method == BASELINE and improver.policy.recipe.kind == "vision" else "kept"
        yield f"Demonstrations that are not in {evidence.home}, and are {fate}: {absent}."
    if method not in LEARNERS and improver.policy.merits.any():
        yield "This method starts afresh: what the old policy had learned from `improve` is not kept."
    if evidence.unlabelled:
        yield f"Trials left out, as they have no outcome: {len(evidence.unlabelled)}."
    if evidence.foreign:
        yield f"Trials left out, as their policy had other demonstrations: {len(evidence.foreign)}."
    if improved.estimate:
        yield str(improved.estimate)
    elif method == BASELINE:
        yield "No estimate of its success: it was fitted anew, so no trial has tried its candidates."
    else:
        yield "No estimate of its success: that needs a dataset of the old policy's trials."


def _kept(improver: Improver) -> tuple[list[int], list[int]]:
    found = improver.evidence.demonstrations.values()
    return (
        [each.episode.index for each in found if each.outcome != "failure"],
        [each.episode.index for each in found if each.outcome == "failure"],
    )


def _ranked(improver: Improver, improved: Improved) -> tuple[list[int], list[int]]:
    """Those whose mean merit is clearly over the average, and under it, the clearest first."""
    shown, found = improver.policy.shown, improver.evidence.demonstrations
    merits = np.array(
        [each.mean() for each in np.split(improved.fitted.array(MERITS, None), shown.firsts[1:])]
    )
    merits -= merits.mean()
    as_fitted = dict(enumerate(shown.episode[shown.firsts].tolist()))
    numbers = {at: each.episode.index for at, each in found.items()} or as_fitted
    order, clear = sorted(numbers, key=lambda at: (-merits[at], at)), merits.std() / 2
    return (
        [numbers[at] for at in order if merits[at] > clear],
        [numbers[at] for at in order[::-1] if merits[at] < -clear],
    )


def _listed(numbers: list[int]) -> str:
    more = f" and {len(numbers) - _LISTED} more" if len(numbers) > _LISTED else ""
    return (", ".join(map(str, numbers[:_LISTED])) or "none") + more
