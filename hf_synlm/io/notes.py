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
    _listener.get()(text)


def note_at(source: object, line: int | None, text: str) -> None:
    """A fault that recurs gets one note, with a count and its first line."""
    note(placed(source, line, text))


def printed_notes() -> AbstractContextManager[list[str]]:
    return _heard_by(lambda text: print(f"warning: {text}", file=sys.stderr))


def kept_notes(*, passed_on: bool = True) -> AbstractContextManager[list[str]]:
    """The notes made within, which also go where they would have gone unless `passed_on` is off."""
    return _heard_by(_listener.get() if passed_on else lambda text: None)


@contextmanager
def _heard_by(listener: Callable[[str], None]) -> Iterator[list[str]]:
    heard: list[str] = []

    def hear_once(text: str) -> None:
        if text not in heard:
            heard.append(text)
            listener(text)

    token = _listener.set(hear_once)
    try:
        yield heard
    finally:
        _listener.reset(token)
