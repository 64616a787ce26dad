"""Errors that are the user's to mend. Any other exception is a bug, and keeps its traceback."""


class InputError(Exception):
    """A mistake in an argument or a file, with a message that names it."""

    # The keys that lead to the mistake within nested data, outermost first.
    keys: tuple[str | int, ...] = ()


class BadValueError(InputError, ValueError):
    """A value that cannot be used."""


class BadTypeError(InputError, TypeError):
    """A value of the wrong type."""


class at:
    """Note that any mistake found within this block lies under ``key``.

    Each item of a long list enters several, and a class is far quicker than a generator.
    """

    def __init__(self, key: str | int) -> None:
        self._key = key

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, InputError):
            error.keys = (self._key, *error.keys)
