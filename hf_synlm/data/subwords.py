"""Tokenizers that split words into pieces, none of which ever crosses a word boundary."""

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
# Only the pieces of a pretrained tokenizer have this mark, which is the space before a word.
WORD_START = "␣"
DEFAULT_PIECES = 512
_LONGEST_WORD = 1_000  # letters; SentencePiece skips lines of over 4,192 bytes
# U+FFFD is what a piece decodes to if it holds only some of the bytes of a letter.
_PIECE_OF_ONE_WORD = re.compile(rf" ?[^\s{WORD_START}{WORD_END}\ufffd]*")
# The spellings of parser actions and special tokens, which no piece may have.
_RESERVED = re.compile("|".join([ACTION_PATTERN, *SPECIAL_TOKENS]))

_Merges = list[tuple[str, str]]


class Subwords:
    """A vocabulary of word pieces, in which the last piece of every word ends in ▁.

    Args:
        model: A model of the `tokenizers` library, whose first ids are the `SPECIAL_TOKENS`.
        counts: How often each word occurs in the text on which it was trained, if that is known.
        known: What the source of that text says about how it was prepared, such as that it was put
            in lower case. It is used only together with `counts`.

    Attributes:
        pieces: The pieces, in the order of their ids.
        word_start: The mark that goes before each word, or the empty string if there is none.
    """

    def __init__(
        self,
        model: models.Model,
        counts: dict[str, int] | None = None,
        known: Preparation | None = None,
    ) -> None:
        self.model = model
        self.counts = counts
        self._known = known or Preparation()
        vocabulary = Tokenizer(model).get_vocab()
        self.pieces = tuple(sorted(vocabulary, key=vocabulary.__getitem__))
        # If there is such a mark, it is the first piece after the special tokens.
        self.word_start = WORD_START if self.pieces[END + 1 : END + 2] == (WORD_START,) else ""
        self._last_split: tuple[tuple[str, ...], Sequences] | None = None

    @classmethod
    def of_words(cls, words: Iterable[str]) -> "Subwords":
        """Return the vocabulary in which each of these `words` is one piece, in this order."""
        pieces = [*SPECIAL_TOKENS, *(word + WORD_END for word in words)]
        vocabulary = {piece: index for index, piece in enumerate(pieces)}
        return cls(models.WordLevel(vocabulary, SPECIAL_TOKENS[UNKNOWN]))

    def split(self, words: tuple[str, ...]) -> Sequences:
        """Return the ids of the pieces of each of the `words`.

        The last answer is kept, because every language of a fold asks for the same words.
        """
        if self._last_split is None or self._last_split[0] != words:
            _refuse_marks(words, self.word_start + WORD_END)
            marked = (self.word_start + word + WORD_END for word in words)
            rows = ([token.id for token in self.model.tokenize(word)] for word in marked)
            self._last_split = words, Sequences.of(rows)
        _, ids = self._last_split
        return ids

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
        """How the training text was prepared. Without `counts`, this is judged from the pieces."""
        if self.counts is not None:
            return self._known.completed_by(self.counts)
        pieces = self.pieces[len(SPECIAL_TOKENS) :]
        word_ends = {piece.removesuffix(WORD_END) for piece in pieces if piece.endswith(WORD_END)}
        unmarked = {piece.removesuffix(WORD_END) for piece in pieces}
        return Preparation.of_vocabulary(word_ends, unmarked)

    @cached_property
    def inner_pieces(self) -> frozenset[int]:
        """The ids after which a word goes on. In BPE, `<unk>` is one, as it stands for a letter."""
        inner = [
            index
            for index, piece in enumerate(self.pieces)
            if index > END and not piece.endswith(WORD_END)
        ]
        return frozenset([UNKNOWN, *inner] if isinstance(self.model, models.BPE) else inner)


