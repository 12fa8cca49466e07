"""The `evaluate` module hf_synlm/typology."""

from collections import Counter
from importlib import resources
from typing import Any

import datasets
import evaluate
import pandas as pd

from hf_synlm.grammar.loading import load_grammar
from hf_synlm.grammar.switches import Orders
from hf_synlm.io.errors import InputError, some
from hf_synlm.io.notes import note
from hf_synlm.reporting.cards import citations
from hf_synlm.typology.assessment import Assessment
from hf_synlm.typology.perplexities import BITS_PER_SENTENCE, UNNAMED_MODEL
from hf_synlm.typology.sources import votes_for


class Typology(evaluate.Metric):
    """A metric of how well the orders that a model finds easy match those that are common.

    The file metric_card.md describes its arguments and its results.
    """

    def _info(self) -> evaluate.MetricInfo:
        card = resources.files("hf_synlm.typology") / "metric_card.md"
        # float32 would round away differences that decide ranks.
        features = {"orders": datasets.Value("string"), "perplexities": datasets.Value("float64")}
        return evaluate.MetricInfo(
            description=card.read_text(encoding="utf-8"),
            citation=citations(),
            inputs_description=(
                "orders: The name of every word order of the grammar, once each. "
                "perplexities: The model's perplexity on each of those orders."
            ),
            features=datasets.Features(features),
        )

    def _compute(
        self,
        orders: list[str],
        perplexities: list[float],
        grammar: str | None = None,
        frequencies: str | None = None,
        weighting: str = "language",
        keep_diverged: bool = False,
        bits_per_sentence: bool = False,
    ) -> dict[str, Any]:
        known = load_grammar(grammar).orders
        cost = BITS_PER_SENTENCE if bits_per_sentence else "perplexity"
        names = _each_order_once(known, orders)
        # `Assessment` takes a study's results, so make those of one model, fold and variant.
        runs = pd.DataFrame(
            {"model": UNNAMED_MODEL, "fold": 0, "order": names, "comp": "", cost: perplexities}
        )
        is_valid = runs[cost].astype(float).between(0, float("inf"), inclusive="neither")
        if not is_valid.all():
            wrong = some(runs[~is_valid]["order"])
            raise InputError(f"the perplexity of {wrong} is NaN, infinite or not positive")

        votes = votes_for(known, frequencies, weighting)  # how common each order is
        assessment = Assessment(runs, known, votes, keep_diverged)
        assessment.require_scores(source="hf_synlm/typology")
        low = runs[runs[cost] < 1]
        if len(low) and not bits_per_sentence:
            cause = f"the value of {some(low['order'])} is no perplexity, which is at least 1"
            note(f"hf_synlm/typology: {cause}")
        for text in assessment.warnings:
            note(f"hf_synlm/typology: {text}")
        # These have no p-values or intervals, and their `mean` is over the one fold.
        scores = assessment.scores(tests=False)
        by_metric = dict(zip(scores["metric"], scores["mean"].tolist(), strict=True))
        three_easiest_orders = assessment.easiest(UNNAMED_MODEL)
        return {**by_metric, "top3": three_easiest_orders}


def _each_order_once(known: Orders, typed: list[str]) -> list[str]:
    """Return the orders as the grammar spells them, and check that each is there just once."""
    names = [known.order(order) for order in typed]
    counts = Counter(names)
    repeated = [name for name, count in counts.items() if count > 1]
    if repeated:
        raise InputError(
            f"orders are repeated: {some(repeated)}; give the mean of each order's perplexities"
        )
    missing = [name for name in known.names if name not in counts]
    if missing:
        raise InputError(f"orders are missing: {some(missing)}")
    return names
