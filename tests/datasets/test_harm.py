"""Datasets in odd states, which no command may make worse."""

import errno
import os
import shlex
import shutil
import subprocess
import sys

import pytest

from so101d.core.errors import Error, InputError
from so101d.datasets import file_io, layout
from so101d.datasets.check import check
from so101d.datasets.commit import commit
from so101d.datasets.drop import drop
from so101d.datasets.episodes import read_episodes
from so101d.datasets.journal import journals
from so101d.datasets.layout import beside
from so101d.datasets.summary import summarize
from so101d.datasets.transaction import recover
from tests.datasets.samples import before_each_step, contents, record, write_journal

pytestmark = pytest.mark.slow

A, B, C = [0, 1, 2], [10, 11, 12, 13], [20, 21]


@pytest.fixture
def root(tmp_path):
    return record(tmp_path / "set", A, B)


def errors(root):
    return [finding for finding in check(root) if finding.severity == "error"]


def files(top):
    return {path: path.read_bytes() for path in top.rglob("*") if path.is_file()}


def link_away(path, target):
    path.rename(target)
    path.symlink_to(os.path.relpath(target, path.parent))


@pytest.mark.parametrize("folder", ["data", "videos", "meta", "data/chunk-000"])
def test_a_linked_folder_refuses_a_drop_and_takes_episodes(root, tmp_path, monkeypatch, folder):
    link_away(root / folder, tmp_path / "far")
    before = files(tmp_path)
    with pytest.raises(InputError, match="is a link"):
        drop(root, [0])
    assert files(tmp_path) == before

    def replace(source, target, real=os.replace):
        if len({"far" in path.resolve().parts for path in (source, type(source)(target))}) > 1:
            raise OSError(errno.EXDEV, "another disk")
        real(source, target)

    monkeypatch.setattr(os, "replace", replace)
    assert contents(record(root, C)) == [A, B, C] and not errors(root)


def test_the_companion_files_of_macos_are_not_data(root):
    for file in files(root):
        file.with_name(f"._{file.name}").write_bytes(b"\0\5\26\7")
    assert not errors(root)
    record(root, C)
    drop(root, [0])
    assert [len(each.states) for each in read_episodes(root)] == [len(B), len(C)]
    assert [each["rows"] for each in summarize(root)["episodes"]] == [len(B), len(C)]


def test_what_linked_files_point_to_is_never_changed(root, tmp_path):
    (blobs := tmp_path / "blobs").mkdir()
    for number, file in enumerate(files(root)):
        link_away(file, blobs / str(number))
    before = files(blobs)
    copy = shutil.copytree(root, tmp_path / "copy", symlinks=True)
    write_journal(root, C)
    list(recover(root))
    drop(copy, [0])
    assert (contents(root), contents(copy), files(blobs)) == ([A, B, C], [B], before)


def test_a_new_video_does_not_take_the_name_of_an_absent_one(root, tmp_path):
    video = max(root.glob("videos/*/*/*.mp4"))
    video.rename(tmp_path / "away")
    record(root, C)
    (tmp_path / "away").rename(video)
    assert contents(root) == [A, B, C]


def stop_between_renames(root):
    shutil.copytree(root, beside(root, "draft"))
    root.rename(beside(root, "old"))


@pytest.mark.parametrize("made", ["", "meta"])
def test_an_interrupted_drop_is_restored_over_empty_folders(root, tmp_path, made):
    stop_between_renames(root)
    (root / made).mkdir(parents=True)
    for look in (summarize, errors):
        with pytest.raises(InputError, match="dataset recover"):
            look(root)
    drop(root, [0])
    assert contents(root) == [B] and list(tmp_path.iterdir()) == [root]


@pytest.mark.parametrize("whole", [False, True])
def test_an_interrupted_drop_is_kept_when_something_else_takes_its_place(root, tmp_path, whole):
    stop_between_renames(root)
    record(root, C)
    if not whole:
        shutil.rmtree(beside(root, "draft"))
        shutil.rmtree(root / "videos")
    before = files(tmp_path)
    for change in (lambda: drop(root, [0]), lambda: list(recover(root))):
        with pytest.raises(Error, match="out of the way"):
            change()
    assert files(tmp_path) == before
    root.rename(tmp_path / "other")
    list(recover(root))
    assert contents(root) == [A, B]


@pytest.mark.parametrize(("lost", "left"), [(1, [A, C]), (2, [A, B])])
def test_an_unlisted_episode_goes_only_when_named(root, cli, lost, left):
    layout.episode_files(record(root, C))[lost].unlink()
    before = files(root)
    with pytest.raises(InputError, match=f"add --episode {lost}"):
        drop(root, [0])
    assert files(root) == before
    (remedy,) = {finding.remedy for finding in errors(root)}
    assert cli(*shlex.split(remedy.split("`")[1])[1:]).returncode == 0
    assert contents(root) == left and not errors(root)


def test_a_drop_does_not_delete_a_stray_file(root):
    stray = shutil.copy(layout.data_files(root)[1], root / "data/chunk-000/mine.parquet")
    with pytest.raises(InputError, match=r"mine\.parquet"):
        drop(root, [0])
    assert stray.exists() and "Move it out" in errors(root)[0].remedy


@pytest.mark.parametrize("lost", ["data/*/*", "videos/*/*/*"])
@pytest.mark.parametrize("step", ["meta/episodes", "stats.json", "info.json"])
def test_a_half_saved_episode_that_loses_a_file_is_made_again(root, step, lost):
    def kill(name, arguments):
        if name == "replace" and step in str(arguments[1]):
            raise KeyboardInterrupt

    journal = write_journal(root, C)
    with pytest.raises(KeyboardInterrupt), before_each_step(kill):
        commit(root, journal)
    (finding,) = check(root)
    assert "dataset recover" in finding.remedy
    max(root.glob(lost)).unlink()
    assert list(recover(root)) == ["Episode 2: 2 rows saved from its journal."]
    assert contents(root) == [A, B, C] and not errors(root)
    assert file_io.read_json(root / layout.STATS)["action"]["count"] == [9]


@pytest.mark.parametrize(("offset", "episodes"), [(3, 0), (18, 0), (100, 0), (1500, 1), (-40, 1)])
def test_a_journal_with_data_past_damage_is_kept(tmp_path, offset, episodes):
    journal = write_journal(tmp_path, range(60), cameras={})
    content = bytearray(journal.read_bytes())
    content[offset] ^= 1
    journal.write_bytes(content)
    *saved, report = recover(tmp_path)
    kept = journal.with_suffix(".damaged")
    assert str(kept) in report and kept.read_bytes() == content
    assert len(saved) == episodes and not journals(tmp_path)
    if episodes:
        assert len(read_episodes(tmp_path)[0].states) < 60
        assert str(kept) in next(check(tmp_path)).problem


@pytest.mark.parametrize("command", ["dataset drop . --episode 0", "ctl stop -c so101d.yaml"])
def test_a_working_folder_that_is_gone(tmp_path, command):
    (tmp_path / "gone").mkdir()
    script = f'rmdir "$PWD" && exec "$0" -m so101d {command}'
    result = subprocess.run(
        ["sh", "-c", script, sys.executable], cwd=tmp_path / "gone", capture_output=True, text=True
    )
    assert result.returncode == 2
    assert result.stderr.startswith("error: The working folder")
