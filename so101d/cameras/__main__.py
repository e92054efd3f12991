from so101d.cameras.streamer import Streamer
from so101d.core.launch import CameraLaunch
from so101d.ipc.child import die_with_parent, read_launch

die_with_parent()
Streamer(read_launch(CameraLaunch)).run()
