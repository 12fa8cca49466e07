"""The report of the word-order study."""

import json
from collections.abc import Iterator
from importlib import resources

import pandas as pd

from hf_synlm.grammar.switches import PAPER_SWITCHES
from hf_synlm.models.recipe import Recipe
from hf_synlm.report.page import Page, Section
from hf_synlm.report.tables import TextTable, model_grid, number
from hf_synlm.studies.wordorder import figures
from hf_synlm.studies.wordorder.results import WordOrderRun
from hf_synlm.typology.tables import score_table, significance_table

_FEW_SENTENCES, _FEW_TEST_SENTENCES = 5_000, 200
_NOTABLE_SEARCH_ERROR = 1


def wordorder_page(run: WordOrderRun) -> Page:
    means = mean_table(run.perplexities)
    sections = [
        Section(
            "Perplexities",
            "Perplexity is in the paper's unit for each model; bits per word is one unit for all.",
            [means],
        )
    ]
    main = means
    if "scores" in run.frames:
        main = score_table(run.assessment, run.frames["scores"])
        sections = [_scores(run, main), *_explanations(run), *sections]
    sections += _generalisation(run)
    return Page(
        "Word-order study", [*_too_small(run), *run.notes, *_search_errors(run)], {"": main}, sections, run.description
    )


def mean_table(perplexities: pd.DataFrame) -> TextTable:
    means = perplexities.drop(columns=["fold", "order", "comp"]).groupby("model", sort=False).mean(skipna=False)
    means.insert(0, "runs", perplexities.groupby("model").size())
    return TextTable.of(means.rename(columns=lambda name: name.replace("_", " ")), ".5g", "Means over all runs.")


def _too_small(run: WordOrderRun) -> Iterator[str]:
    runs, sentences = run.perplexities, run.description["settings"]["sentences"]
    epochs = min((own["epochs"] for own in run.description["model_settings"].values() if "epochs" in own), default=None)
    causes = []
    if sentences < _FEW_SENTENCES:
        causes.append(f"{sentences:,} sentences a fold (the paper has 20,000)")
    if epochs and epochs < Recipe().epochs:
        causes.append(f"{epochs} of the paper's {Recipe().epochs} epochs")
    if "test_sentences" in runs and runs["test_sentences"].min() < _FEW_TEST_SENTENCES:
        causes.append(f"as few as {runs['test_sentences'].min():.0f} test sentences for some models")
    if causes:
        yield f"This run is too small to conclude from: it has {', '.join(causes)}."


def _search_errors(run: WordOrderRun) -> Iterator[str]:
    if "search_error" not in run.perplexities:
        return
    for model, own in run.perplexities.dropna(subset="search_error").groupby("model", sort=False):
        by_order = own.groupby("order")["search_error"].mean()
        if by_order.max() >= _NOTABLE_SEARCH_ERROR:
            yield (
                f"{model} has search error: the beam holds less than the gold tree in {by_order.min():.1f}% "
                f"({by_order.idxmin()}) to {by_order.max():.1f}% ({by_order.idxmax()}) of sentences. "
                f"Its perplexities are upper bounds; compare {model}-joint, or widen the beam."
            )


def _scores(run: WordOrderRun, table: TextTable) -> Section:
    text = (
        "Higher means that the orders a model finds easy are the common ones (global, "
        "local, mrr), the harmonic ones, or the left-branching ones."
    )
    published = json.loads(
        (resources.files("hf_synlm.studies.wordorder") / "published.json").read_text(encoding="utf-8")
    )
    if run.orders.switches == PAPER_SWITCHES:
        for row, model in enumerate(run.assessment.models):
            for metric, (mean, std) in zip(published["metrics"], published["models"].get(model, ()), strict=False):
                if metric in table.header:
                    table.asides[row, 0], table.asides[row, table.header.index(metric)] = "published", f"{mean} ± {std}"
    if table.asides:
        text += (
            " Published figures are from Kuribayashi et al. (2024), Table 2: "
            "their lexicon and recipe, with one vote a language."
        )
    return Section("Scores", text, [table])


