"""A syntactic model's costs of plain text: by search, or by summing over known trees.

Both leave some trees out, so a sentence's cost is an upper bound.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from hf_synlm.arrays import Floats, Ints, Sequences
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.subwords import END
from hf_synlm.data.texts import CorpusTexts, Texts
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note
from hf_synlm.models.encoded import EncodedModel
from hf_synlm.models.guides import guide_derivations
from hf_synlm.models.language_model import Method
from hf_synlm.models.scores import SEARCH_GAP, Scores
from hf_synlm.models.words import Words
from hf_synlm.search.beam import Beam, WideningBeam
from hf_synlm.search.derivations import Derivations, nats_from_prefixes
from hf_synlm.search.guided import DEFAULT_CHAIN, search
from hf_synlm.search.measures import OF_BEAMS
from hf_synlm.search.rules import Rules, bracketed_derivation
from hf_synlm.search.widening import settle
from hf_synlm.search.wordsync import Parse
from hf_synlm.trees.actions import linearise
from hf_synlm.trees.forest import ROOT, Forest

# A word that the widest beam still moves by more bits than this gets a note.
_UNSETTLED_BITS = 1


class _Member(NamedTuple):
    """The sentences that one member of a model's group reads, and their guides."""

    model: EncodedModel
    number: int
    subwords: Sequences
    guides: Derivations | None

    def search(self, rows: Ints, beam: Beam, peaks: Ints | None = None) -> list[Parse]:
        model = cast(EncodedModel, self.model.member(self.number))
        sentences, guides = (
            [self.subwords.take(rows)],
            [self.guides.of_sentences(rows)] if self.guides else None,
        )
        return search(
            model.stepper(), Rules.of(model.encoding), sentences, beam, _chain(model), guides, peaks
        )[0]


class _Found(NamedTuple):
    """Of one member's sentences."""

    parses: list[Parse]
    nats: Floats
    measures: Callable[[], dict[str, Floats]]


def searched_scores(
    model: EncodedModel, texts: Sequence[Texts], words: Sequence[Words], method: Method
) -> list[Scores]:
    """For each member, each subword's cost from the fall of the probability that the beam holds.

    The beam sees only the words. Where the texts have trees, the summary has the `bracket_f1` of the parses that the
    beam finds without a guide.
    """
    encoding, scores = model.encoding, []
    subwords = [Encoding(encoding.subwords).encode(member.forest) for member in words]
    guides = None
    if texts[0].guide is not None:
        guides = [_guides(encoding, *member) for member in zip(texts, words, strict=True)]
    members = [
        _Member(model, index, ids, guides[index] if guides else None)
        for index, ids in enumerate(subwords)
    ]
    if isinstance(method.beam, WideningBeam):
        found = [_widened(member, method.beam, method.measures) for member in members]
    else:
        parses = search(
            model.stepper(), Rules.of(encoding), subwords, method.beam, _chain(model), guides
        )
        found = [_fixed(*pair, method) for pair in zip(members, parses, strict=True)]
    for its_texts, its_words, ids, (its_parses, nats, measures) in zip(
        texts, words, subwords, found, strict=True
    ):
        if not isinstance(its_texts, CorpusTexts):  # a study takes such a model to have diverged
            _require_parses(its_parses)
        best_trees = partial(_best_trees, encoding, its_parses, its_words.forest)
        scores.append(
            model.scores_of(its_words, ids, nats, measures=measures, best_trees=best_trees)
        )
        if (gold := model.trees_over(its_texts, its_words, method)) is not None:
            scores[-1].summary["bracket_f1"] = bracket_f1(
                encoding, gold, (parse.unguided_best for parse in its_parses)
            )
    return scores


def summed_scores(model: EncodedModel, texts: Texts, words: Words, method: Method) -> Scores:
    """Each subword's cost under the sum over a sentence's given tree and the true grammar's parses, its guide.

    `kept_share` is the mean percentage of a sentence's probability under the grammar that the summed parses hold.
    """
    encoding, parses = model.encoding, texts.guide
    derivations, usable = Derivations.of(encoding, parses.trees, parses.offsets)
    summed = derivations.with_gold(encoding.encode(words.forest)).distinct()
    subwords = Encoding(encoding.subwords).encode(words.forest)
    nats = np.asarray(model.sequence_scores(summed.ids, None, method)["nats"], float)
    log_prefixes = summed.log_prefixes(nats, len(encoding.subwords.pieces), subwords)

    sentence_of = np.repeat(np.arange(len(texts)), np.diff(parses.offsets))
    whole = np.full(len(texts), -np.inf)
    np.logaddexp.at(whole, sentence_of, parses.log_probabilities)
    shares = parses.kept[sentence_of] * np.exp(parses.log_probabilities - whole[sentence_of])
    summary = {"kept_share": 100 * float(shares[usable].sum()) / len(texts)}
    return model.scores_of(
        words, subwords, nats_from_prefixes(log_prefixes, subwords), summary=summary
    )


