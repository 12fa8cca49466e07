"""The options of the datasets, with one class for each kind of source."""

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
_Length = Annotated[int, Field(ge=1)] | None
_Files = str | Path | list[str | Path]
_Paths = _Files | dict[str, _Files]


class TokenOptions(Schema):
    """The tokens to put among the words: parser actions, or a memory token after every `mem` - 1 words."""

    actions: Annotated[Literal["td", "lc", "bu"], AnyCase] | None = None
    mem: Annotated[int, Field(ge=2)] | None = None


class _TreeOptions(TokenOptions):
    comp: str | None = None


class _GrammarOptions(_TreeOptions):
    seed: _Seed = 1
    grammar: str | Path | None = None


class WordOrderOptions(_GrammarOptions):
    sentences: _Size = DEFAULT_SENTENCES
    fold: _FoldIndex = 0
    max_train_length: _Length = None


class MemoryOptions(_GrammarOptions):
    sentences: _Size = PERFECT_SENTENCES


class PerfectTreeOptions(MemoryOptions):
    height: int = DEFAULT_HEIGHT


class _FileOptions(Schema):
    sentences: _Size | None = None
    fold: _FoldIndex = 0
    max_train_length: _Length = None
    keep_splits: bool = False
    licence: str | None = None


class TreebankOptions(_FileOptions, _TreeOptions):
    treebank: _Paths
    relations: str | Path | None = None
    ordering: _Files | None = None


class TextOptions(_FileOptions):
    data_files: _Paths | None = None
    grammar: str | Path | None = None
    tokens: Annotated[Tokens, AnyCase] = "words"
    seed: _Seed = 1


EVERY_OPTION = {
    name
    for schema in (PerfectTreeOptions, TreebankOptions, TextOptions)
    for name in schema.model_fields
}
