"""Nothing that was saved is overwritten, and a dataset that cannot take an episode is refused first."""

import os
import shutil
import subprocess
import sys

import pytest

from so101d.core.errors import InputError
from so101d.datasets.check import check
from so101d.datasets.commit import commit
from so101d.datasets.draft import stage
from so101d.datasets.journal import journals
from so101d.datasets.schema import admit
from so101d.datasets.transaction import recover
from tests.datasets.samples import record, setup_of, write_journal

pytestmark = pytest.mark.slow

BLIND = setup_of(cameras={})


def files(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.fixture
def root(tmp_path):
    record(tmp_path / "data", [1, 2], [3, 4], cameras={})
    write_journal(tmp_path / "data", [5, 6], cameras={}, task="another")
    return tmp_path / "data"


@pytest.mark.parametrize("lost", ["meta/info.json", "meta/tasks.parquet", "meta/episodes", "meta", "data"])
def test_neither_recovering_nor_recording_changes_a_dataset_that_lost_a_part(root, lost):
    (root / lost).rename(root.parent / "lost")
    before = files(root)
    for change in (lambda: list(recover(root)), lambda: admit(root, BLIND, None, None)):
        with pytest.raises(InputError):
            change()
    assert files(root) == before


def test_the_remedy_saves_the_unsaved_episode(root, tmp_path):
    (root / "meta/info.json").unlink()
    for attempt in (lambda: commit(root, journals(root)[0]), lambda: list(check(root))):
        with pytest.raises(InputError, match="into a new folder"):
            attempt()
    (tmp_path / "new").mkdir()
    shutil.move(root / ".so101d", tmp_path / "new")
    assert list(recover(tmp_path / "new")) == ["Episode 0: 2 rows saved from its journal."]


def test_an_old_info_file_does_not_cost_a_later_episode(root):
    old = (root / "meta/info.json").read_bytes()
    list(recover(root))
    (root / "meta/info.json").write_bytes(old)
    journal, before = write_journal(root, [7], cameras={}), files(root)
    with pytest.raises(InputError, match="would overwrite it"):
        commit(root, journal)
    assert files(root) == before


def test_an_interrupted_save_that_took_the_dataset_for_new_is_not_finished(root, tmp_path):
    (journal,) = journals(root)
    (root / "meta/info.json").unlink()
    before = files(root)
    stage(tmp_path / "empty", journal, BLIND, journal.with_suffix(".ready"))
    with pytest.raises(InputError, match="it is missing"):
        list(recover(root))
    assert files(root) == before


def test_a_policys_secrets_reach_neither_journal_nor_notes(tmp_path):
    journal = write_journal(tmp_path, [1], cameras={}, policy="wss://me:hunter2@host/?token=hunter2")
    assert b"hunter2" not in journal.read_bytes()
    commit(tmp_path, journal)
    stored = b"".join(files(tmp_path).values())
    assert b"hunter2" not in stored and b'"wss://host/"' in stored


@pytest.mark.parametrize("folder", ["videos", "videos/observation.images.up/chunk-000", "meta/so101d"])
def test_a_read_only_folder_is_refused(tmp_path, folder):
    (record(tmp_path, [1]) / folder).chmod(0o555)
    code = (
        "import pathlib, sys; from so101d.datasets.schema import admit; "
        "from tests.datasets.samples import setup_of; "
        "admit(pathlib.Path(sys.argv[1]), setup_of(), None, None)"
    )
    # Root writes anywhere, unless it gives that up.
    plain = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] if os.geteuid() == 0 else []
    result = subprocess.run([*plain, sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    assert f"InputError: Cannot record to {tmp_path / folder}: Permission denied" in result.stderr
