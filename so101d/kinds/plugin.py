"""A kind that an installed package adds. docs/guides/plugins.md gives the contract, which is public."""

import json
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from so101d.core.errors import Error, InputError
from so101d.core.policy import Action, NamedTargets, Observation, Policy
from so101d.kinds.base import Episodes, FittedPolicy, Footage, Options, action_bounds
from so101d.kinds.policy_file import Array, Fitted

GROUP = "so101d.kinds"


@contextmanager
def _their_code(package: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except (Exception, SystemExit) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{error!r} at {frame.filename}:{frame.lineno}"
        raise InputError(f"The package {package} failed: {cause}. Update it, or fix it.") from error


def plugin_kind(name: str, wanted: str | None) -> type[FittedPolicy]:
    """A file names the package that is `wanted`, since another may use the same name for its kind."""
    found = {each.dist.name: each for each in entry_points(group=GROUP, name=name) if each.dist}
    if wanted and wanted not in found:
        raise InputError(f"This policy's kind, {name!r}, comes from the package {wanted}. Install {wanted}.")
    if not found:
        raise InputError(f"This policy is from a newer so101d (kind {name!r}). Update so101d.")
    if not wanted and len(found) > 1:
        raise InputError(f"The kind {name} is in the packages {' and '.join(found)}. Uninstall all but one.")
    package = wanted or next(iter(found))
    with _their_code(package):
        theirs = found[package].load()
        options = msgspec.convert(getattr(theirs, "OPTIONS", {}), dict[str, bool | int | float | str])

    class Plugin(FittedPolicy):
        __doc__ = f"From the package {package}."
        needs_footage = bool(getattr(theirs, "CAMERAS", False))
        serves_pairs = bool(getattr(theirs, "PAIRS", False))

        def __init__(self, fitted: Fitted) -> None:
            super().__init__(fitted)
            arrays = {key: it.values().copy() for key, it in fitted.own_arrays.items()}
            with _their_code(package):
                self._policy: Policy = theirs.load(json.loads(fitted.metadata) | arrays)
                if not callable(self._policy) or hasattr(self._policy, "spec"):
                    raise TypeError("`load` must return a callable with no `spec`, which the file gives")
            self.reset = getattr(self._policy, "reset", lambda rng: None)

        def __call__(self, observation: Observation) -> ArrayLike | NamedTargets | Action:
            return self._policy(observation)

        @classmethod
        def defaults(cls, fps: float, given: Options) -> Options:
            return options

        @classmethod
        def train(cls, draft: Fitted, episodes: Episodes, footage: Footage) -> Fitted:
            # Made first, since their code may change the episodes in place.
            draft = draft.with_arrays({"bounds": action_bounds(episodes)})
            plain = [vars(each) | {"images": footage.films(each)} for each in episodes]
            chosen = msgspec.structs.asdict(draft.recipe) | (draft.recipe.own or {})
            with _their_code(package):
                data = theirs.fit(plain, draft.rate_hz, {key: chosen[key] for key in options})
                arrays = {
                    key: Array.of(it, it.dtype.str) for key, it in data.items() if isinstance(it, np.ndarray)
                }
                rest = {key: it for key, it in data.items() if key not in arrays}
                fitted = replace(draft, package=package, own_arrays=arrays, metadata=json.dumps(rest))
                # No file is written that could not be opened.
                cls(fitted)
            return fitted

    return Plugin
