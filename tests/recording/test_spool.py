import errno
import os
import threading

from so101d.datasets.journal import JournalWriter, Slot, journals, read_slots
from so101d.recording import spool as spooling
from so101d.recording.spool import Spool
from tests.datasets.samples import row_of, setup_of
from tests.rig import wait_until


def test_a_stalled_disk_blocks_nobody_and_holds_bounded_memory(tmp_path, monkeypatch):
    disk = threading.Event()
    monkeypatch.setattr(os, "fsync", lambda _: disk.wait())
    monkeypatch.setattr(spooling, "MAX_WAITING_BYTES", 10_000)
    kept = []
    spool = Spool(tmp_path, kept.append)
    spool.begin(setup_of())
    for number in range(100):
        spool.add(Slot(row_of(number), (None if spool.full else bytes(1000), None)))
    spool.finish()
    spool.keep()
    spool.close()
    assert not kept
    disk.set()
    wait_until(lambda: spool.closed)
    assert [bool(slot.pictures[0]) for slot in read_slots(kept[0])] == [True] * 11 + [False] * 89


def test_rows_are_synced_though_no_more_come(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(
        JournalWriter, "sync", lambda journal: synced.append(len(list(read_slots(journal.path))))
    )
    spool = Spool(tmp_path, print)
    spool.begin(setup_of(cameras={}))
    for number in range(3):
        spool.add(Slot(row_of(number)))
    wait_until(lambda: 3 in synced)
    spool.finish()
    spool.discard()
    spool.close()
    wait_until(lambda: spool.closed)
    assert journals(tmp_path) == []


def test_after_a_full_disk_the_journal_is_a_whole_prefix(tmp_path, monkeypatch):
    append = JournalWriter.append

    def fill_once(journal, record):
        if isinstance(record, Slot) and record.row == row_of(2):
            raise OSError(errno.ENOSPC, "full")
        append(journal, record)

    monkeypatch.setattr(JournalWriter, "append", fill_once)
    spool = Spool(tmp_path, print)
    spool.begin(setup_of(cameras={}))
    for number in range(5):
        spool.add(Slot(row_of(number)))
    wait_until(lambda: spool.closed)
    assert spool.failure.errno == errno.ENOSPC
    assert [slot.row for slot in read_slots(journals(tmp_path)[0])] == [row_of(0), row_of(1)]
