"""Minimal pairs: records with a good and a bad sentence, or CLAMS' labelled lines."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hf_synlm.evaluation.suites.formulas import Formula
from hf_synlm.evaluation.suites.items import Item, Suite, checked_regions
from hf_synlm.io.cells import note_look_alikes
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.tables import column_name

# The good column, the bad one, and any other that must be there.
_USUAL_COLUMNS = (
    ("sentence_good", "sentence_bad"),  # BLiMP
    ("good_sentence", "bad_sentence"),  # JBLiMP
    (
        "source_sentence",
        "target_sentence",
        "pid",
    ),  # RuBLiMP; elsewhere these names do not say which is good
    ("sen", "wrong_sen"),  # MultiBLiMP
    ("good", "bad"),
    ("grammatical", "ungrammatical"),
    ("acceptable", "unacceptable"),
)
_ID_COLUMNS = ("pairid", "pair_id", "id", "item")
_PARADIGM_COLUMN = "uid"
_GOOD_IS_LIKELIER = Formula.parse("(*;%good%) < (*;%bad%)")
_LABELLED_LINE = re.compile(r"\s*(?P<label>true|false) *\t(?P<sentence>.*)", re.IGNORECASE)

# A file and a line, as `error_at` takes them.
Place = tuple[object, int | None]


@dataclass(frozen=True)
class PairColumns:
    """The columns or JSON keys that the user named. `group` is the one whose values name the suites."""

    good: str | None = None
    bad: str | None = None
    group: str | None = None

    def __post_init__(self) -> None:
        if bool(self.good) != bool(self.bad):
            raise InputError("give both --good and --bad, or neither")
        if self.good and self.bad and column_name(self.good) == column_name(self.bad):
            raise InputError(f"--good and --bad both name the column {self.good}")

    def among(self, names: Collection[str]) -> tuple[str, str] | None:
        """The good and the bad column, if `names` has both."""
        given = (
            [(column_name(self.good), column_name(self.bad))] if self.good and self.bad else None
        )
        return next(
            (
                (columns[0], columns[1])
                for columns in given or _USUAL_COLUMNS
                if {*columns} <= {*names}
            ),
            None,
        )

    @property
    def description(self) -> str:
        if self.good:
            return f"the columns {self.good} and {self.bad}"
        return "a good and a bad sentence (sentence_good and sentence_bad, or the columns that --good and --bad name)"


def pair_suites(
    records: Iterable[tuple[Place, Mapping[str, Any]]],
    names: Collection[str],
    columns: PairColumns,
    default_name: str,
) -> list[Suite]:
    """A suite for each group of records. `names` are the keys that the records have."""
    sentence_columns = columns.among(names)
    if not sentence_columns:
        raise InputError(f"minimal pairs need {columns.description}; there are {some(names, 12)}")
    group = column_name(columns.group or _PARADIGM_COLUMN)
    id_column = next((name for name in _ID_COLUMNS if name in names), "")
    groups: dict[str, list[Item]] = {}
    for index, (place, record) in enumerate(records):
        if columns.group and group not in names:
            raise error_at(
                place[0],
                None,
                f"there is no column {columns.group} for --group; it has {some(names, 12)}",
            )
        try:
            good, bad = (_sentence(record, column) for column in sentence_columns)
        except InputError as error:
            raise error_at(*place, f"pair {index + 1}: {error}") from error
        item = Item(_text(record.get(id_column)) or str(index), {"good": good, "bad": bad})
        groups.setdefault(_text(record.get(group)) or default_name, []).append(item)
    note_look_alikes(default_name, ((name,) for name in groups))
    return [_suite(name, items) for name, items in groups.items()]


def is_clams(text: str) -> bool:
    return bool(_LABELLED_LINE.match(text))


def clams_suite(text: str, path: str | Path, name: str) -> Suite:
    """Each line is `True` or `False`, a tab and a sentence. A pair is a true line and the false one after it."""
    sentences = list(_alternating(text, path))
    pairs = zip(sentences[::2], sentences[1::2], strict=True)
    return _suite(
        name,
        [Item(str(index), {"good": good, "bad": bad}) for index, (good, bad) in enumerate(pairs)],
    )


def _alternating(text: str, path: str | Path) -> Iterator[dict[int, str]]:
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    for index, (number, line) in enumerate(lines):
        label, match = "False" if index % 2 else "True", _LABELLED_LINE.match(line)
        if not match or match["label"].capitalize() != label:
            raise error_at(
                path,
                number,
                f"expected {label}, a tab and a sentence, as True and False lines alternate",
            )
        if "\t" in match["sentence"].strip():
            raise error_at(
                path, number, "expected only a label and a sentence, but there is a third column"
            )
        try:
            yield checked_regions("the sentence", {1: match["sentence"]})
        except InputError as error:
            raise error_at(path, number, str(error)) from error
    if len(lines) % 2:
        raise error_at(path, lines[-1][0], "this True line has no False line after it")


def _sentence(record: Mapping[str, Any], column: str) -> dict[int, str]:
    if not isinstance(record.get(column), str):
        raise InputError(f"{column} is missing, or is not text")
    return checked_regions(column, {1: record[column]})


def _text(value: object) -> str:
    return "" if value is None else str(value).strip()


def _suite(name: str, items: list[Item]) -> Suite:
    return Suite(name, items, [_GOOD_IS_LIKELIER], region_names={1: "sentence"}, is_pairs=True)
