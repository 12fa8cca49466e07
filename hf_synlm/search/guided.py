"""Search for the parses of any number of sentences, with or without guides.

A guide is a tree, such as the gold tree, whose prefixes are never pruned. It takes none of the
beam's places, so the beam runs just as it would alone. Afterwards, those prefixes of the guides
that the beam did not hold are added to it. That can only raise a probability.

A stepper runs a model one token at a time. A hypothesis is one unfinished derivation in a beam.
A sentence's `Parse` holds its best derivation, and the log of the total probability of its prefixes
after each subword (`log_prefixes`).
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from hf_synlm.arrays import Floats, Ints, Sequences, offsets_of, runs_of
from hf_synlm.data.subwords import END
from hf_synlm.io.errors import InputError
from hf_synlm.io.progress import progress
from hf_synlm.search.beam import Beam
from hf_synlm.search.derivations import Derivations
from hf_synlm.search.rules import Rules
from hf_synlm.search.stepper import FIRST_ACTION, READ, Stepper
from hf_synlm.search.wordsync import BeamSearch, Parse

# The most nodes over one span, for a model that does not record that of its training trees.
DEFAULT_CHAIN = 5
# A sentence of more subwords than this counts as more than one when a batch is filled.
_SUBWORDS_PER_SENTENCE = 32
# About how many tokens a derivation has for each subword, with its actions.
_TOKENS_PER_SUBWORD = 3
# How much of the stepper's memory a guide takes, counted in hypotheses.
_HYPOTHESES_PER_GUIDE = 16


def search(
    stepper: Stepper,
    rules: Rules,
    sentences: Sequence[Sequences],
    beam: Beam,
    chain: int = DEFAULT_CHAIN,
    guides: Sequence[Derivations] | None = None,
    peaks: Ints | None = None,
) -> list[list[Parse]]:
    """Run the beam search over some sentences, in batches that fit in memory.

    Args:
        stepper: The model, or a group of models, which are its members.
        rules: Which tokens may come next in a derivation.
        sentences: For each member, its sentences as subword ids.
        beam: The sizes of the beam.
        chain: The most nodes that may stand over one span.
        guides: For each member, the guides of its sentences.
        peaks: [sentences] The most hypotheses that each sentence is expected to hold at once.
            Sentences that need few can go into larger batches.

    Returns:
        For each member, what was found for each of its sentences.
    """
    if guides is not None and beam.renormalise:
        raise InputError(
            "a renormalised beam does not hold the model's probabilities, "
            "so guides cannot be added to it"
        )
    # All members' sentences go into one list. `firsts` has where each member's begin, and then the
    # total. `members` has each sentence's member.
    joined = _joined(sentences)
    firsts = offsets_of([len(part) for part in sentences])
    members = np.repeat(np.arange(len(sentences)), np.diff(firsts))
    if guides is None:
        derivations = Derivations(Sequences.of([]), sentence=members[:0], sentences=len(joined))
    else:
        # Find the row of `joined` that each guide is a tree of.
        owners = [part.sentence + first for part, first in zip(guides, firsts, strict=False)]
        ids = _joined([part.ids for part in guides])
        derivations = Derivations(ids, np.concatenate(owners), len(joined)).distinct()
    # There is a flag for each node in the trie of the guides' prefixes. The search sets those of
    # the prefixes that its beam holds, so that none counts twice.
    counted = np.zeros(len(derivations.prefixes.token), bool)

    # A slot is the memory of one full beam. A batch has `at_once` slots.
    width = max(beam.size, beam.word_size)
    at_once = stepper.hypotheses_at_once() / width
    shares = 1 if peaks is None else np.minimum(peaks / width, 1)
    found: dict[int, Parse] = {}
    with progress(f"Sentences at beam {beam.size:,}", len(joined)) as advance:
        for rows in _batches(joined.lengths, members, at_once, shares):
            batch = BeamSearch(stepper, rules, joined.take(rows), beam, chain)
            parses = batch.search(members[rows], derivations.prefixes, rows, counted)
            found.update(zip(rows.tolist(), parses, strict=True))
            advance(len(rows))
    parses = [found[row] for row in range(len(joined))]

    if len(derivations.ids):
        guide_members = members[derivations.sentence]
        nats = stepped_nats(stepper, derivations.ids, guide_members, rules.first_action)
        added = derivations.log_prefixes(nats, rules.first_action, joined, counted)
        # Each sentence has a log probability after each of its subwords, and one after its end.
        _add_prefixes(parses, np.split(added, np.cumsum(joined.lengths + 1)[:-1]))
        _take_better_guides(parses, derivations, nats)
    return [parses[first:end] for first, end in pairwise(firsts)]


def _add_prefixes(parses: list[Parse], added: Sequence[Floats]) -> None:
    """Add the guides' prefixes to each parse. They stand alone where the beam found nothing."""
    for row, guided in enumerate(added):
        held = parses[row].log_prefixes  # NaN if the beam found nothing
        with np.errstate(invalid="ignore"):
            both = np.where(np.isnan(held) & (guided > -np.inf), guided, np.logaddexp(held, guided))
        parses[row] = parses[row]._replace(log_prefixes=both)


