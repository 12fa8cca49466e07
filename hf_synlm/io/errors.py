"""The one error that users see."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager


class InputError(ValueError):
    """A file, name or setting is wrong. The message names the place and the cause."""


# The errors that mean bad input, and not a failure. They give exit status 2.
REFUSALS = (InputError, FileExistsError, NotADirectoryError, IsADirectoryError, PermissionError)


def placed(source: object, line: int | None, text: str) -> str:
    """The text after its place: `file, line 3: text`."""
    return f"{source}, line {line}: {text}" if line else f"{source}: {text}"


def error_at(source: object, line: int | None, cause: str) -> InputError:
    return InputError(placed(source, line, cause))


@contextmanager
def loading(what: str, *others: type[Exception]) -> Iterator[None]:
    """Turn a library's refusal to load something that the user named into one line."""
    refusals: tuple[type[Exception], ...] = (OSError, ValueError, *others)
    try:
        yield
    except refusals as error:
        raise InputError(f"cannot load {what}: {str(error).strip().splitlines()[0]}") from error


def some(items: Iterable[object], most: int = 6) -> str:
    """The first few items, for a message."""
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def listed(names: Sequence[str], joint: str = "and") -> str:
    """The names as in prose: `a, b and c`."""
    return f" {joint} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
