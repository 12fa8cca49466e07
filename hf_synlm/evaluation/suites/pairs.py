"""Minimal pairs: a good and a bad sentence in two columns of a table, or on two of its rows."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hf_synlm.data.joining import join_cells
from hf_synlm.evaluation.suites.formulas import Formula
from hf_synlm.evaluation.suites.items import Item, Suite, checked_regions
from hf_synlm.io.cells import column_name, folded
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.groups import group_rows
from hf_synlm.io.notes import note_at
from hf_synlm.io.table import Table, name_list

GOOD, BAD = "good", "bad"
# A pair is right if its good sentence has fewer bits. This is SyntaxGym's notation for that.
_GOOD_IS_LIKELIER = Formula.parse(f"(*;%{GOOD}%) < (*;%{BAD}%)")

# The good column, the bad one, and any other that must be there.
_USUAL_COLUMNS = (
    ("sentence_good", "sentence_bad"),  # BLiMP
    ("good_sentence", "bad_sentence"),  # JBLiMP
    ("source_sentence", "target_sentence", "pid"),  # RuBLiMP; elsewhere either may be the good one
    ("sen", "wrong_sen"),  # MultiBLiMP
    ("good", "bad"),
    ("grammatical", "ungrammatical"),
    ("acceptable", "unacceptable"),
)
# Where a pair is two rows, one column has the sentence, and another may say whether it is good.
_SENTENCE_COLUMNS = ("sentence", "text")
_LABEL_COLUMNS = ("label", "grammatical", "acceptable", "grammaticality", "acceptability")
# CLiMP numbers its columns: the phenomenon, the paradigm, the sentence and the label.
_CLIMP_HEADER = ["", "0", "1", "2", "3"]
_GOOD_LABELS = ("1", "1.0", "true", "yes", "good", "grammatical", "acceptable", "correct")
_BAD_LABELS = ("0", "0.0", "false", "no", "bad", "ungrammatical", "unacceptable", "incorrect")
_PREFIX_COLUMNS = ("prefix", "preamble", "context")
_ID_COLUMNS = ("pairid", "pair_id", "id", "item")
_PARADIGM_COLUMN = "uid"  # BLiMP names each pair's suite here


@dataclass(frozen=True)
class PairLayout:
    """What the user said about a table of pairs.

    The methods take `names`, the table's headers as `column_name` spells them.

    Attributes:
        good: The column of good sentences, where a pair is one row.
        bad: The column of bad sentences.
        column: The column of sentences, where a pair is two rows.
        label: The column that says which of those rows is good.
        rows: The order of two rows that have no labels: `good,bad` or `bad,good`.
        prefix: The column of the words that come before both sentences, or `none`.
        group: The column whose values name the suites.
    """

    good: str | None = None
    bad: str | None = None
    column: str | None = None
    label: str | None = None
    rows: str | Sequence[str] | None = None
    prefix: str | None = None
    group: str | None = None

    def __post_init__(self) -> None:
        if bool(self.good) != bool(self.bad):
            raise InputError("give both --good and --bad, or neither")
        if self.good and self.bad and column_name(self.good) == column_name(self.bad):
            raise InputError(f"--good and --bad both name the column {self.good}")
        if self.good and (self.column or self.label):
            raise InputError("a pair is in two columns (--good, --bad) or on two rows (--column)")
        if self.rows and sorted(self.row_order) != [BAD, GOOD]:
            raise InputError(f"--rows is good,bad or bad,good, not {self.rows!r}")

    @property
    def row_order(self) -> list[str]:
        """The conditions of a pair's two rows, or an empty list if the user gave none."""
        return [name.lower() for name in name_list(self.rows)] if self.rows else []

    @property
    def description(self) -> str:
        """The columns that are looked for, for a message."""
        if self.good:
            return f"the columns {self.good} and {self.bad}"
        if self.column and (self.label or self.rows):
            return f"the column {' and '.join(filter(None, [self.column, self.label]))}"
        if self.rows:
            return "a column sentence, or the one that --column names"
        return (
            "a good and a bad sentence (sentence_good and sentence_bad, or the columns that "
            "--good and --bad name; for pairs on successive lines without labels, give "
            "--rows good,bad or --rows bad,good)"
        )

    def is_header(self, names: Sequence[str]) -> bool:
        """Say whether a table whose columns have these names holds pairs."""
        if self.two_columns(names):
            return True
        sentences, labels = self.sentence_and_label(names)
        return bool(sentences and (labels or self.rows))

    def two_columns(self, names: Collection[str]) -> tuple[str, str] | None:
        """Return the good and the bad column, if `names` has both."""
        if self.column or self.label:
            return None
        given = [(column_name(self.good), column_name(self.bad))] if self.good and self.bad else []
        for columns in given or _USUAL_COLUMNS:
            if set(columns) <= set(names):
                return columns[0], columns[1]
        return None

    def sentence_and_label(self, names: Sequence[str]) -> tuple[str | None, str | None]:
        """Return the column of sentences and that of their labels, as far as `names` has them."""
        # Our own table of accuracies has a column `text`, but holds no sentences.
        is_our_result = "suite" in names and "accuracy" in names
        if self.good or is_our_result:
            return None, None
        is_climp = list(names) == _CLIMP_HEADER
        sentences = _first_among(names, self.column, ("2",) if is_climp else _SENTENCE_COLUMNS)
        labels = _first_among(names, self.label, ("3",) if is_climp else _LABEL_COLUMNS)
        if self.label and not labels:
            return None, None
        return sentences, labels


