"""Splitting words into pieces that never cross a word boundary."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from hf_synlm.arrays import Sequences
from hf_synlm.data.preparation import Preparation
from hf_synlm.io.errors import InputError
from hf_synlm.trees.actions import ACTION_PATTERN
from hf_synlm.trees.forest import Forest

TokenizerKind = Literal["bpe", "sentencepiece", "word"]
SPECIAL_TOKENS = ("<pad>", "<unk>", "<s>", "</s>")
PAD, UNKNOWN, START, END = range(4)
IGNORED = -100  # the label that losses skip
WORD_END = "▁"
WORD_START = (
    "␣"  # only in the pieces of a pretrained tokenizer, where it is the space before a word
)
DEFAULT_PIECES = 512
_LONGEST_WORD = 1_000  # letters; SentencePiece skips lines of over 4,192 bytes
_PIECE_OF_ONE_WORD = re.compile(
    rf" ?[^\s{WORD_START}{WORD_END}\ufffd]*"
)  # U+FFFD stands for part of a letter
_RESERVED = re.compile("|".join([ACTION_PATTERN, *SPECIAL_TOKENS]))


class Subwords:
    """A `tokenizers` model whose first ids are the special tokens and whose words end in ▁.

    Args:
        model: The model.
        counts: Those of the words that it was trained on, where they are known.
        known: What the source of those words says of how it prepared them.

    Attributes:
        word_start: The mark that it puts before each word, if it has one.
    """

    def __init__(
        self,
        model: models.Model,
        counts: dict[str, int] | None = None,
        known: Preparation | None = None,
    ) -> None:
        self.model, self.counts = model, counts
        self._known = known or Preparation()
        vocabulary = Tokenizer(model).get_vocab()
        self.pieces = tuple(sorted(vocabulary, key=vocabulary.__getitem__))
        self.word_start = WORD_START if self.pieces[END + 1 : END + 2] == (WORD_START,) else ""
        self._last_split: tuple[tuple[str, ...], Sequences] | None = None

    @classmethod
    def of_words(cls, words: Iterable[str]) -> "Subwords":
        pieces = [*SPECIAL_TOKENS, *(word + WORD_END for word in words)]
        return cls(
            models.WordLevel(
                {piece: index for index, piece in enumerate(pieces)}, SPECIAL_TOKENS[UNKNOWN]
            )
        )

    def split(self, words: tuple[str, ...]) -> Sequences:
        """The piece ids of each word. The last answer is kept, as every language of a fold asks the same."""
        if self._last_split is None or self._last_split[0] != words:
            _refuse_marks(words, self.word_start + WORD_END)
            marked = (self.word_start + word + WORD_END for word in words)
            rows = ([token.id for token in self.model.tokenize(word)] for word in marked)
            self._last_split = words, Sequences.of(rows)
        return self._last_split[1]

    @cached_property
    def letters(self) -> tuple[str, ...]:
        """Each piece without the marks of a word's edges."""
        return tuple(
            piece.removeprefix(self.word_start).removesuffix(WORD_END) for piece in self.pieces
        )

    def prepared_as(self, known: Preparation) -> "Subwords":
        """Return the same pieces, with what is `known` of how their training text was prepared."""
        return Subwords(self.model, self.counts, known)

    @cached_property
    def preparation(self) -> Preparation:
        """How the training text was prepared, as its source and its words or pieces show."""
        if self.counts is not None:
            return self._known.completed_by(self.counts)
        pieces = self.pieces[len(SPECIAL_TOKENS) :]
        word_ends = {piece.removesuffix(WORD_END) for piece in pieces if piece.endswith(WORD_END)}
        return Preparation.of_vocabulary(
            word_ends, {piece.removesuffix(WORD_END) for piece in pieces}
        )

    @cached_property
    def inner_pieces(self) -> frozenset[int]:
        """The ids after which a word goes on."""
        inner = [
            index
            for index, piece in enumerate(self.pieces)
            if index > END and not piece.endswith(WORD_END)
        ]
        return frozenset([UNKNOWN, *inner] if isinstance(self.model, models.BPE) else inner)


def word_counts(trees: Forest) -> dict[str, int]:
    counts = np.bincount(trees.sentences.tokens, minlength=len(trees.words)).tolist()
    return {word: count for word, count in zip(trees.words, counts, strict=True) if count}


def train_subwords(kind: TokenizerKind, train: Forest, size: int | None = None) -> Subwords:
    """A tokenizer of at most `size` pieces, special tokens included, or of more if the alphabet alone is larger.

    By default it has 512 subwords, or every word. If whole words do not all fit, the commonest are kept.
    """
    return subwords_for(kind, word_counts(train), size)


def subwords_for(kind: TokenizerKind, seen: dict[str, int], size: int | None = None) -> Subwords:
    """Like `train_subwords`, from each word's count."""
    _refuse_marks(seen)
    if kind == "word":
        commonest = sorted(seen, key=lambda word: (-seen[word], word))[
            : size and size - len(SPECIAL_TOKENS)
        ]
        return Subwords(Subwords.of_words(sorted(commonest)).model, seen)
    size = size or DEFAULT_PIECES
    pieces, merges = _train_bpe(seen, size) if kind == "bpe" else _train_sentencepiece(seen, size)
    return _bpe_subwords(pieces, merges, seen)


