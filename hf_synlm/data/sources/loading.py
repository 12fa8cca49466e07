"""`open_source`: the one way to open a grammar, a treebank or a text."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Literal, TypedDict, Unpack, overload

import numpy as np

from hf_synlm.arrays import offsets_of
from hf_synlm.data.sources.base import DEFAULT_SENTENCES, GrammarSource, TreeSource
from hf_synlm.data.sources.files import CorpusFiles, Files, Paths, peeked_lines
from hf_synlm.data.sources.orderings import OrderingSource, named_orderings
from hf_synlm.data.sources.sentences import Tokens
from hf_synlm.data.sources.splits import partitioned
from hf_synlm.data.sources.text import TextSource
from hf_synlm.data.sources.treebank import BracketedSource, TreebankSource
from hf_synlm.grammar.analysis import require_finite
from hf_synlm.grammar.loading import load_grammar, split_order
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.io.errors import InputError, error_at
from hf_synlm.io.lines import read_lines
from hf_synlm.trees.conllu import is_conllu
from hf_synlm.trees.forest import Forest, Numbering
from hf_synlm.trees.relations import read_relations
from hf_synlm.trees.treebank import parse_trees

# A grammar's file, perhaps with a word order after it, as in `mine.gr:ORDER`.
_GRAMMAR_FILE = re.compile(r"\.(gr|pcfg|f?cfg|ya?ml)(:[\w-]+)?$", re.IGNORECASE)


class SourceOptions(TypedDict, total=False):
    """What to open, and how. With no `grammar`, `treebank` or `text`, it is the default grammar.

    Attributes:
        grammar: A grammar, its file, or the name of a built-in one.
        lexicon_seed: A seed that draws the grammar's pseudo-words again.
        max_length: The most words in a sampled sentence.
        treebank: CoNLL-U files, a UD folder, or bracketed trees.
        relations: A table of how near its head each dependency relation stands, and which switch
            moves it.
        ordering: Ordering grammars, by name or file, in place of that table and its switches. Each
            gives every relation a side of its head and a distance from it.
        fold: The fold on whose training part an ordering grammar is fitted.
        text: The files of a text.
        tokens: What a perturbation of the text moves: `words` or `subwords`.
        seed: The seed of a grammar's sample, where that is the text.
        sentences: The size of that sample, or the first so many sentences of the files.
        keep_splits: Whether to split as the files' names say, in place of dealing five folds.
        licence: The licence of the files.
    """

    grammar: str | Path | Grammar | None
    lexicon_seed: int | None
    max_length: int | None
    treebank: Paths | None
    relations: str | Path | None
    ordering: Files | None
    fold: int
    text: Paths | None
    tokens: Tokens
    seed: int
    sentences: int | None
    keep_splits: bool
    licence: str | None


_OfTrees = Literal["orders", "folds", "trees"]


@overload
def open_source(needs: Literal["text"], **options: Unpack[SourceOptions]) -> TextSource: ...
@overload
def open_source(needs: _OfTrees, **options: Unpack[SourceOptions]) -> TreeSource: ...
def open_source(needs: _OfTrees | Literal["text"], **options: Unpack[SourceOptions]) -> TreeSource:
    """Open a grammar, a treebank or a text.

    `needs` says what the caller wants of it:

    - `orders`: folds of trees that can take any word order. That is a grammar, or CoNLL-U.
    - `folds`: folds of any trees. That is one of those, or bracketed trees.
    - `trees`: any trees, without folds. That is a grammar, CoNLL-U, or one file of bracketed trees.
    - `text`: folds of sentences to perturb. That is some files, or the sample of a grammar,
      perhaps as `NAME:ORDER`.

    >>> open_source("orders", treebank="UD_English-EWT", keep_splits=True).orders.names
    """
    if needs == "text":
        return _open_text(options)
    treebank = options.get("treebank")
    if not treebank:
        return _open_grammar(options.get("grammar"), options)
    if options.get("grammar"):
        raise InputError("give --treebank or a grammar, not both")
    return _open_treebank(_files(treebank, options), options, needs)


def _files(paths: Paths, options: SourceOptions) -> CorpusFiles:
    return CorpusFiles.at(paths, options.get("licence"), options.get("keep_splits", False))


def _open_grammar(grammar: str | Path | Grammar | None, options: SourceOptions) -> GrammarSource:
    if not isinstance(grammar, Grammar):
        grammar = load_grammar(grammar, options.get("lexicon_seed"))
    max_length = options.get("max_length")
    if max_length is None:
        require_finite(grammar)
    return GrammarSource(grammar, max_length)


def _open_treebank(files: CorpusFiles, options: SourceOptions, needs: _OfTrees) -> TreeSource:
    """Read CoNLL-U or bracketed trees. The first lines of the first file show which it is.

    Only CoNLL-U can be reordered, so files that are wanted for that are always read as CoNLL-U.
    """
    path, *others = files.paths
    first, lines = peeked_lines(path)
    contents = chain([lines], map(read_lines, others))
    sentences, in_folds = options.get("sentences"), needs != "trees"
    ordering = options.get("ordering")
    if ordering:
        if options.get("relations"):
            cause = "an ordering grammar takes the place of a table of relations"
            raise InputError(f"{cause}: give one, not both")
        grammars = named_orderings([ordering] if isinstance(ordering, str | Path) else ordering)
        source = OrderingSource.read(
            files, contents, relations=None, in_folds=in_folds, sentences=sentences
        )
        return replace(source.with_grammars(grammars), fold=options.get("fold", 0))
    if needs == "orders" or is_conllu(path, first):
        relations = read_relations(options.get("relations"))
        return TreebankSource.read(
            files, contents, relations=relations, in_folds=in_folds, sentences=sentences
        )
    if options.get("relations") or (others and not in_folds):
        raise error_at(path, None, "is not CoNLL-U, so --relations and further files do not apply")
    if in_folds:
        return _bracketed_folds(files, contents, sentences)
    return BracketedSource(parse_trees(lines, path), files.origin("treebank"), partition=None)


def _bracketed_folds(
    files: CorpusFiles, contents: Iterable[Iterable[str]], sentences: int | None
) -> BracketedSource:
    """Read files of bracketed trees, and split them into folds as a text is split."""
    forests = [parse_trees(lines, path) for path, lines in zip(files.paths, contents, strict=True)]
    trees = _joined(forests)
    # Bracketed trees mark no documents, and every tree may be used.
    document_starts = [[False] * len(forest) for forest in forests]
    is_kept = np.ones(len(trees), bool)
    rows, partition = partitioned(files, document_starts, is_kept, sentences)
    trees = trees.take(rows)
    partition = partition.without_copies(files.name, trees)
    return BracketedSource(trees, files.origin("treebank"), partition)


def _joined(forests: list[Forest]) -> Forest:
    """Return the trees of several forests, each of which has labels and words of its own."""
    labels, words = Numbering(), Numbering()
    symbols = []
    for forest in forests:
        new_labels = [labels[label] for label in forest.labels]
        new_words = [~words[word] for word in forest.words]
        # Word i has the symbol ~i, which as an index counts from the end.
        renumbered = np.array(new_labels + new_words[::-1], np.int32)
        symbols.append(renumbered[forest.symbols])
    return Forest(
        symbols=np.concatenate(symbols),
        sizes=np.concatenate([forest.sizes for forest in forests]),
        switches=np.concatenate([forest.switches for forest in forests]),
        offsets=offsets_of(np.concatenate([np.diff(forest.offsets) for forest in forests])),
        labels=tuple(labels),
        words=tuple(words),
    )


def _open_text(options: SourceOptions) -> TextSource:
    paths, grammar = options.get("text"), options.get("grammar")
    sentences, tokens = options.get("sentences"), options.get("tokens", "words")
    # A command takes a grammar's file in the same place as a text's, so its suffix tells which.
    only_path = paths[0] if isinstance(paths, list | tuple) and len(paths) == 1 else paths
    if not grammar and isinstance(only_path, str | Path) and _GRAMMAR_FILE.search(str(only_path)):
        paths, grammar = None, only_path
    if bool(paths) == bool(grammar):
        advice = "name either the files of a text or a grammar to sample"
        raise InputError(f"{advice}, not both" if paths else advice)
    if paths:
        return TextSource.read(_files(paths, options), sentences, tokens)
    if options.get("keep_splits") or options.get("licence"):
        raise InputError("keep_splits and licence apply to files, not to a grammar's sample")
    name, order = (grammar, None) if isinstance(grammar, Grammar) else split_order(str(grammar))
    source, seed = _open_grammar(name, options), options.get("seed", 1)
    return TextSource.sampled(
        source, order, sentences=sentences or DEFAULT_SENTENCES, seed=seed, tokens=tokens
    )
