"""The `poolsmith` command."""

import sys

import typer

from poolsmith.cli import models
from poolsmith.errors import PoolError

app = typer.Typer(
    help="Fast, exact pooling.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("inspect")(models.inspect)
app.command("emit")(models.emit)


def main() -> None:
    try:
        app(prog_name="poolsmith")
    except PoolError as error:
        sys.exit(f"poolsmith: {models.printable(str(error))}")
