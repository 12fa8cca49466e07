"""A pretrained causal language model in a study, where it is named `fewshot:HUB_ID`.

It reads each test sentence after a prompt of a few training sentences, which are called shots.
"""

import time
from typing import TYPE_CHECKING

from hf_synlm.arrays import perplexity
from hf_synlm.devices import core_count, torch_threads
from hf_synlm.io.errors import InputError
from hf_synlm.models.architecture import Fields
from hf_synlm.models.hub_names import locate
from hf_synlm.models.language_model import Method
from hf_synlm.models.learner import Fitted, Learner, Line, Stages, Workload
from hf_synlm.models.scores import Scores
from hf_synlm.trees.forest import Forest

if TYPE_CHECKING:
    from hf_synlm.studies.comparison.settings import ComparisonSettings

_TRIAL_SENTENCES = 32


class FewShotLearner(Learner):
    """A learner that changes no weights, and only puts a few training sentences in a prompt."""

    placement = "whole"  # one job at a time has the whole machine

    def settings_read(self) -> set[str]:
        """Return the study's settings that matter here. `pairs` is the number of minimal pairs."""
        return {"pairs", "fewshot", "device"}

    def default_settings(self, config: "ComparisonSettings") -> Fields:
        """Return the defaults of the settings that decide its results.

        The batch size is not one of them. The model's commit is, so that a moving branch cannot mix
        two models' results.
        """
        default_fewshot = type(config.fewshot)()
        prompting = default_fewshot.model_dump(exclude={"batch_size"})
        commit = locate(self.design.fields["pretrained"]).commit
        return prompting | {"commit": commit} | super().default_settings(config)

    def given_settings(self, config: "ComparisonSettings") -> Fields:
        """Return those of the same settings that the user gave."""
        prompting = config.fewshot.model_dump(exclude={"batch_size"}, exclude_unset=True)
        return prompting | super().given_settings(config)

    def device(self, config: "ComparisonSettings") -> str:
        # A Dask cluster's devices are not known here, so its GPUs are used only if the user asks.
        return "cpu" if config.scheduler and config.device == "auto" else config.device

    def fit(self, work: Workload) -> Stages:
        with torch_threads(core_count()):
            yield Fitted(stage=1.0, lines=[self._line(work)])

    def trial_seconds(self, work: Workload) -> float:
        """Estimate the seconds that `work` will take, by scoring a few of its test sentences."""
        prompts = self.settings["prompts"]
        line = self._line(work)

        def seconds_for(sentences: int) -> float:
            start = time.perf_counter()
            line.test_scores(work, sentences)
            return time.perf_counter() - start

        with torch_threads(core_count()):
            seconds_for(1)  # the first run is slow, so it is not counted
            # With one sentence for each prompt, nearly all of the time goes to reading the prompts.
            for_prompts = seconds_for(prompts)
            for_sentences = max(seconds_for(prompts + _TRIAL_SENTENCES) - for_prompts, 0)
        sentences = len(work.corpora[0].test.first(line.sentences))  # the user's limit, if any
        return for_prompts + for_sentences * max(1, sentences / _TRIAL_SENTENCES)

    @property
    def _checkpoint(self) -> str:
        """The model's name, with the commit that its other results in the study were made with.

        A local folder has no commit.
        """
        name, commit = self.design.fields["pretrained"], self.settings["commit"]
        return f"{name.partition('@')[0]}@{commit}" if commit else name

    def _line(self, work: Workload) -> Line:
        """Return the model with its prompts, to be scored as one line of the study's table."""
        from hf_synlm.models.loading import load_checkpoint
        from hf_synlm.models.pretrained.fewshot import FewShotModel

        [corpus] = work.corpora
        shots, count = self.settings["shots"], self.settings["prompts"]
        if shots * count > len(corpus.train):
            raise InputError(
                f"{count} prompts of {shots} shots is more than the {len(corpus.train)} training "
                "sentences"
            )
        cache = work.kept  # it lasts from one job to the next
        if self.name not in cache:
            cache.clear()  # two models may not fit in memory
            cache[self.name] = load_checkpoint(
                self._checkpoint, work.device, self.settings["dtype"]
            )
        model, tokenizer, _encoding = cache[self.name]
        examples = corpus.train.first(shots * count).texts()
        prompts = [examples[prompt * shots : (prompt + 1) * shots] for prompt in range(count)]
        # `word_ends` moves the cost of a word's ending from the next word to that word. It is
        # needed only if the study stores each word's cost, which `keeps_words` says.
        method = Method(batch_size=work.config.fewshot.batch_size, word_ends=work.keeps_words)
        prompted = FewShotModel(self.name, model, tokenizer, prompts)
        return Line(self.name, prompted, method, _per_token, sentences=self.settings["sentences"])


def _per_token(scores: Scores, test: Forest) -> float:
    """Return the perplexity per token of the model's own tokenizer.

    `FewShotModel` puts a full stop after each sentence, which stands for its end. The entry that
    the scores have for the end itself costs nothing, and is not counted.
    """
    return perplexity(scores.total_nats, len(scores.nats) - len(test))
