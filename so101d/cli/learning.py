"""`so101d fit`."""

import typer

app = typer.Typer()
