"""A contrast as a table of text, with a caption that says which question it answers.

A comparison subtracts the mean of its second side, which is some levels of a factor, from that of
its first. An interaction makes one comparison within each side of another. A test runs over units,
such as items or readers.
"""

import numpy as np
import pandas as pd

from hf_synlm.evaluation.contrasts.design import Design
from hf_synlm.evaluation.contrasts.estimates import MIN_F, Contrast
from hf_synlm.intervals import CONFIDENCE, p_text
from hf_synlm.io.errors import listed
from hf_synlm.reporting.tables import TextTable, number

_MOST_DECIMALS = 8


def contrast_table(contrast: Contrast) -> TextTable:
    """Return the table that `synlm contrast` prints."""
    design, frame = contrast.design, contrast.frame
    spec = f".{_decimals(frame)}f"

    def numbers(column: str) -> list[str]:
        return [number(value, spec) for value in frame[column]]

    first, second = design.comparisons[-1].sides
    if len(design.comparisons) == 2:  # an interaction, whose two sides are themselves differences
        first, second = f"in {first}", f"in {second}"
    ends = zip(numbers("low"), numbers("high"), frame["low"].notna(), strict=True)
    intervals = [f"{low} to {high}" if is_known else "–" for low, high, is_known in ends]
    # Against 0, the first side's mean would only repeat the difference.
    sides = [[first, *numbers("first")], [second, *numbers("second")]]
    if _is_against_zero(design):
        sides = []
    # Each column is its heading and then its cells.
    columns = [
        *([name, *frame[name]] for name in design.by),
        ["over", *frame["over"]],  # the kind of unit, whose count is in the next column
        ["units", *("–" if pd.isna(count) else f"{count:,}" for count in frame["units"])],
        *sides,
        ["difference", *numbers("difference")],
        [f"{CONFIDENCE:.0%} interval", *intervals],
        ["p", *map(p_text, frame["p_value"])],
    ]
    means_by_group = contrast.means[design.units[0]]  # every kind of unit has all groups of --by
    groups = len(means_by_group)
    if groups > 1:
        columns.append(["corrected p", *map(p_text, frame["p_corrected"])])
    header, *rows = (list(row) for row in zip(*columns, strict=True))
    is_all_tested = bool(frame["p_value"].notna().all())
    return TextTable(header, rows, _caption(design, groups, is_all_tested=is_all_tested))


def described(design: Design) -> str:
    """Say what a design subtracts from what, such as `OVS minus SOV (Clause)`."""
    inner, *outer = design.comparisons
    difference = f"{' minus '.join(inner.sides)} ({inner.factor})"
    if not outer:
        return difference
    first, second = outer[0].sides
    return f"{difference} where {outer[0].factor} is {first}, minus the same where it is {second}"


def _is_against_zero(design: Design) -> bool:
    """Say whether the comparison has no second side, as in `effect: NPZ = 0`."""
    return not design.comparisons[0].second


def _caption(design: Design, groups: int, *, is_all_tested: bool) -> str:
    chosen = [f"{name} is {listed(levels, 'or')}" for name, levels in design.where.items()]
    scope = f", where {listed(chosen)}" if chosen else ""
    test = "t test" if _is_against_zero(design) else "paired t test"
    sentences = [
        f"The difference in {design.value}: {described(design)}{scope}.",
        f"The interval and the two-sided p are from the {test} over {listed(design.units)}.",
    ]
    # A unit has an overlap if its values are folds that share training text.
    if any(design.overlaps.get(unit) for unit in design.units):
        sentences.append("They allow for the training text that folds share.")
    if len(design.units) == 2:  # The table then has rows for Clark's (1973) min F′.
        sentences.append(f"{MIN_F} tests the difference over both at once.")
    if groups > 1:
        # A row without a p does not count among the tests.
        tests = f"{groups:,} tests" if is_all_tested else "tests that could be made"
        sentences.append(f"Holm's method corrects p for the {tests}.")
    return "\n".join(sentences)


def _decimals(frame: pd.DataFrame) -> int:
    """Return how many decimals show two significant digits of the median interval's width.

    There is one more if the narrowest interval's width would otherwise show no digit, or if an end
    of an interval would look like 0, which hides on which side of 0 it is.
    """
    widths = frame["high"] - frame["low"]
    widths = widths[widths > 0]
    if widths.empty:
        return 3
    typical = 1 - np.floor(np.log10(widths.median()))
    narrowest = -np.floor(np.log10(widths.min()))
    ends = pd.concat([frame["low"], frame["high"]])
    hides_sign = ((ends != 0) & (ends.round(int(typical)) == 0)).any()
    decimals = typical + 1 if narrowest > typical or hides_sign else typical
    return int(np.clip(decimals, 1, _MOST_DECIMALS))
