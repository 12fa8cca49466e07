"""Scoring test sentences under a pretrained model, after a prompt of training sentences."""

import bisect
import copy
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import torch

from hf_synlm.arrays import Bools, Floats, Sequences, ended_offsets, offsets_of, select_rows
from hf_synlm.data.texts import Spans, Texts
from hf_synlm.devices import whole_float32
from hf_synlm.io.errors import InputError
from hf_synlm.models.configs import context_size
from hf_synlm.models.forward import CACHE_NAME
from hf_synlm.models.language_model import Method
from hf_synlm.models.neural.costs import TokenCosts, costs_at
from hf_synlm.models.neural.prefixes import packable_length, packed_costs
from hf_synlm.models.pretrained.cpu_layers import fast_cpu_layers
from hf_synlm.models.pretrained.language_model import (
    PretrainedModel,
    StringTokens,
    Tokenized,
    with_word_ends,
)
from hf_synlm.models.pretrained.start_token import added_start
from hf_synlm.models.scores import Scores

INSTRUCTION = "These sentences are in a newly made artificial language:"
# Padding costs as much as text, so a batch holds sentences of nearly one length.
_LENGTH_RATIO_IN_BATCH = 1.3


def prompt_text(shots: Sequence[str]) -> str:
    """Return the prompt: the instruction, and then each of the example `shots` on its own line."""
    return "".join(f"{line}\n" for line in [INSTRUCTION, *map(as_line, shots)])


def as_line(sentence: str) -> str:
    """Return a `sentence` as the model sees it, with a full stop to mark its end."""
    return f"{sentence} ."


def tokenise(
    tokenizer: Any, shots: Sequence[str], sentences: Sequence[str]
) -> tuple[list[int], Sequences]:
    """Tokenise a prompt and the test sentences that follow it.

    Each sentence is tokenised together with the prompt, since it might split differently alone.

    Args:
        tokenizer: The model's tokenizer.
        shots: The example sentences of the prompt.
        sentences: The test sentences.

    Returns:
        The prompt's ids, after any start token that the tokenizer adds, and each sentence's ids.
        If some sentence changes how the prompt's end is split, that end goes with the sentences.
    """
    prompt = prompt_text(shots)
    texts = [prompt, *(prompt + as_line(sentence) for sentence in sentences)]
    # These options must match those of `PretrainedModel._encoded`, which finds the tokens' spans.
    encoded = tokenizer(texts, add_special_tokens=False, split_special_tokens=True, verbose=False)
    alone, *joined = encoded["input_ids"]
    texts_agree = (len(set(ids)) == 1 for ids in zip(alone, *joined, strict=False))
    shared = sum(takewhile(bool, texts_agree))  # the number of ids before the first difference
    return added_start(tokenizer) + alone[:shared], Sequences.of(ids[shared:] for ids in joined)


class FewShotModel(PretrainedModel):
    """A pretrained model that reads each sentence after a prompt of example sentences.

    Args:
        name: What messages and tables call the model.
        model: The Hugging Face model.
        tokenizer: Its tokenizer.
        prompts: The example sentences of each prompt. The test sentences take the prompts in turn.
    """

    abilities = ()  # unlike its base class, it gives only plain surprisals

    def __init__(
        self, name: str, model: Any, tokenizer: Any, prompts: Sequence[Sequence[str]]
    ) -> None:
        super().__init__(name, model, tokenizer)
        self._prompts = prompts

    def token_scores(self, texts: Texts, method: Method) -> Scores:
        """Score each sentence with a full stop after it, which takes the place of an end token."""
        strings = [text.string for text in texts.sentences]
        prompt_of = np.arange(len(strings)) % len(self._prompts)
        found: dict[int, tuple[Floats, StringTokens]] = {}
        for prompt in np.unique(prompt_of):
            rows = np.flatnonzero(prompt_of == prompt)
            scored = self._after(self._prompts[prompt], [strings[row] for row in rows], method)
            found.update(zip(rows.tolist(), scored, strict=True))
        nats, tokens = zip(*(found[row] for row in range(len(strings))), strict=True)
        ids, starts, ends, words = map(np.concatenate, zip(*tokens, strict=True))
        offsets = offsets_of([len(costs) for costs in nats])
        tokenized = Tokenized(Sequences(ids, offsets), Spans(starts, ends, offsets), words)
        # `Scores` wants a cost for each sentence's end. It is 0, since the full stop has paid it.
        ended = np.concatenate([np.append(costs, 0) for costs in nats])
        return Scores(ended, ended_offsets(offsets), self.tokens(tokenized))

    def _after(
        self, shots: Sequence[str], sentences: Sequence[str], method: Method
    ) -> Iterator[tuple[Floats, StringTokens]]:
        """Yield each sentence's costs after one prompt, and its tokens without the prompt's."""
        word_starts = self.word_starts if method.word_ends else None
        with fast_cpu_layers(self._model):
            tests, costs = _token_costs(
                self._model, self._tokenizer, shots, sentences, method.batch_size, word_starts
            )
        nats = costs.nats
        if word_starts is not None:
            nats = with_word_ends(costs, word_starts[tests.tokens], tests.offsets[:-1])
        # `tests` has only ids, so the texts are tokenised again for their spans.
        prompt = prompt_text(shots)
        encoded = self._encoded([prompt + as_line(sentence) for sentence in sentences])
        for tokens, start, stop in zip(encoded, tests.offsets[:-1], tests.offsets[1:], strict=True):
            yield nats[start:stop], tokens.last(stop - start).counted_from(len(prompt))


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
    """Return the ids of the sentences and their costs, reading the prompt once if possible.

    `boundary` says for each id of the vocabulary whether it starts a word. It is None unless the
    cost of a word's end is wanted.
    """
    prompt, tests = tokenise(tokenizer, shots, sentences)
    needed = len(prompt) + int(tests.lengths.max())
    _require_fit(model, tokenizer, shots, sentences[int(tests.lengths.argmax())], needed)
    # The prompt's last token is left out of the cache, because it predicts a sentence's first
    # token.
    cache = _prompt_cache(model, prompt[:-1])
    if cache is not None and needed <= packable_length(model):
        # This model can read many sentences as one row without padding: about `2 * batch_size`.
        started = tests.started_by(prompt[-1])
        costs = packed_costs(model, started, 2 * batch_size, boundary, cache=cache)
        prompt_places = started.offsets[:-1]
        return tests, TokenCosts(*(np.delete(values, prompt_places, 0) for values in costs))
    costs = TokenCosts.zeros(len(tests.tokens))
    for rows in map(np.array, _batches(tests.lengths, batch_size)):
        places, _ = select_rows(tests.offsets, rows)
        costs.put(places, _batch_costs(model, cache, prompt, tests.take(rows), boundary))
    return tests, costs


