"""LeRobot itself judges what we write."""

import json
import subprocess

import pytest

from so101d.datasets.check import check
from so101d.datasets.commit import commit
from so101d.datasets.drop import drop
from so101d.datasets.episodes import read_episodes
from so101d.datasets.labels import label
from so101d.datasets.transaction import recover
from so101d.datasets.video import read_frames
from tests.datasets.samples import contents, crashes, number_in, record, writable_copy, write_journal
from tests.recording.sessions import add_numbered_cameras, keep_leader_near, start, timers, wait_for
from tests.rig import wait_until

pytestmark = pytest.mark.timeout(900)

THEIR_CAMERAS = {"up": (320, 240), "side": (320, 240)}
PRELUDE = """
import json, sys
import numpy as np
from lerobot.datasets import dataset_tools
from lerobot.datasets.lerobot_dataset import LeRobotDataset

def load(root, **options):
    return LeRobotDataset("local/set", root=root, **options)

def number(image):
    red, green, blue = image[:, 8, 136]
    assert red > 0.75 and green < 0.3 and blue < 0.3
    return sum(1 << bit for bit in range(8) if image[:, 8, 16 * bit + 8].mean() > 0.5)

def read(root):
    dataset, episodes = load(root, delta_timestamps={"action": [0, 1 / 30]}), []
    for index in range(len(dataset)):
        row = dataset[index]
        if row["frame_index"] == 0:
            episodes.append({"task": row["task"], "numbers": [], "grippers": []})
        assert row["index"] == index and row["episode_index"] == len(episodes) - 1
        length = dataset.meta.episodes[len(episodes) - 1]["length"]
        assert row["action_is_pad"][1] == (row["frame_index"] + 1 == length)
        (shown,) = {number(row[key]) for key in dataset.meta.video_keys}
        episodes[-1]["numbers"].append(shown)
        episodes[-1]["grippers"].append(round(float(row["action"][0][5]) * 4))
    return episodes

def add_episode(dataset, numbers):
    for value in numbers:
        picture = np.full((240, 320, 3), 90, np.uint8)
        for bit in range(8):
            picture[:16, 16 * bit : 16 * bit + 16] = 255 * (value >> bit & 1)
        picture[:16, 128:144] = (255, 0, 0)
        joints = np.full(6, value / 4, np.float32)
        pictures = dict.fromkeys(dataset.meta.video_keys, picture)
        dataset.add_frame({"action": joints, "observation.state": joints, "task": "theirs", **pictures})
    dataset.save_episode(parallel_encoding=False)
    dataset.finalize()

def create_stock(root, names):
    joints = {"dtype": "float32", "shape": (6,), "names": names}
    video = {"dtype": "video", "shape": (240, 320, 3), "names": ["height", "width", "channels"]}
    features = {"action": joints, "observation.state": joints}
    features |= {f"observation.images.{name}": dict(video) for name in ("up", "side")}
    created = LeRobotDataset.create("local/stock", 30, features, root=root, robot_type="so_follower")
    add_episode(created, [60, 61, 62])

roots = sys.argv[1:]
"""


@pytest.fixture
def lerobot(lerobot_python, tmp_path, monkeypatch):
    """Runs `program` under LeRobot, and returns what it puts in `result`."""
    monkeypatch.setenv("HF_HOME", str(tmp_path / "cache"))

    def run(program, *roots):
        source = f"{PRELUDE}\n{program}\nprint(json.dumps(result))"
        done = subprocess.run([lerobot_python, "-c", source, *roots], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-4000:]
        return json.loads(done.stdout.splitlines()[-1])

    return run


def numbers(episodes):
    return [episode["numbers"] for episode in episodes]


