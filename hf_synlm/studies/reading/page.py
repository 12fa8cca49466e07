"""The report of a reading run, and the tables that the command prints.

A predictor is a model's measure or a column of the user's. Its gain is the held-out log-likelihood
that it adds to the baseline regression. An `Analysis` has the results for one response. Its table
`gains` has a row for each predictor, the best first, with the gain in `delta_loglik` and its
interval in `low` and `high`. Its `unit` is what one observation is: a word, or one reader's row.

A block is a run of neighbouring words. These are not independent, so they are held out together,
and count as one cluster in an interval. The stimuli are a second table, whose times are predicted.
"""

from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

from hf_synlm.intervals import SIGNIFICANT, p_text
from hf_synlm.io.errors import listed, some
from hf_synlm.reporting.page import Page, Section
from hf_synlm.reporting.tables import TextTable, number
from hf_synlm.studies.reading.results import Analysis, ReadingRun
from hf_synlm.studies.reading.words import BLOCK_WORDS, FOLDS, Trials

_MOST_PAIRS = 28  # those of eight predictors; comparisons.csv has all
_MOST_TERMS_NAMED = 8


def reading_page(run: ReadingRun) -> Page:
    """Return a run's report. Its main tables are the gains, and what became of every row."""
    tables = {}
    for analysis in run.analyses:
        tables[analysis.title] = _gain_table(analysis)
        tables[f"Rows of {analysis.title}"] = _row_table(analysis)
    if run.stimuli is not None:
        tables["Predicted times"] = _stimulus_table(run, run.stimuli)
    findings = [_finding(analysis) for analysis in run.analyses]
    sections = list(_sections(run))
    return Page("Reading-time study", run.warnings, tables, sections, run.description, findings)


def _finding(analysis: Analysis) -> str:
    """Name the best predictor, and say how far that can be trusted."""
    best = analysis.gains.iloc[0]
    interval = f"95% interval {best.low:z.4f} to {best.high:z.4f}"
    gain = f"{best.delta_loglik:z.4f} nats per {analysis.unit}, {interval}"
    text = f"{best.model} predicts {analysis.title} best ({gain})"
    if len(analysis.gains) == 1:
        text = f"{best.model} gains {gain}, on {analysis.title}"
    if not best.p_corrected < SIGNIFICANT:  # a p-value of NaN is not significant either
        return f"{text}, but is not reliably better than the baseline."
    # In each pair `a` is the better, so these are all the best predictor's pairs.
    rivals = analysis.pairs[analysis.pairs["a"] == best.model]
    beaten = rivals.loc[rivals["p_corrected"] < SIGNIFICANT, "b"].tolist()
    if len(beaten) == len(rivals):
        return f"{text}, and is reliably better than {'every other' if beaten else 'the baseline'}."
    if not beaten:
        return f"{text}. It is reliably better than the baseline, but not than any other predictor."
    others = f"the other {len(rivals) - len(beaten)}"
    return f"{text}. It is reliably better than {some(beaten, 4)}, but not than {others}."


def _gain_table(analysis: Analysis) -> TextTable:
    gains = analysis.gains
    pairs = analysis.pairs
    against_best = pairs[pairs["a"] == gains["model"][0]].set_index("b")["p_corrected"]
    columns = {
        "model": list(gains["model"]),
        "gain": [number(gain, ".4f") for gain in gains["delta_loglik"]],
        "95% interval": [_interval(row, ".4f") for row in gains.itertuples()],
        "p": [p_text(p_value) for p_value in gains["p_corrected"]],
        "p against best": [
            p_text(against_best[name]) if name in against_best else "" for name in gains["model"]
        ],
        "slope": [number(slope, ".3g") for slope in gains["slope"]],
        # This gain is a sum over all observations, from a fit that holds nothing out.
        "in sample": [number(gain, ".1f") for gain in gains["in_sample"]],
        "perplexity": [number(perplexity, ",.1f") for perplexity in gains["perplexity"]],
    }
    # A column without any number is left out. A dash is how NaN is printed.
    shown = {name: cells for name, cells in columns.items() if set(cells) - {"", "–"}}
    unit = analysis.unit
    count = f"{gains['rows'][0]:,} {unit}s"
    caption = f"Gain: held-out log-likelihood over the baseline, in nats per {unit}, on {count}.\n"
    if len(gains) == 1:
        caption += "p is one-sided."
    else:
        caption += "p is one-sided, and p against best two-sided. Holm's method corrects both."
    return TextTable(list(shown), [list(row) for row in zip(*shown.values(), strict=True)], caption)


def _row_table(analysis: Analysis) -> TextTable:
    """Account for every row of the user's table."""
    regression = analysis.regression
    used = int(regression.selection.is_used.sum())
    counts = {"in the table": len(regression.trials.rows)}
    for reason, count in regression.selection.left_out.items():
        counts[f"left out: {reason}"] = count
    counts["used"] = used
    rows = [[name, f"{count:,}"] for name, count in counts.items()]
    words = f"{len(regression.words):,} words"
    blocks = f"{regression.clusters.max() + 1:,} blocks"
    if regression.trials.has_single_rows:
        caption = f"Each used row is fitted by itself. They are of {words}, in {blocks}."
    elif used > len(regression.words):
        caption = f"The used rows are averaged into {words}, in {blocks}."
    else:
        caption = f"The used rows are {words}, in {blocks}."
    return TextTable(["", "rows"], rows, caption)


