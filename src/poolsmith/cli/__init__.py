"""The `poolsmith` command."""

import re
import signal
import sys
from contextlib import suppress
from typing import Any, NoReturn

import typer

from poolsmith.cli import arrays, machine, models
from poolsmith.errors import PoolError

app = typer.Typer(
    help="Fast, exact pooling.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # The other kind of help shows each switch as taking a value.
)
app.command("run")(arrays.run)
app.command("inspect")(models.inspect)
app.command("emit")(models.emit)
app.command("info")(machine.info)

_ENDING_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGXCPU
#: Python's arguments whose flags have other names.
_RENAMED = {"shapes": "--shape", "nodes": "--node", "directory": "--output"}
_QUOTED = r"(?<!\w)'(?:[^'\\]|\\.)*'" + r'|"(?:[^"\\]|\\.)*"'
#: A name and any entry of it; and then an equals sign, which a switch or a mere mention loses.
_ARGUMENT = r"(?<![\w./-])(\w+)(?:\[[0-9]+\])?(?:=True\b|=(?=[ ,;]|$)|(=))"


class _Stopped(BaseException):
    """A signal, as an exception, so that drafts are removed on the way out."""


def _stop(number: int, _: Any) -> NoReturn:
    raise _Stopped(signal.Signals(number))


def main() -> None:
    arguments = sys.argv[1:] or ["--help"]
    # One that is ignored, as under nohup, stays so.
    heeded = [number for number in _ENDING_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    earlier = {number: signal.signal(number, _stop) for number in heeded}
    try:
        sys.exit(app(arguments, prog_name="poolsmith", standalone_mode=False))
    except _Stopped as stop:
        (number,) = stop.args
        for each in heeded:
            signal.signal(each, signal.SIG_DFL)
        with suppress(OSError):  # After a hang-up, there is no terminal to write to.
            print(f"poolsmith: stopped by {number.name}", file=sys.stderr, flush=True)
        signal.raise_signal(number)  # A shell ends its loop only if the command dies by the signal.
    except typer.TyperException as error:
        _fail(getattr(error, "format_message", error.__str__)())
    except PoolError as error:
        _fail(_with_flags(str(error), arguments))
    except MemoryError as error:
        _fail(f"out of memory: {error}")
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _fail(message: str) -> NoReturn:
    sys.exit(f"poolsmith: {models.printable(message)}")


def _with_flags(message: str, arguments: list[str]) -> str:
    """From `pad_mode='edge'` to `--pad-mode='edge'`. Whatever is quoted is the user's own text."""
    commands = typer.main.get_command(app).commands  # type: ignore[attr-defined]
    parameters = next(commands[each] for each in arguments if each in commands).params
    flags = {each.name: each.opts[0] for each in parameters if each.opts[0][0] == "-"} | _RENAMED

    def as_typed(match: re.Match[str]) -> str:
        return flags[match[1]] + (match[2] or "") if match[1] in flags else match[0]

    return re.sub(f"{_QUOTED}|{_ARGUMENT}", as_typed, message)
