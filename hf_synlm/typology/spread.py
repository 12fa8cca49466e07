"""How much of a score's spread over replicates comes from each thing that differs between them."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from hf_synlm.typology.assessment import Assessment, with_model_facts

Design = Mapping[str, Hashable]  # a replicate's level of each source


def spread(
    assessment: Assessment, designs: Mapping[str, Mapping[object, Design]], link: str = "1"
) -> pd.DataFrame:
    """Each score's standard deviation (`std`) when just one source of randomness changes, such as the seed.

    `designs` are by model and fold. Half the mean squared difference of two replicates is their variance. Sources that
    never change alone are given together. `share` is a source's percent of the sum of the variances.
    """
    rows = []
    for model, scores in assessment.fold_scores(link).items():
        pairs = _pairs_by_source([designs[model][fold] for fold in assessment.folds[model]])
        for metric, values in scores.items():
            variances = {
                source: np.mean(np.diff(values[folds]) ** 2) / 2 for source, folds in pairs.items()
            }
            if (total := sum(variances.values())) >= 0:
                rows += [
                    (
                        model,
                        metric,
                        source,
                        np.sqrt(variance),
                        100 * variance / total if total else np.nan,
                    )
                    for source, variance in variances.items()
                ]
    return with_model_facts(
        pd.DataFrame(rows, columns=["model", "metric", "source", "std", "share"]), assessment.runs
    )


def _pairs_by_source(designs: list[Design]) -> dict[str, np.ndarray]:
    sources = list(designs[0])
    pairs = defaultdict(list)
    for (first, one), (second, other) in combinations(enumerate(designs), 2):
        pairs[
            tuple(place for place, name in enumerate(sources) if one[name] != other[name])
        ].append((first, second))
    chosen, covered = {}, set[int]()
    for changed in sorted(pairs, key=lambda changed: (len(changed), changed)):
        if not covered.issuperset(changed):
            chosen[" and ".join(sources[place] for place in changed)] = np.array(pairs[changed])
            covered.update(changed)
    return chosen
