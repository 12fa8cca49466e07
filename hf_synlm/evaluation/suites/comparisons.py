"""Comparing each pair of models on the same items, by McNemar's exact test.

An item is right if its suite's first prediction holds, which is row 0 of `Outcome.correct`.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtr

from hf_synlm.arrays import Bools
from hf_synlm.evaluation.suites.outcomes import Outcome
from hf_synlm.evaluation.suites.results import OVERALL
from hf_synlm.intervals import holm, p_text
from hf_synlm.reporting.tables import TextTable, number


def compare_models(results: Sequence[Sequence[Outcome]]) -> pd.DataFrame:
    """Compare each two models on each suite, and on all items together.

    Args:
        results: For each of two or more models, its outcome on each suite.

    Returns:
        The columns `suite`, `a`, `b`, `items`, `only_a`, `only_b`, `difference`, `p_value` and
        `p_corrected`. `only_a` counts the items that model `a` gets right and `b` gets wrong.
        `difference` is the accuracy of `a` minus that of `b`. Holm's method corrects the overall
        rows and the suites' rows separately, as two families of tests.
    """
    of_suites = []
    overall = []
    for first, second in combinations(results, 2):
        models = {"a": first[0].model, "b": second[0].model}
        for one, other in zip(first, second, strict=True):
            test = _mcnemar(one.correct[0], other.correct[0])
            of_suites.append({"suite": one.suite.name} | models | test)
        test = _mcnemar(_all_items(first), _all_items(second))
        overall.append({"suite": OVERALL} | models | test)
    families = [pd.DataFrame(of_suites), pd.DataFrame(overall)]
    for family in families:
        family["p_corrected"] = holm(family["p_value"].to_numpy())
    return pd.concat(families, ignore_index=True)


def with_p_values(accuracies: pd.DataFrame, comparisons: pd.DataFrame) -> pd.DataFrame:
    """Return the accuracies with a column `p_against_MODEL` for each model.

    Args:
        accuracies: The table of `results.accuracies`.
        comparisons: The table of `compare_models`, whose uncorrected p-values fill the columns.
    """
    p_values = {}
    for row in comparisons.itertuples():
        p_values[row.suite, row.a, row.b] = row.p_value
        p_values[row.suite, row.b, row.a] = row.p_value
    rows = list(zip(accuracies["suite"], accuracies["model"], strict=True))
    columns = {}
    for other in accuracies["model"].unique():
        columns[f"p_against_{other}"] = [p_values.get((*row, other), np.nan) for row in rows]
    return accuracies.assign(**columns)


def comparison_table(comparisons: pd.DataFrame) -> TextTable:
    """Return the comparisons as they are printed.

    The suites' own rows are shown only if there are just two models, and several suites.
    """
    is_overall = comparisons["suite"] == OVERALL
    # Each two models have a row for each suite, and one overall row.
    has_one_suite = 2 * is_overall.sum() == len(comparisons)
    has_two_models = is_overall.sum() == 1
    shown = comparisons if has_two_models and not has_one_suite else comparisons[is_overall]
    rows = []
    for row in shown.itertuples():
        counts = [f"{row.only_a:,}", f"{row.only_b:,}", number(row.difference, ".3f")]
        rows.append([row.suite, row.a, row.b, *counts, p_text(row.p_corrected)])
    caption = (
        "Items that only one of two models gets right, and the accuracy of a minus that of b.\n"
        "p is from McNemar's exact test, two-sided"
    )
    caption += ", and corrected by Holm's method." if len(shown) > 1 else "."
    if len(shown) < len(comparisons) and not has_one_suite:
        caption += " --comparisons FILE writes each suite's."
    return TextTable(["suite", "a", "b", "only a", "only b", "difference", "p"], rows, caption)


def _all_items(outcomes: Sequence[Outcome]) -> Bools:
    return np.concatenate([outcome.correct[0] for outcome in outcomes])


def _mcnemar(first: Bools, second: Bools) -> dict[str, Any]:
    """Test whether an item on which two models disagree is as likely to favour either."""
    only_first = int((first & ~second).sum())
    only_second = int((second & ~first).sum())
    lower_tail = bdtr(min(only_first, only_second), only_first + only_second, 0.5)  # binomial
    return {
        "items": len(first),
        "only_a": only_first,
        "only_b": only_second,
        "difference": (only_first - only_second) / len(first),
        "p_value": min(1.0, 2 * float(lower_tail)),
    }
