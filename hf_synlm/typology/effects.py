"""The effect of each switch on a model's costs, and the interactions of pairs of switches.

A switch is one choice of word order, such as whether the verb comes before its object.
"""

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from hf_synlm.arrays import Floats
from hf_synlm.grammar.switches import Orders


class _MainTerm(NamedTuple):
    """One value of a switch, with its [orders] column in the design matrix."""

    switch: str
    name: str
    column: Floats


def switch_effects(orders: Orders, profiles: Mapping[str, Floats]) -> pd.DataFrame:
    """Fit a linear model, by least squares, to the costs of each fold.

    Args:
        orders: The word orders.
        profiles: By model, its [folds, orders] costs. NaN is an order that is left out.

    Returns:
        The rows of effects.csv. A main `effect` is the change in cost when a switch moves from its
        first value to another, averaged over the other switches and over the folds. An interaction
        is how much one switch's effect changes with the other switch. `std` is the standard
        deviation over the folds, and `percent` is the effect as a percentage of the mean cost.
    """
    mains = _main_terms(orders)
    terms = {term.name: term.column for term in mains}
    for one, other in combinations(mains, 2):
        if one.switch != other.switch:
            terms[f"{one.name} × {other.name}"] = one.column * other.column
    design = np.column_stack([np.ones(len(orders.indices)), *terms.values()])
    rows = []
    for model, profile in profiles.items():
        fits = pd.DataFrame([_fit(design, fold) for fold in profile])
        means = fits.mean().to_numpy()
        deviations = fits.std().to_numpy()
        mean_cost = means[0]  # the intercept is the mean over all orders, as the terms are centred
        for column, term in enumerate(terms, 1):
            kind = "main" if column <= len(mains) else "interaction"
            percent = 100 * means[column] / mean_cost
            rows.append((model, term, kind, means[column], deviations[column], percent))
    return pd.DataFrame(rows, columns=["model", "term", "kind", "effect", "std", "percent"])


def _main_terms(orders: Orders) -> list[_MainTerm]:
    """Return a term for each value of each switch, except for its first value."""
    indices = np.array(orders.indices)  # [orders, switches] the index of each switch's value
    terms = []
    for place, switch in enumerate(orders.named):  # the switches in the orders' names
        for index, value in enumerate(switch.values[1:], 1):
            # Centring the indicator makes each coefficient an average over the other switches.
            column = (indices[:, place] == index) - 1 / len(switch.values)
            terms.append(_MainTerm(switch.name, f"{switch.name}={value}", column))
    return terms


def _fit(design: Floats, values: Floats) -> Floats:
    """Return the least-squares coefficients, or NaN if too few orders are left to fix them all."""
    present = ~np.isnan(values)
    coefficients, _, rank, _ = np.linalg.lstsq(design[present], values[present])
    if rank < design.shape[1]:
        return np.full(design.shape[1], np.nan)
    return coefficients.astype(float)
