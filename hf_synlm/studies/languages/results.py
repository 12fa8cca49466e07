"""A run's tables. Every comparison is made within a language, and only ranks and z-scores are joined across them."""

from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from hf_synlm.arrays import Bools, Floats
from hf_synlm.data.sources.orderings import FITTED, FROM_THE_TREES, REVERSED, WRITTEN, random_number
from hf_synlm.studies.comparison.learning import Learning
from hf_synlm.studies.folder import RunFolder
from hf_synlm.trees.orderings import Ordering
from hf_synlm.trees.relations import ATTESTED_ORDER
from hf_synlm.typology.divergence import has_diverged

LENGTH = "dependency_length"
NAMED_GRAMMARS = (WRITTEN, ATTESTED_ORDER, *FROM_THE_TREES)
# These are ranked among the random grammars too, but not tested.
BESIDE_FITTED = (WRITTEN, ATTESTED_ORDER, REVERSED)
COMMON_SHARE = 0.01
FEWEST_GRAMMARS = 4  # for a correlation over the random ones
_COLUMNS = [
    "model",
    "language",
    "grammar",
    "fold",
    "bits_per_word",
    LENGTH,
    "words",
    "as_attested",
    "perplexity",
]
_SHUFFLES = 5_000
_DECIMALS = 10  # so that the order of a sum breaks no tie


