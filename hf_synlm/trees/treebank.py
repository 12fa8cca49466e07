"""Read and write trees in Penn Treebank brackets, and tell files of such trees from prose.

A `Forest` lists its nodes in preorder. A node's symbol is its label's number, or ~i for word i. Its
size is the number of nodes in its subtree.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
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
_FUNCTION_TAGS = re.compile(r"(?<=[^-=])[-=].*")  # the -SBJ-1 of NP-SBJ-1, or the =2 of NP=2
_EMPTY_ELEMENT = "-NONE-"  # the Penn Treebank's tag of a trace or other unspoken leaf
# A header above the first tree may have at most this many lines.
_LINES_ABOVE_TREES = 200
_EXPECTED_TREES = "expected trees like (S (NP she) (VP sleeps))"
# A sentence of prose in brackets, such as (She left early.), whose first word is not a label.
_SENTENCE_IN_BRACKETS = re.compile(r"\s*\((I|A|[A-Z][a-z'’]+,?) .*\w[.?!]+[\"'”’]?\)\s*")
# A label with a capital directly inside another, as in `(NP (DT `, which only a tree has.
_TAGGED_WORD_IN_PHRASE = re.compile(r"\([A-Z][^\s()]*\s*\([A-Z][^\s()]*[\s(]")


def bracketed(forest: Forest) -> list[str]:
    """Return each tree of `forest` as one line of brackets.

    Parentheses in words and labels become -LRB- and -RRB-, as in the Penn Treebank.
    """
    words = [escaped(word) for word in forest.words]
    labels = ["(" + escaped(label) for label in forest.labels]
    last_nodes = np.arange(len(forest.sizes)) + forest.sizes - 1
    closed_here = np.bincount(last_nodes[forest.symbols >= 0])  # the phrases that end at each node
    # Word i is the symbol ~i, which as an index counts from the end. So the words are reversed.
    spelling = np.array([*labels, *reversed(words)], dtype=object)
    closers = np.array([")" * count for count in range(closed_here.max() + 1)], dtype=object)
    parts = spelling[forest.symbols] + closers[closed_here]
    return [" ".join(tree) for tree in np.split(parts, forest.offsets[1:-1])]


def escaped(text: str) -> str:
    """Return `text` with -LRB- and -RRB- in place of its parentheses."""
    return text.replace("(", "-LRB-").replace(")", "-RRB-")


def read_treebank(path: str | Path) -> Forest:
    """Read the bracketed trees in the file at `path`, as `parse_trees` does."""
    return parse_trees(read_text(path).split("\n"), path)


def read_sentences_or_trees(path: str | Path) -> tuple[Forest, bool]:
    """Read the file at `path`, which may hold bracketed trees, CoNLL-U or plain sentences.

    Returns:
        Its trees, and whether it held bracketed trees. If it did not, each tree is a
        sentence's words directly under a root.
    """
    text = read_text(path)
    lines = text.split("\n")
    if is_conllu(path, lines):
        lines = [" ".join(map(as_token, sentence.forms)) for sentence in parse_conllu(lines, path)]
        note_at(path, None, "this is CoNLL-U; each sentence was read as the forms of its words")
    else:
        trees = trees_if_any(lines, path)
        if trees is not None:
            return trees, True
        require_prose(path, text)
    return Forest.flat(split_sentences(lines, path)), False


def trees_if_any(lines: Sequence[str], source: object) -> Forest | None:
    """Return the trees in the `lines` of the file `source`, or None if the lines are prose.

    Prose may begin with a bracket too. A file that is clearly a treebank, but a damaged one, is
    refused. Where it is not clear that the file holds trees, a note says how it was read.
    """
    # Markup such as <S ID=7> may stand in front of a tree.
    top = [annotations.without_leading_tags(line) for line in lines[:_LINES_ABOVE_TREES]]
    # Find the first line that may open a tree, and the first that is certainly not prose.
    first = _first_row(top, annotations.opens_a_tree)
    certain = _first_row(top, _TAGGED_WORD_IN_PHRASE.search)
    if certain is not None and (first is None or certain < first) and not _is_comment(top[certain]):
        cause = "something stands in front of the tree on this line; take it out"
        raise error_at(source, certain + 1, cause)
    if first is None:
        _require_no_trees_further_down(lines, source)
        return None
    if certain is None and _SENTENCE_IN_BRACKETS.fullmatch(top[first]):
        return None
    # Prose seldom has a bracket that opens directly inside another.
    is_nested = bool(annotations.NESTED.search(" ".join(top[first:])))
    has_text_above = any(line.strip() and not _is_comment(line) for line in top[:first])
    if has_text_above and not is_nested:
        return None

    try:
        # The reader's notes are held back until the lines have turned out to be trees.
        with kept_notes(passed_on=False) as notes:
            trees = parse_trees((unicodedata.normalize("NFC", line) for line in lines), source)
    except InputError:
        # Lines that are no trees are prose, unless they look like a damaged treebank. A line of a
        # tree may end in an opening bracket too.
        filled = [line.strip() for line in top if line.strip()]
        all_in_brackets = all(line[0] == "(" and line[-1] in "()" for line in filled)
        if certain is not None or all_in_brackets:
            raise
        return None
    for text in notes:
        note(text)
    root = trees.labels[trees.symbols[0]]
    if certain is None and not (is_nested and root.isupper()):
        cause = f"this was read as a tree, so {root!r} is its label and not a word"
        note_at(source, first + 1, cause)
    return trees


def _first_row(lines: Sequence[str], matches: Callable[[str], object]) -> int | None:
    return next((row for row, line in enumerate(lines) if matches(line)), None)


def _is_comment(line: str) -> bool:
    return annotations.COMMENT.match(line.lstrip()) is not None


def _require_no_trees_further_down(lines: Sequence[str], source: object) -> None:
    """Refuse a treebank whose header is so long that the file would be read as prose."""
    last = next((line for line in reversed(lines) if line.strip()), "")
    if not last.rstrip().endswith(")"):  # a treebank ends with a tree
        return
    for number, line in enumerate(lines, 1):
        if number > _LINES_ABOVE_TREES and _TAGGED_WORD_IN_PHRASE.search(line):
            cause = f"the first tree stands below more than {_LINES_ABOVE_TREES} lines of text"
            raise error_at(source, number, f"{cause}; take out that text, or else the trees")


def parse_trees(lines: Iterable[str], source: object) -> Forest:
    """Read bracketed trees, which may each run over several lines.

    Part-of-speech tags stay. Function tags, such as the SBJ of NP-SBJ, are dropped. So are the
    leaves that are not words, such as traces, and any nodes that this leaves empty. NLTK's reader
    cannot serve here, because it is recursive and its errors name no line.

    Args:
        lines: The lines of the file.
        source: The file's name, for messages.
    """
    labels: dict[str, int] = {}  # the number of each
    words: dict[str, int] = {}
    symbols: list[int] = []
    # A node gets its size when it closes. Until then it has 0, or 1 if a child of it was dropped.
    # That tells a phrase which held only a trace from one which was empty in the file.
    sizes: list[int] = []
    offsets = [0]  # the first node of each tree
    open_nodes: list[tuple[int, str]] = []  # the index and the label of each
    skipped_lines: list[int] = []
    dropped_leaves: list[tuple[int, str]] = []  # the line and the text of each
    expects_label = False
    # Where the present tree starts, its words so far, and how many leaves were dropped before it.
    # `first_line` is 0 until the first tree opens.
    first_line = length = dropped_before = 0
    # The depth of the open node, such as CODE, that holds an editor's notes in place of words.
    no_metadata = limits.TREE_DEPTH + 1
    metadata_depth = no_metadata

    def open_node(label: str) -> None:
        open_nodes.append((len(symbols), label))
        symbols.append(0)  # the real symbol is set when the node closes
        sizes.append(0)

    for number, line in enumerate(lines, 1):
        if not (open_nodes or expects_label) and line.strip():  # the line is between two trees
            line = annotations.without_leading_tags(line)
            if not line or _is_comment(line):
                continue
            if (
                not first_line
                and number <= _LINES_ABOVE_TREES
                and annotations.could_be_header(line)
            ):
                skipped_lines.append(number)
                continue
        tokens = iter(_TOKEN.findall(line))
        for token in tokens:
            if expects_label:
                expects_label = False
                if token == ")":
                    raise error_at(source, number, "there is an empty pair of brackets")
                if token != "(":
                    open_node(token)
                    # Only labels such as CODE and METADATA need the full check, which is slow.
                    if token[0] in "CM" and annotations.is_metadata(token):
                        metadata_depth = min(metadata_depth, len(open_nodes))
                    continue
                if open_nodes:
                    cause = (
                        "the tree that starts here is not closed, "
                        f"or a bracket on line {number} has no label"
                    )
                    raise error_at(source, first_line, cause)
                open_node("")  # only the outermost bracket may lack a label

            if token == "(":
                if not open_nodes:
                    first_line = number
                    length = 0
                    dropped_before = len(dropped_leaves)
                if len(open_nodes) >= limits.TREE_DEPTH:
                    limit = f"deeper than the limit of {limits.TREE_DEPTH:,}"
                    raise error_at(source, first_line, f"the tree is unbalanced, or {limit}")
                expects_label = True
            elif not open_nodes:
                # Each label goes back against its bracket, so that a tree can be recognised.
                rest_of_line = " ".join(tokens).replace("( ", "(").replace(" )", ")")
                _require_trailing_comment(token, rest_of_line, source, number)
                break
            elif token == ")":
                if len(open_nodes) == metadata_depth:
                    metadata_depth = no_metadata
                node, label = open_nodes.pop()
                if label == _EMPTY_ELEMENT or node + 1 == len(symbols):  # it has no words
                    if label != _EMPTY_ELEMENT and not sizes[node]:
                        raise error_at(source, number, f"({label}) has no word or child")
                    del symbols[node:], sizes[node:]
                    if open_nodes:
                        parent_node, _ = open_nodes[-1]
                        sizes[parent_node] = 1
                else:
                    if not label.startswith("-"):  # a label such as -LRB- has no function tags
                        label = _FUNCTION_TAGS.sub("", label) or ROOT  # the root may have no label
                    symbols[node] = labels.setdefault(label, len(labels))
                    sizes[node] = len(symbols) - node
                # A tree of nothing but dropped leaves, such as an editor's note, is left out.
                if not open_nodes and len(symbols) > offsets[-1]:
                    offsets.append(len(symbols))
                elif not open_nodes and len(dropped_leaves) == dropped_before:
                    raise error_at(source, first_line, "the tree has no words")
            else:  # a leaf
                parent_node, parent = open_nodes[-1]
                if parent == _EMPTY_ELEMENT:
                    continue
                is_dropped = len(open_nodes) >= metadata_depth
                # Only a trace, such as *T* or 0, or a sentence's ID needs the full check.
                if not is_dropped and (token[0] in "*0" or parent == "ID"):
                    _, top_label = open_nodes[0]
                    depth = len(open_nodes)
                    is_dropped = annotations.is_annotation(
                        token, parent, depth, in_bare_bracket=not top_label
                    )
                if is_dropped:
                    dropped_leaves.append((number, f"({parent} {token[:40]})"))
                    sizes[parent_node] = 1
                    continue
                length += 1
                if length > limits.SENTENCE_WORDS:
                    limit = f"longer than the limit of {limits.SENTENCE_WORDS:,} words"
                    raise error_at(source, first_line, f"the tree is unbalanced, or {limit}")
                symbols.append(~words.setdefault(token, len(words)))
                sizes.append(1)

    if open_nodes or expects_label:
        cause = "the tree that starts here is not closed: a ) is missing"
        raise error_at(source, first_line, cause)
    if not symbols:
        place = skipped_lines[0] if skipped_lines else None
        raise error_at(source, place, f"the file has no trees; {_EXPECTED_TREES}")
    _note_omissions(source, skipped_lines, dropped_leaves)
    return Forest(
        symbols=np.array(symbols, np.int32),
        sizes=np.array(sizes, np.int32),
        switches=np.full(len(sizes), -1, np.int8),  # no switch reorders these trees
        offsets=np.array(offsets, np.int64),
        labels=tuple(labels),
        words=tuple(words),
    )


def _require_trailing_comment(token: str, rest: str, source: object, number: int) -> None:
    """Refuse a token outside any tree, unless it starts a comment whose `rest` hides no tree."""
    if annotations.COMMENT.match(token) and not annotations.NESTED.search(rest):
        return
    cause = "a ) closes nothing" if token == ")" else f"{token[:40]!r} stands outside any tree"
    raise error_at(source, number, f"{cause}; {_EXPECTED_TREES}")


def _note_omissions(
    source: object, skipped_lines: Sequence[int], dropped_leaves: Sequence[tuple[int, str]]
) -> None:
    if skipped_lines:
        cause = f"the text above the first tree was skipped, to line {skipped_lines[-1]}"
        note_at(source, skipped_lines[0], cause)
    if dropped_leaves:
        first_line, _ = dropped_leaves[0]
        examples = some(dict.fromkeys(leaf for _, leaf in dropped_leaves), 3)
        cause = f"identifiers, codes and traces are not words, and were left out: {examples}"
        note_at(source, first_line, cause)


def looks_tagged(forest: Forest, phrase_labels: Collection[str] = ()) -> bool:
    """Return whether trees have part-of-speech tags, when neither --tags nor --no-tags is given.

    In a tagged tree every word is alone under its parent. Dropping tags that are not there would
    take the phrase of (VP sleeps) away.

    Args:
        forest: The trees.
        phrase_labels: The labels that the model knows, if there is a model.

    Raises:
        InputError: Most trees look tagged but some do not, and the model's labels do not decide.
    """
    nodes = Sequences(forest.symbols, forest.offsets)
    words_alone = nodes.totals((forest.sizes == 2).astype(float))  # 2 is a label and one word
    is_tagged = words_alone == forest.sentences.lengths
    has_only_phrases = set(forest.labels).issubset(phrase_labels)
    if has_only_phrases or is_tagged.sum() < len(forest) / 2:
        return False
    if is_tagged.all():
        return True
    # The lowest labels are tags if the model knows all the labels that remain without them.
    simplified = forest.simplified()  # this drops the lowest labels
    used = {simplified.labels[symbol] for symbol in np.unique(simplified.symbols) if symbol >= 0}
    if used.issubset({ROOT, *phrase_labels}):
        return True
    raise InputError(
        f"{is_tagged.sum():,} of the {len(forest):,} trees have a tag over every word, but tree "
        f"{is_tagged.argmin() + 1} does not. Give --tags if the lowest labels are part-of-speech "
        "tags to drop, or --no-tags if they are phrases"
    )
