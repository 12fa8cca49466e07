"""The costs of plain text under a syntactic model, which gives probabilities to trees.

A sentence's probability is the sum over all its trees. It is approximated either by a beam search
or by a sum over known trees. Both leave some trees out, so a sentence's cost is an upper bound.

A derivation is the sequence of subwords and parser actions that builds a tree. A guide is a
derivation that the search never prunes. A member is one of the models that run as a group.

Arrays of costs have a place for each subword and for each sentence's end, sentence after sentence.
`CorpusTexts` are a study's own sentences, and other `Texts` are the user's.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from hf_synlm.arrays import Floats, Ints, Sequences
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.subwords import END
from hf_synlm.data.texts import CorpusTexts, Texts
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note
from hf_synlm.models.guides import guide_derivations
from hf_synlm.models.language_model import Method
from hf_synlm.models.scores import SEARCH_GAP, Scores
from hf_synlm.models.words import Words
from hf_synlm.search.beam import Beam, WideningBeam
from hf_synlm.search.derivations import Derivations, nats_from_prefixes
from hf_synlm.search.guided import DEFAULT_CHAIN, search
from hf_synlm.search.measures import OF_BEAMS
from hf_synlm.search.rules import Rules, bracketed_derivation
from hf_synlm.search.stepper import Stepper
from hf_synlm.search.widening import settle
from hf_synlm.search.wordsync import Parse
from hf_synlm.trees.actions import linearise
from hf_synlm.trees.forest import ROOT, Forest

# A word that the widest beam still moves by more bits than this gets a note.
_UNSETTLED_BITS = 1


class SyntacticModel(Protocol):
    """What this module needs of a model. `EncodedModel` implements it.

    Attributes:
        name: Its name, for messages.
        encoding: Its token ids, with the subwords first and then the parser actions.
        unary_chain: The most nodes that the search may stack over one span of words, or None for
            the default.
    """

    name: str
    encoding: Encoding
    unary_chain: int | None

    def member(self, index: int) -> "SyntacticModel":
        """Return the model at `index` of a group."""

    def stepper(self) -> Stepper:
        """Return the model in the form that search needs."""

    def sequence_scores(
        self, sequences: Sequences, stories: Ints | None, method: Method
    ) -> dict[str, Floats]:
        """Score the derivations `sequences` by a `method`, each alone if `stories` is None."""

    def scores_of(self, words: Words, sequences: Sequences, nats: Any, **others: Any) -> Scores:
        """Make the `Scores` of `words`, from their ids `sequences` and their costs `nats`."""

    def trees_over(self, texts: Texts, words: Words, method: Method) -> Forest | None:
        """Return any gold trees of `texts` over the prepared `words`, read as `method` says."""


class _Member(NamedTuple):
    """One member of a group of models, with the sentences that it reads.

    Attributes:
        model: The whole group.
        number: The member's index in it.
        subwords: The ids of each sentence's subwords.
        guides: The derivations that the search must never prune, if there are any.
    """

    model: SyntacticModel
    number: int
    subwords: Sequences
    guides: Derivations | None

    def search(self, rows: Ints, beam: Beam, peaks: Ints | None = None) -> list[Parse]:
        """Parse the sentences whose indices are `rows`, with a `beam`.

        `peaks` is the most hypotheses that each is expected to hold at once, for sizing batches.
        """
        model = self.model.member(self.number)
        sentences = [self.subwords.take(rows)]
        guides = [self.guides.of_sentences(rows)] if self.guides else None
        rules = Rules.of(model.encoding)
        [parses] = search(model.stepper(), rules, sentences, beam, _chain(model), guides, peaks)
        return parses


class _Found(NamedTuple):
    """The result of searching one member's sentences. The measures are computed on demand."""

    parses: list[Parse]
    nats: Floats
    measures: Callable[[], dict[str, Floats]]


