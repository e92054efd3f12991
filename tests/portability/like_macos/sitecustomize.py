"""On PYTHONPATH, this takes away what only Linux has, and tells so101d and pyserial it is macOS.

The kernel is still Linux, so this finds unguarded names and broken fallbacks, and no more than that.
"""

import ctypes
import importlib
import os
import re
import sys
import types

LINUX_ONLY = {
    "os": r"sched_(?!yield|get_priority)|memfd_|MFD_|eventfd|pidfd_|timerfd_|pipe2|fdatasync|posix_fa|splice"
    r"|copy_file_range|[gs]etres[ug]id|\w+xattr|getrandom|SCHED_(BATCH|IDLE|RESET)|O_(DIRECT|PATH|TMPFILE|NOATIME)$",
    "fcntl": r"F_[GS]ETPIPE_SZ|F_(ADD_|GET_)?SEAL|F_NOTIFY|FICLONE",
    "mmap": r"MAP_(POPULATE|STACK|DENYWRITE)|MADV_(\w*HUGEPAGE|DO\w*(FORK|DUMP)|REMOVE)",
    "resource": r"prlimit|RUSAGE_THREAD|RLIMIT_(RTPRIO|RTTIME|NICE|MSGQUEUE|SIGPENDING)",
    "select": r"epoll|EPOLL",
    "signal": r"sigtimedwait|sigwaitinfo|pidfd_|SIG(RTMIN|RTMAX|PWR|POLL)",
    "socket": r"SO_(PEERCRED|PASSCRED|PRIORITY)|SOCK_(CLOEXEC|NONBLOCK)|SCM_CRED|MSG_MORE|AF_NETLINK"
    r"|TCP_(QUICKACK|CORK|KEEPIDLE|USER_TIMEOUT)",
    "termios": r"B(460800|5\d{5}|921600|\d{7})$|CBAUD|TC[GS]ETS|TIOC[GS]SERIAL",
    "time": r"CLOCK_(BOOTTIME|TAI)|pthread_getcpuclockid",
}


class System(types.ModuleType):
    @property
    def platform(self):
        asker = sys._getframe(1).f_globals.get("__package__") or ""
        return "darwin" if asker.split(".")[0] in ("so101d", "serial") else "linux"


def find_function(library, name, find=ctypes.CDLL.__getitem__):
    if name in ("prctl", "renameat2", "clock_nanosleep"):
        raise AttributeError(name)
    return find(library, name)


for module, pattern in LINUX_ONLY.items():
    names = vars(importlib.import_module(module))
    for name in list(filter(re.compile(pattern).match, names)):
        del names[name]
    if "__all__" in names:
        names["__all__"] = [name for name in names["__all__"] if name in names]
ctypes.CDLL.__getitem__ = find_function
uname = os.uname()
os.uname = lambda: os.uname_result((*uname[:2], "23.0.0", *uname[3:]))
sys.modules["sys"].__class__ = System
