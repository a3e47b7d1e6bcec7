"""The way into the engine, which is loaded by the first call so that importing stays light."""

from collections.abc import Callable
from typing import Any

from poolsmith.lock import engine


def _first_call(*arguments: Any) -> Any:
    global call
    call = engine("api.dense").dispatcher().recall
    return call(*arguments)


#: `call(x, out, *options)`, with the options in the order of `Options`.
call: Callable[..., Any] = _first_call
