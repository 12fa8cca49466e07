"""Do the models that predict human reading also prefer the common word orders?

Trains small models on one English treebank, and sets each one's gain on the UCL corpus beside the typology scores of
its architecture on the artificial languages. Then sets GPT-2's and an RNNG's garden-path effects beside readers'.
docs/reading.md says where the data are. A second run into the same folder trains nothing again.
"""

import argparse
import gzip
import time
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

import hf_synlm

NGRAMS = [f"{order}gram{actions}" for actions in ("", "-td", "-lc", "-bu") for order in (3, 5)]
# The LSTM and the RNNG are narrower than the word-order study's, to save time.
NEURAL = {
    "rnng-td": {"hidden_size": 128},
    "srn": {},
    "srnng-td": {},
    "srnng-lc": {},
    "transformer": {"attention_dropout": 0},
    "lstm": {"hidden_size": 128},
    "tg-td": {"attention_dropout": 0},
}
RECIPE = {
    "num_train_epochs": 3,
    "learning_rate": 0.005,
    "lr_scheduler_type": "linear",
    "warmup_steps": 50,
}
GPT2, SMOL = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"
RESPONSES = {"RTfirstpass": "first pass", "self_paced_reading_time": "self-paced"}
SCORES = ["global", "local"]
# Table 2 of Kuribayashi et al. (2024), for the models that no run has scored.
PUBLISHED = pd.DataFrame({"lstm": [10.7, 26.9], "rnng-td": [9.4, -31.5]}, SCORES).T
COLOURS = {"plain words": "#0072B2", "trees": "#D55E00", "pretrained": "#666666"}
STORED_RUN = Path(__file__).parents[1] / "docs/runs/neural"


def write_trees(conllu, folder):
    """The treebank in brackets. A comma prevents a garden path, so punctuation is given a relation that is kept."""
    with (gzip.open if conllu.suffix == ".gz" else open)(conllu, "rt", encoding="utf-8") as file:
        (folder / "train.conllu").write_text(
            file.read().replace("\tpunct\t", "\tdep\t"), encoding="utf-8"
        )
    trees = hf_synlm.sample(treebank=folder / "train.conllu", form="tree")
    (folder / "train.trees").write_text("\n".join(trees), encoding="utf-8")
    return folder / "train.trees"


def train(name, trees, folder):
    if (folder / "all_results.json").exists():
        return
    options = {}
    if name in NEURAL:
        options = RECIPE | {
            "config_overrides": NEURAL[name] | {"dropout": 0},
            "save_strategy": "no",
        }
        # Either batch is about 800 subwords: of sentences for a parser, and of blocks for the others.
        if kind_of(name) == "trees":
            options |= {
                "per_device_train_batch_size": 32,
                "trainer": {"train_sampling_strategy": "group_by_length"},
            }
        else:
            options |= {"per_device_train_batch_size": 24, "block_size": 32}
    start = time.process_time()
    hf_synlm.train(
        model_type=name,
        train_file=trees,
        tags=False,
        vocab_size=2000,
        do_train=True,
        output_dir=folder,
        **options,
    )
    print(f"{name} took {time.process_time() - start:.0f} s of the processor")


def read_ucl(path):
    """The resource has no rows for first words, which have no measures. A model must read them, so they are added."""
    words = pd.read_csv(path, keep_default_na=False, na_values=["", "NA"])
    if "position" not in words:
        firsts = words.drop_duplicates("sent_id")
        firsts = firsts[["sent_id"]].assign(position=1, word=firsts.sentence.str.split().str[0])
        words = pd.concat(
            [firsts, words.assign(position=words.context_length + 1)], ignore_index=True
        )
    return words[["sent_id", "position", "word", "Subtlex_log10", *RESPONSES]]


def reading_fits(ucl, models, out):
    """The study's fits, by response and by the last part of each model's name."""
    columns = {
        "column": "word",
        "group": "sent_id",
        "position": "position",
        "frequency": "Subtlex_log10",
    }
    # Ten parsers read the corpus, and a fixed beam takes about half the time of the default.
    fits = hf_synlm.reading(
        ucl, out=out, response=list(RESPONSES), model=models, word_beam_size=100, **columns
    )["fits"]
    return (
        fits.assign(model=[Path(name).name for name in fits.model])
        .set_index(["response", "model"])
        .sort_index()
    )


def typology_scores(runs, out):
    """The n-grams' are computed on one fold. The neural models' take days, and are read from `runs`."""
    tables = [hf_synlm.wordorder(out=out, models=NGRAMS, folds=[0]), *map(hf_synlm.load_run, runs)]
    scores = pd.concat(table["scores"] for table in tables)
    scores["model"] = [Path(name).name.removesuffix("-marginal") for name in scores.model]
    return scores.pivot_table("mean", "model", "metric", aggfunc="last")[SCORES]


def rank_correlations(fits, scores):
    """Over the models that were trained on the treebank and have a score of their own."""
    models = scores.index.intersection([*NGRAMS, *NEURAL])
    rows = {}
    for response, name in RESPONSES.items():
        found = fits.loc[response].loc[models]
        for other, values in [*scores.loc[models].items(), ("perplexity", found.perplexity)]:
            rows[name, other] = (len(models), *stats.spearmanr(found.delta_loglik, values))
    return pd.DataFrame(rows, ["models", "rho", "p"]).T


