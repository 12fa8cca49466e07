"""Reading a column of times, without its codes and lapses.

A code is a value such as 0 or -99 that a lab writes where there is no time. A lapse is a time so
extreme that the reader cannot have been reading.
"""

import re
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hf_synlm.arrays import Bools, Floats
from hf_synlm.io.numbers import is_number
from hf_synlm.studies.reading.settings import NONE, ReadingSettings
from hf_synlm.studies.reading.word_rows import WordRows
from hf_synlm.studies.reading.words import Response, Status

# A lapse lies more than this many interquartile ranges beyond the nearer quartile.
LAPSE_RANGES = 20
# A code is at least this many times as common as each of the values next to it in size.
_TIMES_AS_OFTEN = 5
_NEIGHBOURS = 3  # on each side
_ALL_NINES = re.compile(r"9+(\.9+)?")


def read_response(rows: WordRows, name: str, settings: ReadingSettings) -> Response:
    """Read a column that the regression will fit, and mark the rows whose values are left out.

    Codes go first. Lapses are then judged among the other values, before any log is taken.

    Args:
        rows: The table.
        name: The column's name.
        settings: Its `missing` lists the codes, or is None if the user has not said. Its `range`,
            if given, replaces the search for lapses. Its `log` says whether to take logs.

    Raises:
        InputError: If a value looks like a code and the user has not said whether it is one, or
            if the log of a value that is not positive is wanted.
    """
    table = rows.table
    column = table.find(name)
    name = table.title(column)
    codes = [str(code) for code in settings.missing or () if code != NONE]
    text_codes = [code for code in codes if not is_number(code)]
    values = rows.numbers(name, no_value=text_codes)

    is_code = np.isin(values, [float(code) for code in codes if code not in text_codes])
    if text_codes:
        is_code |= np.isin(table.texts(column), text_codes)
    statuses = np.where(np.isnan(values), Status.EMPTY, Status.KEPT).astype(np.int8)
    statuses[is_code] = Status.CODE
    values = np.where(is_code, np.nan, values)

    if settings.range:
        low, high = map(float, settings.range)
        is_outside = (values < low) | (values > high)
        outside = f"outside the range {low:g} to {high:g}"
    else:
        low, high = _lapse_limits(values)
        is_outside = (values < low) | (values > high)
        outside = f"a lapse, {_beyond(values[is_outside], low, high)}"
    if settings.missing != [NONE]:  # with `--missing none`, the user says that there are no codes
        # A code that the user's own range leaves out does no harm.
        kept = np.where(is_outside, np.nan, values) if settings.range else values
        _check_for_codes(rows, column, kept, codes)
    if not settings.range:
        _note_lapses(rows, name, values, is_outside)
    statuses[is_outside] = Status.OUT_OF_RANGE
    values[is_outside] = np.nan

    if settings.log:
        cure = "name it with --missing if it is a code, leave it out with --range, or drop --log"
        rows.refuse(values <= 0, column, f"is not positive, so it has no log; {cure}")
        values = np.log(values)
    # There is one reason for each `Status`, in its order.
    reasons = ["", f"no {name}", f"{name} is a code ({', '.join(codes)})", f"{name} is {outside}"]
    return Response(values, statuses, reasons)


def _lapse_limits(values: Floats) -> tuple[float, float]:
    """Return the limits beyond which a value is a lapse. Equal quartiles give no limits."""
    known = values[~np.isnan(values)]
    lower, upper = np.quantile(known, [0.25, 0.75]) if len(known) else (0, 0)
    if lower == upper:
        return -np.inf, np.inf
    reach = LAPSE_RANGES * (upper - lower)
    return lower - reach, upper + reach


def _beyond(lapses: Floats, low: float, high: float) -> str:
    """Name the limits that any of these lapses has passed."""
    sides = []
    if (lapses < low).any():
        sides.append(f"below {low:.6g}")
    if (lapses > high).any():
        sides.append(f"above {high:.6g}")
    return " or ".join(sides)


def _note_lapses(rows: WordRows, name: str, values: Floats, is_lapse: Bools) -> None:
    lapses = np.flatnonzero(is_lapse)
    if len(lapses):
        cause = f"the {name} {values[lapses[0]]:g} is far from all usual values"
        advice = "--range LOW,HIGH sets your own limits"
        rows.table.note(lapses, f"{cause}, and was left out as a lapse; {advice}")


def _check_for_codes(rows: WordRows, column: int, values: Floats, named: Sequence[str]) -> None:
    """Ask about values that look like codes. If the user has named some, only point them out."""
    suspects = _likely_codes(values)
    if not suspects:
        return
    # 15 digits spell a value as it was typed, and a whole number without `.0`.
    spellings = [f"{value:.15g}" for value in suspects]
    coded_rows = np.flatnonzero(values == suspects[0])
    name = rows.table.title(column)
    count = f"{len(coded_rows):,} of the {len(values):,} rows"
    cause = f"the {name} is {spellings[0]} in {count}, which looks like a code for no value"
    flag = "--missing " + ",".join([*named, *spellings])
    if named:
        rows.table.note(coded_rows[:1], f"{cause}, but was fitted; {flag} leaves it out")
        return
    choices = f"give {flag} to leave such rows out, or --missing {NONE} to fit them as they are"
    raise rows.table.error(coded_rows[0], f"{cause}; {choices}")


def _likely_codes(values: Floats) -> list[float]:
    """Return the values that are 0 or below, or all nines, and far commoner than those near them.

    The commonest comes first. A response with only two values, such as 0 and 1, has no codes.
    """
    different, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(different) <= 2:
        return []
    # Row i of `windows` has the count of value i in the middle, between those of its neighbours.
    windows = sliding_window_view(np.pad(counts, _NEIGHBOURS), 2 * _NEIGHBOURS + 1)
    commonest_neighbour = np.delete(windows, _NEIGHBOURS, axis=1).max(axis=1)
    peaks = np.flatnonzero(counts >= _TIMES_AS_OFTEN * commonest_neighbour)
    by_count = different[peaks[np.argsort(-counts[peaks], kind="stable")]].tolist()
    return [value for value in by_count if value <= 0 or _ALL_NINES.fullmatch(f"{value:.15g}")]
