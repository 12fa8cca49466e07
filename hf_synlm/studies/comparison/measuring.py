"""Fitting one workload, and turning its models' scores into the results of a run folder."""

import math
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from hf_synlm.arrays import Floats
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

# A model that is no cheat beats the true grammar by so many bits in all with a probability under 2^-40.
_LUCKY_BITS = 40


def fit_and_score(work: Workload, saves_models: bool) -> Outcome:
    """Fit the workload's models, and score every stage of them."""
    outcome, learner = Outcome(defaultdict(list)), work.learners[0]
    floors = [_Floor(corpus) for corpus in work.corpora]
    with closing(learner.fit(work)) as stages:
        for fitted in stages:
            by_line = {
                line.name: _score_line(work, line, fitted.stage, floors, outcome)
                for line in fitted.lines
            }
            scored = [other for other in work.learners if other.name in by_line]
            for member, corpus in enumerate(work.corpora):
                results = {name: of_members[member] for name, of_members in by_line.items()}
                for other in scored:
                    outcome.results[other.name, *_place(corpus)] += [
                        results[name] for name in other.lines
                    ]
                if fitted.stage == 1 and saves_models:
                    outcome.files |= _checkpoints(fitted, scored, member, corpus, results)
    return Outcome(dict(outcome.results), outcome.files)


def _score_line(
    work: Workload, line: Line, stage: float, floors: list["_Floor"], outcome: Outcome
) -> list[dict[str, Any]]:
    """One line's result on each corpus. The last stage also scores minimal pairs, and adds the words' files."""
    learner, results = work.learners[0], []
    for member, (test, scores) in enumerate(line.test_scores(work)):
        result = _result(line, stage, floors[member], test.trees, scores)
        if learner.could_cheat:
            floors[member].require_above(line.name, test.trees, scores)
        if stage == 1 and learner.settings["pairs"]:
            pairs, halves = work.minimal_pairs(member, learner.settings["pairs"])
            nats = _pair_nats(work, line, member, halves) if pairs.conditions else np.zeros(0)
            result["pairs"] = pairs.tally(nats)
        if stage == 1 and work.keeps_words:
            file = files.surprisals_file(line.name, *_place(work.corpora[member]))
            outcome.files[file] = _word_bits(line, test, scores)
        results.append(result)
    return results


class _Floor:
    """The true grammar's bits for a corpus's test sentences, which no model can beat by much."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus, self._bits = corpus, np.zeros(0)

    def bits(self, test: Forest) -> float:
        """Of the test set's first sentences."""
        from hf_synlm.models.loading import grammar_model

        if len(test) > len(self._bits):
            scores = grammar_model(self.corpus.grammar).token_scores(CorpusTexts(test), Method())  # type: ignore[arg-type]
            self._bits = scores.sentence_nats / math.log(2)
        return float(self._bits[: len(test)].sum())

    def require_above(self, name: str, test: Forest, scores: Scores) -> None:
        """On the grammar's own samples, any model saves k bits in all with a probability of at most 2^-k."""
        if (
            self.corpus.grammar is None or self.corpus.fold.max_train_length
        ):  # the long sentences are no such sample
            return
        bits, floor, words = (
            scores.total_nats / math.log(2),
            self.bits(test),
            len(test.sentences.tokens),
        )
        if math.isfinite(floor) and bits < floor - _LUCKY_BITS:
            raise InputError(
                f"{name} takes {bits / words:.2f} bits a word on {self.corpus.order}, where the true grammar takes "
                f"{floor / words:.2f}. No model can: it sees the words that it scores, or its costs are not minus "
                "the logs to base 2 of probabilities that sum to 1"
            )


def _place(corpus: Corpus) -> tuple[int, str, str]:
    return corpus.fold.index, corpus.order, corpus.comp


def _result(
    line: Line, stage: float, floor: _Floor, test: Forest, scores: Scores
) -> dict[str, Any]:
    corpus, words = floor.corpus, len(test.sentences.tokens)
    values: dict[str, Any] = {
        "row": line.name,
        "stage": stage,
        "perplexity": line.perplexity(scores, test),
    }
    values["bits_per_word"] = scores.total_nats / math.log(2) / words
    values["bits_per_sentence"] = scores.total_nats / math.log(2) / len(test)
    if len(test) < len(corpus.test):
        values["test_sentences"] = len(test)
        if corpus.grammar:  # the oracle's own line covers the whole test set
            values["oracle_bits_per_word"] = floor.bits(test) / words
    if corpus.fold.grammar is None:
        values["unknown_words"] = corpus.fold.unknown_words("test")
    return values | scores.summary


def _pair_nats(work: Workload, line: Line, member: int, halves: list[Forest]) -> Floats:
    model, method = line.model.member(member), replace(line.method, in_blocks=False)
    scores = [model.token_scores(work.texts(member, half, line.parses), method) for half in halves]
    return np.concatenate([half.sentence_nats for half in scores])


def _word_bits(line: Line, test: CorpusTexts, scores: Scores) -> bytes:
    if scores.by_word:
        return files.surprisals_bytes(scores.sum_spans(test.words))
    note(f"{line.name} gives one cost for a whole sentence, so --words has nothing to keep of it")
    return files.parquet_bytes({"surprisal": []})


def _checkpoints(
    fitted: Fitted, learners: list[Learner], member: int, corpus: Corpus, lines: dict[str, Any]
) -> dict[str, bytes]:
    written: dict[str, bytes] = {}
    trainings = defaultdict(list)
    for learner in learners:
        trainings[learner.design.trained_as].append(learner)
    for name, sharing in trainings.items():
        if fitted.checkpoint:
            results = [
                lines[line]
                for line in dict.fromkeys(line for learner in sharing for line in learner.lines)
            ]
            written |= files.checkpoint_files(
                fitted.checkpoint(sharing[0], member), name, corpus, results
            )
    return written
