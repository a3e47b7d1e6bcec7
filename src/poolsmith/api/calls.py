"""The way into the engine, which is loaded by the first call so that importing stays light."""

from collections.abc import Callable
from typing import Any

from poolsmith.arrays.host import Array
from poolsmith.runtime.lock import ENGINE_LOCK


def _first_call(*arguments: Any) -> Array:
    global call
    with ENGINE_LOCK:
        from poolsmith.api.dense import dispatcher

    call = dispatcher().recall
    return call(*arguments)


#: `call(x, out, *options)`, with the options in the order of `Options`.
call: Callable[..., Array] = _first_call
