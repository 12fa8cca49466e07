"""The work of `synlm contrast`: opening a table or a run folder, and filling in the defaults."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from hf_synlm.evaluation.contrasts.design import Design, parse_comparison, parse_selection
from hf_synlm.evaluation.contrasts.estimates import Contrast
from hf_synlm.evaluation.contrasts.observations import Observations
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.table import Names, name_list
from hf_synlm.io.tables import Table, column_name, frame_table, read_table
from hf_synlm.studies.folder import RunFolder


def contrast_of(
    source: str | Path | pd.DataFrame,
    comparisons: Sequence[str],
    *,
    value: str | None,
    over: Names,
    by: Names,
    where: Names,
) -> Contrast:
    """Compute a contrast between the conditions of a table or a run folder.

    Args:
        source: A data frame, a table's file, or a run folder of the word-order study.
        comparisons: One comparison such as `VP: R vs L`, or two for their interaction.
        value: The column of numbers. A run folder has a default.
        over: The columns of the independent units. For a run folder it is the fold by default.
        by: The columns whose values each get a row. By default each model gets one.
        where: Choices of rows, each like `region: 3,4`.

    Returns:
        The contrast, from which its table and figure are made.
    """
    parsed = tuple(map(parse_comparison, comparisons))
    factors = [comparison.factor for comparison in parsed]
    selections = _selections(where)
    units = tuple(name_list(over))
    matched: tuple[str, ...] = ()  # the columns in which compared rows must agree
    overlaps: dict[str, float] = {}
    if isinstance(source, pd.DataFrame):
        table = frame_table(source)
    elif Path(source).is_dir():
        from hf_synlm.studies.wordorder.contrasts import run_table

        run = run_table(Path(source), factors)
        table = replace(frame_table(run.frame), path=source)
        matched = run.matched
        value = value or run.value
        units = units or ("fold",)
        overlaps = _overlaps(Path(source))
    else:
        table = _read(Path(source), [*factors, *units, *filter(None, [value])])
        overlaps = _overlaps(Path(source).parent)  # the file may be a table of a run folder

    if not (value and units):
        cause = "name the column of numbers with --value, and that of the units with --over"
        raise error_at(table.path, None, f"{cause}; the columns are {some(table.header, 40)}")
    design = Design(
        parsed,
        value,
        units,
        by=_groups(table, by, taken=[*factors, *units]),
        where=_by_column(table, selections),
        matched=matched,
        overlaps=overlaps,
    )
    return Contrast(Observations(table, design))


def _read(path: Path, columns: list[str]) -> Table:
    """Read a table whose header is the first row that has any of the expected columns.

    One is enough, so that a user who misspells another is shown the columns that there are.
    The usual columns `model` and `item` count too, in case all are misspelt.
    """
    wanted = {*map(column_name, columns), "model", "item"}
    return read_table(path, lambda names: not wanted.isdisjoint(names), some(columns))


def _selections(where: Names) -> list[tuple[str, tuple[str, ...]]]:
    typed = [where] if isinstance(where, str) else list(where or ())
    return [parse_selection(text) for text in typed]


def _by_column(
    table: Table, selections: list[tuple[str, tuple[str, ...]]]
) -> dict[str, tuple[str, ...]]:
    """Return the levels of `--where` by column, and refuse a column named twice in any spelling."""
    places = {table.find(column) for column, _ in selections}
    if len(places) < len(selections):
        raise InputError('--where names a column twice; list its levels once, as in "region: 3,4"')
    return dict(selections)


def _groups(table: Table, by: Names, taken: list[str]) -> tuple[str, ...]:
    """Return the columns of `--by`. The word none stands for no columns.

    The default is `model`, unless that is `taken` as a compared column or a unit.
    """
    if by is None:
        has_models = "model" in table.names and "model" not in map(column_name, taken)
        return ("model",) if has_models else ()
    names = tuple(name_list(by))
    if [name.lower() for name in names] == ["none"]:
        return ()
    return names


def _overlaps(folder: Path) -> dict[str, float]:
    """Return a test set's size over a training set's, for each column that numbers a run's folds.

    An interval over folds is widened by this ratio, since they share training data. It is 0 if they
    share none. A `folder` that is no run folder gives no columns.
    """
    if not (folder / "results.jsonl").is_file():
        return {}
    description = RunFolder(folder).description
    columns = ["fold"]
    # The impossible-language study calls its folds replicates too. But if `seeds_on_fold` names a
    # fold, the replicates are seeds that all train on that one.
    is_impossible = description.get("study") == "impossible"
    if is_impossible and description["settings"]["seeds_on_fold"] is None:
        columns.append("replicate")
    return dict.fromkeys(columns, float(description.get("test_over_train", 0)))
