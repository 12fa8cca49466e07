"""Word-synchronous beam search with fast track (Stern, Fried and Klein 2017), over many sentences at once.

Each step keeps a sentence's best `size` successors. Those that read the next subword, and the best `fast_track`
such in any case, wait in the word beam. Scores only fall, so a hypothesis below a full word beam is dropped
without changing the result, and a sentence moves on as soon as it has no hypothesis left.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from hf_synlm.arrays import Bools, Floats, Ints, Sequences, compiled
from hf_synlm.data.subwords import END
from hf_synlm.search.beam import Beam
from hf_synlm.search.rules import Rules
from hf_synlm.search.sharing import distinct
from hf_synlm.search.stepper import ANY_SUBWORD, FIRST_ACTION, READ, Stepper
from hf_synlm.search.sums import Prefixes, children
from hf_synlm.trees.transitions import FINISH, WORD, Outlook

# A hypothesis is a row: its sentence, the stepper's state, the last entry of its derivation, its node among the
# guides' prefixes, and then its position under the rules.
_SENTENCE, _STATE, _TRAIL, _NODE, _POSITION = range(5)


class Parse(NamedTuple):
    """The log probability held after each subword and after the end, and the best derivation with its own.

    `unguided_best` is the best that the beam found by itself. Where nothing is found, as under weights that are NaN,
    the prefixes are NaN and the derivation is empty.
    """

    log_prefixes: Floats
    best: list[int]
    best_score: float
    unguided_best: list[int]


class Batch:
    """Sentences of subword ids that are searched together. `counted` marks the guides' prefixes that the beam held."""

    def __init__(self, stepper: Stepper, rules: Rules, sentences: Sequences, beam: Beam, chain: int) -> None:
        self.stepper, self.rules, self.beam, self.chain = stepper, rules, beam, chain
        self.ended = sentences.ended_by(END)
        self.subwords = self.ended.tokens.astype(np.int64)
        ends_word = ~rules.is_inner[self.subwords] & (self.subwords != END)
        before = np.cumsum(ends_word) - ends_word
        self.read = before - np.repeat(before[self.ended.offsets[:-1]], self.ended.lengths)
        self.to_come = np.repeat(before[self.ended.offsets[1:] - 1], self.ended.lengths) - before
        self.pointer = self.ended.offsets[:-1].copy()
        self.cutoff = np.full(len(sentences), -np.inf)
        self.log_prefixes = np.full(len(self.subwords), np.nan)
        self.best_trail, self.best_score = np.full(len(sentences), -1), np.full(len(sentences), -np.inf)
        self.trails: list[Ints] = []
        self.trail_length = 0

    def search(self, members: Ints, guides: Prefixes, roots: Ints, counted: Bools) -> list[Parse]:
        """Sentence i is read by `members[i]`, and its guides start at the node `roots[i]`."""
        count, beam = len(members), self.beam
        starts = np.arange(count), self.stepper.start()[members], np.full(count, -1), roots, self.rules.start(count)
        live, scores = np.column_stack(starts), np.zeros(count)
        waiting, waiting_scores = live[:0], scores[:0]
        while len(live):
            successors = self._successors(live, scores)
            sources, columns, scores, stays, waiting_scores = _select(
                live[:, _SENTENCE].copy(), successors, waiting[:, _SENTENCE].copy(), waiting_scores,
                self.cutoff, self.pointer, self.log_prefixes, beam.size, beam.word_size, beam.fast_track,
            )  # fmt: skip
            both = np.concatenate([live, waiting])
            live, waiting = both.take(sources, 0), both.take(stays, 0)
            reads = columns == READ
            read = self.subwords[self.pointer[live[:, _SENTENCE]] - 1]
            tokens = np.where(reads, read, columns - FIRST_ACTION + self.rules.first_action)
            nodes = children(guides.token, guides.first_child, guides.sibling, live[:, _NODE].copy(), tokens)
            live[:, _NODE], counted[nodes[reads & (nodes >= 0)]] = nodes, True
            if (ends := tokens == END).any():
                self._finish(live[ends], scores[ends])
                live, scores, tokens = live[~ends], scores[~ends], tokens[~ends]
            if len(live):
                self._take(live, tokens, waiting[:, _STATE])
        return self._parses()

    def _successors(self, live: Ints, scores: Floats) -> Floats:
        """[live, the stepper's columns]: each successor's score, or -inf if it is illegal."""
        sentences, beam = live[:, _SENTENCE], self.beam
        pointer = self.pointer[sentences]
        subwords = self.subwords[pointer]
        outlook = Outlook(self.read[pointer], self.to_come[pointer], self.chain, beam.max_nt_run)
        legal = self.rules.legal(live[:, _POSITION:], outlook)
        legal[:, READ], legal[:, ANY_SUBWORD] = np.where(subwords == END, legal[:, FINISH], legal[:, WORD]), False
        floors = np.where(legal[:, READ], -np.inf if beam.renormalise else self.cutoff[sentences] - scores, np.inf)
        steps = self.stepper.scores(live[:, _STATE].copy(), subwords, self.rules.first_action, floors)
        if beam.renormalise:
            shared = np.where(legal, steps, -np.inf)
            shared[:, READ] = np.where(legal[:, READ] & (subwords != END), steps[:, ANY_SUBWORD], shared[:, READ])
            scores = scores - np.where(legal.any(1), logsumexp(shared, 1), 0)
        return np.where(legal, scores[:, None] + steps, -np.inf)

    def _finish(self, ended: Ints, scores: Floats) -> None:
        """Each sentence's hypotheses come best first."""
        sentences, best = np.unique(ended[:, _SENTENCE], return_index=True)
        self.best_trail[sentences], self.best_score[sentences] = ended[best, _TRAIL], scores[best]

    def _take(self, live: Ints, tokens: Ints, in_use: Ints) -> None:
        self.trails.append(np.column_stack([live[:, _TRAIL], tokens]).astype(np.int32))
        live[:, _TRAIL] = self.trail_length + np.arange(len(live))
        self.trail_length += len(live)
        live[:, _POSITION:] = self.rules.after(live[:, _POSITION:], tokens)
        # Sentences share their states until their words differ.
        firsts, which = distinct(live[:, _STATE] * len(self.rules.moves) + tokens)
        live[:, _STATE] = self.stepper.advance(live[firsts, _STATE], tokens[firsts], in_use)[which]

    def _parses(self) -> list[Parse]:
        trails = np.concatenate([*self.trails, np.empty((0, 2), np.int32)])
        prefixes = np.split(self.log_prefixes, self.ended.offsets[1:-1])
        parses = []
        for log_prefixes, entry, score in zip(prefixes, self.best_trail, self.best_score.tolist(), strict=True):
            tokens = []
            while entry >= 0:
                entry, token = trails[entry].tolist()
                tokens.append(token)
            parses.append(Parse(log_prefixes, tokens[::-1], score, tokens[::-1]))
        return parses


