"""Choosing where neural models run."""

import re

from hf_synlm.inputs.errors import InputError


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
