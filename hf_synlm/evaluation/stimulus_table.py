"""Tables of stimuli: which cells make each sentence, and the usual slips in saying so."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from hf_synlm.data.joining import SPACELESS
from hf_synlm.io.cells import note_look_alikes
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.notes import note_at
from hf_synlm.io.tables import column_name, read_table

if TYPE_CHECKING:
    import pandas as pd

Names = str | Sequence[str] | None
_LONGEST_SPACELESS_WORD = 6
_NO_VALUE = re.compile(r"NA|NaN|NULL|N/A|#N/A|#[A-Z/0]+[!?]|Err:\d+")
_PARTS_SENTENCES = re.compile(
    r"(cond(ition)?|subj(ect)?|participant|list|item|sent(ence)?)(_?(id|no|nr|name|number))?"
)


class Cell(NamedTuple):
    row: int
    column: int


@dataclass(frozen=True)
class StimulusTable:
    """A file's cells as typed, or a data frame's, with None for a missing one. `lines` are a file's."""

    source: str
    header: list[Any]
    rows: list[list[Any]]
    lines: Sequence[int] | None = None

    @classmethod
    def read(cls, path: str, column: Names) -> "StimulusTable":
        choices = _choices(column)

        def is_header(names: Sequence[str]) -> bool:
            return any(set(map(column_name, choice)) <= set(names) for choice in choices)

        table = read_table(
            path, is_header, f"the column {' and '.join(choices[-1])}", composed=False
        )
        return cls(path, table.header, table.rows, table.lines)

    @classmethod
    def of_frame(cls, frame: "pd.DataFrame") -> "StimulusTable":
        cells = with_index_as_columns(frame).astype(object)
        return cls(
            "the table", list(cells.columns), cells.where(cells.notna(), None).to_numpy().tolist()
        )

    def columns(self, names: Names) -> list[int]:
        typed, folded = (
            [str(name) for name in self.header],
            [column_name(str(name)) for name in self.header],
        )
        for choice in _choices(names):
            if all(column_name(name) in folded for name in choice):
                return [
                    typed.index(name) if name in typed else folded.index(column_name(name))
                    for name in choice
                ]
        missing = next(name for name in choice if column_name(name) not in folded)
        raise error_at(
            self.source,
            None,
            f"there is no column {missing!r}; there are {some(map(repr, typed), 20)}",
        )

    def typed(self, row: int, column: int) -> str:
        return "" if self.rows[row][column] is None else str(self.rows[row][column])

    def text(self, row: int, column: int) -> str:
        return self.typed(row, column).strip()

    def error(self, row: int, cause: str) -> InputError:
        return error_at(*self._place(row), cause)

    def note(self, rows: Sequence[int], text: str) -> None:
        if rows:
            note_at(
                *self._place(rows[0]), text + (f" ({len(rows):,} such rows)" if rows[1:] else "")
            )

    def _place(self, row: int) -> tuple[str, int | None]:
        return (
            (self.source, self.lines[row])
            if self.lines
            else (f"{self.source}, row {row + 1}", None)
        )

    def grouped(self, rows: Sequence[int], columns: Sequence[int]) -> list[list[int]]:
        """The places among `rows` that agree in the columns, in order of first appearance."""
        groups: dict[tuple[str, ...], list[int]] = {}
        for place, row in enumerate(rows):
            key = tuple(self.text(row, column) for column in columns)
            if "" in key:
                name = self.header[columns[key.index("")]]
                raise self.error(
                    row, f"the {name} is empty, so the row belongs nowhere; fill it in on every row"
                )
            groups.setdefault(key, []).append(place)
        note_look_alikes(self.source, groups)
        return list(groups.values())

    def sentences(
        self, texts: Sequence[int], group: Sequence[int], order: Sequence[int]
    ) -> list[list[Cell]]:
        """Each sentence's cells, which are in the columns `texts`. Without `group`, a row is a sentence."""
        rows = range(len(self.rows))
        groups = self.grouped(rows, group) if group else [[row] for row in rows]
        if order:
            groups = self._in_order(groups, order[0])
        else:
            apart = [members[-1] for members in groups if members[-1] - members[0] >= len(members)]
            self.note(
                apart,
                "this row is not next to the rest of its sentence; rows were joined in the file's order",
            )
        if group:
            self._check_groups(groups, texts)
        elif len(texts) > 1:
            self._check_regions(texts)
        elif len(rows) > 1 and all(_is_one_word(self.text(row, texts[0])) for row in rows):
            note_at(
                self.source,
                None,
                "each row has one word, and was read as a sentence; --group joins rows",
            )
        cells = [[Cell(row, column) for row in members for column in texts] for members in groups]
        doubtful = [
            cell for sentence in cells for cell in sentence if _NO_VALUE.fullmatch(self.text(*cell))
        ]
        self.note(
            [cell.row for cell in doubtful],
            f"{doubtful and self.text(*doubtful[0])!r} was read as a word",
        )
        missing = [row for row in rows if any(self.rows[row][column] is None for column in texts)]
        self.note(
            missing,
            "a missing cell was read as empty; pandas takes words like null for missing ones too",
        )
        return cells

    def varying(self, groups: Sequence[Sequence[int]]) -> set[int]:
        """The columns that change within some group of rows."""
        return {
            column
            for column in range(len(self.header))
            if any(
                self.text(row, column) != self.text(rows[0], column)
                for rows in groups
                for row in rows[1:]
            )
        }

    def _in_order(self, groups: list[list[int]], column: int) -> list[list[int]]:
        name, ordered = self.header[column], []
        for rows in groups:
            by_position: dict[float, int] = {}
            for row in rows:
                if not re.fullmatch(r"[+-]?\d+([.,]\d+)?", cell := self.text(row, column)):
                    raise self.error(row, f"the {name} {cell!r} is not a number")
                if by_position.setdefault(float(cell.replace(",", ".")), row) != row:
                    raise self.error(
                        row, f"the sentence has {name} {cell} twice; does --group lack a column?"
                    )
            ordered.append(dict(sorted(by_position.items())))
        self._check_positions(ordered, name)
        return [list(by_position.values()) for by_position in ordered]

    def _check_positions(self, sentences: list[dict[float, int]], name: str) -> None:
        """A table of reading times often lacks some words, which the model then never reads."""
        steps = [
            (before, after, rows[after]) for rows in sentences for before, after in pairwise(rows)
        ]
        usual = min((after - before for before, after, _ in steps), default=1)
        if gaps := [
            (before, after, row) for before, after, row in steps if after - before > 1.5 * usual
        ]:
            cause = f"there is a gap in {name}, from {gaps[0][0]:g} to {gaps[0][1]:g}"
            self.note(
                [row for *_, row in gaps],
                f"{cause}; if words are missing, the model read the text without them",
            )
        firsts = [next(iter(rows.items())) for rows in sentences]
        is_numbered_through = len({first for first, _ in firsts}) == len(firsts) > 1
        if (
            usual == 1
            and not is_numbered_through
            and (late := [(first, row) for first, row in firsts if first > 1])
        ):
            cause = f"the sentence starts at {name} {late[0][0]:g}"
            self.note(
                [row for _, row in late],
                f"{cause}; if its first words are missing, the model never read them",
            )

    def _check_groups(self, groups: list[list[int]], texts: Sequence[int]) -> None:
        """Several readers' or conditions' rows must not be read as one text."""
        varying = sorted(self.varying(groups) - set(texts))
        repeating = []
        for rows in groups:
            cells = {row: tuple(self.text(row, column) for column in texts) for row in rows}
            if not _repeats_itself(list(cells.values())):
                continue
            repeating.append(rows[0])
            for column in varying:
                parts = defaultdict(list)
                for row in rows:
                    parts[self.text(row, column)].append(cells[row])
                [(copied, copies)] = Counter(map(tuple, parts.values())).most_common(1)
                if copies > 1 and len(set(copied)) > 1 and 2 * copies * len(copied) > len(rows):
                    name = self.header[column]
                    raise self.error(
                        rows[0], f"the text is repeated for each {name}; add {name} to --group"
                    )
        self.note(
            repeating,
            "the text repeats itself; if several readers' rows are in it, --group lacks a column",
        )
        for column in varying:
            if _PARTS_SENTENCES.fullmatch(column_name(str(self.header[column]))):
                note_at(
                    self.source,
                    None,
                    f"{self.header[column]} changes within a sentence; should --group name it?",
                )

    def _check_regions(self, texts: Sequence[int]) -> None:
        """Two columns of whole sentences are more likely a minimal pair than one text."""

        def are_sentences(row: int) -> bool:
            cells = [self.text(row, column) for column in texts]
            first, *others = (set(cell.split()) for cell in cells)
            are_alike = len(first) > 1 and all(
                2 * len(first & other) >= len(first | other) - 1 for other in others
            )
            return are_alike or all(
                cell.endswith(tuple(".?!。")) and len(cell) > 3 for cell in cells
            )

        if 2 * sum(map(are_sentences, range(len(self.rows)))) > len(self.rows):
            names = some(self.header[column] for column in texts)
            advice = "to compare them, score each column alone, or use `synlm suite` with --good and --bad"
            note_at(
                self.source,
                None,
                f"{names} look like whole sentences, and were read as one text; {advice}",
            )


def with_index_as_columns(frame: "pd.DataFrame") -> "pd.DataFrame":
    """A named index holds columns of the user's."""
    return frame.reset_index(
        drop=all(name is None or name in frame.columns for name in frame.index.names)
    )


def _is_one_word(cell: str) -> bool:
    return len(cell.split()) <= 1 and len(SPACELESS.findall(cell)) <= _LONGEST_SPACELESS_WORD


def _repeats_itself(cells: Sequence[Any]) -> bool:
    """Whether many cells are the one before, or many runs of cells have come before."""
    if len(cells) < 4:
        return False
    size = min(4, len(cells) // 3 + 1)
    runs = list(zip(*(cells[start:] for start in range(size)), strict=False))
    return 3 * sum(a == b for a, b in pairwise(cells)) >= len(cells) or 4 * (
        len(runs) - len(set(runs))
    ) >= len(runs)


def _choices(names: Names) -> list[list[str]]:
    """A string is one name if the table has it, or else a comma list."""
    if isinstance(names, str):
        return [[names], [name.strip() for name in names.split(",")]]
    return [[str(name) for name in names or ()]]
