"""The report of the study of many languages.

A measure is a model's bits per word, or the dependency length. A grammar gives each dependency
relation a fixed position around its head. `fitted` is the grammar nearest to a language's own
order, and `reversed` is its mirror image. `attested` is the text with its crossing arcs undone.

The fitted grammar's rivals are the random grammars. It beats one whose measure is higher, and wins
in a language if it beats them all. `LanguagesRun` computes these comparisons.
"""

import gc
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hf_synlm.data.sources.orderings import FITTED
from hf_synlm.intervals import SIGNIFICANT, p_text
from hf_synlm.io.errors import listed, some
from hf_synlm.reporting.page import Page, Section
from hf_synlm.reporting.tables import TextTable, number
from hf_synlm.studies.comparison.context import LEAST_CONTEXT_WORDS
from hf_synlm.studies.comparison.learning import with_learning
from hf_synlm.studies.languages import figures
from hf_synlm.studies.languages.findings import findings, measure_name
from hf_synlm.studies.languages.results import COMMON_SHARE, LENGTH, LanguagesRun
from hf_synlm.studies.study import counted

_LANGUAGES_A_FIGURE = 12
_MOST_PAIRS = 8


class _PanelsSection(Section):
    """A section that keeps no figure once it is written.

    A panel takes a megabyte, and there is one for each language and model.
    """

    def figure(self, name: str, width: float | None = None) -> Figure:
        gc.collect()  # only this frees the last figure, whose parts refer to each other
        # A plain section remembers what it has drawn, so each figure gets one that is thrown away.
        return Section(self.title, figures=self.figures).figure(name, width)


def languages_page(run: LanguagesRun) -> Page:
    """Return the report of a `run`."""
    # The command prints these tables by their titles, and the main one has no title.
    overall = {"": _overall_table(run)} if len(run.overall) else {}
    by_measure = {_title(measure): _main_table(run, measure) for measure in run.means}
    text = (
        "The fitted grammar is the fixed order that comes nearest to a language's own. Only it is "
        "tested, since the random grammars are fixed orders too, and a real language's order is "
        "partly free. The order called written is the text itself, and attested is that text with "
        "its crossing arcs undone. Bits cannot be compared between languages, whose texts and "
        "words differ."
    )
    sections = [
        Section("The fitted grammar against the random ones", text, list(overall.values())),
        *_length_sections(run),
        *(Section(title, tables=[table]) for title, table in by_measure.items()),
        *_agreement(run),
        *_sides(run),
        _treebanks(run),
    ]
    title = "Real languages and their possible orders"
    tables = overall | by_measure
    page = Page(title, _warnings(run), tables, sections, run.description, findings(run))
    return with_learning(page, run.perplexities, [run.learning])


def _title(measure: str) -> str:
    return "Dependency length per word" if measure == LENGTH else f"{measure}: bits per word"


def _overall_table(run: LanguagesRun) -> TextTable:
    header = [
        "measure",
        "languages where fitted is best",
        "random orders beaten on average rank",
        "p",
    ]
    rows = [
        [
            measure_name(row.measure),
            f"{row.wins} of {row.languages}",
            f"{row.beaten} of {row.rivals}",
            p_text(row.p_value),
        ]
        for row in run.overall.itertuples()
    ]
    caption = "The fitted grammar against the random ones. p tests its mean rank over languages."
    return TextTable(header, rows, caption)


def _main_table(run: LanguagesRun, measure: str) -> TextTable:
    means = run.means[measure]  # [languages, grammars]
    random = run.random(measure)  # its columns for the random grammars
    shown = means.drop(columns=random.columns).assign(**{"random, mean": random.mean(axis=1)})
    caption = "Means over the folds' test sentences. p tests fitted against the random grammars."
    table = TextTable.of(shown, ".3f", caption)
    ranks = run.ranks[run.ranks["measure"] == measure].set_index("language")
    table.header += ["fitted beats", "p", "attested beats", "reversed beats"]
    for language, row in zip(shown.index, table.rows, strict=True):
        if language in ranks.index:
            rank = ranks.loc[language]
            row += [f"{rank['beaten']} of {rank['rivals']}", p_text(rank["p_value"])]
            others = rank[["attested_beaten", "reversed_beaten"]]
            row += ["–" if pd.isna(count) else str(count) for count in others]
        else:
            row += ["–"] * 4
    if measure in run.contexts:
        table.header.append("context in words")
        for row, words in zip(table.rows, run.contexts[measure].reindex(shown.index), strict=True):
            row.append(number(words, ".1f"))
    return table


