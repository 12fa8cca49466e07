"""Fitting a study's n-gram models, of all orders at once, and scoring its test sets with them.

An order is here the n of an n-gram, and never a word order.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

from hf_synlm.arrays import Floats, Ints, Sequences, ended_offsets, perplexity
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.subwords import END
from hf_synlm.models.counts.trie import BackoffModel, walk
from hf_synlm.models.encoded import EncodedModel, encoded_tokens
from hf_synlm.models.language_model import Method
from hf_synlm.models.learner import (
    Checkpoint,
    Fitted,
    Learner,
    Line,
    Stages,
    Workload,
    training_share,
)
from hf_synlm.models.ngram.held_out import HeldOut, fits_a_key, held_out
from hf_synlm.models.ngram.kneser_ney import fit_kneser_ney
from hf_synlm.models.scores import Scores
from hf_synlm.models.words import Words
from hf_synlm.trees.forest import Forest


class NgramLearner(Learner):
    """Fits n-gram models. The n-grams are counted once for all orders that read the same tokens."""

    saves_models = True
    could_cheat = False  # comparing it with the true grammar, to find a leak, takes too long

    def check(self) -> None:
        # A run folder knows an n-gram model only by its name, so two configs would mix results.
        self.require_no_fields("is an n-gram model, whose name sets its order, as in 4gram")

    def workload_key(self) -> Hashable:
        # Learners with equal keys share a job. The name is not in the key, so all orders do.
        # `pairs` is how many minimal pairs of each kind are scored.
        return "counts", self.settings["pairs"], tuple(self.stages)

    def fit(self, work: Workload) -> Stages:
        [corpus] = work.corpora
        # A strategy says what a model reads: words alone, or words with one kind of parser actions.
        by_strategy = defaultdict(list)
        for learner in work.learners:
            by_strategy[learner.design.strategy].append(learner)
        for stage in self.stages:
            train = training_share(corpus.train, stage)
            for strategy, learners in by_strategy.items():
                encoding = corpus.fold.encoding(strategy)
                counts = _Counts(learners, encoding, encoding.encode(train), corpus.test)
                lines = [_line(learner, counts) for learner in learners]
                yield Fitted(stage, lines, counts.checkpoint)


def _order(learner: Learner) -> int:
    return int(learner.design.fields["order"])


def _line(learner: Learner, counts: "_Counts") -> Line:
    """Return a learner's line of the table. A `-marginal` model sums over a sentence's parses."""
    model = _StudyNgram(learner.name, counts, _order(learner))
    if learner.design.is_marginal:
        return Line(learner.name, model, Method(trees="sum"), parses=learner.settings["parses"])
    return Line(learner.name, model, Method(trees="given"), _per_token)


def _per_token(scores: Scores, test: Forest) -> float:
    """Return the perplexity per token without the ends, as Kuribayashi et al. (2024) do."""
    tokens_and_ends = int(scores.offsets[-1])
    return perplexity(scores.total_without_ends, tokens_and_ends - len(test))


@dataclass
class _Counts:
    """The n-grams of one training set, for all the `learners` that read its `encoding`.

    The test set is scored straight from the counts for the `direct_orders`, whose n-grams fit in
    one integer. Whole models are built only if something else needs them, such as a higher order, a
    checkpoint or minimal pairs.
    """

    learners: list[Learner]
    encoding: Encoding
    train: Sequences
    test: Forest

    def __post_init__(self) -> None:
        orders = [_order(learner) for learner in self.learners if not learner.design.is_marginal]
        vocabulary = len(self.encoding.tokens)
        self.direct_orders = [order for order in orders if fits_a_key(vocabulary, order)]
        # This function finds the test tokens' spans. It is cached, since all orders have the same.
        self.test_tokens = cache(partial(encoded_tokens, self.encoding))

    @cached_property
    def test_sequences(self) -> Sequences:
        return self.encoding.encode(self.test)

    @cached_property
    def test_costs(self) -> HeldOut:
        vocabulary = len(self.encoding.tokens)
        return held_out(self.train, self.test_sequences, self.direct_orders, vocabulary)

    @cached_property
    def models(self) -> dict[int, BackoffModel]:
        orders = [_order(learner) for learner in self.learners]
        return dict(zip(orders, fit_kneser_ney(self.train, orders), strict=True))

    def checkpoint(self, learner: Learner, member: int) -> Checkpoint:
        """Return a learner's model for saving. A job has one language, so `member` is always 0."""
        # These import torch, which counting does not need.
        from hf_synlm.models.ngram.modeling import NgramForCausalLM
        from hf_synlm.training.checkpoints import gold_units

        model = NgramForCausalLM._of(self.models[_order(learner)], self.encoding)
        recipe = {"smoothing": "modified Kneser-Ney", "order": model.config.order}
        units = gold_units(self.encoding, block_size=None, scores_ends=False)
        return Checkpoint(model, self.encoding, recipe, units)


class _StudyNgram(EncodedModel):
    """One order of a study's counts, as a language model.

    As in KenLM, each token that it never saw gets the whole probability of the unknown token.
    """

    def __init__(self, name: str, counts: _Counts, order: int) -> None:
        super().__init__(name, counts.encoding)
        self._counts = counts
        self._order = order

    def sequence_scores(
        self, sequences: Sequences, stories: Ints | None, method: Method
    ) -> dict[str, Floats]:
        model = self._counts.models[self._order]
        return {"nats": walk(model, sequences.ended_by(END).tokens, END).nats}

    def given_scores(
        self, words: Sequence[Words], stories: Ints | None, method: Method
    ) -> list[Scores]:
        """Score the test set straight from the counts if possible, and other words as usual."""
        counts = self._counts
        [only_member] = words
        if only_member.forest is not counts.test or self._order not in counts.direct_orders:
            return super().given_scores(words, stories, method)
        # A study usually needs only the totals. So `Scores` gets functions for each token's cost
        # and span, and calls them only if those are asked for.
        sequences = counts.test_sequences
        nats = partial(counts.test_costs.token_nats, self._order)
        tokens = partial(counts.test_tokens, only_member, sequences)
        scores = Scores(nats, ended_offsets(sequences.offsets), tokens)
        scores.total_without_ends, scores.total_nats = counts.test_costs.totals(self._order)
        return [scores]
