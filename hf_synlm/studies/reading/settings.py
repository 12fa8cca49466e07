"""The settings of the reading-time study."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import BeforeValidator, Field, PlainSerializer

from hf_synlm.flags import Argument, Option
from hf_synlm.io.documents import AnyCase, field_name
from hf_synlm.models.measures import MEASURES
from hf_synlm.studies.settings import CommaList, Fields, File, Positive, StudySettings, listed

SENTENCE_CONTEXT, WHOLE_CONTEXT = "sentence", "all"
MOST_SPILLOVER = 10


def _table(value: Any) -> Any:
    if value is None or hasattr(value, "columns"):
        return value
    if not isinstance(value, str | os.PathLike):
        raise ValueError("give a file's name or a data frame")
    return os.fspath(value)


def _without_commas(value: Any) -> list[Any]:
    """A flag that is repeated may also have a comma list each time."""
    items = [value] if isinstance(value, str) else listed(value)
    return [part for item in items for part in (listed(item) if _is_comma_list(item) else [item])]


def _is_comma_list(item: Any) -> bool:
    return isinstance(item, str) and "," in item and not Path(item).exists()


def _context(value: Any) -> int | str:
    text = str(value).strip().lower()
    if text in (SENTENCE_CONTEXT, WHOLE_CONTEXT):
        return text
    if not (text.isdecimal() and int(text)):
        raise ValueError(f"give a number of words from 1, {SENTENCE_CONTEXT} or {WHOLE_CONTEXT}")
    return int(text)


def _measure(value: Any) -> str:
    if (name := field_name(value)) not in ("surprisal", *MEASURES):
        raise ValueError(f"choose from {', '.join(MEASURES)}")
    return name


ItemT = TypeVar("ItemT")
Several = Annotated[CommaList[ItemT], BeforeValidator(_without_commas)]
TableSource = Annotated[
    Any,
    BeforeValidator(_table),
    PlainSerializer(lambda table: "DATA_FRAME.csv" if hasattr(table, "columns") else table),
]
Context = Annotated[int | str, BeforeValidator(_context)]
Measure = Annotated[str, BeforeValidator(_measure)]
Spillover = Annotated[int, Field(ge=0, le=MOST_SPILLOVER)]


class ReadingSettings(StudySettings):
    # Only the models' scores are stored. The regressions are fitted anew, so a later command may change their settings.
    FIXED: ClassVar[tuple[str, ...]] = (
        "separator",
        "word_ends",
        "dtype",
        "beam_size",
        "word_beam_size",
    )
    REMEMBERED: ClassVar[tuple[str, ...]] = (
        *("column", "group", "position", "sentence", "reader"),
        *("response", "frequency", "language", "baseline", "spillover"),
    )
    FILES: ClassVar[tuple[str, ...]] = ("table", "model")

    table: Annotated[
        TableSource,
        Argument("Words and their times: CSV, TSV or Excel.", "TABLE", names="--table", shell=str),
    ] = None
    column: Annotated[str, Option("The column of words.", "COLUMN")] = "word"
    group: Annotated[
        CommaList[str] | None, Option("Rows that agree in these columns are one text.", "COLUMNS")
    ] = None
    position: Annotated[str | None, Option("The column that numbers a text's words.", "COLUMN")] = (
        None
    )
    sentence: Annotated[
        str | None,
        Option("The column that tells a text's sentences apart.  [default: . ? !]", "COLUMN"),
    ] = None
    reader: Annotated[
        str | None, Option("The column of readers, to check that none has a word twice.", "COLUMN")
    ] = None
    response: Annotated[
        Several[str] | None,
        Option("The columns of times, or of other responses.", "COLUMN...", shell=list[str]),
    ] = None
    model: Annotated[
        Several[File] | None,
        Option("Models to score, as for surprisal.", "NAME_OR_DIR...", shell=list[str]),
    ] = None
    predictor: Annotated[
        Several[str] | None, Option("Columns to take as they are.", "COLUMN...", shell=list[str])
    ] = None
    measures: Annotated[
        CommaList[Measure] | None,
        Option(f"Beside surprisal: {', '.join(MEASURES)}.", "NAMES"),
    ] = None
    context_words: Annotated[
        CommaList[Context],
        Option("How many earlier words a model sees, as in 2,5,sentence,all.", "NUMBERS"),
    ] = [WHOLE_CONTEXT]
    frequency: Annotated[
        str | None, Option("The column of log frequencies, or of counts.", "COLUMN")
    ] = None
    language: Annotated[
        str | None, Option("Look frequencies up in wordfreq instead, as for en or de.", "CODE")
    ] = None
    baseline: Annotated[
        str | None,
        Option(
            "More for the baseline: columns, or a formula such as 'length:log_frequency'.", "TERMS"
        ),
    ] = None
    spillover: Annotated[
        CommaList[Spillover],
        Option("How many earlier words count too. Each of a comma list is fitted.", "NUMBERS"),
    ] = [2]
    separator: Annotated[
        str | None, Option("Join a text's words with exactly this, as surprisal does.", "TEXT")
    ] = None
    word_ends: Annotated[
        bool, Option("Charge a word for ending where it does (pretrained models).")
    ] = True
    dtype: Annotated[
        Literal["float32", "bfloat16", "float16"], Option("The precision of the models.")
    ] = "float32"
    beam_size: Annotated[Positive | None, Option("Fix a parser's beam, as in surprisal.", "N")] = (
        None
    )
    word_beam_size: Annotated[Positive | None, Option("Fix its word beam.", "N")] = None
    batch_size: Annotated[Positive | None, Option("Texts that a model reads at once.", "N")] = None
    device: Annotated[str, AnyCase, Option("Where the models run.", "auto|cpu|cuda|cuda:N")] = (
        "auto"
    )

    def remembered(self, stored: Fields, stored_models: Collection[str]) -> tuple[str, ...]:
        """A new source of frequencies replaces the folder's, of either kind."""
        replaced = {"frequency", "language"} if self.frequency or self.language else set()
        return tuple(name for name in self.REMEMBERED if name not in replaced)

    @classmethod
    def beside(cls, folder: Path, name: str, value: Any) -> Any:
        """A model's name is a path only if there is such a file, and else one on the Hub."""
        if name == "model" and value:
            return [
                str(folder / item) if (folder / item).exists() else item
                for item in _without_commas(value)
            ]
        return str(folder / value) if name == "table" and value else value

    def scoring(self) -> Fields:
        """The keywords for `surprisal`, once the model is loaded."""
        return self.model_dump(include={*self.FIXED, "batch_size"} - {"dtype"}, exclude_none=True)