class _Pair(NamedTuple):
    """The rows of a pair's good and bad sentence, which may be the same row."""

    good_row: int
    bad_row: int


def pair_suites(table: Table, layout: PairLayout, default_name: str) -> list[Suite]:
    """Make a suite of each group of a table's pairs.

    Args:
        table: The pairs.
        layout: What the user said about them.
        default_name: The name of a suite whose pairs are in no named group.

    Raises:
        InputError: If a pair lacks a sentence, its label or its group.
    """
    if not layout.is_header(table.names):
        cause = f"minimal pairs need {layout.description}; there are {some(table.header, 12)}"
        raise error_at(table.path, None, cause)
    columns = layout.two_columns(table.names)
    if columns and layout.rows:
        cause = f"each row is a pair, in the columns {columns[0]} and {columns[1]}"
        note_at(table.path, None, f"{cause}, so --rows had no effect on this file")
    if columns:
        pairs = [_Pair(row, row) for row in range(len(table))]
    else:
        sentences, labels = layout.sentence_and_label(table.names)
        columns = (str(sentences), str(sentences))
        pairs = _pairs_of_rows(table, labels, layout.row_order)

    good = _sentences(table, columns[0], layout.prefix)
    bad = _sentences(table, columns[1], layout.prefix)
    suite_names = _suite_names(table, layout.group, default_name)
    # A column that the table lacks gives empty cells.
    ids = table.texts(_first_among(table.names, None, _ID_COLUMNS) or "")
    _require_same_ids(table, pairs, ids, suite_names)
    groups: dict[str, list[Item]] = {}
    for number, (good_row, bad_row) in enumerate(pairs):
        if suite_names[good_row] != suite_names[bad_row]:
            both = f"{suite_names[good_row]} and {suite_names[bad_row]}"
            raise table.error(max(good_row, bad_row), f"this pair's two rows are in {both}")
        item = Item(ids[good_row] or str(number), {GOOD: good[good_row], BAD: bad[bad_row]})
        groups.setdefault(suite_names[good_row], []).append(item)
    return [
        Suite(name, items, [_GOOD_IS_LIKELIER], region_names={1: "sentence"}, is_pairs=True)
        for name, items in groups.items()
    ]


def _require_same_ids(table: Table, pairs: list[_Pair], ids: list[str], suites: list[str]) -> None:
    """Refuse neighbouring rows that belong to different pairs, as they do in a resorted table."""
    # A column of IDs may also name single sentences, and then says nothing of the pairs.
    rows_with_id = Counter(zip(suites, ids, strict=True))  # each suite may number its own
    if any(count % 2 for count in rows_with_id.values()):
        return
    for good_row, bad_row in pairs:
        if ids[good_row] != ids[bad_row]:
            cause = f"this row and the one before have the IDs {ids[good_row]} and {ids[bad_row]}"
            advice = "sort the table so that the two rows of each pair follow each other"
            raise table.error(max(good_row, bad_row), f"{cause}; {advice}")


