"""A syntactic model's costs of plain text: by search, or by summing over known trees. Both are lower bounds."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hf_synlm.arrays import Ints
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


def searched_scores(
    model: EncodedModel, texts: Sequence[Texts], words: Sequence[Words], method: Method
) -> list[Scores]:
    """For each member, each subword's cost from the fall of the probability that the beam holds.

    The beam sees only the words. Where the texts have trees, the summary has the `bracket_f1` of the parses that the
    beam finds without a guide.
    """
    encoding = model.encoding
    subwords = [Encoding(encoding.subwords).encode(member.forest) for member in words]
    guides = None
    if texts[0].guide is not None:
        guides = [_guides(encoding, *member) for member in zip(texts, words, strict=True)]
    stepper, rules, chain = model.stepper(), Rules.of(encoding), model.unary_chain
    chain = DEFAULT_CHAIN if chain is None else chain
    # A study wants only its fixed beam's costs, and takes a model that finds no parse to have diverged.
    if isinstance(texts[0], CorpusTexts) and not (isinstance(method.beam, WideningBeam) or method.measures):
        parses = search(stepper, rules, subwords, method.beam, chain, guides)
        prefixes = (np.concatenate([parse.log_prefixes for parse in its_parses]) for its_parses in parses)
        nats, measures = list(map(nats_from_prefixes, prefixes, subwords)), [{} for _ in texts]
    else:
        [sentences] = subwords

        def search_rows(rows: Ints, beam: Beam) -> list[Parse]:
            its_guides = guides and [guides[0].of_sentences(rows)]
            return search(stepper, rules, [sentences.take(rows)], beam, chain, its_guides)[0]

        settled = settle(search_rows, [~rules.is_inner[ids] for ids in sentences.ended_by(END)], method.beam)
        parses = [[sentence.parse for sentence in settled]]
        _require_parses(parses[0])
        costs, moved, values = (np.concatenate(parts) for parts in list(zip(*settled, strict=True))[:3])
        wanted = {name: values[:, OF_BEAMS.index(name)] for name in method.measures}
        nats, measures = [costs], [wanted | {SEARCH_GAP: moved / math.log(2)}]
    found = []
    for member, (its_words, its_parses) in enumerate(zip(words, parses, strict=True)):
        best_trees = partial(_best_trees, encoding, its_parses, its_words.forest)
        found.append(
            model.scores_of(its_words, subwords[member], nats[member], measures=measures[member], best_trees=best_trees)
        )
        if (gold := model.trees_over(texts[member], its_words, method)) is not None:
            found[-1].summary["bracket_f1"] = bracket_f1(encoding, gold, (parse.unguided_best for parse in its_parses))
    return found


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
    return model.scores_of(words, subwords, nats_from_prefixes(log_prefixes, subwords), summary=summary)


def bracket_f1(encoding: Encoding, gold: Forest, predicted: Iterable[Iterable[int]]) -> float:
    """Labelled bracket F1 in percent of the `predicted` derivations, pooled over sentences, without ROOT."""
    lacking = sorted(set(linearise(gold, encoding.strategy).names) - set(encoding.actions))
    encoding = replace(encoding, actions=(*encoding.actions, *lacking))
    rules, matched, total = Rules.of(encoding), 0, 0
    for pair in zip(encoding.encode(gold), predicted, strict=True):
        expected, found = (
            Counter(span for span in rules.system.spans(rules.moves_of(ids)) if span.label != ROOT) for ids in pair
        )
        matched += (expected & found).total()
        total += expected.total() + found.total()
    return 200 * matched / total if total else 100.0


def _guides(encoding: Encoding, texts: Texts, words: Words) -> Derivations:
    if isinstance(texts, CorpusTexts):
        parses = Derivations.of(encoding, texts.guide.trees, texts.guide.offsets)[0]
        return parses.with_gold(encoding.encode(texts.trees))
    note("guides come from the whole sentence, so word surprisals under them look ahead, and shrink a garden path")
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
