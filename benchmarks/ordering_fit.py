"""The share of held-out sentences whose word order the fitted ordering grammar gets exactly.

The same share under a crude fit stands beside it.
"""

from collections import Counter, defaultdict
from statistics import mean

import numpy as np
from common import parser_for

from hf_synlm.data.sources.files import CorpusFiles
from hf_synlm.data.sources.loading import open_source
from hf_synlm.io.lines import read_lines
from hf_synlm.trees.conllu import parse_conllu
from hf_synlm.trees.orderings import Ordering, main_type


def crude_fit(sentences):
    """Put each relation on its commoner side of the head, and at its mean distance.

    That distance is the mean share of a dependent's siblings on the same side that stand nearer.
    """
    votes, shares = Counter(), defaultdict(list)
    for sentence in sentences:
        siblings = defaultdict(list)
        arcs = zip(map(int, sentence.heads), sentence.relations, strict=True)
        for word, (head, relation) in enumerate(arcs, 1):
            if head and relation != "punct":
                siblings[head, 1 if word > head else -1].append(main_type(relation))
        for (_, side), relations in siblings.items():
            for nearer, relation in enumerate(relations[::side]):
                votes[relation] += side
                shares[relation].append(nearer / max(len(relations) - 1, 1))
    weights = {name: np.copysign(0.01 + 0.98 * mean(shares[name]), votes[name]) for name in votes}
    return Ordering(weights | {"*": 1})


def main():
    parser = parser_for(__doc__)
    parser.add_argument("treebanks", nargs="+")
    for treebank in parser.parse_args().treebanks:
        parsed = (
            words
            for file in CorpusFiles.at(treebank).paths
            for words in parse_conllu(read_lines(file), file)
        )
        sentences = [words for words in parsed if set(words.relations) != {"punct"}]
        same = defaultdict(list)
        for fold in range(5):  # their test and validation sets hold each sentence once
            source = open_source("orders", treebank=treebank, ordering="fitted", fold=fold)
            rows = source.splits(fold, len(sentences))
            held_out = source.trees.take(np.concatenate([rows["test"], rows["validation"]]))
            fits = {
                "fitted": source.ordering("fitted"),
                "crude": crude_fit(sentences[row] for row in rows["train"]),
            }
            for name, ordering in fits.items():
                reordered = ordering.applied(held_out, source.roles).texts()
                same[name].extend(np.array(reordered) == held_out.texts())
        print(treebank, *(f"{name} {np.mean(found):.1%}" for name, found in same.items()), sep="  ")


if __name__ == "__main__":
    main()