def searched_scores(
    model: SyntacticModel, texts: Sequence[Texts], words: Sequence[Words], method: Method
) -> list[Scores]:
    """Score plain text by word-synchronous beam search.

    A subword's cost is the fall in the log of the total probability of the beam's derivations. The
    beam sees only the words, even if the texts have trees.

    Args:
        model: The model, or a group of models.
        texts: The texts of each member.
        words: Their words, as the model reads them.
        method: The options for scoring, which include the beam.

    Returns:
        The scores of each member. If the texts have trees, the summary has `bracket_f1`, which is
        measured on the parses that the beam finds without a guide.
    """
    encoding = model.encoding
    without_actions = Encoding(encoding.subwords)
    subwords = [without_actions.encode(member_words.forest) for member_words in words]
    guides = None
    if texts[0].guide is not None:  # all members have guides, or none has
        guides = [_guides(encoding, *pair) for pair in zip(texts, words, strict=True)]
    members = [
        _Member(model, index, ids, guides[index] if guides else None)
        for index, ids in enumerate(subwords)
    ]
    if isinstance(method.beam, WideningBeam):
        found = [_widened(member, method.beam, method.measures) for member in members]
    else:
        rules = Rules.of(encoding)
        parses = search(model.stepper(), rules, subwords, method.beam, _chain(model), guides)
        found = [_fixed(*pair, method) for pair in zip(members, parses, strict=True)]
    return [
        _scores(member, texts[member.number], words[member.number], found[member.number], method)
        for member in members
    ]


def _scores(member: _Member, texts: Texts, words: Words, found: _Found, method: Method) -> Scores:
    """Turn the result of one member's search into its scores."""
    model = member.model
    # In a study, a sentence without a parse is no error: the model counts as having diverged.
    if not isinstance(texts, CorpusTexts):
        _require_parses(found.parses)
    best_trees = partial(_best_trees, model.encoding, found.parses, words.forest)
    scores = model.scores_of(
        words, member.subwords, found.nats, measures=found.measures, best_trees=best_trees
    )
    gold = model.trees_over(texts, words, method)
    if gold is not None:
        predicted = (parse.unguided_best for parse in found.parses)
        scores.summary["bracket_f1"] = bracket_f1(model.encoding, gold, predicted)
    return scores


def summed_scores(model: SyntacticModel, texts: Texts, words: Words, method: Method) -> Scores:
    """Score each sentence by the sum over its gold tree and its parses under the true grammar.

    Args:
        model: A single model.
        texts: The texts, whose `guide` holds the grammar's parses.
        words: Their words, with the gold trees.
        method: The options for scoring.

    Returns:
        The cost of each subword and end. The summary has `kept_share`: the mean percentage of a
        sentence's probability under the grammar that the summed parses hold.
    """
    encoding, parses = model.encoding, texts.guide
    derivations, usable = Derivations.of(encoding, parses.trees, parses.offsets)
    summed = derivations.with_gold(encoding.encode(words.forest)).distinct()
    without_actions = Encoding(encoding.subwords)
    subwords = without_actions.encode(words.forest)
    nats = np.asarray(model.sequence_scores(summed.ids, None, method)["nats"], float)
    first_action = len(encoding.subwords.pieces)
    log_prefixes = summed.log_prefixes(nats, first_action, subwords)

    # A parse's share of its sentence is its share of the given parses, times the share that those
    # hold together (`kept`). Only the `usable` parses, which the model can encode, were summed.
    sentence_of = np.repeat(np.arange(len(texts)), np.diff(parses.offsets))
    log_totals = np.full(len(texts), -np.inf)
    np.logaddexp.at(log_totals, sentence_of, parses.log_probabilities)
    shares = parses.kept[sentence_of] * np.exp(parses.log_probabilities - log_totals[sentence_of])
    summary = {"kept_share": 100 * float(shares[usable].sum()) / len(texts)}
    subword_nats = nats_from_prefixes(log_prefixes, subwords)
    return model.scores_of(words, subwords, subword_nats, summary=summary)


def bracket_f1(encoding: Encoding, gold: Forest, predicted: Iterable[Iterable[int]]) -> float:
    """Compute the labelled bracket F1 of some parses, pooled over the sentences.

    Args:
        encoding: The model's encoding.
        gold: The correct trees.
        predicted: The ids of each sentence's predicted derivation.

    Returns:
        The F1 score in percent. ROOT's brackets are not counted.
    """
    # The gold trees may have labels that the model has never seen.
    lacking = sorted(set(linearise(gold, encoding.strategy).names) - set(encoding.actions))
    encoding = replace(encoding, actions=(*encoding.actions, *lacking))
    rules = Rules.of(encoding)

    def brackets(ids: Iterable[int]) -> Counter[Any]:
        spans = rules.system.spans(rules.moves_of(ids))
        return Counter(span for span in spans if span.label != ROOT)

    matched = total = 0
    for gold_ids, predicted_ids in zip(encoding.encode(gold), predicted, strict=True):
        expected, found = brackets(gold_ids), brackets(predicted_ids)
        matched += (expected & found).total()
        total += expected.total() + found.total()
    # `total` counts both trees' brackets, so F1 is 2 * matched / total.
    return 200 * matched / total if total else 100.0


