from so101d.recording.assignment import RecorderLaunch, take_launch
from so101d.recording.recorder import Recorder

Recorder(take_launch(RecorderLaunch)).run()
