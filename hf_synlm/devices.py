"""The one place that decides the device, the precision and whether kernels are compiled."""

import os
import random
import re
import shutil
import sys
import sysconfig
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note

# Initialisation and stock dropout use torch's global generator. The threads of a Dask worker would
# share it, so only one of them may use torch at a time.
_ONE_AT_A_TIME = threading.RLock()
# If this environment variable is set, a GPU runs plain torch in place of compiled kernels.
PLAIN_PATH = "HF_SYNLM_PLAIN"
# A compute capability numbers a generation of NVIDIA's cards. Triton and bfloat16 need at least
# these.
_TRITONS_CAPABILITY = 7
_BFLOAT16_CAPABILITY = 8


def core_count() -> int:
    """Return the number of cores that this process may use."""
    import joblib

    return int(joblib.cpu_count())


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Run torch on `count` threads inside a `with` block."""
    import torch

    with _ONE_AT_A_TIME:
        before = torch.get_num_threads()
        torch.set_num_threads(count)
        try:
            yield
        finally:
            torch.set_num_threads(before)


@contextmanager
def whole_float32() -> Iterator[None]:
    """Keep the full precision of float32 inside a `with` block.

    cuDNN's recurrent layers would round it to TF32, a format with fewer digits, and so would matrix
    products if a user allows that. The precision `ieee` forbids such rounding.
    """
    import torch

    backends: Any = torch.backends
    # The general setting comes first. A backend that has its own setting does not follow it.
    settings = (
        backends,
        backends.cuda.matmul,
        backends.cudnn.conv,
        backends.cudnn.rnn,
        backends.mkldnn.matmul,
    )
    with ExitStack() as restoring:
        for setting in settings:
            before = setting.fp32_precision
            if before != "ieee":
                restoring.callback(setattr, setting, "fp32_precision", before)
                setting.fp32_precision = "ieee"
        yield


@contextmanager
def seeded_torch(seed: int, device: str = "cpu") -> Iterator[None]:
    """Run torch reproducibly inside a `with` block, and then restore the caller's generators.

    Args:
        seed: The seed of torch's generators.
        device: The device whose generator is seeded, as well as the CPU's.
    """
    import torch

    gpus = [torch.device(device)] if device.startswith("cuda") else []
    # One thread adds up its sums in a fixed order.
    with torch_threads(1), torch.random.fork_rng(gpus), whole_float32():
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Give `seed` to the generators that a user's code may draw from, and then restore them.

    These are the global generators of Python and NumPy, and of torch if it is already imported.
    Importing it here would take seconds.
    """
    of_torch = seeded_torch(seed) if "torch" in sys.modules else nullcontext()
    with _ONE_AT_A_TIME, of_torch:
        python_state, numpy_state = random.getstate(), np.random.get_state()
        random.seed(seed)
        np.random.seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def devices_named(name: str) -> list[str]:
    """Return the devices that a name means.

    The names `auto` and `cuda` mean every GPU. Where there is none, `auto` means the CPU.
    """
    if name == "cpu":
        return ["cpu"]
    if not re.fullmatch(r"auto|cuda(:\d+)?", name):
        raise InputError(f"unknown device {name!r}: choose auto, cpu, cuda or cuda:N")
    import torch

    # The count comes from NVML, which also sees a card that this torch or its driver cannot use.
    count = torch.cuda.device_count()
    if count and not torch.cuda.is_available():
        cure = "check the driver and torch's build"
        cause = f"this machine has a GPU, but torch cannot use it; {cure}"
        if name != "auto":
            raise InputError(f"the device {name} is not available: {cause}")
        note(f"{cause}. The CPU is used instead")
        return ["cpu"]
    gpus = [f"cuda:{index}" for index in range(count)]
    chosen = [gpu for gpu in gpus if name in ("auto", "cuda", gpu)]
    if not chosen and name != "auto":
        raise InputError(f"the device {name} is not available: torch sees {len(gpus)} GPUs")
    return chosen or ["cpu"]


def usual_precision(device: str) -> Literal["float32", "bfloat16"]:
    """Return the default precision of training on a device."""
    import torch

    if not device.startswith("cuda"):
        return "float32"
    # `is_bf16_supported` is true of a T4 or a V100 too, which only emulate it slowly.
    capability, _ = torch.cuda.get_device_capability(device)
    return "bfloat16" if capability >= _BFLOAT16_CAPABILITY else "float32"


@cache
def can_compile(device_type: str) -> bool:
    """Return whether Triton can join small kernels into one on this device type, such as `cuda`."""
    if device_type != "cuda" or os.environ.get(PLAIN_PATH):
        return False
    missing = _missing_for_triton()
    if missing:
        note(f"{missing} is missing, so the GPU takes the plain and slower path")
    return missing is None


def _missing_for_triton() -> str | None:
    """Return the first thing that Triton needs and this machine lacks."""
    import torch

    if not find_spec("triton"):
        return "Triton"
    compilers = filter(None, [os.environ.get("CC"), "gcc", "clang"])
    if not any(shutil.which(name) for name in compilers):
        return "a C compiler"
    # Triton builds a small Python module, so it needs Python's headers. Debian's scheme of install
    # paths, `posix_local`, names a folder without them.
    scheme = sysconfig.get_default_scheme().replace("posix_local", "posix_prefix")
    if not Path(sysconfig.get_path("include", scheme), "Python.h").is_file():
        return "Python.h (often in the package python3-dev)"
    cards = range(torch.cuda.device_count())
    if any(torch.cuda.get_device_capability(card)[0] < _TRITONS_CAPABILITY for card in cards):
        return f"compute capability {_TRITONS_CAPABILITY}"
    return None
