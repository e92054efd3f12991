"""`so101d serve-policy`."""

import contextlib
import logging
import signal
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def serve_policy(
    spec: Annotated[str, typer.Argument(metavar="SPEC", help="Anything that `run --policy` takes.")],
    host: Annotated[
        str, typer.Option("--host", metavar="HOST", help="0.0.0.0 lets other machines connect.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option("--port", metavar="PORT", min=0, max=65535, help="0 picks a free one.")
    ] = 8000,
) -> None:
    """Serve a policy by openpi's protocol, for `run --policy ws://HOST:PORT` or an openpi client.

    It prints its address once it is ready. With SO101D_API_KEY set, clients must send that key.

    Example: so101d serve-policy wave.py:wave --port 8000
    """
    from so101d.policies.loader import load_policy
    from so101d.policies.outside.server import open_server

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    # It would report each request to the Hub.
    logging.getLogger("httpx").setLevel(logging.WARNING)
    server = open_server(load_policy(spec), host, port)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with server, contextlib.suppress(KeyboardInterrupt):
        shown = f"[{host}]" if ":" in host else host
        print(f"ws://{shown}:{server.socket.getsockname()[1]}", flush=True)
        server.serve_forever()
