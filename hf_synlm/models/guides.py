"""The trees that guide a search, which come from a grammar or from the user.

The search keeps the derivation of a guide tree in its beam, however unlikely the model finds it. A
derivation is the sequence of subwords and parser actions that builds a tree.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hf_synlm.arrays import Ints, offsets_of
from hf_synlm.data.encoding import Encoding
from hf_synlm.grammar.loading import load_grammar
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.io.errors import InputError, some
from hf_synlm.io.files import read_text
from hf_synlm.io.notes import note
from hf_synlm.search.derivations import Derivations
from hf_synlm.trees.actions import linearise
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.treebank import escaped, looks_tagged, parse_trees, read_treebank

# A guide is a grammar, the name or file of one, a file of trees, or trees in brackets. A name such
# as `wordorder:LRRRRL` chooses one of the grammar's word orders.
Guide = Grammar | str | Path | Sequence[str]


def guide_derivations(guide: Guide, encoding: Encoding, sentences: Forest) -> Derivations:
    """Find the guide trees of each sentence, and encode them as a model's derivations.

    Notes tell the user which sentences have no guide, and which trees were left out because the
    model lacks one of their actions.

    Args:
        guide: A grammar that parses the sentences, or trees that are matched with them by words.
        encoding: The model's token ids. Its `strategy` says which parser actions build a tree.
        sentences: The sentences, as the model reads them. Only their words are used.

    Returns:
        The derivations, grouped by sentence.
    """
    source = _opened(guide)
    if isinstance(source, Grammar):
        trees, offsets = _parses(source, sentences)
    else:
        # Models read no part-of-speech tags. Their phrase labels help to tell tags from phrases.
        untagged = source.simplified() if looks_tagged(source, encoding.labels) else source
        trees, offsets = _matching(untagged, sentences)
    derivations, usable = Derivations.of(encoding, trees, offsets)
    if not usable.all():
        lacking = sorted(set(linearise(trees, encoding.strategy).names) - set(encoding.actions))
        note(
            f"{(~usable).sum():,} of {len(usable):,} guide trees are left out: the model lacks "
            f"{some(lacking)}"
        )
    unguided = np.flatnonzero(np.diff(offsets) == 0)
    if len(unguided):
        cause = "the guide has no tree over the same words"
        if isinstance(source, Grammar):
            cause = "it is outside the guide's grammar"
            if source.switches:
                grammar_name = source.source
                cause += f"; to choose a word order, write {grammar_name}:ORDER"
        note(
            f"{len(unguided):,} of {len(sentences):,} sentences have no guide, as sentence "
            f"{unguided[0] + 1}: {cause}"
        )
    return derivations


def _opened(guide: Guide) -> Grammar | Forest:
    """Return the grammar or the trees that a `guide` stands for."""
    if isinstance(guide, Grammar):
        return guide
    if not isinstance(guide, str | Path):
        if not (isinstance(guide, Sequence) and all(isinstance(tree, str) for tree in guide)):
            raise InputError(
                "a guide must be a grammar, the name of one, a file of trees, or a list of "
                "bracketed trees"
            )
        lines = "\n".join(guide).split("\n")  # a tree may take several lines
        return parse_trees(lines, "the guide")
    if isinstance(guide, str) and guide.lstrip().startswith("(") and guide.rstrip().endswith(")"):
        return parse_trees(guide.split("\n"), "the guide")
    if Path(guide).is_file():
        lines = read_text(guide).split("\n")
        # No line of a grammar starts with a bracket.
        if any(line.lstrip().startswith("(") for line in lines):
            return read_treebank(guide)
    return load_grammar(guide)


def _parses(grammar: Grammar, sentences: Forest) -> tuple[Forest, Ints]:
    """Return the grammar's parses of the sentences, and the offset of each sentence's parses."""
    from hf_synlm.trees.parses import grammar_parses

    parses = grammar_parses(grammar, sentences)
    has_parses = np.diff(parses.offsets) > 0
    # `kept` is the share of a sentence's probability that its listed parses hold.
    capped = parses.kept[has_parses & (parses.kept < 0.999)]
    if len(capped):
        note(
            f"{len(capped):,} sentences have too many parses, so only the likeliest guide them: "
            f"{capped.mean():.1%} of their probability under the grammar"
        )
    return parses.trees, parses.offsets


def _matching(trees: Forest, sentences: Forest) -> tuple[Forest, Ints]:
    """Return the trees that have each sentence's words, and the offset of each sentence's trees.

    The trees may stand in any order. Their words are respelt as the sentence spells them.
    """
    # Trees write brackets as -LRB- and -RRB-, so both sides are compared in that spelling.
    rows_by_text = defaultdict(list)
    for row, text in enumerate(trees.texts()):
        rows_by_text[escaped(text)].append(row)
    found = [rows_by_text[escaped(text)] for text in sentences.texts()]
    counts = [len(rows) for rows in found]
    taken = trees.take(np.array([row for rows in found for row in rows], np.int64))
    sentence_of_tree = np.repeat(np.arange(len(found)), counts)
    word_ids = sentences.sentences.take(sentence_of_tree).tokens  # indices into `sentences.words`
    # Leaves have the negative symbols, and each is the bitwise complement of its word's id.
    symbols = taken.symbols.copy()
    symbols[symbols < 0] = ~word_ids
    respelt = Forest(
        symbols, taken.sizes, taken.switches, taken.offsets, taken.labels, sentences.words
    )
    return respelt, offsets_of(counts)
