"""Fitting one workload, and turning what its models answer into the results of a run folder."""

import math
from collections import defaultdict
from contextlib import closing
from typing import Any

from hf_synlm.arrays import Floats
from hf_synlm.data.folds import Corpus
from hf_synlm.evaluation.measurement import Measurement
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note
from hf_synlm.studies.comparison import files
from hf_synlm.studies.comparison.learner import Fitted, Learner, Workload
from hf_synlm.studies.study import Outcome
from hf_synlm.trees.forest import Forest

_LUCKY_BITS = 40


def measured(learner: Learner, work: Workload, saves_models: bool) -> Outcome:
    outcome, pairs = Outcome(defaultdict(list)), []
    if count := work.rows[0].settings["pairs"]:
        from hf_synlm.data.pairs import minimal_pairs

        pairs = [minimal_pairs(corpus, count) for corpus in work.corpora]
    with closing(learner.fit(work)) as stages:
        for fitted in stages:
            for member, (corpus, measurements) in enumerate(zip(work.corpora, fitted.measure(), strict=True)):
                if learner.could_cheat:
                    _require_above_oracle(corpus, measurements)
                lines = {line: _line(line, fitted.stage, corpus, found) for line, found in measurements.items()}
                if pairs and fitted.stage == 1 and len(pairs[member].sentences):
                    for line, nats in fitted.sentence_nats(member, pairs[member].sentences).items():
                        lines[line]["pairs"] = pairs[member].tally(nats)
                for row in work.rows:
                    if row.name in lines:
                        outcome.results[row.name, *_place(corpus)] += [lines[line] for line in row.lines]
                if fitted.stage == 1 and work.keeps_words:
                    outcome.files |= _surprisals(corpus, measurements)
                if fitted.stage == 1 and saves_models:
                    outcome.files |= _checkpoints(work, fitted, member, lines)
    return Outcome(dict(outcome.results), outcome.files)


def _place(corpus: Corpus) -> tuple[int, str, str]:
    return corpus.fold.index, corpus.order, corpus.comp


def _oracle_bits(grammar: Grammar, sentences: Forest) -> Floats:
    from hf_synlm.grammar.oracle import Oracle

    return Oracle(grammar).sentence_nats(sentences.sentences_over(grammar.words)) / math.log(2)


def _require_above_oracle(corpus: Corpus, measurements: dict[str, Measurement]) -> None:
    """On the grammar's own samples, any model saves k bits in all with a probability of at most 2^-k."""
    if corpus.grammar is None or corpus.fold.max_train_length:  # the long sentences alone are no such sample
        return
    floors = _oracle_bits(corpus.grammar, corpus.test)
    for line, found in measurements.items():
        floor, words = floors[: found.sentences].sum(), corpus.test.sentences.lengths[: found.sentences].sum()
        if found.nats / math.log(2) < floor - _LUCKY_BITS < math.inf:
            raise InputError(
                f"{line} takes {found.bits_per_word(words):.2f} bits a word on {corpus.order}, where the true grammar "
                f"takes {floor / words:.2f}. No model can: it sees the words that it scores, or its costs are not "
                "minus the logs to base 2 of probabilities that sum to 1"
            )


def _line(line: str, stage: float, corpus: Corpus, found: Measurement) -> dict[str, Any]:
    test = corpus.test.first(found.sentences)
    words = len(test.sentences.tokens)
    values = {"row": line, "stage": stage, "perplexity": found.perplexity, "bits_per_word": found.bits_per_word(words)}
    if len(test) < len(corpus.test):
        values["test_sentences"] = len(test)
        if corpus.grammar:
            # The oracle's row covers the whole test set, so it cannot serve as this one's floor.
            values["oracle_bits_per_word"] = _oracle_bits(corpus.grammar, test).sum() / words
    if corpus.fold.grammar is None:
        values["unknown_words"] = corpus.fold.unknown_words("test")
    return values | found.extras


def _surprisals(corpus: Corpus, measurements: dict[str, Measurement]) -> dict[str, bytes]:
    written = {}
    for line, found in measurements.items():
        if found.word_nats:
            written[files.surprisals_file(line, *_place(corpus))] = files.surprisals_bytes(found.word_nats())
        else:
            note(f"{line} gives one cost for a whole sentence, so --words has nothing to keep of it")
            written[files.surprisals_file(line, *_place(corpus))] = files.parquet_bytes({"surprisal": []})
    return written


def _checkpoints(work: Workload, fitted: Fitted, member: int, lines: dict[str, Any]) -> dict[str, bytes]:
    written: dict[str, bytes] = {}
    trainings = defaultdict(list)
    for row in work.rows:
        if row.name in lines:
            trainings[row.design.trained_as].append(row)
    for rows in trainings.values() if fitted.saveable else ():
        own = [lines[line] for line in dict.fromkeys(line for row in rows for line in row.lines)]
        written |= files.checkpoint_files(fitted.saveable(member, rows[0]), rows[0], work.corpora[member], own)  # type: ignore[misc]
    return written
