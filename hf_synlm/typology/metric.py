"""The `evaluate` module hf_synlm/typology."""

from collections import Counter
from importlib import resources
from typing import Any

import datasets
import evaluate
import pandas as pd

from hf_synlm.grammar.loading import load_grammar
from hf_synlm.io.errors import InputError, some
from hf_synlm.io.notes import note
from hf_synlm.reporting.cards import citations
from hf_synlm.typology.assessment import Assessment
from hf_synlm.typology.perplexities import BITS_PER_SENTENCE, UNNAMED_MODEL
from hf_synlm.typology.sources import votes_for


class Typology(evaluate.Metric):
    """How well the orders that a model finds easy match those that are common. metric_card.md describes it."""

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description=(resources.files("hf_synlm.typology") / "metric_card.md").read_text(
                encoding="utf-8"
            ),
            citation=citations(),
            inputs_description="orders: every order's name, once. perplexities: one for each order.",
            # float32 would round away differences that decide ranks.
            features=datasets.Features(
                {"orders": datasets.Value("string"), "perplexities": datasets.Value("float64")}
            ),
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
        names = [known.order(order) for order in orders]
        counts = Counter(names)
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise InputError(
                f"orders are repeated: {some(repeated)}; give the mean of each order's perplexities"
            )
        if missing := [name for name in known.names if name not in counts]:
            raise InputError(f"orders are missing: {some(missing)}")
        runs = pd.DataFrame(
            {
                "model": UNNAMED_MODEL,
                "fold": 0,
                "order": names,
                "comp": "",
                cost: perplexities,
            }
        )
        wrong = runs[~runs[cost].astype(float).between(0, float("inf"), inclusive="neither")]
        if len(wrong):
            raise InputError(
                f"the perplexity of {some(wrong['order'])} is NaN, infinite or not positive"
            )
        assessment = Assessment(
            runs, known, votes_for(known, frequencies, weighting), keep_diverged
        )
        assessment.require_scores("hf_synlm/typology")
        low = runs[runs[cost] < 1]
        if len(low) and not bits_per_sentence:
            note(
                f"hf_synlm/typology: the value of {some(low['order'])} is no perplexity, which is at least 1"
            )
        for text in assessment.warnings:
            note(f"hf_synlm/typology: {text}")
        scores = assessment.scores(tests=False)
        return {
            **dict(zip(scores["metric"], scores["mean"].tolist(), strict=True)),
            "top3": assessment.easiest(UNNAMED_MODEL),
        }
