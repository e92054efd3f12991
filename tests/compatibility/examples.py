"""What cannot be listed from outside is tried instead. Before pinning a release, add what is new in it."""

LEAST_CONFIGURATION = {"follower": {"port": "follower", "calibration": "follower.json"}}
_LEADER = {"port": "leader", "calibration": "leader.json"}
# Each is tried alone, on top of the least configuration.
CONFIGURATIONS = [
    {},
    {"rate_hz": 60},
    *({"units": each} for each in ("degrees", "percent")),
    {"follower": LEAST_CONFIGURATION["follower"] | {"rest_pose": [0, -90, 90, 60, 0, 5]}},
    {"leader": _LEADER},
    *(
        {"cameras": {"up": {"source": "up.mjpeg"} | keys}}
        for keys in ({}, {"source": 0}, {"width": 64, "height": 48}, {"fps": 15}, {"reference": "up.ppm"})
    ),
    *(
        {section: {key: value}}
        for section, keys in {
            "limits": {
                "speed_deg_s": 100,
                "engage_deg_s": 30,
                "lead_deg": 40,
                "wrist_roll_deg": 150,
                "warm_c": 50,
                "hot_c": 60,
            },
            "workspace": {"floor_mm": 0, "offsets_deg": [1, 2, 3], "box": {"x_mm": [100, 400]}},
            "policy": {"timeout_s": 2, "start_timeout_s": 20},
            "tick_log": {"enabled": True, "folder": "log", "max_mb": 16},
            "web": {
                "address": "127.0.0.1:8101",
                "token_file": "token",
                "hosts": ["arm.local"],
                "policies": {"still": "hold"},
                "policy_folder": "policies",
                "datasets": {"data": "data"},
            },
        }.items()
        for key, value in keys.items()
    ),
]

_SHARED_OPTIONS = [
    *(f"units={each}" for each in ("degrees", "percent")),
    *(f"action_space={each}" for each in ("absolute", "delta", "end_effector")),
    *(f"resize={each}" for each in ("pad", "stretch", "none")),
    "rate_hz=30",
    "camera.top=up",
]
POLICY_OPTIONS = {
    "onnx": [*_SHARED_OPTIONS, "threads=1", "device=cpu"],
    "checkpoint": [*_SHARED_OPTIONS, "threads=1", "device=cpu"],
    "remote": [
        *_SHARED_OPTIONS,
        *(f"{each}_key=name" for each in ("state", "gripper", "task", "action")),
        "image_size=64x48",
        "channels_first=true",
        "timeout_s=3",
        "start_timeout_s=20",
        "max_reply_mib=2",
    ],
}

_ARM_FAULTS = ("unplug", "plug", "lose 0.05", "corrupt 0.05", "late 0.05", "cut 3", "mend", "volts 12")
_JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
FAULT_LINES = [
    *(f"{arm} {fault}" for arm in ("follower", "leader") for fault in _ARM_FAULTS),
    *(f"{joint} {fault}" for joint in _JOINTS for fault in ("block", "free", "brownout", "trip", "heat 30")),
    *(f"{camera} {fault}" for camera in ("up", "side") for fault in ("unplug", "stall", "plug")),
]

_WORDS = "hold stop resume clear teleop takeover handback next redo success failure end park release"
_RECORDING = {"episodes": 1, "episode_seconds": 9, "reset_seconds": 1, "codec": "h264", "units": "degrees"}
HTTP_COMMANDS = [
    ("policy", {"name": "still"}),
    ("policy", {"name": "still", "task": "Stay", "seed": 1}),
    ("replay", {"dataset": "data/stored", "episode": 0}),
    ("replay", {"dataset": "data/stored", "episode": 0, "units": "degrees"}),
    ("record", {"dataset": "data/new", "task": "Stay"}),
    ("record", {"dataset": "data/new", "task": "Stay"} | _RECORDING),
    ("script", {}),
    ("jog", {}),
    *((word, {}) for word in _WORDS.split()),
    ("move_to", {"pose": {"gripper": 10}, "seconds": 1}),
    ("move_tip", {"x": 250, "y": 0, "z": 50, "pitch": 90, "roll": 0, "gripper": 10, "seconds": 3}),
    ("send", {"targets": [0, 0, 0, 0, 0, 0]}),
]
