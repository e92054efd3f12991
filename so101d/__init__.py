"""A real-time control daemon for the SO-101 robot arm.

The Python API is what `__all__` lists. Every submodule is private and may change.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from so101d.client import Client
    from so101d.connection import connect
    from so101d.core.errors import Error
    from so101d.core.kinematics import end_effector
    from so101d.core.policy import Action, Decline, Observation, Spec
    from so101d.policies.loader import load_policy

__all__ = [
    "Action",
    "Client",
    "Decline",
    "Error",
    "Observation",
    "Spec",
    "connect",
    "end_effector",
    "load_policy",
]

_HOMES = {
    "Client": "client",
    "connect": "connection",
    "Error": "core.errors",
    "end_effector": "core.kinematics",
    "load_policy": "policies.loader",
}


def __getattr__(name: str) -> object:
    # Imported on first use, so that the control process never loads numpy.
    if name not in __all__:
        raise AttributeError(f"module 'so101d' has no attribute {name!r}")
    return getattr(importlib.import_module(f"so101d.{_HOMES.get(name, 'core.policy')}"), name)