def test_every_row_and_frame_after_appending_dropping_and_recovering(lerobot, shared, tmp_path):
    first, second, third = list(range(40)), list(range(100, 133)), list(range(200, 225))
    fresh = record(tmp_path / "fresh", first, task="naïve [task]")
    appended = record(record(tmp_path / "appended", first, codec="av1"), second, task="place")
    dropped = record(tmp_path / "dropped", first, second, third)
    drop(dropped, [1])
    recovered = record(tmp_path / "recovered", first)
    journal = write_journal(recovered, second)
    journal.write_bytes(journal.read_bytes()[:-100])
    list(recover(recovered))
    theirs = writable_copy(shared / "datasets/numbered_v30", tmp_path / "theirs")
    label(theirs, {"success": ["0,2"], "failure": ["1"]})
    record(theirs, third, cameras=THEIR_CAMERAS)
    drop(theirs, [1])

    *ours, mixed = lerobot(
        "result = [read(root) for root in roots]", fresh, appended, dropped, recovered, theirs
    )
    assert list(map(numbers, ours)) == [[first], [first, second], [first, third], [first, second[:-1]]]
    assert all(episode["numbers"] == episode["grippers"] for episodes in ours for episode in episodes)
    assert [ours[0][0]["task"], ours[1][0]["task"], ours[1][1]["task"]] == ["naïve [task]", "pick", "place"]
    assert numbers(mixed) == [list(range(40)), list(range(85, 135)), third]


def test_what_record_recorded_through_a_kill_and_an_append(lerobot, bench):
    root = bench.folder / "set"
    keep_leader_near(bench)
    add_numbered_cameras(bench, THEIR_CAMERAS["up"])
    program = start(bench, *timers(9, 2, 0), "--codec", "av1")
    wait_for(bench, 0.5, episode=1)
    program.process.kill()
    wait_until(lambda: not program.children())
    assert start(bench, *timers(1, 1, 0)).wait() == 0
    program = """
ours, stock, merged = roots
create_stock(stock, load(ours).features["action"]["names"])
dataset_tools.merge_datasets([load(ours), load(stock)], "local/merged", merged)
result = [
    [[number(row[f"observation.images.{name}"]) for name in ("up", "side")], row["action"].tolist()]
    for row in map(load(merged).__getitem__, range(len(load(merged))))
]
"""
    rows = lerobot(program, root, bench.folder / "stock", bench.folder / "merged")
    episodes = read_episodes(root)
    expected = [
        [[number_in(up), number_in(side)], action.tolist()]
        for each in episodes
        for up, side, action in zip(
            *(read_frames(root, each.index, name) for name in ("up", "side")), each.actions, strict=True
        )
    ]
    assert len(episodes) >= 3 and len(episodes[0].actions) == 60
    assert rows[:-3] == expected and [row[0][0] for row in rows[-3:]] == [60, 61, 62]


def test_the_folder_loads_at_every_step_of_a_commit_and_a_drop(lerobot, tmp_path):
    root = record(tmp_path / "disk/set", [0, 1, 2])
    journal = write_journal(root, [7, 8], task="place")
    copies = crashes(root, lambda: commit(root, journal), tmp_path / "commit", power_cut=True)
    copies += crashes(root, lambda: drop(root, [0]), tmp_path / "drop", power_cut=True)
    found = [numbers(episodes) for episodes in lerobot("result = [read(root) for root in roots]", *copies)]
    changes = [state for at, state in enumerate(found) if at == 0 or state != found[at - 1]]
    assert changes == [[[0, 1, 2]], [[0, 1, 2], [7, 8]], [[7, 8]]]


