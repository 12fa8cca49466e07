"""A pretrained causal language model as a row, prompted with a few training sentences."""

import time

import numpy as np

from hf_synlm.arrays import Floats, perplexity
from hf_synlm.devices import core_count, torch_threads
from hf_synlm.evaluation.measurement import Measurement
from hf_synlm.io.errors import InputError
from hf_synlm.models.architecture import Fields
from hf_synlm.models.registry import Design
from hf_synlm.studies.comparison.learner import Fitted, Learner, Row, Stages, Workload
from hf_synlm.studies.comparison.settings import ComparisonSettings, FewShot
from hf_synlm.trees.forest import Forest

_TRIAL_SENTENCES = 32


class FewShotRow(Learner):
    placement = "whole"

    def reads(self, design: Design) -> set[str]:
        return {"pairs", "fewshot", "device"}

    def defaults(self, design: Design, config: ComparisonSettings) -> Fields:
        return FewShot().model_dump(exclude={"batch_size"}) | super().defaults(design, config)

    def given(self, design: Design, config: ComparisonSettings) -> Fields:
        return config.fewshot.model_dump(exclude={"batch_size"}, exclude_unset=True) | super().given(design, config)

    def device(self, row: Row, config: ComparisonSettings) -> str:
        return "cpu" if config.scheduler and config.device == "auto" else config.device

    def fit(self, work: Workload) -> Stages:
        [row], [corpus] = work.rows, work.corpora

        def measure() -> list[dict[str, Measurement]]:
            """Per token of the model's own tokenizer. The full stop stands for the end of the sentence."""
            test = corpus.test.first(row.settings["sentences"])
            nats, tokens = _score(work, test, by_word=work.keeps_words)
            total, by_word = float(nats.sum()), nats.copy if work.keeps_words else None
            return [{row.name: Measurement(perplexity(total, tokens), total, len(test), word_nats=by_word)}]

        yield Fitted(1.0, measure, lambda member, pairs: {row.name: _score(work, pairs, cycle=len(pairs) // 2)[0]})

    def trial_seconds(self, work: Workload) -> float:
        test = work.corpora[0].test.first(work.rows[0].settings["sentences"])
        seconds, prompts = [], work.rows[0].settings["prompts"]
        for count in (1, prompts, prompts + _TRIAL_SENTENCES):  # the first loads the model; the second times prompts
            start = time.perf_counter()
            _score(work, test.first(count))
            seconds.append(time.perf_counter() - start)
        return seconds[1] + max(seconds[2] - seconds[1], 0) * max(1, len(test) / _TRIAL_SENTENCES)


def _score(work: Workload, sentences: Forest, by_word: bool = False, cycle: int | None = None) -> tuple[Floats, int]:
    """The cost of each sentence, or of each word and end, and the number of tokens.

    The prompts are dealt over the sentences in turn, and again from the first after `cycle` of them. So both
    sentences of a minimal pair get the same one.
    """
    from hf_synlm.models.loading import load_checkpoint
    from hf_synlm.models.pretrained.fewshot import fewshot_nats, fewshot_word_nats

    [row], [corpus] = work.rows, work.corpora
    shots, prompts = row.settings["shots"], row.settings["prompts"]
    if shots * prompts > len(corpus.train):
        raise InputError(f"{prompts} prompts of {shots} shots is more than the {len(corpus.train)} training sentences")
    if row.name not in work.kept:
        work.kept.clear()  # two models may not fit
        work.kept[row.name] = load_checkpoint(row.design.fields["pretrained"], work.device, row.settings["dtype"])[:2]
    model, tokenizer = work.kept[row.name]
    score, examples = fewshot_word_nats if by_word else fewshot_nats, corpus.train.first(shots * prompts).texts()
    prompt_of = np.arange(len(sentences)) % (cycle or len(sentences)) % prompts
    prompt_of_cost = np.repeat(prompt_of, sentences.sentences.lengths + 1) if by_word else prompt_of
    nats, tokens = np.empty(len(prompt_of_cost)), 0
    with torch_threads(core_count()):
        for prompt in np.unique(prompt_of):
            texts = sentences.take(np.flatnonzero(prompt_of == prompt)).texts()
            given = examples[prompt * shots : (prompt + 1) * shots]
            nats[prompt_of_cost == prompt], count = score(
                model, tokenizer, given, texts, work.config.fewshot.batch_size
            )
            tokens += count
    return nats, tokens
