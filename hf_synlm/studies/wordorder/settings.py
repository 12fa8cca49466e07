"""The settings of the word-order study."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, field_validator

from hf_synlm import flags
from hf_synlm.flags import Option
from hf_synlm.io.documents import AnyCase
from hf_synlm.studies.comparison.settings import ComparisonSettings
from hf_synlm.studies.settings import CommaList, File, Seed

OF_TREEBANKS = ("relations", "keep_splits", "licence")


class WordOrderSettings(ComparisonSettings):
    FIXED: ClassVar[tuple[str, ...]] = (*ComparisonSettings.FIXED, "lexicon_seed")
    SOURCES: ClassVar[tuple[str, ...]] = ("grammar", "treebank", "source")
    REMEMBERED: ClassVar[tuple[str, ...]] = (
        *ComparisonSettings.REMEMBERED,
        "frequencies",
        "weighting",
        "unit",
        *OF_TREEBANKS,
    )
    FILES: ClassVar[tuple[str, ...]] = (
        *ComparisonSettings.FILES,
        "grammar",
        "treebank",
        "relations",
        "frequencies",
    )

    grammar: Annotated[File, flags.GRAMMAR] = "wordorder"
    lexicon_seed: Annotated[
        Seed | Literal["fold"] | None,
        AnyCase,
        Option("Other pseudo-words, or others in each fold.", "N|fold"),
    ] = None
    treebank: Annotated[
        CommaList[File] | None,
        Option("CoNLL-U files or a UD folder, in place of a grammar.", "FILE...", shell=list[str]),
    ] = None
    relations: Annotated[
        File | None, Option("Your own table of a treebank's relations and layers.", "FILE")
    ] = None
    keep_splits: Annotated[bool, flags.KEEP_SPLITS] = False
    licence: Annotated[str | None, flags.LICENCE] = None
    source: Annotated[Any, Field(exclude=True)] = None  # a TreeSource, which only Python can give
    orders: Annotated[CommaList[str] | None, Option("Comma list.  [default: all]", "NAMES")] = None
    comp: Annotated[
        str,
        Option(
            "The values of the switches outside the names, such as Comp: all, one, or those of the switches that they "
            "follow, as in the datasets.",
            "both|follows|L|R",
        ),
    ] = "both"
    words: Annotated[bool, Option("Keep each test word's surprisal, for explain.")] = False
    measures: Annotated[bool, Option("Also measure each corpus itself.")] = False
    frequencies: Annotated[File | None, flags.FREQUENCIES] = None
    weighting: Annotated[str, AnyCase, flags.WEIGHTING] = "language"
    unit: Annotated[Literal["bits", "paper"], AnyCase, flags.UNIT] = "bits"

    @field_validator("source")
    @classmethod
    def _require_tree_source(cls, source: Any) -> Any:
        from hf_synlm.data.sources.base import TreeSource

        if not isinstance(source, TreeSource | None):
            raise ValueError("Input should be an instance of TreeSource")
        return source
