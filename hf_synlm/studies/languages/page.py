"""The report of the study of many languages."""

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
from hf_synlm.studies.comparison.learning import with_learning
from hf_synlm.studies.languages import figures
from hf_synlm.studies.languages.findings import findings, measure_name
from hf_synlm.studies.languages.results import COMMON_SHARE, LENGTH, LanguagesRun
from hf_synlm.studies.study import counted

_LANGUAGES_A_FIGURE = 12
_MOST_PAIRS = 8


class _PanelsSection(Section):
    """A section that keeps no figure once it is written. A panel takes a megabyte, for each language and model."""

    def figure(self, name: str, width: float | None = None) -> Figure:
        gc.collect()  # only this frees the last figure, whose parts refer to each other
        return Section(self.title, figures=self.figures).figure(name, width)


def languages_page(run: LanguagesRun) -> Page:
    overall = {"": _overall_table(run)} if len(run.overall) else {}
    by_measure = {_title(measure): _main_table(run, measure) for measure in run.means}
    text = (
        "The fitted grammar is the fixed order that comes nearest to a language's own. Only it is "
        "tested, since the random grammars are fixed orders too, and a real language's order is "
        "partly free. written is the text itself, and attested is that text with its crossing "
        "arcs undone. Bits cannot be compared between languages, whose texts and words differ."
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
    return "Dependency length a word" if measure == LENGTH else f"{measure}: bits a word"


def _overall_table(run: LanguagesRun) -> TextTable:
    header = ["measure", "languages where fitted is best", "by mean rank it beats", "p"]
    rows = [
        [
            measure_name(row.measure),
            f"{row.wins} of {row.languages}",
            f"{row.beaten} of {row.rivals}",
            p_text(row.p_value),
        ]
        for row in run.overall.itertuples()
    ]
    return TextTable(
        header,
        rows,
        "The fitted grammar against the random ones. p tests its mean rank over languages.",
    )


def _main_table(run: LanguagesRun, measure: str) -> TextTable:
    means, random = run.means[measure], run.random(measure)
    shown = means.drop(columns=random.columns).assign(**{"random, mean": random.mean(axis=1)})
    table = TextTable.of(
        shown,
        ".3f",
        "Means over the folds' test sentences. p tests fitted against the random grammars.",
    )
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
    for model in (model for model in run.models if model in run.means):
        bits, drawings = run.means[model], {}
        for page, first in enumerate(range(0, len(bits), _LANGUAGES_A_FIGURE), 1):
            name = f"bits_against_length_{model}" + (f"_{page}" if page > 1 else "")
            shown = bits.iloc[first : first + _LANGUAGES_A_FIGURE]
            drawings[name] = partial(figures.bits_against_length, shown, run.means[LENGTH])
        text = "A point is a grammar, and lower and further left is better. Each language has its own scales."
        yield _PanelsSection(f"Bits against dependency length: {model}", text, figures={**drawings})


def _agreement(run: LanguagesRun) -> Iterator[Section]:
    tested = run.overall.dropna(subset="agreement")
    if tested.empty:
        return
    rows = [
        [measure_name(row.measure), number(row.agreement, ".2f"), p_text(row.agreement_p_value)]
        for row in tested.itertuples()
    ]
    caption = "The mean of Spearman's correlations between languages over the random grammars, with Friedman's test."
    drawings = {
        f"agreement_{measure}": partial(
            figures.agreement, run.z_scores(measure), measure_name(measure)
        )
        for measure in tested["measure"]
    }
    text = (
        "All languages get the same random grammars. Blue is better, and where a column has one colour, they agree. "
        "Related languages, and treebanks of one language, are not independent evidence of a universal."
    )
    table = TextTable(["measure", "agreement", "p"], rows, caption)
    yield Section("Do languages find the same grammars easy?", text, [table], {**drawings})


def _sides(run: LanguagesRun) -> Iterator[Section]:
    for measure, pairs in run.sides.groupby("measure", sort=False) if len(run.sides) else ():
        strongest = pairs.dropna().sort_values(["p_value", "difference"], kind="stable")
        found = strongest[strongest["p_corrected"] < SIGNIFICANT]
        claims = [
            f"{row.relation} and {row.other} on {'one side' if row.difference < 0 else 'opposite sides'}"
            for row in found.head(_MOST_PAIRS).itertuples()
        ]
        grammars = run.shared_random(measure).shape[1]
        text = (
            f"Random grammars are {'shorter' if measure == LENGTH else 'easier'} when they put "
            f"{listed(claims)} (shuffling test, corrected p < {SIGNIFICANT})."
            if claims
            else f"With {grammars} random grammars, no pair stands out from chance in a shuffling "
            "test. A larger --random may show some."
        )
        rows = [
            [
                f"{row.relation}, {row.other}",
                f"{row.difference:+.2f}",
                p_text(row.p_corrected),
                f"{row.languages_together} of {len(run.usual_sides[[row.relation, row.other]].dropna())}",
            ]
            for row in strongest.head(_MOST_PAIRS).itertuples()
        ]
        caption = (
            "The strongest pairs. The difference is the mean z-score of the grammars that put both on one side of the "
            f"head, minus that of the others, so below 0 one side is better. p is corrected over all {len(strongest)} "
            f"pairs of the relations that have at least {COMMON_SHARE:.0%} of the dependents."
        )
        table = TextTable(
            ["relations", "difference", "p", "on one side in the treebanks"], rows, caption
        )
        figure = partial(figures.sides, pairs, list(run.usual_sides.columns))
        yield Section(
            f"Which relations stand together: {measure_name(measure)}",
            text,
            [table],
            {f"sides_{measure}": figure},
        )


def _treebanks(run: LanguagesRun) -> Section:
    runs = run.perplexities
    fitted = runs[runs["grammar"] == FITTED].drop_duplicates(["language", "fold"])
    totals = (
        fitted.reindex(columns=["language", "words", "unknown_words"]).groupby("language").sum()
    )
    unknown, as_attested = (
        totals["unknown_words"] / totals["words"],
        fitted.groupby("language")["as_attested"].mean(),
    )
    rows = [
        [
            name,
            f"{facts['sentences']:,}",
            f"{facts['words']:,}",
            str(runs.loc[runs["language"] == name, "fold"].nunique()),
            *(number(shares.get(name, np.nan), ".0%") for shares in (unknown, as_attested)),
            number(facts.get("crossing", np.nan), ".1%"),
            facts.get("licence", "not known"),
        ]
        for name, facts in run.languages.items()
    ]
    caption = (
        "Words are in lower case and without punctuation. Unknown are the test words that the "
        "tokenizer cannot spell. Word for word are the test sentences that the fitted grammar "
        "leaves as they were written. Crossing are the sentences whose arcs cross, which neither "
        "attested nor any grammar leaves as they were."
    )
    forms = run.description["settings"].get("forms", "word")
    if forms != "word":
        caption = f"Each word is replaced by its {forms}. {caption}"
    header = ["language", "sentences", "words", "folds", "unknown", "word for word", "crossing"]
    header.append("licence")
    tables = [TextTable(header, rows, caption)]
    if notes := [[name, text] for name, facts in run.languages.items() for text in facts["notes"]]:
        tables.append(TextTable(["language", "note"], notes))
    return Section("The treebanks", tables=tables)


def _warnings(run: LanguagesRun) -> list[str]:
    warnings = []
    if len(failed := run.perplexities[run.is_left_out]):
        names = some(
            f"{row.model} on {row.language}, {row.grammar}, fold {row.fold}"
            for row in failed.itertuples()
        )
        warnings.append(f"{counted(len(failed), 'run')} left out as diverged: {names}.")
    for model in run.models:
        tested = set(run.ranks.loc[run.ranks["measure"] == model, "language"])
        if untested := [name for name in run.languages if name not in tested]:
            warnings.append(
                f"{model} has no test for {some(untested)}, which it has not learned under enough grammars."
            )
    if len(run.ranks) and 1 / (1 + (fewest := run.ranks["rivals"].min())) >= SIGNIFICANT:
        warnings.append(
            f"With {counted(fewest, 'random grammar')}, no p can be below {SIGNIFICANT}; that takes 20."
        )
    return warnings
