"""A pretrained causal language model, prompted with a few training sentences."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from hf_synlm.arrays import Floats, perplexity
from hf_synlm.corpora.folds import Corpus
from hf_synlm.inputs.errors import InputError
from hf_synlm.runs.executors import core_count
from hf_synlm.scoring.measurement import Measurement
from hf_synlm.studies.config import FewShot, WordOrderConfig
from hf_synlm.studies.families.protocol import Family, Fitted, Stages
from hf_synlm.trees.forest import Forest

_PREFIX = "fewshot:"
_TRIAL_SENTENCES = 32


@lru_cache(maxsize=1)
def _loaded(name: str, device: str, dtype: str) -> tuple[Any, Any]:
    from hf_synlm.models.loading import load_checkpoint, silence_progress_bars

    silence_progress_bars()
    return load_checkpoint(name, device, dtype)[:2]


class FewShotFamily(Family):
    placement = "whole"

    def name(self, typed: str, config: WordOrderConfig) -> str | None:
        return _PREFIX + typed[len(_PREFIX) :] if typed.lower().startswith(_PREFIX) else None

    def settings(self, model: str, config: WordOrderConfig) -> dict[str, Any]:
        if model == _PREFIX:
            raise InputError(f"name a model after {_PREFIX}, as in {_PREFIX}HuggingFaceTB/SmolLM2-135M")
        return config.fewshot.model_dump(exclude={"batch_size"})

    def fit(self, models: Sequence[str], corpora: Sequence[Corpus], config: WordOrderConfig, device: str) -> Stages:
        [model], [corpus] = models, corpora
        yield _Prompted(model, corpus, config.fewshot, device)

    def trial_seconds(self, model: str, corpora: Sequence[Corpus], config: WordOrderConfig, device: str) -> float:
        prompted = _Prompted(model, corpora[0], config.fewshot, device)
        test = corpora[0].test.first(config.fewshot.sentences)
        seconds = []
        for count in (1, 1, _TRIAL_SENTENCES):  # the first loads the model; the second times the prompt
            start = time.perf_counter()
            prompted.sentence_nats(0, test.first(count))
            seconds.append(time.perf_counter() - start)
        return seconds[1] + max(seconds[2] - seconds[1], 0) * max(1, len(test) / _TRIAL_SENTENCES)


@dataclass
class _Prompted(Fitted):
    model: str
    corpus: Corpus
    settings: FewShot
    device: str
    stage: float = 1.0

    def __post_init__(self) -> None:
        self.rows = {self.model: self.model}

    def measure(self) -> list[dict[str, Measurement]]:
        """Per token of the model's own tokenizer. The full stop stands for the end of the sentence."""
        test = self.corpus.test.first(self.settings.sentences)
        nats, tokens = self._score(test)
        return [{self.model: Measurement(perplexity(nats.sum(), tokens), float(nats.sum()), len(test))}]

    def sentence_nats(self, member: int, sentences: Forest) -> dict[str, Floats]:
        return {self.model: self._score(sentences)[0]}

    def _score(self, sentences: Forest) -> tuple[Floats, int]:
        import torch

        from hf_synlm.scoring.fewshot import fewshot_nats

        if self.settings.shots > len(self.corpus.train):
            raise InputError(
                f"{self.settings.shots} shots is more than the {len(self.corpus.train)} training sentences"
            )
        torch.set_num_threads(core_count())
        model, tokenizer = _loaded(self.model.removeprefix(_PREFIX), self.device, self.settings.dtype)
        shots = self.corpus.train.first(self.settings.shots).texts()
        return fewshot_nats(model, tokenizer, shots, sentences.texts(), self.settings.batch_size)
