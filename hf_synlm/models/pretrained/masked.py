"""Scoring with a masked language model, such as BERT, by pseudo-log-likelihood.

A token's cost is its negative log probability when it is hidden and the rest of the text is
visible. The masking `original` hides only that token (Salazar et al. 2020). `word-l2r` also hides
the later tokens of its word (Kauf and Ivanova 2023).
"""

from collections.abc import Iterator
from contextlib import nullcontext
from itertools import groupby, islice
from typing import Any

import numpy as np
import torch

from hf_synlm.arrays import Floats, Ints, Sequences, ended_offsets, runs_of
from hf_synlm.data.texts import Texts
from hf_synlm.devices import whole_float32
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note
from hf_synlm.io.progress import progress
from hf_synlm.models.language_model import DEFAULT_MASKING, Masking, Method
from hf_synlm.models.neural.costs import costs_at
from hf_synlm.models.pretrained.cpu_layers import fast_cpu_layers
from hf_synlm.models.pretrained.language_model import PretrainedModel
from hf_synlm.models.scores import Scores

# The special tokens around a text have this in place of a word's number.
NO_WORD = -1

# For each model type, the first module after which no position looks at any other. `{last}` is the
# number of the last layer.
AFTER_LAST_ATTENTION = {
    "albert": "predictions",  # its layers are one module, used many times
    "bert": "bert.encoder.layer.{last}.attention.output",
    "camembert": "roberta.encoder.layer.{last}.attention.output",
    "deberta-v2": "deberta.encoder.layer.{last}.attention.output",
    "distilbert": "distilbert.transformer.layer.{last}.sa_layer_norm",
    "electra": "electra.encoder.layer.{last}.attention.output",
    "modernbert": "head",
    "roberta": "roberta.encoder.layer.{last}.attention.output",
    "xlm-roberta": "roberta.encoder.layer.{last}.attention.output",
}
# `batch_size` counts sentences, which are taken to have this many tokens.
_TOKENS_PER_SENTENCE = 32
# If most tokens are in words this long, the tokenizer has probably not found the real words.
_TOKENS_IN_LONG_WORD = 8
# Equal inputs are looked for among this many tokens at a time, to bound the memory.
_TOKENS_COMPARED = 500_000
# This bounds the memory of a model that computes logits at every position.
_LOGITS_AT_ONCE = 50_000_000

# An input is the tokens that the model reads, masks included, and the position that it predicts. It
# is a plain tuple because one is made and hashed for every token.
_Input = tuple[tuple[int, ...], int]


