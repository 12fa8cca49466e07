"""Word-by-word surprisal under a saved or pretrained model: bits for each word, and then for the end."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hf_synlm.arrays import Bools, Floats, Ints, Sequences
from hf_synlm.corpora.encoding import Encoding
from hf_synlm.corpora.subwords import END
from hf_synlm.inputs.errors import InputError
from hf_synlm.models.registry import architecture_of
from hf_synlm.scoring.causal import token_costs
from hf_synlm.scoring.parsing import searched_surprisals
from hf_synlm.search.beam import Beam
from hf_synlm.trees.forest import Forest

# How byte-level and SentencePiece vocabularies spell a token that starts with white space.
_STARTS_A_WORD = re.compile(r"[ĠĊĉ▁\s]|<0x(0A|09|20)>")


def model_surprisals(
    model: Any,
    tokenizer: Any,
    encoding: Encoding | None,
    forest: Forest,
    are_trees: bool,
    prompt: Sequence[str],
    beam: Beam,
    batch_size: int,
) -> Iterator[Floats]:
    """Only action models read the trees; the others read their words."""
    if encoding is None:
        return _pretrained(model, tokenizer, forest, prompt, batch_size)
    if encoding.strategy == "words":
        return _encoded(model, encoding, forest, prompt, batch_size)
    if prompt:
        raise InputError("a syntactic model scores whole sentences, so it takes no --prompt")
    if architecture_of(model.config.model_type).searches:
        return iter(searched_surprisals(model, encoding, forest, beam))
    if not are_trees:
        cause = f"this model reads {encoding.strategy} action sequences, so it scores trees, not text"
        raise InputError(f"{cause}: give it bracketed trees, as `synlm sample --as tree` prints")
    return _encoded(model, encoding, forest, prompt, batch_size)


def _by_word(nats: Floats, word_of_token: Ints, words: int) -> Floats:
    return np.bincount(word_of_token, nats, words + 1) / math.log(2)


def _words_before(encoding: Encoding, ids: Ints) -> Ints:
    ends_word = (ids < len(encoding.subwords.pieces)) & ~np.isin(ids, list(encoding.subwords.inner_pieces))
    return np.cumsum(ends_word) - ends_word


def _encoded(
    model: Any, encoding: Encoding, forest: Forest, prompt: Sequence[str], batch_size: int
) -> Iterator[Floats]:
    """For the package's own tokenizers. A word's cost includes that of the actions since the word before."""
    given = [END, *encoding.subwords.split(tuple(prompt)).tokens]
    sequences = Sequences.of([*given, *ids, END] for ids in encoding.encode(forest))
    costs = np.split(token_costs(model, sequences, batch_size).nats, sequences.offsets[1:-1])
    for ids, nats, words in zip(sequences, costs, forest.sentences.lengths, strict=True):
        yield _by_word(nats[len(given) :], _words_before(encoding, ids[len(given) :]), words)


def _pretrained(model: Any, tokenizer: Any, forest: Forest, prompt: Sequence[str], batch_size: int) -> Iterator[Floats]:
    """For any other tokenizer.

    Where tokens carry the space before them, a word is only known to be over when the next token starts a word or
    ends the text. So the cost of that event moves to the word that it closes (Pimentel and Meister 2024; Oh and
    Schuler 2024), and the sentence's total stays the same.
    """
    end = tokenizer.eos_token_id
    if end is None or not tokenizer.is_fast:
        raise InputError(
            f"the tokenizer of {model.config.name_or_path} must have an end token and give character offsets"
        )
    start = end if tokenizer.bos_token_id is None else tokenizer.bos_token_id
    tokenised = [_tokenised(tokenizer, [*prompt, *words]) for words in forest.word_lists()]
    sequences = Sequences.of([start, *ids, end] for ids, _ in tokenised)
    costs = token_costs(model, sequences, batch_size, _word_starts(tokenizer))
    for (_, owners), first, words in zip(
        tokenised, sequences.offsets, forest.sentences.lengths + len(prompt), strict=False
    ):
        owners = np.append(owners, words)
        own = slice(first + 1, first + 1 + len(owners))
        boundaries = costs.boundary_nats[own][np.searchsorted(owners, np.arange(1, words + 1))] / math.log(2)
        bits = _by_word(costs.nats[own], owners, words) + np.append(boundaries, 0) - np.append(0, boundaries)
        yield np.maximum(bits[len(prompt) :], 0)


def _tokenised(tokenizer: Any, words: Sequence[str]) -> tuple[list[int], Ints]:
    """The ids, and the word that each belongs to. A word spelt like a special token stays a word."""
    encoded = tokenizer(
        " ".join(words), add_special_tokens=False, return_offsets_mapping=True, split_special_tokens=True, verbose=False
    )
    word_ends = np.cumsum([len(word) + 1 for word in words]) - 1
    return encoded["input_ids"], np.searchsorted(word_ends, [end for _, end in encoded["offset_mapping"]])


def _word_starts(tokenizer: Any) -> Bools | None:
    starts = np.array(
        [bool(_STARTS_A_WORD.match(token or "")) for token in tokenizer.convert_ids_to_tokens(range(len(tokenizer)))]
    )
    ids, owners = _tokenised(tokenizer, ["a", "a"])
    if not starts[ids[np.searchsorted(owners, 1)]]:
        return None
    starts[tokenizer.eos_token_id] = True
    return starts
