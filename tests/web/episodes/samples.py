from so101d.datasets.commit import commit
from so101d.datasets.journal import JournalWriter, Slot, next_journal
from so101d.datasets.reader import Dataset
from tests.datasets.samples import row_of, setup_of, slot_of


def record_trial(root, **changes):
    """Of 60 rows, with a take-over, some limited goals and a pause."""
    setup = setup_of(policy="wave.py:wave", **changes)
    journal = JournalWriter(next_journal(root), setup)
    for number in range(60):
        row = row_of(
            number,
            driver="leader" if 20 <= number < 35 else "policy",
            clamps=("gripper:speed",) if 5 <= number < 9 else (),
            after_pause=number == 40,
        )
        journal.append(Slot(row, slot_of(number, setup).pictures))
    journal.finish()
    commit(root, journal.path)
    return root


def first_numbers(root):
    """Of each episode's first row. They tell the episodes apart, whatever they are numbered."""
    return [round(each.states[0, 5] * 4) for each in Dataset(root).episodes()]
