"""Choosing where neural models run."""

import ctypes
import platform
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from hf_synlm.inputs.errors import InputError

# Initialisation and stock dropout use torch's global generator, which a Dask worker's threads would share.
_ONE_AT_A_TIME = threading.RLock()
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from malloc.h


@contextmanager
def seeded_torch(seed: int) -> Iterator[None]:
    """Training whose result does not depend on what else runs, or on the number of jobs."""
    import torch

    with _ONE_AT_A_TIME:
        torch.set_num_threads(1)  # sums in a fixed order
        torch.manual_seed(seed)
        yield


def keep_freed_memory() -> None:
    """glibc would return every large array to the system, and fault its pages in again at the next step."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def devices_named(name: str) -> list[str]:
    """`auto` and `cuda` mean every GPU; `auto` falls back to the CPU."""
    if name == "cpu":
        return ["cpu"]
    if not re.fullmatch(r"auto|cuda(:\d+)?", name):
        raise InputError(f"unknown device {name!r}: choose auto, cpu, cuda or cuda:N")
    import torch

    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    chosen = [gpu for gpu in gpus if name in ("auto", "cuda", gpu)]
    if not chosen and name != "auto":
        raise InputError(f"the device {name} is not available: torch sees {len(gpus)} GPUs")
    return chosen or ["cpu"]
