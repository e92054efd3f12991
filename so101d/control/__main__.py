import gc
import signal
from contextlib import closing

from so101d.control.loop import Loop
from so101d.core.messages import ControlLaunch
from so101d.ipc.child import read_launch
from so101d.ipc.realtime import take_privileges


def main() -> None:
    with closing(Loop(read_launch(ControlLaunch))) as loop:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: setattr(loop, "told_to_finish", True))
        gc.disable()
        gc.freeze()
        loop.main.send(take_privileges())
        loop.run()


main()
