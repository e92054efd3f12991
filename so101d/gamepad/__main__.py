import time

from so101d.core.jog_input import PadLaunch
from so101d.gamepad.pad import Pad
from so101d.ipc.channel import Channel
from so101d.ipc.child import die_with_parent, read_launch

_POLL_SECONDS = 1 / 60

die_with_parent()
main: Channel[None] = Channel(read_launch(PadLaunch).main, None)
pad = Pad()
while True:
    main.send(pad.read(time.monotonic()))
    time.sleep(_POLL_SECONDS)