def _stimulus_table(run: ReadingRun, stimuli: Trials) -> TextTable:
    """Describe the stimuli. It quotes critical words, so that a `--critical` off by one shows."""
    words = stimuli.words
    text_count = words.texts[-1] + 1  # each word has its text's number, from 0 and in order
    rows = [["texts", f"{text_count:,}"], ["words", f"{len(words):,}"]]
    caption = "predicted.csv has the time that each predictor's fit gives for each word."
    caption += "\nThose times take the fit as known; fits.csv has the interval of its slope."
    # With `--critical`, this names the column of each row's distance from its text's critical word.
    distance = run.description["stimuli"].get("distance")
    if distance:
        is_critical = stimuli.rows[distance].to_numpy() == 0
        forms = dict.fromkeys(words.forms[word] for word in stimuli.word_of_row[is_critical])
        caption += f"\nThe critical words, where {distance} is 0, are {some(map(repr, forms), 4)}."
    return TextTable(["stimuli", "count"], rows, caption)


def _pair_table(analysis: Analysis) -> TextTable:
    pairs = analysis.pairs
    correction = f"corrected over all {len(pairs):,} pairs by Holm's method"
    caption = f"{analysis.title}. p is two-sided, and {correction}."
    if len(pairs) > _MOST_PAIRS:
        pairs = pairs[pairs["a"] == pairs["a"][0]]
        caption += " Only the best predictor's are shown, and comparisons.csv has all."
    rows = []
    for pair in pairs.itertuples():
        numbers = [number(pair.difference, ".4f"), _interval(pair, ".4f"), p_text(pair.p_corrected)]
        rows.append([f"{pair.a} minus {pair.b}", *numbers])
    return TextTable(["pair", "difference", "95% interval", "p"], rows, caption)


def _coefficient_table(analysis: Analysis) -> TextTable:
    """Give each predictor's coefficient at each lag, and their sum."""
    lags = analysis.regression.spillover + 1
    fits = {predictor.name: fit for predictor, fit in analysis.fits.items()}
    rows = []
    for name in analysis.gains["model"]:
        estimates = [*fits[name].lags, fits[name].slope]
        cells = [f"{number(each.mean, '.3g')} {_interval(each, '.3g')}" for each in estimates]
        rows.append([name, *cells])
    header = ["model", "the word", *(f"lag {lag}" for lag in range(1, lags)), "sum"]
    return TextTable(header, rows, f"{analysis.title}, with 95% intervals.")


def _sections(run: ReadingRun) -> Iterator[Section]:
    analyses = run.analyses
    gains = analyses[0].gains
    tables = [_titled(_gain_table(analysis), analysis) for analysis in analyses]
    yield Section("Gains", _method(run), tables, {"gains": _figure("gains", analyses)})
    if len(gains) > 1:
        text = "Each pair is compared by the differences of its gains on the same words."
        yield Section("Comparisons", text, [_pair_table(analysis) for analysis in analyses])
    text = (
        "A coefficient says how much the response grows with one unit of the predictor, such as "
        "one bit, at the word itself or at a word before. They are from one fit to all words, with "
        "blocks as clusters. coefficients.csv has those of the baseline too."
    )
    yield Section("Coefficients", text, [_coefficient_table(analysis) for analysis in analyses])
    if gains["perplexity"].notna().any():
        text = (
            "Perplexity is over the words that were fitted. A model that does not know many of "
            "them gets too low a perplexity, since it has only to predict that a word is unknown. "
            "A model of subwords that was trained on little text gets a very high one, since it "
            "spells new words in pieces that it has hardly seen."
        )
        figures = {"perplexity": _figure("perplexity", analyses)}
        yield Section("Gain against perplexity", text, [], figures)
    if gains["context_words"].nunique() > 1:
        text = (
            "Each model sees only so many words before the one that it predicts. Bars are 95% "
            "intervals."
        )
        yield Section("Gain against context", text, [], {"context": _figure("context", analyses)})
    text = (
        "Words are in up to ten groups of equal size, by the best model's surprisal or the best "
        "column. The adjusted means are without the fitted effects of the baseline and of the "
        "words before. Bars are 95% intervals."
    )
    figures = {"surprisal": _figure("surprisal", analyses)}
    yield Section("Response against surprisal", text, [], figures)
    text = "Each row of the table is counted under the first reason that holds for it."
    yield Section("Rows", text, [_titled(_row_table(analysis), analysis) for analysis in analyses])
    if run.stimuli is not None:
        yield Section("Predicted times", "", [_stimulus_table(run, run.stimuli)])
    if run.commits:
        table = TextTable(["model", "commit"], [list(pair) for pair in run.commits.items()])
        yield Section("Models", "These models came from the Hub.", [table])


def _method(run: ReadingRun) -> str:
    own_terms = [term.name for term in run.trials.terms[:_MOST_TERMS_NAMED]]
    if len(run.trials.terms) > _MOST_TERMS_NAMED:
        own_terms.append(f"{len(run.trials.terms) - _MOST_TERMS_NAMED} more")
    terms = ["the word's place in its text", "its length", "its log frequency", *own_terms]
    return (
        f"The baseline is a linear regression on {listed(terms)}. Length, frequency and each "
        f"predictor also count for up to {max(run.spillovers)} words before. Items are cut into "
        f"blocks of {BLOCK_WORDS} words, which are dealt into {FOLDS} folds, and each word is "
        "predicted from the other folds. Intervals treat blocks as clusters. The slope sums a "
        "predictor's coefficients over its lags, in the response's units."
    )


def _titled(table: TextTable, analysis: Analysis) -> TextTable:
    return TextTable(table.header, table.rows, f"{analysis.title}. {table.caption}")


def _figure(name: str, analyses: list[Analysis]) -> Callable[[], Any]:
    """Return a deferred call of `name` in `figures.py`, since Matplotlib is slow to import."""
    return lambda: getattr(import_module(f"{__package__}.figures"), name)(analyses)


def _interval(estimate: Any, spec: str) -> str:
    return f"[{number(estimate.low, spec)}, {number(estimate.high, spec)}]"
