"""From what `--policy` takes to a callable."""

import importlib
import importlib.util
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import cast

from so101d.core.errors import Error, InputError
from so101d.core.policy import Floats, Observation, Policy


def load_policy(spec: str | os.PathLike[str]) -> Policy:
    """The callable for anything that `--policy` takes. Raises `so101d.Error` when there is none."""
    text = os.fspath(spec)
    if text == "hold":
        return _hold
    if Path(text).is_file() and not text.endswith((".onnx", ".py")):
        fitted = importlib.import_module("so101d.policies.fitted")
        return cast(Policy, fitted.load_fitted(Path(text)))
    home, colon, name = text.rpartition(":")
    if colon and home and name.isidentifier():
        return _from_code(home, name)
    raise InputError(
        f"There is no policy at {text}. Give a fitted policy's path, file.py:name or module:name."
    )


def describe_exception(error: BaseException) -> str:
    """One line on an exception from a user's code, with the place that raised it."""
    if isinstance(error, Error):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    frames = [frame for frame in frames if not frame.filename.startswith("<frozen")]  # type: ignore[assignment]
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return f"{type(error).__name__}{place}: {error}"


def _hold(observation: Observation) -> Floats:
    return observation.state


def _from_code(home: str, name: str) -> Policy:
    try:
        module = _import_file(Path(home)) if home.endswith(".py") else _import_module(home)
        if not hasattr(module, name):
            raise InputError(f"it defines no `{name}`")
        policy = getattr(module, name)
        if isinstance(policy, type):
            policy = policy()
    except (Exception, SystemExit) as error:
        raise InputError(
            f"Cannot load {home}:{name}: {describe_exception(error)}. Check the name and mend the code."
        ) from error
    if not callable(policy):
        raise InputError(f"{home}:{name} is not callable. Name a function that takes an observation.")
    return cast(Policy, policy)


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError("there is no such file")
    # As for a script, the file can import its neighbours.
    sys.path.append(str(path.absolute().parent))
    spec = importlib.util.spec_from_file_location(f"so101d_policy_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import_module(name: str) -> ModuleType:
    sys.path.append(str(Path.cwd()))
    return importlib.import_module(name)
