"""The `poolsmith` command."""

import sys

import typer

from poolsmith.cli import arrays, machine, models
from poolsmith.errors import PoolError

app = typer.Typer(
    help="Fast, exact pooling.",
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("run")(arrays.run)
app.command("inspect")(models.inspect)
app.command("emit")(models.emit)
app.command("info")(machine.info)


def main() -> None:
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="poolsmith", standalone_mode=False))
    except (PoolError, typer.TyperException) as error:
        message = getattr(error, "format_message", error.__str__)()
        sys.exit(f"poolsmith: {models.printable(message)}")
