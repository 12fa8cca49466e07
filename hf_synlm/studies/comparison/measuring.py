"""Fitting one job's models, and turning their scores into the results of a run folder.

A job's models and corpora are its workload. A line is one line of the study's table: a trained
model with one way of scoring it. A stored result is a list, with an entry for each line and stage.
A learner is a model that the study names, and the first in a workload fits them all. Each learner
has a line of its own name. A parser has a second, which scores the sentences with their true trees.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hf_synlm.data.folds import Corpus
from hf_synlm.data.texts import CorpusTexts
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note
from hf_synlm.models.language_model import Method
from hf_synlm.models.learner import Fitted, Learner, Line, Workload
from hf_synlm.models.scores import Scores
from hf_synlm.studies.comparison import files
from hf_synlm.studies.study import Outcome
from hf_synlm.trees.forest import Forest

# A model that beats the true grammar by more than this many bits is faulty, and not just lucky.
_LUCKY_BITS = 40
_Result = dict[str, Any]


class Scored(NamedTuple):
    """One model that has just scored its test set.

    Attributes:
        work: The workload that it is part of.
        line: Its line of the table.
        member: The place of its corpus in the workload.
        stage: The share of its training that is done.
        test: The test sentences that it scored.
        scores: Their scores.
    """

    work: Workload
    line: Line
    member: int
    stage: float
    test: CorpusTexts
    scores: Scores

    @property
    def corpus(self) -> Corpus:
        """The corpus that the model was trained on."""
        return self.work.corpora[self.member]


def fit_and_score(
    work: Workload, saves_models: bool, measure: Callable[[Scored], _Result]
) -> Outcome:
    """Fit a workload's models, and score every stage of them.

    Args:
        work: The models and the corpora.
        saves_models: Whether the outcome should have the final models' checkpoints.
        measure: Computes the study's own figures, which are stored beside the test set's costs.

    Returns:
        The results, by learner and corpus, and the files to store with them.
    """
    outcome = Outcome()
    floors = [_Floor(corpus) for corpus in work.corpora]
    with closing(work.learners[0].fit(work)) as stages:
        for fitted in stages:
            # For each corpus, the results by the names of their lines.
            results: list[dict[str, _Result]] = [{} for _ in work.corpora]
            for line in fitted.lines:
                for member, (test, scores) in enumerate(line.test_scores(work)):
                    scored = Scored(work, line, member, fitted.stage, test, scores)
                    if work.learners[0].could_cheat:  # n-grams skip this slow check
                        floors[member].require_above(line.name, test.trees, scores)
                    results[member][line.name] = _costs(scored, floors[member]) | measure(scored)
                    if fitted.stage == 1 and work.keeps_words:  # the study has --words
                        file = files.surprisals_file(line.name, *files.place_of(scored.corpus))
                        outcome.files[file] = _word_bits(scored)

            # A stage may come in several parts, each with the lines of only some learners.
            learners = [learner for learner in work.learners if learner.name in results[0]]
            for member, corpus in enumerate(work.corpora):
                place = files.place_of(corpus)  # its fold, order and variant
                for learner in learners:
                    stored = outcome.results.setdefault((learner.name, *place), [])
                    stored += [results[member][name] for name in learner.line_names]
                if fitted.stage == 1 and saves_models:
                    outcome.files |= _checkpoints(fitted, learners, member, corpus, results[member])
    return outcome


def pair_results(scored: Scored) -> _Result:
    """Test a `scored` model on minimal pairs, if its settings ask for any.

    Returns:
        Under `pairs`, the number that are right and the number of all, for each kind.
    """
    work, line, member = scored.work, scored.line, scored.member
    count = work.learners[0].settings["pairs"]  # the most pairs of each kind
    if not count:
        return {}
    pairs, halves = work.minimal_pairs(member, count)  # the good sentences, and the bad ones
    if not pairs.conditions:  # this has an entry for each pair, so there are none
        return {"pairs": pairs.tally(np.zeros(0))}
    model = line.model.member(member)
    method = replace(line.method, in_blocks=False)  # each sentence is read alone
    # If `line.parses` is set, up to that many of the grammar's parses go with each sentence.
    scores = [model.token_scores(work.texts(member, half, line.parses), method) for half in halves]
    return {"pairs": pairs.tally(np.concatenate([half.sentence_nats for half in scores]))}


class _Floor:
    """The true grammar's bits for a corpus's test sentences, which no model can beat by much."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._bits = np.zeros(0)  # the bits of each test sentence that has been scored so far

    def bits(self, test: Forest) -> float:
        """Return the total bits of `test`, which is the first sentences of the test set."""
        from hf_synlm.models.loading import grammar_model

        assert self._corpus.grammar is not None
        if len(test) > len(self._bits):
            scores = grammar_model(self._corpus.grammar).token_scores(CorpusTexts(test), Method())
            self._bits = scores.sentence_nats / math.log(2)
        return float(self._bits[: len(test)].sum())

    def require_above(self, name: str, test: Forest, scores: Scores) -> None:
        """Refuse a model that beats the grammar on the grammar's own sample.

        On such a sample, the chance that a proper model beats the grammar by k bits in all is at
        most 2^-k. With `max_train_length` the test set has only long sentences, so it is no
        such sample, and nothing is checked.
        """
        corpus = self._corpus
        if corpus.grammar is None or corpus.fold.max_train_length:
            return
        bits, floor = scores.total_nats / math.log(2), self.bits(test)
        words = len(test.sentences.tokens)
        if math.isfinite(floor) and bits < floor - _LUCKY_BITS:
            raise InputError(
                f"{name} takes {bits / words:.2f} bits per word on {corpus.order}, where the true "
                f"grammar takes {floor / words:.2f}. No model can: it sees the words that it "
                "scores, or its costs are not minus the logs to base 2 of probabilities that sum "
                "to 1"
            )


