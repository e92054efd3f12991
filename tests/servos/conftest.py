import os
import threading
import tty

import pytest

from so101d.servos.bus import Bus


class Peer:
    """The far end of a pseudo-terminal, which answers each request with the next scripted bytes."""

    def __init__(self):
        self.end, self._theirs = os.openpty()
        tty.setraw(self._theirs)
        self.path = os.ttyname(self._theirs)
        self.heard = []

    def answer(self, *replies):
        """Each reply is a list of pieces, written one by one."""

        def serve():
            for pieces in replies:
                self.heard.append(os.read(self.end, 4096))
                for piece in pieces:
                    os.write(self.end, piece)

        self.thread = threading.Thread(target=serve, daemon=True)
        self.thread.start()


@pytest.fixture
def peer():
    return Peer()


@pytest.fixture
def scripted_bus(peer):
    with Bus(peer.path) as bus:
        yield bus


@pytest.fixture
def bus(bench):
    with Bus(str(bench.rig.follower.port)) as bus:
        yield bus
