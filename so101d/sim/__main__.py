import signal
from pathlib import Path

from so101d.ipc.child import die_with_parent, read_launch
from so101d.sim.rig import Rig
from so101d.sim.serving import EmulatorLaunch

die_with_parent()
with Rig(Path(read_launch(EmulatorLaunch).folder)):
    signal.pause()
