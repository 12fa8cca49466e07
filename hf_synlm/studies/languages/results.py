"""The tables of the study of many languages.

Bits cannot be compared between languages. So every comparison is made within one language, and
only ranks and z-scores are joined across them.

A grammar here is a way to order a treebank's words. `written` is the text itself, and `attested` is
that text with its crossing arcs undone. `fitted` is the fixed order that comes nearest to it, and
is tested against the random grammars, its rivals. It beats those that cost more. `reversed` is its
mirror image, and `shortest` comes from a search for the least dependency length.
"""

from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from hf_synlm.arrays import Bools, Floats
from hf_synlm.data.sources.orderings import FITTED, FROM_THE_TREES, REVERSED, WRITTEN, random_number
from hf_synlm.studies.comparison.learning import Learning
from hf_synlm.studies.folder import Key, RunFolder
from hf_synlm.trees.orderings import Ordering
from hf_synlm.trees.relations import ATTESTED_ORDER
from hf_synlm.typology.divergence import has_diverged

LENGTH = "dependency_length"  # stored as a total over the test set, and compared per word
NAMED_GRAMMARS = (WRITTEN, ATTESTED_ORDER, *FROM_THE_TREES)  # with fitted, reversed and shortest
# Like `fitted`, these are ranked among the random grammars, but they get no p-value.
BESIDE_FITTED = (WRITTEN, ATTESTED_ORDER, REVERSED)
COMMON_SHARE = 0.01  # of the dependents, from which a relation counts as common
FEWEST_GRAMMARS = 4  # for a correlation over the random ones
_COLUMNS = [
    "model",
    "language",
    "grammar",
    "fold",
    "bits_per_word",
    LENGTH,
    "words",
    "as_attested",  # the share of the test sentences whose words stand as in the text
    "perplexity",
]
_SHUFFLES = 5_000
_DECIMALS = 10  # values are rounded to this, so that the order of a sum breaks no tie


