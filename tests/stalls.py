"""Tells a failure of the product from a failure of the machine.

Real servos do not stop with the host, but emulated ones do, and the daemon rightly takes that for a lost arm.
A test that fails after such a stall has measured nothing, so it is run again. No other failure is,
and never one of safety: a real host stalls too, and the arm must be safe when it does.
"""

import gc
import os
import socket
import threading
import time

import pytest

from so101d.ipc.realtime import take_priority
from so101d.sim.wire import PRIORITY

# The daemon's shortest patience with a servo.
TOLERATED_SECONDS = 0.1
# An assertion whose message begins with this is never run again: `assert step <= STEP, SAFETY`.
SAFETY = "A safety promise is broken"
_POLL_SECONDS = 0.02
_stalls = []


class HostStalledError(Exception):
    pass


class StallWatch:
    """A thread on each core, at the emulator's priority. One core of a virtual machine can stop alone."""

    def __init__(self):
        # A full collection of pytest's heap holds the GIL, and so silences the servos, for too long.
        gc.disable()
        self._closed = threading.Event()
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else [None]
        for core in cores:
            threading.Thread(target=self._watch, args=(core,), daemon=True).start()

    def close(self):
        self._closed.set()
        gc.enable()

    def _watch(self, core):
        if core is not None:
            os.sched_setaffinity(0, {core})
        take_priority(PRIORITY)
        due = time.monotonic() + _POLL_SECONDS
        while not self._closed.wait(_POLL_SECONDS):
            if (late := time.monotonic() - due) > TOLERATED_SECONDS:
                _stalls.append(late)
            due = time.monotonic() + _POLL_SECONDS


def pytest_sessionstart(session):
    """The plug-in for reruns writes twice to its socket for each test, and TCP would delay that by 40 ms."""
    if connection := getattr(getattr(session.config, "failures_db", None), "sock", None):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _blaming_stalls():
    try:
        return (yield)
    except Exception as error:
        if _stalls and not str(error).startswith(SAFETY):
            raise HostStalledError(f"after a stall of {max(_stalls):.2f} s: {error}") from error
        raise


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    _stalls.clear()
    return (yield from _blaming_stalls())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from _blaming_stalls())