def word_counts(trees: Forest) -> dict[str, int]:
    """Return how often each word occurs in the `trees`. Words that never do are left out."""
    counts = np.bincount(trees.sentences.tokens, minlength=len(trees.words)).tolist()
    return {word: count for word, count in zip(trees.words, counts, strict=True) if count}


def train_subwords(kind: TokenizerKind, train: Forest, size: int | None = None) -> Subwords:
    """Train a tokenizer on the words of some trees.

    Args:
        kind: `bpe` for byte-pair encoding, `sentencepiece` for that library's form of it, or `word`
            for whole words.
        train: The training trees.
        size: The most pieces, with the special tokens included. The default is 512 subwords, or
            every word. If whole words do not all fit, the commonest are kept. Subwords pass the
            limit only if the alphabet alone does.
    """
    return subwords_for(kind, word_counts(train), size)


def subwords_for(kind: TokenizerKind, seen: dict[str, int], size: int | None = None) -> Subwords:
    """Train a tokenizer on the word counts `seen`. `kind` and `size` are as in `train_subwords`."""
    _refuse_marks(seen)
    if kind == "word":
        commonest = sorted(seen, key=lambda word: (-seen[word], word))
        kept = commonest[: size - len(SPECIAL_TOKENS)] if size else commonest
        return Subwords(Subwords.of_words(sorted(kept)).model, seen)
    size = size or DEFAULT_PIECES
    pieces, merges = _train_bpe(seen, size) if kind == "bpe" else _train_sentencepiece(seen, size)
    return _bpe_subwords(pieces, merges, seen)


def pretrained_subwords(tokenizer: Any, seen: dict[str, int]) -> Subwords:
    """Adapt a pretrained BPE tokenizer, such as GPT-2's, so that it marks the ends of words.

    A parser must know where a word ends, but such a tokenizer marks only where one starts. So each
    word gets the end mark, which joins its last piece after all the pretrained merges. A letter is
    never cut into bytes.

    Args:
        tokenizer: The Hugging Face tokenizer.
        seen: How often each word occurs in the training text.
    """
    _refuse_marks(seen, WORD_START + WORD_END)
    model = _pretrained_bpe(tokenizer)
    # GPT-2's kind spells each byte as a letter, and a space as Ġ. LLaMA's spells a space as ▁.
    is_byte_level = "▁" not in model["vocab"]
    from_bytes = decoders.ByteLevel()
    special = tokenizer.get_added_vocab()
    spelt = {}  # each usable piece of the pretrained tokenizer, in our spelling
    for piece in sorted(model["vocab"], key=model["vocab"].get):
        text = from_bytes.decode([piece]) if is_byte_level else piece.replace("▁", " ")
        if _PIECE_OF_ONE_WORD.fullmatch(text) and piece not in special:
            spelt[piece] = text.replace(" ", WORD_START)
    # `Subwords` puts WORD_START before each word only if that mark is the first of these.
    pieces = [WORD_START, WORD_END, *spelt.values(), *sorted(set("".join(seen)))]
    merges = [
        (spelt[left], spelt[right])
        for left, right in model["merges"]
        if left in spelt and right in spelt
    ]

    # So far the end mark is a piece by itself. Count the pieces that stand just before it.
    unjoined = _bpe_subwords(pieces, merges, seen)
    endings: Counter[str] = Counter()
    for ids, count in zip(unjoined.split(tuple(seen)), seen.values(), strict=True):
        before_mark = ids[-2]
        endings[unjoined.pieces[before_mark]] += count
    # A piece that ends a word only once stays apart from the mark. From those cases a model learns
    # how new words end.
    joined = sorted(piece for piece, count in endings.items() if count > 1)
    pieces += [piece + WORD_END for piece in joined]
    merges += [(piece, WORD_END) for piece in joined]
    return _bpe_subwords(pieces, merges, seen)


