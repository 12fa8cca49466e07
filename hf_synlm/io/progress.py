"""Progress of long work, on standard error."""

import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import timedelta

# Seconds before the first line, and between lines.
TERMINAL_PAUSES = (2.0, 0.5)
LOG_PAUSES = (15.0, 30.0)
# No time is foretold before this share is done, since the first steps include starting up.
_TELLING_SHARE = 0.02
_ERASE_LINE = "\x1b[K"


@dataclass
class _Task:
    name: str
    total: int | None
    is_steady: bool
    done: int = 0
    started: float = field(default_factory=time.monotonic)

    def advance(self, steps: int = 1) -> None:
        self.done += steps

    def count(self) -> str:
        of_total = f" of {self.total:,}" if self.total else ""
        return f"{self.name}: {self.done:,}{of_total}"

    def times(self) -> str:
        seconds = time.monotonic() - self.started
        text = f"{timedelta(seconds=round(seconds))} so far"
        if self.is_steady and self.total and _TELLING_SHARE <= self.done / self.total < 1:
            seconds_left = seconds * (self.total / self.done - 1)
            text += f", about {timedelta(seconds=round(seconds_left))} left"
        return text


_open_tasks: ContextVar[list[_Task] | None] = ContextVar("open_tasks", default=None)


@contextmanager
def progress(
    name: str, total: int | None = None, is_steady: bool = True
) -> Iterator[Callable[..., None]]:
    """Give a context that shows how far the work inside it has come.

    A terminal gets one line that renews itself, and a log or a notebook an occasional plain line.
    Short work and worker processes show nothing. A task opened inside another shares its line.

    Args:
        name: What is counted, such as `Sentences`.
        total: How many there will be, if that is known.
        is_steady: Whether the steps so far tell how long the rest will take. If not, the line
            gives no estimate of the time left.

    Yields:
        The function `advance(steps=1)`, which costs one addition and so may be called often.

    >>> with progress("Sentences", len(sentences)) as advance:
    ...     for batch in batches:
    ...         advance(len(batch))
    """
    task = _Task(name, total, is_steady)
    tasks = _open_tasks.get()
    if multiprocessing.parent_process() is not None or total == 0:
        yield task.advance
    elif tasks:  # the outermost task's thread prints this one too
        tasks.append(task)
        try:
            yield task.advance
        finally:
            tasks.remove(task)
    else:
        tasks = [task]
        finished = threading.Event()
        token = _open_tasks.set(tasks)
        # A thread, so that the line also appears while one step takes minutes.
        printer = threading.Thread(target=_print_until, args=(finished, tasks), daemon=True)
        printer.start()
        try:
            yield task.advance
        finally:
            finished.set()
            printer.join()
            _open_tasks.reset(token)


def _print_until(finished: threading.Event, tasks: list[_Task]) -> None:
    is_terminal = sys.stderr.isatty()
    first_pause, pause = TERMINAL_PAUSES if is_terminal else LOG_PAUSES
    if finished.wait(first_pause):
        return
    while True:
        line = f"{'; '.join(task.count() for task in tasks)} ({tasks[0].times()})"
        # The cursor goes back to the line's start, so that a warning is written over the line and
        # not after it.
        shown = f"{_ERASE_LINE}{line}\r" if is_terminal else f"{line}\n"
        print(shown, end="", file=sys.stderr, flush=True)
        if finished.wait(pause):
            break
    if is_terminal:
        print(_ERASE_LINE, end="", file=sys.stderr, flush=True)
