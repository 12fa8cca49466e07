"""Trees in Penn bracket form."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np

from hf_synlm.arrays import Sequences
from hf_synlm.io import limits
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.files import read_text, split_sentences
from hf_synlm.io.notes import kept_notes, note, note_at
from hf_synlm.io.prose import require_prose
from hf_synlm.trees import annotations
from hf_synlm.trees.conllu import as_token, is_conllu, parse_conllu
from hf_synlm.trees.forest import ROOT, Forest

_TOKEN = re.compile(r"[()]|[^\s()]+")
_FUNCTION_TAGS = re.compile(r"(?<=[^-=])[-=].*")
_EMPTY_ELEMENT = "-NONE-"
_LINES_ABOVE_TREES = 200
_SENTENCE_IN_BRACKETS = re.compile(r"\s*\((I|A|[A-Z][a-z'’]+,?) .*\w[.?!]+[\"'”’]?\)\s*")
_TAGGED_WORD_IN_PHRASE = re.compile(r"\([A-Z][^\s()]*\s*\([A-Z][^\s()]*[\s(]")


def bracketed(forest: Forest) -> list[str]:
    """One line a tree. Parentheses in words and labels become -LRB- and -RRB-, as in the Penn Treebank."""
    words = [escaped(word) for word in forest.words]
    labels = ["(" + escaped(label) for label in forest.labels]
    closed_here = np.bincount(
        (np.arange(len(forest.sizes)) + forest.sizes - 1)[forest.symbols >= 0]
    )
    spelling = np.array([*labels, *reversed(words)], dtype=object)
    closers = np.array([")" * count for count in range(closed_here.max() + 1)], dtype=object)
    parts = spelling[forest.symbols] + closers[closed_here]
    return [" ".join(tree) for tree in np.split(parts, forest.offsets[1:-1])]


def escaped(text: str) -> str:
    return text.replace("(", "-LRB-").replace(")", "-RRB-")


def read_treebank(path: str | Path) -> Forest:
    return parse_trees(read_text(path).split("\n"), path)


def read_sentences_or_trees(path: str | Path) -> tuple[Forest, bool]:
    """The file's trees if it is a treebank, or else its sentences as flat trees; and whether it held trees."""
    text = read_text(path)
    lines = text.split("\n")
    if is_conllu(path, lines):
        lines = [" ".join(map(as_token, sentence.forms)) for sentence in parse_conllu(lines, path)]
        note_at(path, None, "this is CoNLL-U; each sentence was read as the forms of its words")
    elif (trees := trees_if_any(lines, path)) is not None:
        return trees, True
    else:
        require_prose(path, text)
    return Forest.flat(split_sentences(lines, path)), False


def trees_if_any(lines: Sequence[str], source: object) -> Forest | None:
    """The lines' trees, or None for prose, even if it starts with a bracket. A damaged treebank is refused."""
    top = [annotations.without_leading_tags(line) for line in lines[:_LINES_ABOVE_TREES]]
    filled = [line for line in top if line.strip()]
    first = next((row for row, line in enumerate(top) if annotations.opens_a_tree(line)), None)
    certain = next(
        (row for row, line in enumerate(top) if _TAGGED_WORD_IN_PHRASE.search(line)), None
    )
    if (
        certain is not None
        and (first is None or certain < first)
        and not annotations.COMMENT.match(top[certain].lstrip())
    ):
        raise error_at(
            source, certain + 1, "something stands in front of the tree on this line; take it out"
        )
    if first is None:
        _require_no_trees_further_down(lines, source)
    if first is None or (certain is None and _SENTENCE_IN_BRACKETS.fullmatch(top[first])):
        return None
    is_nested = bool(annotations.NESTED.search(" ".join(top[first:])))
    if not is_nested and not all(
        annotations.COMMENT.match(line.lstrip()) for line in top[:first] if line.strip()
    ):
        return None
    try:
        with kept_notes(passed_on=False) as notes:
            trees = parse_trees((unicodedata.normalize("NFC", line) for line in lines), source)
    except InputError:
        if certain is not None or all(
            line.lstrip().startswith("(") and line.rstrip()[-1] in "()" for line in filled
        ):
            raise
        return None
    for text in notes:
        note(text)
    root = trees.labels[trees.symbols[0]]
    if certain is None and not (is_nested and root.isupper()):
        note_at(
            source, first + 1, f"this was read as a tree, so {root!r} is its label and not a word"
        )
    return trees


