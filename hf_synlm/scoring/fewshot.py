"""Scoring test sentences under a pretrained model, after a prompt of training sentences."""

import bisect
import copy
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Floats, Sequences, runs_of
from hf_synlm.inputs.errors import InputError
from hf_synlm.kernels.grouped import widened_type
from hf_synlm.models.configs import context_size

INSTRUCTION = "These sentences are in a newly made artificial language:"
# Padding costs as much as text, so a batch holds sentences of nearly one length.
_LENGTH_RATIO_IN_BATCH = 1.3
# These take any attention mask and positions, so their sentences can share one row, with one copy of the prompt's
# cache and no padding. Others may have sliding windows, distance biases or a recurrent state.
_PACKABLE = ("llama", "gpt2")
_PACKED_TOKENS_PER_SENTENCE = 32


def prompt_text(shots: Sequence[str]) -> str:
    return "".join(f"{line}\n" for line in [INSTRUCTION, *map(as_line, shots)])


def as_line(sentence: str) -> str:
    return f"{sentence} ."


def tokenise(tokenizer: Any, shots: Sequence[str], sentences: Sequence[str]) -> tuple[list[int], Sequences]:
    """The prompt's ids and each sentence's. They are tokenised together, since a sentence alone may split otherwise."""
    prompt = prompt_text(shots)
    texts = [prompt, *(prompt + as_line(sentence) for sentence in sentences)]
    alone, *joined = tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
    shared = len(list(takewhile(lambda ids: len(set(ids)) == 1, zip(alone, *joined, strict=False))))
    start = tokenizer("")["input_ids"][:1]
    given = start if start == [tokenizer.bos_token_id] else []
    return given + alone[:shared], Sequences.of(ids[shared:] for ids in joined)


def fewshot_nats(
    model: Any, tokenizer: Any, shots: Sequence[str], sentences: Sequence[str], batch_size: int = 16
) -> tuple[Floats, int]:
    """Each sentence's cost, its full stop included, and their number of tokens."""
    prompt, tests = tokenise(tokenizer, shots, sentences)
    _require_fit(
        model, tokenizer, shots, sentences[int(tests.lengths.argmax())], len(prompt) + int(tests.lengths.max())
    )
    nats = np.empty(len(tests))
    with torch.no_grad():
        # The prompt's last token is read again with each batch, so that one pass gives all of a sentence's scores.
        cache = getattr(
            model.base_model(torch.tensor([prompt[:-1]], device=model.device), use_cache=True), "cache", None
        )
        if model.config.model_type in _PACKABLE:
            for pack in runs_of(tests.offsets[:-1] // (batch_size * _PACKED_TOKENS_PER_SENTENCE)):
                nats[pack] = _packed_nats(model, cache, prompt, tests.take(pack))
            return nats, len(tests.tokens)
        given = prompt if cache is None else prompt[-1:]
        for rows in _batches(tests.lengths, batch_size):
            batch = [torch.tensor([*given, *tests[row].tolist()], device=model.device) for row in rows]
            nats[rows] = _batch_nats(model, cache, len(prompt) - len(given), batch, len(given))
    return nats, len(tests.tokens)


def _packed_nats(model: Any, cache: Any, prompt: list[int], sentences: Sequences) -> Floats:
    """Each token sees the prompt and its own sentence so far."""
    cached, starts = len(prompt) - 1, np.repeat(sentences.offsets[:-1], sentences.lengths)
    targets, first = (torch.from_numpy(array).long().to(model.device) for array in (sentences.tokens, starts))
    places = torch.arange(len(targets), device=model.device)
    sees = torch.nn.functional.pad((first[:, None] <= places) & (places <= places[:, None]), (cached, 0), value=True)
    logits = model(
        input_ids=targets.roll(1).masked_fill(places == first, prompt[-1])[None],
        attention_mask=torch.where(sees, 0, -torch.inf).to(model.dtype)[None, None],
        position_ids=(cached + places - first)[None],
        cache=copy.deepcopy(cache),
    ).logits[0]
    return sentences.totals(_token_nats(logits, targets))


def _token_nats(logits: Tensor, targets: Tensor) -> Floats:
    """A target of -1 is padding, and costs nothing."""
    nats = torch.nn.functional.cross_entropy(
        logits.to(widened_type(logits)), targets, ignore_index=-1, reduction="none"
    )
    return nats.double().cpu().numpy()


def _batches(lengths: np.ndarray, size: int) -> list[list[int]]:
    batches: list[list[int]] = []
    for row in np.argsort(lengths, kind="stable").tolist():
        if not batches or len(batches[-1]) == size or lengths[row] > _LENGTH_RATIO_IN_BATCH * lengths[batches[-1][0]]:
            batches.append([])
        batches[-1].append(row)
    return batches


def _batch_nats(model: Any, cache: Any, cached: int, rows: list[Tensor], given: int) -> Floats:
    tokens = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1)
    mask = torch.nn.functional.pad(tokens[:, :-1] >= 0, (cached, 0), value=True).long()
    arguments = {}
    if cache is not None:
        arguments["cache"] = copy.deepcopy(cache)  # the model would extend the prompt's own in place
        arguments["cache"].reorder_cache(tokens.new_zeros(len(rows)))
    logits = model(input_ids=tokens[:, :-1].clamp(min=0), attention_mask=mask, **arguments).logits[:, given - 1 :]
    return _token_nats(logits.flatten(0, 1), tokens[:, given:].flatten()).reshape(len(rows), -1).sum(1)


def _require_fit(model: Any, tokenizer: Any, shots: Sequence[str], longest: str, needed: int) -> None:
    positions = context_size(model.config)
    if positions is None or needed <= positions:
        return

    def length(count: int) -> int:
        prompt, test = tokenise(tokenizer, shots[:count], [longest])
        return len(prompt) + len(test.tokens)

    fitting = bisect.bisect_right(range(len(shots)), positions, key=length) - 1
    advice = f"at most {fitting} shots would fit" if fitting >= 0 else "it would not fit even with 0 shots"
    cause = f"{len(shots)} shots and the longest test sentence take {needed} tokens"
    raise InputError(f"{cause}, but {model.config.name_or_path} has {positions} positions; {advice}")
