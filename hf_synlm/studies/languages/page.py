"""The report of the study of many languages."""

import gc
from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from hf_synlm.data.sources.orderings import FITTED
from hf_synlm.intervals import SIGNIFICANT, p_text
from hf_synlm.io.errors import listed, some
from hf_synlm.reporting.page import Page, Section
from hf_synlm.reporting.tables import TextTable, number
from hf_synlm.studies.languages import figures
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
        "The fitted grammar stands for the real language. The attested order is shown but not tested: it is free, "
        "and every grammar's is fixed. Bits cannot be compared between languages, whose texts and words differ."
    )
    sections = [
        Section("The real grammar against the random ones", text, list(overall.values())),
        *_length_sections(run),
        *(Section(title, tables=[table]) for title, table in by_measure.items()),
        *_agreement(run),
        *_sides(run),
        _treebanks(run),
    ]
    title = "Real languages and their possible orders"
    return Page(
        title, _warnings(run), overall | by_measure, sections, run.description, _findings(run)
    )


def _title(measure: str) -> str:
    return "Dependency length a word" if measure == LENGTH else f"{measure}: bits a word"


def _name(measure: str) -> str:
    return "dependency length" if measure == LENGTH else measure


def _findings(run: LanguagesRun) -> list[str]:
    findings = []
    for row in run.overall.itertuples():
        rivals = run.ranks.loc[run.ranks["measure"] == row.measure, "rivals"]
        is_even = rivals.nunique() == 1
        claim = (
            "has shorter dependencies" if row.measure == LENGTH else f"is easier for {row.measure}"
        )
        finding = (
            f"In {row.wins} of {counted(row.languages, 'language')}, the real grammar {claim} than "
            + (f"all {rivals.max()} random ones" if is_even else "all its random ones")
            + (
                f" (p = {1 / (1 + rivals.max()):.2g} in each such language)."
                if is_even and row.wins
                else "."
            )
        )
        if row.languages > 1:
            finding += (
                f" By its mean rank over all languages it beats {row.beaten} of {row.rivals}, p = {row.p_value:.2g}"
                + (f", the least that {row.rivals} allow." if row.beaten == row.rivals else ".")
            )
        findings.append(finding)
    return findings


def _overall_table(run: LanguagesRun) -> TextTable:
    header = ["measure", "languages where fitted is best", "by mean rank it beats", "p"]
    rows = [
        [
            _name(row.measure),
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
    table.header += ["fitted beats", "p"]
    for language, row in zip(shown.index, table.rows, strict=True):
        if language in ranks.index:
            beaten, rivals, p_value = ranks.loc[language, ["beaten", "rivals", "p_value"]]
            row += [f"{beaten:.0f} of {rivals:.0f}", p_text(p_value)]
        else:
            row += ["–", "–"]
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
        [_name(row.measure), number(row.agreement, ".2f"), p_text(row.agreement_p_value)]
        for row in tested.itertuples()
    ]
    caption = "The mean of Spearman's correlations between languages over the random grammars, with Friedman's test."
    drawings = {
        f"agreement_{measure}": partial(figures.agreement, run.z_scores(measure), _name(measure))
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
            f"The {'short' if measure == LENGTH else 'easy'} random grammars put {listed(claims)}."
            if claims
            else f"With {grammars} random grammars, no pair stands out from chance. A larger --random may show some."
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
            f"Which relations stand together: {_name(measure)}",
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
            facts.get("licence", "not known"),
        ]
        for name, facts in run.languages.items()
    ]
    caption = (
        "Words are in lower case and without punctuation. Unknown are the test words that the tokenizer cannot spell, "
        "and word for word the test sentences that the fitted grammar leaves as attested."
    )
    header = ["language", "sentences", "words", "folds", "unknown", "word for word", "licence"]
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
