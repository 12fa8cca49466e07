"""The report of the impossible-language study.

A perturbed language has its words shuffled or reversed, or in a "hop" has a verb's agreement marker
moved. It is compared with its control, a language that has the same tokens.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hf_synlm.intervals import CONFIDENCE
from hf_synlm.io.errors import some
from hf_synlm.reporting.page import Page, Section, licence_sentence
from hf_synlm.reporting.tables import TextTable, number
from hf_synlm.studies.comparison.context import LEAST_CONTEXT_WORDS
from hf_synlm.studies.comparison.learning import with_learning
from hf_synlm.studies.comparison.stages import what_a_stage_is
from hf_synlm.studies.impossible.results import ImpossibleRun
from hf_synlm.studies.study import counted

_PUBLISHED = (
    "Kallini et al. (2024) trained GPT-2 on 100 million words. They found shuffle hardest, then "
    "the fixed shuffles, and then the local ones from wide to narrow. local-3 and even-odd were "
    "nearest to the original. full-reverse was a little harder than partial-reverse, and the hops "
    "were barely harder than their control."
)


def impossible_page(run: ImpossibleRun) -> Page:
    """Return the report of a `run`."""
    # Matplotlib is slow to import, and the tables do not need it.
    from hf_synlm.studies.impossible import figures

    differences = run.frames["differences"]
    table = _main_table(run, differences)
    main = Section("Each language against its control", _PUBLISHED, [table])
    if (differences["language"] != differences["control"]).any():
        main.figures["differences"] = partial(figures.differences, differences, run.unit)
    sections = [main]
    if "curves" in run.frames and len(run.curves):
        settings = run.description["model_settings"]
        with_curves = [model for model in settings if len(settings[model].get("curve", ())) > 1]
        text = what_a_stage_is(settings, with_curves)
        figure = partial(figures.curves, run.curves, run.unit)
        sections.append(Section("Learning curves", text, figures={"curves": figure}))
    sections.append(_corpus_section(run))
    printed = {"": table}  # by title, and the only table needs none
    warnings = [*_diverged_runs(run), *_short_contexts(run)]
    page = Page("Impossible languages", warnings, printed, sections, run.description)
    # Add the neural models' curves of learning, and mark those that have not learnt.
    return with_learning(page, run.rows, [run.learning])


def _main_table(run: ImpossibleRun, differences: pd.DataFrame) -> TextTable:
    cells = {(row.language, row.model): _cell(row) for row in differences.itertuples()}
    models = list(run.rows["model"].unique())
    rows = []
    for name, language in run.languages.items():
        label = f"{name} (control)" if name == language["control"] else name
        rows.append([label, *(cells.get((name, model), "–") for model in models)])
    return TextTable(["language", *models], rows, _main_caption(run, differences))


def _cell(row: Any) -> str:
    """Return a control's own bits, or another language's difference from its control."""
    if row.language == row.control:
        return number(row.bits_per_word, ".3f")
    # `low` and `high` bound the confidence interval, and are NaN unless the repetitions differ.
    margin = "" if np.isnan(row.low) else f" ± {row.high - row.difference:.3f}"
    return f"{row.difference:+z.3f}{margin}"


def _main_caption(run: ImpossibleRun, differences: pd.DataFrame) -> str:
    if run.split is None:  # each repetition has its own fold
        replicate, scope = "fold", "widened for the text that folds share"
    else:
        replicate, scope = "seed", "on this one split of the text"
    fewest = min(differences["replicates"], default=0)
    most = max(differences["replicates"], default=0)
    over = counted(most, replicate)
    if fewest < most:
        over = f"{fewest} to {over}"
    interval = ""
    if differences["low"].notna().any():
        interval = f", ± the {CONFIDENCE:.0%} interval of the paired differences, {scope}"
    advice = ""
    moves_whole_words = run.unit == "word" and run.description["settings"]["tokenizer"] != "word"
    if moves_whole_words and any(name.endswith("reverse") for name in run.languages):
        advice = (
            " The subwords inside a word are not reversed, which alone can make reversal harder "
            "or easier, so check a difference with --tokens subwords."
        )
    return (
        f"A control's row gives its bits per {run.unit}. The other rows give how many more bits "
        f"a language takes than the control above it. A token that a language adds counts as a "
        f"{run.unit}. "
        f"Mean of {over}{interval}.{advice}"
    )


def _corpus_section(run: ImpossibleRun) -> Section:
    source = run.description["source"]
    text = (
        f"The {source['kind']} {source['name']}: {source['sentences']:,} sentences and "
        f"{source['words']:,} words, split by {source['splits']}."
    )
    if source["kind"] != "grammar":
        text += f" {licence_sentence(source)}"
    # `reindex` adds the column of unknown words if no result has it, and the table then shows 0.
    counts = run.frames["perplexities"].reindex(columns=["control", "unknown_words"])
    unknown = counts.groupby("control")["unknown_words"].mean()
    rows = []
    for name, language in run.languages.items():
        if name == language["control"]:
            left_out = source["sentences"] - language["sentences"]
            sizes = [f"{size:,}" for size in (language["sentences"], left_out, language["words"])]
            rows.append([name, *sizes, number(np.nan_to_num(unknown.get(name, 0)), ",.0f")])
    caption = (
        "Languages with the same control hold the same tokens, and so the same unknown ones. The "
        "column unknown gives their mean number in a test set. Languages with different controls "
        "differ in their tokens, and cannot be compared with each other."
    )
    header = ["control", "sentences", "left out", "tokens", "unknown"]
    return Section("The corpus", text, [TextTable(header, rows, caption)])


def _short_contexts(run: ImpossibleRun) -> list[str]:
    """Warn of the n-grams whose context is so few pieces that it seldom reaches the word before."""
    # `reindex` adds the column, with NaN, if the run has no n-gram.
    rows = run.rows.reindex(columns=["model", "context_words"])
    context_words = rows.groupby("model")["context_words"].mean()
    short = context_words.index[context_words < LEAST_CONTEXT_WORDS]
    if short.empty:
        return []
    return [
        f"This text's words are cut into so many pieces that {some(short)} can see less than half "
        "a word back, and hardly notices their order. Give --tokenizer word with a new --out."
    ]


def _diverged_runs(run: ImpossibleRun) -> list[str]:
    is_final = run.rows["stage"] == 1
    diverged = run.rows[run.is_left_out & is_final]
    if diverged.empty:
        return []
    names = some(f"{row.model} on {row.language}" for row in diverged.itertuples())
    return [
        f"Training diverged in {counted(len(diverged), 'run')}. Such runs are left out, together "
        f"with the comparisons that need them: {names}."
    ]
