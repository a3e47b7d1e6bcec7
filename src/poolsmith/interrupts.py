"""Holds signals back during the few steps that an exception must not cut short.

Python runs a signal's handler between any two steps of the main thread, so Ctrl-C can raise
anywhere. llvmlite would then free an object twice or keep its lock, an import would be left half
done, and a finaliser would swallow the exception.
"""

import ctypes
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from types import FrameType
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

#: Those that a user, a timer or a supervisor sends. Ctrl-C is held back first, and let in last.
_SIGNALS = [
    getattr(signal, f"SIG{name}")
    for name in ("INT", "TERM", "HUP", "QUIT", "ALRM", "VTALRM", "PROF", "XCPU", "USR1", "USR2")
]
#: More than a `struct sigaction` takes on any system.
_ACTION_BYTES = 256
_sigaction = ctypes.CDLL(None).sigaction


def uninterrupted(function: Callable[P, T]) -> Callable[P, T]:
    """The handlers of signals that arrive during the function run once it has ended."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        if threading.current_thread() is not threading.main_thread():
            return function(*args, **kwargs)
        handlers = {n: handler for n in _SIGNALS if callable(handler := signal.getsignal(n))}
        arrived: dict[int, FrameType | None] = {}
        is_holding = True

        def hold(number: Any, frame: FrameType | None) -> None:
            if is_holding:
                arrived[number] = frame
            else:  # A second signal cut the restoring short, or an import has chained to this.
                handlers[number](number, frame)

        try:
            for number in handlers:
                _set_handler(number, hold)
            return function(*args, **kwargs)
        finally:
            try:
                for number in reversed(handlers):
                    if signal.getsignal(number) is hold:
                        _set_handler(number, handlers[number])
            finally:
                is_holding = False
            with ExitStack() as deliveries:  # Each is made, though another's handler raises.
                for number, frame in reversed(arrived.items()):
                    deliveries.callback(handlers[number], number, frame)

    return call


def _set_handler(number: int, handler: Callable[..., Any]) -> None:
    """`signal.signal` alone would also remove the hooks of native libraries, such as Polars'."""
    action = ctypes.create_string_buffer(_ACTION_BYTES)
    _sigaction(number, None, action)
    try:
        signal.signal(number, handler)
    except ValueError:
        pass  # In an embedded interpreter, what `threading` calls the main thread may not be.
    finally:
        _sigaction(number, action, None)
