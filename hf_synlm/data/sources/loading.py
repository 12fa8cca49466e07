"""`open_source`: the one way to open a grammar, a treebank or a text."""

import re
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Literal, TypedDict, Unpack, overload

from hf_synlm.data.sources.base import DEFAULT_SENTENCES, GrammarSource, TreeSource
from hf_synlm.data.sources.files import CorpusFiles, Files, Paths, peeked_lines
from hf_synlm.data.sources.orderings import OrderingSource, named_orderings
from hf_synlm.data.sources.sentences import Tokens
from hf_synlm.data.sources.text import TextSource
from hf_synlm.data.sources.treebank import BracketedSource, TreebankSource
from hf_synlm.grammar.analysis import require_finite
from hf_synlm.grammar.loading import load_grammar, split_order
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.io.errors import InputError, error_at
from hf_synlm.io.lines import read_lines
from hf_synlm.trees.conllu import is_conllu
from hf_synlm.trees.relations import read_relations
from hf_synlm.trees.treebank import parse_trees

_GRAMMAR_FILE = re.compile(r"\.(gr|pcfg|f?cfg|ya?ml)(:[\w-]+)?$", re.IGNORECASE)


class SourceOptions(TypedDict, total=False):
    """What to open, and how. With no `grammar`, `treebank` or `text`, the source is the default grammar."""

    grammar: str | Path | Grammar | None
    lexicon_seed: int | None  # draws a grammar's pseudo-words again
    max_length: int | None  # the most words in a sampled sentence
    treebank: Paths | None
    relations: str | Path | None  # a table of a treebank's relations, layers and switches
    ordering: (
        Files | None
    )  # ordering grammars for a treebank, by name or file, in place of the switches
    fold: int  # whose training part they are fitted on
    text: Paths | None
    tokens: Tokens  # what a perturbation of the text moves
    seed: int  # of a grammar's sample, where that is the text
    sentences: int | None  # the first so many of some files, or the size of that sample
    keep_splits: bool  # split as the files' names say, in place of dealing five folds
    licence: str | None


@overload
def open_source(needs: Literal["text"], **options: Unpack[SourceOptions]) -> TextSource: ...
@overload
def open_source(
    needs: Literal["orders", "trees"], **options: Unpack[SourceOptions]
) -> TreeSource: ...
def open_source(
    needs: Literal["orders", "trees", "text"], **options: Unpack[SourceOptions]
) -> TreeSource:
    """Open a grammar, a treebank or a text. `needs` is what the caller wants of it:

    - `orders`: folds of trees that can take any word order. That is a grammar, or CoNLL-U.
    - `trees`: any trees, of any number, without folds. That is a grammar, CoNLL-U, or one file of bracketed trees.
    - `text`: folds of sentences to perturb. That is some files, or the sample of a grammar, perhaps as `NAME:ORDER`.

    >>> open_source("orders", treebank="UD_English-EWT", keep_splits=True).orders.names
    """
    if needs == "text":
        return _open_text(options)
    if not (treebank := options.get("treebank")):
        return _open_grammar(options.get("grammar"), options)
    if options.get("grammar"):
        raise InputError("give --treebank or a grammar, not both")
    return _open_treebank(_files(treebank, options), options, in_folds=needs == "orders")


def _files(paths: Paths, options: SourceOptions) -> CorpusFiles:
    return CorpusFiles.at(paths, options.get("licence"), options.get("keep_splits", False))


def _open_grammar(grammar: str | Path | Grammar | None, options: SourceOptions) -> GrammarSource:
    if not isinstance(grammar, Grammar):
        grammar = load_grammar(grammar, options.get("lexicon_seed"))
    if (max_length := options.get("max_length")) is None:
        require_finite(grammar)
    return GrammarSource(grammar, max_length)


def _open_treebank(files: CorpusFiles, options: SourceOptions, *, in_folds: bool) -> TreeSource:
    path, *others = files.paths
    first, lines = peeked_lines(path)
    contents, sentences = chain([lines], map(read_lines, others)), options.get("sentences")
    if typed := options.get("ordering"):
        if options.get("relations"):
            raise InputError(
                "an ordering grammar takes the place of a table of relations: give one, not both"
            )
        grammars = named_orderings([typed] if isinstance(typed, str | Path) else typed)
        source = OrderingSource.read(
            files, contents, relations=None, in_folds=in_folds, sentences=sentences
        )
        return replace(source.with_grammars(grammars), fold=options.get("fold", 0))
    if in_folds or is_conllu(path, first):
        relations = read_relations(options.get("relations"))
        return TreebankSource.read(
            files, contents, relations=relations, in_folds=in_folds, sentences=sentences
        )
    if others or options.get("relations"):
        raise error_at(path, None, "is not CoNLL-U, so --relations and further files do not apply")
    return BracketedSource(parse_trees(lines, path), files.origin("treebank"), partition=None)


def _open_text(options: SourceOptions) -> TextSource:
    paths, grammar = options.get("text"), options.get("grammar")
    sentences, tokens = options.get("sentences"), options.get("tokens", "words")
    only_path = paths[0] if isinstance(paths, list | tuple) and len(paths) == 1 else paths
    if not grammar and isinstance(only_path, str | Path) and _GRAMMAR_FILE.search(str(only_path)):
        paths, grammar = None, only_path
    if bool(paths) == bool(grammar):
        raise InputError(
            "name either the files of a text or a grammar to sample"
            + (", not both" if paths else "")
        )
    if paths:
        return TextSource.read(_files(paths, options), sentences, tokens)
    if options.get("keep_splits") or options.get("licence"):
        raise InputError("keep_splits and licence apply to files, not to a grammar's sample")
    name, order = (grammar, None) if isinstance(grammar, Grammar) else split_order(str(grammar))
    source, seed = _open_grammar(name, options), options.get("seed", 1)
    return TextSource.sampled(
        source, order, sentences=sentences or DEFAULT_SENTENCES, seed=seed, tokens=tokens
    )
