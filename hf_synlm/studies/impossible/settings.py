"""The settings of the impossible-language study."""

from collections.abc import Collection
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from hf_synlm import flags
from hf_synlm.flags import Argument, Option
from hf_synlm.io import limits
from hf_synlm.io.documents import AnyCase
from hf_synlm.studies.comparison.settings import (
    ComparisonSettings,
    PairCount,
    ParseCount,
    Sentences,
    Shares,
)
from hf_synlm.studies.settings import CommaList, Fields, File

SeedCount = Annotated[int, Field(ge=1, le=limits.FOLDS)]


class ImpossibleSettings(ComparisonSettings):
    """The flags and config keys of `synlm impossible`."""

    FIXED: ClassVar[tuple[str, ...]] = (*ComparisonSettings.FIXED, "tokens", "keep_splits")
    SOURCES: ClassVar[tuple[str, ...]] = ("text", "grammar")
    REMEMBERED: ClassVar[tuple[str, ...]] = (*ComparisonSettings.REMEMBERED, "seeds", "licence")
    FILES: ClassVar[tuple[str, ...]] = (*ComparisonSettings.FILES, *SOURCES)

    text: Annotated[
        CommaList[File] | None,
        Argument(
            "The text: a file with one sentence on each line, CoNLL-U, or a Universal "
            "Dependencies folder.",
            "FILE...",
            shell=list[str],
        ),
    ] = None
    grammar: Annotated[
        File | None,
        Option(
            "Perturb a sample of this grammar in place of a text, as in wordorder:LRRRRL.", "FILE"
        ),
    ] = None
    keep_splits: Annotated[bool, flags.KEEP_SPLITS] = False
    licence: Annotated[str | None, flags.LICENCE] = None
    tokens: Annotated[Literal["words", "subwords"], AnyCase, flags.TOKENS] = "words"
    languages: Annotated[
        CommaList[str] | None,
        Option(
            "The perturbed languages, with commas between them. Their controls are added.  "
            "[default: all]",
            "NAMES",
        ),
    ] = None
    models: Annotated[
        CommaList[str],
        Option(
            "The models to train, with commas between them. gpt2 is the stock architecture.",
            "NAMES",
        ),
    ] = ["3gram", "5gram"]
    seeds: Annotated[
        SeedCount | None,
        Option("Train with N seeds on one fold, in place of once on each of several folds.", "N"),
    ] = None
    sentences: Annotated[
        Sentences,
        Option("Use the first N sentences.  [default: all of a text, or 20000 of a grammar]", "N"),
    ] = 20_000  # this default never cuts a text, as the study checks whether N was given
    curve: Annotated[
        Shares | None,
        Option(
            "Also score each model after these shares of its training.  [default: 0.1,0.25,0.5]",
            "SHARES",
        ),
    ] = None
    # Minimal pairs and parses need a true grammar, which perturbed text lacks. So these inherited
    # settings are declared again, with the same defaults but without their flags.
    pairs: PairCount = 0
    parses: ParseCount = 100

    def remembered(self, stored: Fields, stored_models: Collection[str]) -> tuple[str, ...]:
        """Name the settings that come from the folder if a command leaves them out.

        If the folder has `seeds`, they include `folds`, the one fold on which all seeds train. If
        all the command's models are new, they include `curve`, to score those like the folder's.
        """
        names = self.REMEMBERED
        if stored.get("seeds"):
            names += ("folds",)
        if not any(model.lower() in stored_models for model in self.models):
            names += ("curve",)
        return names
