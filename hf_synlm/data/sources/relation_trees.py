"""Dependency trees as bracketed trees, so that a TGrep2 pattern can search them.

"Owls sleep" becomes `(root (nsubj (NOUN Owls)) (VERB sleep))`.
"""

from collections.abc import Iterator

import numpy as np

from hf_synlm.arrays import Ints, offsets_of
from hf_synlm.trees.conllu import EMPTY, as_token
from hf_synlm.trees.dependencies import Dependencies
from hf_synlm.trees.forest import ROOT, Forest, Numbering


def relation_trees(treebank: Dependencies, words: Ints) -> Forest:
    """Return trees with a node for each word, labelled with its relation.

    A node's children are its dependents and `(UPOS form)`, in the order of the text. Capitals and
    punctuation stay. A sentence with several roots gets a ROOT over them.

    Args:
        treebank: All the sentences that were read.
        words: For each sentence that is wanted, the place of any of its words in the treebank.
    """
    # Each column has an entry for each word. The first three hold ids, and not text.
    forms, tags, relations, heads = treebank.columns
    labels = Numbering({ROOT: 0})
    tag_labels = [labels[_as_name(tag)] for tag in treebank.tags]
    relation_labels = [labels[_as_name(relation)] for relation in treebank.relations]
    starts = offsets_of(treebank.lengths)

    # A `Forest` lists its nodes in preorder, each with the size of its subtree. Form i is ~i.
    symbols: list[int] = []
    sizes: list[int] = []
    offsets = [0]
    for sentence in np.searchsorted(starts, words, "right") - 1:
        first, stop = int(starts[sentence]), int(starts[sentence + 1])
        opened = []
        for step, number in _walk(list(heads[first:stop])):
            word = first + number - 1
            if step == "open":
                opened.append(len(symbols))
                symbols.append(relation_labels[relations[word]] if number else labels[ROOT])
                sizes.append(0)
            elif step == "word":
                symbols += [tag_labels[tags[word]], ~forms[word]]
                sizes += [2, 1]
            else:
                node = opened.pop()
                sizes[node] = len(symbols) - node
        offsets.append(len(symbols))
    return Forest(
        symbols=np.array(symbols, np.int32),
        sizes=np.array(sizes, np.int32),
        switches=np.full(len(sizes), -1, np.int8),  # no node has a switch of word order
        offsets=np.array(offsets, np.int64),
        labels=tuple(labels),
        words=tuple(map(_as_name, treebank.forms)),
    )


def _walk(heads: list[int]) -> Iterator[tuple[str, int]]:
    """Yield the steps `open`, `word` and `close` that spell out one sentence's tree.

    Each comes with a word's number, from 1, or with 0 for the ROOT. The `heads` count in the same
    way. This is a loop, since a tree may be too deep for recursion.
    """
    children: list[list[tuple[str, int]]] = [[] for _ in range(len(heads) + 1)]
    for number, head in enumerate(heads, 1):
        children[number].append(("word", number))
        children[head].append(("open", number))
    waiting = list(children[0]) if len(children[0]) == 1 else [("open", 0)]
    while waiting:
        step, number = waiting.pop()
        yield step, number
        if step == "open":
            waiting.append(("close", number))
            waiting += reversed(children[number])


def _as_name(cell: str) -> str:
    """Return a CoNLL-U cell as one token, with `_` for each space and for an empty cell."""
    return as_token(cell.strip()) or EMPTY
