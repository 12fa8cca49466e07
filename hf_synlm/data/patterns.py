"""Searching trees with TGrep2 patterns, as `nltk.tgrep` reads them.

NLTK parses a pattern with pyparsing and turns it into functions, so no part of it runs as code.
Importing NLTK is slow, so import this module only where a pattern is at hand.
"""

import difflib
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from nltk import tgrep
from nltk.tree import ParentedTree
from pyparsing import ParseBaseException

from hf_synlm.arrays import Ints
from hf_synlm.io.errors import InputError, listed
from hf_synlm.io.notes import note
from hf_synlm.io.progress import progress
from hf_synlm.trees.forest import ROOT, Forest
from hf_synlm.trees.treebank import escaped

NO_MATCH = -1
_Test = Callable[[Any], Any]  # a compiled pattern, which says whether a node matches
# A quoted name or a regular expression, or else one bracket.
_BRACKET = re.compile(r'"(?:\\.|[^"])*"|/(?:\\.|[^/])*/|[][()]')
_CLOSERS = {"(": ")", "[": "]"}
# A relation between nodes, such as < or $.., as a token of a pattern.
_OPERATOR = re.compile(r"[$%,.<>]\S*")
# A token that names no label or word: punctuation, an operator, a wildcard or a tree position.
_NOT_A_NAME = re.compile(r"[][();:.,&|<>$!@%'=].*|\*|__|N\(|\d+")
# NLTK finds some faults by assertions, and leaves others to the engine of regular expressions.
_FAULTS = (tgrep.TgrepException, AssertionError, ValueError, re.error)


class _Node(ParentedTree):
    """A node of a tree, or a word.

    NLTK's own words are bare strings, which know no parent or neighbour, so `the . owl` could
    never match. Here a word is a node without children, as it is in TGrep2.
    """

    def __bool__(self) -> bool:
        return True  # NLTK would take a node without children for no node at all

    def __eq__(self, other: object) -> bool:
        return self is other  # two phrases that look alike are still two


class Pattern:
    """One TGrep2 pattern.

    Args:
        text: The pattern as the user typed it.

    Raises:
        InputError: If it has a syntax error. The message gives the place.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        try:
            self._test = _compiled(text)
        except ParseBaseException as error:
            raise self._syntax_error(error.loc) from error
        except RecursionError as error:
            raise self._error("is too long; split it into several patterns") from error
        except _FAULTS as error:
            raise self._faulty_token(error) from error

    def first_match(self, nodes: Sequence[_Node]) -> int:
        """Return the place of the first of a tree's nodes that matches, or NO_MATCH."""
        test = self._test
        try:
            for place, node in enumerate(nodes):
                if test(node):
                    return place
        except (tgrep.TgrepException, TimeoutError) as error:
            raise self._error(f"cannot be used: {error}") from error
        except RecursionError as error:
            raise self._error("cannot be used: a tree is too deep to search") from error
        return NO_MATCH

    def check_against(self, trees: Forest, matches: int) -> None:
        """Refuse a pattern that finds nothing, and warn of a name that nothing bears.

        Args:
            trees: The trees that were searched.
            matches: The number of those that match.
        """
        causes = list(self._unknown_names(trees))
        if matches:
            for cause in causes:
                note(f"in the pattern '{self.text}', {cause}")
            return
        if not causes:
            causes.append("its labels and words occur, but never in that arrangement")
        if trees.labels == (ROOT,):  # plain text, whose words hang directly under the root
            causes.append("a text has only words, so give trees or CoNLL-U as a treebank")
        raise self._error(
            f"matches none of {len(trees):,} sentences: {'; '.join(causes)}. "
            "`synlm sample --as derivation` shows the trees that a pattern sees"
        )

    def _unknown_names(self, trees: Forest) -> Iterator[str]:
        """Yield a clause about each name of the pattern that fits no label and no word."""
        labels = [escaped(label) for label in trees.labels]
        words = [escaped(word) for word in trees.words]
        tokens = _tokens(self.text)
        for before, token in zip(["", *tokens], tokens, strict=False):
            # After = or @ comes a name that the pattern itself defines, for a node or a macro.
            if before in ("=", "@") or _NOT_A_NAME.fullmatch(token):
                continue
            fits = _compiled(token)  # a name alone is a pattern, and NLTK tests strings with it too
            if not any(map(fits, labels + words)):
                near = _nearest(token, labels) or _nearest(token, words)
                advice = f" (did you mean {listed(near, 'or')}?)" if near else ""
                yield f"no label or word fits {token}{advice}"

    def _syntax_error(self, place: int) -> InputError:
        """Explain why the pattern could be read only up to `place`."""
        text = self.text.expandtabs()  # as pyparsing counts
        if not text.strip():
            return self._error("is empty")
        bracket = _unpaired_bracket(text)
        if bracket is not None:
            return self._error_at(bracket, f"this {text[bracket]} has no partner")
        cause = f"TGrep2 cannot read on from '{text[place:].strip()}'"
        if text[place : place + 1] in (":", "^", "=", "'", "!"):
            cause += '; put a label like "acl:relcl" in quotes, and an expression like /^NP/ in '
            cause += "slashes"
        return self._error_at(place, cause)

    def _faulty_token(self, error: Exception) -> InputError:
        """Find the operator or name that NLTK refused, since its error does not give the place."""
        end = 0
        try:
            tokens = _tokens(self.text)
        except _FAULTS:
            tokens = []
        for token in tokens:
            place = self.text.find(token, end)
            end = place + len(token)
            if _OPERATOR.fullmatch(token):
                alone, cause = f"* {token} *", f"{token} is no operator of TGrep2"
            else:
                alone, cause = token, f"{token} is not closed, or is no regular expression"
            try:
                _compiled(alone)
            except ParseBaseException:
                continue  # a bracket or the like, which means nothing alone
            except _FAULTS:
                return self._error_at(place, cause)
        return self._error(f"cannot be read: {error}")

    def _error_at(self, place: int, cause: str) -> InputError:
        return self._error(f"has an error at character {place + 1}: {cause}")

    def _error(self, predicate: str) -> InputError:
        return InputError(f"the pattern '{self.text}' {predicate}")


