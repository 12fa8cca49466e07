"""The report of the impossible-language study."""

from functools import partial

import numpy as np
import pandas as pd

from hf_synlm.intervals import CONFIDENCE
from hf_synlm.io.errors import some
from hf_synlm.reporting.page import Page, Section
from hf_synlm.reporting.tables import TextTable, number
from hf_synlm.studies.comparison.learning import with_learning
from hf_synlm.studies.comparison.stages import what_a_stage_is
from hf_synlm.studies.impossible.results import ImpossibleRun

_PUBLISHED = (
    "Kallini et al. (2024) report, for GPT-2 on 100 million words: shuffle is hardest, then the fixed shuffles, then "
    "the local ones from wide to narrow, with local-3 and even-odd nearest to the original; full-reverse is a little "
    "harder than partial-reverse; the hops are barely harder than their control."
)


def impossible_page(run: ImpossibleRun) -> Page:
    from hf_synlm.studies.impossible import figures

    differences = run.frames["differences"]
    table = _main_table(run, differences)
    sections = [Section("Each language against its control", _PUBLISHED, [table])]
    if (differences["language"] != differences["control"]).any():
        sections[0].figures["differences"] = partial(figures.differences, differences, run.unit)
    if "curves" in run.frames and len(run.curves):
        settings = run.description["model_settings"]
        text = what_a_stage_is(
            settings, [model for model in settings if len(settings[model].get("curve", ())) > 1]
        )
        sections.append(
            Section(
                "Learning curves",
                text,
                figures={"curves": partial(figures.curves, run.curves, run.unit)},
            )
        )
    sections.append(_corpus_section(run))
    page = Page("Impossible languages", _warnings(run), {"": table}, sections, run.description)
    return with_learning(page, run.rows, [run.learning])


def _main_table(run: ImpossibleRun, differences: pd.DataFrame) -> TextTable:
    cells = {}
    for row in differences.itertuples():
        margin = "" if np.isnan(row.low) else f" ± {row.high - row.difference:.3f}"
        is_control = row.language == row.control
        cells[row.language, row.model] = (
            number(row.bits_per_word, ".3f") if is_control else f"{row.difference:+z.3f}{margin}"
        )
    models = list(run.rows["model"].unique())
    rows = [
        [
            f"{name} (control)" if name == language["control"] else name,
            *(cells.get((name, model), "–") for model in models),
        ]
        for name, language in run.languages.items()
    ]
    counts = sorted(set(differences["replicates"])) or [0]
    kind = ("fold" if run.split is None else "seed") + ("" if counts == [1] else "s")
    over = f"{counts[0]} to {counts[-1]} {kind}" if len(counts) > 1 else f"{counts[0]} {kind}"
    scope = (
        "widened for the text that folds share"
        if run.split is None
        else "on this one split of the text"
    )
    interval = ""
    if differences["low"].notna().any():
        interval = f", ± the {CONFIDENCE:.0%} interval of the paired differences, {scope}"
    caption = (
        f"A control's bits a {run.unit}, and how many more each language of its family takes; "
        f"a marker counts as a {run.unit}. Mean of {over}{interval}."
    )
    return TextTable(["language", *models], rows, caption)


def _corpus_section(run: ImpossibleRun) -> Section:
    source, final = run.description["source"], run.frames["perplexities"]
    licence = (
        "" if source["kind"] == "grammar" else f" Licence: {source.get('licence', 'not known')}."
    )
    text = (
        f"The {source['kind']} {source['name']}: {source['sentences']:,} sentences and {source['words']:,} words, "
        f"split by {source['splits']}.{licence}"
    )
    unknown = (
        final.reindex(columns=["control", "unknown_words"])
        .groupby("control")["unknown_words"]
        .mean()
    )
    rows = [
        [
            name,
            f"{language['sentences']:,}",
            f"{source['sentences'] - language['sentences']:,}",
            f"{language['words']:,}",
            number(np.nan_to_num(unknown.get(name, 0)), ",.0f"),
        ]
        for name, language in run.languages.items()
        if name == language["control"]
    ]
    caption = (
        "The languages of a family hold the same tokens, and so the same unknown ones, here the mean of a test set. "
        "Families differ in their tokens, and cannot be compared with each other."
    )
    header = ["family", "sentences", "left out", "tokens", "unknown"]
    return Section("The corpus", text, [TextTable(header, rows, caption)])


def _warnings(run: ImpossibleRun) -> list[str]:
    failed = run.rows[run.is_left_out & (run.rows["stage"] == 1)]
    if not len(failed):
        return []
    names = some(f"{row.model} on {row.language}" for row in failed.itertuples())
    return [
        f"{len(failed)} runs have diverged, and are left out with what is compared to them: {names}."
    ]
