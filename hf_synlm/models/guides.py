"""The trees that guide a search, from a grammar or from a user's trees."""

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

# A grammar, its name or file (perhaps with :ORDER), a file of trees, or bracketed trees.
Guide = Grammar | str | Path | Sequence[str]


def guide_derivations(guide: Guide, encoding: Encoding, sentences: Forest) -> Derivations:
    """Each sentence's guides that the model has the actions for. Notes say which sentences have none."""
    source = _opened(guide)
    if isinstance(source, Grammar):
        trees, offsets = _parses(source, sentences)
    else:
        trees, offsets = _matching(
            source.simplified() if looks_tagged(source, encoding.labels) else source, sentences
        )
    derivations, usable = Derivations.of(encoding, trees, offsets)
    if not usable.all():
        lacking = sorted(set(linearise(trees, encoding.strategy).names) - set(encoding.actions))
        note(
            f"{(~usable).sum():,} of {len(usable):,} guide trees are left out: the model lacks {some(lacking)}"
        )
    if len(unguided := np.flatnonzero(np.diff(offsets) == 0)):
        cause = "the guide has no tree over the same words"
        if isinstance(source, Grammar):
            cause = "it is outside the guide's grammar"
            cause += f"; to choose a word order, write {source.source}:ORDER" * bool(
                source.switches
            )
        note(
            f"{len(unguided):,} of {len(sentences):,} sentences have no guide, as sentence {unguided[0] + 1}: {cause}"
        )
    return derivations


def _opened(guide: Guide) -> Grammar | Forest:
    if isinstance(guide, Grammar):
        return guide
    if not isinstance(guide, str | Path):
        if not (isinstance(guide, Sequence) and all(isinstance(tree, str) for tree in guide)):
            raise InputError(
                "a guide is a grammar, the name of one, a file of trees, or a list of bracketed trees"
            )
        return parse_trees("\n".join(guide).split("\n"), "the guide")
    if isinstance(guide, str) and guide.lstrip().startswith("(") and guide.rstrip().endswith(")"):
        return parse_trees(guide.split("\n"), "the guide")
    # No line of a grammar starts with a bracket.
    if Path(guide).is_file() and any(
        line.lstrip().startswith("(") for line in read_text(guide).split("\n")
    ):
        return read_treebank(guide)
    return load_grammar(guide)


def _parses(grammar: Grammar, sentences: Forest) -> tuple[Forest, Ints]:
    from hf_synlm.trees.parses import grammar_parses

    parses = grammar_parses(grammar, sentences)
    if len(capped := parses.kept[(np.diff(parses.offsets) > 0) & (parses.kept < 0.999)]):
        note(
            f"{len(capped):,} sentences have too many parses, so only the likeliest guide them: "
            f"{capped.mean():.1%} of their probability under the grammar"
        )
    return parses.trees, parses.offsets


def _matching(trees: Forest, sentences: Forest) -> tuple[Forest, Ints]:
    """The trees over each sentence's words, wherever they stand in the file, spelt as the sentence is."""
    rows = defaultdict(list)
    for row, text in enumerate(trees.texts()):
        rows[escaped(text)].append(row)
    found = [rows[escaped(text)] for text in sentences.texts()]
    counts = [len(rows) for rows in found]
    taken = trees.take(np.array([row for rows in found for row in rows], np.int64))
    symbols = taken.symbols.copy()
    symbols[symbols < 0] = ~sentences.sentences.take(
        np.repeat(np.arange(len(found)), counts)
    ).tokens
    return Forest(
        symbols, taken.sizes, taken.switches, taken.offsets, taken.labels, sentences.words
    ), offsets_of(counts)
