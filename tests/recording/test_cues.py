"""What the operator hears."""

import os
import time
import wave

import pytest

from so101d.core.messages import Cue
from so101d.core.state import Mode
from so101d.core.tunes import TUNES
from so101d.daemon.sounds import Sounds
from tests.recording.sessions import keep_leader_near, start, timers
from tests.recording.test_flow import FPS, Session


@pytest.fixture(autouse=True)
def _one_count_is_motion(monkeypatch):
    monkeypatch.setattr("so101d.datasets.health._LEAST_TRAVEL", 0)


class Listener(Session):
    def listen(self, ticks, **options):
        """The new cues, each with the tick that it came in."""
        heard = {}
        for tick in range(ticks):
            for cue in self.run(**options).cues:
                heard.setdefault(cue, tick)
        known, self.known = getattr(self, "known", set()), heard.keys() | getattr(self, "known", set())
        return [(cue.name, tick) for cue, tick in heard.items() if cue not in known]


def test_each_episode_is_counted_down_but_nothing_after_the_last(tmp_path):
    session = Listener(tmp_path, lead_in=True, episodes=2, episode_seconds=1, reset_seconds=4)
    heard = session.listen(14 * FPS)
    episode = ["countdown"] * 3 + ["start", "end"]
    assert [name for name, _ in heard] == [*episode, *episode, "finished"]
    assert [tick for _, tick in heard] == [0, 10, 20, 30, 39, 49, 59, 69, 80, 89, 130]
    assert [len(rows) for rows in session.rows()] == [FPS, FPS]


def test_a_pause_is_doubtful_and_a_hold_stops_the_countdown(tmp_path):
    session = Listener(tmp_path, episode_seconds=1, reset_seconds=2)
    assert session.listen(3) == [("start", 0)]
    session.listen(1, mode=Mode.HOLD)
    assert [name for name, _ in session.listen(8)] == ["end", "doubtful", "countdown"]
    assert session.listen(50, mode=Mode.HOLD) == []
    session.flow.act("redo")
    assert [name for name, _ in session.listen(22)] == ["redo", "countdown", "countdown", "start"]
    session.rows()


def test_no_cue_is_lost_when_episodes_follow_at_once(tmp_path):
    session = Listener(tmp_path, lead_in=True, episode_seconds=1, reset_seconds=0)
    assert session.listen(12) == [("start", 0), ("end", 9), ("start", 10)]
    session.rows()


@pytest.fixture
def speaker(tmp_path, monkeypatch):
    """A `paplay` without a sound server, and an `aplay` that keeps what it is given."""
    (folder := tmp_path / "speaker").mkdir()
    programs = {
        "paplay": "exit 1",
        "pw-play": "exit 1",
        "aplay": f'cp "$1" {folder}; echo "$1" >> {folder}/heard',
    }
    for name, code in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{code}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    return folder


def played(speaker):
    return [os.path.basename(line).split("-")[1] for line in (speaker / "heard").read_text().splitlines()]  # noqa: PTH119


def play(names):
    cues = [Cue(name, time.monotonic() + 60 + at) for at, name in enumerate(names)]
    sounds = Sounds(lambda: cues)
    for _ in range(2):
        sounds.poll(0)
    sounds.close()


def test_each_cue_is_played_once_and_has_its_own_sound(speaker):
    play(TUNES)
    assert played(speaker) == list(TUNES)
    assert len({file.read_bytes() for file in speaker.glob("*.wav")}) == len(TUNES)
    with wave.open(str(next(speaker.glob("*start*")))) as sound:
        assert sound.getnframes() / sound.getframerate() == pytest.approx(0.35, abs=0.01)


def test_no_player_is_no_error(monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("PATH", str(tmp_path))
    with caplog.at_level("INFO", "so101d"):
        play(["start", "end"])
    assert [(each.levelname, each.message[:8]) for each in caplog.records] == [("INFO", "No sound")]


@pytest.mark.slow
def test_record_plays_its_cues_unless_it_is_quiet(bench, speaker):
    keep_leader_near(bench)
    assert start(bench, *timers(1, 0.3, 0), "--quiet").wait() == 0
    assert not (speaker / "heard").exists()
    program = start(bench, *timers(1, 0.5, 0.5))
    assert program.wait() == 0 and "Recording in 1 s." in program.log
    assert [name for name in played(speaker) if name != "doubtful"] == [
        "countdown",
        "start",
        "end",
        "finished",
    ]
