"""A pretended CUDA device. Its tensors say that they are on a card, and refuse what a card would.

Autograd runs beneath this mode, so the backward pass is not watched.
"""

from contextlib import contextmanager, nullcontext
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

CARD, HOST = torch.device("cuda", 0), torch.device("cpu")
_ANSWERS = {"device": CARD, "is_cuda": True, "is_cpu": False}
_MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "__set__"}
_PACKING = {"_pack_padded_sequence", "_pad_packed_sequence"}
_WAITS = {"item", "tolist", "cpu", "nonzero", "__bool__", "__int__", "__float__", "__index__"}
_NO_TENSORS = {int, float, bool, str, slice, type(None), torch.dtype, torch.Size}
_Generator = torch.Generator


def tensors_in(values):
    """The tensors among some values and in their lists. Torch's `tree_leaves` is far slower."""
    found = []
    for value in values:
        # For anything but a tensor, `isinstance(value, Tensor)` is slow.
        if type(value) in _NO_TENSORS:
            continue
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, (tuple, list)):
            found += tensors_in(value)
    return found


def is_on_card(tensor):
    return "is_on_card" in vars(tensor.untyped_storage())


def placed(result):
    """Put the tensors of a result on the card. The mark is on the storage, so views have it too."""
    for tensor in tensors_in([result]):
        tensor.untyped_storage().is_on_card = True
    return result


class FakeCard(TorchFunctionMode):
    """`waits` names each call at which the CPU would have stood still until the card was done."""

    def __init__(self):
        super().__init__()
        self.waits, self.calls = [], 0

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        name, keywords = function.__name__, keywords or {}
        tensors = tensors_in([*arguments, *keywords.values()])
        on_the_cpu = [tensor for tensor in tensors if not is_on_card(tensor)]
        is_there = len(on_the_cpu) < len(tensors)
        if is_there:
            self.calls += 1
            if name == "__get__" and function.__self__.__name__ in _ANSWERS:
                return _ANSWERS[function.__self__.__name__]
            if name in ("numpy", "__array__", "pin_memory"):
                raise TypeError(f"{name} of a tensor on the card")
            if name in _WAITS:
                self.waits.append(name)
        if name in ("to", "cpu", "pin_memory"):
            return self._moved(name, *arguments, **keywords)
        if keywords.get("device") is not None and name != "_parse_to":
            if torch.device(keywords["device"]).type != "cuda":
                return function(*arguments, **keywords)
            if name in ("tensor", "as_tensor") and not is_there:
                self.waits.append(name)
            return placed(function(*arguments, **keywords | {"device": HOST}).clone())
        if not is_there:
            return function(*arguments, **keywords)

        if on_the_cpu:
            _refuse_mixing(name, arguments, on_the_cpu)
        result = function(*arguments, **keywords)
        if name != "copy_":
            placed(result[0] if name in _PACKING else result)
        return result

    def _moved(self, name, tensor, *arguments, **keywords):
        device, dtype = HOST, None
        if name == "to":
            device, dtype, *_ = torch._C._nn._parse_to(*arguments, **keywords)
        if arguments and isinstance(arguments[0], Tensor) and is_on_card(arguments[0]):
            device = CARD
        was_there = is_on_card(tensor)
        goes_there = was_there if device is None else device.type == "cuda"
        if goes_there and not was_there and not keywords.get("non_blocking"):
            self.waits.append(name)
        result = tensor.to(dtype or tensor.dtype, copy=goes_there != was_there)
        return placed(result) if goes_there else result


def _refuse_mixing(name, arguments, on_the_cpu):
    """Raise an error unless a card would take these tensors of a call from the CPU."""
    if name in ("__getitem__", "__setitem__") and is_on_card(arguments[0]):  # it takes indices
        on_the_cpu = [tensor for tensor in tensors_in(arguments[2:]) if not is_on_card(tensor)]
    if name in {*_PACKING, "lstm", "rnn_tanh"}:  # lengths stay on the CPU
        on_the_cpu = [tensor for tensor in on_the_cpu if tensor.is_floating_point()]
    if name not in _MAY_MIX and any(tensor.dim() for tensor in on_the_cpu):
        raise RuntimeError(f"{name} of tensors on the card and on the CPU")


class _AnyGenerator(_Generator):
    def __new__(cls, device=None):
        return _Generator()


@contextmanager
def fake_card(capability=(9, 0), free_bytes=2**33):
    cuda = {
        "device_count": lambda: 1,
        "is_available": lambda: True,
        "get_device_capability": lambda device=None: capability,
        "get_device_name": lambda device=None: "a pretended card",
        "mem_get_info": lambda device=None: (free_bytes, free_bytes),
        "get_rng_state": lambda device=None: None,
        "set_rng_state": lambda state, device=None: None,
        "synchronize": lambda device=None: None,
        "device": nullcontext,
        "device_of": nullcontext,
    }
    with (
        mock.patch.multiple(torch.cuda, **cuda),
        mock.patch("torch.Generator", _AnyGenerator),
        mock.patch("torch.backends.cudnn.is_acceptable", return_value=False),
        FakeCard() as card,
    ):
        yield card