def garden_paths(items_file, effects_file, models, fits):
    """Each construction's mean effect over items, summed over the disambiguating word and the next two."""
    items = pd.read_csv(items_file)
    words = items.assign(word=items.Sentence.str.split()).explode("word", ignore_index=True)
    words["construction"] = words.condition.str.partition("_")[0]
    is_critical = (
        words.groupby(["item", "condition"]).cumcount() - words.disambPosition_0idx
    ).between(0, 2)
    readers = pd.read_csv(effects_file)
    readers["construction"] = readers.coef.str.removeprefix("GPE_")
    effects = {"readers, ms": readers.groupby(["construction", "item"])["mean"].sum()}
    for model in models:
        scored = hf_synlm.surprisal(
            words, model, column="word", group="item,condition", by="region"
        )
        bits = words.assign(bits=scored.surprisal)[is_critical]
        sums = bits.pivot_table("bits", ["construction", "item"], "ambiguity", aggfunc="sum")
        name = Path(model).name
        effects[f"{name}, bits"] = sums.ambiguous - sums.unambiguous
        effects[f"{name}, ms"] = (
            effects[f"{name}, bits"] * fits.slope["self_paced_reading_time", name]
        )
    return pd.DataFrame(effects).groupby("construction").agg(with_interval).T


def with_interval(values):
    return f"{values.mean():.1f} ± {stats.t.ppf(0.975, len(values) - 1) * values.sem():.1f}"


def kind_of(name):
    if name not in [*NGRAMS, *NEURAL]:
        return "pretrained"
    return "trees" if "-" in name else "plain words"


def draw(fits, scores, path):
    models = fits.loc[next(iter(RESPONSES))].delta_loglik.sort_values().index
    rows = np.arange(len(models))
    colours = [
        "#666666" if name not in [*NGRAMS, *NEURAL] else "#D55E00" if "-" in name else "#0072B2"
        for name in models
    ]
    figure = Figure(figsize=(10, 4.8), layout="constrained")
    panels = figure.subplots(1, 4, sharey=True)
    for axes, (response, name) in zip(panels, RESPONSES.items(), strict=False):
        found = fits.loc[response].loc[models]
        axes.hlines(rows, found.low, found.high, colours, linewidth=1)
        axes.scatter(found.delta_loglik, rows, 24, colours)
        axes.set(title=f"Reading: {name}", xlabel="gain, nats a word")
    for axes, score in zip(panels[2:], SCORES, strict=True):
        axes.scatter(
            PUBLISHED[score].drop(scores.index, errors="ignore").reindex(models),
            rows,
            24,
            "w",
            ec=colours,
        )
        axes.scatter(scores[score].reindex(models), rows, 24, colours)
        axes.set(title=f"Typology: {score}", xlabel="score")
    for axes in panels:
        axes.axvline(0, color="black", linewidth=0.6, zorder=0)
        axes.grid(axis="y", color="#eeeeee")
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(rows, models)
    for kind, colour in COLOURS.items():
        panels[0].scatter([], [], 24, colour, label=kind)
    panels[0].scatter([], [], 24, "w", ec="black", label="published score")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=120)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--treebank", type=Path, required=True, help="an English CoNLL-U file, or its .gz"
    )
    parser.add_argument(
        "--ucl", type=Path, required=True, help="all_measures.csv, of the UCL corpus"
    )
    parser.add_argument(
        "--items", type=Path, required=True, help="items_ClassicGP.pivot.csv, of the SAP benchmark"
    )
    parser.add_argument("--effects", type=Path, required=True, help="its by_item.rds, saved as CSV")
    parser.add_argument(
        "--runs",
        type=Path,
        nargs="+",
        default=[STORED_RUN],
        help="word-order runs of neural models",
    )
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    paths = [options.treebank, options.ucl, options.items, options.effects, *options.runs]
    if missing := [path for path in paths if not path.exists()]:
        parser.error(f"there is no {missing[0]}")
    out = options.out
    out.mkdir(parents=True, exist_ok=True)

    trees = write_trees(options.treebank, out)
    trained = {name: out / "models" / name for name in [*NGRAMS, *NEURAL]}
    for name, folder in trained.items():
        train(name, trees, folder)
    fits = reading_fits(
        read_ucl(options.ucl), [*map(str, trained.values()), GPT2, SMOL], out / "reading"
    )
    scores = typology_scores(options.runs, out / "wordorder")
    draw(fits, scores, out / "reading_and_typology.png")

    table = fits.delta_loglik.unstack("response").rename(columns=RESPONSES)
    table["perplexity"] = fits.perplexity[next(iter(RESPONSES))]
    print(
        table.join(scores).sort_values("first pass", ascending=False).round(4).to_string(),
        end="\n\n",
    )
    print(rank_correlations(fits, scores).round(2).to_string(), end="\n\n")
    print(
        garden_paths(options.items, options.effects, [GPT2, trained["rnng-td"]], fits).to_string()
    )


if __name__ == "__main__":
    main()
