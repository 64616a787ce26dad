"""Errors that are the user's to mend. Any other exception is a bug, and keeps its traceback."""

import contextlib
from collections.abc import Iterator


class InputError(Exception):
    """A mistake in an argument or a file, with a message that names it."""

    # The keys that lead to the mistake within nested data, outermost first.
    keys: tuple[str | int, ...] = ()


class BadValueError(InputError, ValueError):
    """A value that cannot be used."""


class BadTypeError(InputError, TypeError):
    """A value of the wrong type."""


@contextlib.contextmanager
def at(key: str | int) -> Iterator[None]:
    """Note that any mistake found within this block lies under ``key``."""
    try:
        yield
    except InputError as error:
        error.keys = (key, *error.keys)
        raise