class LanguagesRun:
    """The results of one run folder. A measure is a model's bits a word, or the dependency length a word."""

    def __init__(self, folder: RunFolder) -> None:
        self.description = folder.description
        models = list(self.description["model_settings"])
        keys = sorted(
            folder.results, key=lambda key: (models.index(key[0]), key[3], _rank(key[2]), key[1])
        )
        rows = pd.DataFrame(
            {"language": language, "grammar": grammar, "fold": fold} | line
            for model, fold, grammar, language in keys
            for line in folder.results[model, fold, grammar, language]
        ).rename(columns={"row": "model"})
        self.rows = rows[[*_COLUMNS, *rows.columns.drop(_COLUMNS)]].astype(
            {"bits_per_word": float, "perplexity": float}
        )
        self.learning = Learning(folder, by_comp=True)
        self.rows = self.learning.added_to(self.rows, comp="language")
        self.perplexities = (
            self.rows[self.rows["stage"] == 1].drop(columns="stage").reset_index(drop=True)
        )
        self.models: list[str] = list(self.perplexities["model"].unique())
        self.languages: dict[str, dict[str, Any]] = {
            name: self.description["languages"][name] for name in sorted(set(rows["language"]))
        }

    @cached_property
    def is_left_out(self) -> pd.Series:
        """Whether each run has diverged, judged within its language, and is not to be kept."""
        runs = self.perplexities
        within_language = runs[["fold", "perplexity"]].assign(
            model=runs.groupby(["model", "language"]).ngroup(), order=runs["grammar"]
        )
        is_high = has_diverged(within_language) & (not self.description["config"]["keep_diverged"])
        return is_high | ~np.isfinite(runs["bits_per_word"])

    @cached_property
    def means(self) -> dict[str, pd.DataFrame]:
        """For each measure, [languages, grammars] means over folds.

        Folds differ far more than grammars do. So a grammar's mean is that of `fitted` plus its mean difference from
        `fitted`, which is the same if it has all folds, and still fair if it lacks some.
        """
        runs = self.perplexities
        lengths = runs.drop_duplicates(["language", "grammar", "fold"])
        by_measure = {
            model: rows.assign(value=rows["bits_per_word"])
            for model, rows in runs[~self.is_left_out].groupby("model", sort=False)
        } | {LENGTH: lengths.assign(value=lengths[LENGTH] / lengths["words"])}
        means = {}
        for measure, rows in by_measure.items():
            grid = rows.pivot(index=["language", "fold"], columns="grammar", values="value")
            if FITTED in grid:
                grid = grid[sorted(grid.columns, key=_rank)].dropna(subset=FITTED)
                differences = grid.sub(grid[FITTED], axis=0).groupby("language").mean()
                of_fitted = grid[FITTED].groupby("language").mean()
                means[measure] = differences.add(of_fitted, axis=0).round(_DECIMALS)
        return means

    def random(self, measure: str) -> pd.DataFrame:
        """The random grammars' columns of `means`, for the languages that have any."""
        means = self.means[measure]
        return means[[name for name in means if random_number(name) is not None]].dropna(how="all")

    def shared_random(self, measure: str) -> pd.DataFrame:
        """The columns of `random` that all its languages have."""
        return self.random(measure).dropna(axis=1)

    @cached_property
    def ranks(self) -> pd.DataFrame:
        """How many random grammars the fitted one beats in each language, and the test of that.

        Beside it stands how many the text, the attested order and the mirror image beat.
        """
        rows = []
        for measure, means in self.means.items():
            for language, random in self.random(measure).iterrows():
                values, rivals = means.loc[language], random.dropna()
                others = values.reindex(BESIDE_FITTED)
                beaten = others.map(lambda value, rivals=rivals: (rivals > value).sum())
                test = _beaten(values[FITTED], rivals)
                rows.append((language, measure, *test, *beaten.where(others.notna())))
        beside = [f"{grammar}_beaten" for grammar in BESIDE_FITTED]
        columns = ["language", "measure", "beaten", "rivals", "p_value", *beside]
        return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(beside, "Int64"))

    @cached_property
    def overall(self) -> pd.DataFrame:
        """For each measure, the languages in which `fitted` beats every random grammar, and one test for all of them.

        Languages share the random grammars, so their tests are not independent. This test compares each grammar's
        mean rank over the languages.
        """
        rows = []
        for measure, ranks in self.ranks.groupby("measure", sort=False):
            shared = self.shared_random(measure)
            mean_ranks = shared.join(self.means[measure][FITTED]).rank(axis=1).mean()
            wins = int((ranks["beaten"] == ranks["rivals"]).sum())
            test = _beaten(mean_ranks[FITTED], mean_ranks.drop(FITTED))
            rows.append((measure, len(ranks), wins, *test, *_concordance(shared)))
        columns = [
            "measure",
            "languages",
            "wins",
            "beaten",
            "rivals",
            "p_value",
            "agreement",
            "agreement_p_value",
        ]
        return pd.DataFrame(rows, columns=columns)

    @cached_property
    def contexts(self) -> pd.DataFrame:
        """[languages, n-gram models]: how many words before a token the model sees, on average."""
        runs = self.perplexities
        if "context_words" not in runs:
            return pd.DataFrame()
        return runs.pivot_table("context_words", "language", "model", sort=False)

    def z_scores(self, measure: str) -> pd.DataFrame:
        """[languages, grammars]: the shared random grammars' values, standardised within each language."""
        shared = self.shared_random(measure)
        deviations = shared.std(axis=1)
        return shared.sub(shared.mean(axis=1), axis=0).div(
            deviations.where(shared.nunique(axis=1) > 1), axis=0
        )

    @cached_property
    def agreement(self) -> pd.DataFrame:
        """Spearman's correlation over the shared random grammars, for each pair of languages."""
        rows = []
        for measure in self.means:
            if (shared := self.shared_random(measure)).shape[1] >= FEWEST_GRAMMARS:
                matrix, names = shared.T.corr("spearman").to_numpy(), list(shared.index)
                pairs = combinations(range(len(names)), 2)
                rows += [
                    (measure, names[one], names[other], matrix[one, other]) for one, other in pairs
                ]
        return pd.DataFrame(rows, columns=["measure", "language", "other", "correlation"])

    @cached_property
    def usual_sides(self) -> pd.DataFrame:
        """[languages, common relations]: 1 if most such dependents follow their head, -1 if not, NaN if none."""
        sides = {name: facts["sides"] for name, facts in self.languages.items()}
        before, after = (
            pd.DataFrame(
                {
                    name: {key: pair[side] for key, pair in found.items()}
                    for name, found in sides.items()
                }
            ).T
            for side in (0, 1)
        )
        counts = (before + after).fillna(0)
        shares = (
            counts.div(counts.sum(axis=1), axis=0)
            .mean()
            .sort_values(ascending=False, kind="stable")
        )
        return np.sign(after - before + 0.5)[shares.index[shares >= COMMON_SHARE]]

    @cached_property
    def sides(self) -> pd.DataFrame:
        """For each pair of common relations, how much harder the random grammars are that put both on one side."""
        frames = [self._sides(measure) for measure in self.means]
        return pd.concat(
            [frame for frame in frames if len(frame)] or [pd.DataFrame()], ignore_index=True
        )

    def _sides(self, measure: str) -> pd.DataFrame:
        usual, hardness = self.usual_sides, self.z_scores(measure).mean().dropna()
        pairs = list(combinations(usual.columns, 2))
        if len(hardness) < FEWEST_GRAMMARS or not pairs:
            return pd.DataFrame()
        grammars = [
            Ordering.random(random_number(name) or 0, usual.columns).positions
            for name in hardness.index
        ]
        is_after = {
            relation: np.array([grammar[relation] >= 0 for grammar in grammars])
            for relation in usual
        }
        together = np.array([is_after[one] == is_after[other] for one, other in pairs])
        differences, p_values, p_corrected = _differences(hardness.to_numpy(), together)
        return pd.DataFrame(
            {
                "measure": measure,
                "relation": [one for one, _ in pairs],
                "other": [other for _, other in pairs],
                "grammars_together": together.sum(1),
                "difference": differences,
                "p_value": p_values,
                "p_corrected": p_corrected,
                "languages_together": [
                    int((usual[one] == usual[other]).sum()) for one, other in pairs
                ],
            }
        )

    @cached_property
    def frames(self) -> dict[str, pd.DataFrame]:
        """The tables that have rows, by the names of their CSV files."""
        languages = pd.DataFrame(self.languages.values(), self.languages).rename_axis("language")
        frames = {
            "perplexities": self.perplexities,
            "ranks": self.ranks,
            "overall": self.overall,
            "agreement": self.agreement,
            "sides": self.sides,
            "languages": languages.reindex(
                columns=["sentences", "words", "folds", "licence", "crossing"]
            ).reset_index(),
            "learning_curves": self.learning.curves.rename(
                columns={"order": "grammar", "comp": "language"}
            ),
            "curves": self.rows if (self.rows["stage"] < 1).any() else pd.DataFrame(),
        }
        return {name: frame for name, frame in frames.items() if len(frame)}