class MaskedModel(PretrainedModel):
    """A pretrained masked language model. `name`, `model` and `tokenizer` are as for its base.

    It reads a text between the tokenizer's special tokens, which are not scored. So the end of a
    text has no cost.
    """

    quantity = "pseudo_surprisal"  # what a table calls its costs
    # It can read a sentence after the ones before it, and it takes --masking.
    abilities = ("context", "masking")

    def __init__(self, name: str, model: Any, tokenizer: Any) -> None:
        super().__init__(name, model, tokenizer)
        if tokenizer.mask_token_id is None:
            raise InputError(
                f"{name} is a masked language model, but its tokenizer has no mask token"
            )
        # Any short text shows which special tokens the tokenizer puts before and after a text.
        framed = tokenizer("a", return_special_tokens_mask=True)
        inside = np.flatnonzero(np.equal(framed["special_tokens_mask"], 0))
        self._before = framed["input_ids"][: inside[0]]
        self._after = framed["input_ids"][inside[-1] + 1 :]

    def token_scores(self, texts: Texts, method: Method) -> Scores:
        """Return the cost of each token of the `texts`, with that token hidden."""
        self.preparation(method)  # tells the user if options for preparing the text are ignored
        tokenized = self.tokenize(texts)
        mask_token = self._tokenizer.mask_token_id
        framed = Sequences.of([*self._before, *ids.tolist(), *self._after] for ids in tokenized.ids)
        self._require_embeddings(np.append(framed.tokens, mask_token))
        # Each token of `framed` gets the number of its word.
        words = Sequences(tokenized.words, tokenized.ids.offsets)
        before, after = [NO_WORD] * len(self._before), [NO_WORD] * len(self._after)
        word_of = Sequences.of([*before, *numbers.tolist(), *after] for numbers in words).tokens
        masking = method.masking or DEFAULT_MASKING
        if masking == "word-l2r":
            self._note_long_words(word_of)
        nats = pseudo_costs(
            self._model,
            framed,
            word_of,
            mask_token=mask_token,
            masking=masking,
            batch_size=method.batch_size,
        )
        # `Scores` has an entry for each text's end, after its tokens. Here that entry is NaN.
        offsets = tokenized.spans.offsets
        with_ends = np.insert(nats[word_of != NO_WORD], offsets[1:], np.nan)
        return Scores(with_ends, ended_offsets(offsets), self.tokens(tokenized))

    def _note_long_words(self, word_of: Ints) -> None:
        """Warn if the tokenizer's words are very long.

        A tokenizer that splits only at spaces takes a Japanese or Chinese sentence for one word.
        """
        words = [run for run in runs_of(word_of) if len(run) and word_of[run[0]] != NO_WORD]
        lengths = np.array([len(run) for run in words])
        if 2 * lengths[lengths >= _TOKENS_IN_LONG_WORD].sum() > lengths.sum():
            cause = f"the tokenizer of {self.name} takes long runs of this text for one word"
            note(
                f"{cause}, so word-l2r hides much of what follows a token; --masking original "
                "hides only the token"
            )


