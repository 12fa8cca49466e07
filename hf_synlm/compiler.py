"""How Numba compiles this package's kernels: once for all processes, and with a notice."""

import gc
import hashlib
import multiprocessing
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba import types
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

NOTICE = "Compiling kernels for this machine. Later runs will reuse them."
NOTICE_WITHOUT_CACHE = (
    "Compiling kernels. No folder can keep them for later runs: "
    "set NUMBA_CACHE_DIR to one that can."
)
_LONGEST_WAIT_SECONDS = 120


class Kernel(CPUDispatcher):
    """A function that is compiled at its first call, as by `numba.njit(cache=True, **options)`.

    Args:
        py_func: The Python function.
        locals: Numba types for its local variables.
        targetoptions: The options of `numba.njit`.

    Attributes:
        signature: If this is set, the function is compiled for these types alone, and other
            arguments are converted to them.
    """

    signature: str | None = None

    def __init__(
        self, py_func: Callable[..., Any], locals: dict[str, Any], targetoptions: dict[str, Any]
    ) -> None:
        super().__init__(py_func, locals, targetoptions)
        self._cleanup = ExitStack()  # what to undo when `compile` ends, such as the cache's lock
        with suppress(RuntimeError):  # neither the install nor the home folder is writable
            self._cache = _SharedCache(py_func, self._cleanup)

    def compile(self, signature: Any) -> Any:
        """Compile the function for the types in `signature`, or load it from the cache."""
        with global_compiler_lock, self._cleanup:
            # Numba makes many objects, and each full collection would walk all of torch's as well.
            if gc.isenabled():
                gc.disable()
                self._cleanup.callback(gc.enable)
            if not isinstance(self._cache, _SharedCache):  # a cache announces its own misses
                _announce()
            # Numba would compile a kernel again for each constant that another one passes to it.
            entry_point = super().compile(self.signature or tuple(map(types.unliteral, signature)))
            # Once it may not compile again, Numba converts arguments to the types that it has.
            self.disable_compile(self.signature is not None)
            return entry_point


class Subroutine(Kernel):
    """A kernel that only other kernels call. When Python calls it, it runs uncompiled."""

    def __call__(self, *arguments: Any) -> Any:
        return self.py_func(*arguments)


class _SharedCache(FunctionCache):
    """Numba's cache on disk. On a miss, one process compiles while the others wait for it."""

    def __init__(self, function: Callable[..., Any], cleanup: ExitStack) -> None:
        super().__init__(function)
        self.lock_name = f"{function.__module__}.{function.__name__}.lock"
        self.cleanup = cleanup

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the cached code, or None to make Numba compile it while the lock is still held."""
        try:
            cached = super().load_overload(signature, context)
            if cached is not None:
                return cached
        except (ImportError, AttributeError):
            # Another version's cache names a class that has since moved, so empty the cache.
            self.flush()
        import filelock

        _announce()
        lock = filelock.FileLock(Path(self.cache_path, self.lock_name), _LONGEST_WAIT_SECONDS)
        with suppress(OSError, NotImplementedError):  # without the lock, work is only repeated
            self.cleanup.enter_context(lock)
        # Another process may have compiled the function while this one waited for the lock.
        return super().load_overload(signature, context)


@cache
def _announce() -> None:
    """Print the notice, unless another process of this run has printed it."""
    # Workers inherit their parent's key, so it identifies the run.
    run = hashlib.sha256(multiprocessing.current_process().authkey).hexdigest()[:16]
    try:
        # Numba finds a cache folder only for a function, and any plain one of this file will do.
        cache_folder = Path(FunctionCache(_announce.__wrapped__).cache_path)
        # Only the run's first process can make this file.
        (cache_folder / f"announced-{run}").touch(exist_ok=False)
    except FileExistsError:
        return
    except (RuntimeError, OSError):
        print(NOTICE_WITHOUT_CACHE, file=sys.stderr, flush=True)
    else:
        print(NOTICE, file=sys.stderr, flush=True)