def pretrained_subwords(tokenizer: Any, seen: dict[str, int]) -> Subwords:
    """The pieces and merges of a pretrained BPE tokenizer, such as GPT-2's, with the ends of words marked.

    A parser must know where a word ends, and such a tokenizer marks only where one starts. So each word gets the end
    mark, which joins its last piece after all the pretrained merges. A letter is never cut into bytes.
    """
    _refuse_marks(seen, WORD_START + WORD_END)
    model: Any = (
        json.loads(tokenizer.backend_tokenizer.to_str())["model"]
        if tokenizer.is_fast
        else {"type": None}
    )
    if model["type"] != "BPE" or not {"Ġ", "▁"} & model["vocab"].keys():
        cause = f"{tokenizer.name_or_path} is no BPE that marks the space before a word, as GPT-2's and LLaMA's do"
        raise InputError(
            f"{cause}, so it cannot be used with parser actions, memory tokens or n-grams"
        )
    is_byte_level, from_bytes = "▁" not in model["vocab"], decoders.ByteLevel()
    special = tokenizer.get_added_vocab()
    spelt = {}
    for piece in sorted(model["vocab"], key=model["vocab"].get):
        text = from_bytes.decode([piece]) if is_byte_level else piece.replace("▁", " ")
        if _PIECE_OF_ONE_WORD.fullmatch(text) and piece not in special:
            spelt[piece] = text.replace(" ", WORD_START)
    pieces = [WORD_START, WORD_END, *spelt.values(), *sorted(set("".join(seen)))]
    merges = [
        (spelt[left], spelt[right])
        for left, right in model["merges"]
        if left in spelt and right in spelt
    ]
    unmarked = _bpe_subwords(pieces, merges, seen)
    endings: Counter[str] = Counter()
    for ids, count in zip(unmarked.split(tuple(seen)), seen.values(), strict=True):
        endings[unmarked.pieces[ids[-2]]] += count
    # A piece that ends only one training word leaves the mark apart. From those a model learns how new words end.
    joined = sorted(piece for piece, count in endings.items() if count > 1)
    pieces += [piece + WORD_END for piece in joined]
    return _bpe_subwords(pieces, [*merges, *((piece, WORD_END) for piece in joined)], seen)


def _bpe_subwords(
    pieces: Iterable[str], merges: Iterable[tuple[str, str]], seen: dict[str, int]
) -> Subwords:
    # A piece spelt like a special token or an action would share its id, so such words stay in smaller pieces.
    kept = [piece for piece in dict.fromkeys(pieces) if not _RESERVED.fullmatch(piece)]
    vocabulary = {piece: index for index, piece in enumerate([*SPECIAL_TOKENS, *kept])}
    usable = set(kept)
    merges = [
        (left, right) for left, right in merges if usable.issuperset((left, right, left + right))
    ]
    # The library never frees a model's cache, and `split` asks for each word only once.
    return Subwords(
        models.BPE(vocabulary, merges, cache_capacity=0, unk_token=SPECIAL_TOKENS[UNKNOWN]), seen
    )


def _refuse_marks(words: Iterable[str], marks: str = WORD_END) -> None:
    for word in words:
        for mark in marks:
            if mark in word:
                edge = "end" if mark == WORD_END else "start"
                raise InputError(
                    f"the word {word!r} holds {mark}, the mark that a tokenizer puts at a word's {edge}"
                )


def _train_bpe(counts: dict[str, int], size: int) -> tuple[Sequence[str], list[tuple[str, str]]]:
    # The mark is an ordinary character: with `end_of_word_suffix` the library's result differs on every run.
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    trainer = trainers.BpeTrainer(vocab_size=size - len(SPECIAL_TOKENS), show_progress=False)
    tokenizer.train_from_iterator(
        (f"{word}{WORD_END} " * count for word, count in sorted(counts.items())), trainer
    )
    model = json.loads(tokenizer.to_str())["model"]
    return sorted(model["vocab"], key=model["vocab"].get), [
        tuple(merge) for merge in model["merges"]
    ]


def _train_sentencepiece(
    counts: dict[str, int], size: int
) -> tuple[list[str], list[tuple[str, str]]]:
    """SentencePiece's pieces, with the merges that make `tokenizers` split as it does."""
    try:
        import sentencepiece
    except ImportError as error:
        raise InputError(
            "the sentencepiece tokenizer needs an extra: pip install '.[sentencepiece]'"
        ) from error
    letters, written = set("".join(counts)), io.BytesIO()
    try:
        # By default it would skip long lines, and learn the pieces of NFKC's spellings instead of the words'.
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(
                f"{word[:_LONGEST_WORD]}\t{count}" for word, count in counts.items()
            ),
            input_format="tsv",
            normalization_rule_name="identity",
            model_writer=written,
            model_type="bpe",
            vocab_size=size,
            treat_whitespace_as_suffix=True,
            pad_id=PAD,
            unk_id=UNKNOWN,
            bos_id=START,
            eos_id=END,
            hard_vocab_limit=False,
            num_threads=1,
            minloglevel=2,
        )
    except RuntimeError as error:
        if "required_chars" not in str(error):
            raise InputError(f"SentencePiece cannot be trained on these words ({error})") from error
        return [
            WORD_END,
            *sorted(letters),
        ], []  # as with `bpe`, an alphabet this large leaves no room for a merge
    processor = sentencepiece.SentencePieceProcessor(model_proto=written.getvalue())
    pieces = [
        processor.id_to_piece(index)
        for index in range(len(SPECIAL_TOKENS), processor.get_piece_size())
    ]
    merges = [(piece[:cut], piece[cut:]) for piece in pieces for cut in range(1, len(piece))]
    # It drops the rarest letters but prints them as themselves, which is how the authors' models saw them.
    return pieces + sorted(letters - set(pieces)), merges
