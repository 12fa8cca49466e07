"""The settings of the study that withholds a construction."""

import shlex
from typing import Annotated, ClassVar

from pydantic import BeforeValidator, Field

from hf_synlm import flags
from hf_synlm.flags import Option
from hf_synlm.studies.comparison.settings import ComparisonSettings, PairCount, Sentences
from hf_synlm.studies.settings import CommaList, File

# These settings apply to both a treebank and a text, but not to a grammar.
FILE_OPTIONS = ("keep_splits", "licence")
# A comma is an operator of TGrep2, so patterns cannot be a comma list.
Patterns = Annotated[
    list[str],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
    Field(min_length=1),
]


class GeneraliseSettings(ComparisonSettings):
    """The source, the construction and the tests, beside the settings of the models.

    Attributes:
        FIXED: The settings that decide all results, so that a run folder has one value of each.
        SOURCES: The settings that can name the text or trees. A run uses one of them.
        REMEMBERED: The settings that a run folder keeps until a command changes them.
        FILES: The settings that hold paths.
    """

    FIXED: ClassVar[tuple[str, ...]] = (*ComparisonSettings.FIXED, "withhold", "comp")
    SOURCES: ClassVar[tuple[str, ...]] = ("grammar", "treebank", "text")
    REMEMBERED: ClassVar[tuple[str, ...]] = (
        *ComparisonSettings.REMEMBERED,
        *FILE_OPTIONS,
        "relations",
        "orders",
        "suite",
    )
    FILES: ClassVar[tuple[str, ...]] = (*ComparisonSettings.FILES, *SOURCES, "relations", "suite")

    withhold: Annotated[
        Patterns | None,
        Option(
            "A TGrep2 pattern for the construction, such as 'nsubj < acl'. Repeat the flag "
            "for several.",
            "PATTERN",
            shell=list[str],  # this type lets a flag be repeated
        ),
    ] = None
    grammar: Annotated[File, flags.GRAMMAR] = "wordorder"
    treebank: Annotated[
        CommaList[File] | None,
        Option("CoNLL-U files, a UD folder or bracketed trees.", "FILE...", shell=list[str]),
    ] = None
    text: Annotated[
        CommaList[File] | None,
        Option("Plain text, with one sentence a line.", "FILE...", shell=list[str]),
    ] = None
    relations: Annotated[File | None, flags.RELATIONS] = None
    keep_splits: Annotated[bool, flags.KEEP_SPLITS] = False
    licence: Annotated[str | None, flags.LICENCE] = None
    orders: Annotated[
        CommaList[str] | None,
        Option(
            "The word orders, with commas between them.  [default: the order in which the "
            "grammar's rules are written, or a treebank's attested order]",
            "NAMES",
        ),
    ] = None
    comp: Annotated[
        str | None,
        Option(
            "The value of Comp, the switch that orders a complementiser and its clause.  "
            "[default: it follows the VP switch]",
            "L|R",
        ),
    ] = None
    suite: Annotated[
        CommaList[File] | None,
        Option("Also test on your own pairs or SyntaxGym suite.", "FILE", shell=list[str]),
    ] = None
    models: Annotated[
        CommaList[str],
        Option(
            "The models to train, with commas between them. An n-gram and the oracle are added.",
            "NAMES",
        ),
    ] = ["3gram"]
    sentences: Annotated[
        Sentences,
        Option("The number of sentences in each fold.  [default: 20000, or all of a file]", "N"),
    ] = 20_000
    pairs: Annotated[
        PairCount,
        Option(
            "Also test on N minimal pairs of each kind, both with the construction and without it.",
            "N",
        ),
    ] = 0

    def flags(self) -> str:
        """Return the flags that give these settings, with one --withhold for each pattern."""
        others = {name: getattr(self, name) for name in self.model_fields_set - {"withhold"}}
        words = [word for pattern in self.withhold or () for word in ("--withhold", pattern)]
        # The base class would write a pattern with a comma as --set, so it gets only the others.
        without_patterns = self.model_construct(**others)
        return f"{shlex.join(words)} {ComparisonSettings.flags(without_patterns)}"
