"""Checking that a device's fast paths give the same numbers as the plain path.

The plain path is a model's own forward pass, in float64 on the CPU. The fast paths run several
models at once, as the members of a `Group`, through this package's kernels. `synlm check` prints
the comparison, and a study makes it before it first trains a model on a GPU.
"""

import copy
import math
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import metadata
from importlib.util import find_spec
from typing import Any, NamedTuple, cast

import numpy as np
import torch

from hf_synlm.arrays import Floats, Sequences
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.data.texts import CorpusTexts
from hf_synlm.devices import PLAIN_PATH, seeded_torch, usual_precision
from hf_synlm.grammar.loading import load_grammar
from hf_synlm.io.errors import InputError
from hf_synlm.kernels.grouped import Dropout
from hf_synlm.models.architecture import Neural
from hf_synlm.models.batches import blocks
from hf_synlm.models.language_model import Method
from hf_synlm.models.neural.group_model import GroupModel
from hf_synlm.models.recipe import Precision
from hf_synlm.models.registry import Design, Registry
from hf_synlm.search.beam import Beam
from hf_synlm.training.group import Group
from hf_synlm.trees.forest import Forest

MODELS = ("transformer", "lstm", "srn", "rnng-td", "srnng-lc", "tg-td")
# The largest difference that passes, as a share of the reference's size. Rounding stays well under
# these, and a wrong kernel is off by about 1.
TOLERANCE = {"float32": 2e-3, "bfloat16": 0.15}
_SENTENCES = 12
_BLOCK_SIZE = 32
_BEAM = Beam(size=8, word_size=3)


class Finding(NamedTuple):
    """How one fast path of one model compares with the plain path.

    Attributes:
        model: The model's name.
        path: What was compared: `loss`, `gradients` or `search`.
        precision: The precision of the fast path.
        difference: The norm of the difference between the two, over the norm of the plain result.
        seconds: The time of the fast path.
        plain_seconds: The time of the same work, done for one model at a time. The loss and the
            gradients are timed on the same device in float32, and search on the CPU in float64.
    """

    model: str
    path: str
    precision: str
    difference: float
    seconds: float
    plain_seconds: float

    @property
    def agrees(self) -> bool:
        """Whether the difference is small enough to come from rounding."""
        return self.difference <= TOLERANCE[self.precision]


def versions(device: str) -> str:
    """Return a sentence that names the device, and the versions of Python and the libraries."""
    found = []
    for name in ("torch", "triton", "numba", "transformers"):
        if find_spec(name) and list(metadata.distributions(name=name)):
            found.append(f"{name} {metadata.version(name)}")
    hardware = "CPU"
    if device != "cpu":
        hardware = f"{torch.cuda.get_device_name(device)}, CUDA {torch.version.cuda}"
    return f"{hardware}; Python {platform.python_version()}, {', '.join(found)}."


def check_device(device: str, names: Sequence[str] = MODELS) -> Iterator[Finding]:
    """Check the models with these names on a device, in float32 and in its usual precision."""
    fold = Fold(load_grammar(), sentences=100)  # the built-in grammar `wordorder`
    # Two opposite word orders, so that the group's members get different sentences.
    corpora = [Corpus(fold, order, comp="L") for order in ("LLLLLL", "RRRRRR")]
    precisions = cast(list[Precision], list(dict.fromkeys(["float32", usual_precision(device)])))
    for name in names:
        yield from check_model(Registry().design(name), corpora, device, precisions)


def require_agreement(
    design: Design, corpora: Sequence[Corpus], device: str, precision: Precision
) -> None:
    """Refuse to train on a device whose fast paths give other numbers than the plain one.

    `design`, `corpora` and `device` are as `check_model` takes them, and `precision` is that of the
    training.
    """
    for found in check_model(design, corpora, device, [precision], is_timed=False):
        if not found.agrees:
            cure = f"Set {PLAIN_PATH}=1 to leave out compiled kernels"
            if found.precision != "float32":
                cure += ", or try --precision float32"
            raise InputError(
                f"on {device}, {design.name}'s {found.path} in {found.precision} and those of the "
                f"plain path differ by {found.difference:.2g} of their size, so nothing was "
                f"trained. {cure}; synlm check shows what agrees"
            )


