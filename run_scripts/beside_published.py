"""Compare a word-order run with published perplexities, by scores, switch effects and orders.

    python run_scripts/beside_published.py docs/runs/neural published.csv --figure beside.png

The CSV file has the columns model, fold, order and perplexity, which is the mean over both values
of the switch Comp. Three tables are printed: the scores against typology, the agreement of the
perplexities over orders, and the effect of each switch. "Level" is the median ratio of our
perplexity to the published one, less 1, and r is Pearson's correlation. Orders on which a published
run diverged count in the scores, and are left out of everything else.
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
# The paper prompts this model and we prompt others, so only the scores are compared with it.
LLAMA = "llama2-7b"
AGREEMENT_COLUMNS = [
    "Orders",
    "Level",
    "r with the fold",
    "r with the mean",
    "A published fold's r",
]


def by_order(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the perplexities in some `rows` as a grid of orders by folds."""
    return rows.pivot_table("perplexity", "order", "fold")


def scores_of(perplexities: pd.Series) -> list[str]:
    """Return the typology scores of the `perplexities` of all orders, as a table's cells."""
    table = perplexities.rename("perplexity").reset_index()
    found = hf_synlm.score(table, keep_diverged=True).set_index("metric")["mean"]
    return [f"{found[metric]:.1f}" for metric in METRICS]


def effects_of(perplexities: pd.Series) -> np.ndarray:
    """Return each switch's effect on the `perplexities` of some orders, by least squares.

    An effect is half the difference in log perplexity between R and L, in percent.
    """
    signs = [[1, *(1 if value == "R" else -1 for value in order)] for order in perplexities.index]
    coefficients, *_ = np.linalg.lstsq(np.array(signs), np.log(perplexities))
    return 100 * coefficients[1:]


def without_diverged(ours: pd.Series, published: pd.DataFrame) -> tuple[pd.Series, pd.DataFrame]:
    """Return `ours`, and `published` as [orders, folds], for the orders where it never diverged."""
    theirs = by_order(published).drop(published.order[has_diverged(published)])
    sound = theirs.index.intersection(ours.index)
    return ours[sound], theirs.loc[sound]


def agreement_of(ours: pd.Series, theirs: pd.DataFrame, fold: int) -> list[str]:
    """Return the cells under `AGREEMENT_COLUMNS`.

    Args:
        ours: [orders] our perplexities in one fold.
        theirs: [orders, folds] the published ones.
        fold: The number of our fold.
    """
    level = (ours / theirs[fold]).median() - 1
    # For scale, this is how well each published fold agrees with the mean of the others.
    peers = [theirs[each].corr(theirs.drop(columns=each).mean(axis=1)) for each in theirs]
    return [
        str(len(ours)),
        f"{100 * level:+.1f}%",
        f"{ours.corr(theirs[fold]):.3f}",
        f"{ours.corr(theirs.mean(axis=1)):.3f}",
        f"{min(peers):.2f} to {max(peers):.2f}",
    ]


def published_effects(theirs: pd.DataFrame) -> list[str]:
    """Return each switch's mean effect ± its standard deviation over the folds of `theirs`."""
    by_fold = np.array([effects_of(theirs[fold]) for fold in theirs])
    return [f"{effects.mean():+.2f} ± {effects.std(ddof=1):.2f}" for effects in by_fold.T]


def show(header: list[str], rows: list[list[str]]) -> None:
    """Print a Markdown table with this `header` and these `rows`."""
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(row)} |")
    print()


def scatter(pairs: dict[str, tuple[pd.Series, pd.DataFrame]]) -> Figure:
    """Plot our perplexities against the published means, from each model's entry in `pairs`."""
    figure, all_axes = panels(len(pairs), 4, 2.7, 2.7)
    for axes, (model, (ours, theirs)) in zip(all_axes, pairs.items(), strict=False):
        mean = theirs.mean(axis=1)
        axes.axline((mean.mean(), mean.mean()), slope=1, color=GREY, linewidth=0.7)
        axes.scatter(mean, ours, s=10, color=BLUE)
        title = f"{model}, r = {ours.corr(mean):.2f}"
        axes.set(title=title, xlabel="Published perplexity", ylabel="Ours")
    return figure


def main() -> None:
    """Print the three tables, and draw the figure if one is asked for."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("run", type=Path, help="a run folder of the word-order study")
    parser.add_argument("published", type=Path, help="a CSV file of published perplexities")
    parser.add_argument("--fold", type=int, default=0, help="the fold of the run to compare")
    parser.add_argument("--figure", type=Path, help="a .pdf, .png or .svg file for a scatter plot")
    options = parser.parse_args()
    runs = hf_synlm.load_run(options.run)["perplexities"]
    published = pd.read_csv(options.published)
    scores, agreement, effects, pairs = [], [], [], {}
    for model, rows in runs[runs.fold == options.fold].groupby("model", sort=False):
        with_both_comps = rows[rows.groupby("order").comp.transform("nunique") == 2]
        if with_both_comps.empty:
            continue
        ours = by_order(with_both_comps)[options.fold]
        name = model.removesuffix("-seed-one")  # seed_one_srn.py adds a form of the paper's srn
        if len(ours) == 2 ** len(SWITCHES):
            scores.append([model, "ours", *scores_of(ours)])
            peer = LLAMA if model.startswith("fewshot:") else name
            of_peer = published[published.model == peer]
            if len(of_peer):
                label = "" if peer == name else peer
                scores.append([label, "published", *scores_of(by_order(of_peer)[options.fold])])
        of_model = published[published.model == name]
        if of_model.empty:
            continue
        ours, theirs = without_diverged(ours, of_model)
        pairs[model] = ours, theirs
        agreement.append([model, *agreement_of(ours, theirs, options.fold)])
        effects.append([model, "ours", *(f"{effect:+.2f}" for effect in effects_of(ours))])
        effects.append(["", "published", *published_effects(theirs)])
    show(["Model", "Whose", *METRICS], scores)
    show(["Model", *AGREEMENT_COLUMNS], agreement)
    show(["Model", "Whose", *SWITCHES], effects)
    if options.figure and pairs:
        write_figure(lambda: scatter(pairs), options.figure)


if __name__ == "__main__":
    main()
