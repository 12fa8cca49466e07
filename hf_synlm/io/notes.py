"""The one way to tell users what was guessed, skipped or not understood.

A note is a Python warning. The command line prints it instead, and a study also keeps it for its report.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from hf_synlm.io.errors import placed


class InputWarning(UserWarning):
    """Input was accepted, but perhaps not as it was meant. The message names the place and what was done."""


def _warn(text: str) -> None:
    # `warnings.warn` would stay silent when a notebook's cell reads the same file again.
    warnings.warn_explicit(text, InputWarning, "hf_synlm", 0, "hf_synlm")


_listener: ContextVar[Callable[[str], None]] = ContextVar("listener", default=_warn)


def note(text: str) -> None:
    """Tell the user something about their input."""
    _listener.get()(text)


def note_at(source: object, line: int | None, text: str) -> None:
    """Give a note about a place. For a fault that recurs, give one, with a count and the first line."""
    note(placed(source, line, text))


def printed_notes() -> AbstractContextManager[list[str]]:
    """A context in which notes are printed on standard error, each once."""
    return _sent_to(lambda text: print(f"warning: {text}", file=sys.stderr))


def kept_notes(*, passed_on: bool = True) -> AbstractContextManager[list[str]]:
    """A context that gives the list of the notes made in it. With `passed_on`, the user still sees them."""
    return _sent_to(_listener.get() if passed_on else lambda text: None)


@contextmanager
def _sent_to(listener: Callable[[str], None]) -> Iterator[list[str]]:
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
