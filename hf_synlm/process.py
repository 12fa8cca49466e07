"""Settings that make a whole process faster.

They cannot be undone, so they are only for our own processes: the `synlm` command and its workers.
A user's Python program keeps its own settings.
"""

import atexit
import ctypes
import gc
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from malloc.h
_NEW_OBJECTS_PER_COLLECTION = 20_000  # Python 3.11 collects after every 700


def keep_freed_memory() -> None:
    """Stop glibc from returning the memory of large arrays to the system.

    The next training step would need the same memory, and would wait for every page again.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)  # large arrays go on the heap too
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)  # the heap shrinks only if 2 GB of it is free


def collect_garbage_rarely() -> None:
    """Make Python look for reference cycles less often, and not at all when the process ends.

    Importing torch, transformers and Numba makes hundreds of thousands of objects that are never
    garbage. Walking them again and again would take up to a third of a short command's time.
    """
    gc.set_threshold(_NEW_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)  # the last collection skips frozen objects
