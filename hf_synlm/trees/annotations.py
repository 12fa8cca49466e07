"""What treebanks hold besides words: headers, markup, identifiers and traces."""

import re

# A labelled bracket inside another, which prose does not have.
NESTED = re.compile(r"\(\s*[^\s()]*\s*\([^\s()]+[\s(]")
COMMENT = re.compile(r"[#%]|;;|//|/\*|\*x\*|\*/|<")
_LEADING_TAGS = re.compile(r"\s*(<[^<>]*>\s*)+")
_OPENS_A_TREE = re.compile(r"\s*\((\s*[^\s()]*\s*(\(|$)|[A-Z][^\s()]*\s)")
_NAMED_TRACE = re.compile(
    r"\*(T|ICH|EXP|RNR|PPA|NOT|U|\?|OP|CL|PRO|pro|con|exp|arb)\*|\*(\w+\*)?[-=]\d+"
)
_METADATA = re.compile(r"CODE|METADATA|COMMENT|CODING(-.*)?")
_MAY_HOLD_ZERO = re.compile(r"C|W[A-Z]*P([-=].*)?")


def without_leading_tags(line: str) -> str:
    """A line such as `<S ID=7>(IP …`, from its tree on. Text between tags belongs to them, and goes too."""
    tags = _LEADING_TAGS.match(line)
    return line if not tags else line[tags.end() :] if opens_a_tree(line[tags.end() :]) else ""


def opens_a_tree(line: str) -> bool:
    return bool(_OPENS_A_TREE.match(line))


def could_be_header(line: str) -> bool:
    """Whether a line above the first tree is text, such as a copyright, and not a tree that lost its beginning."""
    if re.match(r"\s*\([cC]\)\s", line):
        return True
    is_fragment = (
        line.count("(") != line.count(")") or NESTED.search(line) or line.rstrip().endswith("))")
    )
    return not (
        line.lstrip().startswith("(") or (is_fragment and re.search(r"\([A-Z][^\s()]* ", line))
    )


def is_metadata(label: str) -> bool:
    return bool(_METADATA.fullmatch(label))


def is_annotation(leaf: str, label: str, depth: int, in_bare_bracket: bool) -> bool:
    """Whether a leaf is an identifier or a trace.

    `label` is the parent's, with its function tags, and `depth` the parent's, from 1 at the root.
    A toy grammar may have a symbol ID or the words 0 and *, so these go only where the Penn corpora put them.
    """
    if label == "ID":
        return depth == 1 or (depth == 2 and (in_bare_bracket or any(map(str.isdigit, leaf))))
    if leaf == "0":
        return in_bare_bracket and bool(_MAY_HOLD_ZERO.fullmatch(label))
    if leaf == "*":
        return label.startswith("NP") or bool(re.match(r"[A-Z]+-[A-Z0-9]", label))
    return bool(_NAMED_TRACE.fullmatch(leaf))
