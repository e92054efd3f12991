"""SVT-AV1 gives itself and its caller SCHED_FIFO 99 if it may, which would starve the control loop."""

import ctypes
import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_CAPABILITY_VERSION_3, _CAP_SYS_NICE = 0x20080522, 23


@contextmanager
def without_realtime_rights() -> Iterator[None]:
    """Root has them from a capability, and anyone else from a limit."""
    if sys.platform != "linux":
        yield
        return
    libc, limits = ctypes.CDLL(None), resource.getrlimit(resource.RLIMIT_RTPRIO)
    header, held = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3), (ctypes.c_uint32 * 6)()
    libc.capget(header, held)
    # The first word is the effective set.
    libc.capset(header, type(held)(held[0] & ~(1 << _CAP_SYS_NICE), *held[1:]))
    resource.setrlimit(resource.RLIMIT_RTPRIO, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_RTPRIO, limits)
        libc.capset(header, held)
