"""The settings of the study of many languages."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from hf_synlm import flags
from hf_synlm.flags import Argument, Option
from hf_synlm.io.documents import AnyCase
from hf_synlm.studies.comparison.settings import (
    ComparisonSettings,
    PairCount,
    ParseCount,
    Sentences,
)
from hf_synlm.studies.settings import CommaList, File, Positive, listed

RandomCount = Annotated[int, Field(ge=1, le=1_000)]


class LanguagesSettings(ComparisonSettings):
    FIXED: ClassVar[tuple[str, ...]] = (
        *ComparisonSettings.FIXED,
        "words_each",
        "keep_splits",
        "forms",
    )
    REMEMBERED: ClassVar[tuple[str, ...]] = (
        *ComparisonSettings.REMEMBERED,
        "random",
        "models",
        "folds",
    )
    FILES: ClassVar[tuple[str, ...]] = (*ComparisonSettings.FILES, "treebanks", "ordering")

    treebanks: Annotated[
        CommaList[File] | None,
        Argument(
            "One for each language: a CoNLL-U file or a UD folder, perhaps as NAME=PATH. Or the folder of a release.",
            "TREEBANK...",
            shell=list[str],
        ),
    ] = None
    random: Annotated[RandomCount, Option("The number of random grammars.", "N")] = 20
    ordering: Annotated[
        CommaList[File] | None,
        Option(
            "One more grammar, as relations and positions. Repeatable.", "FILE", shell=list[str]
        ),
    ] = None
    words_each: Annotated[
        Positive | None, Option("Use the first N words of each language.  [default: all]", "N")
    ] = None
    forms: Annotated[
        Literal["word", "lemma", "upos"],
        AnyCase,
        Option("What stands for a word. Lemmas and tags are not split into subwords."),
    ] = "word"
    keep_splits: Annotated[bool, flags.KEEP_SPLITS] = False
    models: Annotated[CommaList[str], Option("Comma list.", "NAMES")] = ["3gram"]
    # These are for a grammar's samples, so they have no flags here.
    sentences: Sentences = 20_000
    pairs: PairCount = 0
    parses: ParseCount = 100

    @classmethod
    def beside(cls, folder: Path, name: str, value: Any) -> Any:
        if name == "treebanks" and value:
            named = (name_and_path(item, folder) for item in listed(value))
            return [
                f"{language}={folder / path}" if language else str(folder / path)
                for language, path in named
            ]
        if name == "ordering" and value:
            return [
                str(folder / item) if (folder / item).exists() else item for item in listed(value)
            ]
        return super().beside(folder, name, value)


def name_and_path(argument: str, folder: Path = Path()) -> tuple[str, str]:
    """The two parts of NAME=PATH. The name is empty if the argument is only a path, relative to `folder`."""
    name, _, path = argument.partition("=")
    return (name.strip(), path) if path and not (folder / argument).exists() else ("", argument)
