"""A group of neural models in training, as the lines of a study's table and as checkpoints.

The group has a member for each language. A line is a model with one way of scoring it. An RNNG or a
Transformer Grammar is called a parser here, and has two lines. Its own line searches for the trees
of plain words, and its joint line scores the words together with their true (gold) tree.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from hf_synlm.arrays import perplexity
from hf_synlm.data.texts import CorpusTexts
from hf_synlm.models.language_model import Method
from hf_synlm.models.learner import Checkpoint, Fitted, Learner, Line, Workload
from hf_synlm.models.neural.group_model import GroupModel
from hf_synlm.models.neural.references import bits_per_word, oracle_bits, trigram_bits
from hf_synlm.models.scores import Scores
from hf_synlm.search.beam import Beam
from hf_synlm.training.checkpoints import PER_WORD, gold_units
from hf_synlm.training.loop import Training
from hf_synlm.training.sizing import parameter_count
from hf_synlm.trees.actions import mean_stack_depth
from hf_synlm.trees.forest import Forest

# This scores text as training read it: with its gold trees, and in blocks if training used those.
_AS_TRAINED = Method(trees="given", in_blocks=True)
# The beam and the gold tree are scored by different kernels, whose sums differ by less than this.
_ROUNDING_NATS = 1e-3
_CURVE_DIGITS = 4
# For each member, the figures that its result holds besides its costs.
_Figures = list[dict[str, Any]]
_Extras = Callable[[Sequence[CorpusTexts], Sequence[Scores]], _Figures]


@dataclass
class TrainedGroup:
    """The neural models of one workload, during or after their training.

    Attributes:
        work: The job. Its `corpora` are the languages, and its `learners` are the model names that
            share this training and differ only in how they are scored.
        model: The group of models, as something that scores text.
        training: The training loop, which changes that group's weights in place.
    """

    work: Workload
    model: GroupModel
    training: Training

    def fitted(self, stage: float, validation_sentences: int | None = None) -> Fitted:
        """Return the table's lines for the weights as they are now.

        Args:
            stage: The share of the training that is done.
            validation_sentences: How many sentences give the validation loss, or None for all.
        """
        validation = [
            CorpusTexts(corpus.trees("validation").first(validation_sentences))
            for corpus in self.work.corpora
        ]
        parameters = parameter_count(self.model.group.model)
        model_facts = [
            {"parameters": parameters, "validation_loss": float(scores.nats.mean())}
            for scores in self.model.score_members(validation, _AS_TRAINED)
        ]
        lines = {}  # by name, since several learners may have the same joint line
        for learner in self.work.learners:
            if self.model.is_parser:
                _, joint_name = learner.line_names
                joint = self._gold_line(joint_name)
                lines[joint.name] = _with_extras(joint, lambda tests, scores: model_facts)
            own = _with_extras(self._own_line(learner), lambda tests, scores: model_facts)
            if stage == 1:
                own = _with_extras(own, partial(self._learning, own.method))
            lines[own.name] = own
        return Fitted(stage, list(lines.values()), self._checkpoint)

    def _own_line(self, learner: Learner) -> Line:
        """Return the line with the learner's own name.

        A `-marginal` model sums over the true grammar's parses of a sentence, of which the setting
        `parses` gives the most. With the setting `guide`, a search never prunes those parses.
        """
        name, settings = learner.name, learner.settings
        if learner.design.is_marginal:
            return Line(name, self.model, Method(trees="sum"), parses=settings["parses"])
        if not self.model.is_parser:
            return self._gold_line(name)
        return Line(
            name,
            self.model,
            Method(trees="search", beam=Beam(**settings["beam"])),
            _per_word_without_ends,
            sentences=settings["search_sentences"],
            parses=settings["parses"] if settings["guide"] else None,
            extras=self._search_errors,
        )

    def _gold_line(self, name: str) -> Line:
        """Return a line that scores the sequence that the model was trained on."""
        extras = self._stack_depths if self.model.is_parser else None
        return Line(name, self.model, _AS_TRAINED, self._per_gold_unit, extras=extras)

    def _per_gold_unit(self, scores: Scores, test: Forest) -> float:
        """Return the perplexity per token of the gold sequences.

        Most models count each token and each end. An RNNG counts every action and every subword.
        """
        group = self.model.group
        units = group.architecture.joint_units(group.config, self.model.encoding.encode(test))
        return perplexity(scores.total_nats, units)

    def _stack_depths(self, tests: Sequence[CorpusTexts], scores: Sequence[Scores]) -> _Figures:
        """Return each member's mean size of the parser's stack, on its gold test trees."""
        actions: Any = self.work.learners[0].design.actions  # top-down or left-corner
        return [{"stack_depth": mean_stack_depth(test.trees, actions)} for test in tests]

    def _search_errors(self, tests: Sequence[CorpusTexts], scores: Sequence[Scores]) -> _Figures:
        golds = self.model.score_members(tests, _AS_TRAINED)
        return [{"search_error": error} for error in map(search_error, scores, golds)]

    def _learning(
        self, method: Method, tests: Sequence[CorpusTexts], scores: Sequence[Scores]
    ) -> _Figures:
        """Return what tells whether each member has learnt: a trigram's loss, and its own curve.

        A line that sums over trees gives the probability of the words alone, so its trigram reads
        words. Any other line's trigram reads the same tokens as the model does.
        """
        figures = []
        for member, corpus in enumerate(self.work.corpora):
            encoding = self.model.encoding
            if method.trees != "given":
                encoding = corpus.fold.encoding("words")
            train = corpus.trees("train")
            trigram = trigram_bits(encoding, train, tests[member].trees)
            curve = self._curve(member, train)
            figures.append({"trigram_bits_per_word": trigram, "learning_curve": curve})
        return figures

    def _curve(self, member: int, train: Forest) -> dict[str, Any]:
        """Return one member's validation loss at each check, and a trigram's and the grammar's.

        Training checks the loss at even intervals, always on the same sentences.
        """
        corpus, training = self.work.corpora[member], self.training
        checked = corpus.trees("validation").take(training.checked_rows)
        bits = [bits_per_word(point.nats[member], checked) for point in training.curve]
        epochs = [point.share * training.recipe.epochs for point in training.curve]
        stop = training.checks_made(member)  # a member may have stopped before the others
        return {
            "epochs": np.round(epochs[:stop], _CURVE_DIGITS).tolist(),
            "bits_per_word": np.round(bits[:stop], _CURVE_DIGITS).tolist(),
            "trigram": trigram_bits(self.model.encoding, train, checked),
            "oracle": oracle_bits(corpus, checked),
        }

    def _checkpoint(self, learner: Learner, member: int) -> Checkpoint:
        """Return a member for saving, with its recipe and the unit of each of its results."""
        recipe = {"recipe": learner.settings["training"]}  # its name, and then its values
        recipe |= self.training.recipe.model_dump(exclude_none=True)
        recipe |= {"seed": self.work.seeds[member], "precision": learner.settings["precision"]}
        units = gold_units(self.model.encoding, self.model.block_size)
        if self.model.is_parser:
            joint_unit = self.model.group.architecture.joint_unit or units["perplexity"]
            units = {
                "perplexity": "word, ends not scored, by beam search",
                "bits_per_word": f"{PER_WORD}, by beam search",
                "joint_perplexity": joint_unit,
                "joint_bits_per_word": units["bits_per_word"],
            }
        return Checkpoint(self.model.group.member(member), self.model.encoding, recipe, units)


def search_error(searched: Scores, gold: Scores) -> float:
    """Return the percentage of sentences on which the search certainly missed probability.

    Those are the sentences whose cost in the scores `searched` is higher than the cost of their
    gold tree alone, in the scores `gold`.
    """
    is_covered = searched.sentence_nats <= gold.sentence_nats + _ROUNDING_NATS
    return 100 * float(np.mean(~is_covered))


def _with_extras(line: Line, extras: _Extras) -> Line:
    """Return the line with further figures, after those that it already has."""

    def both(tests: Sequence[CorpusTexts], scores: Sequence[Scores]) -> _Figures:
        earlier = line.extras(tests, scores) if line.extras else [{}] * len(tests)
        return [old | new for old, new in zip(earlier, extras(tests, scores), strict=True)]

    return replace(line, extras=both)


def _per_word_without_ends(scores: Scores, test: Forest) -> float:
    """Return the perplexity per word without the ends, as in Kuribayashi et al. (2024)."""
    return perplexity(scores.total_without_ends, len(test.sentences.tokens))
