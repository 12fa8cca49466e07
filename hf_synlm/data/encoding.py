"""From trees to the token ids that a model reads, and the Hugging Face tokenizer that gives the same ids."""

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

from hf_synlm.arrays import Ints, Sequences
from hf_synlm.data.subwords import END, PAD, SPECIAL_TOKENS, START, UNKNOWN, WORD_END, Subwords
from hf_synlm.io.errors import InputError, some
from hf_synlm.io.notes import note
from hf_synlm.trees.actions import ACTION_PATTERN, REDUCE, Strategy, linearise
from hf_synlm.trees.forest import ROOT, Forest
from hf_synlm.trees.memory import NO_MEMORY, OTHER_MEMORY, Memories, memories
from hf_synlm.trees.transitions import SYSTEMS, TopDown

_MEMORY = "mem"


def memory_strategy(mem: int) -> Strategy:
    """What a checkpoint calls reading words and the gold memory tokens of mem_m."""
    return cast(Strategy, f"{_MEMORY}{mem}")


def is_own_tokenizer(tokenizer: Any) -> bool:
    starts_alike = (
        tuple(tokenizer.convert_ids_to_tokens(range(len(SPECIAL_TOKENS)))) == SPECIAL_TOKENS
    )
    normalizer = tokenizer.backend_tokenizer.normalizer if tokenizer.is_fast else None
    return (
        starts_alike
        and normalizer is not None
        and normalizer.normalize_str("a").endswith("a" + WORD_END)
    )


