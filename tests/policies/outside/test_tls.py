"""`wss://`, against a loopback server with a certificate of its own."""

import asyncio
import shutil
import ssl
import subprocess
import threading

import numpy as np
import pytest
from websockets.asyncio.server import serve

from so101d import Error, Observation, load_policy
from tests.policies.outside.wire import pack

CHUNK = np.arange(60, dtype=np.float32).reshape(10, 6)

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")


@pytest.fixture
def with_server(tmp_path):
    """Calls `client(spec)` on another thread, while this one serves."""
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test -addext"
    subprocess.run([*command.split(), "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")

    async def talk(connection):
        await connection.send(b"\x80")
        async for _ in connection:
            await connection.send(pack({"actions": CHUNK}))

    async def run(client):
        async with serve(talk, "127.0.0.1", 0, ssl=context) as server:
            port = server.sockets[0].getsockname()[1]
            return await asyncio.to_thread(client, f"wss://127.0.0.1:{port}#units=degrees")

    return lambda client: asyncio.run(run(client))


def ask(spec):
    return load_policy(spec)(Observation(np.zeros(6), {})).targets


def test_the_certificate_is_checked(with_server, tmp_path, monkeypatch):
    with pytest.raises(Error, match="certificate verify failed"):
        with_server(ask)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    assert np.array_equal(with_server(ask), CHUNK)


def test_no_session_is_shared_between_threads(with_server, tmp_path, monkeypatch):
    """OpenSSL forbids it, but fails too rarely for a test to wait for."""
    threads = {}

    def noted(method):
        def call(session, *arguments):
            threads.setdefault(session, set()).add(threading.get_ident())
            return method(session, *arguments)

        return call

    for kind, name in [(ssl.SSLObject, "write"), (ssl.SSLSocket, "send")]:
        monkeypatch.setattr(kind, name, noted(getattr(kind, name)))
        monkeypatch.setattr(kind, "read", noted(kind.read))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    with_server(ask)
    assert [len(users) for users in threads.values()] == [1, 1]
