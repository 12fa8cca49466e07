"""The search of any number of sentences, with or without guides.

A guide is a tree whose prefixes are never pruned. It takes none of the beam's places, so the beam runs as it would
alone, and the guides' prefixes that it did not hold are added to it. That can only raise a probability.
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

# For a model that does not know the most nodes over one span in its training trees.
DEFAULT_CHAIN = 5
_SUBWORDS_PER_SENTENCE, _TOKENS_PER_SUBWORD = 32, 3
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
    """Search sentences of subword ids. `sentences[i]`, `guides[i]` and item i of the result are member i's.

    `peaks` are the most hypotheses that the sentences are expected to hold. More of those with few share a batch.
    """
    if guides is not None and beam.renormalise:
        raise InputError(
            "a renormalised beam does not hold the model's probabilities, so guides cannot be added to it"
        )
    joined, firsts = _joined(sentences), offsets_of([len(part) for part in sentences])
    members = np.repeat(np.arange(len(sentences)), np.diff(firsts))
    derivations = Derivations(Sequences.of([]), members[:0], len(joined))
    if guides is not None:
        owners = np.concatenate(
            [part.sentence + first for part, first in zip(guides, firsts, strict=False)]
        )
        derivations = Derivations(
            _joined([part.ids for part in guides]), owners, len(joined)
        ).distinct()
    counted, room = np.zeros(len(derivations.prefixes.token), bool), stepper.hypotheses_at_once()
    found: dict[int, Parse] = {}
    width = max(beam.size, beam.word_size)
    shares = 1 if peaks is None else np.minimum(peaks / width, 1)
    with progress(f"Sentences at beam {beam.size:,}", len(joined)) as advance:
        for rows in _batches(joined.lengths, members, room / width, shares):
            batch = BeamSearch(stepper, rules, joined.take(rows), beam, chain)
            parses = batch.search(members[rows], derivations.prefixes, rows, counted)
            found.update(zip(rows.tolist(), parses, strict=True))
            advance(len(rows))
    parses = [found[row] for row in range(len(joined))]
    if len(derivations.ids):
        nats = stepped_nats(
            stepper, derivations.ids, members[derivations.sentence], rules.first_action
        )
        added = derivations.log_prefixes(nats, rules.first_action, joined, counted)
        for row, guided in enumerate(np.split(added, np.cumsum(joined.lengths + 1)[:-1])):
            held = parses[row].log_prefixes
            with np.errstate(invalid="ignore"):
                both = np.where(
                    np.isnan(held) & (guided > -np.inf), guided, np.logaddexp(held, guided)
                )
            parses[row] = parses[row]._replace(log_prefixes=both)
        for row, ids, score in zip(
            derivations.sentence, derivations.ids, -derivations.ended.totals(nats), strict=True
        ):
            if score > parses[row].best_score:
                parses[row] = parses[row]._replace(best=ids.tolist(), best_score=score)
    return [parses[first:end] for first, end in pairwise(firsts)]


def stepped_nats(
    stepper: Stepper, derivations: Sequences, members: Ints, first_action: int
) -> Floats:
    """The cost of each token and each end of known derivations, each under its member. Members come in order."""
    ended = derivations.ended_by(END)
    nats = np.empty(len(ended.tokens))
    for rows in _batches(
        ended.lengths // _TOKENS_PER_SUBWORD,
        members,
        stepper.hypotheses_at_once() / _HYPOTHESES_PER_GUIDE,
    ):
        states, places = stepper.start()[members[rows]], ended.offsets[rows]
        while len(places):
            tokens = ended.tokens[places].astype(np.int64)
            reads, goes_on = tokens < first_action, tokens != END
            scores = stepper.scores(
                states, tokens * reads, first_action, np.where(reads, -np.inf, np.inf)
            )
            nats[places] = -scores[
                np.arange(len(tokens)), np.where(reads, READ, tokens - first_action + FIRST_ACTION)
            ]
            places = places[goes_on] + 1
            if len(places):
                states = stepper.advance(states[goes_on], tokens[goes_on], states[:0])
    return nats


def _joined(parts: Sequence[Sequences]) -> Sequences:
    lengths = np.concatenate([part.lengths for part in parts])
    return Sequences(np.concatenate([part.tokens for part in parts]), offsets_of(lengths))


def _batches(
    lengths: Ints, members: Ints, at_once: float, shares: Floats | float = 1
) -> list[Ints]:
    """Batches of about `at_once` rows of similar length, or fewer if they are long. Members take turns.

    A row counts as its share of one.
    """
    by_length = np.lexsort([np.arange(len(members)) - np.searchsorted(members, members), lengths])
    batch_of = (
        np.cumsum((shares * np.maximum(lengths / _SUBWORDS_PER_SENTENCE, 1))[by_length]) // at_once
    )
    return [by_length[batch] for batch in runs_of(batch_of) if len(batch)]
