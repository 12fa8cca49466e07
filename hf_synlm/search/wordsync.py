"""Word-synchronous beam search with fast track (Stern, Fried and Klein 2017).

A hypothesis is a partial derivation, and its score is its log probability. Each step extends every
live hypothesis by one token, and keeps the best `Beam.size` of a sentence's successors. Those that
take an action stay live. Those that read the next subword are set aside to wait, and so are the
best `fast_track` such successors in any case. The best `word_size` that wait are the word beam.

Scores only fall. So a hypothesis that is below a full word beam can be dropped without changing the
result, and a sentence moves on to its next subword as soon as it has no live hypothesis left. Many
sentences are searched at once, each at its own pace.

A widening beam also drops whatever is more than its `margin` below the best of the last word beam.
So it fills its places only where the words are ambiguous.

`guided.search` calls this for each batch, and then adds the probability of its guides, which are
trees that must never be pruned. So that nothing counts twice, this search notes which of their
prefixes the beam has held.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from hf_synlm.arrays import Bools, Floats, Ints, Sequences, in_place
from hf_synlm.data.subwords import END
from hf_synlm.search.beam import Beam, WideningBeam
from hf_synlm.search.derivations import NO_NODE, PrefixTrie
from hf_synlm.search.measures import OF_BEAMS, beam_measures
from hf_synlm.search.rules import Rules
from hf_synlm.search.states import distinct
from hf_synlm.search.stepper import ANY_SUBWORD, FIRST_ACTION, READ, Stepper
from hf_synlm.trees.transitions import FINISH, WORD, Outlook, TopDown

# A hypothesis is a row of integers. It has its sentence, the number by which the stepper knows its
# prefix, its last token's entry in `BeamSearch.backpointers`, its node in the trie of the guides
# (NO_NODE if it follows none), and its number of actions since the last word. The rest of the row
# is its position: the parser's state, from which `Rules` tells what may come next.
_SENTENCE, _STATE, _ENTRY, _NODE, _ACTIONS, _POSITION = range(6)
# The merge sort begins by sorting runs of this length by insertion.
_SORTED_RUN = 8
# A widening top-down search acts as if at least this many words were still to come.
_LONG_SENTENCE = 40


class Parse(NamedTuple):
    """What the search found for one sentence.

    If it found nothing, as when the weights are NaN, the prefixes are NaN and `best` is empty.

    Attributes:
        log_prefixes: [subwords + 1] The log of the total probability that the beam held after each
            subword, and after the end.
        best: The token ids of the best derivation.
        best_score: The log probability of that derivation.
        unguided_best: The best derivation that the beam found without the help of any guide. It
            is the same as `best`, until `guided.search` puts a better guide there.
        measures: [subwords + 1, `OF_BEAMS`] Each word beam's entropy, mean number of actions and
            mean depth of the stack. A word's actions are counted at its last subword.
        peak: The most live hypotheses that the sentence had at once.
    """

    log_prefixes: Floats
    best: list[int]
    best_score: float
    unguided_best: list[int]
    measures: Floats
    peak: int


class _Selection(NamedTuple):
    """The hypotheses that survive a step. A source counts through the live, then the waiting ones.

    Attributes:
        sources: The source of each successor that goes on.
        columns: The column of `Stepper.scores` by which it extends its source.
        scores: Its score.
        waiting_sources: The source of each hypothesis that waits in a word beam.
        waiting_scores: Its score, with the subword that it is to read.
    """

    sources: Ints
    columns: Ints
    scores: Floats
    waiting_sources: Ints
    waiting_scores: Floats


class BeamSearch:
    """The search of one batch of sentences. A place is one of their subwords, or one's end.

    Args:
        stepper: The model, or a group of models.
        rules: Which tokens may come next in a derivation.
        sentences: The sentences, as subword ids.
        beam: The sizes of the beam.
        chain: The most nodes that may stand over one span.

    Attributes:
        words_read: [places] The number of whole words before each place in its sentence.
        words_left: [places] The number of words from each place on.
        pointer: [sentences] The place that each sentence has to read next.
        cutoff: [sentences] The score that a hypothesis must beat to enter the word beam.
        leader: [sentences] The best score in the last word beam.
        backpointers: For each step, a row for each token that a hypothesis took. Such a row is an
            entry, and holds the number of the hypothesis's previous entry, and the token.
            Entries are numbered through all the steps, and -1 is none.
        entries: The number of entries so far.
        best_entry: [sentences] The last entry of each sentence's best complete hypothesis.
        log_prefixes, measures, peak, best_score: As in `Parse`, but for the whole batch.
    """

    def __init__(
        self, stepper: Stepper, rules: Rules, sentences: Sequences, beam: Beam, chain: int
    ) -> None:
        self.stepper = stepper
        self.rules = rules
        self.beam = beam
        self.chain = chain
        self.ended = sentences.ended_by(END)
        self.subwords = self.ended.tokens.astype(np.int64)
        ends_word = ~rules.is_inner[self.subwords] & (self.subwords != END)
        before = np.cumsum(ends_word) - ends_word
        self.words_read = before - np.repeat(before[self.ended.offsets[:-1]], self.ended.lengths)
        self.words_left = np.repeat(before[self.ended.offsets[1:] - 1], self.ended.lengths) - before
        # The beam gives its margin in bits, and scores are in nats.
        self.margin = beam.margin * math.log(2) if isinstance(beam, WideningBeam) else math.inf
        if isinstance(beam, WideningBeam) and isinstance(rules.system, TopDown):
            # The margin is enough to end a run of actions that open phrases. So the limit on such
            # runs can be loose, and a word's score need not depend on how many words follow it.
            self.words_left = np.maximum(self.words_left, _LONG_SENTENCE) * (self.words_left > 0)
        self.pointer = self.ended.offsets[:-1].copy()
        self.cutoff = np.full(len(sentences), -np.inf)
        self.leader = np.zeros(len(sentences))
        self.log_prefixes = np.full(len(self.subwords), np.nan)
        self.measures = np.full((len(self.subwords), len(OF_BEAMS)), np.nan)
        self.peak = np.zeros(len(sentences), np.int64)
        self.best_entry = np.full(len(sentences), -1)
        self.best_score = np.full(len(sentences), -np.inf)
        self.backpointers: list[Ints] = []
        self.entries = 0

    def search(self, members: Ints, guides: PrefixTrie, roots: Ints, counted: Bools) -> list[Parse]:
        """Run the search, and return what it found for each sentence.

        Args:
            members: [sentences] The member of the stepper's group that reads each sentence.
            guides: The prefixes of the guides.
            roots: [sentences] The node at which each sentence's guides start.
            counted: [nodes] This is set to True for each prefix of a guide that a word beam holds.
        """
        count = len(members)
        live = self._first_hypotheses(members, roots)
        scores = np.zeros(count)
        waiting, waiting_scores = live[:0], scores[:0]
        while len(live):
            successors = self._successors(live, scores)
            kept = self._select(live, successors, waiting, waiting_scores)
            both = np.concatenate([live, waiting])
            live, scores = both.take(kept.sources, 0), kept.scores
            waiting, waiting_scores = both.take(kept.waiting_sources, 0), kept.waiting_scores
            np.maximum(self.peak, np.bincount(live[:, _SENTENCE], minlength=count), out=self.peak)

            # Each live hypothesis takes its token. If it reads, the pointer has already moved on.
            reads = kept.columns == READ
            read = self.subwords[self.pointer[live[:, _SENTENCE]] - 1]
            tokens = np.where(reads, read, kept.columns - FIRST_ACTION + self.rules.first_action)
            nodes = guides.children(live[:, _NODE], tokens)
            live[:, _NODE] = nodes
            counted[nodes[reads & (nodes != NO_NODE)]] = True
            if reads.any():
                self._measure(live[reads], tokens[reads], scores[reads])
            # The count of actions starts again after the last subword of a word.
            actions = live[:, _ACTIONS]
            live[:, _ACTIONS] = np.where(reads, actions * self.rules.is_inner[tokens], actions + 1)

            ends = tokens == END
            if ends.any():
                self._finish(live[ends], scores[ends])
                live, scores, tokens = live[~ends], scores[~ends], tokens[~ends]
            if len(live):
                self._advance(live, tokens, waiting[:, _STATE])
        return self._parses()

    def _first_hypotheses(self, members: Ints, roots: Ints) -> Ints:
        """Return the empty derivation of each sentence."""
        count = len(members)
        states = self.stepper.start()[members]
        entries = np.full(count, -1)
        actions = np.zeros(count, np.int64)
        positions = self.rules.start(count)
        return np.column_stack([np.arange(count), states, entries, roots, actions, positions])

    def _successors(self, live: Ints, scores: Floats) -> Floats:
        """Return the [live, columns] scores of the successors, with -inf for the illegal ones.

        The columns are those of `Stepper.scores`. READ is the sentence's next subword, ANY_SUBWORD
        is all subwords together and serves only to renormalise, and each action has one from
        FIRST_ACTION on.
        """
        beam = self.beam
        sentences = live[:, _SENTENCE]
        pointer = self.pointer[sentences]
        subwords = self.subwords[pointer]
        words_read, words_left = self.words_read[pointer], self.words_left[pointer]
        outlook = Outlook(words_read, words_left, self.chain, beam.max_nt_run)
        # The rules' columns begin with WORD and FINISH, where the stepper's have READ and
        # ANY_SUBWORD. The other columns are the same actions in both.
        legal = self.rules.legal(live[:, _POSITION:], outlook)
        legal[:, READ] = np.where(subwords == END, legal[:, FINISH], legal[:, WORD])
        legal[:, ANY_SUBWORD] = False
        # A subword that is less likely than this cannot enter the word beam, so the stepper may
        # skip it. Renormalising raises the scores afterwards, so then no legal one may be skipped.
        needed = -np.inf if beam.renormalise else self.cutoff[sentences] - scores
        thresholds = np.where(legal[:, READ], needed, np.inf)
        states = live[:, _STATE].copy()  # kernels take contiguous arrays
        steps = self.stepper.scores(states, subwords, self.rules.first_action, thresholds)
        if beam.renormalise:  # the legal moves share out the probability of the forbidden ones
            # Where reading is legal, so is every subword, and not just the one that comes next.
            shared = np.where(legal, steps, -np.inf)
            reads_subword = legal[:, READ] & (subwords != END)
            shared[:, READ] = np.where(reads_subword, steps[:, ANY_SUBWORD], shared[:, READ])
            scores = scores - np.where(legal.any(1), logsumexp(shared, 1), 0)
        return np.where(legal, scores[:, None] + steps, -np.inf)

    def _select(
        self, live: Ints, successors: Floats, waiting: Ints, waiting_scores: Floats
    ) -> _Selection:
        """Prune the successors of every sentence.

        If a sentence moves on to its next subword, its prefix is recorded and its pointer raised.
        """
        # The kernel makes no arrays, so it gets rows for its results and its work. See `_prune`.
        room = successors.size + len(waiting)
        integers = np.empty((6, room), np.int64)
        floats = np.empty((5, room))
        going, staying = _prune(
            live[:, _SENTENCE].copy(),
            successors,
            waiting[:, _SENTENCE].copy(),
            waiting_scores,
            self.cutoff,
            self.leader,
            self.pointer,
            self.log_prefixes,
            self.beam.size,
            self.beam.word_size,
            self.beam.fast_track,
            self.margin,
            integers,
            floats,
        )
        return _Selection(
            sources=integers[0, :going],
            columns=integers[1, :going],
            scores=floats[0, :going],
            waiting_sources=integers[2, :staying],
            waiting_scores=floats[1, :staying],
        )

    def _measure(self, readers: Ints, subwords: Ints, scores: Floats) -> None:
        """Record the measures of whole word beams, which are about to read their subwords."""
        places = self.pointer[readers[:, _SENTENCE]] - 1
        firsts, beams = distinct(places)  # each word beam's first reader, and each reader's beam
        log_shares = scores - self.log_prefixes[places]
        actions = readers[:, _ACTIONS] * ~self.rules.is_inner[subwords]
        depths = self.rules.depths_after(readers[:, _POSITION:], subwords)
        self.measures[places[firsts]] = beam_measures(beams, log_shares, actions, depths)

    def _finish(self, ended: Ints, scores: Floats) -> None:
        """Record each sentence's best complete hypothesis, which stands first among its others."""
        sentences, best = np.unique(ended[:, _SENTENCE], return_index=True)
        self.best_entry[sentences] = ended[best, _ENTRY]
        self.best_score[sentences] = scores[best]

    def _advance(self, live: Ints, tokens: Ints, in_use: Ints) -> None:
        """Move each live hypothesis, in place, past its token. Keep the states `in_use` too."""
        self.backpointers.append(np.column_stack([live[:, _ENTRY], tokens]).astype(np.int32))
        live[:, _ENTRY] = self.entries + np.arange(len(live))
        self.entries += len(live)
        live[:, _POSITION:] = self.rules.after(live[:, _POSITION:], tokens)
        # Sentences share their states until their words differ, so each different pair of a state
        # and a token is advanced only once.
        vocabulary = len(self.rules.moves)
        firsts, inverse = distinct(live[:, _STATE] * vocabulary + tokens)
        states = self.stepper.advance(live[firsts, _STATE], tokens[firsts], in_use)
        live[:, _STATE] = states[inverse]

    def _parses(self) -> list[Parse]:
        """Follow the backpointers from each sentence's best hypothesis, and gather the results."""
        backpointers = np.concatenate([*self.backpointers, np.empty((0, 2), np.int32)])
        parses = []
        for sentence, entry in enumerate(self.best_entry):
            best = []
            while entry >= 0:
                entry, token = backpointers[entry].tolist()
                best.append(token)
            best.reverse()
            places = slice(self.ended.offsets[sentence], self.ended.offsets[sentence + 1])
            parse = Parse(
                log_prefixes=self.log_prefixes[places],
                best=best,
                best_score=float(self.best_score[sentence]),
                unguided_best=best,
                measures=self.measures[places],
                peak=int(self.peak[sentence]),
            )
            parses.append(parse)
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
    """Do the work of `BeamSearch._select`, and return how many hypotheses go on and how many wait.

    `live` and `waiting` have the sentence of each hypothesis, in ascending order. The results go
    into the first rows of `integers` and `floats`, whose other rows are room to work in.
    """
    sources, columns, scores = integers[0], integers[1], floats[0]
    stays, staying_scores = integers[2], floats[1]
    # For one sentence at a time, these have its successors that are above the cutoff, as cells of
    # the table `successors`, and the hypotheses that have read its subword.
    cells, cell_scores = integers[3], floats[2]
    readers, reader_scores = integers[4], floats[3]
    spare_items, spare_scores = integers[5], floats[4]
    width = successors.shape[1]
    zero: Any = np.int64(0)  # a plain 0 would be a type of its own to Numba
    # `row` and `waiter` run through `live` and `waiting`. `going`, `staying`, `found` and `reading`
    # count how much of `sources`, `stays`, `cells` and `readers` is filled.
    row = waiter = going = staying = zero
    while row < len(live):
        sentence = live[row]
        first = going
        found = reading = zero

        # Gather the sentence's word beam so far, and its successors that still have a chance.
        while waiter < len(waiting) and waiting[waiter] == sentence:
            readers[reading] = len(live) + waiter
            reader_scores[reading] = waiting_scores[waiter]
            reading += 1
            waiter += 1
        # An action must beat the floor, but only once the word beam has a hypothesis.
        floor = leader[sentence] - margin
        best_action = -np.inf
        while row < len(live) and live[row] == sentence:
            for column in range(width):
                score = successors[row, column]
                if score > cutoff[sentence] and (column == READ or score > floor or not reading):
                    cells[found] = row * width + column
                    cell_scores[found] = score
                    found += 1
                    if column != READ and score > best_action:
                        best_action = score
            row += 1

        # The successors that read join the word beam, if they are in the beam or the fast track.
        if found > size:
            _sort_by_score(cells, cell_scores, found, spare_items, spare_scores)
        fast_until = reading + fast_track
        for rank in range(found):
            if cells[rank] % width == READ and (rank < size or reading < fast_until):
                readers[reading] = cells[rank] // width
                reader_scores[reading] = cell_scores[rank]
                reading += 1

        # Cut the word beam down to its size and its margin.
        _sort_by_score(readers, reader_scores, reading, spare_items, spare_scores)
        if reading >= word_size:
            reading = word_size
            cutoff[sentence] = reader_scores[word_size - 1]
        if not reading:  # one must go on until it can read, so measure from the best action
            floor = best_action - margin
        elif reader_scores[0] - margin > cutoff[sentence]:
            cutoff[sentence] = reader_scores[0] - margin
            while reader_scores[reading - 1] < cutoff[sentence]:
                reading -= 1

        # The successors that take an action go on, if they could still enter the word beam.
        for rank in range(found if found < size else size):
            score = cell_scores[rank]
            if cells[rank] % width != READ and score > cutoff[sentence] and score > floor:
                sources[going] = cells[rank] // width
                columns[going] = cells[rank] % width
                scores[going] = score
                going += 1

        # While any of those are left, the word beam waits. Otherwise it reads its subword.
        if going > first:
            for rank in range(reading):
                stays[staying] = readers[rank]
                staying_scores[staying] = reader_scores[rank]
                staying += 1
        elif reading:
            best = reader_scores[0]
            mass = 0.0
            for rank in range(reading):
                sources[going] = readers[rank]
                columns[going] = READ
                scores[going] = reader_scores[rank]
                going += 1
                mass += np.exp(reader_scores[rank] - best)
            log_prefixes[pointer[sentence]] = best + np.log(mass)
            cutoff[sentence] = -np.inf
            leader[sentence] = best
            pointer[sentence] += 1
    return going, staying


@in_place
def _sort_by_score(
    items: Ints, scores: Floats, count: int, spare_items: Ints, spare_scores: Floats
) -> None:
    """Sort the first `count` items and scores, with the best first, by a stable merge sort.

    Numba's own sort takes seconds to compile.
    """
    # Sort each short run by insertion.
    for end in range(1, count):
        item, score, place = items[end], scores[end], end
        while place % _SORTED_RUN and scores[place - 1] < score:
            items[place], scores[place] = items[place - 1], scores[place - 1]
            place -= 1
        items[place], scores[place] = item, score
    # Merge the runs in pairs. The left one is copied aside, as the result overwrites it.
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