def _rank(grammar: str) -> tuple[int, int, str]:
    """The order of grammars in tables: the named ones, the user's, and the random ones."""
    if grammar in NAMED_GRAMMARS:
        return 0, NAMED_GRAMMARS.index(grammar), ""
    number = random_number(grammar)
    return (1, 0, grammar) if number is None else (2, number, "")


def _beaten(value: float, rivals: pd.Series) -> tuple[int, int, float]:
    """The rivals that are higher, all rivals, and p = (1 + those at least as low) / (1 + all)."""
    beaten = int((rivals > value).sum())
    return beaten, len(rivals), (1 + len(rivals) - beaten) / (1 + len(rivals))


def _differences(values: Floats, is_member: Bools) -> tuple[Floats, Floats, Floats]:
    """For each row of `is_member`: the mean of its members' values minus that of the others, p, and the corrected p.

    The test shuffles the values, and its statistic is their correlation with membership. The correction steps down
    over the greatest statistic. One over the least p could not go below the rows' number over that of the shuffles.
    """
    shares = is_member.mean(1)
    variances = np.where((shares > 0) & (shares < 1), shares * (1 - shares), np.nan)
    shuffles = np.random.RandomState(0).rand(_SHUFFLES - 1, len(values)).argsort(1)
    covariances = (
        np.vstack([values, values[shuffles]]) @ (is_member - shares[:, None]).T / len(values)
    )
    strengths = (np.abs(covariances) / np.sqrt(variances)).round(
        _DECIMALS
    )  # the first row is not shuffled
    p_values, p_corrected = np.full((2, len(is_member)), np.nan)
    weakest_first = strengths[0].argsort(kind="stable")[: np.isfinite(variances).sum()]
    strengths = strengths[:, weakest_first]
    p_values[weakest_first] = (strengths >= strengths[0]).mean(0)
    steps = (np.maximum.accumulate(strengths, axis=1) >= strengths[0]).mean(0)
    p_corrected[weakest_first[::-1]] = np.maximum.accumulate(steps[::-1])
    return covariances[0] / variances, p_values, p_corrected


def _concordance(values: pd.DataFrame) -> tuple[float, float]:
    """The mean of Spearman's correlations between the rows, and the p of Friedman's test that they do not agree."""
    ranks = values.rank(axis=1)
    ranks = ranks[ranks.nunique(axis=1) > 1]
    languages, grammars = ranks.shape
    if languages < 2 or grammars < FEWEST_GRAMMARS:
        return np.nan, np.nan
    centred = ranks - (grammars + 1) / 2
    statistic = (grammars - 1) * (centred.sum() ** 2).sum() / (centred**2).sum().sum()
    correlations = np.corrcoef(ranks)[np.triu_indices(languages, 1)]
    return float(correlations.mean()), float(special.chdtrc(grammars - 1, statistic))
