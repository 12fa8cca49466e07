"""N-grams as rows. All orders on one kind of sequence come from one count."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial

from hf_synlm.arrays import Floats, Sequences, perplexity
from hf_synlm.corpora.encoding import Encoding
from hf_synlm.corpora.subwords import END
from hf_synlm.kernels.matching import nested_nats
from hf_synlm.kernels.trie import BackoffModel
from hf_synlm.models.ngram.kneser_ney import fit_kneser_ney
from hf_synlm.scoring.measurement import Measurement
from hf_synlm.scoring.words import word_nats
from hf_synlm.studies.rows.learner import Fitted, Learner, Row, Saveable, Stages, Workload, training_share
from hf_synlm.trees.forest import Forest


class Counted(Learner):
    saves_models = True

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
                fitted = fit_kneser_ney(encoding.encode(train), [row.design.fields["order"] for row in rows])
                models = _Ngrams(
                    work, rows, {row.name: model for row, model in zip(rows, fitted, strict=True)}, encoding
                )
                yield Fitted(stage, models.measure, models.sentence_nats, models.saveable)


def _token_nats(model: BackoffModel, sequences: Sequences) -> Floats:
    return nested_nats([model], sequences)[0]


@dataclass
class _Ngrams:
    work: Workload
    rows: list[Row]
    models: dict[str, BackoffModel]
    encoding: Encoding

    def measure(self) -> list[dict[str, Measurement]]:
        """Per token. The paper trains on the end of sentence but leaves it out of the perplexity."""
        test, found = self.work.corpora[0].test, {}
        sequences = self.encoding.encode(test)
        scored = sequences.ended_by(END).tokens != END
        costs_of = dict(zip(self.models, nested_nats(list(self.models.values()), sequences), strict=True))
        for row in self.rows:
            if row.design.is_marginal:
                from hf_synlm.scoring.syntactic import marginal_measurement

                costs = partial(_token_nats, self.models[row.name])
                found[row.name] = marginal_measurement(costs, self.encoding, test, self.work.parses(0, test, row))
            else:
                nats = costs_of[row.name]
                by_token = perplexity(nats[scored].sum(), len(sequences.tokens))
                by_word = partial(word_nats, self.encoding, test, nats)
                found[row.name] = Measurement(by_token, float(nats.sum()), word_nats=by_word)
        return [found]

    def sentence_nats(self, member: int, sentences: Forest) -> dict[str, Floats]:
        sequences, found = self.encoding.encode(sentences), {}
        for row in self.rows:
            costs = partial(_token_nats, self.models[row.name])
            if row.design.is_marginal:
                from hf_synlm.scoring.syntactic import marginal_nats

                found[row.name] = marginal_nats(costs, self.encoding, sentences, self.work.parses(0, sentences, row))
            else:
                found[row.name] = sequences.ended_by(END).totals(costs(sequences))
        return found

    def saveable(self, member: int, row: Row) -> Saveable:
        from hf_synlm.models.ngram.modeling import NgramForCausalLM

        wrapped = NgramForCausalLM._of(self.models[row.name], self.encoding)
        return Saveable(wrapped, self.encoding, {"smoothing": "modified Kneser-Ney", "order": wrapped.config.order})
