"""The settings of the word-order study."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, InstanceOf

from hf_synlm.data.sources.base import TreeSource
from hf_synlm.io.documents import AnyCase
from hf_synlm.studies.comparison.settings import ComparisonSettings
from hf_synlm.studies.settings import CommaList, File, Seed


class WordOrderSettings(ComparisonSettings):
    """docs/reference.md describes each setting."""

    FIXED: ClassVar[tuple[str, ...]] = (*ComparisonSettings.FIXED, "lexicon_seed")
    SOURCES: ClassVar[tuple[str, ...]] = ("grammar", "treebank", "source")
    FILES: ClassVar[tuple[str, ...]] = ("grammar", "treebank", "relations", "frequencies")

    grammar: File = "wordorder"
    lexicon_seed: Annotated[Seed | Literal["fold"] | None, AnyCase] = None
    treebank: CommaList[File] | None = None
    relations: File | None = None
    keep_splits: bool = False
    licence: str | None = None
    source: Annotated[InstanceOf[TreeSource] | None, Field(exclude=True)] = None
    orders: CommaList[str] | None = None
    comp: str = "both"
    words: bool = False
    measures: bool = False
    frequencies: File | None = None
    weighting: Annotated[Literal["language", "genus", "family"], AnyCase] = "language"
