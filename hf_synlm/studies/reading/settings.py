"""The settings of the reading-time study."""

import math
import os
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer

from hf_synlm import flags
from hf_synlm.flags import Argument, Option
from hf_synlm.io.documents import AnyCase, field_name
from hf_synlm.models.measures import MEASURES
from hf_synlm.studies.settings import (
    CommaList,
    Fields,
    File,
    Positive,
    StudySettings,
    config_path,
    listed,
)

# With these values of --context-words, a model sees its own sentence, or the whole text so far.
SENTENCE_CONTEXT = "sentence"
WHOLE_CONTEXT = "all"
NONE = "none"  # typed for --missing or --predict, to say that there is none
MOST_SPILLOVER = 10
_FREQUENCY_SOURCES = ("frequency", "counts", "language")


def _table(value: Any) -> Any:
    """Return a data frame as it is, and one file as its name."""
    if value is None or hasattr(value, "columns"):
        return value
    if not isinstance(value, str | os.PathLike):
        raise ValueError("give a file's name or a data frame")
    return os.fspath(value)


def _tables(value: Any) -> Any:
    """Return a data frame as it is, and one or more files as a list of their names."""
    if value is None or hasattr(value, "columns"):
        return value
    files = _without_commas(value)
    if not files or not all(isinstance(file, str | os.PathLike) for file in files):
        raise ValueError("give the names of files, or one data frame")
    return [os.fspath(file) for file in files]


def _stored_table(table: Any) -> Any:
    """Return a table's name for run.json. A data frame has none, so it gets a placeholder."""
    return "DATA_FRAME.csv" if hasattr(table, "columns") else table


def _without_commas(value: Any) -> list[Any]:
    """Flatten the values of a repeated flag, each of which may be a comma list or a file's name."""
    values: list[Any] = []
    for item in [value] if isinstance(value, str) else listed(value):
        has_comma = isinstance(item, str) and "," in item
        is_comma_list = has_comma and not os.path.exists(item)  # noqa: PTH110
        values += listed(item) if is_comma_list else [item]
    return values


def _context(value: Any) -> int | str:
    text = str(value).strip().lower()
    if text in (SENTENCE_CONTEXT, WHOLE_CONTEXT):
        return text
    if not (text.isdecimal() and int(text)):
        raise ValueError(f"give a number of words from 1, {SENTENCE_CONTEXT} or {WHOLE_CONTEXT}")
    return int(text)


def _measure(value: Any) -> str:
    name = field_name(value)  # in lower case, with _ for -
    if name not in ("surprisal", *MEASURES):  # surprisal is always tested, but may be named
        raise ValueError(f"choose from {', '.join(MEASURES)}")
    return name


def _codes(codes: list[Any]) -> list[Any]:
    """Check the codes of `--missing`, among which the word `none` must stand alone."""
    if NONE in [code.lower() for code in codes]:
        if len(codes) > 1:
            raise ValueError(f"give either codes or {NONE}")
        return [NONE]
    return codes


def _limits(value: Any) -> list[str]:
    """Return two limits as text, since JSON cannot store an infinite one."""
    limits = [str(limit) for limit in listed(value)]
    try:
        low, high = map(float, limits)
    except ValueError:
        low = high = math.nan
    if not low < high:
        raise ValueError("give the lowest and the highest value to keep, as in 80,3000 or 80,inf")
    return limits


ItemT = TypeVar("ItemT")
# `Several` is for a flag that may be repeated, each time with a comma list.
Several = Annotated[CommaList[ItemT], BeforeValidator(_without_commas)]
TableSource = Annotated[Any, BeforeValidator(_table), PlainSerializer(_stored_table)]
TableSources = Annotated[Any, BeforeValidator(_tables), PlainSerializer(_stored_table)]
Context = Annotated[int | str, BeforeValidator(_context)]
Measure = Annotated[str, BeforeValidator(_measure)]
Spillover = Annotated[int, Field(ge=0, le=MOST_SPILLOVER)]
Code = Annotated[str | float, BeforeValidator(str)]
Codes = Annotated[CommaList[Code], AfterValidator(_codes)]
Limits = Annotated[list[str | float], BeforeValidator(_limits)]

_TABLE = Argument(
    "The table of words and their reading times, as CSV, TSV or Excel. Several files are joined "
    "into one table, with a new column named file.",
    "TABLE...",
    names="--table",
    shell=list[str],  # the type that the command line gives
)


