"""The oracle beside genlm-grammar's Earley parser, on the word-order test set and one core; the cost of listing that
set's parses; and how time grows with a grammar's cycle and with a right-recursive sentence."""

from itertools import chain

import numpy as np
from common import compare, parser_for, timed
from genlm_peer import genlm_model, genlm_surprisals

from hf_synlm import Oracle, load_grammar
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.evaluation.grammar_summary import summarise
from hf_synlm.grammar.pcfg import Grammar, Rule, Word
from hf_synlm.trees.parses import grammar_parses


def cycle(size, seed=0):
    """Each symbol says a word and goes on to the next, with a random weight, or ends."""
    weights = np.random.RandomState(seed).uniform(0.5, 2, size)
    rules = [
        Rule(f"N{n}", (Word("a"), f"N{(n + 1) % size}"), weight) for n, weight in enumerate(weights)
    ]
    return Grammar("N0", (*rules, *(Rule(f"N{n}", (Word("a"),)) for n in range(size))))


def growth():
    oracle = Oracle(cycle(1))
    for what, sizes, seconds in (
        (
            "nonterminals in one cycle",
            (500, 4_999),
            lambda size, seed: timed(summarise, cycle(size, seed))[0],
        ),
        (
            "right-recursive words",
            (500, 5_000),
            lambda size, _: timed(oracle.surprisals, ["a"] * size)[0],
        ),
    ):
        small, large = (min(seconds(size, seed) for seed in range(5)) for size in sizes)
        print(
            f"{sizes[0]} and {sizes[1]} {what}: {small:.3g} s and {large:.3g} s, {large / small:.1f} times as long"
        )


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--sentences", type=int, default=100, help="of the test set, for both")
    parser.add_argument("--growth", action="store_true", help="time only the growth")
    options = parser.parse_args()
    return growth() if options.growth else beside_peer(options.sentences)


def beside_peer(count):
    for order in ("LLLLLL", "RRRRRR"):
        corpus = Corpus(Fold(load_grammar()), order, order[0])
        sentences, oracle, peer = (
            corpus.test.first(count).word_lists(),
            Oracle(corpus.grammar),
            genlm_model(corpus.grammar),
        )
        oracle.surprisals(sentences[0])
        ours, found = timed(list, chain.from_iterable(map(oracle.surprisals, sentences)))
        theirs, expected = timed(
            lambda peer=peer, sentences=sentences: [
                bits for words in sentences for bits in genlm_surprisals(peer, words)
            ]
        )
        compare(f"{order}, {len(found) - count} words", ours, "genlm-grammar", theirs)
        whole, _ = timed(
            lambda corpus=corpus: Oracle(corpus.grammar).sentence_nats(corpus.test.sentences)
        )
        print(
            f"  largest difference {abs(np.subtract(found, expected)).max():.1e} "
            f"bits; the whole test set takes {whole:.2f} s"
        )
        grammar_parses(corpus.grammar, corpus.test.first(1))
        seconds, parses = timed(grammar_parses, corpus.grammar, corpus.test)
        print(
            f"  its {len(parses.trees)} parses take {seconds:.2f} s, and keep at least {parses.kept.min():.4f}"
        )


if __name__ == "__main__":
    main()
