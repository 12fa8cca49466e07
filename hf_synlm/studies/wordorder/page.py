"""The report of the word-order study. Figures are drawn only when they are asked for."""

from collections.abc import Iterator
from urllib.parse import quote

import pandas as pd

from hf_synlm.models.registry import MARGINAL
from hf_synlm.reporting.page import Page, Section
from hf_synlm.reporting.tables import TextTable, model_grid, number
from hf_synlm.studies.comparison.learning import with_learning
from hf_synlm.studies.comparison.stages import what_a_stage_is
from hf_synlm.studies.wordorder.by_order import (
    against_ambiguity,
    lazy_figure,
    order_curves,
    order_measures,
    order_table,
)
from hf_synlm.studies.wordorder.pairs import pairs_section
from hf_synlm.studies.wordorder.published import published_section
from hf_synlm.studies.wordorder.results import WordOrderRun
from hf_synlm.studies.wordorder.summary import findings, warnings
from hf_synlm.typology.perplexities import (
    RUN_COLUMNS,
    by_replicate,
    corpus_name,
    cost_name,
)
from hf_synlm.typology.tables import family_table, score_table, spread_table

_LONGEST_IN_A_FILE_NAME = 200


def wordorder_page(run: WordOrderRun) -> Page:
    frames, tables, sections = run.frames, {}, []
    means = mean_table(
        run.without_diverged(
            run.replicates if len(run.replicates) else by_replicate(run.perplexities)
        )
    )
    if "scores" in frames:
        tables[""] = score_table(run.assessment, frames["scores"])
        sections.append(_scores(run, tables[""]))
        if "paper_scores" in frames:
            sections.append(published_section(frames["paper_scores"]))
        sections += [*_pictures(run), *_robustness(run), *_other_scales(run)]
    elif means.rows:
        tables[""] = means
    if "spread" in frames:
        tables["Spread"] = spread_table(frames["spread"])
    if "measure_scores" in frames:
        scores = frames["measure_scores"].rename(columns={"measure": "model"})
        tables["Measures"] = score_table(run.measure_assessment, scores, "measure")
    if by_order := order_table(run):
        tables["By order"] = by_order
        sections.append(
            Section("Each order", "Means over folds and comps.", [by_order, *order_measures(run)])
        )
    if means.rows:
        text = (
            "Bits count the end of the sentence, and are one unit for all models. Perplexity is in "
            "the paper's unit, which differs between models."
        )
        sections.append(Section("Costs", text, [means]))
    sections += [
        *_sums_over_trees(run),
        *_references(run),
        *against_ambiguity(run),
        *_measures(run, tables),
        *_generalisation(run),
        *_source(run),
    ]
    page = Page("Word-order study", warnings(run), tables, sections, run.description, findings(run))
    learnings = [stored.learning for stored in run.stored.values()]
    return with_learning(page, run.perplexities, learnings)


def _mean(values: pd.Series) -> float:
    """A diverged run that is kept must show. Before pandas 3, a group's own `mean` always skips NaN."""
    return float(values.mean(skipna=False))


def mean_table(runs: pd.DataFrame) -> TextTable:
    numbers = runs.drop(columns=["fold", "order", "comp", "learnt"], errors="ignore")
    means = numbers.groupby("model", sort=False).agg(_mean)
    means.insert(0, "runs", runs.groupby("model").size())
    table = TextTable.of(
        means.rename(columns=lambda name: name.replace("_", " ")), ".5g", "Means over runs."
    )
    if "parameters" in means:
        for row, count in zip(table.rows, means["parameters"], strict=True):
            row[table.header.index("parameters")] = number(count, ",.0f")
    return table


def _scores(run: WordOrderRun, table: TextTable) -> Section:
    text = (
        "A higher score means that the orders which a model finds easy are the common ones "
        "(global, local, mrr), the harmonic ones, or the left-branching ones. Even random "
        "preferences often score far from 0. So p says how often a score is as high when the "
        "switches are relabelled, which keeps the shape of a model's preferences and points them "
        "at other orders. A large p does not show that a model has no preferences."
    )
    if run.is_pooled:
        text += f" Each fold of each of the {len(run.stored)} runs is one replicate."
    return Section(
        "Scores",
        text,
        [table],
        {"scores": lazy_figure("scores", run.assessment, run.frames["scores"])},
    )


def _robustness(run: WordOrderRun) -> Iterator[Section]:
    if run.frames["scores"]["ci_low"].notna().any():
        text = (
            "Would a score be the same with another sample of the world's language families? These ranges answer "
            "that alone. They do not test a score against chance: an arbitrary model's range often leaves out 0 too."
        )
        yield Section("With other language families", text, [family_table(run.frames["scores"])])
    if "spread" in run.frames:
        text = "From the pairs of replicates that differ in one source. Sources that never change alone stand together."
        yield Section("Where the spread comes from", text, [spread_table(run.frames["spread"])])


