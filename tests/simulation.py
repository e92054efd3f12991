"""Importing this skips a module's tests where the simulation cannot run, or fails them in CI."""

import os

import pytest

from so101d.core.errors import InputError

try:
    from so101d.sim.physics.world import Cameras

    Cameras().close()
except InputError as error:
    if os.environ.get("CI") == "true":
        raise
    pytest.skip(str(error), allow_module_level=True)

from so101d.rollout.simulation import Simulation, wilson_interval
from so101d.sim.physics.world import Judge, World

__all__ = ["Cameras", "Judge", "Simulation", "World", "wilson_interval"]