def _length_sections(run: LanguagesRun) -> Iterator[Section]:
    text = (
        "Each point is a grammar, and one that is lower and further left is better. Each language "
        "has its own scales."
    )
    for model in run.models:
        if model not in run.means:  # it has no usable result under the fitted grammar
            continue
        bits = run.means[model]
        section = _PanelsSection(f"Bits against dependency length: {model}", text)
        for page, first in enumerate(range(0, len(bits), _LANGUAGES_A_FIGURE), 1):
            suffix = f"_{page}" if page > 1 else ""
            shown = bits.iloc[first : first + _LANGUAGES_A_FIGURE]
            figure = partial(figures.bits_against_length, shown, run.means[LENGTH])
            section.figures[f"bits_against_length_{model}{suffix}"] = figure
        yield section


def _agreement(run: LanguagesRun) -> Iterator[Section]:
    tested = run.overall.dropna(subset="agreement")
    if tested.empty:
        return
    rows = [
        [measure_name(row.measure), number(row.agreement, ".2f"), p_text(row.agreement_p_value)]
        for row in tested.itertuples()
    ]
    caption = (
        "Agreement is the mean of Spearman's correlations between two languages over the random "
        "grammars. p is from Friedman's test."
    )
    table = TextTable(["measure", "agreement", "p"], rows, caption)
    text = (
        "All languages get the same random grammars. Blue is better, and where a column has one "
        "colour, the languages agree. Related languages, and treebanks of one language, are not "
        "independent evidence of a universal."
    )
    section = Section("Do languages find the same grammars easy?", text, [table])
    for measure in tested["measure"]:
        figure = partial(figures.agreement, run.z_scores(measure), measure_name(measure))
        section.figures[f"agreement_{measure}"] = figure
    yield section


def _sides(run: LanguagesRun) -> Iterator[Section]:
    """Show, for each measure, which pairs of relations are best on one side of their heads."""
    if run.sides.empty:
        return
    for measure, pairs in run.sides.groupby("measure", sort=False):
        # A pair has no test if the random grammars all put it on one side, or none of them does.
        tested = pairs.dropna()
        strongest_first = tested.sort_values(["p_value", "difference"], kind="stable")
        title = f"Which relations stand together: {measure_name(measure)}"
        text = _sides_text(run, measure, strongest_first)
        figure = partial(figures.sides, pairs, list(run.usual_sides.columns))
        table = _sides_table(run, strongest_first)
        yield Section(title, text, [table], {f"sides_{measure}": figure})


def _sides_text(run: LanguagesRun, measure: str, strongest_first: pd.DataFrame) -> str:
    significant = strongest_first[strongest_first["p_corrected"] < SIGNIFICANT]
    if significant.empty:
        grammars = run.shared_random(measure).shape[1]  # those that all languages have
        return (
            f"With {grammars} random grammars, no pair stands out from chance in a shuffling "
            "test. A larger --random may show some."
        )
    claims = []
    for row in significant.head(_MOST_PAIRS).itertuples():
        where = "one side" if row.difference < 0 else "opposite sides"
        claims.append(f"{row.relation} and {row.other} on {where}")
    better = "shorter" if measure == LENGTH else "easier"
    return (
        f"Random grammars are {better} when they put {listed(claims)} "
        f"(shuffling test, corrected p < {SIGNIFICANT})."
    )


