"""The exceptions that poolsmith raises."""

import reprlib
from collections.abc import Iterator
from contextlib import contextmanager


class PoolError(Exception):
    """Base of every error that poolsmith raises on purpose."""


class PoolValueError(PoolError, ValueError):
    """An argument has the right type but breaks a rule."""


class PoolTypeError(PoolError, TypeError):
    """An argument has a type that cannot be used."""


class PoolDeviceError(PoolError, ValueError):
    """The back end that was asked for is missing, or cannot do this."""


class PoolImportError(PoolError, ImportError):
    """A front end needs a package that is not installed."""


def bad_value(name: str, value: object, rule: str) -> PoolValueError:
    return PoolValueError(f"{name}={_brief(value)}: {rule}")


def bad_type(name: str, value: object, rule: str) -> PoolTypeError:
    return PoolTypeError(f"{name}={_brief(value)}: {rule}")


@contextmanager
def blaming(subject: str) -> Iterator[None]:
    """Whatever a library raises for a bad file becomes one line about the subject."""
    try:
        yield
    except PoolError as error:
        raise type(error)(f"{subject}: {error}") from None
    except Exception as error:
        raise PoolValueError(f"{subject}: {' '.join(str(error).split())[:300]}") from error


def _brief(value: object) -> str:
    try:
        return reprlib.repr(value)
    except (ValueError, OverflowError):  # Python refuses to print or measure enormous integers.
        return "<too long to print>"
