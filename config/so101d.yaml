# An example. `so101d init` writes one for your rig, and docs/reference/configuration.md lists every key.
# Paths are relative to this file. The values that are commented out are the defaults.

rate_hz: 30
units: degrees # or percent. The gripper is 0..100 in both.

follower:
  port: /dev/ttyACM0 # Better, a name under /dev/serial/by-id/, which cannot swap with the leader's.
  calibration: ../calibration/follower.json # `so101d calibrate` writes it, and adds `rest_pose` here.

leader: # Only for teleoperation and recording.
  port: /dev/ttyACM1
  calibration: ../calibration/leader.json

cameras: # Any names. A policy must be given the ones that it was trained with.
  up: {source: /dev/video0, width: 640, height: 480}
  side: {source: /dev/video2, width: 640, height: 480}
  # docs/guides/cameras.md explains these two.
  # wrist: {source: /dev/video4, width: 480, height: 640, rotation: 90, exposure: 150, focus: 0}
  # phone: {source: "http://192.168.1.20:8080/video"}

# `so101d workspace` adds a section that keeps the hand off the table. See docs/guides/workspace.md.

#limits:
#  speed_deg_s: 300    # The fastest that a goal may move.
#  engage_deg_s: 60    # The same, while starting, resuming and parking.
#  lead_deg: 45        # How far a goal may be ahead of the joint.
#  wrist_roll_deg: 160 # Each way, for a wrist calibrated as a full turn.
#  warm_c: 55          # A servo this warm gets a warning.
#  hot_c: 65           # A servo this hot parks the arm.

#policy:
#  timeout_s: 5
#  start_timeout_s: 60
