"""The one exception that bad input raises."""

from collections.abc import Iterable


class InputError(ValueError):
    """The caller's input can't be used. The message is one sentence that names the cause.

    >>> try:
    ...     sm.fit(data, modes=0)
    ... except sm.InputError as error:
    ...     print(error)
    modes (unless "auto") must be a whole number from 1 to 10, but it is 0.
    """


def require_choice(name: str, value: object, allowed: Iterable[object]) -> None:
    """Refuse a setting that isn't one of `allowed`."""
    options = list(allowed)
    if value not in options:
        raise InputError(f"{name} must be one of {', '.join(map(repr, options))}, but it is {value!r}.")