def bracket_f1(encoding: Encoding, gold: Forest, predicted: Iterable[Iterable[int]]) -> float:
    """Labelled bracket F1 in percent of the `predicted` derivations, pooled over sentences, without ROOT."""
    lacking = sorted(set(linearise(gold, encoding.strategy).names) - set(encoding.actions))
    encoding = replace(encoding, actions=(*encoding.actions, *lacking))
    rules, matched, total = Rules.of(encoding), 0, 0
    for pair in zip(encoding.encode(gold), predicted, strict=True):
        expected, found = (
            Counter(span for span in rules.system.spans(rules.moves_of(ids)) if span.label != ROOT)
            for ids in pair
        )
        matched += (expected & found).total()
        total += expected.total() + found.total()
    return 200 * matched / total if total else 100.0


def _chain(model: EncodedModel) -> int:
    return DEFAULT_CHAIN if model.unary_chain is None else model.unary_chain


def _widened(member: _Member, beam: WideningBeam, names: Sequence[str]) -> _Found:
    ends_word = ~Rules.of(member.model.encoding).is_inner
    sentences = settle(
        member.search, [ends_word[ids] for ids in member.subwords.ended_by(END)], beam
    )
    gaps = np.concatenate([sentence.word_gaps for sentence in sentences])
    if len(large := gaps[gaps > max(_UNSETTLED_BITS, beam.tolerance)]):
        note(
            f"the widest search under {member.model.name} still moved {len(large):,} of {len(gaps):,} words and "
            f"ends by over {_UNSETTLED_BITS} bit, at most {large.max():.1f}; search_gap of `synlm surprisal` says which"
        )
    nats, moved, values = (
        np.concatenate([getattr(sentence, part) for sentence in sentences])
        for part in ("nats", "moved", "measures")
    )
    return _Found(
        [sentence.parse for sentence in sentences], nats, partial(_measures, names, values, moved)
    )


def _fixed(member: _Member, parses: list[Parse], method: Method) -> _Found:
    """Its gap is from a beam of a quarter of the width, which is run only if the measures are asked for."""

    def nats_of(parses: list[Parse]) -> Floats:
        return nats_from_prefixes(
            np.concatenate([parse.log_prefixes for parse in parses]), member.subwords
        )

    def measures() -> dict[str, Floats]:
        moved = np.full(len(nats), np.nan)
        if method.beam.word_size > 1:  # else there is no narrower one
            narrower = member.search(np.arange(len(parses)), method.beam.narrowed())
            with np.errstate(invalid="ignore"):
                moved = nats - nats_of(narrower)
        return _measures(
            method.measures, np.concatenate([parse.measures for parse in parses]), moved
        )

    nats = nats_of(parses)
    return _Found(parses, nats, measures)


def _measures(names: Sequence[str], values: Floats, moved: Floats) -> dict[str, Floats]:
    return {name: values[:, OF_BEAMS.index(name)] for name in names} | {
        SEARCH_GAP: moved / math.log(2)
    }


def _guides(encoding: Encoding, texts: Texts, words: Words) -> Derivations:
    if isinstance(texts, CorpusTexts):
        parses = Derivations.of(encoding, texts.guide.trees, texts.guide.offsets)[0]
        return parses.with_gold(encoding.encode(texts.trees))
    note(
        "guides come from the whole sentence, so word surprisals under them look ahead, and shrink a garden path"
    )
    return guide_derivations(texts.guide, encoding, words.forest)


def _require_parses(parses: Sequence[Parse]) -> None:
    if failed := [number for number, parse in enumerate(parses, 1) if not parse.best]:
        raise InputError(
            f"the search found no parse of sentence {failed[0]}: the model's weights are not finite, max_nt_run or "
            "fast_track is too low, or the model's actions make no tree of that many words"
        )


def _best_trees(encoding: Encoding, parses: Sequence[Parse], sentences: Forest) -> list[str]:
    pairs = zip(parses, sentences.word_lists(), strict=True)
    return [bracketed_derivation(encoding, parse.best, words) for parse, words in pairs]