def _require_no_trees_further_down(lines: Sequence[str], source: object) -> None:
    """Refuse a treebank whose header is so long that the file would be read as prose."""
    last = next((line for line in reversed(lines) if line.strip()), "")
    if not last.rstrip().endswith(")"):
        return
    for number, line in enumerate(lines, 1):
        if number > _LINES_ABOVE_TREES and _TAGGED_WORD_IN_PHRASE.search(line):
            cause = f"the first tree stands below more than {_LINES_ABOVE_TREES} lines of text"
            raise error_at(source, number, f"{cause}; take out that text, or else the trees")


def parse_trees(lines: Iterable[str], source: object) -> Forest:
    """Read bracketed trees. Tags stay; function tags, leaves that are no words and nodes left empty are dropped.

    NLTK's reader is recursive and names no line, so it cannot serve here.
    """
    labels: dict[str, int] = {}
    words: dict[str, int] = {}
    symbols: list[int] = []
    sizes: list[int] = []
    offsets = [0]
    open_nodes: list[tuple[int, str]] = []
    skipped_lines: list[int] = []
    dropped_leaves: list[tuple[int, str]] = []
    expects_label = False
    first_line = length = dropped_before = 0
    metadata_depth = limits.TREE_DEPTH + 1  # of the open node under which nothing is a word

    def open_node(label: str) -> None:
        open_nodes.append((len(symbols), label))
        symbols.append(0)
        sizes.append(0)

    for number, line in enumerate(lines, 1):
        if not (open_nodes or expects_label) and line.strip():
            line = annotations.without_leading_tags(line)
            if not line or annotations.COMMENT.match(line.lstrip()):
                continue
            if (
                not first_line
                and number <= _LINES_ABOVE_TREES
                and annotations.could_be_header(line)
            ):
                skipped_lines.append(number)
                continue
        for token in _TOKEN.findall(line):
            if expects_label:
                expects_label = False
                if token == ")":
                    raise error_at(source, number, "there is an empty pair of brackets")
                if token != "(":
                    open_node(token)
                    if token[0] in "CM" and annotations.is_metadata(token):
                        metadata_depth = min(metadata_depth, len(open_nodes))
                    continue
                if open_nodes:
                    cause = f"the tree that starts here is not closed, or a bracket on line {number} has no label"
                    raise error_at(source, first_line, cause)
                open_node("")
            if token == "(":
                if not open_nodes:
                    first_line, length, dropped_before = number, 0, len(dropped_leaves)
                if len(open_nodes) >= limits.TREE_DEPTH:
                    cause = (
                        f"the tree is unbalanced, or deeper than the limit of {limits.TREE_DEPTH:,}"
                    )
                    raise error_at(source, first_line, cause)
                expects_label = True
            elif not open_nodes:
                if annotations.COMMENT.match(token) and not annotations.NESTED.search(
                    line.rpartition(token)[2]
                ):
                    break
                cause = (
                    "a ) closes nothing"
                    if token == ")"
                    else f"{token[:40]!r} stands outside any tree"
                )
                raise error_at(
                    source, number, f"{cause}; expected trees like (S (NP she) (VP sleeps))"
                )
            elif token == ")":
                if len(open_nodes) == metadata_depth:
                    metadata_depth = limits.TREE_DEPTH + 1
                node, label = open_nodes.pop()
                if label == _EMPTY_ELEMENT or node + 1 == len(symbols):
                    if symbols[node + 1 :] == [] and label != _EMPTY_ELEMENT and not sizes[node]:
                        raise error_at(source, number, f"({label}) has no word or child")
                    del symbols[node:], sizes[node:]
                    if open_nodes:
                        sizes[open_nodes[-1][0]] = (
                            1  # marks that it had a child, though an empty one
                        )
                else:
                    label = (
                        label if label.startswith("-") else _FUNCTION_TAGS.sub("", label) or ROOT
                    )
                    symbols[node], sizes[node] = (
                        labels.setdefault(label, len(labels)),
                        len(symbols) - node,
                    )
                if not open_nodes and len(symbols) > offsets[-1]:
                    offsets.append(len(symbols))
                elif not open_nodes and len(dropped_leaves) == dropped_before:
                    raise error_at(source, first_line, "the tree has no words")
            elif (parent := open_nodes[-1][1]) == _EMPTY_ELEMENT:
                continue
            elif len(open_nodes) >= metadata_depth or (
                (token[0] in "*0" or parent == "ID")
                and annotations.is_annotation(token, parent, len(open_nodes), not open_nodes[0][1])
            ):
                dropped_leaves.append((number, f"({parent} {token[:40]})"))
                sizes[open_nodes[-1][0]] = 1
            else:
                length += 1
                if length > limits.SENTENCE_WORDS:
                    cause = f"the tree is unbalanced, or longer than the limit of {limits.SENTENCE_WORDS:,} words"
                    raise error_at(source, first_line, cause)
                symbols.append(~words.setdefault(token, len(words)))
                sizes.append(1)
    if open_nodes or expects_label:
        raise error_at(
            source, first_line, "the tree that starts here is not closed: a ) is missing"
        )
    if not symbols:
        place = skipped_lines[0] if skipped_lines else None
        raise error_at(
            source, place, "the file has no trees; expected trees like (S (NP she) (VP sleeps))"
        )
    if skipped_lines:
        note_at(
            source,
            skipped_lines[0],
            f"the text above the first tree was skipped, to line {skipped_lines[-1]}",
        )
    if dropped_leaves:
        examples = some(dict.fromkeys(leaf for _, leaf in dropped_leaves), 3)
        note_at(
            source,
            dropped_leaves[0][0],
            f"identifiers, codes and traces are no words, and were left out: {examples}",
        )
    return Forest(
        symbols=np.array(symbols, np.int32),
        sizes=np.array(sizes, np.int32),
        switches=np.full(len(sizes), -1, np.int8),
        offsets=np.array(offsets, np.int64),
        labels=tuple(labels),
        words=tuple(words),
    )


