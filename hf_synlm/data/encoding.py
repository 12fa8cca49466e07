"""Turn trees into the token ids that a model reads, and build a tokenizer that does the same.

A model's strategy says what it reads besides the words. With `words` that is nothing. With a
transition system, such as `td` (top-down) or `bu` (bottom-up), it is a parser's actions, such as
`NT(S)` and `REDUCE(S)`. With `mem3` and the like it is memory tokens, such as `[NP,V]`, each of
which names the finished subtrees so far. The number is called m: a memory token follows word m, and
then every m - 1 words.
"""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    normalizers,
    pre_tokenizers,
    processors,
)

from hf_synlm.arrays import Array, Ints, Sequences
from hf_synlm.data.subwords import END, PAD, SPECIAL_TOKENS, START, UNKNOWN, WORD_END, Subwords
from hf_synlm.io.errors import InputError, some
from hf_synlm.io.notes import note
from hf_synlm.trees.actions import ACTION_PATTERN, REDUCE, Strategy, linearise
from hf_synlm.trees.forest import ROOT, Forest
from hf_synlm.trees.memory import NO_MEMORY, OTHER_MEMORY, Memories, memories
from hf_synlm.trees.transitions import SYSTEMS, TopDown

_MEMORY = "mem"


def memory_strategy(mem: int) -> Strategy:
    """Return the strategy, such as `mem3`, of reading true memory tokens at the interval `mem`."""
    return cast(Strategy, f"{_MEMORY}{mem}")


def is_own_tokenizer(tokenizer: Any) -> bool:
    """Return whether a Hugging Face `tokenizer` is one that `Encoding.hf_tokenizer` made.

    Those begin with our special tokens, and mark the end of each word.
    """
    first_tokens = tokenizer.convert_ids_to_tokens(range(len(SPECIAL_TOKENS)))
    if tuple(first_tokens) != SPECIAL_TOKENS or not tokenizer.is_fast:
        return False
    normalizer = tokenizer.backend_tokenizer.normalizer
    return normalizer is not None and normalizer.normalize_str("a").endswith("a" + WORD_END)


