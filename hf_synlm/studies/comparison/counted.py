"""N-grams as rows. All orders on one kind of sequence come from one count."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from hf_synlm.arrays import Floats, Ints, Sequences, perplexity
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.subwords import END
from hf_synlm.evaluation.measurement import Measurement
from hf_synlm.evaluation.words import token_owners
from hf_synlm.models.counts.trie import BackoffModel, walk
from hf_synlm.models.ngram.held_out import fits_a_key, held_out
from hf_synlm.models.ngram.kneser_ney import fit_kneser_ney
from hf_synlm.studies.comparison.learner import Fitted, Learner, Row, Saveable, Stages, Workload, training_share
from hf_synlm.trees.forest import Forest


class Counted(Learner):
    saves_models = True
    could_cheat = False

    def fitting(self, row: Row) -> Hashable:
        return "counts", row.settings["pairs"], tuple(row.stages)

    def fit(self, work: Workload) -> Stages:
        [corpus], by_strategy = work.corpora, defaultdict(list)
        for row in work.rows:
            by_strategy[row.design.strategy].append(row)
        for stage in work.rows[0].stages:
            train = training_share(corpus, stage)
            for strategy, rows in by_strategy.items():
                encoding = corpus.fold.encoding(strategy)
                models = _Ngrams(work, rows, encoding.encode(train), encoding)
                yield Fitted(stage, models.measure, models.sentence_nats, models.saveable)


def _order(row: Row) -> int:
    return int(row.design.fields["order"])


@dataclass
class _Ngrams:
    work: Workload
    rows: list[Row]
    train: Sequences
    encoding: Encoding

    @cached_property
    def models(self) -> dict[int, BackoffModel]:
        orders = [_order(row) for row in self.rows]
        return dict(zip(orders, fit_kneser_ney(self.train, orders), strict=True))

    def _token_nats(self, order: int, sequences: Sequences) -> Floats:
        return walk(self.models[order], sequences.ended_by(END).tokens, END).nats

    def measure(self) -> list[dict[str, Measurement]]:
        """Per token. The paper trains on the end of sentence but leaves it out of the perplexity."""
        test, found, vocabulary = self.work.corpora[0].test, {}, len(self.encoding.tokens)
        sequences = self.encoding.encode(test)
        gold_orders = [_order(row) for row in self.rows if not row.design.is_marginal]
        packed = [order for order in gold_orders if fits_a_key(vocabulary, order)]
        counted = held_out(self.train, sequences, packed, vocabulary) if packed else None
        for row in self.rows:
            order = _order(row)
            if row.design.is_marginal:
                from hf_synlm.evaluation.syntactic import marginal_measurement

                costs = partial(self._token_nats, order)
                found[row.name] = marginal_measurement(costs, self.encoding, test, self.work.parses(0, test, row))
                continue
            if counted and order in packed:
                (scored, total), token_nats = counted.totals(order), partial(counted.token_nats, order)
            else:
                nats = self._token_nats(order, sequences)
                scored, total = nats[sequences.ended_by(END).tokens != END].sum(), float(nats.sum())
                token_nats = partial(np.asarray, nats)
            by_word = partial(self._word_nats, token_nats)
            found[row.name] = Measurement(perplexity(scored, len(sequences.tokens)), total, word_nats=by_word)
        return [found]

    @cached_property
    def _owners(self) -> Ints:
        return token_owners(self.encoding, self.work.corpora[0].test)

    def _word_nats(self, token_nats: Callable[[], Floats]) -> Floats:
        return np.bincount(self._owners, token_nats()).astype(float)

    def sentence_nats(self, member: int, sentences: Forest) -> dict[str, Floats]:
        sequences, found = self.encoding.encode(sentences), {}
        for row in self.rows:
            costs = partial(self._token_nats, _order(row))
            if row.design.is_marginal:
                from hf_synlm.evaluation.syntactic import marginal_nats

                found[row.name] = marginal_nats(costs, self.encoding, sentences, self.work.parses(0, sentences, row))
            else:
                found[row.name] = sequences.ended_by(END).totals(costs(sequences))
        return found

    def saveable(self, member: int, row: Row) -> Saveable:
        from hf_synlm.models.ngram.modeling import NgramForCausalLM

        wrapped = NgramForCausalLM._of(self.models[_order(row)], self.encoding)
        return Saveable(wrapped, self.encoding, {"smoothing": "modified Kneser-Ney", "order": wrapped.config.order})
