"""How the recorder and the saver begin."""

import signal

from so101d.ipc.child import Launch, die_with_parent, read_launch


def take_launch(kind: type[Launch]) -> Launch:
    die_with_parent()
    # A service manager may signal every process at once, and these still have an episode to keep.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    return read_launch(kind)