def _costs(scored: Scored, floor: _Floor) -> _Result:
    """Return what every result holds: its line, its stage and the costs of the test set."""
    corpus, test, scores = scored.corpus, scored.test.trees, scored.scores
    bits, words = scores.total_nats / math.log(2), len(test.sentences.tokens)
    values: _Result = {
        "row": scored.line.name,  # the stored format calls a line a row
        "stage": scored.stage,
        "perplexity": scored.line.perplexity(scores, test),
        "bits_per_word": bits / words,
        "bits_per_sentence": bits / len(test),
    }
    if len(test) < len(corpus.test):  # a slow line may score only the first sentences
        values["test_sentences"] = len(test)
        if corpus.grammar:  # the oracle's own line covers the whole test set
            values["oracle_bits_per_word"] = floor.bits(test) / words
    if corpus.fold.grammar is None:  # the source is a treebank or a text
        values["unknown_words"] = corpus.fold.unknown_words("test")
    return values | scores.summary  # the model's own figures, such as `bracket_f1`


def _word_bits(scored: Scored) -> bytes:
    """Return the Parquet file of each test word's surprisal."""
    if scored.scores.by_word:
        return files.surprisals_bytes(scored.scores.sum_spans(scored.test.words))
    name = scored.line.name
    note(f"{name} gives one cost for a whole sentence, so --words has nothing to keep of it")
    return files.parquet_bytes({"surprisal": []})


def _checkpoints(
    fitted: Fitted,
    learners: list[Learner],
    member: int,
    corpus: Corpus,
    results: dict[str, _Result],
) -> dict[str, bytes]:
    """Return the checkpoints' files for one corpus, or none if the models cannot be saved.

    Learners that differ only in how they score, by `-marginal`, have the same `trained_as` and
    share one checkpoint.
    """
    if fitted.checkpoint is None:
        return {}
    trainings = defaultdict(list)
    for learner in learners:
        trainings[learner.design.trained_as].append(learner)
    written: dict[str, bytes] = {}
    for name, sharing in trainings.items():
        # Learners may share a line too, and the checkpoint lists it once.
        lines = {line: results[line] for learner in sharing for line in learner.line_names}
        checkpoint = fitted.checkpoint(sharing[0], member)
        written |= files.checkpoint_files(checkpoint, name, corpus, list(lines.values()))
    return written
