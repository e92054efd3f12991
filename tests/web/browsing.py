"""A browser on the dashboard, and a network between the two that can be slow or silent."""

import socket
import threading
import time
from contextlib import suppress

from axe_playwright_python.base import AXE_SCRIPT

from tests.web.serving import program

DESK, PHONE, SIDEWAYS = (1440, 900), (390, 720), (720, 340)
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
AXE_FINDINGS = """axe.run().then(found => found.violations.map(
    each => `${each.id}: ${each.nodes.map(node => node.target).join(", ")}`))"""


def launch_chromium(playwright):
    return playwright.chromium.launch(executable_path=program("chromium"), args=FLAGS)


def resize(page, size):
    page.set_viewport_size({"width": size[0], "height": size[1]})


def axe_findings(page):
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE_SCRIPT)
    return page.evaluate(AXE_FINDINGS)


class Network:
    """Relays to a loopback port. Each piece takes `delay` seconds, and while `silent` it is lost."""

    def __init__(self, port):
        self.delay, self.silent, self._port = 0, False, port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                try:
                    far = socket.create_connection(("127.0.0.1", self._port))
                except OSError:
                    near.close()
                    continue
                for ends in ((near, far), (far, near)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, source, sink):
        with source, suppress(OSError):
            while piece := source.recv(1 << 20):
                time.sleep(self.delay)
                if not self.silent:
                    sink.sendall(piece)
            sink.shutdown(socket.SHUT_RDWR)