def _chain(model: SyntacticModel) -> int:
    """Return the most nodes that the search may stack over one span of words."""
    return DEFAULT_CHAIN if model.unary_chain is None else model.unary_chain


def _widened(member: _Member, beam: WideningBeam, names: Sequence[str]) -> _Found:
    """Search with wider and wider beams, until each sentence's costs stop changing.

    `names` are the wanted measures. The search gap is how far the last widening moved each cost.
    """
    ends_word = ~Rules.of(
        member.model.encoding
    ).is_inner  # by token id; a word goes on after an inner one
    word_ends = [ends_word[ids] for ids in member.subwords.ended_by(END)]
    sentences = settle(member.search, word_ends, beam)
    bits_by_word = np.concatenate([sentence.word_changes for sentence in sentences])
    large = bits_by_word[bits_by_word > max(_UNSETTLED_BITS, beam.tolerance)]
    if len(large):
        note(
            f"the widest search under {member.model.name} still moved {len(large):,} of "
            f"{len(bits_by_word):,} words and ends by over {_UNSETTLED_BITS} bit, at most "
            f"{large.max():.1f}; the column search_gap of `synlm surprisal` shows which"
        )
    parses = [sentence.parse for sentence in sentences]
    nats = np.concatenate([sentence.nats for sentence in sentences])
    moved = np.concatenate([sentence.nats_changed for sentence in sentences])
    values = np.concatenate([sentence.measures for sentence in sentences])
    return _Found(parses, nats, partial(_measures, names, values, moved))


def _fixed(member: _Member, parses: list[Parse], method: Method) -> _Found:
    """Collect the result of a search with a fixed beam.

    The search gap is how far each cost differs from that under a beam of a quarter of the width.
    That second search runs only if the measures are used.
    """

    def nats_of(parses: list[Parse]) -> Floats:
        log_prefixes = np.concatenate([parse.log_prefixes for parse in parses])
        return nats_from_prefixes(log_prefixes, member.subwords)

    def measures() -> dict[str, Floats]:
        moved = np.full(len(nats), np.nan)
        if method.beam.word_size > 1:  # no beam keeps fewer than one derivation after a word
            narrower = member.search(np.arange(len(parses)), method.beam.narrowed())
            with np.errstate(invalid="ignore"):  # both costs may be infinite
                moved = nats - nats_of(narrower)
        values = np.concatenate([parse.measures for parse in parses])
        return _measures(method.measures, values, moved)

    nats = nats_of(parses)
    return _Found(parses, nats, measures)


def _measures(names: Sequence[str], values: Floats, moved: Floats) -> dict[str, Floats]:
    """Name the wanted columns of the beam's `values`, and add the search gap in bits.

    `values` is [places, measures], and `OF_BEAMS` names its columns. `moved` is the gap in nats.
    """
    measures = {name: values[:, OF_BEAMS.index(name)] for name in names}
    return measures | {SEARCH_GAP: moved / math.log(2)}


def _guides(encoding: Encoding, texts: Texts, words: Words) -> Derivations:
    """Return the derivations never to prune: a study's parses and gold trees, or the user's."""
    if isinstance(texts, CorpusTexts):
        parses, _usable = Derivations.of(encoding, texts.guide.trees, texts.guide.offsets)
        return parses.with_gold(encoding.encode(texts.trees))
    note(
        "guides come from the whole sentence, so word surprisals under them look ahead to later "
        "words, and garden-path effects come out too small"
    )
    return guide_derivations(texts.guide, encoding, words.forest)


def _require_parses(parses: Sequence[Parse]) -> None:
    """Refuse any sentence whose `best` derivation is empty, since the search found none."""
    failed = [number for number, parse in enumerate(parses, 1) if not parse.best]
    if failed:
        raise InputError(
            f"the search found no parse of sentence {failed[0]}: the model's weights are not "
            "finite, max_nt_run or fast_track is too low, or the model's actions make no tree of "
            "that many words"
        )


def _best_trees(encoding: Encoding, parses: Sequence[Parse], sentences: Forest) -> list[str]:
    pairs = zip(parses, sentences.word_lists(), strict=True)
    return [bracketed_derivation(encoding, parse.best, words) for parse, words in pairs]