def test_lerobot_merges_resumes_and_edits_our_recordings(lerobot, tmp_path):
    a, b, c = list(range(10)), list(range(20, 31)), list(range(40, 45))
    ours = record(tmp_path / "ours", a, c, b, cameras=THEIR_CAMERAS, codec="av1")
    drop(ours, [1])
    program = """
ours, stock, merged, edited = roots
create_stock(stock, load(ours).features["action"]["names"])
dataset_tools.merge_datasets([load(ours), load(stock), load(ours)], "local/merged", merged)
dataset_tools.delete_episodes(load(ours), [0], output_dir=edited, repo_id="local/edited")
add_episode(LeRobotDataset.resume("local/set", root=ours), [70, 71, 72])
result = [read(root) for root in (merged, edited, ours)]
"""
    merged, edited, resumed = lerobot(
        program, ours, *(tmp_path / name for name in ("stock", "merged", "edited"))
    )
    assert numbers(merged) == [a, b, [60, 61, 62], a, b]
    assert numbers(edited) == [b]
    assert numbers(resumed) == [a, b, [70, 71, 72]]
    for root, before in ((ours, resumed), (tmp_path / "merged", merged)):
        record(root, c, cameras=THEIR_CAMERAS)
        assert contents(root) == [*numbers(before), c]
        assert [finding for finding in check(root) if finding.severity == "error"] == []
    again = lerobot("result = [read(root) for root in roots]", ours, tmp_path / "merged")
    assert [numbers(episodes)[-1] for episodes in again] == [c, c]


def two_episodes(bench):
    keep_leader_near(bench)
    add_numbered_cameras(bench)
    assert start(bench, *timers(2, 1, 0)).wait() == 0
    return bench.folder / "set"


def test_lerobot_trains_act_on_a_recording(lerobot_python, bench, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "cache"))
    train_act(lerobot_python, two_episodes(bench), tmp_path)


def test_lerobot_takes_a_pairs_recording_for_its_own_and_trains_on_it(
    lerobot, lerobot_python, pair_bench, tmp_path
):
    root = two_episodes(pair_bench)
    program = """
from pathlib import Path
from lerobot.robots.bi_so_follower import BiSOFollower, BiSOFollowerConfig
from lerobot.robots.so_follower import SOFollowerConfig
from lerobot.utils.feature_utils import hw_to_dataset_features

arms = {f"{side}_arm_config": SOFollowerConfig(port=side) for side in ("left", "right")}
robot = BiSOFollower(BiSOFollowerConfig(id="follower", calibration_dir=Path(roots[1]), **arms))
theirs = hw_to_dataset_features(robot.action_features, "action")
theirs |= hw_to_dataset_features(robot.observation_features, "observation")
dataset = load(roots[0])
assert dataset.meta.robot_type == robot.robot_type
assert len(theirs) == 2 and {key: dataset.features[key] for key in theirs} == theirs
rows = [dataset[at] for at in range(len(dataset))]
result = [[row[key].tolist() for row in rows] for key in ("observation.state", "action")]
"""
    states, actions = lerobot(program, root, pair_bench.rig.folder)
    episodes = read_episodes(root)
    assert states == [row for each in episodes for row in each.states.tolist()]
    assert actions == [row for each in episodes for row in each.actions.tolist()]
    left, right = (max(row[pan] for row in actions) - min(row[pan] for row in actions) for pan in (0, 6))
    assert left > 9 > right > 3

    train_act(lerobot_python, root, tmp_path)
    trained = json.loads((tmp_path / "trained/checkpoints/last/pretrained_model/config.json").read_text())
    assert trained["output_features"]["action"]["shape"] == [12]


def train_act(lerobot_python, root, tmp_path):
    options = {
        "dataset.repo_id": "local/set",
        "dataset.root": root,
        "policy.type": "act",
        "policy.device": "cpu",
        "policy.push_to_hub": "false",
        "policy.pretrained_backbone_weights": "null",
        "policy.dim_model": 32,
        "policy.dim_feedforward": 32,
        "policy.n_encoder_layers": 1,
        "policy.n_vae_encoder_layers": 1,
        "policy.chunk_size": 10,
        "policy.n_action_steps": 10,
        "output_dir": tmp_path / "trained",
        "steps": 3,
        "log_freq": 1,
        "batch_size": 2,
        "num_workers": 0,
    }
    command = [
        lerobot_python.with_name("lerobot-train"),
        *(f"--{key}={value}" for key, value in options.items()),
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
    assert "loss:" in done.stderr + done.stdout and "loss:nan" not in done.stderr + done.stdout
    assert (tmp_path / "trained/checkpoints/last/pretrained_model/model.safetensors").exists()