def _prompt_cache(model: Any, prompt: list[int]) -> Any:
    """Read a prompt and return its cache, or None unless that holds plain keys and values.

    Other caches cannot be reused here. Mamba's state, for one, is right only if the model goes on
    one token at a time.
    """
    from transformers.cache_utils import DynamicCache, DynamicLayer, DynamicSlidingWindowLayer

    read = model.base_model(torch.tensor([prompt], device=model.device), use_cache=True)
    cache: Any = getattr(read, CACHE_NAME, None)
    plain_layers = {DynamicLayer, DynamicSlidingWindowLayer}
    is_plain = type(cache) is DynamicCache and set(map(type, cache.layers)) <= plain_layers
    return cache if is_plain and cache.get_seq_length() == len(prompt) else None


def _batches(lengths: np.ndarray, size: int) -> list[list[int]]:
    """Group the rows into batches of at most `size`, whose sentences have similar lengths."""
    batches: list[list[int]] = []
    for row in np.argsort(lengths, kind="stable").tolist():
        if (
            not batches
            or len(batches[-1]) == size
            or lengths[row] > _LENGTH_RATIO_IN_BATCH * lengths[batches[-1][0]]
        ):
            batches.append([])
        batches[-1].append(row)
    return batches


def _batch_costs(
    model: Any, cache: Any, prompt: list[int], tests: Sequences, boundary: Bools | None
) -> TokenCosts:
    """Score one padded batch of sentences. Without a cache, every row reads the whole prompt."""
    uncached = prompt if cache is None else prompt[-1:]
    # A sentence's last token predicts nothing, so it is not read.
    rows = [
        torch.tensor([*uncached, *tokens[:-1].tolist()], device=model.device) for tokens in tests
    ]
    tokens = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1)
    # The mask must also cover the cached tokens, which stand before each row.
    mask = torch.nn.functional.pad(tokens >= 0, (len(prompt) - len(uncached), 0), value=True).long()
    arguments: dict[str, Any] = {"use_cache": cache is not None}
    if cache is not None:
        # The model would extend the prompt's own cache in place, so it gets a copy.
        arguments[CACHE_NAME] = copy.deepcopy(cache)
        arguments[CACHE_NAME].reorder_cache(tokens.new_zeros(len(rows)))  # repeat its only row
    output = model(input_ids=tokens.clamp(min=0), attention_mask=mask, **arguments)
    logits = output.logits[:, len(uncached) - 1 :]  # [sentences, tokens, vocabulary]
    unpadded_places = np.flatnonzero(np.arange(logits.shape[1]) < tests.lengths[:, None])
    return costs_at(logits.flatten(0, 1), unpadded_places, tests.tokens, boundary)


def _require_fit(
    model: Any, tokenizer: Any, shots: Sequence[str], longest: str, needed: int
) -> None:
    """Refuse a prompt that is too long for the model, and say how many shots would fit."""
    positions = context_size(model.config)
    if positions is None or needed <= positions:
        return

    def length(count: int) -> int:
        prompt, test = tokenise(tokenizer, shots[:count], [longest])
        return len(prompt) + len(test.tokens)

    fewest_too_many = bisect.bisect_right(range(len(shots)), positions, key=length)
    fitting = fewest_too_many - 1
    if fitting >= 0:
        advice = f"at most {fitting} shots would fit"
    else:
        advice = "it would not fit even with 0 shots"
    cause = f"{len(shots)} shots and the longest test sentence take {needed} tokens"
    raise InputError(
        f"{cause}, but {model.config.name_or_path} has {positions} positions; {advice}"
    )
