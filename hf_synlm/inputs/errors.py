"""The one error that users see."""

from collections.abc import Iterable


class InputError(ValueError):
    """A file, name or setting is wrong. The message names the place and the cause."""


def error_at(source: object, line: int | None, cause: str) -> InputError:
    return InputError(f"{source}, line {line}: {cause}" if line else f"{source}: {cause}")


def some(items: Iterable[object], most: int = 6) -> str:
    """The first few items, for a message."""
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
