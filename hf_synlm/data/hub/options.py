"""The options of the datasets, with one class for each kind of source.

The datasets are `wordorder`, `memory` and `impossible`, and `rows.open_dataset` chooses the class.
docs/reference/dataset-options.md explains the options.
"""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from hf_synlm.data.folds import FEWEST_SENTENCES
from hf_synlm.data.sources.base import DEFAULT_SENTENCES
from hf_synlm.data.sources.sentences import Tokens
from hf_synlm.grammar.perfect import DEFAULT_HEIGHT, PERFECT_SENTENCES
from hf_synlm.io import limits
from hf_synlm.io.documents import AnyCase, Schema

_Size = Annotated[int, Field(ge=FEWEST_SENTENCES, le=limits.SENTENCES)]
_Seed = Annotated[int, Field(ge=0, lt=2**32)]
_FoldIndex = Annotated[int, Field(ge=0, lt=limits.FOLDS)]
# Sentences of at most this many words are trained on, and longer ones are tested.
_Length = Annotated[int, Field(ge=1)] | None
_Files = str | Path | list[str | Path]
_Patterns = str | Annotated[list[str], Field(min_length=1)]
_Paths = _Files | dict[str, _Files]  # a dict has the files of each split


class TokenOptions(Schema):
    """The tokens to put among the words.

    Attributes:
        actions: The actions of a top-down, left-corner or bottom-up parser.
        mem: Put a memory token, which names the finished subtrees so far, after word `mem` and
            then after every `mem - 1` words.
    """

    actions: Annotated[Literal["td", "lc", "bu"], AnyCase] | None = None
    mem: Annotated[int, Field(ge=2)] | None = None


class WithholdOptions(Schema):
    """The construction to take out of a fold.

    Attributes:
        withhold: One or more TGrep2 patterns. No matching sentence is in `train`, `validation` or
            `test`, and the split `withheld` has those of the test part.
        control: Whether `train` and `validation` lose as many sentences at random instead.
    """

    withhold: _Patterns | None = None
    control: bool = False


class _TreeOptions(TokenOptions):
    comp: str | None = None  # the complementiser stands after its clause (L) or before it (R)


class _GrammarOptions(_TreeOptions):
    seed: _Seed = 1
    grammar: str | Path | None = None  # None is the built-in one


class WordOrderOptions(WithholdOptions, _GrammarOptions):
    """The options of `wordorder` on a grammar."""

    sentences: _Size = DEFAULT_SENTENCES
    fold: _FoldIndex = 0
    max_train_length: _Length = None


class MemoryOptions(_GrammarOptions):
    """The options of `memory` on any grammar."""

    sentences: _Size = PERFECT_SENTENCES


class PerfectTreeOptions(MemoryOptions):
    """The options of `memory` on its own grammar of perfect binary trees."""

    height: int = DEFAULT_HEIGHT


class _FileOptions(WithholdOptions):
    sentences: _Size | None = None  # a limit on how many are read
    fold: _FoldIndex = 0
    max_train_length: _Length = None
    keep_splits: bool = False  # whether to use the files' own splits, in place of folds
    licence: str | None = None


class TreebankOptions(_FileOptions, _TreeOptions):
    """The options of `wordorder` on a treebank."""

    treebank: _Paths
    relations: str | Path | None = None  # a table of the switches that order each relation
    ordering: _Files | None = None  # grammars that order the dependents, in place of switches


class TextOptions(_FileOptions):
    """The options of `impossible`."""

    data_files: _Paths | None = None
    grammar: str | Path | None = None  # its sample is the text, in place of files
    tokens: Annotated[Tokens, AnyCase] = "words"
    seed: _Seed = 1


# These three classes have all the options between them. With this set, an option of another kind
# of source can be told from a misspelt one.
EVERY_OPTION = {
    name
    for schema in (PerfectTreeOptions, TreebankOptions, TextOptions)
    for name in schema.model_fields
}