@dataclass(frozen=True)
class Encoding:
    """Ids are the subwords and then the actions, or in their place the memory tokens.

    `is_rooted` says that most of the trees that it was made for are under a ROOT.
    """

    subwords: Subwords
    strategy: Strategy = "words"
    actions: tuple[str, ...] = ()
    is_rooted: bool = False

    @classmethod
    def covering(cls, subwords: Subwords, strategy: Strategy, *forests: Forest) -> "Encoding":
        names = {name for forest in forests for name in linearise(forest, strategy).names}
        tops = np.concatenate(
            [np.array(forest.labels)[forest.symbols[forest.offsets[:-1]]] for forest in forests]
        )
        return cls(subwords, strategy, tuple(sorted(names)), bool(np.mean(tops == ROOT) > 0.5))

    @classmethod
    def of_memories(cls, subwords: Subwords, mem: int, *found: Memories) -> "Encoding":
        names = {OTHER_MEMORY}.union(*(memories.names for memories in found))
        if clashes := sorted(names.intersection(subwords.pieces)):
            raise InputError(
                f"{some(clashes)} would be both a memory token and part of a word; keep words whole"
            )
        return cls(subwords, memory_strategy(mem), tuple(sorted(names)))

    @classmethod
    def of_tokenizer(cls, tokenizer: Any, strategy: Strategy) -> "Encoding":
        subwords = Subwords(tokenizer.backend_tokenizer.model)
        actions = tokenizer.convert_ids_to_tokens(range(len(subwords.pieces), len(tokenizer)))
        return cls(subwords, strategy, tuple(actions))

    @property
    def tokens(self) -> tuple[str, ...]:
        return self.subwords.pieces + self.actions

    @property
    def mem(self) -> int | None:
        """The m of a model that reads memory tokens. These name tags too, so its trees are not simplified."""
        digits = self.strategy.removeprefix(_MEMORY)
        return int(digits) if digits.isdecimal() else None

    @property
    def labels(self) -> list[str]:
        """The phrase labels that the actions name."""
        inside = [action[action.index("(") + 1 : -1] for action in self.actions if "(" in action]
        return sorted(
            {label.partition("_")[2] if self.strategy == "bu" else label for label in inside}
        )

    def encode(self, forest: Forest) -> Sequences:
        """Each tree's ids, without a start or an end."""
        if self.mem:
            return self.with_memories(forest, memories(forest, self.mem))
        sequences, table = self.steps(forest)
        return sequences.expanded(table)

    def with_memories(self, forest: Forest, found: Memories) -> Sequences:
        """The ids of each sentence's words, with these memory tokens among them."""
        after = found.named_as(self.actions)
        unknown, placed = after == len(self.actions), int((after != NO_MEMORY).sum())
        if unknown.any():
            example = found.names[found.after[unknown][0]]
            cause = f"{unknown.sum():,} of the {placed:,} memory tokens, such as {example}, are new to the model"
            if 2 * unknown.sum() > placed:
                raise InputError(
                    f"{cause}; give it trees like those that it learnt from, with their tags"
                )
            note(f"{cause}; they were read as {OTHER_MEMORY}")
            after[unknown] = self.actions.index(OTHER_MEMORY)
        sequences = Memories(after, self.actions).interleaved(forest.sentences, len(forest.words))
        return sequences.expanded(self._table(forest, np.arange(len(self.actions))))

    def steps(self, forest: Forest) -> tuple[Sequences, Sequences]:
        """Each tree's words and actions, and the ids of every word and action."""
        sequences, names = linearise(forest, self.strategy)
        if unknown := sorted(set(names) - set(self.actions)):
            raise InputError(
                f"the trees need {some(unknown)}, which the model lacks; its labels are {some(self.labels)}"
            )
        return sequences, self._table(
            forest, np.array([self.actions.index(name) for name in names])
        )

    def _table(self, forest: Forest, actions: Ints) -> Sequences:
        words = self.subwords.split(forest.words)
        offsets = np.concatenate([words.offsets, words.offsets[-1] + 1 + np.arange(len(actions))])
        return Sequences(
            np.concatenate([words.tokens, (len(self.subwords.pieces) + actions).astype(np.int32)]),
            offsets,
        )

    def _respellings(self) -> list[Any]:
        """Normalisers that let an RNNG read a dataset's `actions`, which label their closings and leave out ROOT."""
        if REDUCE not in self.actions:
            return []
        opening, unrooted_end = f"NT({ROOT})", rf"(?<!\S)REDUCE\((?!{ROOT}\))\S*\)\s*\z"
        patterns = {}
        if self.is_rooted and issubclass(SYSTEMS[self.strategy], TopDown):
            first = rf"\A\s*NT\((?=[\s\S]*{unrooted_end})"
            patterns = {first: f"{opening} NT(", unrooted_end: f"{REDUCE} {REDUCE}"}
        elif self.is_rooted:
            patterns = {unrooted_end: f"{REDUCE} {opening} {REDUCE}"}
        patterns[r"(?<!\S)REDUCE\(\S*\)(?!\S)"] = REDUCE
        return [normalizers.Replace(Regex(pattern), text) for pattern, text in patterns.items()]

    def hf_tokenizer(self) -> Any:
        """The Hugging Face tokenizer. It puts `</s>` in front, as fairseq does, so joined texts give the stream."""
        from transformers import PreTrainedTokenizerFast  # count-based studies never import torch

        end, added = SPECIAL_TOKENS[END], r"\[\S*\]" if self.mem else ACTION_PATTERN
        tokenizer = Tokenizer(self.subwords.model)
        respellings, word_start = self._respellings(), self.subwords.word_start
        # With respellings, actions are found after normalising, so they must get no mark.
        before_word = rf"(?<!\S)(?!{ACTION_PATTERN}(?!\S))" if respellings else r"(?<!\S)"
        steps = [*respellings, normalizers.Replace(Regex(rf"{before_word}\S+\K"), WORD_END)]
        if word_start:  # a mark must replace something, so it goes in with the space before it
            after_space = normalizers.Replace(Regex(rf"\s{before_word}(?=\S)"), f" {word_start}")
            steps += [normalizers.Prepend(" "), after_space, normalizers.Strip()]
        tokenizer.normalizer = normalizers.Sequence(steps) if len(steps) > 1 else steps[0]
        tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        tokenizer.post_processor = processors.TemplateProcessing(
            single=f"{end} $A", special_tokens=[(end, END)]
        )
        tokenizer.decoder = decoders.Sequence(
            [
                decoders.Replace(Regex(rf"\A(?:{added}|</s>)\z\K"), " "),
                decoders.Replace(WORD_END, " "),
                *([decoders.Replace(word_start, "")] if word_start else []),
                decoders.Fuse(),
                decoders.Replace(Regex(r" \z"), ""),
            ]
        )
        tokenizer.add_special_tokens(list(SPECIAL_TOKENS))
        tokenizer.add_tokens(
            [
                AddedToken(action, single_word=True, normalized=bool(respellings))
                for action in self.actions
            ]
        )
        return PreTrainedTokenizerFast(
            tokenizer_object=tokenizer,
            bos_token=end,
            eos_token=end,
            pad_token=SPECIAL_TOKENS[PAD],
            unk_token=SPECIAL_TOKENS[UNKNOWN],
            extra_special_tokens=[SPECIAL_TOKENS[START]],
            model_input_names=["input_ids", "attention_mask"],
        )
