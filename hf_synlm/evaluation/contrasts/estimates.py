"""The estimate, confidence interval and test of a planned contrast.

A factor is a column, and its values are its levels. A comparison has some levels of a factor on its
first side, and others on its second. A contrast is one comparison, or the interaction of two.

A unit is what was sampled, such as an item or a reader. A condition is one combination of the
compared levels. A group is the rows that agree in the columns of `--by`, and is tested by itself.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hf_synlm.arrays import Floats
from hf_synlm.evaluation.contrasts.design import Comparison, Design
from hf_synlm.evaluation.contrasts.observations import Observations
from hf_synlm.intervals import Estimate, holm, student_mean
from hf_synlm.io.errors import InputError, error_at, listed, some
from hf_synlm.io.notes import note_at

MIN_F = "min F'"
# `over` names the unit's column, `units` counts the units used, and `left_out` counts the others.
# `first` and `second` are the means of the two sides, and `low` and `high` bound the interval.
RESULT_COLUMNS = [
    "over",
    "units",
    "first",
    "second",
    "difference",
    "low",
    "high",
    "p_value",
    "p_corrected",
    "t",
    "df",
    "left_out",
]
MOST_GROUPS = 10_000
# Differences under this share of the values themselves come from the order of a sum.
_ROUNDING = 1e-12

Group = tuple[str, ...]  # a value of each column of `Design.by`


class UnitMeans(NamedTuple):
    """The mean value of each unit in each condition, within one group of `--by`.

    Attributes:
        complete: [units, conditions] means, of the units that have every condition.
        left_out: The number of other units.
    """

    complete: Floats
    left_out: int


class Contrast:
    """A planned contrast, computed by the paired t test on the means of its units.

    Args:
        observations: The compared rows, and their design.

    Attributes:
        means: For each unit column and each group of `--by`, the means of the units.
        frame: The result, with a row for each group and unit column. With two unit columns,
            each group also has a row for min F′.

    Raises:
        InputError: If no group has two units with every condition.
    """

    def __init__(self, observations: Observations) -> None:
        self.design = design = observations.design
        self._source = observations.source
        for column in design.by:
            if column in RESULT_COLUMNS:
                raise InputError(f"the result has a column {column} of its own; rename the table's")
        rows = self._matched(observations.rows) if design.matched else observations.rows
        self.means = {unit: _unit_means(rows, design, unit) for unit in design.units}
        for unit, by_group in self.means.items():
            self._check_units(unit, by_group)
        self.frame = self._result()
        self._note_untested()

    def _matched(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Blank the values of rows that lack a partner in some other condition.

        Partners have the same group and units, and agree in the columns of `Design.matched`.
        """
        design = self.design
        has_value = rows[design.value].notna()
        condition = rows.groupby(design.factors, observed=True).ngroup().where(has_value)
        alike = [rows[column] for column in (*design.by, *design.units, *design.matched)]
        conditions_found = condition.groupby(alike, observed=True).transform("nunique")
        is_alone = has_value & (conditions_found < len(design.conditions))
        if is_alone.any():
            cause = (
                f"{is_alone.sum():,} rows are left out, since not every condition has a row with "
                f"the same {listed(design.matched)}"
            )
            note_at(self._source, None, cause)
        return rows.assign(**{design.value: rows[design.value].mask(is_alone)})

    def _check_units(self, unit: str, by_group: dict[Group, UnitMeans]) -> None:
        most = max(len(means.complete) for means in by_group.values())
        if most < 2:
            conditions = some(" ".join(levels) for levels in self.design.conditions)
            raise error_at(
                self._source,
                None,
                f"a contrast needs two or more values of {unit} that each have every condition "
                f"({conditions}), and there {'is 1' if most else 'are none'}",
            )
        left_out = [means.left_out for means in by_group.values()]
        if any(left_out):
            count = f"up to {max(left_out):,}" if len(set(left_out)) > 1 else f"{left_out[0]:,}"
            cause = f"left out {count} of the values of {unit}, for lack of some condition"
            note_at(self._source, None, cause)

    def _result(self) -> pd.DataFrame:
        design = self.design
        rows = []
        for group in self.means[design.units[0]]:
            labels = dict(zip(design.by, group, strict=True))
            estimates = []
            for unit in design.units:
                means = self.means[unit][group]
                first, second = _sides(design, means.complete)
                estimates.append(self._estimate(unit, first - second, means.complete))
                counts = {"over": unit, "units": len(first), "left_out": means.left_out}
                sides = {"first": first.mean(), "second": second.mean()} if len(first) else {}
                rows.append(labels | counts | sides | _columns(estimates[-1]))
            if len(estimates) == 2:
                rows.append(labels | {"over": MIN_F} | _columns(min_f(*estimates)))
        frame = pd.DataFrame(rows, columns=[*design.by, *RESULT_COLUMNS])
        # The rows of readers, items and min F′ test one hypothesis, so each is corrected apart.
        frame["p_corrected"] = frame.groupby("over")["p_value"].transform(holm)
        if len(design.units) == 2:
            frame = frame.astype({"units": "Int64", "left_out": "Int64"})
        return frame

    def _estimate(self, unit: str, differences: Floats, means: Floats) -> Estimate:
        if not len(differences):
            return Estimate(math.nan, error=math.nan, freedom=0)
        rounding = _ROUNDING * float(np.abs(means).max())
        overlap = self.design.overlaps.get(unit, 0)  # not 0 for folds that share training data
        return student_mean(differences, overlap, rounding)

    def _note_untested(self) -> None:
        frame, by = self.frame, list(self.design.by)
        untested = frame[frame["p_value"].isna() & (frame["over"] != MIN_F)]
        for (unit, is_few), rows in untested.groupby(["over", untested["units"] < 2]):
            groups = some(" ".join(group) for group in rows[by].to_numpy())
            place = f" for {groups}" if by else ""
            cause = (
                f"fewer than two values of {unit} have every condition"
                if is_few
                else f"the difference is the same in every {unit}"
            )
            note_at(self._source, None, f"there is no interval or test{place}: {cause}")