def _pictures(run: WordOrderRun) -> Iterator[Section]:
    assessment, models = run.assessment, list(run.assessment.profiles)
    cost = cost_name(assessment.column)
    frequency = None if assessment.tally is None else assessment.tally.frequency
    if frequency is not None:
        switches = ", ".join(switch.name for switch in run.orders.named)
        text = f"An order's name gives the switches {switches}. The source is {run.votes.credit}."
        yield Section(
            "How common each order is",
            text,
            [],
            {"frequencies": lazy_figure("frequencies", assessment, frequency)},
        )
    yield Section(
        "Models by orders",
        "Means over folds and comps.",
        [],
        {"heat_map": lazy_figure("orders_by_models", assessment)},
    )
    if frequency is not None:
        text = (
            "A point is an order. A line that falls means that common orders are easier. An order is attested if a "
            "language matches it in every switch, and the best attested are labelled."
        )
        drawn = {
            "against_frequency": lazy_figure("against_frequency", assessment, frequency, models)
        }
        single = {
            f"against_frequency_{model}": lazy_figure(
                "against_frequency", assessment, frequency, [model]
            )
            for model in models
            if len(quote(model, safe="")) <= _LONGEST_IN_A_FILE_NAME
        }
        yield Section(
            f"{cost.capitalize()} against frequency",
            text,
            [],
            {**drawn, **single},
            files_only=single,
        )
    text = (
        f"Each number is the change in {cost}, in percent, when a switch leaves its first value, "
        "averaged over the other switches. An interaction is how much the second change adds to "
        "the effect of the first. For two switches of L and R, a negative one means that agreeing "
        "is easier. The command synlm contrast gives any effect with its confidence interval."
    )
    yield Section(
        "Switch effects", text, [], {"effects": lazy_figure("effects", run.frames["effects"], cost)}
    )


def _other_scales(run: WordOrderRun) -> Iterator[Section]:
    frames, cost = run.frames, cost_name(run.assessment.column)
    metric = frames["links"]["metric"].iloc[0]
    links = model_grid(frames["links"][frames["links"]["metric"] == metric], "link", "mean")
    text = f"The {metric} score of the log of {cost}, and of its powers. links.csv has the other scores."
    yield Section("Linking functions", text, [TextTable.of(links, ".1f")])
    if "distance_scores" in frames:
        raw = frames["scores"].set_index(["model", "metric"])["mean"].to_dict()
        grid = model_grid(frames["distance_scores"], "metric", "mean")
        table = TextTable.of(grid, ".1f", f"Under each is the score of the raw {cost}.")
        for row, model in enumerate(grid.index):
            for column, name in enumerate(grid.columns, 1):
                table.asides[row, column] = number(raw.get((model, name), float("nan")), ".1f")
        unit = cost_name(run.bits_column)
        text = f"Scores of {unit} minus the true grammar's, which takes out what ambiguity alone explains."
        yield Section("Distance from the oracle", text, [table])


def _sums_over_trees(run: WordOrderRun) -> Iterator[Section]:
    runs, rows = run.without_diverged(run.replicates), {}
    for model in (
        runs.dropna(subset="search_error")["model"].unique() if "search_error" in runs else ()
    ):
        pair = runs[runs["model"].isin([model, model + MARGINAL])]
        bits = pair.pivot(
            index=["fold", "order", "comp"], columns="model", values=run.bits_column
        ).dropna()
        if model + MARGINAL in bits and len(bits):
            gaps = (bits[model] - bits[model + MARGINAL]).groupby("order").mean()
            is_partial = (
                "test_sentences" in pair
                and pair.groupby("model")["test_sentences"].min().nunique(False) > 1
            )
            rows[model + " †" * is_partial] = [
                bits[model].mean(),
                bits[model + MARGINAL].mean(),
                gaps.min(),
                gaps.max(),
            ]
    if rows:
        text = (
            f"A model's result sums the trees that its search holds, and its {MARGINAL} result the true grammar's "
            "parses. Both are upper bounds on its cost. A gap above 0 is what a search without guides has lost, and "
            "one below 0 what it found outside the grammar."
        )
        columns = ["beam", "marginal", "least gap", "greatest gap"]
        frame = pd.DataFrame(rows.values(), pd.Index(rows, name="model"), columns)
        unit = cost_name(run.bits_column).capitalize()
        caption = (
            f"{unit}, on the corpora that both have. A gap is beam minus marginal, in one order."
        )
        if any(name.endswith("†") for name in rows):
            caption += (
                " † The two are of different numbers of test sentences, which shifts the gaps."
            )
        yield Section(
            "Beam search against the sum over parses", text, [TextTable.of(frame, ".3f", caption)]
        )


