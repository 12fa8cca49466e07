"""N-grams of any order, on words or on action sequences."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from hf_synlm.arrays import Floats, perplexity
from hf_synlm.corpora.encoding import Encoding
from hf_synlm.corpora.folds import Corpus
from hf_synlm.corpora.subwords import END
from hf_synlm.inputs import limits
from hf_synlm.inputs.errors import InputError
from hf_synlm.kernels.trie import BackoffModel, walk
from hf_synlm.models.ngram.kneser_ney import fit_kneser_ney
from hf_synlm.scoring.measurement import Measurement
from hf_synlm.studies.config import WordOrderConfig
from hf_synlm.studies.families.protocol import Family, Fitted, Saveable, Stages, training_share
from hf_synlm.trees.actions import Strategy
from hf_synlm.trees.forest import Forest

_NAME = re.compile(r"([1-9][0-9]{0,8})-?gram(?:-(td|lc|bu))?")


def parse_ngram_name(name: str) -> tuple[int, Strategy] | None:
    match = _NAME.fullmatch(name.lower())
    if match and int(match[1]) > limits.NGRAM_ORDER:
        raise InputError(f"{name} is past the limit of order {limits.NGRAM_ORDER}")
    return (int(match[1]), cast(Strategy, match[2] or "words")) if match else None


class NgramFamily(Family):
    saves_models = True
    shares_jobs = True

    def name(self, typed: str, config: WordOrderConfig) -> str | None:
        parsed = parse_ngram_name(typed)
        return f"{parsed[0]}gram-{parsed[1]}".removesuffix("-words") if parsed else None

    def fit(self, models: Sequence[str], corpora: Sequence[Corpus], config: WordOrderConfig, device: str) -> Stages:
        [corpus] = corpora
        orders: dict[Strategy, dict[str, int]] = defaultdict(dict)
        for model in models:
            order, strategy = cast(tuple[int, Strategy], parse_ngram_name(model))
            orders[strategy][model] = order
        for stage in config.stages:
            train = training_share(corpus, stage)
            for strategy, own in orders.items():
                encoding = corpus.fold.encoding(strategy)
                fitted = fit_kneser_ney(encoding.encode(train), list(own.values()))
                yield _Ngrams(dict(zip(own, fitted, strict=True)), encoding, corpus, stage)


@dataclass
class _Ngrams(Fitted):
    models: dict[str, BackoffModel]
    encoding: Encoding
    corpus: Corpus
    stage: float

    def __post_init__(self) -> None:
        self.rows = {name: name for name in self.models}

    def measure(self) -> list[dict[str, Measurement]]:
        """Per token. The paper trains on the end of sentence but leaves it out of the perplexity."""
        stream = self.encoding.encode(self.corpus.test).ended_by(END).tokens
        scored = stream != END
        costs = {name: walk(model, stream, END).nats for name, model in self.models.items()}
        tokens = int(scored.sum())
        return [
            {
                name: Measurement(perplexity(nats[scored].sum(), tokens), float(nats.sum()))
                for name, nats in costs.items()
            }
        ]

    def sentence_nats(self, member: int, sentences: Forest) -> dict[str, Floats]:
        ended = self.encoding.encode(sentences).ended_by(END)
        return {name: ended.totals(walk(model, ended.tokens, END).nats) for name, model in self.models.items()}

    def saveable(self, member: int, model: str) -> Saveable:
        from hf_synlm.models.ngram.modeling import NgramForCausalLM

        wrapped = NgramForCausalLM._of(self.models[model], self.encoding)
        return Saveable(wrapped, self.encoding, {"smoothing": "modified Kneser-Ney", "order": wrapped.config.order})
