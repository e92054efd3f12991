"""`so101d dataset`: looking after recordings."""

import typer

app = typer.Typer(help="Look after recordings.", no_args_is_help=True)
