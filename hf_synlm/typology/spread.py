"""How much of a score's variation between replicates comes from each source of randomness.

A score says how well a model's costs of the word orders agree with typology, by one of several
metrics. A replicate is one fold of one of the studies that are pooled. Two replicates may differ in
their sentences, their pseudo-words or their training seed.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from itertools import chain, combinations

import numpy as np
import pandas as pd

from hf_synlm.arrays import Ints
from hf_synlm.typology.assessment import Assessment, with_model_facts

# What one replicate has for each source of randomness, such as its seed.
Design = Mapping[str, Hashable]


def spread(
    assessment: Assessment, designs: Mapping[str, Mapping[object, Design]], link: str = "1"
) -> pd.DataFrame:
    """Estimate how much each score varies when just one source of randomness changes.

    A source's variance is half the mean squared difference between two replicates that differ only
    in that source. Sources that never change alone are reported together.

    Args:
        assessment: The models' scores, in which each replicate is a fold.
        designs: The design of each replicate, by model and fold.
        link: How the costs are transformed before they are scored: `log`, or a power.

    Returns:
        A row for each model, metric and source. `std` is the score's standard deviation, and
        `share` is the source's percentage of the sum of the variances. There are no shares if a
        source is in two rows, since that sum would count it twice. A neural model's rows also give
        its number of parameters, and whether it has learnt in every fold.
    """
    rows = []
    for model, scores in assessment.fold_scores(link).items():
        pairs = _pairs_by_source([designs[model][fold] for fold in assessment.folds[model]])
        reported_sources = list(chain.from_iterable(pairs))
        has_repeated_source = len(set(reported_sources)) < len(reported_sources)
        for metric, values in scores.items():
            variances = {}
            for sources, replicates in pairs.items():  # `replicates` is [pairs, 2] indices
                first, second = values[replicates].T
                variances[" and ".join(sources)] = np.mean((second - first) ** 2) / 2
            total = sum(variances.values())
            if np.isnan(total):  # the score is undefined in some replicate
                continue
            for source, variance in variances.items():
                share = 100 * variance / total if total and not has_repeated_source else np.nan
                rows.append((model, metric, source, np.sqrt(variance), share))
    frame = pd.DataFrame(rows, columns=["model", "metric", "source", "std", "share"])
    return with_model_facts(frame, assessment.runs)


def _pairs_by_source(designs: list[Design]) -> dict[tuple[str, ...], Ints]:
    """Return, by source, the [pairs, 2] indices of the replicates that differ in just that source.

    A key has several sources if one of them never changes alone. Keys are chosen from the shortest
    to the longest, and each must bring a source that no chosen key has yet.
    """
    sources = list(designs[0])
    pairs = defaultdict(list)
    for (first, one), (second, other) in combinations(enumerate(designs), 2):
        changed = tuple(place for place, name in enumerate(sources) if one[name] != other[name])
        pairs[changed].append((first, second))
    chosen = {}
    covered: set[int] = set()
    for changed in sorted(pairs, key=lambda changed: (len(changed), changed)):
        if not covered.issuperset(changed):
            chosen[tuple(sources[place] for place in changed)] = np.array(pairs[changed])
            covered.update(changed)
    return chosen
