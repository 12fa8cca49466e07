"""The one error that users see, and helpers for writing its messages."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager


class InputError(ValueError):
    """A file, name or setting is wrong. The message names the place and the cause."""


# The errors that mean bad input, and not a failure. They give exit status 2.
REFUSALS = (InputError, FileExistsError, NotADirectoryError, IsADirectoryError, PermissionError)


def placed(source: object, line: int | None, text: str) -> str:
    """Return `text` after its `source` and its `line`, if any: `words.csv, line 3: text`."""
    return f"{source}, line {line}: {text}" if line else f"{source}: {text}"


def error_at(source: object, line: int | None, cause: str) -> InputError:
    """Return an error about a place in the user's input, for the caller to raise.

    Args:
        source: The file, or what else to call the input.
        line: The line, counted from 1. With None or 0 the error is about the whole input.
        cause: What is wrong, and what to do about it.
    """
    return InputError(placed(source, line, cause))


@contextmanager
def loading(what: str, *others: type[Exception]) -> Iterator[None]:
    """Give a context in which a library's failure to load something becomes an `InputError`.

    Args:
        what: The thing that the user named, to follow "cannot load" in the message.
        others: The errors to catch besides `OSError` and `ValueError`.
    """
    refusals: tuple[type[Exception], ...] = (OSError, ValueError, *others)
    try:
        yield
    except refusals as error:
        message = str(error).strip() or type(error).__name__
        raise InputError(f"cannot load {what}: {message.splitlines()[0]}") from error


def some(items: Iterable[object], most: int = 6) -> str:
    """Return the first `most` of the items for a message, as in `a, b, c and 12 more`."""
    names = [str(item) for item in items]
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def listed(names: Sequence[str], joint: str = "and") -> str:
    """Return the names as in prose, with `joint` before the last: `a, b and c`."""
    all_but_last = ", ".join(names[:-1])
    return f"{all_but_last} {joint} {names[-1]}" if all_but_last else names[-1]