@compiled
def _select(
    live: Ints, successors: Floats, waiting: Ints, waiting_scores: Floats,
    cutoff: Floats, pointer: Ints, log_prefixes: Floats, size: int, word_size: int, fast_track: int,
) -> tuple[Ints, Ints, Floats, Ints, Floats]:  # fmt: skip
    """One step of every sentence. `live` and `waiting` are the hypotheses' sentences, in order.

    Returns the source, column and score of those that go on, and the source and score of those that wait. A source
    counts through the live and then the waiting. A sentence that moves on has its prefix recorded and `pointer` raised.
    """
    width, room = successors.shape[1], successors.size + len(waiting)
    sources, columns, stays, cells, readers = np.empty((5, room), np.int64)
    scores, staying_scores, values, reader_scores = np.empty((4, room))
    row = waiter = going = staying = 0
    while row < len(live):
        sentence, found, reading, first = live[row], 0, 0, going
        while row < len(live) and live[row] == sentence:
            for column in range(width):
                if successors[row, column] > cutoff[sentence]:
                    cells[found], values[found] = row * width + column, -successors[row, column]
                    found += 1
            row += 1
        while waiter < len(waiting) and waiting[waiter] == sentence:
            readers[reading], reader_scores[reading] = len(live) + waiter, waiting_scores[waiter]
            reading, waiter = reading + 1, waiter + 1
        fast_until = reading + fast_track
        ranked = np.argsort(values[:found], kind="mergesort") if found > size else np.arange(found)
        for rank, place in enumerate(ranked):
            if cells[place] % width == READ and (rank < size or reading < fast_until):
                readers[reading], reader_scores[reading] = cells[place] // width, -values[place]
                reading += 1
        word_beam = np.argsort(-reader_scores[:reading], kind="mergesort")[:word_size]
        if len(word_beam) == word_size:
            cutoff[sentence] = reader_scores[word_beam[-1]]
        for place in ranked[:size]:
            if cells[place] % width != READ and -values[place] > cutoff[sentence]:
                sources[going], columns[going] = divmod(cells[place], width)
                scores[going] = -values[place]
                going += 1
        if going > first:
            for place in word_beam:
                stays[staying], staying_scores[staying] = readers[place], reader_scores[place]
                staying += 1
        elif reading:
            best, mass = reader_scores[word_beam[0]], 0.0
            for place in word_beam:
                sources[going], columns[going], scores[going] = readers[place], READ, reader_scores[place]
                going, mass = going + 1, mass + np.exp(reader_scores[place] - best)
            log_prefixes[pointer[sentence]], cutoff[sentence] = best + np.log(mass), -np.inf
            pointer[sentence] += 1
    return sources[:going], columns[:going], scores[:going], stays[:staying].copy(), staying_scores[:staying].copy()
