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
from hf_synlm.studies.settings import CommaList, File, Positive, config_path, listed

RandomCount = Annotated[int, Field(ge=1, le=1_000)]


class LanguagesSettings(ComparisonSettings):
    """The flags and config keys of `synlm languages`."""

    # A run folder has one value of each FIXED setting, and keeps a REMEMBERED one until a command
    # changes it. FILES are the settings that hold paths.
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
            "One treebank for each language: a CoNLL-U file or a Universal Dependencies folder, "
            "which NAME=PATH gives a name. You can also give the folder of a whole release.",
            "TREEBANK...",
            shell=list[str],
        ),
    ] = None
    random: Annotated[RandomCount, Option("The number of random ordering grammars.", "N")] = 20
    ordering: Annotated[
        CommaList[File] | None,
        Option(
            "An ordering grammar of your own, as a table of relations and positions. Repeat the "
            "flag for several.",
            "FILE",
            shell=list[str],
        ),
    ] = None
    words_each: Annotated[
        Positive | None, Option("Use the first N words of each language.  [default: all]", "N")
    ] = None
    forms: Annotated[
        Literal["word", "lemma", "upos"],
        AnyCase,
        Option(
            "Whether a model reads each word, its lemma or its part of speech. Lemmas and parts "
            "of speech are not split into subwords."
        ),
    ] = "word"
    keep_splits: Annotated[bool, flags.KEEP_SPLITS] = False
    models: Annotated[
        CommaList[str], Option("The models to train, with commas between them.", "NAMES")
    ] = ["3gram"]
    # These inherited settings are for a grammar's samples, and do not apply to treebanks. They are
    # declared again without an `Option`, so that they have no flags.
    sentences: Sentences = 20_000
    pairs: PairCount = 0
    parses: ParseCount = 100

    @classmethod
    def with_paths_from(cls, folder: Path, name: str, value: Any) -> Any:
        """Return a config file's setting, with its paths taken from that file's `folder`."""
        if name == "treebanks" and value:
            return [_treebank_beside(folder, item) for item in listed(value)]
        if name == "ordering" and value:
            return [_ordering_beside(folder, item) for item in listed(value)]
        return super().with_paths_from(folder, name, value)


def _treebank_beside(folder: Path, argument: str) -> str:
    language, path = name_and_path(argument, folder)
    found = config_path(folder, path)
    return f"{language}={found}" if language else str(found)


def _ordering_beside(folder: Path, name: str) -> str:
    """Put `folder` before a file's `name`. A name that is no file there, like random-1, stays."""
    file = config_path(folder, name)
    return str(file) if file.exists() else name


def name_and_path(argument: str, folder: Path = Path()) -> tuple[str, str]:
    """Split an `argument` of the form NAME=PATH. The name is empty if it is only a path.

    An argument that names a file in `folder` is only a path, even if it has an equals sign.
    """
    name, _, path = argument.partition("=")
    if path and not (folder / argument).exists():
        return name.strip(), path
    return "", argument
