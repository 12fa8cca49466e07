"""Tables of text, and their spellings for a terminal, Markdown and LaTeX."""

import math
import re
from dataclasses import dataclass, field

import pandas as pd

from hf_synlm.typology.assessment import Assessment

SIGNIFICANT = 0.05
_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$", "†": r"\dag{}", "[": "{[}", "]": "{]}", "*": "{*}",
    **{character: "\\" + character for character in "&%$#_{}"},
}  # fmt: skip


@dataclass
class TextTable:
    """`asides` are shown under their cells, by row and column, in a page alone."""

    header: list[str]
    rows: list[list[str]]
    caption: str = ""
    asides: dict[tuple[int, int], str] = field(default_factory=dict)

    @classmethod
    def of(cls, frame: pd.DataFrame, spec: str, caption: str = "") -> "TextTable":
        rows = [[str(name), *(number(value, spec) for value in values)] for name, *values in frame.itertuples()]
        return cls([str(frame.index.name), *map(str, frame.columns)], rows, caption)

    def text(self) -> str:
        lines = [self.header, *self.rows]
        first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
        aligned = ("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip() for name, *cells in lines)
        return "\n".join([*aligned, self.caption]).rstrip()

    def markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))

        lines = [
            map(escaped, self.header),
            ["---"] + ["--:"] * (len(self.header) - 1),
            *(map(escaped, row) for row in self.rows),
        ]
        return "".join(f"| {' | '.join(cells)} |\n" for cells in lines) + f"\n{escaped(self.caption)}\n"

    def latex(self) -> str:
        def line(cells: list[str]) -> str:
            spelt = (re.sub(r"^-(?=\d)", "$-$", cell.translate(str.maketrans(_LATEX))) for cell in cells)
            return " & ".join(spelt) + r" \\"

        start = r"\begin{tabular}{l" + "r" * (len(self.header) - 1) + "}"
        body = [r"\toprule", line(self.header), r"\midrule", *map(line, self.rows), r"\bottomrule"]
        return "\n".join(
            [r"% Needs \usepackage{booktabs}. " + " ".join(self.caption.split()), start, *body, r"\end{tabular}", ""]
        )


def number(value: float, spec: str) -> str:
    return "–" if math.isnan(value) else format(value, "z" + spec)


def score_table(assessment: Assessment, scores: pd.DataFrame) -> TextTable:
    metrics = list(assessment.targets.values)
    cells = {
        (model, metric): number(mean, ".1f")
        + ("" if math.isnan(std) else f" ± {std:.1f}")
        + ("*" if p < SIGNIFICANT else " ")
        for model, metric, mean, std, p in scores[["model", "metric", "mean", "std", "p_corrected"]].itertuples(
            index=False
        )
    }
    diverged = set(assessment.diverged["model"])
    rows = [
        [
            model + " †" * (model in diverged),
            *(cells.get((model, metric), "– ") for metric in metrics),
            " ".join(assessment.easiest(model)) if model in assessment.profiles else "",
        ]
        for model in assessment.models
    ]
    for name, (values, orders) in assessment.references().items():
        rows.append([name, *(number(values[metric], ".1f") + " " for metric in metrics), " ".join(orders)])
    caption = (
        f"Mean ± deviation over folds. * p < {SIGNIFICANT} by permutation, after Holm's correction over the models."
    )
    return TextTable(["model", *metrics, "easiest orders"], rows, caption + " † has diverged runs." * bool(diverged))


def model_grid(frame: pd.DataFrame, columns: str, values: str) -> pd.DataFrame:
    """Models by `columns`, both in order of first appearance."""
    grid = frame.pivot(index="model", columns=columns, values=values)
    return grid.loc[frame["model"].unique(), frame[columns].unique()].rename_axis("model")


def effect_table(effects: pd.DataFrame) -> TextTable:
    return TextTable.of(
        model_grid(effects, "term", "effect").T.rename_axis("term"),
        ".4f",
        "The change in perplexity from each switch's first value, averaged over the others.",
    )


def mean_table(perplexities: pd.DataFrame) -> TextTable:
    means = perplexities.drop(columns=["fold", "order", "comp"]).groupby("model", sort=False).mean(skipna=False)
    means.insert(0, "runs", perplexities.groupby("model").size())
    return TextTable.of(means.rename(columns=lambda name: name.replace("_", " ")), ".5g", "Means over all runs.")


def kl_tables(kl: pd.DataFrame) -> dict[str, TextTable]:
    """The grid of each model and grammar, by title."""
    column, caption = kl_measure(kl)
    tables = {}
    for (model, grammar), own in kl.groupby(["model", "grammar"], sort=False):
        cells = own[column].map("{:.4f}".format)
        if not own["exact"].all():
            cells = own[column].map("{:.2f}".format) + own["standard_error"].map(" ± {:.2f}".format)
        grid = own.assign(cell=cells).pivot(index="k", columns="m", values="cell")[intervals(own)].fillna("–")
        header = ["k", *(f"m = {m}" if m.isdecimal() else m for m in grid.columns)]
        tables[f"{grammar}, {model} model"] = TextTable(
            header, [list(map(str, row)) for row in grid.itertuples()], caption
        )
    return tables


def intervals(kl: pd.DataFrame) -> list[str]:
    return sorted(kl["m"].unique(), key=lambda m: int(m) if m.isdecimal() else math.inf)


def kl_measure(kl: pd.DataFrame) -> tuple[str, str]:
    """The column that says how good a model is, and what it means."""
    if kl["kl"].isna().all():
        return (
            "cross_entropy",
            "Held-out cross-entropy in nats a sentence, ± standard error. "
            "A treebank has no true distribution, so no KL.",
        )
    if kl["exact"].all():
        return "kl", "Exact KL(grammar ‖ model) in nats a string. T is text only."
    return (
        "kl",
        "KL(grammar ‖ model) in nats a string, ± standard error: an estimate "
        "on held-out samples, as there are too many strings to sum.",
    )