@torch.no_grad()
@whole_float32()
def pseudo_costs(
    model: Any,
    sequences: Sequences,
    word_of: Ints,
    *,
    mask_token: int,
    masking: Masking = DEFAULT_MASKING,
    batch_size: int = 32,
) -> Floats:
    """Compute the cost of each token with that token hidden.

    If a text is longer than the model can read, each token is read in the window that has it
    nearest the middle.

    Args:
        model: A Hugging Face masked language model.
        sequences: The ids of each text, with the special tokens around it.
        word_of: The number of each token's word, or `NO_WORD` for a special token.
        mask_token: The id that hides a token.
        masking: Whether the later tokens of the same word are hidden too.
        batch_size: Roughly how many sentences go through the model at once.

    Returns:
        The nats of each of `sequences.tokens`. A special token costs 0.
    """
    model.eval()
    nats = np.zeros(len(sequences.tokens))
    shortcut = _after_last_attention(model)
    tokens_at_once = batch_size * _TOKENS_PER_SENTENCE
    if shortcut is None:
        vocabulary = model.config.get_text_config().vocab_size
        tokens_at_once = min(tokens_at_once, _LOGITS_AT_ONCE // vocabulary)
    inputs = _masked_inputs(sequences, word_of, mask_token, masking, _readable_length(model))
    scored_count = int((word_of != NO_WORD).sum())
    with fast_cpu_layers(model), progress("Masked tokens", scored_count) as advance:
        for batch in _batches(inputs, tokens_at_once):
            logits = _logits_at_masks(model, list(batch), shortcut)
            # One input, and so one row of logits, may predict tokens in several texts.
            rows = np.repeat(np.arange(len(batch)), [len(places) for places in batch.values()])
            places = np.concatenate(list(batch.values()))
            nats[places] = costs_at(logits, rows, sequences.tokens[places]).nats
            advance(len(places))
    return nats


def _readable_length(model: Any) -> int | None:
    """Return the most tokens that the model can read, or None if it has no limit.

    Models like RoBERTa number their positions from just after the padding token's id.
    """
    positions = getattr(model.config.get_text_config(), "max_position_embeddings", None)
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return positions - padding - 1 if positions and padding is not None else positions


def _masked_inputs(
    sequences: Sequences, word_of: Ints, mask_token: int, masking: Masking, longest: int | None
) -> Iterator[tuple[_Input, int]]:
    """Yield the input that scores each token, with that token's place in `sequences.tokens`.

    Short texts come first, so that inputs of the same length follow each other.
    """
    for text in np.argsort(sequences.lengths, kind="stable"):
        offset = int(sequences.offsets[text])
        tokens = sequences[text].tolist()
        in_text = word_of[offset : sequences.offsets[text + 1]].tolist()
        scored = [place for place, word in enumerate(in_text) if word != NO_WORD]
        if not scored:
            continue
        # The text runs from `first` up to `end`, and a window of it from `start` up to `stop`.
        first, end = scored[0], scored[-1] + 1
        before, after = tokens[:first], tokens[end:]
        width = min(len(tokens), longest or len(tokens)) - len(before) - len(after)
        for place in scored:
            start = min(max(first, place - width // 2), end - width)
            stop = start + width
            hidden_end = place + 1
            if masking == "word-l2r":
                while hidden_end < stop and in_text[hidden_end] == in_text[place]:
                    hidden_end += 1
            masks = [mask_token] * (hidden_end - place)
            read = (*before, *tokens[start:place], *masks, *tokens[hidden_end:stop], *after)
            yield (read, first + place - start), offset + place


def _batches(
    inputs: Iterator[tuple[_Input, int]], tokens_at_once: int
) -> Iterator[dict[_Input, list[int]]]:
    """Yield batches that map each input to the places of the tokens that it predicts.

    A batch's inputs have one length, so none needs padding. Texts that differ in one word share the
    inputs that hide that word, and each of those is run only once.
    """

    def length_of(placed: tuple[_Input, int]) -> int:
        (read, _), _ = placed
        return len(read)

    for length, of_length in groupby(inputs, key=length_of):
        for compared in _chunks(of_length, max(1, _TOKENS_COMPARED // length)):
            places: dict[_Input, list[int]] = {}
            for masked, place in compared:
                places.setdefault(masked, []).append(place)
            for batch in _chunks(iter(places.items()), max(1, tokens_at_once // length)):
                yield dict(batch)


def _chunks(items: Iterator[Any], size: int) -> Iterator[list[Any]]:
    """Yield the items in lists of `size`, of which the last may be shorter."""
    for first in items:
        yield [first, *islice(items, size - 1)]


def _after_last_attention(model: Any) -> torch.nn.Module | None:
    """Return the module from which only the predicted position need be computed, or None.

    It is known only for transformers' own classes of the types in `AFTER_LAST_ATTENTION`.
    """
    config = model.config
    is_stock = type(model).__module__.startswith("transformers.models.")
    is_known = is_stock and config.model_type in AFTER_LAST_ATTENTION
    # A feed-forward layer that takes its positions in chunks cannot take a single position.
    if not is_known or config.chunk_size_feed_forward:
        return None
    name = AFTER_LAST_ATTENTION[config.model_type].format(last=config.num_hidden_layers - 1)
    return model.get_submodule(name)


def _logits_at_masks(
    model: Any, inputs: list[_Input], shortcut: torch.nn.Module | None
) -> torch.Tensor:
    """Return the logits of each input's predicted position, as [inputs, vocabulary].

    From the module `shortcut` on, the model computes only that position. Without a `shortcut` it
    computes them all.
    """
    tokens = torch.tensor([read for read, _ in inputs], device=model.device)
    rows = torch.arange(len(inputs), device=model.device)
    positions = torch.tensor([position for _, position in inputs], device=model.device)

    def keep_predicted(
        _: torch.nn.Module, states: tuple[torch.Tensor, ...]
    ) -> tuple[torch.Tensor, ...]:
        return tuple(state[rows, positions, None] for state in states)

    with nullcontext() if shortcut is None else shortcut.register_forward_pre_hook(keep_predicted):
        logits = model(input_ids=tokens, attention_mask=torch.ones_like(tokens)).logits
    return logits[rows, positions] if shortcut is None else logits[:, 0]
