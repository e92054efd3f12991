"""Default ACT with two 640x480 cameras, in LeRobot and exported: a call, the start, and memory. Linux only.

Usage: LEROBOT_PYTHON=... python scripts/measure/act/speed.py FOLDER [REPEATS]

`prepare.py` fills FOLDER. Each command runs alone, on an emulated rig of its own.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

import psutil

from so101d.servos.registers import GOAL_POSITION
from so101d.sim.rig import CAMERA_SIZE, Rig

HERE = Path(__file__).parent
LEROBOT = os.environ.get("LEROBOT_PYTHON") or HERE.parents[2] / ".interop/lerobot/bin/python"
NAMES = ("LeRobot", "float32", "int8")
THREADS = 2
# Long enough for a second chunk.
RUN_SECONDS = 6
PATIENCE_SECONDS = 600
MOVED_COUNTS = 20
# An emulated camera is a stream, whose size and rate cannot be set.
ROLLOUT = """
from lerobot.cameras.opencv import OpenCVCamera
from lerobot.scripts.lerobot_rollout import main
OpenCVCamera._configure_capture_settings = lambda _: None
main()
"""


def environment(threads):
    """Python may store byte code, as it has for anyone who installed with pip."""
    return os.environ | {
        "OMP_NUM_THREADS": str(threads),
        "HF_HUB_OFFLINE": "1",
        "PYTHONDONTWRITEBYTECODE": "",
    }


def command(name, folder, rig):
    if name != "LeRobot":
        policy = f"{folder}/default-{name}.onnx#threads={THREADS}"
        return [sys.executable, "-m", "so101d", "run", "-c", rig.config, "--policy", policy]
    size = {"type": "opencv", "width": CAMERA_SIZE[0], "height": CAMERA_SIZE[1], "fps": 30}
    options = {
        "strategy.type": "base",
        "policy.path": folder / "default",
        "device": "cpu",
        "play_sounds": "false",
        "robot.type": "so101_follower",
        "robot.port": rig.folder / "follower",
        "robot.id": "follower",
        "robot.calibration_dir": rig.folder,
        "robot.cameras": json.dumps(
            {key: size | {"index_or_path": str(at)} for key, at in rig.cameras.items()}
        ),
    }
    return [LEROBOT, "-c", ROLLOUT, *(f"--{key}={value}" for key, value in options.items())]


def watch_for_motion(chain):
    """Set at the first goal that leads away from where the arm lay."""
    moved, start = threading.Event(), [servo.position for servo in chain.servos]

    def hear(request):
        for servo, address, data in request.writes():
            goal = int.from_bytes(data[:2], "little")
            if address == GOAL_POSITION.address and abs(goal - start[servo - 1]) > MOVED_COUNTS:
                moved.set()

    chain.on_request = hear
    return moved


def run(name, folder, seconds=RUN_SECONDS):
    with tempfile.TemporaryDirectory() as scratch, Rig(Path(scratch)) as rig:
        moved, log = watch_for_motion(rig.follower.chain), Path(scratch, "output")
        with log.open("w") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            began = time.monotonic()
            process = psutil.Popen(command(name, folder, rig), env=environment(THREADS), **streams)
        try:
            while not moved.wait(0.2):
                if process.poll() is not None or time.monotonic() > began + PATIENCE_SECONDS:
                    sys.exit(f"error: {name} did not move the arm.\n{log.read_text()[-3000:]}")
            figures = {"start": time.monotonic() - began}
            time.sleep(seconds)
            if process.poll() is not None:
                sys.exit(f"error: {name} ended early.\n{log.read_text()[-3000:]}")
            family = [process, *process.children(recursive=True)]
            figures["memory"] = sum(each.memory_full_info().pss for each in family) / 1e6
            if name != "LeRobot":
                status = [sys.executable, "-m", "so101d", "status", "--json", "-c", rig.config]
                figures["goal"] = json.loads(subprocess.check_output(status))["policy_ms"]["p50"]
            return figures
        finally:
            # so101d's other processes end with the first.
            if process.poll() is None:
                process.kill()
            process.wait()


def row(title, figures, digits=0):
    ratios = (
        f"{figures[name]:.{digits}f} ({figures['LeRobot'] / figures[name]:.2f} times less)"
        for name in NAMES[1:]
    )
    print(f"| {title} | {figures['LeRobot']:.{digits}f} | {' | '.join(ratios)} |", flush=True)


def main(folder, repeats="3"):
    folder = Path(folder).absolute()
    print("| | LeRobot | float32 | int8 |\n|---|---|---|---|")
    for threads in (1, THREADS):
        calls = [LEROBOT, HERE / "calls.py", folder, str(threads)]
        printed = subprocess.check_output(calls, env=environment(threads))
        row(f"A call, ms, threads: {threads}", json.loads(printed.splitlines()[-1]))
    for name in NAMES[:2]:
        run(name, folder, seconds=0)
    rounds = [{name: run(name, folder) for name in NAMES} for _ in range(int(repeats))]

    def medians(key, names=NAMES):
        return {name: median(each[name][key] for each in rounds) for name in names}

    row("Command to first motion, s", medians("start"), digits=2)
    row("Memory, MB", medians("memory"))
    print(
        "| In the daemon, from frame to goals, ms | | {:.0f} | {:.0f} |".format(
            *medians("goal", NAMES[1:]).values()
        )
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
