from so101d.recording.messages import RecorderLaunch
from so101d.recording.recorder import Recorder
from so101d.recording.starting import take_launch

Recorder(take_launch(RecorderLaunch)).run()