class LanguagesRun:
    """The results of one run of the study of many languages.

    A measure is either a model's name, which stands for its bits per word, or `dependency_length`.

    Args:
        folder: The run folder.

    Attributes:
        description: The content of run.json.
        learning: The neural models' validation losses, and whether each has learnt a language,
            which it has if it does no worse than a trigram.
        rows: A row for each model, language, grammar, fold and stage of training.
        perplexities: The rows at the end of training, with all their measures.
        models: The models' names.
        languages: What run.json says of each language that has results.
    """

    def __init__(self, folder: RunFolder) -> None:
        self.description = folder.description
        # `Learning` calls the last part of a result's key `comp`. Here that is the language.
        self.learning = Learning(folder, by_comp=True)
        self.rows = self.learning.added_to(_stored_rows(folder), comp="language")
        final = self.rows[self.rows["stage"] == 1]
        self.perplexities = final.drop(columns="stage").reset_index(drop=True)
        self.models: list[str] = list(self.perplexities["model"].unique())
        names = sorted(set(self.rows["language"]))
        self.languages: dict[str, dict[str, Any]] = {
            name: self.description["languages"][name] for name in names
        }

    @cached_property
    def is_left_out(self) -> pd.Series:
        """Whether each of the `perplexities` has diverged, and does not count."""
        runs = self.perplexities
        # `has_diverged` compares a model's runs, so each model and language poses as one model.
        # Its name for a grammar is `order`.
        model_on_language = runs.groupby(["model", "language"]).ngroup()
        posing = runs[["fold", "perplexity"]].assign(model=model_on_language, order=runs["grammar"])
        is_high = has_diverged(posing) & (not self.description["config"]["keep_diverged"])
        return is_high | ~np.isfinite(runs["bits_per_word"])

    @cached_property
    def means(self) -> dict[str, pd.DataFrame]:
        """For each measure, [languages, grammars] means over folds.

        Folds differ far more than grammars do. So a grammar's mean is that of `fitted` plus its
        mean difference from `fitted`. That is the plain mean if the grammar has all folds, and it
        is still fair if it lacks some.
        """
        runs = self.perplexities
        by_measure = {}
        for model, rows in runs[~self.is_left_out].groupby("model", sort=False):
            by_measure[model] = rows.assign(value=rows["bits_per_word"])
        # Dependency length is the same for all models, so one row of each corpus is enough.
        corpora = runs.drop_duplicates(["language", "grammar", "fold"])
        by_measure[LENGTH] = corpora.assign(value=corpora[LENGTH] / corpora["words"])
        means = {}
        for measure, rows in by_measure.items():
            grid = rows.pivot(index=["language", "fold"], columns="grammar", values="value")
            if FITTED in grid:
                grid = grid[sorted(grid.columns, key=_table_order)].dropna(subset=FITTED)
                differences = grid.sub(grid[FITTED], axis=0).groupby("language").mean()
                of_fitted = grid[FITTED].groupby("language").mean()
                means[measure] = differences.add(of_fitted, axis=0).round(_DECIMALS)
        return means

    def random(self, measure: str) -> pd.DataFrame:
        """Return a `measure`'s means under the random grammars, in the languages that have any."""
        means = self.means[measure]
        return means[[name for name in means if random_number(name) is not None]].dropna(how="all")

    def shared_random(self, measure: str) -> pd.DataFrame:
        """Return a `measure`'s means under the random grammars that all those languages have."""
        return self.random(measure).dropna(axis=1)

    @cached_property
    def ranks(self) -> pd.DataFrame:
        """How many random grammars the fitted one beats in each language, and the p-value of that.

        Further columns say how many the text, the attested order and the mirror image beat.
        """
        rows = []
        for measure, means in self.means.items():
            for language, random in self.random(measure).iterrows():
                values, rivals = means.loc[language], random.dropna()
                others = values.reindex(BESIDE_FITTED)
                beaten = [np.nan if pd.isna(value) else (rivals > value).sum() for value in others]
                rows.append((language, measure, *_beaten(values[FITTED], rivals), *beaten))
        beside = [f"{grammar}_beaten" for grammar in BESIDE_FITTED]
        columns = ["language", "measure", "beaten", "rivals", "p_value", *beside]
        return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(beside, "Int64"))

    @cached_property
    def overall(self) -> pd.DataFrame:
        """For each measure, how often `fitted` beats every random grammar, and one overall test.

        Languages share the random grammars, so their own tests are not independent. This test
        compares each grammar's mean rank over the languages.
        """
        rows = []
        for measure, ranks in self.ranks.groupby("measure", sort=False):
            shared = self.shared_random(measure)
            mean_ranks = shared.join(self.means[measure][FITTED]).rank(axis=1).mean()
            wins = int((ranks["beaten"] == ranks["rivals"]).sum())
            test = _beaten(mean_ranks[FITTED], mean_ranks.drop(FITTED))
            rows.append((measure, len(ranks), wins, *test, *_concordance(shared)))
        of_fitted = ["wins", "beaten", "rivals", "p_value"]
        columns = ["measure", "languages", *of_fitted, "agreement", "agreement_p_value"]
        return pd.DataFrame(rows, columns=columns)

    @cached_property
    def contexts(self) -> pd.DataFrame:
        """[languages, n-gram models]: how many words before a token the model sees, on average."""
        runs = self.perplexities
        if "context_words" not in runs:
            return pd.DataFrame()
        return runs.pivot_table("context_words", "language", "model", sort=False)

    def z_scores(self, measure: str) -> pd.DataFrame:
        """Return `shared_random` of a `measure`, standardised within each language.

        A language in which all grammars have the same value gets NaN.
        """
        shared = self.shared_random(measure)
        deviations = shared.std(axis=1).where(shared.nunique(axis=1) > 1)
        return shared.sub(shared.mean(axis=1), axis=0).div(deviations, axis=0)

    @cached_property
    def agreement(self) -> pd.DataFrame:
        """Spearman's correlation over the shared random grammars, for each pair of languages."""
        rows = []
        for measure in self.means:
            shared = self.shared_random(measure)
            if shared.shape[1] < FEWEST_GRAMMARS:
                continue
            names = list(shared.index)
            matrix = shared.T.corr("spearman").to_numpy()
            for one, other in combinations(range(len(names)), 2):
                rows.append((measure, names[one], names[other], matrix[one, other]))
        return pd.DataFrame(rows, columns=["measure", "language", "other", "correlation"])

    @cached_property
    def usual_sides(self) -> pd.DataFrame:
        """[languages, common relations]: the side of the head on which a relation mostly stands.

        It is 1 if at least half of such dependents follow their head, -1 if fewer do, and NaN if
        the language has none. The commonest relation comes first.
        """
        before, after = self._dependents(side=0), self._dependents(side=1)
        counts = (before + after).fillna(0)
        shares = counts.div(counts.sum(axis=1), axis=0).mean()
        shares = shares.sort_values(ascending=False, kind="stable")
        common = shares.index[shares >= COMMON_SHARE]
        return np.sign(after - before + 0.5)[common]  # the half makes a tie count as after

    def _dependents(self, side: int) -> pd.DataFrame:
        """Return [languages, relations] counts of the dependents before (0) or after (1) a head."""
        counts = {}
        for name, facts in self.languages.items():
            sides = facts["sides"]  # each relation's pair of counts
            counts[name] = {relation: pair[side] for relation, pair in sides.items()}
        return pd.DataFrame(counts).T

    @cached_property
    def sides(self) -> pd.DataFrame:
        """For each two common relations, how much harder it is to have both on one side.

        The comparison is between the random grammars that put both on one side, and the others.
        `difference` is that between their mean z-scores, which are averaged over the languages.
        """
        frames = [frame for frame in map(self._sides, self.means) if len(frame)]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()

    def _sides(self, measure: str) -> pd.DataFrame:
        usual = self.usual_sides
        hardness = self.z_scores(measure).mean().dropna()  # of each random grammar
        pairs = list(combinations(usual.columns, 2))
        if len(hardness) < FEWEST_GRAMMARS or not pairs:
            return pd.DataFrame()
        numbers = [random_number(name) or 0 for name in hardness.index]  # none of them is None
        # A random grammar is made again from its number. A negative position is before the head.
        grammars = [Ordering.random(number, usual.columns).positions for number in numbers]
        is_after = {
            relation: np.array([grammar[relation] >= 0 for grammar in grammars])
            for relation in usual
        }
        together = np.array([is_after[one] == is_after[other] for one, other in pairs])
        differences, p_values, p_corrected = _differences(hardness.to_numpy(), together)
        languages_together = [int((usual[one] == usual[other]).sum()) for one, other in pairs]
        columns = {
            "measure": measure,
            "relation": [one for one, _ in pairs],
            "other": [other for _, other in pairs],
            "grammars_together": together.sum(1),
            "difference": differences,
            "p_value": p_values,
            "p_corrected": p_corrected,
            "languages_together": languages_together,
        }
        return pd.DataFrame(columns)

    @cached_property
    def frames(self) -> dict[str, pd.DataFrame]:
        """The tables that have rows, by the names of their CSV files."""
        languages = pd.DataFrame(self.languages.values(), self.languages).rename_axis("language")
        # `crossing` is the share of the sentences that have crossing arcs.
        shown = ["sentences", "words", "folds", "licence", "crossing"]
        # `learning_curves` has validation losses, and comes with the column names of the word-order
        # study. `curves` has the test results at each stage of training.
        own_names = {"order": "grammar", "comp": "language"}
        frames = {
            "perplexities": self.perplexities,
            "ranks": self.ranks,
            "overall": self.overall,
            "agreement": self.agreement,
            "sides": self.sides,
            "languages": languages.reindex(columns=shown).reset_index(),
            "learning_curves": self.learning.curves.rename(columns=own_names),
            "curves": self.rows if (self.rows["stage"] < 1).any() else pd.DataFrame(),
        }
        return {name: frame for name, frame in frames.items() if len(frame)}


