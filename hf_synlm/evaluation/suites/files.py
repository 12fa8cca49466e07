"""Finding suites in files, folders and data frames, and telling their formats apart."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from hf_synlm.evaluation.model_list import distinct_names
from hf_synlm.evaluation.suites.items import Suite
from hf_synlm.evaluation.suites.pairs import PairLayout, pair_suites
from hf_synlm.evaluation.suites.results import MEAN, OVERALL
from hf_synlm.evaluation.suites.syntaxgym import syntaxgym_suite
from hf_synlm.io.errors import InputError, some
from hf_synlm.io.files import read_text
from hf_synlm.io.json_rows import JSON_SUFFIXES, json_table, json_values
from hf_synlm.io.notes import note
from hf_synlm.io.overwriting import require_not_output, writing_to
from hf_synlm.io.prose import require_prose
from hf_synlm.io.table_formats import TABLE_SUFFIXES, table_suffix
from hf_synlm.io.tables import (
    NoHeaderError,
    Table,
    frame_table,
    is_workbook,
    read_table,
    text_table,
)

_SUFFIXES = (*JSON_SUFFIXES, *TABLE_SUFFIXES, ".txt")
# Such as README.txt and LICENSE-MIT.txt. A suite may well be called licensed_npi or license.csv.
_ABOUT_A_FOLDER = re.compile(r"readme.*|licen[cs]es?([-_. ].*)?\.txt", re.IGNORECASE)
_STARTS_AS_JSON = re.compile(r'[\s\[]*\{\s*"')
_STARTS_AS_CLAMS = re.compile(r"\s*(true|false) *\t", re.IGNORECASE)

Source: TypeAlias = str | Path | pd.DataFrame


def read_suites(
    sources: Source | Sequence[Source], layout: PairLayout | None = None
) -> list[Suite]:
    """Read the suites of some files, folders and data frames. No file is read twice.

    Args:
        sources: One or more. A file in a folder is skipped, with a note, if it holds no suite.
        layout: What the user said about the columns and rows of minimal pairs.

    Returns:
        The suites, each with a name of its own.

    Raises:
        InputError: If a suite is faulty, or there is none.
    """
    sources = [sources] if isinstance(sources, Source) else list(sources)
    layout = layout or PairLayout()
    found: list[tuple[object, Suite]] = []
    seen: set[Path] = set()
    for number, source in enumerate(sources, 1):
        if isinstance(source, pd.DataFrame):
            suites = pair_suites(frame_table(source), layout, default_name="pairs")
            # A data frame has no name, so its place among the sources stands for one.
            found += [(number, suite) for suite in suites]
            continue
        is_folder = Path(source).is_dir()
        for path in _files_under(Path(source)) if is_folder else [source]:
            if Path(path).resolve() not in seen:
                seen.add(Path(path).resolve())
                suites = _read_or_skip(path, layout) if is_folder else _read(path, layout)
                found += [(path, suite) for suite in suites]
    if not found:
        cause = f"found no SyntaxGym suite and no minimal pairs in files named {some(_SUFFIXES, 9)}"
        raise InputError(f"{some(sources)}: {cause}")
    return _named_apart(found)


def _named_apart(found: list[tuple[object, Suite]]) -> list[Suite]:
    """Add its source to a name that several suites have, and a number if they share that too.

    The names of the rows of totals count as taken.
    """
    counts = Counter([OVERALL, MEAN, *(suite.name for _, suite in found)])
    names = []
    for source, suite in found:
        names.append(suite.name if counts[suite.name] == 1 else f"{suite.name} ({source})")
    named = zip(found, distinct_names(names), strict=True)
    return [replace(suite, name=name) for (_, suite), name in named]


def _files_under(folder: Path) -> Iterator[Path]:
    """Yield the files in a folder and its subfolders whose suffixes a suite may have.

    Hidden files, the lock files of an open spreadsheet, READMEs and licences are left out.
    """
    for path in sorted(folder.rglob("*")):
        is_hidden = any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
        is_about_folder = _ABOUT_A_FOLDER.fullmatch(path.name)
        is_candidate = table_suffix(path) in _SUFFIXES and path.is_file()
        if is_candidate and not (is_hidden or is_about_folder):
            yield path


def _read_or_skip(path: str | Path, layout: PairLayout) -> list[Suite]:
    """Read a file that was found in a folder, or skip it with a note if it holds no suite."""
    try:
        # The command's output from an earlier run may lie in the folder. So the file is first read
        # as if there were no outputs, and is refused as an output only if it does hold a suite.
        with writing_to({}):
            suites = _read(path, layout)
    except NoHeaderError as error:
        note(f"{error}; it was skipped")
        return []
    require_not_output(path)
    return suites


def _read(path: str | Path, layout: PairLayout) -> list[Suite]:
    """Read a file's suites, or raise `NoHeaderError` if it is in none of their formats."""
    name = Path(str(path).removesuffix(".gz")).stem
    # `composed=False` leaves accents encoded as the user wrote them. `is_header` says whether some
    # column names are those of pairs, and `description` names such columns for an error message.
    if is_workbook(path):
        table = read_table(path, layout.is_header, layout.description, composed=False)
        return pair_suites(table, layout, name)
    text = read_text(path, composed=False)
    if table_suffix(path) in JSON_SUFFIXES or _STARTS_AS_JSON.match(text):
        return _json_suites(path, text, layout, name)
    if _STARTS_AS_CLAMS.match(text):
        labelled = replace(layout, column="sentence", label="label", good=None, bad=None)
        return pair_suites(_clams_table(path, text), labelled, name)
    try:
        table = text_table(path, text, layout.is_header, layout.description)
    except NoHeaderError:
        # Plain lines are pairs only if the user gave their order, as in --rows good,bad.
        if not layout.rows:
            raise
        table = _table_of_lines(path, text, layout)
        layout = replace(layout, column="sentence", label=None, good=None, bad=None)
    return pair_suites(table, layout, name)


