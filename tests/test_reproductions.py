"""Full-size reproductions of published figures, which take two hours of a core.

Run them with `pytest -m reproduction`.
"""

import numpy as np
import pandas as pd
import pytest

from hf_synlm import load_run

pytestmark = pytest.mark.reproduction


@pytest.fixture
def authors(shared, synlm, tmp_path):
    def frames(*flags):
        synlm(
            "wordorder",
            "--out",
            tmp_path,
            "--grammar",
            shared / "data/basic-grammar.gr",
            "--tokenizer",
            "sentencepiece",
            "--training-seed",
            1,
            *flags,
        )
        return load_run(tmp_path)

    return frames


def test_the_ngram_table(authors, shared):
    frames = authors("--unit", "paper")
    both = frames["perplexities"].merge(
        pd.read_csv(shared / "expected/ngram-perplexities-fold0.csv"),
        on=["model", "fold", "order", "comp"],
    )
    assert len(both) == 1_536
    np.testing.assert_allclose(both.perplexity_x, both.perplexity_y, rtol=1e-12)
    expected = pd.read_csv(shared / "expected/ngram-scores.csv").set_index(["model", "metric"])
    np.testing.assert_allclose(
        frames["scores"].set_index(["model", "metric"]).loc[expected.index, ["mean", "std"]],
        expected,
        atol=0.1,
    )


@pytest.mark.parametrize(
    ("model", "published"), [("transformer", 9.575), ("lstm", 8.265), ("srn", 27.7)]
)
def test_sequence_models(authors, model, published):
    orders = "LLLLLL,RRRRRR" if model == "transformer" else "LLLLLL"
    means = (
        authors("--models", model, "--folds", 0, "--orders", orders)["perplexities"]
        .groupby("order")
        .perplexity.mean()
    )
    assert means["LLLLLL"] == pytest.approx(published, rel=0.03)
    assert model != "transformer" or means["RRRRRR"] > means["LLLLLL"]


@pytest.mark.parametrize(
    ("model", "published", "tolerance"),
    [("rnng-td", 1.857, 0.03), ("srnng-td", 2.73, 0.06), ("srnng-lc", 2.84, 0.06)],
)
def test_rnngs(authors, model, published, tolerance):
    runs = authors(
        "--models",
        model,
        "--folds",
        0,
        "--orders",
        "LLLLLL",
        "--comp",
        "L",
        "--search-sentences",
        10,
    )["perplexities"]
    assert runs.set_index("model").perplexity[f"{model}-joint"] == pytest.approx(
        published, rel=tolerance
    )