def _stored_rows(folder: RunFolder) -> pd.DataFrame:
    """Return a row for each stored score, sorted by model, language, grammar and fold."""
    models = list(folder.description["model_settings"])

    def place(key: Key) -> tuple[Any, ...]:
        model, fold, grammar, language = key
        return models.index(model), language, _table_order(grammar), fold

    rows = []
    for key in sorted(folder.results, key=place):
        _, fold, grammar, language = key
        corpus = {"language": language, "grammar": grammar, "fold": fold}
        rows += [corpus | line for line in folder.results[key]]
    # Under `row`, a stored line names its model with the way in which that was scored.
    frame = pd.DataFrame(rows).rename(columns={"row": "model"})
    frame = frame[[*_COLUMNS, *frame.columns.drop(_COLUMNS)]]
    return frame.astype({"bits_per_word": float, "perplexity": float})


def _table_order(grammar: str) -> tuple[int, int, str]:
    """Sort grammars for tables: first the named ones, then the user's, and then the random ones."""
    if grammar in NAMED_GRAMMARS:
        return 0, NAMED_GRAMMARS.index(grammar), ""
    number = random_number(grammar)
    return (1, 0, grammar) if number is None else (2, number, "")


def _beaten(value: float, rivals: pd.Series) -> tuple[int, int, float]:
    """Test whether a value is lower than random rivals, by a Monte Carlo test.

    Returns:
        The number of rivals that are higher, the number of all rivals, and the p-value, which is
        (1 + the rivals that are at least as low) / (1 + all rivals).
    """
    beaten = int((rivals > value).sum())
    return beaten, len(rivals), (1 + len(rivals) - beaten) / (1 + len(rivals))