def _clams_table(path: str | Path, text: str) -> Table:
    """Read the format of the benchmark CLAMS: `True` or `False`, a tab and a sentence."""
    table = text_table(path, text, is_header=None)  # the format has no header line
    for column in range(2, len(table.header)):
        rows = [row for row, cell in enumerate(table.texts(column)) if cell]
        if rows:
            cause = "expected only a label and a sentence, but there are more columns"
            raise table.error(rows[0], cause)
    return replace(table, header=["label", "sentence"], cells=table.cells[:2])


def _table_of_lines(path: str | Path, text: str, layout: PairLayout) -> Table:
    """Read a file with one sentence on each line, as the benchmark Zorro has them."""
    try:
        require_prose(path, text)
    except InputError as error:
        raise NoHeaderError(f"{path}: this is a table without {layout.description}") from error
    lines = {number: line for number, line in enumerate(text.split("\n"), 1) if line.strip()}
    if not lines:
        raise NoHeaderError(f"{path}: the file has no sentences")
    return Table.of_values(path, {"sentence": list(lines.values())}, lines=list(lines))


def _json_suites(path: str | Path, text: str, layout: PairLayout, name: str) -> list[Suite]:
    """Read JSON as SyntaxGym's suites or as minimal pairs, as its keys show."""
    values = json_values(path, text)  # each is a line's number and the value that starts there
    documents = [value for _, value in values if isinstance(value, dict)]
    keys = list(dict.fromkeys(key for document in documents for key in document))
    if not layout.is_header(keys) and ("items" in keys or "predictions" in keys):
        return [syntaxgym_suite(document, path, name) for _, document in values]
    if not layout.is_header(keys):
        cause = f"it has neither SyntaxGym's items and predictions nor {layout.description}"
        its_keys = f"; its keys are {some(keys, 12)}" if keys else ""
        raise NoHeaderError(f"{path}: this is no test suite: {cause}{its_keys}")
    return pair_suites(json_table(path, values), layout, name)