def looks_tagged(forest: Forest, phrase_labels: Collection[str] = ()) -> bool:
    """Return whether trees have part-of-speech tags, for a user who has not said so.

    In a tagged tree every word is alone under its parent. Dropping tags that are not there would
    take the phrase of (VP sleeps) away.

    Args:
        forest: The trees.
        phrase_labels: The labels that the model knows, if there is a model.

    Raises:
        InputError: Most trees look tagged but some do not, and the model's labels do not decide.
    """
    nodes = Sequences(forest.symbols, forest.offsets)
    words_alone = nodes.totals((forest.sizes == 2).astype(float))
    is_tagged = words_alone == forest.sentences.lengths
    if set(forest.labels).issubset(phrase_labels) or 2 * is_tagged.sum() < len(forest):
        return False
    if is_tagged.all():
        return True
    simplified = forest.simplified()
    used = {simplified.labels[symbol] for symbol in np.unique(simplified.symbols) if symbol >= 0}
    if used.issubset({ROOT, *phrase_labels}):
        return True
    raise InputError(
        f"{is_tagged.sum():,} of the {len(forest):,} trees have a tag over every word, but tree "
        f"{is_tagged.argmin() + 1} does not. Give --tags if the lowest labels are part-of-speech "
        "tags to drop, or --no-tags if they are phrases"
    )