def min_f(one: Estimate, other: Estimate) -> Estimate:
    """Combine a contrast over readers with the same contrast over items, by Clark's (1973) min F′.

    With F₁ and F₂ the squares of the two t, on n₁ and n₂ degrees of freedom, min F′ is
    F₁F₂ / (F₁ + F₂), on (F₁ + F₂)² / (F₁²/n₂ + F₂²/n₁) degrees of freedom.

    Args:
        one: The contrast over one unit, such as the reader.
        other: The same contrast over the other unit, such as the item.

    Returns:
        The mean of the two estimates, with the standard error that makes its t the root of
        min F′. Estimates of opposite signs support no effect in common, and give no test.
    """
    mean = (one.mean + other.mean) / 2
    # A NaN fails these comparisons too.
    if not (one.mean * other.mean >= 0 and one.error >= 0 and other.error >= 0):
        return Estimate(mean, error=math.nan, freedom=0)
    f_one, f_other = one.t**2, other.t**2
    if f_one * f_other == 0:
        # The formula's limit: with equal estimates, the two variances add up.
        return Estimate(0.0, math.hypot(one.error, other.error), min(one.freedom, other.freedom))
    statistic = f_one * f_other / (f_one + f_other)
    freedom = (f_one + f_other) ** 2 / (f_one**2 / other.freedom + f_other**2 / one.freedom)
    return Estimate(mean, abs(mean) / math.sqrt(statistic), freedom)


def _unit_means(rows: pd.DataFrame, design: Design, unit: str) -> dict[Group, UnitMeans]:
    """Average the value within each group, unit and condition. Groups keep the table's order."""
    # Each row's place among `design.conditions`, in which the last factor changes fastest.
    condition = np.zeros(len(rows), int)
    for comparison in design.comparisons:
        level = rows[comparison.factor].cat.set_categories(comparison.levels).cat.codes
        condition = condition * len(comparison.levels) + level.to_numpy()

    groups: list[Group] = [()]
    group = np.zeros(len(rows), int)
    if design.by:
        group = rows.groupby(list(design.by), observed=True, sort=False).ngroup().to_numpy()
        groups = list(rows[list(design.by)].drop_duplicates().itertuples(index=False, name=None))
    if len(groups) > MOST_GROUPS:
        raise InputError(f"--by gives {len(groups):,} groups, and the limit is {MOST_GROUPS:,}")

    keys = [group, rows[unit].cat.codes.to_numpy(), condition]
    means = rows[design.value].groupby(keys).mean()  # sorted by group, unit and condition
    # Keep the units that have every condition, and fold their means into a row for each unit.
    known = means.notna().groupby(level=[0, 1])
    complete = means[known.transform("sum") == len(design.conditions)]
    grid = complete.to_numpy().reshape(-1, len(design.conditions))
    group_of_row = complete.index.get_level_values(0)[:: len(design.conditions)]
    parts = np.split(grid, group_of_row.searchsorted(np.arange(1, len(groups))))
    all_units = known.size().groupby(level=0).size()
    return {
        name: UnitMeans(part, int(count) - len(part))
        for name, part, count in zip(groups, parts, all_units, strict=True)
    }


def _sides(design: Design, means: Floats) -> tuple[Floats, Floats]:
    """Return the two [units] terms whose difference is the contrast, from [units, conditions].

    With one comparison they are the means of its two sides. With two, they are the first
    comparison's difference on each side of the second.
    """
    values = means.reshape(len(means), *(len(each.levels) for each in design.comparisons))
    first, second = side_means(values, design.comparisons[0], axis=1)
    if len(design.comparisons) == 2:
        first, second = side_means(first - second, design.comparisons[1], axis=1)
    return first, second


def side_means(values: Floats, comparison: Comparison, axis: int) -> tuple[Floats, Floats]:
    """Average over the levels on each side of a comparison.

    Args:
        values: An array with a place along `axis` for each of the comparison's levels.
        comparison: Which levels are on which side.
        axis: The axis that is averaged away.

    Returns:
        The means of the first side and of the second. A second side with no levels gets zeros.
    """
    first, second = np.split(values, [len(comparison.first)], axis)
    if not comparison.second:
        return first.mean(axis), np.zeros_like(first.mean(axis))
    return first.mean(axis), second.mean(axis)


def _columns(estimate: Estimate) -> dict[str, Any]:
    return {
        "difference": estimate.mean,
        "low": estimate.low,
        "high": estimate.high,
        "p_value": estimate.p_value,
        "t": estimate.t,
        "df": estimate.freedom or math.nan,
    }
