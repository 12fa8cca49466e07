"""Tables saved as text. The separator and the meaning of quotes are decided once for a file.

The separator is the one that cuts the header into the most cells. If the file has quotes, it is
then read in each `_Dialect` in turn, until one fits every row. If none does, its quotes are part of
its text, as they often are in sentences. `tables.py` makes a `Table` of the rows.

A table's `width` is the number of cells in its header.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from hf_synlm.io import limits
from hf_synlm.io.errors import error_at
from hf_synlm.io.notes import note_at
from hf_synlm.io.table_formats import table_suffix

LINES_ABOVE_HEADER = 50  # the header is looked for in this many of a file's first lines
_LINE = re.compile(r".*\n|.+")
_COMMENT = re.compile(r"^#( .*)?$", re.MULTILINE)
_QUOTED_CELL = re.compile(r' *".*" *')
_WITHOUT_TEXT = re.compile(r"([-\d.\s]|NA)*")  # R quotes neither numbers nor missing values

# The line on which a row starts, and its cells.
Record = tuple[int, list[str]]
# A function that says whether the cells of a line are the header.
HeaderTest = Callable[[Sequence[str]], bool]


class Records(NamedTuple):
    """A file's header and the rows below it. A file without a header has the `line` 0."""

    line: int
    header: list[str]
    rows: Iterable[Record]
    separator: str = ","


@dataclass(frozen=True)
class _Dialect:
    """How a file marks its cells.

    Attributes:
        separator: What stands between two cells.
        quotes: `doubled` is CSV's way to put a quote inside a quoted cell, and `backslashed` is
            that of R's `write.table`. `padded` is CSV with spaces round the quoted cells. With
            `text`, a quote is a character like any other.
    """

    separator: str
    quotes: Literal["doubled", "backslashed", "padded", "text"] = "doubled"

    def reader(self, lines: Iterable[str], *, strict: bool = True) -> Any:
        if self.quotes == "backslashed":
            lines = (line.replace('\\"', '""') for line in lines)
        if self.quotes == "padded":
            after_quote = re.compile(f'" +(?=[{self.separator}\n]|$)')
            lines = (after_quote.sub('"', line) for line in lines)
        csv.field_size_limit(limits.FILE_BYTES)
        return csv.reader(
            lines,
            delimiter=self.separator,
            quoting=csv.QUOTE_NONE if self.quotes == "text" else csv.QUOTE_MINIMAL,
            skipinitialspace=self.quotes == "padded" or self.separator == " ",
            strict=strict,
        )


@dataclass(frozen=True)
class _Body:
    """A file's `text`, whose table starts on `first_line`. The lines above that are skipped."""

    path: str | Path
    text: str
    first_line: int
    has_header: bool = True

    def lines(self) -> Iterator[str]:
        every_line = (match[0] for match in _LINE.finditer(self.text))
        return islice(every_line, self.first_line - 1, None)

    def records(self, dialect: _Dialect) -> Iterator[Record]:
        reader = dialect.reader(self.lines())
        line = self.first_line
        for cells in reader:
            yield line, cells
            line = self.first_line + reader.line_num


class _Trial(NamedTuple):
    """What happens when a file is read in one dialect.

    Attributes:
        broken: The line of the first row that cannot be read so, or 0.
        multiline: The rows that take several lines.
        keeps_quotes: Whether any cell still has a quote in it.
    """

    broken: int
    multiline: list[Record]
    keeps_quotes: bool


def records_under_header(path: str | Path, text: str, is_header: HeaderTest) -> Records | None:
    """Find a table's header among a file's first lines, and read the rows below it.

    Args:
        path: The file's name, for messages and for its suffix.
        text: The file's content.
        is_header: Says whether some cells are the header.

    Returns:
        The header and the rows, or None if no line is the header.

    Raises:
        InputError: If the quotes can be read in no one way.
    """
    top = list(islice(_Body(path, text, 1).lines(), LINES_ABOVE_HEADER))
    # The first separator wins a tie. Some programs give a tab-separated file the suffix .xls.
    separators = "\t,;|" if table_suffix(path) in (".tsv", ".tab", ".xls") else ",;\t|"
    for number, line in enumerate(top, 1):
        candidates = {separator: split_line(line, separator) for separator in separators}
        if _is_spaced(top[number - 1 :]):
            candidates[" "] = split_line(line.strip(), " ")
        widths = {mark: len(cells) for mark, cells in candidates.items() if is_header(cells)}
        if widths:
            separator = max(widths, key=widths.__getitem__)
            return _with_header(_Body(path, text, number), separator, widths[separator])
    return None


