"""The report of the study that withholds a construction. `_GAP` says what it measures.

`WITHOUT` and `CONTROL` name a model's two trainings, and `WITHHELD` and `OTHER` its two test sets.
A stage is the share of training that is done. The report reads three tables of a `GeneraliseRun`.

- `costs` has the bits per word of each training on each test set, in each fold.
- `gaps` has a row for each model, word order and stage. `low` and `high` bound the gap's interval.
- `accuracies` has a row for each of those, `test` and `condition`, with each training's accuracy in
  the column of its name. `test` is a test set, or `SUITE` for a user's test suite. `condition` is
  the suite's name, a kind of minimal pair such as "switch", or a part of one such as "switch VP".
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from hf_synlm.data.withholding import CONTROL, OTHER, WITHHELD, WITHOUT
from hf_synlm.intervals import CONFIDENCE, SIGNIFICANT, p_text
from hf_synlm.io.errors import listed, some
from hf_synlm.reporting.page import Page, Section, licence_sentence
from hf_synlm.reporting.tables import TextTable, number
from hf_synlm.studies.comparison.learning import unlearnt_models, with_learning
from hf_synlm.studies.comparison.stages import what_a_stage_is
from hf_synlm.studies.generalise.results import SUITE, GeneraliseRun, at_the_end
from hf_synlm.studies.study import counted
from hf_synlm.trees.transitions import SUFFIXES

_ORDERS_IN_WORDS = 3  # the findings describe only so many word orders
_LONGEST_MATCH = 130  # in letters
_READS_TREES = re.compile(rf"-({'|'.join(SUFFIXES)})(-|$)")  # a model of parser actions
_GAP = (
    "Each model is trained twice from the same seed: without the construction, and as a control "
    "that loses as much text at random. The gap is how many more bits per word the first needs for "
    "the withheld test sentences, minus the same for the other test sentences. It is 0 for a "
    "learner that generalises perfectly. It also counts the surprise that the construction occurs "
    "at all, so minimal pairs are the stricter test of which rule was learnt."
)
# The kinds of minimal pair, with the titles of their sections.
_KINDS = {"agreement": "Agreement", "switch": "Word order"}


def generalise_page(run: GeneraliseRun) -> Page:
    """Return the report of a run."""
    gaps = run.frames["gaps"]  # those of the last stage, with corrected p-values
    accuracies = at_the_end(run.accuracies)
    # These are the tables that the terminal prints, by title. The first needs none.
    tables = {"": _gap_table(run, gaps)}
    sections = [Section("The gap", _GAP, [tables[""]]), _withheld_section(run)]
    if len(gaps):
        sections[0].figures["gaps"] = _figure("gaps", run, gaps)

    pairs = accuracies[accuracies["test"] != SUITE]
    for kind, title in _KINDS.items():
        if (pairs["condition"] == kind).any():
            section = _pairs_section(run, pairs, kind, title)
            sections.append(section)
            if len(tables) == 1:  # the terminal gets only the first kind that there is
                tables[section.title] = section.tables[0]
    suites = accuracies[accuracies["test"] == SUITE]
    if len(suites):
        tables["Your suites"] = _accuracy_table(suites, "condition", "suite")
        sections.append(Section("Your suites", tables=[tables["Your suites"]]))
    if (run.gaps["stage"] < 1).any():
        sections.append(_curves_section(run))

    findings = _findings(gaps, pairs)
    title = "Generalising to a withheld construction"
    page = Page(title, _warnings(run), tables, sections, run.description, findings)
    # This adds the learning curves, and marks the neural models that have not learnt.
    return with_learning(page, run.costs, [run.learning])


def _findings(gaps: pd.DataFrame, pairs: pd.DataFrame) -> list[str]:
    """Return the sentences with which the report opens."""
    agreement = pairs[(pairs["condition"] == "agreement") & (pairs["test"] == WITHHELD)]
    orders = list(gaps["order"].unique())
    findings = []
    for order in orders[:_ORDERS_IN_WORDS]:
        rows = gaps[gaps["order"] == order]
        is_harder = (rows["gap"] > 0) & (rows["p_corrected"] < SIGNIFICANT)
        if is_harder.any():
            models = listed(list(rows.loc[is_harder, "model"]))
            effect = f"never seeing the construction makes it harder for {models}"
            answer = f"the folds show that {effect}."
        elif rows["p_value"].notna().any() and rows["folds"].min() > 1:
            answer = "the folds do not show that any model needs to see the construction."
        elif rows["folds"].min() < 2 <= rows["folds"].max():
            untested = listed(list(rows.loc[rows["folds"] < 2, "model"]))
            answer = (
                f"testing the gap of {untested} takes two folds or more, and the folds do not show "
                "that any other model needs to see the construction."
            )
        else:
            answer = "the gaps cannot be tested, since that takes two folds or more."
        capitalised = answer[0].upper() + answer[1:]
        findings.append(f"In {order}, {answer}" if len(orders) > 1 else capitalised)
        sizes = [f"{row.gap:z.2f} for {row.model}" for row in rows.itertuples()]
        findings.append(f"The gap in bits per word is {listed(sizes)}.")
        scores = [
            f"{row.without:.0%} for {row.model} (control {row.control:.0%})"
            for row in agreement[agreement["order"] == order].itertuples()
        ]
        if scores:
            findings.append(f"On withheld agreement pairs, accuracy is {listed(scores)}.")
    if len(orders) > _ORDERS_IN_WORDS:
        findings.append(f"The tables have all {len(orders)} orders.")
    return findings


def _gap_table(run: GeneraliseRun, gaps: pd.DataFrame) -> TextTable:
    rows = [
        [
            row.model,
            row.order,
            number(row.gap, ".3f"),
            _interval(row.low, row.high, ".3f"),
            p_text(row.p_corrected),
            number(row.withheld, ".3f"),
            number(row.other, ".3f"),
        ]
        for row in gaps.itertuples()
    ]
    folds = sorted(set(gaps["folds"])) or [0]
    over = counted(folds[-1], "fold")
    if len(folds) > 1:
        over = f"{folds[0]} to {over}"
    # This ratio of test to training sentences is stored as 0 if the folds share no text.
    if run.description["test_over_train"]:
        over += ", widened for the text that folds share"
    interval = f"Its interval is over {over}; p is Holm-corrected."
    if folds[-1] < 2:
        interval = "With under two folds it has no interval, and may be mere chance."
    tested = run.costs.loc[run.costs["test"] == WITHHELD, "sentences"].mean()
    caption = (
        "Bits per word that training without the construction costs more than the control does.\n"
        f"The gap is withheld minus other. {interval}\n"
        f"A fold has {tested:,.0f} withheld test sentences on average."
    )
    header = ["model", "order", "gap", f"{CONFIDENCE:.0%} interval", "p", WITHHELD, OTHER]
    return TextTable(header, rows, caption)


def _withheld_section(run: GeneraliseRun) -> Section:
    description = run.description
    source, patterns = description["source"], description["settings"]["withhold"]
    # Each fold has counts for three training sets: the "whole" one, `WITHOUT` and `CONTROL`.
    folds = list(description["withheld"].values())
    means = {part: pd.DataFrame([fold[part] for fold in folds]).mean() for part in folds[0]}
    share = means["whole"]["matching"] / means["whole"]["sentences"]
    text = (
        f"{share:.1%} of the training sentences of the {source['kind']} {source['name']} match "
        f"{listed([f'“{pattern}”' for pattern in patterns], 'or')}."
    )
    if source["kind"] != "grammar":
        text += f" {licence_sentence(source)}"

    examples = TextTable(["example", "order"], [], "Withheld test sentences, and what matched.")
    for order, of_order in description["examples"].items():
        for example in of_order:
            match = example["match"]
            if len(match) > _LONGEST_MATCH:
                match = match[:_LONGEST_MATCH] + " …"
            examples.asides[len(examples.rows), 0] = match  # small text under the row's first cell
            examples.rows.append([example["sentence"], order])

    names = {"whole": "before withholding", WITHOUT: WITHOUT, CONTROL: CONTROL}
    amounts = pd.DataFrame({names[part]: mean for part, mean in means.items()}).T
    tested = run.costs.groupby("test")["sentences"].mean()
    caption = (
        f"Means of a fold. The test part has {tested[WITHHELD]:,.0f} withheld and "
        f"{tested[OTHER]:,.0f} other sentences that stand in neither training set."
    )
    table = TextTable.of(amounts.rename_axis("training set"), ",.0f", caption)
    return Section("What was withheld", text, [examples, table])


def _pairs_section(run: GeneraliseRun, pairs: pd.DataFrame, kind: str, title: str) -> Section:
    text = (
        "A pair is withheld if its good sentence matches the pattern anywhere. No good sentence "
        "stands in either training set. Chance is 50%."
    )
    syntactic = [model for model in pairs["model"].unique() if _READS_TREES.search(model)]
    if syntactic:
        names = some(syntactic)
        text += f" Models of parser actions ({names}) are given the trees of both strings."
    pooled = pairs[pairs["condition"] == kind]
    section = Section(f"{title} in minimal pairs", text, [_accuracy_table(pooled, "test", "pairs")])

    withheld = pairs[(pairs["test"] == WITHHELD) & pairs["condition"].str.startswith(f"{kind} ")]
    if len(withheld):
        section.figures[kind] = _figure("accuracies", run, pooled[pooled["test"] == WITHHELD])
        conditions = sorted(withheld["condition"].unique())
        rows = []
        for (model, order), of_model in withheld.groupby(["model", "order"], sort=False):
            cells = {
                row.condition: f"{100 * row.without:.0f} / {100 * row.control:.0f} ({row.items:,})"
                for row in of_model.itertuples()
            }
            rows.append([model, order, *(cells.get(name, "–") for name in conditions)])
        by = "the words between subject and verb" if kind == "agreement" else "the flipped switch"
        caption = f"The withheld pairs by {by}: percent correct without / as the control (pairs)."
        header = ["model", "order", *(name.removeprefix(f"{kind} ") for name in conditions)]
        section.tables.append(TextTable(header, rows, caption))
    return section


def _accuracy_table(accuracies: pd.DataFrame, column: str, heading: str) -> TextTable:
    rows = [
        [
            row.model,
            row.order,
            getattr(row, column),
            f"{row.items:,}",
            number(100 * row.without, ".1f"),
            number(100 * row.control, ".1f"),
            number(100 * row.difference, ".1f"),
            _interval(100 * row.low, 100 * row.high, ".1f"),
        ]
        for row in accuracies.itertuples()
    ]
    header = ["model", "order", heading, "items", WITHOUT, CONTROL, "difference"]
    caption = "Percent correct, as the mean of the folds. The interval is that of the difference."
    return TextTable([*header, f"{CONFIDENCE:.0%} interval"], rows, caption)


def _curves_section(run: GeneraliseRun) -> Section:
    settings = run.description["model_settings"]
    stages = run.gaps.groupby("model")["stage"].nunique()
    staged = [model for model in settings if stages.get(model, 0) > 1]
    section = Section("Over the course of training", what_a_stage_is(settings, staged))
    gaps = run.gaps[run.gaps["model"].isin(staged)]
    if len(gaps):
        section.figures["gap_curves"] = _figure("gap_curves", run, gaps)
    pairs = run.accuracies
    is_shown = (pairs["condition"] == "agreement") & (pairs["test"] == WITHHELD)
    pairs = pairs[is_shown & pairs["model"].isin(staged)]
    if len(pairs):
        section.figures["agreement_curves"] = _figure("accuracy_curves", run, pairs)
    return section


def _warnings(run: GeneraliseRun) -> list[str]:
    failed = at_the_end(run.left_out)
    if not len(failed):
        return []
    names = [f"{row.model} on {row.order} in fold {row.fold}" for row in failed.itertuples()]
    return [
        "These trainings have diverged or give some sentence no probability, so their folds are "
        f"left out: {some(dict.fromkeys(names))}."
    ]


def _interval(low: float, high: float, spec: str) -> str:
    return "–" if pd.isna(low) else f"{number(low, spec)} to {number(high, spec)}"


def _figure(name: str, run: GeneraliseRun, frame: pd.DataFrame) -> Callable[[], Any]:
    """Return a later call of `name` in figures.py. ‡ marks the models that have not learnt."""
    marks = {model: f"{model} ‡" for model in unlearnt_models(run.costs)}
    return partial(_drawn, name, frame.assign(model=frame["model"].replace(marks)))


def _drawn(name: str, frame: pd.DataFrame) -> Any:
    from hf_synlm.studies.generalise import figures  # slow to import

    return getattr(figures, name)(frame)