def _take_better_guides(parses: list[Parse], guides: Derivations, nats: Floats) -> None:
    """Make a guide its sentence's best derivation wherever it beats the one that was found."""
    scores = -guides.ended.totals(nats)  # each guide's log probability, with its end
    for row, ids, score in zip(guides.sentence, guides.ids, scores, strict=True):
        if score > parses[row].best_score:
            parses[row] = parses[row]._replace(best=ids.tolist(), best_score=score)


def stepped_nats(
    stepper: Stepper, derivations: Sequences, members: Ints, first_action: int
) -> Floats:
    """Return the cost in nats of each token of some known derivations, and of each one's end.

    Args:
        stepper: The model, or a group of models.
        derivations: The derivations, as token ids.
        members: [derivations] The member that reads each, in ascending order.
        first_action: The id of the first action. Lower ids are subwords.
    """
    ended = derivations.ended_by(END)
    nats = np.empty(len(ended.tokens))
    at_once = stepper.hypotheses_at_once() / _HYPOTHESES_PER_GUIDE
    for rows in _batches(ended.lengths // _TOKENS_PER_SUBWORD, members, at_once):
        states = stepper.start()[members[rows]]
        places = ended.offsets[rows]  # where each unfinished derivation's next token is
        while len(places):
            tokens = ended.tokens[places].astype(np.int64)
            reads = tokens < first_action
            # The stepper may skip a subword whose log probability cannot be above its threshold.
            # Where the next token is an action, an infinite threshold spares it that work.
            thresholds = np.where(reads, -np.inf, np.inf)
            subwords = np.where(reads, tokens, 0)
            scores = stepper.scores(states, subwords, first_action, thresholds)
            # The column READ scores the given subword, and the actions' columns are in id order.
            columns = np.where(reads, READ, tokens - first_action + FIRST_ACTION)
            nats[places] = -scores[np.arange(len(tokens)), columns]
            goes_on = tokens != END
            places = places[goes_on] + 1
            if len(places):
                none_in_use = states[:0]  # the stepper may free all the other states
                states = stepper.advance(states[goes_on], tokens[goes_on], none_in_use)
    return nats


def _joined(parts: Sequence[Sequences]) -> Sequences:
    lengths = np.concatenate([part.lengths for part in parts])
    return Sequences(np.concatenate([part.tokens for part in parts]), offsets_of(lengths))


def _batches(
    lengths: Ints, members: Ints, at_once: float, shares: Floats | float = 1
) -> list[Ints]:
    """Split rows into batches of similar length, in which the members take turns.

    A batch has about `at_once` slots. A row takes its share of one slot, or more if it is long.
    The rows must be sorted by member.
    """
    first_of_member = np.searchsorted(members, members)
    rank_in_member = np.arange(len(members)) - first_of_member
    by_length = np.lexsort([rank_in_member, lengths])
    slots = shares * np.maximum(lengths / _SUBWORDS_PER_SENTENCE, 1)
    batch_of = np.cumsum(slots[by_length]) // at_once
    return [by_length[batch] for batch in runs_of(batch_of) if len(batch)]
