"""Mean scores under many permutations of the orders, at about one matrix product a score.

Permuting changes no mean, spread or rank. So a score is linear in the normalised perplexities, and folds are averaged
before the product. Only `local` differs, since a permutation regroups the orders.
"""

from collections.abc import Sequence

import numpy as np

from hf_synlm.arrays import Floats, Ints
from hf_synlm.typology.scores import Targets, normalised, ranks, standardised


class PermutedScores:
    """Equals `targets.shuffled(permutations).mean_scores(profiles)`, and calls it where orders are left out."""

    def __init__(self, targets: Targets, profiles: Sequence[Floats]) -> None:
        self.targets = targets
        self.is_whole = np.array([not np.isnan(profile).any() for profile in profiles])
        self.gapped = [profile for profile, is_whole in zip(profiles, self.is_whole, strict=True) if not is_whole]
        whole = [profile for profile, is_whole in zip(profiles, self.is_whole, strict=True) if is_whole]
        if not whole:
            return
        self.folds = np.array([len(profile) for profile in whole])
        self.starts = self.folds.cumsum() - self.folds
        rows = np.concatenate(whole)
        self.standard = standardised(rows)
        self.groups = targets.basic_order[0]
        self.sides: dict[str, tuple[Floats, Floats]] = {}
        for metric, [target] in targets.values.items():
            groups = targets.groups(metric)[0]
            if metric == "mrr":
                self.sides[metric] = 100 * target / target.sum(), self._over_folds(1 / ranks(rows).T)
            else:
                scaled = -100 * normalised(target / target.max(), groups) / (groups.max() + 1)
                self.sides[metric] = scaled, self._over_folds(normalised(self.standard, groups).T)

    def under(self, permutations: Ints) -> dict[str, Floats]:
        """[permutations, profiles]. All the permutations must group the orders alike."""
        if not self.gapped:
            return self._whole(permutations)
        scores = {metric: np.empty((len(permutations), len(self.is_whole))) for metric in self.targets.values}
        for metric, values in self.targets.shuffled(permutations).mean_scores(self.gapped).items():
            scores[metric][:, ~self.is_whole] = values
        if self.is_whole.any():
            for metric, values in self._whole(permutations).items():
                scores[metric][:, self.is_whole] = values
        return scores

    def _whole(self, permutations: Ints) -> dict[str, Floats]:
        scores = {}
        for metric, (target, models) in self.sides.items():
            if metric == "local":
                models = self._over_folds(normalised(self.standard, self.groups[permutations[0]]).T)
            scores[metric] = target.take(permutations) @ models
        return scores

    def _over_folds(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.starts, axis=1) / self.folds
