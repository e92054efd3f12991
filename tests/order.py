"""The order of the files, for workers that each take the next whole file."""

from zlib import crc32

# No worker should begin one of these when the others are nearly done.
LONGEST = {
    "chaos/test_chaos.py",
    "daemon/test_failures.py",
    "daemon/test_run.py",
    "daemon/test_status.py",
    "datasets/test_durability.py",
    "kinds/test_closed_loop.py",
    "recording/test_mishaps.py",
    "recording/test_record.py",
    "rollout/test_rollout.py",
    "selftest/test_selftest.py",
    "web/test_page.py",
}


def pytest_collection_modifyitems(items):
    """The folders are mixed, so that one worker computes while the others wait for an arm."""

    def place(item):
        file = item.nodeid.partition("::")[0].removeprefix("tests/")
        return file not in LONGEST, crc32(file.encode())

    items.sort(key=place)
