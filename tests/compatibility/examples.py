"""What cannot be listed from outside is tried instead. Before pinning a release, add what is new in it."""

LEAST_CONFIGURATION = {"follower": {"port": "follower", "calibration": "follower.json"}}
_LEADER = {"port": "leader", "calibration": "leader.json"}
_CAMERA_KEYS = [
    *({"source": each} for each in (0, "http://camera/video", "https://camera/video", "rtsp://camera/video")),
    *({"rotation": each} for each in (-90, 0, 90, 180, 270)),
    {"exposure": 150, "white_balance": 4500, "focus": 0},
]
_TABLE = {"floor_mm": 0, "offsets_deg": [1, 2, 3]}
# Each is tried alone, on top of the least configuration.
CONFIGURATIONS = [
    {},
    {"rate_hz": 60},
    *({"units": each} for each in ("degrees", "percent")),
    {"follower": LEAST_CONFIGURATION["follower"] | {"rest_pose": [0, -90, 90, 60, 0, 5]}},
    {"leader": _LEADER},
    *(
        {"cameras": {"up": {"source": "up.mjpeg"} | keys}}
        for keys in ({}, {"width": 64, "height": 48}, {"fps": 15}, {"reference": "up.ppm"}, *_CAMERA_KEYS)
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
                "blocked_deg": 15,
                "park_tolerance_deg": 8,
            },
            "workspace": _TABLE | {"box": {f"{axis}_mm": [100, 400] for axis in "xyz"}},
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
    {"web": {"datasets": {"shared": "hf://owner"}}},
    {
        "follower": None,
        "arms": {
            side: {
                "follower": {"port": f"{side}_follower", "calibration": "a.json", "rest_pose": [0] * 6},
                "leader": {"port": f"{side}_leader", "calibration": "b.json"},
                "base": {"x_mm": 0, "y_mm": y, "z_mm": 0, "yaw_deg": 0},
            }
            for side, y in (("left", 200), ("right", -200))
        },
        "workspace": {"left": _TABLE, "right": _TABLE},
    },
]

_SHARED_OPTIONS = [
    *(f"units={each}" for each in ("degrees", "percent")),
    *(f"action_space={each}" for each in ("absolute", "delta", "end_effector")),
    *(f"resize={each}" for each in ("pad", "stretch", "none")),
    "rate_hz=30",
    "camera.top=up",
    "action_steps=1",
    "temporal_ensemble=0.01",
]
POLICY_OPTIONS = {
    "onnx": [*_SHARED_OPTIONS, "threads=1", "device=cpu"],
    "checkpoint": [*_SHARED_OPTIONS, "threads=1", "device=cpu", "rtc=true"],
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
    "follower delay 16",
    "gripper turn",
    "gripper turn -2",
]
PAIR_FAULT_LINES = [
    f"{side}_{line}"
    for side in ("left", "right")
    for line in ("follower mend", "leader mend", "gripper free")
]

_WORDS = "hold stop resume clear teleop takeover handback next redo success failure end park release"
_RECORDING = {"episodes": 1, "episode_seconds": 9, "reset_seconds": 1, "codec": "h264", "units": "degrees"}
HTTP_COMMANDS = [
    ("policy", {"name": "still"}),
    ("policy", {"name": "still", "task": "Stay", "seed": 1}),
    ("policy", {"name": "still", "speed": 0.5, "dry_run": True, "paused": True}),
    ("replay", {"dataset": "data/stored", "episode": 0}),
    ("replay", {"dataset": "data/stored", "episode": 0, "speed": 0.5}),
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
JOGS = [
    *({"axes": [0] * 6, "space": each} for each in ("tip", "joints")),
    *({"axes": [0] * 6, "speed": each} for each in ("slow", "medium", "fast")),
]
EPISODE_EDITS = [
    *(f"label?outcome={each}" for each in ("success", "failure", "none")),
    "trim?start=1&stop=5",
    "drop?",
]

# A package's kind that uses all that it may. It answers with the option that it was fitted with.
KIND = """
OPTIONS, CAMERAS, PAIRS = {"level": 1}, True, True
def fit(episodes, rate_hz, options):
    assert {"index", "task", "states", "actions"} <= set(episodes[0])
    assert next(episodes[0]["images"]["up"]).ndim == 3
    return options
def load(data):
    return lambda observation: [data["level"]] * 6
"""
