"""The scenarios, and the command by which each contender meets one on the rig in a folder."""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
# Episodes end within the timed stretch, since that is when a recorder has most to do.
EPISODE_SECONDS = 10


@dataclass(frozen=True)
class Scenario:
    title: str
    job: str = "teleop"
    rate: int = 30
    arms: int = 1
    hogs: int = 0
    lost: float = 0.0
    terminal: bool = False
    with_lerobot: bool = True
    # Of the time that a run is given.
    share: float = 1.0

    @property
    def cameras(self):
        return ("up", "side") if self.job == "record" else ()


SCENARIOS = {
    "idle": Scenario("Idle"),
    "hogs": Scenario("Four CPU hogs", hogs=4),
    "lost": Scenario("1% of replies lost", lost=0.01),
    "record": Scenario("Recording two cameras", "record"),
    "slow": Scenario("A policy of 100 ms", "slow"),
    "terminal": Scenario("Idle, in a terminal", terminal=True, share=1 / 3),
    "nearest": Scenario("`nearest`", "nearest", with_lerobot=False, share=1 / 3),
    **{f"{hz}hz": Scenario(f"{hz} Hz", rate=hz, with_lerobot=False, share=1 / 3) for hz in (60, 100, 200)},
}


def so101d(scenario, rig, fitted):
    config = rig / "so101d.yaml"
    config.write_text(config.read_text().replace("rate_hz: 30", f"rate_hz: {scenario.rate}"))
    episodes = ["--episodes=1000", f"--episode-seconds={EPISODE_SECONDS}", "--reset-seconds=0"]
    arguments = {
        "teleop": ["teleop"],
        "record": ["record", rig / "data", "--task=Benchmark", *episodes],
        "slow": ["run", "--policy", HERE / "slow_policy.py:policy"],
        "nearest": ["run", "--policy", fitted],
    }
    return [Path(sys.executable).with_name("so101d"), *arguments[scenario.job], "-c", config]


def lerobot(scenario, rig, python):
    def device(role):
        if scenario.arms == 1:
            return {"type": f"so101_{role}", "port": rig / role}
        ports = {f"{side}_arm_config.port": rig / f"{side}_{role}" for side in ("left", "right")}
        return {"type": f"bi_so_{role}"} | ports

    arms = [
        f"--{kind}.{key}={value}"
        for kind, role in (("robot", "follower"), ("teleop", "leader"))
        for key, value in (device(role) | {"id": role, "calibration_dir": rig}).items()
    ]
    if scenario.job == "teleop":
        return [python.with_name("lerobot-teleoperate"), f"--fps={scenario.rate}", *arms]
    if scenario.job == "slow":
        return [python, HERE / "lerobot_main.py", "slow", f"--fps={scenario.rate}", *arms]
    size = {"type": "opencv", "width": 640, "height": 480, "fps": 30}
    cameras = {name: size | {"index_or_path": str(rig / f"{name}.mjpeg")} for name in scenario.cameras}
    dataset = {
        "repo_id": "local/benchmark",
        "root": rig / "data",
        "single_task": "Benchmark",
        "episode_time_s": EPISODE_SECONDS,
        "reset_time_s": 0,
        "push_to_hub": "false",
        # The quicker of its two ways to save an episode.
        "streaming_encoding": "true",
    }
    options = [f"--dataset.{key}={value}" for key, value in dataset.items()]
    options += [f"--robot.cameras={json.dumps(cameras)}", "--play_sounds=false"]
    return [python, HERE / "lerobot_main.py", "record", *options, *arms]


def bare_loop(scenario, rig):
    return [sys.executable, HERE / "bare_loop.py", rig / "follower", scenario.rate]


def unprivileged(command):
    """Root gets real-time priority from a capability, and anyone else from a limit or RealtimeKit."""
    drop = ["setpriv", "--bounding-set=-sys_nice,-ipc_lock"] if os.geteuid() == 0 else []
    without_realtimekit = ["env", "DBUS_SYSTEM_BUS_ADDRESS=disabled:"]
    return [*without_realtimekit, "prlimit", "--rtprio=0", "--memlock=0", *drop, *command]