def _references(run: WordOrderRun) -> Iterator[Section]:
    """A real order has one Comp, so it stands beside single corpora, and not beside means over Comp."""
    runs = run.without_diverged(by_replicate(run.perplexities))
    is_order = runs["order"].isin(run.orders.names)
    for name, reference in runs[~is_order].groupby("order"):
        rows = []
        for model, attested in reference.groupby("model", sort=False):
            others = runs[is_order & (runs["model"] == model) & runs["fold"].isin(attested["fold"])]
            by_corpus = others.pivot(
                index=["order", "comp"], columns="fold", values=run.bits_column
            )
            bits = by_corpus.reindex(columns=attested["fold"]).dropna().mean(axis=1).sort_values()
            cells = [f"{value:.3f} ({corpus_name(*corpus)})" for corpus, value in bits.items()] or [
                "–"
            ]
            rows.append(
                [str(model), number(_mean(attested[run.bits_column]), ".3f"), cells[0], cells[-1]]
            )
        text = f"The order {name} is a reference, and is not scored: no fixed order is quite the real one."
        header = ["model", str(name), "easiest corpus", "hardest corpus"]
        unit = cost_name(run.bits_column).capitalize()
        caption = f"{unit}, on the same folds. A corpus is one order with one comp."
        yield Section(f"The {name} order", text, [TextTable(header, rows, caption)])


def _measures(run: WordOrderRun, main: dict[str, TextTable]) -> Iterator[Section]:
    if "measures" not in run.frames:
        return
    text = "Each measure is scored as a model's cost is: higher means that it is low in the common orders."
    notes = [
        f"{name} has no scores: {fault}." for name, fault in run.measure_assessment.faults.items()
    ]
    if "Measures" in main:
        yield Section("Measures of the corpora", " ".join([text, *notes]), [main["Measures"]])
    else:
        means = run.measures.groupby("measure", sort=False)["value"].agg(["mean", "min", "max"])
        yield Section(
            "Measures of the corpora",
            " ".join(notes),
            [TextTable.of(means, ".4g", "Over all corpora.")],
        )
    if "partial_scores" in run.frames:
        both = pd.concat(
            [run.frames["scores"].assign(measure="nothing"), run.frames["partial_scores"]]
        )
        tables = [
            TextTable.of(
                model_grid(both[both["metric"] == metric], "measure", "mean"),
                ".1f",
                f"The {metric} score.",
            )
            for metric in both["metric"].unique()[:2]
        ]
        text = (
            "Partial correlations: each model's score once what is linear in a measure is taken "
            "out of both its costs and the frequencies. Where a score falls to 0, the measure is "
            "enough to account for it. These scores are not tested. partial_scores.csv has all."
        )
        yield Section("Scores with a measure partialled out", text, tables)


def _generalisation(run: WordOrderRun) -> Iterator[Section]:
    frames = run.frames
    if longest := run.description["settings"].get("max_train_length"):
        text = f"Models were trained on sentences of at most {longest} words. Every figure here is of longer ones."
        yield Section("Length generalisation", text)
    if "curves" in frames:
        stages = (
            run.without_diverged(stage)
            for _, stage in by_replicate(frames["curves"]).groupby("stage")
        )
        cost = run.assessment.column
        means = (
            pd.concat(stages).groupby(["model", "stage"], sort=False)[cost].agg(_mean).reset_index()
        )
        grid = (
            model_grid(means, "stage", cost)
            .sort_index(axis=1)
            .rename(columns=lambda stage: f"{100 * stage:g}%")
        )
        drawn = (
            {"curves": lazy_figure("curves", frames["curve_scores"])}
            if "curve_scores" in frames
            else {}
        )
        table = TextTable.of(grid, ".4g", f"Mean {cost_name(cost)}.")
        yield Section("Scores during training", _what_a_stage_is(run), [table], {**drawn})
        yield from order_curves(run)
    if "pairs" in frames:
        scored = run.without_diverged(by_replicate(run.perplexities))[RUN_COLUMNS]
        yield pairs_section(run, by_replicate(frames["pairs"]).merge(scored))


def _what_a_stage_is(run: WordOrderRun) -> str:
    return what_a_stage_is(run.model_settings, run.frames["curves"]["model"].unique())


def _source(run: WordOrderRun) -> Iterator[Section]:
    source = run.description.get("source") or {}
    if source.get("kind") == "grammar":
        return
    sizes = " and ".join(
        f"{source[unit]:,} {unit}" for unit in ("sentences", "words") if source.get(unit)
    )
    facts = [
        source.get("name") and f"The text is from {source['name']}.",
        sizes and f"It has {sizes}.",
    ]
    facts.append(source.get("licence") and f"Its licence is {source['licence']}.")
    facts.append(source.get("dropped") and f"Another {source['dropped']:,} sentences were dropped.")
    moved = [[switch, f"{count:,}"] for switch, count in (source.get("moved") or {}).items()]
    if any(facts) or moved:
        table = TextTable(
            ["switch", "dependents"],
            moved,
            "How many each switch moves. One that moves few matters little.",
        )
        yield Section("The corpus", " ".join(filter(None, facts)), [table] * bool(moved))
