"""Trees in Penn bracket form."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np

from hf_synlm.arrays import Sequences
from hf_synlm.inputs import limits
from hf_synlm.inputs.errors import error_at
from hf_synlm.inputs.files import read_text, split_sentences
from hf_synlm.trees.forest import ROOT, Forest

_TOKEN = re.compile(r"[()]|[^\s()]+")
_FUNCTION_TAGS = re.compile(r"(?<=[^-=])[-=].*")
# A second bracket opens after at most a label, or the whole first line is one labelled bracket.
_STARTS_LIKE_TREES = re.compile(r"\s*\((\s*[^\s()]*\s*\(|[A-Z][^\s()]* [^\n]*\)[ \t]*(\n|$))")
_EMPTY_ELEMENT = "-NONE-"


def bracketed(forest: Forest) -> list[str]:
    """One line a tree. Parentheses in words and labels become -LRB- and -RRB-, as in the Penn Treebank."""
    words = [escaped(word) for word in forest.words]
    labels = ["(" + escaped(label) for label in forest.labels]
    closed_here = np.bincount((np.arange(len(forest.sizes)) + forest.sizes - 1)[forest.symbols >= 0])
    spelling = np.array([*labels, *reversed(words)], dtype=object)
    closers = np.array([")" * count for count in range(closed_here.max() + 1)], dtype=object)
    parts = spelling[forest.symbols] + closers[closed_here]
    return [" ".join(tree) for tree in np.split(parts, forest.offsets[1:-1])]


def escaped(text: str) -> str:
    return text.replace("(", "-LRB-").replace(")", "-RRB-")


def read_treebank(path: str | Path) -> Forest:
    return parse_trees(read_text(path).split("\n"), path)


def read_sentences_or_trees(path: str | Path) -> tuple[Forest, bool]:
    """The file's trees if it starts like a treebank, or else its lines as flat trees; and whether it held trees."""
    text = read_text(path)
    if _STARTS_LIKE_TREES.match(text):
        return parse_trees(text.split("\n"), path), True
    return Forest.flat(split_sentences(text.split("\n"), path)), False


def parse_trees(lines: Iterable[str], source: object) -> Forest:
    """The trees with their part-of-speech tags, less function tags, -NONE- leaves and what those leave empty.

    NLTK's reader is recursive and names no line, so it cannot serve here.
    """
    labels: dict[str, int] = {}
    words: dict[str, int] = {}
    symbols: list[int] = []
    sizes: list[int] = []
    offsets = [0]
    open_nodes: list[tuple[int, str]] = []
    expects_label = False
    first_line = length = 0

    def open_node(label: str) -> None:
        open_nodes.append((len(symbols), label))
        symbols.append(0)
        sizes.append(0)

    for number, line in enumerate(lines, 1):
        for token in _TOKEN.findall(line):
            if expects_label:
                expects_label = False
                if token == ")":
                    raise error_at(source, number, "there is an empty pair of brackets")
                if token != "(":
                    open_node(token if token.startswith("-") else _FUNCTION_TAGS.sub("", token))
                    continue
                if open_nodes:
                    cause = f"the tree that starts here is not closed, or a bracket on line {number} has no label"
                    raise error_at(source, first_line, cause)
                open_node(ROOT)
            if token == "(":
                if not open_nodes:
                    first_line, length = number, 0
                if len(open_nodes) >= limits.TREE_DEPTH:
                    cause = f"the tree is unbalanced, or deeper than the limit of {limits.TREE_DEPTH:,}"
                    raise error_at(source, first_line, cause)
                expects_label = True
            elif not open_nodes:
                cause = "a ) closes nothing" if token == ")" else f"{token[:40]!r} stands outside any tree"
                raise error_at(source, number, f"{cause}; expected trees like (S (NP she) (VP sleeps))")
            elif token == ")":
                node, label = open_nodes.pop()
                if label == _EMPTY_ELEMENT or node + 1 == len(symbols):
                    if symbols[node + 1 :] == [] and label != _EMPTY_ELEMENT and not sizes[node]:
                        raise error_at(source, number, f"({label}) has no word or child")
                    del symbols[node:], sizes[node:]
                    if open_nodes:
                        sizes[open_nodes[-1][0]] = 1  # marks that it had a child, though an empty one
                else:
                    symbols[node], sizes[node] = labels.setdefault(label, len(labels)), len(symbols) - node
                if not open_nodes:
                    if len(symbols) == offsets[-1]:
                        raise error_at(source, first_line, "the tree has no words")
                    offsets.append(len(symbols))
            elif open_nodes[-1][1] != _EMPTY_ELEMENT:
                length += 1
                if length > limits.SENTENCE_WORDS:
                    cause = f"the tree is unbalanced, or longer than the limit of {limits.SENTENCE_WORDS:,} words"
                    raise error_at(source, first_line, cause)
                symbols.append(~words.setdefault(token, len(words)))
                sizes.append(1)
    if open_nodes or expects_label:
        raise error_at(source, first_line, "the tree that starts here is not closed: a ) is missing")
    if not symbols:
        raise error_at(source, None, "the file has no trees")
    return Forest(
        np.array(symbols, np.int32), np.array(sizes, np.int32), np.full(len(sizes), -1, np.int8),
        np.array(offsets, np.int64), tuple(labels), tuple(words),
    )  # fmt: skip


def looks_tagged(forest: Forest, phrase_labels: Collection[str] = ()) -> bool:
    """Whether the trees still need simplifying, which would take (VP sleeps) for a tag if done twice.

    They do when most have every word alone under its parent, and some label is not among the `phrase_labels`
    that a model knows.
    """
    nodes = Sequences(forest.symbols, forest.offsets)
    all_tagged = nodes.totals((forest.sizes == 2).astype(float)) == forest.sentences.lengths
    return bool(all_tagged.mean() >= 0.5) and not set(forest.labels).issubset(phrase_labels)
