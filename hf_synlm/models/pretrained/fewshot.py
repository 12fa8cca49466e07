"""Scoring test sentences under a pretrained model, after a prompt of training sentences."""

import bisect
import copy
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import torch

from hf_synlm.arrays import Bools, Floats, Sequences, select_rows
from hf_synlm.devices import whole_float32
from hf_synlm.evaluation.scorers.pretrained import owners_of, word_costs, word_starts
from hf_synlm.io.errors import InputError
from hf_synlm.models.configs import context_size
from hf_synlm.models.forward import CACHE_NAME
from hf_synlm.models.neural.costs import TokenCosts, costs_at
from hf_synlm.models.neural.prefixes import packable_length, packed_costs

INSTRUCTION = "These sentences are in a newly made artificial language:"
# Padding costs as much as text, so a batch holds sentences of nearly one length.
_LENGTH_RATIO_IN_BATCH = 1.3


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
    tests, costs = _token_costs(model, tokenizer, shots, sentences, batch_size)
    return tests.totals(costs.nats), len(tests.tokens)


def fewshot_word_nats(
    model: Any, tokenizer: Any, shots: Sequence[str], sentences: Sequence[str], batch_size: int = 16
) -> tuple[Floats, int]:
    """The same by word: each word's cost and then the full stop's, sentence after sentence."""
    if not tokenizer.is_fast:
        raise InputError(f"the tokenizer of {model.config.name_or_path} gives no offsets, so words cannot be scored")
    tests, costs = _token_costs(model, tokenizer, shots, sentences, batch_size, word_starts(tokenizer))
    prompt, found = prompt_text(shots), []
    for sentence, start, stop in zip(sentences, tests.offsets[:-1], tests.offsets[1:], strict=True):
        text = prompt + as_line(sentence)
        spans = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)["offset_mapping"]
        words = sentence.split(" ")
        owners = owners_of(words, [end - len(prompt) for _, end in spans[start - stop :]])
        found.append(word_costs(costs.nats[start:stop], costs.boundary_nats[start:stop], owners, len(words)))
    return np.concatenate(found), len(tests.tokens)


@torch.no_grad()
@whole_float32()
def _token_costs(
    model: Any,
    tokenizer: Any,
    shots: Sequence[str],
    sentences: Sequence[str],
    batch_size: int,
    boundary: Bools | None = None,
) -> tuple[Sequences, TokenCosts]:
    prompt, tests = tokenise(tokenizer, shots, sentences)
    needed = len(prompt) + int(tests.lengths.max())
    _require_fit(model, tokenizer, shots, sentences[int(tests.lengths.argmax())], needed)
    # The prompt's last token is read again with each batch, so that one pass gives all of a sentence's scores.
    cache = _prompt_cache(model, prompt[:-1])
    if cache is not None and needed <= packable_length(model.config):
        started = tests.started_by(prompt[-1])
        costs = packed_costs(model, started, 2 * batch_size, boundary, cache)
        return tests, TokenCosts(*np.delete(costs, started.offsets[:-1], axis=1))
    costs = TokenCosts(*np.zeros((2, len(tests.tokens))))
    for rows in map(np.array, _batches(tests.lengths, batch_size)):
        places, _ = select_rows(tests.offsets, rows)
        costs.nats[places], costs.boundary_nats[places] = _batch_costs(model, cache, prompt, tests.take(rows), boundary)
    return tests, costs


def _prompt_cache(model: Any, prompt: list[int]) -> Any:
    """None unless it holds plain keys and values. Mamba's state, for one, is right only for one token at a time."""
    from transformers.cache_utils import DynamicCache, DynamicLayer, DynamicSlidingWindowLayer

    read = model.base_model(torch.tensor([prompt], device=model.device), use_cache=True)
    cache: Any = getattr(read, CACHE_NAME, None)
    is_plain = type(cache) is DynamicCache and {*map(type, cache.layers)} <= {DynamicLayer, DynamicSlidingWindowLayer}
    return cache if is_plain and cache.get_seq_length() == len(prompt) else None


def _batches(lengths: np.ndarray, size: int) -> list[list[int]]:
    batches: list[list[int]] = []
    for row in np.argsort(lengths, kind="stable").tolist():
        if not batches or len(batches[-1]) == size or lengths[row] > _LENGTH_RATIO_IN_BATCH * lengths[batches[-1][0]]:
            batches.append([])
        batches[-1].append(row)
    return batches


def _batch_costs(model: Any, cache: Any, prompt: list[int], tests: Sequences, boundary: Bools | None) -> TokenCosts:
    given = prompt if cache is None else prompt[-1:]
    rows = [torch.tensor([*given, *tokens[:-1].tolist()], device=model.device) for tokens in tests]
    tokens = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1)
    mask = torch.nn.functional.pad(tokens >= 0, (len(prompt) - len(given), 0), value=True).long()
    arguments: dict[str, Any] = {"use_cache": cache is not None}
    if cache is not None:
        arguments[CACHE_NAME] = copy.deepcopy(cache)  # the model would extend the prompt's own in place
        arguments[CACHE_NAME].reorder_cache(tokens.new_zeros(len(rows)))
    logits = model(input_ids=tokens.clamp(min=0), attention_mask=mask, **arguments).logits[:, len(given) - 1 :]
    real = np.flatnonzero(np.arange(logits.shape[1]) < tests.lengths[:, None])
    return costs_at(logits.flatten(0, 1), real, tests.tokens, boundary)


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
