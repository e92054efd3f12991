"""`so101d dataset view`."""

import os
import sys
from contextlib import closing, suppress
from typing import Annotated

import typer

from so101d.cli.options import dataset_to_read
from so101d.core.text import printable

app = typer.Typer()


@app.command()
def view(
    dataset: Annotated[str, typer.Argument(metavar="DATASET", help="A LeRobot dataset's folder or Hub ID.")],
    http: Annotated[
        str,
        typer.Option(
            metavar="HOST:PORT",
            help="Where to listen. With only a port, only this computer can connect. Default: a free port.",
            show_default=False,
        ),
    ] = "0",
    read_only: Annotated[
        bool, typer.Option("--read-only", help="Do not allow changes to the dataset.")
    ] = False,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
) -> None:
    """Watch, label, trim and drop episodes in a web browser. It needs no arm.

    Example: so101d dataset view data/pick
    """
    from so101d.files.hub import hub_name
    from so101d.web.episodes.jobs import Place
    from so101d.web.episodes.link import WorkerLink

    root = dataset_to_read(dataset)
    name = printable(dataset.strip() if hub_name(dataset) else root.resolve().name)
    place = Place(str(root.resolve()), read_only=read_only)
    with closing(WorkerLink()) as worker, suppress(KeyboardInterrupt):
        # It reads the dataset while the rest is imported.
        worker.prepare(place)
        from so101d.core.settings import WebSettings
        from so101d.daemon.web_host import Listener
        from so101d.datasets.layout import read_info
        from so101d.web.episodes import viewer

        read_info(root)
        listener = Listener(http, WebSettings(), "your dataset")
        _announce(f"{listener.url}episodes", no_browser)
        viewer.view(name, place, worker, listener.socket, listener.hosts, listener.token)


def _announce(url: str, no_browser: bool) -> None:
    print(f"Episodes: {url}", flush=True)
    print("Press Ctrl-C to end.", file=sys.stderr)
    # Without a screen, a text browser would take over the terminal.
    has_screen = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    if has_screen and sys.stdout.isatty() and not no_browser:
        typer.launch(url)
