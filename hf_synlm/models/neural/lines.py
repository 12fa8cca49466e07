"""A group of neural models in training, as the lines of a study's table and as checkpoints."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from hf_synlm.arrays import perplexity
from hf_synlm.data.texts import CorpusTexts
from hf_synlm.models.language_model import Method
from hf_synlm.models.learner import Checkpoint, Fitted, Learner, Line, Workload
from hf_synlm.models.neural.group_model import GroupModel
from hf_synlm.models.recipe import Recipe
from hf_synlm.models.scores import Scores
from hf_synlm.search.beam import Beam
from hf_synlm.training.checkpoints import PER_WORD, gold_units
from hf_synlm.training.sizing import parameter_count
from hf_synlm.trees.actions import mean_stack_depth
from hf_synlm.trees.forest import Forest

_AS_TRAINED = Method(trees="given", in_blocks=True)
# The beam and the gold tree are scored by different kernels, whose float32 sums differ by less than this.
_ROUNDING_NATS = 1e-3
_Figures = list[dict[str, float]]


@dataclass
class TrainedGroup:
    work: Workload
    model: GroupModel
    recipe: Recipe

    def fitted(self, stage: float, validation_sentences: int | None = None) -> Fitted:
        """The lines of the weights as they are now. A parser's gold trees have the line NAME-joint."""
        validation = [
            CorpusTexts(corpus.trees("validation").first(validation_sentences))
            for corpus in self.work.corpora
        ]
        about = [
            {
                "parameters": parameter_count(self.model.group.model),
                "validation_loss": float(scores.nats.mean()),
            }
            for scores in self.model.score_members(validation, _AS_TRAINED)
        ]
        lines = {}
        for learner in self.work.learners:
            name, settings = learner.name, learner.settings
            if self.model.is_parser or not learner.design.is_marginal:
                gold, extras = learner.lines[-1], partial(self._gold_extras, about)
                lines[gold] = Line(
                    gold, self.model, _AS_TRAINED, self._per_gold_unit, extras=extras
                )
            if learner.design.is_marginal:
                lines[name] = Line(
                    name,
                    self.model,
                    Method(trees="sum"),
                    parses=settings["parses"],
                    extras=lambda *_: about,
                )
            elif self.model.is_parser:
                lines[name] = Line(
                    name,
                    self.model,
                    Method(trees="search", beam=Beam(**settings["beam"])),
                    _per_word_without_ends,
                    sentences=settings["search_sentences"],
                    parses=settings["parses"] if settings["guide"] else None,
                    extras=partial(self._search_extras, about),
                )
        return Fitted(stage, list(lines.values()), self._checkpoint)

    def _per_gold_unit(self, scores: Scores, test: Forest) -> float:
        group = self.model.group
        return perplexity(
            scores.total_nats,
            group.architecture.joint_units(group.config, self.model.encoding.encode(test)),
        )

    def _gold_extras(
        self, about: _Figures, tests: Sequence[CorpusTexts], scores: Sequence[Scores]
    ) -> _Figures:
        actions = self.work.learners[0].design.actions
        if not (self.model.is_parser and actions in ("td", "lc")):
            return about
        depths = [mean_stack_depth(test.trees, actions) for test in tests]  # type: ignore[arg-type]
        return [
            {"stack_depth": depth} | figures for depth, figures in zip(depths, about, strict=True)
        ]

    def _search_extras(
        self, about: _Figures, tests: Sequence[CorpusTexts], scores: Sequence[Scores]
    ) -> _Figures:
        errors = map(search_error, scores, self.model.score_members(tests, _AS_TRAINED))
        return [
            {"search_error": error} | figures for error, figures in zip(errors, about, strict=True)
        ]

    def _checkpoint(self, learner: Learner, member: int) -> Checkpoint:
        recipe = self.recipe.model_dump(exclude_none=True)
        recipe |= {"seed": self.work.seeds[member], "precision": learner.settings["precision"]}
        units = gold_units(self.model.encoding, self.model.block_size)
        if self.model.is_parser:
            joint = units | {
                "perplexity": self.model.group.architecture.joint_unit or units["perplexity"]
            }
            units = {
                "perplexity": "word, ends not scored, by beam search",
                "bits_per_word": f"{PER_WORD}, by beam search",
            }
            units |= {f"joint_{name}": unit for name, unit in joint.items()}
        return Checkpoint(self.model.group.member(member), self.model.encoding, recipe, units)


def search_error(searched: Scores, gold: Scores) -> float:
    """The percentage of sentences for which the beam holds less than the gold tree alone."""
    return 100 * float(np.mean(~(searched.sentence_nats <= gold.sentence_nats + _ROUNDING_NATS)))


def _per_word_without_ends(scores: Scores, test: Forest) -> float:
    """From the prefix probability of the last word, as in the paper."""
    return perplexity(scores.total_without_ends, len(test.sentences.tokens))
