"""Each switch's effect on a model's perplexity, and the two-way interactions."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from hf_synlm.arrays import Floats
from hf_synlm.grammar.switches import Orders


def switch_effects(orders: Orders, profiles: Mapping[str, Floats]) -> pd.DataFrame:
    """The rows of effects.csv, from a linear model of each fold's perplexities.

    `effect` is the change from a switch's first value, averaged over the other switches and over folds. An
    interaction is how much one switch's effect changes with the other. `percent` is of the mean perplexity.
    """
    indices = np.array(orders.indices)
    # Centred indicators make each coefficient an average over the other switches.
    mains = [
        (
            switch.name,
            f"{switch.name}={value}",
            (indices[:, place] == index) - 1 / len(switch.values),
        )
        for place, switch in enumerate(orders.named)
        for index, value in enumerate(switch.values)
        if index
    ]
    terms = {name: column for _, name, column in mains}
    terms |= {
        f"{one[1]} × {other[1]}": one[2] * other[2]
        for one, other in combinations(mains, 2)
        if one[0] != other[0]
    }
    design = np.column_stack([np.ones(len(indices)), *terms.values()])
    rows = []
    for model, profile in profiles.items():
        fits = pd.DataFrame([_fit(design, fold) for fold in profile])
        means, deviations = fits.mean().to_numpy(), fits.std().to_numpy()
        for column, term in enumerate(terms, 1):
            kind = "main" if column <= len(mains) else "interaction"
            rows.append(
                (
                    model,
                    term,
                    kind,
                    means[column],
                    deviations[column],
                    100 * means[column] / means[0],
                )
            )
    return pd.DataFrame(rows, columns=["model", "term", "kind", "effect", "std", "percent"])


def _fit(design: Floats, values: Floats) -> Floats:
    present = ~np.isnan(values)
    coefficients, _, rank, _ = np.linalg.lstsq(design[present], values[present])
    return (
        coefficients.astype(float) if rank == design.shape[1] else np.full(design.shape[1], np.nan)
    )
