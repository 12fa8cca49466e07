"""The settings of the word-order study."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, field_validator

from hf_synlm import flags
from hf_synlm.flags import Option
from hf_synlm.io.documents import AnyCase
from hf_synlm.studies.comparison.settings import ComparisonSettings
from hf_synlm.studies.settings import CommaList, File, Seed

# The settings that apply only to a treebank.
OF_TREEBANKS = ("relations", "keep_splits", "licence")


class WordOrderSettings(ComparisonSettings):
    """The flags and config keys of `synlm wordorder`.

    Attributes:
        FIXED: The settings that decide all results, so that a run folder has one value of each.
        SOURCES: The settings that can name the trees. A run uses one of them.
        REMEMBERED: The settings that a run folder keeps until a command changes them.
        FILES: The settings that hold paths.
    """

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
        Option(
            "Draw other pseudo-words with this seed. With fold, each fold gets its own.", "N|fold"
        ),
    ] = None
    treebank: Annotated[
        CommaList[File] | None,
        Option(
            "Reorder a real treebank in place of a grammar's trees. Give CoNLL-U files or a "
            "Universal Dependencies folder.",
            "FILE...",
            shell=list[str],
        ),
    ] = None
    relations: Annotated[File | None, flags.RELATIONS] = None
    keep_splits: Annotated[bool, flags.KEEP_SPLITS] = False
    licence: Annotated[str | None, flags.LICENCE] = None
    # A TreeSource, which only Python can give. It is left out of the stored settings.
    source: Annotated[Any, Field(exclude=True)] = None
    orders: Annotated[
        CommaList[str] | None,
        Option("The word orders to train on, with commas between them.  [default: all]", "NAMES"),
    ] = None
    comp: Annotated[
        str,
        Option(
            "The values to train for a switch that is not in an order's name, such as Comp. "
            "both trains every value and averages them. follows copies the value of another "
            "switch that the grammar names, as Comp copies VP. The datasets do the same.",
            "both|follows|L|R",
        ),
    ] = "both"
    words: Annotated[
        bool, Option("Keep the surprisal of each test word, which synlm explain needs.")
    ] = False
    measures: Annotated[
        bool, Option("Also measure properties of each corpus, such as its ambiguity.")
    ] = False
    frequencies: Annotated[File | None, flags.FREQUENCIES] = None
    weighting: Annotated[str, AnyCase, flags.WEIGHTING] = "language"
    unit: Annotated[Literal["bits", "paper"], AnyCase, flags.UNIT] = "bits"

    @field_validator("source")
    @classmethod
    def _require_tree_source(cls, source: Any) -> Any:
        # This import is slow, and the command's help does not need it.
        from hf_synlm.data.sources.base import TreeSource

        if not isinstance(source, TreeSource | None):
            raise ValueError("Input should be an instance of TreeSource")
        return source