@dataclass(frozen=True)
class Encoding:
    """A model's vocabulary, and the way in which it reads a tree.

    The subwords have the first ids, and the actions follow them.

    Attributes:
        subwords: The pieces into which words are split.
        strategy: What the model reads besides the words.
        actions: The names of the actions, or of the memory tokens.
        is_rooted: Whether most of the trees for which it was made have a ROOT at the top.
    """

    subwords: Subwords
    strategy: Strategy = "words"
    actions: tuple[str, ...] = ()
    is_rooted: bool = False

    @classmethod
    def covering(cls, subwords: Subwords, strategy: Strategy, *forests: Forest) -> "Encoding":
        """Return the encoding with these `subwords` and every action that the `forests` need.

        The actions are those of the transition system that `strategy` names.
        """
        names = {name for forest in forests for name in linearise(forest, strategy).names}
        top_labels = np.concatenate([_top_labels(forest) for forest in forests])
        is_rooted = bool(np.mean(top_labels == ROOT) > 0.5)
        return cls(subwords, strategy, tuple(sorted(names)), is_rooted)

    @classmethod
    def of_memories(cls, subwords: Subwords, mem: int, *found: Memories) -> "Encoding":
        """Return the encoding with these `subwords` and the memory tokens that were `found`.

        `mem` is the m with which they were found. One more token stands for any that is new later.
        """
        names = {OTHER_MEMORY}.union(*(of_corpus.names for of_corpus in found))
        clashes = sorted(names.intersection(subwords.pieces))
        if clashes:
            raise InputError(
                f"{some(clashes)} would be both a memory token and part of a word; keep words whole"
            )
        return cls(subwords, memory_strategy(mem), tuple(sorted(names)))

    @classmethod
    def of_tokenizer(cls, tokenizer: Any, strategy: Strategy) -> "Encoding":
        """Return the encoding behind a `tokenizer` of our own, for a model with this `strategy`.

        It does not recover `is_rooted`, which serves only to build a new tokenizer.
        """
        subwords = Subwords(tokenizer.backend_tokenizer.model)
        actions = tokenizer.convert_ids_to_tokens(range(len(subwords.pieces), len(tokenizer)))
        return cls(subwords, strategy, tuple(actions))

    @property
    def tokens(self) -> tuple[str, ...]:
        """The whole vocabulary, in the order of its ids."""
        return self.subwords.pieces + self.actions

    @property
    def mem(self) -> int | None:
        """The m of a model that reads memory tokens, or None for any other model.

        Memory tokens name part-of-speech tags too, so such a model's trees must keep their tags.
        """
        digits = self.strategy.removeprefix(_MEMORY)
        return int(digits) if digits.isdecimal() else None

    @property
    def labels(self) -> list[str]:
        """The phrase labels that the actions name."""
        labels = [action[action.index("(") + 1 : -1] for action in self.actions if "(" in action]
        if self.strategy == "bu":  # its actions have a number before the label, as in REDUCE(2_NP)
            labels = [label.partition("_")[2] for label in labels]
        return sorted(set(labels))

    def encode(self, forest: Forest) -> Sequences:
        """Return the ids of each tree of `forest`, without a token for its start or its end."""
        if self.mem:
            return self.with_memories(forest, memories(forest, self.mem))
        sequences, table = self.steps(forest)
        return sequences.expanded(table)  # replaces each number i with row i of the table

    def with_memories(self, forest: Forest, found: Memories) -> Sequences:
        """Return the ids of the sentences of `forest`, with the memory tokens `found` among them.

        A memory token that the model lacks is read as `OTHER_MEMORY`. If it lacks most of them, the
        trees are refused.
        """
        # `after` has the memory token after each word, as an index into the actions. It has
        # NO_MEMORY where none follows, and one past the last index where the model lacks the token.
        after = found.named_as(self.actions)
        unknown = after == len(self.actions)
        if unknown.any():
            placed = int((after != NO_MEMORY).sum())
            example = found.names[found.after[unknown][0]]
            cause = (
                f"{unknown.sum():,} of the {placed:,} memory tokens, such as {example}, "
                "are new to the model"
            )
            if 2 * unknown.sum() > placed:
                raise InputError(
                    f"{cause}; give it trees like those that it learnt from, with their tags"
                )
            note(f"{cause}; they were read as {OTHER_MEMORY}")
            after[unknown] = self.actions.index(OTHER_MEMORY)
        known = Memories(after, self.actions)
        sequences = known.interleaved(forest.sentences, first_memory=len(forest.words))
        return sequences.expanded(self._table(forest, np.arange(len(self.actions))))

    def steps(self, forest: Forest) -> tuple[Sequences, Sequences]:
        """Do the first half of `encode`, in which the words of `forest` are still whole.

        Returns:
            Each tree's words and actions as numbers, and a table whose row i has the ids that
            number i stands for. The vocabulary `forest.words` is numbered first, then the actions.
        """
        sequences, names = linearise(forest, self.strategy)
        unknown = sorted(set(names) - set(self.actions))
        if unknown:
            raise InputError(
                f"the trees need {some(unknown)}, which the model lacks; "
                f"its labels are {some(self.labels)}"
            )
        actions = np.array([self.actions.index(name) for name in names])
        return sequences, self._table(forest, actions)

    def _table(self, forest: Forest, actions: Ints) -> Sequences:
        """Return a row of ids for each word in the forest's vocabulary, and then for each action.

        `actions` are indices into `self.actions`. An action's row has a single id.
        """
        words = self.subwords.split(forest.words)
        action_ids = (len(self.subwords.pieces) + actions).astype(np.int32)
        action_ends = words.offsets[-1] + 1 + np.arange(len(actions))
        tokens = np.concatenate([words.tokens, action_ids])
        return Sequences(tokens, np.concatenate([words.offsets, action_ends]))

    def _respellings(self) -> list[Any]:
        """Return the normalisers that let an RNNG read the column `actions` of our datasets.

        That column labels each REDUCE and leaves out the ROOT. An RNNG has only a bare REDUCE, and
        needs the ROOT if its training trees had one. So, top-down, `NT(S) a REDUCE(S)` becomes
        `NT(ROOT) NT(S) a REDUCE REDUCE`.
        """
        if REDUCE not in self.actions:  # without a bare REDUCE, the model is no RNNG
            return []
        opening = f"NT({ROOT})"
        # A last action that closes something other than a ROOT. The patterns apply in turn: first
        # a missing ROOT is put round the tree, and then every REDUCE loses its label.
        unrooted_end = rf"(?<!\S)REDUCE\((?!{ROOT}\))\S*\)\s*\z"
        patterns = {}
        if self.is_rooted and issubclass(SYSTEMS[self.strategy], TopDown):
            unrooted_start = rf"\A\s*NT\((?=[\s\S]*{unrooted_end})"
            patterns = {unrooted_start: f"{opening} NT(", unrooted_end: f"{REDUCE} {REDUCE}"}
        elif self.is_rooted:  # a left-corner parser opens the ROOT after its first child
            patterns = {unrooted_end: f"{REDUCE} {opening} {REDUCE}"}
        patterns[r"(?<!\S)REDUCE\(\S*\)(?!\S)"] = REDUCE
        return [normalizers.Replace(Regex(pattern), text) for pattern, text in patterns.items()]

    def _normalizer(self, respellings: list[Any]) -> Any:
        """Return the normaliser that respells the actions and marks the edges of each word."""
        # With respellings, the actions are found only after normalising, so they must get no mark.
        before_word = rf"(?<!\S)(?!{ACTION_PATTERN}(?!\S))" if respellings else r"(?<!\S)"
        # `\K` empties the match, so that the mark is added after the word and replaces nothing.
        steps = [*respellings, normalizers.Replace(Regex(rf"{before_word}\S+\K"), WORD_END)]
        word_start = self.subwords.word_start  # the mark before each word, or "" if there is none
        if word_start:  # a mark must replace something, so it goes in with the space before it
            after_space = normalizers.Replace(Regex(rf"\s{before_word}(?=\S)"), f" {word_start}")
            steps += [normalizers.Prepend(" "), after_space, normalizers.Strip()]
        return normalizers.Sequence(steps) if len(steps) > 1 else steps[0]

    def _decoder(self) -> Any:
        """Return the decoder that puts a space after each word and action, and drops the marks."""
        action_or_memory = r"\[\S*\]" if self.mem else ACTION_PATTERN
        # The steps see one token at a time, until `Fuse` joins them. `\K` appends the space.
        steps = [
            decoders.Replace(Regex(rf"\A(?:{action_or_memory}|</s>)\z\K"), " "),
            decoders.Replace(WORD_END, " "),
        ]
        if self.subwords.word_start:
            steps.append(decoders.Replace(self.subwords.word_start, ""))
        steps += [decoders.Fuse(), decoders.Replace(Regex(r" \z"), "")]
        return decoders.Sequence(steps)

    def hf_tokenizer(self) -> Any:
        """Return a Hugging Face tokenizer that gives these ids for a line of words and actions.

        It puts `</s>` in front of each text, as fairseq does. So texts that are joined end to end
        give the stream on which a model is trained.
        """
        from transformers import PreTrainedTokenizerFast  # count-based studies never import torch

        end = SPECIAL_TOKENS[END]
        respellings = self._respellings()
        tokenizer = Tokenizer(self.subwords.model)
        tokenizer.normalizer = self._normalizer(respellings)
        tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        tokenizer.post_processor = processors.TemplateProcessing(
            single=f"{end} $A", special_tokens=[(end, END)]
        )
        tokenizer.decoder = self._decoder()
        tokenizer.add_special_tokens(list(SPECIAL_TOKENS))
        added_tokens = [
            AddedToken(action, single_word=True, normalized=bool(respellings))
            for action in self.actions
        ]
        tokenizer.add_tokens(added_tokens)
        return PreTrainedTokenizerFast(
            tokenizer_object=tokenizer,
            bos_token=end,
            eos_token=end,
            pad_token=SPECIAL_TOKENS[PAD],
            unk_token=SPECIAL_TOKENS[UNKNOWN],
            extra_special_tokens=[SPECIAL_TOKENS[START]],
            model_input_names=["input_ids", "attention_mask"],
        )


def _top_labels(forest: Forest) -> Array:
    """Return the label at the top of each tree."""
    return np.array(forest.labels)[forest.symbols[forest.offsets[:-1]]]
