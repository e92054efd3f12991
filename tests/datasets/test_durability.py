import errno
import itertools
import os
import resource
import shutil
import signal
import subprocess
import sys

import pytest

from so101d.core.errors import Error
from so101d.datasets import transaction
from so101d.datasets.check import check
from so101d.datasets.commit import commit
from so101d.datasets.drop import drop
from so101d.datasets.journal import journals, read_slots
from so101d.datasets.sidecar import read_notes
from so101d.datasets.transaction import locked, recover
from tests.datasets.samples import before_each_step, contents, crashes, record, write_journal

pytestmark = pytest.mark.slow

A, B, C = [0, 1, 2], [10, 11, 12, 13], [20, 21]


@pytest.fixture
def root(tmp_path):
    return tmp_path / "disk" / "set"


def assert_recovers_to(root, *choices):
    list(recover(root))
    assert contents(root) in choices
    assert [finding for finding in check(root) if finding.severity == "error"] == []
    assert [path.name for path in root.parent.iterdir()] == ["set"]
    assert not (root / ".so101d").exists()


@pytest.mark.parametrize("power_cut", [False, True])
@pytest.mark.parametrize("earlier", [[], [A]])
def test_a_crash_at_any_step_of_a_commit_loses_and_doubles_nothing(root, tmp_path, earlier, power_cut):
    journal = write_journal(record(root, *earlier), B, task="place")
    copies = crashes(root, lambda: commit(root, journal), tmp_path / "crashes", power_cut)
    assert len(copies) > 15
    for copy in copies:
        if earlier or (copy / "meta/info.json").exists():
            assert contents(copy) in (earlier, [*earlier, B])
        assert_recovers_to(copy, [*earlier, B])


@pytest.mark.parametrize("power_cut", [False, True])
def test_a_crash_at_any_step_of_a_drop_leaves_the_old_or_the_new(root, tmp_path, power_cut):
    record(root, A, B, C)
    copies = crashes(root, lambda: drop(root, [0]), tmp_path / "crashes", power_cut)
    assert (contents(copies[0]), contents(copies[-1])) == ([A, B, C], [B, C])
    for copy in copies:
        if sys.platform == "linux":
            assert contents(copy) in ([A, B, C], [B, C])
        assert_recovers_to(copy, [A, B, C], [B, C])


def test_a_drop_is_safe_without_hard_links_or_an_exchange(root, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "no links")

    record(root, A, B)
    monkeypatch.setattr(transaction, "_exchange", lambda *_: False)
    monkeypatch.setattr(os, "link", refuse)
    copies = crashes(root, lambda: drop(root, [0]), tmp_path / "crashes")
    assert not all(copy.exists() for copy in copies)
    for copy in copies:
        assert_recovers_to(copy, [A, B], [B])


def test_a_real_kill_in_the_middle_of_a_commit(root, cli):
    write_journal(record(root, A), B)
    program = (
        "import os, sys, pathlib\n"
        "from so101d.datasets.transaction import recover\n"
        "def hook(event, arguments):\n"
        "    if event == 'os.rename' and str(arguments[1]).endswith('info.json'): os.kill(os.getpid(), 9)\n"
        "sys.addaudithook(hook)\n"
        "list(recover(pathlib.Path(sys.argv[1])))\n"
    )
    assert subprocess.run([sys.executable, "-c", program, root]).returncode == -signal.SIGKILL
    assert contents(root) == [A]
    assert "Episode 1" in cli("dataset", "recover", root).stdout
    assert contents(root) == [A, B]


def test_a_disk_that_fills_at_any_step_keeps_the_episode(root, tmp_path):
    write_journal(record(root, A), B)
    for last in itertools.count(0, 3):
        copy = shutil.copytree(root, tmp_path / str(last) / "set")
        steps = itertools.count()

        def fill(name, _, last=last, steps=steps):
            if name in ("mkdir", "fsync", "replace") and next(steps) >= last:
                raise OSError(errno.ENOSPC, "full")

        try:
            with before_each_step(fill):
                commit(copy, journals(copy)[0])
            break
        except Error as error:
            assert "No space left" in str(error) and "dataset recover" in str(error)
        assert contents(copy) in ([A], [A, B])
        assert_recovers_to(copy, [A, B])
    assert last > 30


@pytest.mark.parametrize("limit", [1000, 6000, 20_000])
def test_a_write_that_fails_inside_a_library_keeps_the_episode(root, limit):
    numbers = list(range(200))
    write_journal(record(root, A), numbers)
    result = subprocess.run(
        [sys.executable, "-B", "-m", "so101d", "dataset", "recover", root],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "File too large" in result.stderr and "Traceback" not in result.stderr
    assert contents(root) == [A]
    assert_recovers_to(root, [A, numbers])


@pytest.mark.parametrize("tail", [b"", bytes(4096), b"\xff" * 4096])
def test_a_journal_cut_anywhere_gives_its_whole_rows(root, tail):
    journal = write_journal(root, B)
    whole, counts = journal.read_bytes(), []
    for length in range(0, len(whole), 53):
        journal.write_bytes(whole[:length] + tail)
        numbers = [round(slot.row.state[5] * 4) for slot in read_slots(journal)]
        assert numbers == B[: len(numbers)]
        counts.append(len(numbers))
    assert counts == sorted(counts) and set(counts) >= {0, 1, 2, 3}


def test_an_unfinished_episode_is_salvaged_and_an_empty_one_forgotten(root):
    write_journal(root, A)
    cut = write_journal(root, B)
    cut.write_bytes(cut.read_bytes()[:-100])
    write_journal(root, C).write_bytes(b"")
    assert_recovers_to(root, [A, B[:-1]])
    assert [read_notes(root, episode).salvaged for episode in (0, 1)] == [False, True]


def test_a_decided_commit_gives_way_to_episodes_added_since(root, tmp_path):
    journal = write_journal(record(root, A), B)
    copies = crashes(root, lambda: commit(root, journal), tmp_path / "crashes")
    decided = next(copy for copy in copies if any(copy.glob(".so101d/*.ready")))
    assert_recovers_to(record(decided, C), [A, C, B])


def test_a_second_writer_is_refused(root, cli):
    record(root, A, B)
    with locked(root):
        for command in (["recover", root], ["drop", root, "--episode", 0]):
            result = cli("dataset", *command)
            assert (result.returncode, "Another so101d is writing" in result.stderr) == (1, True)
    assert contents(root) == [A, B]