def _first_among(names: Collection[str], given: str | None, usual: Sequence[str]) -> str | None:
    """Return the column that the user named, or else the first usual one, if `names` has it."""
    wanted = [column_name(given)] if given else usual
    return next((name for name in wanted if name in names), None)


def _pairs_of_rows(table: Table, label_column: str | None, order: list[str]) -> list[_Pair]:
    """Pair each odd row with the next. Labels say which is good; without any, `order` does."""
    # `order` is repeated more often than needed, and the surplus is never read.
    conditions = _conditions(table, label_column) if label_column else order * len(table)
    pairs = []
    for first in range(0, len(table) - 1, 2):
        if conditions[first] == conditions[first + 1]:
            cause = f"this sentence and the one before are both {conditions[first]}"
            advice = "a pair is a good and a bad one on successive rows"
            raise table.error(first + 1, f"{cause}; {advice}")
        if order and conditions[first] != order[0]:
            cause = f"the label says that this sentence is {conditions[first]}"
            raise table.error(first, f"{cause}, against --rows {','.join(order)}")
        is_good_first = conditions[first] == GOOD
        pairs.append(_Pair(first, first + 1) if is_good_first else _Pair(first + 1, first))
    if len(table) % 2:
        cause = "this last sentence has no partner, so a line is missing or one too many"
        raise table.error(len(table) - 1, cause)
    return pairs


def _conditions(table: Table, label_column: str) -> list[str]:
    meanings = dict.fromkeys(_GOOD_LABELS, GOOD) | dict.fromkeys(_BAD_LABELS, BAD)
    labels = table.filled(label_column)
    for row, label in enumerate(labels):
        if folded(label) not in meanings:
            cause = f"the label {label!r} does not say whether the sentence is good"
            raise table.error(row, f"{cause}; write 1 and 0, True and False, or good and bad")
    return [meanings[folded(label)] for label in labels]


def _sentences(table: Table, column: str, prefix: str | None) -> list[dict[int, str]]:
    """Return each row's sentence, with its prefix, as `{1: sentence}`.

    A suite holds a sentence as numbered regions, and that of a pair has only one.
    """
    name = table.title(column)
    # `stimuli` gives the cells as text, and `values` with their own types, which JSON may have.
    cells = [cell.strip() for cell in table.stimuli(column)]
    prefixes = _prefixes(table, prefix, cells)
    sentences = []
    for row, value in enumerate(table.values(column)):
        if isinstance(value, bool | dict | list):
            raise table.error(row, f"{name} is not text")
        if not cells[row]:
            raise table.error(row, f"{name} is empty")
        sentence, _ = join_cells([prefixes[row], cells[row]])
        try:
            sentences.append(checked_regions(name, {1: sentence}))
        except InputError as error:
            raise table.error(row, str(error)) from error
    return sentences


def _prefixes(table: Table, prefix: str | None, sentences: list[str]) -> list[str]:
    """Return the words before each sentence. A column of such words is never ignored in silence."""
    # `--prefix none` means no prefix, unless a column has that very name.
    if prefix and (table.has(prefix) or prefix.lower() != "none"):
        return [cell.strip() for cell in table.stimuli(table.find(prefix))]
    unused = None if prefix else _first_among(table.names, None, _PREFIX_COLUMNS)
    if unused and not all(map(str.startswith, sentences, table.texts(unused))):
        name = table.title(unused)
        cause = f"its sentences do not start with the words in the column {name}"
        advice = f"give --prefix {name} to put those first, or --prefix none to leave them out"
        raise error_at(table.path, None, f"{cause}; {advice}")
    return [""] * len(table)


def _suite_names(table: Table, group: str | None, default_name: str) -> list[str]:
    """Return the name of each row's suite."""
    if not group and not any(table.texts(_PARADIGM_COLUMN)):
        return [default_name] * len(table)
    groups = group_rows(table, [table.find(group or _PARADIGM_COLUMN)])
    name_of_group = [name for (name,) in groups.names]  # one column makes the groups
    return [name_of_group[number] for number in groups.codes]