def check_model(
    design: Design,
    corpora: Sequence[Corpus],
    device: str,
    precisions: Sequence[Precision],
    is_timed: bool = True,
) -> list[Finding]:
    """Compare a group's loss, gradients and search with the plain path, on a few sentences.

    Args:
        design: A neural model. It is built with random weights and no dropout.
        corpora: One fold in several word orders, whose sentences are equally long. Each order gets
            a member of the group.
        device: Where the fast paths run.
        precisions: The precisions in which the loss and the gradients are checked.
        is_timed: Whether to measure the seconds, which takes twice as long. Otherwise they are NaN.

    Returns:
        The findings, of which there are none for a model that cannot train in a group.
    """
    architecture = cast(Neural, design.architecture)
    fold = corpora[0].fold
    encoding = fold.encoding(design.strategy)  # with the parser actions that it reads, if any
    config = architecture.config(design.fields)
    if not architecture.can_group(config):
        return []
    by_length = np.argsort(fold.trees("train").sentences.lengths, kind="stable")
    median = len(by_length) // 2
    rows = by_length[median : median + _SENTENCES]
    forests = [corpus.trees("train").take(rows) for corpus in corpora]
    streams = [encoding.encode(forest) for forest in forests]  # each member's token ids
    findings = []
    timed = _timed if is_timed else _untimed
    with seeded_torch(0, device):
        no_dropout = {name: 0.0 for name in vars(config) if name.endswith("dropout")}
        model = architecture.build(design.fields | no_dropout, encoding, fold.trees("train"))

        def copies(
            size: int,
            where: str,
            precision: Precision = "float32",
            *,
            stock: bool = False,
            dtype: torch.dtype = torch.float32,
        ) -> Group:
            """Return a group of `size` copies. If `stock`, they run their own `forward`."""
            copied = copy.deepcopy(model).to(dtype)
            return Group(copied, size, where, precision, stock=stock, architecture=architecture)

        plain = copies(1, "cpu", stock=True, dtype=torch.float64)
        with _float64():
            of_members = [_step(plain, [stream]) for stream in streams]
        # `wanted` is the losses and the gradients, each stacked over the members.
        wanted = [np.stack(values) for values in zip(*of_members, strict=True)]
        plain_seconds = math.nan
        if is_timed:
            # The times are compared on the same device and in float32.
            on_device = copies(1, device, stock=True)
            _, plain_seconds = _timed(lambda: [_step(on_device, [stream]) for stream in streams])
        for precision in precisions:
            fast = copies(len(streams), device, precision)
            found, seconds = timed(partial(_step, fast, streams))
            for path, value, expected in zip(("loss", "gradients"), found, wanted, strict=True):
                difference = _difference(value, expected)
                finding = Finding(design.name, path, precision, difference, seconds, plain_seconds)
                findings.append(finding)
        if architecture.searches:
            few = [forest.first(2) for forest in forests]
            together, alone = copies(len(few), device), copies(1, "cpu", dtype=torch.float64)
            findings.append(_search_finding(design.name, together, alone, encoding, few, timed))
    return findings


def _search_finding(
    name: str,
    together: Group,
    alone: Group,
    encoding: Encoding,
    sentences: Sequence[Forest],
    timed: Callable[[Callable[[], Any]], tuple[Any, float]],
) -> Finding:
    """Compare the search of all members `together` with that of one model `alone`, in float64."""
    found, seconds = timed(lambda: _searched(together, encoding, sentences))
    wanted, plain_seconds = timed(lambda: [_searched(alone, encoding, [own]) for own in sentences])
    difference = _difference(found, np.array(wanted))
    return Finding(name, "search", "float32", difference, seconds, plain_seconds)


@contextmanager
def _float64() -> Iterator[None]:
    """Make float64 the default type for a while.

    The Transformer is transformers' XGLM, whose float64 constants would overflow float32.
    """
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def _step(group: Group, streams: Sequence[Sequences]) -> tuple[Floats, Floats]:
    """Return each member's losses and gradients, computed as training computes them."""
    # The model's rates of dropout are 0, so training's code runs without its noise.
    dropout = Dropout(training=True, generator=torch.Generator(group.device))
    if group.architecture.whole_sentences:
        nats = group.sentence_nats(streams, dropout)
    else:  # it trains on blocks of fixed length, which cross sentence boundaries
        cut = [blocks(stream, _BLOCK_SIZE) for stream in streams]
        inputs, targets = (np.stack(side) for side in zip(*cut, strict=True))
        nats = group.block_nats(inputs, targets, dropout)
    weights = list(group.weights.values())
    gradients = torch.autograd.grad(nats.sum(), weights, materialize_grads=True)
    joined = torch.cat([gradient.reshape(group.size, -1) for gradient in gradients], 1)
    return nats.detach().cpu().double().numpy(), joined.cpu().double().numpy()


def _searched(group: Group, encoding: Encoding, sentences: Sequence[Forest]) -> Floats:
    """Return the costs that a beam search gives each member's sentences, member after member."""
    model = GroupModel(name="", group=group, encoding=encoding)
    texts = [CorpusTexts(member) for member in sentences]
    all_scores = model.score_members(texts, Method(trees="search", beam=_BEAM))
    return np.concatenate([scores.nats for scores in all_scores])


def _timed(call: Callable[[], Any]) -> tuple[Any, float]:
    """Return a call's result and seconds. It is called once before, to compile its kernels."""
    call()
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def _untimed(call: Callable[[], Any]) -> tuple[Any, float]:
    return call(), math.nan


def _difference(found: Floats, expected: Floats) -> float:
    return float(np.linalg.norm(found.ravel() - expected.ravel()) / np.linalg.norm(expected))
