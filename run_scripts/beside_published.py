"""Set a word-order run beside published perplexities: its scores, its switches' effects and its agreement over orders.

    python run_scripts/beside_published.py docs/runs/neural published.csv --figure beside.png

The table has the columns model, fold, order and perplexity, as the mean over Comp. Orders on which a published run
diverged count in the scores alone.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import hf_synlm
from hf_synlm.grammar.switches import PAPER_SWITCHES
from hf_synlm.reporting.drawing import BLUE, GREY, panels
from hf_synlm.reporting.figure_files import write_figure
from hf_synlm.typology.divergence import has_diverged
from hf_synlm.typology.scores import METRICS

SWITCHES = [switch.name for switch in PAPER_SWITCHES if switch.in_name]
LLAMA = (
    "llama2-7b"  # another model than a few-shot row's, so only their scores are set side by side
)


def by_order(rows: pd.DataFrame) -> pd.DataFrame:
    """Orders by folds."""
    return rows.pivot_table("perplexity", "order", "fold")


def scores_of(perplexities: pd.Series) -> list[str]:
    found = hf_synlm.score(
        perplexities.rename("perplexity").reset_index(), keep_diverged=True
    ).set_index("metric")["mean"]
    return [f"{found[metric]:.1f}" for metric in METRICS]


def effects_of(perplexities: pd.Series) -> np.ndarray:
    """Half the R minus L difference in log perplexity, in percent."""
    signs = [[1, *(1 if value == "R" else -1 for value in order)] for order in perplexities.index]
    return 100 * np.linalg.lstsq(np.array(signs), np.log(perplexities))[0][1:]


def without_diverged(ours: pd.Series, published: pd.DataFrame) -> tuple[pd.Series, pd.DataFrame]:
    """Only the published runs decide what is left out."""
    theirs = by_order(published).drop(published.order[has_diverged(published)])
    sound = theirs.index.intersection(ours.index)
    return ours[sound], theirs.loc[sound]


def show(header: list[str], rows: list[list[str]]) -> None:
    print(
        *(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]), "", sep="\n"
    )


def scatter(pairs: dict[str, tuple[pd.Series, pd.DataFrame]]) -> Figure:
    figure, axes = panels(len(pairs), 4, 2.7, 2.7)
    for own, (model, (ours, theirs)) in zip(axes, pairs.items(), strict=False):
        mean = theirs.mean(axis=1)
        own.axline((mean.mean(),) * 2, slope=1, color=GREY, linewidth=0.7)
        own.scatter(mean, ours, s=10, color=BLUE)
        own.set(
            title=f"{model}, r = {ours.corr(mean):.2f}",
            xlabel="Published perplexity",
            ylabel="Ours",
        )
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("run", type=Path)
    parser.add_argument("published", type=Path)
    parser.add_argument("--fold", type=int, default=0)
    parser.add_argument("--figure", type=Path)
    options = parser.parse_args()
    runs, published = hf_synlm.load_run(options.run)["perplexities"], pd.read_csv(options.published)
    scores, agreement, effects, pairs = [], [], [], {}
    for model, rows in runs[runs.fold == options.fold].groupby("model", sort=False):
        whole = rows[rows.groupby("order").comp.transform("nunique") == 2]
        if whole.empty:
            continue
        ours = by_order(whole)[options.fold]
        name = model.removesuffix("-seed-one")
        theirs = published[published.model == name]
        if len(ours) == 2 ** len(SWITCHES):
            scores.append([model, "ours", *scores_of(ours)])
            peer = LLAMA if model.startswith("fewshot:") else name
            if len(scored := published[published.model == peer]):
                scores.append(
                    [
                        "" if peer == name else peer,
                        "published",
                        *scores_of(by_order(scored)[options.fold]),
                    ]
                )
        if theirs.empty:
            continue
        kept, folds = pairs[model] = without_diverged(ours, theirs)
        peers = [folds[fold].corr(folds.drop(columns=fold).mean(axis=1)) for fold in folds]
        agreement.append([
            model, str(len(kept)), f"{100 * ((kept / folds[options.fold]).median() - 1):+.1f}%",
            f"{kept.corr(folds[options.fold]):.3f}", f"{kept.corr(folds.mean(axis=1)):.3f}",
            f"{min(peers):.2f} to {max(peers):.2f}",
        ])  # fmt: skip
        each = np.array([effects_of(folds[fold]) for fold in folds])
        effects.append([model, "ours", *(f"{effect:+.2f}" for effect in effects_of(kept))])
        effects.append(
            ["", "published", *(f"{own.mean():+.2f} ± {own.std(ddof=1):.2f}" for own in each.T)]
        )
    show(["Model", "Whose", *METRICS], scores)
    show(
        ["Model", "Orders", "Level", "r with the fold", "r with the mean", "A published fold's r"],
        agreement,
    )
    show(["Model", "Whose", *SWITCHES], effects)
    if options.figure and pairs:
        write_figure(lambda: scatter(pairs), options.figure)


if __name__ == "__main__":
    main()