class ReadingSettings(StudySettings):
    """The flags of `synlm reading`.

    Only the models' scores are stored. The regressions are fitted anew each time, so a later
    command may change their settings.

    Attributes:
        FIXED: The settings that decide the scores, so that a folder has one value of each.
        REMEMBERED: The settings that a folder keeps until a command changes them.
        FILES: The settings that hold paths.
    """

    FIXED: ClassVar[tuple[str, ...]] = (
        *("separator", "start_with", "word_ends", "dtype", "beam_size", "word_beam_size"),
    )
    REMEMBERED: ClassVar[tuple[str, ...]] = (
        *("column", "group", "position", "item", "sentence", "reader"),
        *("response", "missing", "range", "log", "keep_punctuation"),
        *(*_FREQUENCY_SOURCES, "baseline", "spillover"),
    )
    FILES: ClassVar[tuple[str, ...]] = ("table", "model", "predict", "plugins")

    table: Annotated[TableSources, _TABLE] = None
    column: Annotated[str, Option("The column of words.", "COLUMN")] = "word"
    group: Annotated[
        CommaList[str] | None, Option("Rows that agree in these columns are one text.", "COLUMNS")
    ] = None
    position: Annotated[
        str | None, Option("The column that numbers the words of each text.", "COLUMN")
    ] = None
    # As in `group`, several columns may name an item together.
    item: Annotated[
        CommaList[str] | None,
        Option(
            "The column that has the same value in all versions of an item.  "
            "[default: the first column of --group]",
            "COLUMN",
        ),
    ] = None
    sentence: Annotated[
        str | None,
        Option(
            "The column that numbers a text's sentences.  [default: cut at . ? and !]", "COLUMN"
        ),
    ] = None
    reader: Annotated[
        str | None,
        Option("The column that names each reader. In --baseline it counts as a factor.", "COLUMN"),
    ] = None
    response: Annotated[
        Several[str] | None,
        Option("The columns of times, or of other responses.", "COLUMNS", shell=list[str]),
    ] = None
    missing: Annotated[
        Codes | None,
        Option(
            "The codes that stand for a missing response, as in 0,-99, or the word none.", "CODES"
        ),
    ] = None
    range: Annotated[
        Limits | None,
        Option(
            "Keep only responses in this range.  [default: all but extreme outliers]", "LOW,HIGH"
        ),
    ] = None
    log: Annotated[
        bool, Option("Fit the natural log of each response.", names="--log/--no-log")
    ] = False
    keep_punctuation: Annotated[
        bool,
        Option(
            "Also fit the words that end in punctuation.",
            names="--keep-punctuation/--no-keep-punctuation",
        ),
    ] = False
    model: Annotated[
        Several[File] | None,
        Option(
            "The models that score the words, named as for surprisal. Repeat the flag for several.",
            "NAMES",
            shell=list[str],
        ),
    ] = None
    plugins: Annotated[
        CommaList[File] | None,
        Option("Python files that register the classes of saved models.", "FILES"),
    ] = None
    predictor: Annotated[
        Several[str] | None,
        Option("Columns of the table to test as predictors.", "COLUMNS", shell=list[str]),
    ] = None
    measures: Annotated[
        CommaList[Measure] | None,
        Option(f"Measures to test besides surprisal: {', '.join(MEASURES)}.", "NAMES"),
    ] = None
    context_words: Annotated[
        CommaList[Context],
        Option("How many earlier words a model sees, as in 2,5,sentence,all.", "NUMBERS"),
    ] = [WHOLE_CONTEXT]
    frequency: Annotated[str | None, Option("The column of log frequencies.", "COLUMN")] = None
    counts: Annotated[
        str | None,
        Option("A column of counts or rates, whose logs take the place of --frequency.", "COLUMN"),
    ] = None
    language: Annotated[
        str | None,
        Option("Take the frequencies from wordfreq's list for this language, such as en.", "CODE"),
    ] = None
    baseline: Annotated[
        str | None,
        Option(
            "Terms to add to the baseline: columns, or a formula such as 'length:log_frequency'.",
            "TERMS",
        ),
    ] = None
    spillover: Annotated[
        CommaList[Spillover],
        Option(
            "How many earlier words may affect a word's time. With a comma list, each number "
            "gets its own regression.",
            "NUMBERS",
        ),
    ] = [2]
    predict: Annotated[
        TableSource,
        Option(
            "A table of stimuli whose reading times are predicted. The word none drops the "
            "table that the folder has.",
            "TABLE",
        ),
    ] = None
    predict_group: Annotated[
        CommaList[str] | None,
        Option("The --group of the --predict table, if it differs.", "COLUMNS"),
    ] = None
    predict_sentences: Annotated[
        str | None,
        Option("The column of text in the --predict table, if each row is a sentence.", "COLUMN"),
    ] = None
    critical: Annotated[
        str | None,
        Option(
            "The column of the --predict table that gives the position of each critical word. "
            "Write COLUMN+1 if it counts from 0.",
            "COLUMN",
        ),
    ] = None
    separator: Annotated[
        str | None, Option("Join a text's words with exactly this, as surprisal does.", "TEXT")
    ] = None
    start_with: Annotated[str | None, flags.START_WITH] = None
    word_ends: Annotated[
        bool, Option("Under a pretrained model, count the probability that each word ends there.")
    ] = True
    dtype: Annotated[
        Literal["float32", "bfloat16", "float16"], Option("The precision of the models.")
    ] = "float32"
    beam_size: Annotated[
        Positive | None, Option("Fix the size of a parser's beam, as in surprisal.", "N")
    ] = None
    word_beam_size: Annotated[
        Positive | None, Option("Fix the size of a parser's word beam.", "N")
    ] = None
    batch_size: Annotated[
        Positive | None, Option("The number of texts that a model reads at once.", "N")
    ] = None
    device: Annotated[
        str, AnyCase, Option("The device on which the models run.", "auto|cpu|cuda|cuda:N")
    ] = "auto"

    def remembered(self, stored: Fields, stored_models: Collection[str]) -> tuple[str, ...]:
        """Return the settings to inherit. A new source of frequencies replaces the folder's."""
        if any(getattr(self, name) for name in _FREQUENCY_SOURCES):
            return tuple(name for name in self.REMEMBERED if name not in _FREQUENCY_SOURCES)
        return self.REMEMBERED

    @classmethod
    def with_paths_from(cls, folder: Path, name: str, value: Any) -> Any:
        """Return a setting of a config file in `folder`, with its files found from there.

        A model's name is a path only if there is such a file, and else a name on the Hub.
        """
        if name not in cls.FILES or not value:
            return value

        def found(file: str) -> str:
            return str(config_path(folder, file))

        if name == "predict":  # it takes one file, or the word none
            return value if value.lower() == NONE else found(value)
        is_one_file = isinstance(value, str) and os.path.exists(found(value))  # noqa: PTH110
        files = [value] if is_one_file else _without_commas(value)
        if name == "table":
            return [found(file) for file in files]
        return [found(file) if Path(found(file)).exists() else file for file in files]
