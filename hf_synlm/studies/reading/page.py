"""The report of a reading run."""

from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

from hf_synlm.io.errors import listed, some
from hf_synlm.reporting.page import Page, Section
from hf_synlm.reporting.tables import TextTable, number
from hf_synlm.studies.reading.regression import FOLDS, SIGNIFICANT
from hf_synlm.studies.reading.results import Analysis, ReadingRun
from hf_synlm.studies.reading.words import BLOCK_WORDS

_MOST_PAIRS = 28  # those of eight predictors; comparisons.csv has all


def reading_page(run: ReadingRun) -> Page:
    tables = {analysis.title: _gain_table(analysis) for analysis in run.analyses}
    findings = [_finding(analysis) for analysis in run.analyses]
    return Page(
        "Reading-time study",
        run.warnings,
        tables,
        list(_sections(run, tables)),
        run.description,
        findings,
    )


def _finding(analysis: Analysis) -> str:
    """The best predictor, and how far that can be trusted."""
    best = analysis.gains.iloc[0]
    gain = f"{best.delta_loglik:z.4f} nats a word, 95% interval {best.low:z.4f} to {best.high:z.4f}"
    text = f"{best.model} predicts {analysis.title} best ({gain})"
    if len(analysis.gains) == 1:
        text = f"{best.model} gains {gain}, on {analysis.title}"
    if best.delta_loglik <= 0 or best.p_corrected >= SIGNIFICANT:
        return f"{text}, but is not reliably better than the baseline."
    rivals = analysis.pairs[analysis.pairs["a"] == best.model]
    beaten = rivals.loc[rivals["p_corrected"] < SIGNIFICANT, "b"].tolist()
    if len(beaten) == len(rivals):
        return f"{text}, and is reliably better than {'every other' if beaten else 'the baseline'}."
    if not beaten:
        return f"{text}. It is reliably better than the baseline, but not than any other predictor."
    return f"{text}. It is reliably better than {some(beaten, 4)}, but not than the other {len(rivals) - len(beaten)}."


def _gain_table(analysis: Analysis) -> TextTable:
    gains, pairs = analysis.gains, analysis.pairs
    against_best = pairs[pairs["a"] == gains["model"][0]].set_index("b")["p_corrected"]
    header = [
        "model",
        "gain",
        "95% interval",
        "p",
        "p against best",
        "slope",
        "in sample",
        "perplexity",
    ]
    rows = [
        [
            *(row.model, number(row.delta_loglik, ".4f"), _interval(row), _p_text(row.p_corrected)),
            _p_text(against_best[row.model]) if row.model in against_best else "",
            *(
                number(row.slope, ".3g"),
                number(row.in_sample, ".1f"),
                number(row.perplexity, ",.1f"),
            ),
        ]
        for row in gains.itertuples()
    ]
    shown = [
        place for place in range(len(header)) if any(row[place] not in ("", "–") for row in rows)
    ]
    caption = (
        f"Gain: held-out log-likelihood over the baseline, in nats a word, on {gains['words'][0]:,} words. "
        "p is corrected by Holm's method."
    )
    return TextTable(
        [header[place] for place in shown],
        [[row[place] for place in shown] for row in rows],
        caption,
    )


def _pair_table(analysis: Analysis) -> TextTable:
    pairs = analysis.pairs
    caption = f"{analysis.title}. p is corrected over all {len(pairs):,} pairs, by Holm's method."
    if len(pairs) > _MOST_PAIRS:
        pairs = pairs[pairs["a"] == pairs["a"][0]]
        caption += " Only the best predictor's are shown, and comparisons.csv has all."
    rows = [
        [
            f"{row.a} minus {row.b}",
            number(row.difference, ".4f"),
            _interval(row),
            _p_text(row.p_corrected),
        ]
        for row in pairs.itertuples()
    ]
    return TextTable(["pair", "difference", "95% interval", "p"], rows, caption)


def _words_table(analysis: Analysis) -> TextTable:
    regression = analysis.regression
    counts = {"in the table": len(regression.words)}
    counts |= {f"left out, {reason}": count for reason, count in regression.left_out.items()}
    counts["used for every predictor"] = len(regression.times)
    return TextTable(
        ["words", analysis.title], [[name, f"{count:,}"] for name, count in counts.items()]
    )


def _sections(run: ReadingRun, tables: dict[str, TextTable]) -> Iterator[Section]:
    analyses, gains = run.analyses, run.analyses[0].gains
    terms = [
        "the word's place in its text",
        "its length",
        "its log frequency",
        *list(run.words.terms)[:8],
    ]
    text = (
        f"The baseline is a linear regression on {listed(terms)}. Length, frequency and each predictor also count for "
        f"up to {max(run.spillovers)} words before. Texts are cut into blocks of {BLOCK_WORDS} words, which are dealt "
        f"into {FOLDS} folds, and each word is predicted from the other folds. Intervals treat blocks as clusters. "
        "The slope sums a predictor's coefficients over its lags, in the response's units."
    )
    captioned = [
        TextTable(table.header, table.rows, f"{title}. {table.caption}")
        for title, table in tables.items()
    ]
    yield Section("Gains", text, captioned, {"gains": _figure("gains", analyses)})
    if len(gains) > 1:
        text = "Each pair is compared by the differences of its gains, word by word."
        yield Section("Comparisons", text, [_pair_table(analysis) for analysis in analyses])
    if gains["perplexity"].notna().any():
        text = (
            "Perplexity is over the words that were fitted. A model that does not know many of them gets too low a "
            "perplexity, since it has only to predict that a word is unknown."
        )
        yield Section(
            "Gain against perplexity", text, [], {"perplexity": _figure("perplexity", analyses)}
        )
    if gains["context_words"].nunique() > 1:
        text = "Each model sees only so many words before the one that it predicts. Bars are 95% intervals."
        yield Section("Gain against context", text, [], {"context": _figure("context", analyses)})
    text = (
        "Words are in up to ten groups of equal size, by the best model's surprisal or the best column. The adjusted "
        "means are without the fitted effects of the baseline and of the words before. Bars are 95% intervals."
    )
    yield Section(
        "Response against surprisal", text, [], {"surprisal": _figure("surprisal", analyses)}
    )
    text = "Each word is counted under the first reason that holds."
    yield Section("Words", text, [_words_table(analysis) for analysis in analyses])


def _figure(name: str, analyses: list[Analysis]) -> Callable[[], Any]:
    """Matplotlib is slow to import, and tables do not need it."""
    return lambda: getattr(import_module(f"{__package__}.figures"), name)(analyses)


def _interval(row: Any) -> str:
    return f"[{number(row.low, '.4f')}, {number(row.high, '.4f')}]"


def _p_text(p_value: float) -> str:
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"
