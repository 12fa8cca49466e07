"""The oracle's time beside genlm-grammar's Earley parser, on the word-order test set and one core.

It also times the listing of that set's parses. With --growth, it shows how the time grows with the
size of a grammar's cycle, and with the length of a right-recursive sentence.
"""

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
    """Return a grammar in which each symbol gives a word, and then goes on to the next or ends."""
    weights = np.random.RandomState(seed).uniform(0.5, 2, size)
    rules = [
        Rule(f"N{n}", (Word("a"), f"N{(n + 1) % size}"), weight) for n, weight in enumerate(weights)
    ]
    return Grammar("N0", (*rules, *(Rule(f"N{n}", (Word("a"),)) for n in range(size))))


def growth():
    oracle = Oracle(cycle(1))

    def summarising(size, seed):
        return timed(summarise, cycle(size, seed))[0]

    def scoring(size, seed):
        return timed(oracle.surprisals, ["a"] * size)[0]

    print_growth("nonterminals in one cycle", summarising, 500, 4_999)
    print_growth("right-recursive words", scoring, 500, 5_000)


def print_growth(what, seconds, small_size, large_size):
    """Print the best of five times at each size. `seconds` takes a size and a seed."""
    small = min(seconds(small_size, seed) for seed in range(5))
    large = min(seconds(large_size, seed) for seed in range(5))
    print(
        f"{small_size} and {large_size} {what}: {small:.3g} s and {large:.3g} s, "
        f"{large / small:.1f} times as long"
    )


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--sentences", type=int, default=100, help="of the test set, for both")
    parser.add_argument("--growth", action="store_true", help="time only the growth")
    options = parser.parse_args()
    if options.growth:
        growth()
    else:
        for order in ("LLLLLL", "RRRRRR"):
            beside_peer(order, options.sentences)


def beside_peer(order, count):
    corpus = Corpus(Fold(load_grammar()), order, order[0])
    sentences = corpus.test.first(count).word_lists()
    oracle = Oracle(corpus.grammar)
    peer = genlm_model(corpus.grammar)

    def peer_surprisals():
        return [bits for words in sentences for bits in genlm_surprisals(peer, words)]

    oracle.surprisals(sentences[0])  # compiles the kernels
    ours, found = timed(list, chain.from_iterable(map(oracle.surprisals, sentences)))
    theirs, expected = timed(peer_surprisals)
    compare(f"{order}, {len(found) - count} words", ours, "genlm-grammar", theirs)
    whole, _ = timed(lambda: Oracle(corpus.grammar).sentence_nats(corpus.test.sentences))
    difference = abs(np.subtract(found, expected)).max()
    print(f"  largest difference {difference:.1e} bits; the whole test set takes {whole:.2f} s")

    grammar_parses(corpus.grammar, corpus.test.first(1))
    seconds, parses = timed(grammar_parses, corpus.grammar, corpus.test)
    kept = parses.kept.min()
    print(f"  its {len(parses.trees)} parses take {seconds:.2f} s, and keep at least {kept:.4f}")


if __name__ == "__main__":
    main()
