"""A pretended CUDA device. Its tensors say that they are on a card, and refuse what a card would.

Autograd runs beneath this mode, so the backward pass is not watched.
"""

import weakref
from contextlib import contextmanager, nullcontext
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CARD, HOST = torch.device("cuda", 0), torch.device("cpu")
_ANSWERS = {"device": CARD, "is_cuda": True, "is_cpu": False}
_MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "__set__"}
_PACKING = {"_pack_padded_sequence", "_pad_packed_sequence"}
_WAITS = {"item", "tolist", "cpu", "nonzero", "__bool__", "__int__", "__float__", "__index__"}
_Generator = torch.Generator
_storages = weakref.WeakSet()  # of all pretended cards, since cached tensors outlive a test


class FakeCard(TorchFunctionMode):
    """`waits` names each call at which the CPU would have stood still until the card was done."""

    def __init__(self):
        super().__init__()
        self.waits, self.calls = [], 0

    def holds(self, value):
        return isinstance(value, Tensor) and value.untyped_storage() in _storages

    def placed(self, result):
        _storages.update(
            own.untyped_storage() for own in tree_leaves(result) if isinstance(own, Tensor)
        )
        return result

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        name, keywords = function.__name__, dict(keywords or {})
        tensors = [own for own in tree_leaves((arguments, keywords)) if isinstance(own, Tensor)]
        is_there = any(map(self.holds, tensors))
        self.calls += is_there
        if is_there and name == "__get__" and function.__self__.__name__ in _ANSWERS:
            return _ANSWERS[function.__self__.__name__]
        if is_there and name in ("numpy", "__array__", "pin_memory"):
            raise TypeError(f"{name} of a tensor on the card")
        if is_there and name in _WAITS:
            self.waits.append(name)
        if name in ("to", "cpu", "pin_memory"):
            return self._moved(name, *arguments, **keywords)
        if keywords.get("device") is not None and name != "_parse_to":
            if torch.device(keywords["device"]).type != "cuda":
                return function(*arguments, **keywords)
            self.waits += [name] * (name in ("tensor", "as_tensor") and not is_there)
            return self.placed(function(*arguments, **keywords | {"device": HOST}).clone())
        if not is_there:
            return function(*arguments, **keywords)
        # A card takes indices from the CPU.
        if name in ("__getitem__", "__setitem__") and self.holds(arguments[0]):
            tensors = [own for own in arguments[2:] if isinstance(own, Tensor)]
        if name in {*_PACKING, "lstm", "rnn_tanh"}:  # lengths stay on the CPU
            tensors = [own for own in tensors if own.is_floating_point()]
        if name not in _MAY_MIX and any(own.dim() and not self.holds(own) for own in tensors):
            raise RuntimeError(f"{name} of tensors on the card and on the CPU")
        result = function(*arguments, **keywords)
        self.placed(None if name == "copy_" else result[0] if name in _PACKING else result)
        return result

    def _moved(self, name, tensor, *arguments, **keywords):
        device, dtype = (
            (HOST, None) if name != "to" else torch._C._nn._parse_to(*arguments, **keywords)[:2]
        )
        if arguments and self.holds(arguments[0]):
            device = CARD
        goes_there = self.holds(tensor) if device is None else device.type == "cuda"
        if goes_there and not self.holds(tensor) and not keywords.get("non_blocking"):
            self.waits.append(name)
        result = tensor.to(dtype or tensor.dtype, copy=goes_there != self.holds(tensor))
        return self.placed(result) if goes_there else result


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
