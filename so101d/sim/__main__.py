import signal
from pathlib import Path

from so101d.ipc.child import die_with_parent, read_launch
from so101d.sim.emulator import EmulatorLaunch
from so101d.sim.rig import Rig

die_with_parent()
launch = read_launch(EmulatorLaunch)
with Rig(Path(launch.folder), physics=launch.physics):
    signal.pause()