def _sides_table(run: LanguagesRun, strongest_first: pd.DataFrame) -> TextTable:
    rows = []
    for row in strongest_first.head(_MOST_PAIRS).itertuples():
        # `usual_sides` is [languages, relations], with NaN where a language lacks a relation.
        with_both = len(run.usual_sides[[row.relation, row.other]].dropna())
        relations = f"{row.relation}, {row.other}"
        together = f"{row.languages_together} of {with_both}"
        rows.append([relations, f"{row.difference:+.2f}", p_text(row.p_corrected), together])
    caption = (
        "These are the strongest pairs. The difference is the mean z-score of the grammars that "
        "put both on one side of the head, minus that of the others. So if it is below 0, one "
        f"side is better. p is corrected over all {len(strongest_first)} pairs that could be "
        f"tested, among the relations that have at least {COMMON_SHARE:.0%} of the dependents."
    )
    header = ["relations", "difference", "p", "on one side in the treebanks"]
    return TextTable(header, rows, caption)


def _treebanks(run: LanguagesRun) -> Section:
    runs = run.perplexities  # a row for each model, language, grammar and fold
    # What this table shows is the same for all models, so one row of each fold is enough.
    fitted = runs[runs["grammar"] == FITTED].drop_duplicates(["language", "fold"])
    totals = fitted.groupby("language")[["words", "unknown_words"]].sum()
    unknown = totals["unknown_words"] / totals["words"]
    word_for_word = fitted.groupby("language")["as_attested"].mean()
    folds = runs.groupby("language")["fold"].nunique()
    rows = [
        [
            name,
            f"{facts['sentences']:,}",
            f"{facts['words']:,}",
            str(folds.get(name, 0)),
            number(unknown.get(name, np.nan), ".0%"),
            number(word_for_word.get(name, np.nan), ".0%"),
            number(facts.get("crossing", np.nan), ".1%"),
            facts.get("licence", "not known"),
        ]
        for name, facts in run.languages.items()
    ]
    caption = (
        "Words are in lower case and without punctuation. “Unknown” is the share of test words "
        "that the tokenizer cannot spell. “Word for word” is the share of test sentences that the "
        "fitted grammar leaves as they were written. “Crossing” is the share of sentences whose "
        "arcs cross, which neither attested nor any grammar leaves as they were."
    )
    forms = run.description["settings"].get("forms", "word")
    if forms != "word":
        caption = f"Each word is replaced by its {forms}. {caption}"
    sizes = ["sentences", "words", "folds"]
    header = ["language", *sizes, "unknown", "word for word", "crossing", "licence"]
    tables = [TextTable(header, rows, caption)]
    notes = [[name, text] for name, facts in run.languages.items() for text in facts["notes"]]
    if notes:
        tables.append(TextTable(["language", "note"], notes))
    return Section("The treebanks", tables=tables)


def _warnings(run: LanguagesRun) -> list[str]:
    warnings = []
    diverged = run.perplexities[run.is_left_out]
    if len(diverged):
        names = some(
            f"{row.model} on {row.language}, {row.grammar}, fold {row.fold}"
            for row in diverged.itertuples()
        )
        warnings.append(f"{counted(len(diverged), 'run')} left out as diverged: {names}.")
    for model in run.models:
        tested = set(run.ranks.loc[run.ranks["measure"] == model, "language"])
        untested = [name for name in run.languages if name not in tested]
        if untested:
            warnings.append(
                f"{model} has no test for {some(untested)}, which it has not learned under enough "
                "grammars."
            )
    for model, words in run.contexts.items():
        short = words[words < LEAST_CONTEXT_WORDS]
        if len(short):
            warnings.append(
                f"{model} counts pieces of words, and sees less than half a word back in "
                f"{some(short.index)}. So it can hardly notice the order of words. Use a longer "
                "n-gram, or give --forms lemma with a new --out."
            )
    if len(run.ranks):
        fewest = run.ranks["rivals"].min()
        smallest_p = 1 / (1 + fewest)  # that of beating every rival
        if smallest_p >= SIGNIFICANT:
            grammars = counted(fewest, "random grammar")
            warnings.append(
                f"A language with only {grammars} cannot get a p of its own below {SIGNIFICANT}. "
                "That takes at least 20 of them."
            )
    return warnings