def records_without_header(path: str | Path, text: str) -> Records:
    """Read a table that has no header. Its columns are named 1, 2, 3 and so on.

    Lines that start with `# ` are comments, as in the results of Ibex experiments.

    Args:
        path: The file's name, for messages.
        text: The file's content.
    """
    text, comments = _COMMENT.subn("", text)
    if comments:
        note_at(path, None, f"lines that start with # were skipped as comments ({comments:,})")
    body = _Body(path, text, 1, has_header=False)
    top = list(islice(filter(str.strip, body.lines()), LINES_ABOVE_HEADER))
    if not top:
        raise error_at(path, None, "there are no rows")
    separator = _commonest_separator(top)
    width = max(len(split_line(line, separator)) for line in top)
    header = [str(number) for number in range(1, width + 1)]
    _note_cut_sentences(path, top, separator)
    return Records(0, header, body.records(_dialect(body, separator, width)), separator)


def split_line(line: str, separator: str) -> list[str]:
    """Cut one line at a separator, as well as can be done before the file's quoting is known."""
    return next(_Dialect(separator).reader([line], strict=False), [])


def _is_spaced(lines: Sequence[str]) -> bool:
    """Say whether spaces may separate the cells, as they do in R's `write.table`.

    Prose has spaces too. So the header must be in quotes, or every row must have as many cells as
    the header.
    """
    header, *rows = lines
    if re.fullmatch(r'("[^"]*" +)*"[^"]*"\s*', header):
        return True
    lengths = {len(split_line(row.strip(), " ")) for row in rows if row.strip()}
    names = len(header.split())
    has_other_marks = any(mark in header for mark in ",;\t|")
    # R gives each row one cell more than the header, which is the row's name.
    return lengths in ({names}, {names + 1}) and not has_other_marks


def _commonest_separator(lines: Sequence[str]) -> str:
    """Return the first mark that cuts most lines into equally many cells.

    Commas are tried late, since sentences have them too. Spaces are tried only if every line has
    quotes, as in R's output. If no mark fits, this is a tab, which leaves a sentence in one cell.
    """
    marks = "\t;|, " if all('"' in line for line in lines) else "\t;|,"
    for mark in marks:
        widths = Counter(len(split_line(line, mark)) for line in lines)
        [(width, count)] = widths.most_common(1)
        if width > 1 and 2 * count > len(lines):
            return mark
    return "\t"


def _note_cut_sentences(path: str | Path, lines: Sequence[str], separator: str) -> None:
    """Point out a comma or semicolon that was taken for the separator, but may be punctuation."""
    if separator not in ",;":
        return
    for line in lines:
        first, *later = split_line(line, separator) or [""]
        # In prose, the mark is followed by a space and a letter.
        if any(re.match(r" [^\W\d]", cell) for cell in later):
            cause = f"there is no header, and the lines were cut into cells at each {separator!r}"
            advice = "if each line is one sentence, leave out --column"
            note_at(path, None, f"{cause}, as after {first[-40:]!r}; {advice}")
            return


def _with_header(body: _Body, separator: str, width: int) -> Records:
    dialect = _dialect(body, separator, width)
    rows = body.records(dialect)
    line, header = next(rows)
    if _has_row_names(body, dialect, len(header)):
        header = ["", *header]
    return Records(line, header, rows, separator)


def _has_row_names(body: _Body, dialect: _Dialect, width: int) -> bool:
    """Say whether every row starts with a name that has no header, as R writes it."""
    first_cells = set()
    has_last_cell = False
    for _, cells in islice(body.records(dialect), 1, None):
        if not any(cells):
            continue
        if len(cells) != width + 1 or cells[0] in first_cells:
            return False
        first_cells.add(cells[0])
        has_last_cell = has_last_cell or bool(cells[-1].strip())
    if not has_last_cell:  # the rows merely end in a separator
        return False
    # By default, R puts both the header's cells and the rows' names in quotes.
    if all(line.startswith('"') for line in islice(body.lines(), 2)):
        return True
    # With commas, a cell too many is more likely a sentence that was cut in two.
    if dialect.separator not in "\t ":
        return False
    cause = "every row has one cell more than this header"
    note_at(body.path, body.first_line, f"{cause}, so the first cells were read as R's row names")
    return True


def _dialect(body: _Body, separator: str, width: int) -> _Dialect:
    """Decide what the quotes of a file mean. Where that is not certain, say what was done."""
    standard = _Dialect(separator)
    if '"' not in body.text:
        return standard
    candidates = [standard, _Dialect(separator, "backslashed"), _Dialect(separator, "padded")]
    broken = []
    for dialect in candidates:
        trial = _tried(body, dialect)
        if not trial.broken:
            return _if_quotes_are_meant(body, dialect, trial, width)
        broken.append(trial.broken)
    # The dialect that read the furthest is the likeliest, so a message names its line.
    return _with_quotes_as_text(body, separator, width, max(broken))


def _tried(body: _Body, dialect: _Dialect) -> _Trial:
    """Read the whole file in one dialect, and report what happened."""
    # The other dialects read `a, "b"` without an error, but wrongly leave the quotes in the cell.
    has_space_before_quote = dialect.separator != "\t" and f'{dialect.separator} "' in body.text
    may_be_padded = has_space_before_quote and dialect.quotes != "padded"
    multiline = []
    keeps_quotes = False
    next_line = body.first_line
    try:
        for line, cells in body.records(dialect):
            joined = "".join(cells)
            if '"' in joined:
                keeps_quotes = True
                if may_be_padded and any(re.match(' +"', cell) for cell in cells):
                    return _Trial(line, [], False)
            if "\n" in joined:
                multiline.append((line, cells))
            next_line = line + 1 + joined.count("\n")
    except csv.Error:
        return _Trial(next_line, [], False)
    return _Trial(0, multiline, keeps_quotes)


