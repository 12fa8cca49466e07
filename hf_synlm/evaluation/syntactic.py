"""Syntactic models on a test set's plain text: by search, or by summing over the true grammar's parses."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from hf_synlm.arrays import Bools, Floats, Sequences, offsets_of, perplexity
from hf_synlm.data.encoding import Encoding
from hf_synlm.evaluation.measurement import Measurement
from hf_synlm.evaluation.words import word_nats
from hf_synlm.search.beam import Beam
from hf_synlm.search.guided import DEFAULT_CHAIN, search
from hf_synlm.search.rules import Rules
from hf_synlm.search.sums import Derivations, falls
from hf_synlm.search.wordsync import Parse
from hf_synlm.trees.forest import ROOT, Forest

if TYPE_CHECKING:
    from hf_synlm.training.group import Group
    from hf_synlm.trees.parses import Parses

# One model's cost of each token and each end of the sequences, each read alone.
TokenNats = Callable[[Sequences], Floats]
# For each member, the true grammar's parses, or None where there is no grammar.
Guides: TypeAlias = "Sequence[Parses | None] | None"
# The beam and the gold tree are scored by different kernels, whose float32 sums differ by less than this.
_ROUNDING_NATS = 1e-3


def marginal_measurement(token_nats: TokenNats, encoding: Encoding, test: Forest, parses: "Parses") -> Measurement:
    """Per word, ends included, of the sum over each sentence's own tree and its parses.

    `kept_share` is the mean percentage of a sentence's probability under the grammar that the summed parses hold.
    """
    log_prefixes, subwords, usable = _marginal(token_nats, encoding, test, parses)
    nats = -float(_totals(log_prefixes, subwords).sum())
    sentence_of = np.repeat(np.arange(len(test)), np.diff(parses.offsets))
    whole = np.full(len(test), -np.inf)
    np.logaddexp.at(whole, sentence_of, parses.log_probabilities)
    shares = parses.kept[sentence_of] * np.exp(parses.log_probabilities - whole[sentence_of])
    extras = {"kept_share": 100 * float(shares[usable].sum()) / len(test)}
    by_word = partial(word_nats, Encoding(encoding.subwords), test, falls(log_prefixes, subwords))
    return Measurement(perplexity(nats, len(test.sentences.tokens)), nats, len(test), extras, by_word)


def marginal_nats(token_nats: TokenNats, encoding: Encoding, trees: Forest, parses: "Parses") -> Floats:
    """The same cost, of each sentence. One outside the grammar has only the tree that it is given."""
    return -_totals(*_marginal(token_nats, encoding, trees, parses)[:2])


def _marginal(
    token_nats: TokenNats, encoding: Encoding, trees: Forest, parses: "Parses"
) -> tuple[Floats, Sequences, Bools]:
    found, usable = Derivations.of(encoding, parses.trees, parses.offsets)
    summed, subwords = found.with_own(encoding.encode(trees)).distinct(), Encoding(encoding.subwords).encode(trees)
    nats = np.asarray(token_nats(summed.ids), float)
    return summed.log_prefixes(nats, len(encoding.subwords.pieces), subwords), subwords, usable


def _totals(log_prefixes: Floats, subwords: Sequences) -> Floats:
    return log_prefixes[offsets_of(subwords.lengths + 1)[1:] - 1]


def chain_of(config: Any) -> int:
    """The most nodes over one span that a model's search allows for."""
    return int(getattr(config, "unary_chain", DEFAULT_CHAIN))


def parse_words(
    group: "Group", encoding: Encoding, forests: Sequence[Forest], beam: Beam, guides: Guides = None
) -> list[list[Parse]]:
    """The beam sees each forest's words and nothing of its trees. With `guides`, both those and its trees are added."""
    given = None
    if guides is not None:
        given = [_with_parses(encoding, *pair) for pair in zip(forests, guides, strict=True)]
    stepper = group.architecture.stepper(group.model, None if group.stock else group.weights)
    sentences = [Encoding(encoding.subwords).encode(forest) for forest in forests]
    return search(stepper, Rules.of(encoding), sentences, beam, chain_of(group.config), given)


def _with_parses(encoding: Encoding, trees: Forest, parses: "Parses | None") -> Derivations:
    gold = encoding.encode(trees)
    if parses is None:
        return Derivations(gold, np.arange(len(gold)), len(gold))
    return Derivations.of(encoding, parses.trees, parses.offsets)[0].with_own(gold)


def beam_measurements(
    group: "Group", encoding: Encoding, tests: Sequence[Forest], beam: Beam, guides: Guides = None
) -> list[Measurement]:
    """Per word, from the prefix probability of the last word, with bracket F1 and search error in percent.

    The gold tree is among the guides, so F1 is of the parses that the beam finds without them.
    """
    from hf_synlm.evaluation.groups import derivation_nats

    plain, rules, gold = Encoding(encoding.subwords), Rules.of(encoding), [encoding.encode(test) for test in tests]
    measurements = []
    for test, own_gold, gold_nats, parses in zip(
        tests, gold, derivation_nats(group, gold), parse_words(group, encoding, tests, beam, guides), strict=True
    ):
        before_end, total = -np.array([parse.log_prefixes[-2:] for parse in parses]).T
        extras = {
            "bracket_f1": bracket_f1(rules, own_gold, (parse.unguided_best for parse in parses)),
            "search_error": 100 * float(np.mean(~(total <= gold_nats + _ROUNDING_NATS))),
        }
        nats = falls(np.concatenate([parse.log_prefixes for parse in parses]), plain.encode(test))
        per_word = perplexity(before_end.sum(), len(test.sentences.tokens))
        measurements.append(
            Measurement(per_word, float(total.sum()), len(test), extras, partial(word_nats, plain, test, nats))
        )
    return measurements


def bracket_f1(rules: Rules, gold: Iterable[Iterable[int]], predicted: Iterable[Iterable[int]]) -> float:
    """Labelled bracket F1 in percent, pooled over derivations, without ROOT."""
    matched = total = 0
    for pair in zip(gold, predicted, strict=True):
        expected, found = (
            Counter(span for span in rules.system.spans(rules.moves_of(ids)) if span.label != ROOT) for ids in pair
        )
        matched += (expected & found).total()
        total += expected.total() + found.total()
    return 200 * matched / total if total else 100.0
