"""Each fast path of a device beside the plain one: a model's own forward pass in float64 on the CPU."""

import copy
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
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
# Of the reference's size. Rounding stays well under these, and a wrong kernel is off by about 1.
TOLERANCE = {"float32": 2e-3, "bfloat16": 0.15}
_SENTENCES, _BLOCK = 12, 32
_BEAM = Beam(size=8, word_size=3)


class Finding(NamedTuple):
    model: str
    path: str
    precision: str
    difference: float
    seconds: float
    plain_seconds: float

    @property
    def agrees(self) -> bool:
        return self.difference <= TOLERANCE[self.precision]


def versions(device: str) -> str:
    libraries = [name for name in ("torch", "triton", "numba", "transformers") if find_spec(name)]
    found = [
        f"{name} {metadata.version(name)}"
        for name in libraries
        if list(metadata.distributions(name=name))
    ]
    hardware = (
        f"{torch.cuda.get_device_name(device)}, CUDA {torch.version.cuda}"
        if device != "cpu"
        else "CPU"
    )
    return f"{hardware}; Python {platform.python_version()}, {', '.join(found)}."


def check_device(device: str, names: Sequence[str] = MODELS) -> Iterator[Finding]:
    fold = Fold(load_grammar(), sentences=100)
    corpora = [Corpus(fold, order, "L") for order in ("LLLLLL", "RRRRRR")]
    for name in names:
        precisions = cast(
            list[Precision], list(dict.fromkeys(["float32", usual_precision(device)]))
        )
        yield from check_model(Registry().design(name), corpora, device, precisions)


def require_agreement(
    design: Design, corpora: Sequence[Corpus], device: str, precision: Precision
) -> None:
    """Refuse to train on a device whose fast paths give other numbers than the plain one."""
    for found in check_model(design, corpora, device, [precision]):
        if not found.agrees:
            raise InputError(
                f"on {device}, {design.name}'s {found.path} in {found.precision} and those of the plain path differ by "
                f"{found.difference:.2g} of their size, so nothing was trained. Try --precision float32, or set "
                f"{PLAIN_PATH}=1 to leave out compiled kernels; synlm check shows what agrees"
            )


def check_model(
    design: Design, corpora: Sequence[Corpus], device: str, precisions: Sequence[Precision]
) -> list[Finding]:
    """A group's loss, gradients and search on a few short sentences. Times are of a second pass."""
    architecture, fold = cast(Neural, design.architecture), corpora[0].fold
    encoding, config = fold.encoding(design.strategy), architecture.config(design.fields)
    if not architecture.can_group(config):
        return []
    shortest = np.argsort(fold.trees("train").sentences.lengths, kind="stable")
    rows = shortest[len(shortest) // 2 :][:_SENTENCES]
    trees = [corpus.trees("train").take(rows) for corpus in corpora]
    streams, findings = [encoding.encode(member) for member in trees], []
    with seeded_torch(0, device):
        no_dropout = {name: 0.0 for name in vars(config) if name.endswith("dropout")}
        model = architecture.build(design.fields | no_dropout, encoding, fold.trees("train"))

        def group(
            size: int, where: str, precision: Precision, stock: bool, dtype: torch.dtype
        ) -> Group:
            return Group(
                copy.deepcopy(model).to(dtype),
                size,
                where,
                precision=precision,
                stock=stock,
                architecture=architecture,
            )

        exact = group(1, "cpu", "float32", True, torch.float64)
        with _float64():
            wanted = [
                np.stack(member)
                for member in zip(*(_step(exact, [stream]) for stream in streams), strict=True)
            ]
        stock = group(1, device, "float32", True, torch.float32)
        _, plain = _timed(lambda: [_step(stock, [stream]) for stream in streams])
        for precision in precisions:
            fast = group(len(streams), device, precision, False, torch.float32)
            found, seconds = _timed(lambda fast=fast: _step(fast, streams))  # type: ignore[misc]
            for path, value, expected in zip(("loss", "gradients"), found, wanted, strict=True):
                findings.append(
                    Finding(
                        design.name, path, precision, _difference(value, expected), seconds, plain
                    )
                )
        if architecture.searches:
            few = [member.first(2) for member in trees]
            fast, exact = (
                group(len(few), device, "float32", False, torch.float32),
                group(1, "cpu", "float32", False, torch.float64),
            )
            found, seconds = _timed(lambda: _searched(fast, encoding, few))
            wanted, plain = _timed(lambda: [_searched(exact, encoding, [member]) for member in few])
            findings.append(
                Finding(
                    design.name,
                    "search",
                    "float32",
                    _difference(found, np.array(wanted)),
                    seconds,
                    plain,
                )
            )
    return findings


@contextmanager
def _float64() -> Iterator[None]:
    """XGLM makes constants in the default type, and they overflow float32."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def _step(group: Group, streams: Sequence[Sequences]) -> tuple[Floats, Floats]:
    """Each member's costs and gradients, by the path that training takes."""
    dropout = Dropout(True, torch.Generator(group.device))
    if group.architecture.whole_sentences:
        nats = group.sentence_nats(streams, dropout)
    else:
        inputs, targets = map(
            np.stack, zip(*(blocks(member, _BLOCK) for member in streams), strict=True)
        )
        nats = group.block_nats(inputs, targets, dropout)
    gradients = torch.autograd.grad(
        nats.sum(), list(group.weights.values()), materialize_grads=True
    )
    joined = torch.cat([gradient.reshape(group.size, -1) for gradient in gradients], 1)
    return nats.detach().cpu().double().numpy(), joined.cpu().double().numpy()


def _searched(group: Group, encoding: Encoding, sentences: Sequence[Forest]) -> Floats:
    model, method = GroupModel("", group, encoding), Method(trees="search", beam=_BEAM)
    return np.concatenate(
        [scores.nats for scores in model.score_members([*map(CorpusTexts, sentences)], method)]
    )


def _timed(call: Callable[[], Any]) -> tuple[Any, float]:
    call()
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def _difference(found: Floats, expected: Floats) -> float:
    return float(np.linalg.norm(found.ravel() - expected.ravel()) / np.linalg.norm(expected))