def first_matches(patterns: Sequence[Pattern], trees: Forest) -> Ints:
    """Search trees, one at a time.

    Args:
        patterns: The patterns.
        trees: The trees. Brackets in their words are spelt -LRB- and -RRB-, as when printed.

    Returns:
        [patterns, trees] The first node of each tree that matches, counted from its root in
        preorder, or NO_MATCH.
    """
    # Word i has the symbol ~i, which counts from the end of this list.
    names = [escaped(name) for name in (*trees.labels, *reversed(trees.words))]
    found = np.full((len(patterns), len(trees)), NO_MATCH, np.int32)
    with progress("Matching", len(trees)) as advance:
        for row in range(len(trees)):
            span = slice(trees.offsets[row], trees.offsets[row + 1])
            labels = [names[symbol] for symbol in trees.symbols[span].tolist()]
            nodes = _linked_nodes(labels, trees.sizes[span].tolist())
            found[:, row] = [pattern.first_match(nodes) for pattern in patterns]
            advance()
    return found


def _linked_nodes(labels: list[str], sizes: list[int]) -> list[_Node]:
    """Return the nodes of one tree in preorder, each a child of its parent.

    `sizes` has the number of nodes in each node's subtree, the node itself included.
    """
    nodes = [_Node(label, []) for label in labels]
    for place, node in enumerate(nodes):
        child = place + 1
        while child < place + sizes[place]:
            node.append(nodes[child])
            child += sizes[child]
    return nodes


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide pyparsing's warnings about the older names by which NLTK calls it."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _compiled(text: str) -> _Test:
    with _quietly():
        return tgrep.tgrep_compile(text)


def _tokens(text: str) -> list[str]:
    with _quietly():
        return tgrep.tgrep_tokenize(text)


def _unpaired_bracket(text: str) -> int | None:
    """Return the place of a bracket that closes nothing or is never closed, if there is one."""
    opened: list[int] = []
    for found in _BRACKET.finditer(text):
        if found[0] in _CLOSERS:
            opened.append(found.start())
        elif found[0] in _CLOSERS.values():
            if not opened or _CLOSERS[text[opened[-1]]] != found[0]:
                return found.start()
            opened.pop()
    return opened[-1] if opened else None


def _nearest(token: str, names: list[str]) -> list[str]:
    """Return up to three names that begin like a token of a pattern, or are spelt much like it."""
    # Leave out quotes, slashes and the like, and the prefix i@, which makes a name ignore case.
    wanted = re.sub(r"^i@|[^\w:-]", "", token).casefold()
    by_folded = {name.casefold(): name for name in names}
    longer = sorted(name for name in by_folded if wanted and name.startswith(wanted))
    similar = difflib.get_close_matches(wanted, by_folded)
    return [by_folded[name] for name in dict.fromkeys([*longer, *similar])][:3]
