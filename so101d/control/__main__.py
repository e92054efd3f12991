import gc
import signal
from contextlib import closing

from so101d.control.loop import Loop
from so101d.core.messages import ControlLaunch, Privileges
from so101d.ipc.child import read_launch
from so101d.ipc.realtime import CONTROL_PRIORITY, lock_memory, take_priority


def main() -> None:
    with closing(Loop(read_launch(ControlLaunch))) as loop:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: setattr(loop, "told_to_finish", True))
        gc.disable()
        gc.freeze()
        loop.main.send(Privileges(take_priority(CONTROL_PRIORITY), lock_memory()))
        loop.run()


main()