def _if_quotes_are_meant(body: _Body, dialect: _Dialect, trial: _Trial, width: int) -> _Dialect:
    """Return the dialect, unless the file's quotes are valid in it only by chance."""
    separator = dialect.separator
    for line, cells in trial.multiline:
        if _are_rows(separator.join(cells).split("\n"), separator, width):
            return _with_quotes_as_text(body, separator, width, line)
    # A cell of several lines may still hide rows, if it has a separator or a row needs none.
    for line, cells in trial.multiline:
        if any("\n" in cell and (separator in cell or width == 1) for cell in cells):
            end = line + "".join(cells).count("\n")
            cause = f"a quoted cell runs on to line {end}; it was read as one cell"
            note_at(body.path, line, f'{cause}, so take out the " if it is a stray')
            break
    if separator == "\t" and dialect.quotes == "doubled" and not trial.multiline:
        return _tsv_dialect(body, trial.keeps_quotes)
    return dialect


def _are_rows(lines: Sequence[str], separator: str, width: int) -> bool:
    """Say whether the lines of one record are rows, joined by two stray quotes.

    Most lines must have a row's number of separators. One comma in each of two lines is no
    evidence, since a sentence may have it. So the separators must also outnumber the columns.
    """
    counts = [line.count(separator) for line in lines]
    whole_rows = counts.count(width - 1)
    return sum(counts) > width and 2 * whole_rows > len(lines)


def _tsv_dialect(body: _Body, keeps_quotes: bool) -> _Dialect:
    """Tell a TSV file that quotes its cells from one whose words have quotes.

    A program that quotes cells also quotes the header, or else only the cells that need it.
    """
    quoted, as_text = _Dialect("\t"), _Dialect("\t", "text")
    if _is_quoted_by_program(body) or '""' in body.text:
        return quoted
    if keeps_quotes:  # a program would have doubled a quote inside a cell
        return as_text
    wrapped = []
    for line, cells in body.records(as_text):
        wrapped += [(line, cell) for cell in cells if cell.startswith('"')]
    # A cell that lacks its closing quote was cut at a tab, which the quotes were there to protect.
    if not wrapped or not all(cell.endswith('"') for _, cell in wrapped):
        return quoted
    line, example = wrapped[0]
    advice = "if that is wrong, save the table as .csv or .xlsx"
    if all("," in cell for _, cell in wrapped):
        cause = "Excel puts them round a cell with a comma"
        note_at(body.path, line, f"the quotes of {example} were dropped, as {cause}; {advice}")
        return quoted
    note_at(body.path, line, f"the quotes of {example} were kept as part of the text; {advice}")
    return as_text


def _is_quoted_by_program(body: _Body) -> bool:
    """Say whether a TSV file has a wholly quoted cell in its header, or else in each row of text.

    A single row proves nothing, since its cell may be a sentence that is direct speech.
    """
    lines = islice(body.lines(), 1) if body.has_header else filter(str.strip, body.lines())
    rows = (line.rstrip().split("\t") for line in lines if not _WITHOUT_TEXT.fullmatch(line))
    has_quoted_cell = [any(map(_QUOTED_CELL.fullmatch, cells)) for cells in rows]
    return bool(has_quoted_cell) and all(has_quoted_cell)


def _with_quotes_as_text(body: _Body, separator: str, width: int, line: int) -> _Dialect:
    """Read every quote as a character, since the one on `line` marks no cell.

    Raises:
        InputError: If other cells are surely quoted, so that the one on `line` is a mistake.
    """
    as_text = _Dialect(separator, "text")
    rows = (cells for _, cells in body.records(as_text))
    # A TSV file may have words in quotes. With other separators such a cell is surely quoted.
    may_have_quoted_words = separator == "\t" and not _is_quoted_by_program(body)
    has_open_quote = False
    for cells in rows:
        has_quoted_cell = any(map(_QUOTED_CELL.fullmatch, cells))
        if "".join(cells[width:]).strip() or (has_quoted_cell and not may_have_quoted_words):
            cause = 'a " here does not close its cell, though other cells are in quotes'
            advice = 'take it out, or put the cell in quotes and write each " in it as ""'
            other_cure = "If the cell is meant to have a line break, replace that with a space"
            raise error_at(body.path, line, f"{cause}; {advice}. {other_cure}")
        has_open_quote |= any(cell.startswith('"') and cell.count('"') % 2 for cell in cells)
    # Quotes that close, as in `"No," he said`, are normal in a TSV file and need no note.
    if has_open_quote or separator != "\t":
        cause = 'a cell opens with a " that does not close it'
        note_at(body.path, line, f"{cause}, so all quotes in this file were read as text")
    return as_text
