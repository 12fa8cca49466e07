"""A contrast as a table of text, with a caption that says which question it answers."""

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
    if not design.comparisons[0].second:
        sides = []
    # Each column is its heading and then its cells.
    columns = [
        *([name, *frame[name]] for name in design.by),
        ["over", *frame["over"]],
        ["units", *("–" if pd.isna(count) else f"{count:,}" for count in frame["units"])],
        *sides,
        ["difference", *numbers("difference")],
        [f"{CONFIDENCE:.0%} interval", *intervals],
        ["p", *map(p_text, frame["p_value"])],
    ]
    groups = len(contrast.means[design.units[0]])  # the groups of --by, each with its own test
    if groups > 1:
        columns.append(["corrected p", *map(p_text, frame["p_corrected"])])
    header, *rows = (list(row) for row in zip(*columns, strict=True))
    return TextTable(header, rows, _caption(design, groups))


def described(design: Design) -> str:
    """Say what a design subtracts from what, such as `OVS minus SOV`."""
    difference = " minus ".join(design.comparisons[0].sides)
    if len(design.comparisons) == 1:
        return difference
    first, second = design.comparisons[1].sides
    return f"({difference}) in {first}, minus the same in {second}"


def _caption(design: Design, groups: int) -> str:
    chosen = [f"{name} is {listed(levels, 'or')}" for name, levels in design.where.items()]
    scope = f", where {listed(chosen)}" if chosen else ""
    test = "paired t test" if design.comparisons[0].second else "t test"
    sentences = [
        f"The difference in {design.value}: {described(design)}{scope}.",
        f"The interval and the two-sided p are from the {test} over {listed(design.units)}.",
    ]
    if any(design.overlaps.get(unit) for unit in design.units):
        sentences.append("They allow for the training text that folds share.")
    if len(design.units) == 2:
        sentences.append(f"{MIN_F} tests the difference over both at once.")
    if groups > 1:
        sentences.append(f"Holm's method corrects p for the {groups:,} tests.")
    return "\n".join(sentences)


def _decimals(frame: pd.DataFrame) -> int:
    """Return how many decimals show two significant digits of the median interval's width.

    There is one more if the narrowest interval's width would otherwise show no digit.
    """
    widths = frame["high"] - frame["low"]
    widths = widths[widths > 0]
    if widths.empty:
        return 3
    typical = 1 - np.floor(np.log10(widths.median()))
    narrowest = -np.floor(np.log10(widths.min()))
    decimals = np.clip(narrowest, typical, typical + 1)
    return int(np.clip(decimals, 1, _MOST_DECIMALS))