def _pretrained_bpe(tokenizer: Any) -> dict[str, Any]:
    """Return a tokenizer's vocabulary and merges, or refuse a tokenizer that cannot be adapted."""
    if tokenizer.is_fast:
        model = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
        if model["type"] == "BPE" and {"Ġ", "▁"} & model["vocab"].keys():
            return model
    raise InputError(
        f"{tokenizer.name_or_path} has no BPE that marks the space before a word, as GPT-2's and "
        "LLaMA's do, so it cannot be used with parser actions, memory tokens or n-grams"
    )


def _bpe_subwords(pieces: Iterable[str], merges: _Merges, seen: dict[str, int]) -> Subwords:
    # A piece that is spelt like a special token or an action would share its id. So such a piece is
    # left out, and words that have it stay in smaller pieces.
    kept = [piece for piece in dict.fromkeys(pieces) if not _RESERVED.fullmatch(piece)]
    vocabulary = {piece: index for index, piece in enumerate([*SPECIAL_TOKENS, *kept])}
    usable = set(kept)
    merges = [
        (left, right) for left, right in merges if usable.issuperset((left, right, left + right))
    ]
    # The library never frees a model's cache, and `split` asks for each word only once.
    model = models.BPE(vocabulary, merges, cache_capacity=0, unk_token=SPECIAL_TOKENS[UNKNOWN])
    return Subwords(model, seen)


def _refuse_marks(words: Iterable[str], marks: str = WORD_END) -> None:
    """Refuse a word that holds one of the `marks`, since it would be read as two words."""
    for word in words:
        for mark in marks:
            if mark in word:
                edge = "end" if mark == WORD_END else "start"
                raise InputError(
                    f"the word {word!r} holds {mark}, "
                    f"the mark that a tokenizer puts at a word's {edge}"
                )


def _train_bpe(counts: dict[str, int], size: int) -> tuple[Sequence[str], _Merges]:
    """Return the pieces and the merges that the `tokenizers` library learns from word counts."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    trainer = trainers.BpeTrainer(vocab_size=size - len(SPECIAL_TOKENS), show_progress=False)
    # The mark goes in as an ordinary character. With the library's `end_of_word_suffix`, the result
    # would differ on every run.
    texts = (f"{word}{WORD_END} " * count for word, count in sorted(counts.items()))
    tokenizer.train_from_iterator(texts, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    pieces = sorted(model["vocab"], key=model["vocab"].get)
    return pieces, [(left, right) for left, right in model["merges"]]


def _train_sentencepiece(counts: dict[str, int], size: int) -> tuple[list[str], _Merges]:
    """Return SentencePiece's pieces, with the merges that make `tokenizers` split as it does."""
    try:
        import sentencepiece
    except ImportError as error:
        raise InputError(
            "the sentencepiece tokenizer needs an extra: pip install '.[sentencepiece]'"
        ) from error
    letters = set("".join(counts))
    written = io.BytesIO()
    rows = (f"{word[:_LONGEST_WORD]}\t{count}" for word, count in counts.items())
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=rows,
            input_format="tsv",
            # By default it would learn the pieces of the words' NFKC forms, and not of the words.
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
        # The alphabet alone is larger than the size. As with `bpe`, there are then no merges.
        return [WORD_END, *sorted(letters)], []
    processor = sentencepiece.SentencePieceProcessor(model_proto=written.getvalue())
    ids = range(len(SPECIAL_TOKENS), processor.get_piece_size())
    pieces = [processor.id_to_piece(index) for index in ids]
    # SentencePiece stores no merges. It joins any two neighbours that make a piece, and earlier
    # pieces first. So every way of cutting a piece in two is a merge.
    merges = [(piece[:cut], piece[cut:]) for piece in pieces for cut in range(1, len(piece))]
    # SentencePiece drops the rarest letters, but prints them as themselves. That is how the models
    # of Kuribayashi et al. (2024) saw them, so they become pieces here.
    return pieces + sorted(letters - set(pieces)), merges
