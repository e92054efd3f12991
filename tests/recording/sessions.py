"""Recordings made through the real command, and what they left on disk."""

from functools import cache, partial
from io import BytesIO

import av
import pyarrow.parquet as pq

from so101d import Client, Error
from so101d.datasets.check import check
from so101d.datasets.episodes import read_episodes
from so101d.datasets.journal import journals, read_slots
from so101d.datasets.sidecar import rows_file
from tests.datasets.samples import SIZE, numbered
from tests.rig import wait_until


def keep_leader_near(bench):
    """Each sways beside its follower, so that no time goes on ramps. The second of a pair sways less."""

    def script(station, start, reach, moment):
        sway = reach * (2 * abs(moment % 2 - 1) - 1)
        return station.leader_calibration.to_counts((start[0] + sway, *start[1:]), "degrees")

    for station, reach in zip(bench.rig.stations.values(), (10, -4), strict=False):
        station.leader.chain.script = partial(script, station, station.degrees(), reach)


@cache
def _numbered_clip(size):
    with av.open(clip := BytesIO(), "w", "mp4") as container:
        stream = container.add_stream("libx264", 30, {"preset": "ultrafast", "crf": "15"})
        stream.width, stream.height = size
        for number in range(256):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(numbered(number, size))))
        container.mux(stream.encode())
    return clip.getvalue()


def add_numbered_cameras(bench, size=SIZE):
    """Two cameras that loop over frames numbered 0 to 255."""
    (clip := bench.folder / "numbered.mp4").write_bytes(_numbered_clip(size))
    bench.configure(cameras={name: {"source": str(clip)} for name in ("up", "side")})


def timers(episodes, seconds, reset):
    return "--episodes", episodes, "--episode-seconds", seconds, "--reset-seconds", reset


def start(bench, *flags, **options):
    return bench.start("record", "set", "--task", "pick", *flags, **options)


def wait_for(bench, seconds=0.0, **wanted):
    """Until the recording's status has these values, and its timer has run so long."""
    client = Client(bench.config)

    def status():
        try:
            found = client.status()["recording"]
        except Error:
            return None
        return found and wanted.items() <= found.items() and found["seconds"] >= seconds and found

    return wait_until(status, 60)


def journalled(root):
    """The rows in the newest journal."""
    return sum(1 for journal in journals(root)[-1:] for _ in read_slots(journal))


def lengths(root):
    """Of a dataset that must be whole."""
    assert [finding for finding in check(root) if finding.severity == "error"] == []
    assert journals(root) == []
    return [len(episode.actions) for episode in read_episodes(root)]


def sidecar(root, episode):
    return pq.read_table(rows_file(root, episode)).to_pylist()