def _differences(values: Floats, is_member: Bools) -> tuple[Floats, Floats, Floats]:
    """Test whether the members of each group have other values than the rest, by permutation.

    The test shuffles the values, and its statistic is their absolute correlation with membership.
    The correction is Westfall and Young's step-down method, on each shuffle's greatest statistic.
    Had it used each shuffle's least p-value, no corrected p-value could be below the number of
    groups divided by the number of shuffles.

    Args:
        values: [items] numbers.
        is_member: [groups, items] whether each item is in each group.

    Returns:
        [groups] the mean of the members minus that of the rest, [groups] its p-value, and
        [groups] that p-value corrected over the groups. All are NaN for a full or empty group.
    """
    shares = is_member.mean(1)
    variances = np.where((shares > 0) & (shares < 1), shares * (1 - shares), np.nan)
    shuffles = np.random.RandomState(0).rand(_SHUFFLES - 1, len(values)).argsort(1)
    samples = np.vstack([values, values[shuffles]])  # [shuffles, items]; the first is the real one
    covariances = samples @ (is_member - shares[:, None]).T / len(values)  # [shuffles, groups]
    strengths = (np.abs(covariances) / np.sqrt(variances)).round(_DECIMALS)

    testable_count = np.isfinite(variances).sum()
    weakest_first = strengths[0].argsort(kind="stable")[:testable_count]  # NaN sorts last
    strengths = strengths[:, weakest_first]
    observed = strengths[0]
    p_values, p_corrected = np.full((2, len(is_member)), np.nan)
    p_values[weakest_first] = (strengths >= observed).mean(0)
    # Each group is compared with a shuffle's greatest statistic among the groups no stronger.
    steps = (np.maximum.accumulate(strengths, axis=1) >= observed).mean(0)
    # A weaker group never gets a smaller corrected p-value than a stronger one.
    p_corrected[weakest_first[::-1]] = np.maximum.accumulate(steps[::-1])
    # The slope of a regression on membership, which is 0 or 1, is the difference of the means.
    return covariances[0] / variances, p_values, p_corrected


def _concordance(values: pd.DataFrame) -> tuple[float, float]:
    """Measure how well languages agree on the ranking of grammars.

    Args:
        values: [languages, grammars] a measure. A language whose grammars all tie is left out.

    Returns:
        The mean of Spearman's correlations between two languages, and the p-value of Friedman's
        test with the correction for ties. Both are NaN if there are too few languages or grammars.
    """
    ranks = values.rank(axis=1)
    ranks = ranks[ranks.nunique(axis=1) > 1]
    languages, grammars = ranks.shape
    if languages < 2 or grammars < FEWEST_GRAMMARS:
        return np.nan, np.nan
    # Friedman's statistic follows chi-squared, whose upper tail is `chdtrc`.
    centred = ranks - (grammars + 1) / 2
    statistic = (grammars - 1) * (centred.sum() ** 2).sum() / (centred**2).sum().sum()
    correlations = np.corrcoef(ranks)[np.triu_indices(languages, 1)]
    return float(correlations.mean()), float(special.chdtrc(grammars - 1, statistic))
