"""Files that a release wrote, read through today's commands, and judged by pyarrow, PyAV and mcap.

Fitted policies of every kind are in tests/kinds/data.
"""

import json
import shutil
from contextlib import suppress

import av
import numpy as np
import pyarrow.parquet as pq
import pytest
from mcap.exceptions import McapError
from mcap.records import Channel, Message
from mcap.stream_reader import StreamReader

import so101d
from tests.compatibility.surface import DATA

pytestmark = pytest.mark.parametrize("release", sorted(DATA.iterdir()), ids=lambda each: each.name)


@pytest.fixture
def dataset(release, tmp_path):
    return shutil.copytree(release / "dataset", tmp_path / "dataset")


def holds(now, then):
    """Equal, but for added keys."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def episode(root, place):
    """All that is kept of one episode, by its place among the files."""

    def file(pattern):
        return sorted(root.glob(pattern))[place]

    with av.open(file("videos/*/*/*.mp4")) as video:
        frames = [frame.to_ndarray().tobytes() for frame in video.decode(video=0)]
    return {
        "rows": pq.read_table(file("data/*/*.parquet"), columns=["action", "observation.state"]).to_pydict(),
        "frames": frames,
        "notes": json.loads(file("meta/so101d/*.json").read_text()),
        "sidecar": pq.read_table(file("meta/so101d/*.parquet")).to_pydict(),
    }


def test_a_dataset_is_sound_and_gives_every_row(cli, dataset):
    checked = cli("dataset", "check", dataset, "--json")
    assert checked.returncode == 0, checked.stdout
    # The second episode is marked as a failure. No --units, so they come from the sidecar.
    for flags, places in ((["--keep-failures"], (0, 1)), ([], (0,))):
        fitted = cli("fit", dataset, "--kind", "mean", "--out", "mean", *flags)
        assert fitted.returncode == 0 and ("--keep-failures" in fitted.stdout) != bool(flags)
        policy = so101d.load_policy(dataset.parent / "mean")
        answer = policy(so101d.Observation([0] * 6))
        mean = np.mean([row for place in places for row in episode(dataset, place)["rows"]["action"]], axis=0)
        assert np.ravel(getattr(answer, "targets", answer)) == pytest.approx(mean, abs=1e-3)
        assert policy.spec.units == "degrees"


def test_an_episode_that_is_renumbered_keeps_its_rows_frames_and_sidecar(cli, dataset):
    before = episode(dataset, 1)
    assert cli("dataset", "drop", dataset, "--episode", 0).returncode == 0
    assert before["notes"]["outcome"] == "failure" and holds(episode(dataset, 0), before)


def test_a_journal_left_by_a_kill_gives_what_its_own_release_recovered(cli, release, dataset):
    (dataset / ".so101d").mkdir()
    shutil.copy(release / "killed.journal", dataset / ".so101d/00000001.journal")
    assert cli("dataset", "recover", dataset).returncode == 0
    then, now = json.loads((release / "recovered.json").read_text()), episode(dataset, 2)
    assert holds(json.loads(cli("dataset", "info", dataset, "--json").stdout), then["info"])
    assert now["rows"] == then["rows"]
    assert (
        now["sidecar"]["driver"] == ["leader"] * len(now["frames"]) == ["leader"] * len(now["rows"]["action"])
    )


def test_a_tick_log_left_by_a_kill_gives_every_tick(cli, release):
    topics, modes = {}, []
    with (release / "killed.mcap").open("rb") as file, suppress(McapError):
        for record in StreamReader(file).records:
            if isinstance(record, Channel):
                topics[record.id] = record.topic
            elif isinstance(record, Message) and "tick" in topics[record.channel_id]:
                modes.append(json.loads(record.data)["mode"])
    assert {"idle", "engaging", "active"} <= set(modes)
    result = cli("report", release / "killed.mcap")
    connected = len(modes) - modes.count("disconnected")
    assert result.returncode == 0 and f"{connected} ticks" in result.stdout