def _explanations(run: WordOrderRun) -> Iterator[Section]:
    assessment, frames = run.assessment, run.frames
    yield Section(
        "Significance",
        "One-sided p-values from relabelling the switches, one map for all folds.",
        [significance_table(frames["scores"])],
    )
    frequency = None if assessment.tally is None else assessment.tally.frequency
    switches = ", ".join(switch.name for switch in run.orders.named)
    if frequency is not None:
        text = f"An order's name gives the switches {switches}. The source is {run.votes.credit}."
        yield Section(
            "How common each order is", text, figures={"frequencies": figures.frequencies(assessment, frequency)}
        )
    yield Section(
        "Models by orders", "Means over folds and comps.", figures={"heat_map": figures.orders_by_models(assessment)}
    )
    if frequency is not None:
        text = "A point is an order. A line that falls means that common orders are easier."
        yield Section(
            "Perplexity against frequency",
            text,
            figures={"against_frequency": figures.against_frequency(assessment, frequency)},
        )
    text = (
        "Numbers are the change in perplexity, in percent, when a switch "
        "leaves its first value, averaged over the other "
        "switches. An interaction is how much one switch changes another's "
        "effect: where it is negative, agreeing is easier."
    )
    yield Section("Switch effects", text, figures={"effects": figures.effects(frames["effects"])})
    metric = frames["links"]["metric"].iloc[0]
    links = model_grid(frames["links"][frames["links"]["metric"] == metric], "link", "mean")
    text = f"The {metric} score of the log of perplexity, and of its powers. links.csv has the other scores."
    yield Section("Linking functions", text, [TextTable.of(links, ".1f")])
    if "distance_scores" in frames:
        raw = frames["scores"].set_index(["model", "metric"])["mean"]
        grid = model_grid(frames["distance_scores"], "metric", "mean")
        table = TextTable.of(grid, ".1f", "Under each is the score of the raw perplexity.")
        for row, model in enumerate(grid.index):
            for column, name in enumerate(grid.columns, 1):
                table.asides[row, column] = number(raw.get((model, name), float("nan")), ".1f")
        text = (
            "Scores of bits per word less the true grammar's, which takes "
            "out what the orders' ambiguity alone explains."
        )
        yield Section("Distance from the oracle", text, [table])


def _generalisation(run: WordOrderRun) -> Iterator[Section]:
    frames = run.frames
    if longest := run.description["settings"]["max_train_length"]:
        yield Section(
            "Length generalisation",
            f"Models were trained on sentences of at most {longest} words. Every figure here is of longer ones.",
        )
    if "curves" in frames:
        means = frames["curves"].groupby(["model", "stage"], sort=False)["perplexity"].mean(skipna=False).reset_index()
        grid = (
            model_grid(means, "stage", "perplexity")
            .sort_index(axis=1)
            .rename(columns=lambda stage: f"{100 * stage:g}%")
        )
        drawn = {"curves": figures.curves(frames["curve_scores"])} if "curve_scores" in frames else {}
        text = (
            "Neural models are scored after a share of their updates; "
            "count models are fitted to a share of their corpus."
        )
        yield Section("Learning curves", text, [TextTable.of(grid, ".4g", "Mean perplexity.")], drawn)
    if "pairs" in frames:
        totals = (
            frames["pairs"]
            .groupby(["model", "condition"], sort=False)[["correct", "pairs"]]
            .sum(skipna=False)
            .reset_index()
        )
        grid = model_grid(totals.assign(accuracy=100 * totals["correct"] / totals["pairs"]), "condition", "accuracy")
        text = "How often, in percent, the string in the language costs less than the one outside it. Chance is 50."
        tables = [
            TextTable.of(part.rename(columns=lambda name: name.partition(" ")[2]), ".1f", caption)
            for part, caption in (
                (
                    grid.filter(regex="^agreement").sort_index(axis=1),
                    "Subject-verb agreement, by the number of words between them.",
                ),
                (grid.filter(regex="^switch"), "One switch's order flipped."),
            )
            if part.size
        ]
        yield Section("Minimal pairs", text, tables)
