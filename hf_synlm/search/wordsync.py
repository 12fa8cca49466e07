"""Word-synchronous beam search with fast track (Stern, Fried and Klein 2017), over many sentences at once.

Each step keeps a sentence's best `size` successors. Those that read the next subword, and the best `fast_track`
such in any case, wait in the word beam. Scores only fall, so a hypothesis below a full word beam is dropped
without changing the result, and a sentence moves on as soon as it has no hypothesis left.

A widening beam also drops what is more than its `margin` below the best of the last word beam, so it fills its places
only where the words are ambiguous.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from hf_synlm.arrays import Bools, Floats, Ints, Sequences, in_place
from hf_synlm.data.subwords import END
from hf_synlm.search.beam import Beam, WideningBeam
from hf_synlm.search.derivations import PrefixTrie
from hf_synlm.search.measures import OF_BEAMS, beam_measures
from hf_synlm.search.rules import Rules
from hf_synlm.search.stepper import ANY_SUBWORD, FIRST_ACTION, READ, Stepper, distinct
from hf_synlm.trees.transitions import FINISH, WORD, Outlook, TopDown

# A hypothesis is a row: its sentence, the stepper's state, its entry among the backpointers, its node among the
# guides' prefixes, its actions since the last word, and then its position under the rules.
_SENTENCE, _STATE, _ENTRY, _NODE, _ACTIONS, _POSITION = range(6)
_SORTED_RUN = 8
_LONG_SENTENCE = 40


class Parse(NamedTuple):
    """What the search found for one sentence.

    `log_prefixes` is the log probability that the beam held after each subword and after the end. `best` is the best
    derivation, and `best_score` its log probability. `unguided_best` is the best that the beam found by itself. Where
    nothing is found, as under weights that are NaN, the prefixes are NaN and the derivation is empty. `measures` has
    a row for each prefix, and the columns `OF_BEAMS`. A word's actions stand at its last subword. `peak` is the most
    hypotheses that it held at once.
    """

    log_prefixes: Floats
    best: list[int]
    best_score: float
    unguided_best: list[int]
    measures: Floats
    peak: int


class BeamSearch:
    """The search of one batch of sentences of subword ids. `chain` is the most nodes that may cover one span.

    `pointer` is the place of each sentence's next subword, and `cutoff` the lowest score in its word beam, once full.
    `leader` is the best score of its last word beam.
    """

    def __init__(
        self, stepper: Stepper, rules: Rules, sentences: Sequences, beam: Beam, chain: int
    ) -> None:
        self.stepper, self.rules, self.beam, self.chain = stepper, rules, beam, chain
        self.ended = sentences.ended_by(END)
        self.subwords = self.ended.tokens.astype(np.int64)
        ends_word = ~rules.is_inner[self.subwords] & (self.subwords != END)
        before = np.cumsum(ends_word) - ends_word
        self.words_read = before - np.repeat(before[self.ended.offsets[:-1]], self.ended.lengths)
        self.words_left = np.repeat(before[self.ended.offsets[1:] - 1], self.ended.lengths) - before
        self.margin = beam.margin * math.log(2) if isinstance(beam, WideningBeam) else math.inf
        if isinstance(beam, WideningBeam) and isinstance(rules.system, TopDown):
            # The margin ends a run of NT actions, so a word's score need not depend on how many words follow it.
            self.words_left = np.maximum(self.words_left, _LONG_SENTENCE) * (self.words_left > 0)
        self.pointer = self.ended.offsets[:-1].copy()
        self.cutoff, self.leader = np.full(len(sentences), -np.inf), np.zeros(len(sentences))
        self.log_prefixes = np.full(len(self.subwords), np.nan)
        self.measures = np.full((len(self.subwords), len(OF_BEAMS)), np.nan)
        self.peak = np.zeros(len(sentences), np.int64)
        self.best_entry = np.full(len(sentences), -1)
        self.best_score = np.full(len(sentences), -np.inf)
        self.backpointers: list[Ints] = []  # rows of (the entry before, the token)
        self.entries = 0

    def search(self, members: Ints, guides: PrefixTrie, roots: Ints, counted: Bools) -> list[Parse]:
        """Sentence i is read by `members[i]`, and its guides start at the node `roots[i]`.

        The guides' prefixes that the beam holds are marked in `counted`.
        """
        count = len(members)
        starts = (
            np.arange(count),
            self.stepper.start()[members],
            np.full(count, -1),
            roots,
            np.zeros(count, np.int64),
        )
        live, scores = np.column_stack([*starts, self.rules.start(count)]), np.zeros(count)
        waiting, waiting_scores = live[:0], scores[:0]
        while len(live):
            successors = self._successors(live, scores)
            sources, columns, scores, stays, waiting_scores = self._select(
                live, successors, waiting, waiting_scores
            )
            both = np.concatenate([live, waiting])
            live, waiting = both.take(sources, 0), both.take(stays, 0)
            np.maximum(self.peak, np.bincount(live[:, _SENTENCE], minlength=count), out=self.peak)
            reads = columns == READ
            read = self.subwords[self.pointer[live[:, _SENTENCE]] - 1]
            tokens = np.where(reads, read, columns - FIRST_ACTION + self.rules.first_action)
            nodes = guides.children(live[:, _NODE], tokens)
            live[:, _NODE], counted[nodes[reads & (nodes >= 0)]] = nodes, True
            if reads.any():
                self._measure(live[reads], tokens[reads], scores[reads])
            live[:, _ACTIONS] = np.where(
                reads, live[:, _ACTIONS] * self.rules.is_inner[tokens], live[:, _ACTIONS] + 1
            )
            if (ends := tokens == END).any():
                self._finish(live[ends], scores[ends])
                live, scores, tokens = live[~ends], scores[~ends], tokens[~ends]
            if len(live):
                self._advance(live, tokens, waiting[:, _STATE])
        return self._parses()

    def _successors(self, live: Ints, scores: Floats) -> Floats:
        """[live, the stepper's columns]: each successor's score, or -inf if it is illegal."""
        sentences, beam = live[:, _SENTENCE], self.beam
        pointer = self.pointer[sentences]
        subwords = self.subwords[pointer]
        outlook = Outlook(
            self.words_read[pointer], self.words_left[pointer], self.chain, beam.max_nt_run
        )
        legal = self.rules.legal(live[:, _POSITION:], outlook)
        legal[:, READ], legal[:, ANY_SUBWORD] = (
            np.where(subwords == END, legal[:, FINISH], legal[:, WORD]),
            False,
        )
        floors = np.where(
            legal[:, READ], -np.inf if beam.renormalise else self.cutoff[sentences] - scores, np.inf
        )
        steps = self.stepper.scores(
            live[:, _STATE].copy(), subwords, self.rules.first_action, floors
        )
        if beam.renormalise:
            shared = np.where(legal, steps, -np.inf)
            shared[:, READ] = np.where(
                legal[:, READ] & (subwords != END), steps[:, ANY_SUBWORD], shared[:, READ]
            )
            scores = scores - np.where(legal.any(1), logsumexp(shared, 1), 0)
        return np.where(legal, scores[:, None] + steps, -np.inf)

    def _select(
        self, live: Ints, successors: Floats, waiting: Ints, waiting_scores: Floats
    ) -> tuple[Ints, Ints, Floats, Ints, Floats]:
        """Prune the successors of every sentence. One that moves on has its prefix recorded and its `pointer` raised.

        Returns the source, column and score of those that go on, and the source and score of those that wait in the
        word beam. A source counts through the live hypotheses and then the waiting ones.
        """
        room = successors.size + len(waiting)
        integers, floats = np.empty((6, room), np.int64), np.empty((5, room))
        hypotheses = (
            live[:, _SENTENCE].copy(),
            successors,
            waiting[:, _SENTENCE].copy(),
            waiting_scores,
        )
        sizes = self.beam.size, self.beam.word_size, self.beam.fast_track, self.margin
        sentences = self.cutoff, self.leader, self.pointer, self.log_prefixes
        going, staying = _prune(*hypotheses, *sentences, *sizes, integers, floats)
        stays, stay_scores = integers[2, :staying], floats[1, :staying]
        return integers[0, :going], integers[1, :going], floats[0, :going], stays, stay_scores

    def _measure(self, readers: Ints, subwords: Ints, scores: Floats) -> None:
        """Record the measures of whole word beams, which are about to read their subwords."""
        places = self.pointer[readers[:, _SENTENCE]] - 1
        firsts, beams = distinct(places)
        actions = readers[:, _ACTIONS] * ~self.rules.is_inner[subwords]
        depths = self.rules.depths_after(readers[:, _POSITION:], subwords)
        self.measures[places[firsts]] = beam_measures(
            beams, scores - self.log_prefixes[places], actions, depths
        )

    def _finish(self, ended: Ints, scores: Floats) -> None:
        """Record each sentence's best complete hypothesis, which comes first among its others."""
        sentences, best = np.unique(ended[:, _SENTENCE], return_index=True)
        self.best_entry[sentences], self.best_score[sentences] = ended[best, _ENTRY], scores[best]

    def _advance(self, live: Ints, tokens: Ints, in_use: Ints) -> None:
        self.backpointers.append(np.column_stack([live[:, _ENTRY], tokens]).astype(np.int32))
        live[:, _ENTRY] = self.entries + np.arange(len(live))
        self.entries += len(live)
        live[:, _POSITION:] = self.rules.after(live[:, _POSITION:], tokens)
        # Sentences share their states until their words differ.
        firsts, inverse = distinct(live[:, _STATE] * len(self.rules.moves) + tokens)
        live[:, _STATE] = self.stepper.advance(live[firsts, _STATE], tokens[firsts], in_use)[
            inverse
        ]

    def _parses(self) -> list[Parse]:
        backpointers = np.concatenate([*self.backpointers, np.empty((0, 2), np.int32)])
        parses = []
        for sentence, (entry, score) in enumerate(
            zip(self.best_entry, self.best_score.tolist(), strict=True)
        ):
            tokens, places = [], slice(*self.ended.offsets[sentence : sentence + 2])
            while entry >= 0:
                entry, token = backpointers[entry].tolist()
                tokens.append(token)
            best, peak = tokens[::-1], int(self.peak[sentence])
            parses.append(
                Parse(self.log_prefixes[places], best, score, best, self.measures[places], peak)
            )
        return parses


@in_place
def _prune(
    live: Ints,
    successors: Floats,
    waiting: Ints,
    waiting_scores: Floats,
    cutoff: Floats,
    leader: Floats,
    pointer: Ints,
    log_prefixes: Floats,
    size: int,
    word_size: int,
    fast_track: int,
    margin: float,
    integers: Ints,
    floats: Floats,
) -> tuple[int, int]:
    """The loop of `BeamSearch._select`. `live` and `waiting` are the hypotheses' sentences, in order.

    The results fill the first rows of `integers` and `floats`. Returns how many hypotheses go on, and how many wait.
    """
    sources, columns, scores, stays, staying_scores = (
        integers[0],
        integers[1],
        floats[0],
        integers[2],
        floats[1],
    )
    # One sentence's successors above its cutoff, as cells of the table, and the hypotheses that have read its subword.
    cells, cell_scores, readers, reader_scores = integers[3], floats[2], integers[4], floats[3]
    spare_items, spare_scores, width = integers[5], floats[4], successors.shape[1]
    zero: Any = np.int64(0)  # a plain 0 would be a type of its own to Numba
    row = waiter = going = staying = zero
    while row < len(live):
        sentence, first = live[row], going
        found = reading = zero
        while waiter < len(waiting) and waiting[waiter] == sentence:
            readers[reading], reader_scores[reading] = len(live) + waiter, waiting_scores[waiter]
            reading, waiter = reading + 1, waiter + 1
        floor, best_action = leader[sentence] - margin, -np.inf
        while row < len(live) and live[row] == sentence:
            for column in range(width):
                score = successors[row, column]
                if score > cutoff[sentence] and (column == READ or score > floor or not reading):
                    cells[found], cell_scores[found] = row * width + column, score
                    found += 1
                    if column != READ and score > best_action:
                        best_action = score
            row += 1

        if found > size:
            _sort_by_score(cells, cell_scores, found, spare_items, spare_scores)
        fast_until = reading + fast_track
        for rank in range(found):
            if cells[rank] % width == READ and (rank < size or reading < fast_until):
                readers[reading], reader_scores[reading] = cells[rank] // width, cell_scores[rank]
                reading += 1
        _sort_by_score(readers, reader_scores, reading, spare_items, spare_scores)
        if reading >= word_size:
            reading, cutoff[sentence] = word_size, reader_scores[word_size - 1]
        if not reading:  # some hypothesis must go on until one can read
            floor = best_action - margin
        elif reader_scores[0] - margin > cutoff[sentence]:
            cutoff[sentence] = reader_scores[0] - margin
            while reader_scores[reading - 1] < cutoff[sentence]:
                reading -= 1
        for rank in range(found if found < size else size):
            if (
                cells[rank] % width != READ
                and cell_scores[rank] > cutoff[sentence]
                and cell_scores[rank] > floor
            ):
                sources[going], columns[going] = cells[rank] // width, cells[rank] % width
                scores[going] = cell_scores[rank]
                going += 1

        if going > first:
            for rank in range(reading):
                stays[staying], staying_scores[staying] = readers[rank], reader_scores[rank]
                staying += 1
        elif reading:
            best, mass = reader_scores[0], 0.0
            for rank in range(reading):
                sources[going], columns[going], scores[going] = (
                    readers[rank],
                    READ,
                    reader_scores[rank],
                )
                going, mass = going + 1, mass + np.exp(reader_scores[rank] - best)
            log_prefixes[pointer[sentence]], cutoff[sentence] = best + np.log(mass), -np.inf
            leader[sentence] = best
            pointer[sentence] += 1
    return going, staying


@in_place
def _sort_by_score(
    items: Ints, scores: Floats, count: int, spare_items: Ints, spare_scores: Floats
) -> None:
    """A stable merge sort of the first `count` items and scores, best first. Numba's takes seconds to compile."""
    for end in range(1, count):
        item, score, place = items[end], scores[end], end
        while place % _SORTED_RUN and scores[place - 1] < score:
            items[place], scores[place] = items[place - 1], scores[place - 1]
            place -= 1
        items[place], scores[place] = item, score
    run = _SORTED_RUN
    while run < count:
        for start in range(0, count - run, 2 * run):
            for left in range(run):
                spare_items[left], spare_scores[left] = items[start + left], scores[start + left]
            left, right, place = 0, start + run, start
            stop = right + run if right + run < count else count
            while left < run:
                if right < stop and scores[right] > spare_scores[left]:
                    items[place], scores[place] = items[right], scores[right]
                    right += 1
                else:
                    items[place], scores[place] = spare_items[left], spare_scores[left]
                    left += 1
                place += 1
        run *= 2
