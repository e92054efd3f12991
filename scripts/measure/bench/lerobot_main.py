"""LeRobot's own commands, in its environment, for the two scenarios that they cannot run as they are."""

import sys
import time

job = sys.argv.pop(1)
if job == "record":
    from lerobot.cameras.opencv import OpenCVCamera
    from lerobot.scripts.lerobot_record import main

    # An emulated camera is a stream, whose size and rate cannot be set.
    OpenCVCamera._configure_capture_settings = lambda _: None
else:
    from lerobot.scripts.lerobot_teleoperate import main
    from lerobot.teleoperators.so_leader import SOLeader
    from slow_policy import chunk

    queue = []

    # As `select_action` does in a synchronous rollout: a new chunk whenever the last is used up.
    def next_action(leader):
        queue[:] = queue or chunk(time.monotonic())
        return dict(zip(leader.action_features, queue.pop(0), strict=True))

    SOLeader.get_action = next_action
main()
