"""The one way to tell users what was guessed, skipped or not understood.

A note is a Python warning. The command line prints it instead, and a study also keeps it for its
report.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from hf_synlm.io.errors import placed


class InputWarning(UserWarning):
    """Input was accepted, but perhaps not as it was meant. The message says what was done."""


def _warn(text: str) -> None:
    # `warnings.warn` would stay silent when a notebook's cell reads the same file again.
    warnings.warn_explicit(text, InputWarning, filename="hf_synlm", lineno=0, module="hf_synlm")


# The function that receives each note.
_listener: ContextVar[Callable[[str], None]] = ContextVar("listener", default=_warn)


def note(text: str) -> None:
    """Tell the user something about their input, in a `text` that starts in lower case."""
    _listener.get()(text)


def note_at(source: object, line: int | None, text: str) -> None:
    """Give a note about a place in the user's input.

    Args:
        source: The file, or what else to call the input.
        line: The line, counted from 1, or None. For a fault that recurs, call this once, with its
            first line, and put the count in the `text`.
        text: What was found, and what was done about it.
    """
    note(placed(source, line, text))


def printed_notes() -> AbstractContextManager[list[str]]:
    """Return a context in which notes are printed on standard error, each once."""
    return _sent_to(lambda text: print(f"warning: {text}", file=sys.stderr))


def kept_notes(*, passed_on: bool = True) -> AbstractContextManager[list[str]]:
    """Return a context that gives the list of the notes made in it.

    Args:
        passed_on: Whether the user still sees them.
    """
    return _sent_to(_listener.get() if passed_on else lambda text: None)


@contextmanager
def _sent_to(listener: Callable[[str], None]) -> Iterator[list[str]]:
    """Send each different note to the `listener` once, and yield the growing list of them."""
    seen: list[str] = []

    def send_once(text: str) -> None:
        if text not in seen:
            seen.append(text)
            listener(text)

    token = _listener.set(send_once)
    try:
        yield seen
    finally:
        _listener.reset(token)
