"""Recognise what bracketed treebanks hold besides words: headers, markup, identifiers and traces.

The reader in `treebank` leaves all of these out.
"""

import re

# A labelled bracket inside another, which prose does not have.
NESTED = re.compile(r"\(\s*[^\s()]*\s*\([^\s()]+[\s(]")
# The start of a comment or of markup. `*x*` frames a copyright notice.
COMMENT = re.compile(r"[#%]|;;|//|/\*|\*x\*|\*/|<")
_LEADING_TAGS = re.compile(r"\s*(<[^<>]*>\s*)+")
# An opening bracket, and then either an optional label before another bracket or the line's end, or
# a label with a capital, as in `(S `.
_OPENS_A_TREE = re.compile(r"\s*\((\s*[^\s()]*\s*(\(|$)|[A-Z][^\s()]*\s)")
# A trace such as *T* or *pro*, or one with an index, such as *-1 or *ICH*-2.
_NAMED_TRACE = re.compile(
    r"\*(T|ICH|EXP|RNR|PPA|NOT|U|\?|OP|CL|PRO|pro|con|exp|arb)\*|\*(\w+\*)?[-=]\d+"
)
# The labels under which the historical Penn corpora keep editors' notes and search codes.
_METADATA = re.compile(r"CODE|METADATA|COMMENT|CODING(-.*)?")
# The labels under which the historical Penn corpora write 0 for an empty word: C for a
# complementiser, and wh-phrases such as WNP.
_MAY_HOLD_ZERO = re.compile(r"C|W[A-Z]*P([-=].*)?")


def without_leading_tags(line: str) -> str:
    """Return a `line` without the markup at its start, such as the tag in `<S ID=7>(IP …`.

    If there is no tree after the tags, the rest belongs to them, and nothing is left.
    """
    tags = _LEADING_TAGS.match(line)
    if not tags:
        return line
    rest = line[tags.end() :]
    return rest if opens_a_tree(rest) or NESTED.search(rest) else ""


def opens_a_tree(line: str) -> bool:
    """Return whether a `line` begins as a bracketed tree does."""
    return bool(_OPENS_A_TREE.match(line))


def could_be_header(line: str) -> bool:
    """Return whether a `line` above the first tree is mere text, such as a copyright notice.

    It is not if it looks like a tree, or like a tree that has lost its beginning.
    """
    if re.match(r"\s*\([cC]\)\s", line):  # the copyright sign (c)
        return True
    if line.lstrip().startswith("("):
        return False
    is_unbalanced = line.count("(") != line.count(")")
    is_fragment = is_unbalanced or NESTED.search(line) or line.rstrip().endswith("))")
    has_label = re.search(r"\([A-Z][^\s()]* ", line)
    return not (is_fragment and has_label)


def is_metadata(label: str) -> bool:
    """Return whether a node with this `label` holds an editor's notes, and no words."""
    return bool(_METADATA.fullmatch(label))


def is_annotation(leaf: str, label: str, depth: int, in_bare_bracket: bool) -> bool:
    """Return whether a leaf is an identifier or a trace, and so no word.

    A toy grammar may really have a symbol ID, or the words 0 and *. So these count as annotations
    only in the places where the Penn corpora put them.

    Args:
        leaf: The leaf's text.
        label: Its parent's label, with any function tags.
        depth: Its parent's depth, which is 1 at the root.
        in_bare_bracket: Whether the tree's outermost bracket has no label.
    """
    if label == "ID":  # a sentence's identifier, as in `( (IP …) (ID CMKEMPE,3.1))`
        # It is a tree of its own or a child of the root. Under a labelled root it needs a digit.
        return depth == 1 or (depth == 2 and (in_bare_bracket or any(map(str.isdigit, leaf))))
    if leaf == "0":
        return in_bare_bracket and bool(_MAY_HOLD_ZERO.fullmatch(label))
    if leaf == "*":  # under a noun phrase, or under a label with a function tag, as in ADVP-TMP
        return label.startswith("NP") or bool(re.match(r"[A-Z]+-[A-Z0-9]", label))
    return bool(_NAMED_TRACE.fullmatch(leaf))
