"""The oracle beside genlm-grammar's Earley parser, on the word-order test set and one core."""

from itertools import chain

import numpy as np
from common import compare, parser_for, timed
from genlm_peer import genlm_model, genlm_surprisals

from hf_synlm import Oracle, load_grammar
from hf_synlm.corpora.folds import Corpus, Fold


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--sentences", type=int, default=100, help="of the test set, for both")
    count = parser.parse_args().sentences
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
        whole, _ = timed(lambda corpus=corpus: Oracle(corpus.grammar).sentence_nats(corpus.test.sentences))
        print(
            f"  largest difference {abs(np.subtract(found, expected)).max():.1e} "
            f"bits; the whole test set takes {whole:.2f} s"
        )


if __name__ == "__main__":
    main()
