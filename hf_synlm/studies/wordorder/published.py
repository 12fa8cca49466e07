"""A run's scores beside those that "the paper", Kuribayashi et al. (2024), prints.

A score says how well a model's perplexities predict the frequencies of orders. Here they are
perplexities per token, as in the paper.
"""

import json
from importlib import resources

import pandas as pd

from hf_synlm.reporting.page import Section
from hf_synlm.reporting.tables import TextTable, number


def beside_published(scores: pd.DataFrame) -> pd.DataFrame:
    """Add the published figures to a run's scores, giving the rows of its paper_scores.csv.

    Args:
        scores: A row for each `model` and `metric`, with the score's `mean` and `std` over folds.

    Returns:
        The scores of the models that the paper has, with `published` and `published_std`.
    """
    file = resources.files(__package__) / "published.json"
    printed = json.loads(file.read_text(encoding="utf-8"))
    rows = [
        (model, metric, mean, deviation)
        for model, figures in printed["models"].items()
        for metric, (mean, deviation) in zip(printed["metrics"], figures, strict=True)
    ]
    published = pd.DataFrame(rows, columns=["model", "metric", "published", "published_std"])
    return scores.merge(published, on=["model", "metric"])


def published_section(scores: pd.DataFrame) -> Section:
    """Return the report's section for `scores`, which are the rows of paper_scores.csv."""
    metrics = list(scores["metric"].unique())
    header = ["model"]
    for metric in metrics:
        header += [metric, "published"]
    rows = []
    for model, of_model in scores.groupby("model", sort=False):
        cells = [str(model)]
        for score in of_model.set_index("metric").reindex(metrics).itertuples():
            cells.append(_with_deviation(score.mean, score.std))
            cells.append(_with_deviation(score.published, score.published_std))
        rows.append(cells)
    text = (
        "Here the same results are scored in the paper's unit, which is each model's perplexity "
        "per token. For n-grams it leaves out the end of the sentence, which makes some orders "
        "look easier than they are. So use this table only to compare this run with the paper."
    )
    caption = (
        "Mean ± standard deviation over folds. The published figures are from Kuribayashi et al. "
        "(2024), Table 2, with their lexicon, their training recipe and each language counted once."
    )
    return Section("Beside the published scores", text, [TextTable(header, rows, caption)])


def _with_deviation(mean: float, deviation: float) -> str:
    text = number(mean, ".1f")
    return text if pd.isna(deviation) else f"{text} ± {deviation:.1f}"
