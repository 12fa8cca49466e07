"""The sentences of a text that is to be perturbed, from plain lines, CoNLL-U or bracketed trees.

A perturbation turns a text into an impossible language. Some of these, the hop languages, replace a
verb by its lemma and mark its number with a separate token, which may stand a few words later. So a
sentence is a `Line`, which holds its words and the verbs to be marked.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate, chain
from pathlib import Path
from typing import Literal

from hf_synlm.data.hops import Spelling, marked_verbs
from hf_synlm.data.perturbations import Line
from hf_synlm.data.sources.files import peeked_lines
from hf_synlm.data.subwords import UNKNOWN, WORD_END, subwords_for
from hf_synlm.io.errors import error_at
from hf_synlm.io.files import sentences_of
from hf_synlm.io.notes import kept_notes, note_at
from hf_synlm.io.prose import require_prose
from hf_synlm.trees.conllu import EMPTY, as_token, is_conllu, parse_conllu
from hf_synlm.trees.treebank import parse_trees, trees_if_any

Tokens = Literal["words", "subwords"]
NO_VERBS = (
    "the hop languages need CoNLL-U with lemmas and the features Person, Number, Tense and VerbForm"
)
CONTINUED = "@@"  # ends a subword that is not its word's last, as in subword-nmt
_OTHER_FORMATS = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx")


def read_text_lines(
    path: str | Path, *, streamed: bool = False, needs_verbs: bool = False
) -> Iterator[tuple[bool, Line]]:
    """Yield for each sentence of a file whether it starts a document, and the sentence.

    Only CoNLL-U says where documents start, and which words are verbs.

    Args:
        path: Plain lines, CoNLL-U or bracketed trees.
        streamed: Whether the caller keeps no sentences, so that the file may have any size.
        needs_verbs: Whether to refuse a file that cannot say which words are verbs.
    """
    if str(path).lower().removesuffix(".gz").endswith(_OTHER_FORMATS):
        cause = "this is a table or a file of records, not running text"
        raise error_at(path, None, f"{cause}; give one sentence a line, or CoNLL-U")
    first, lines = peeked_lines(path, streamed=streamed)  # `lines` includes `first`
    if is_conllu(path, first):
        for sentence in parse_conllu(lines, path):
            # A space inside a form becomes `_`, and so does an empty form.
            words = [as_token(form.strip()) or EMPTY for form in sentence.forms]
            yield sentence.starts_document, Line(words, marked_verbs(sentence))
    elif needs_verbs:
        raise error_at(path, None, NO_VERBS)
    elif _holds_trees(first, path):
        note_at(path, None, "read as bracketed trees, of which only the words are used")
        yield from ((False, Line(words)) for words in parse_trees(lines, path).word_lists())
    else:
        require_prose(path, "".join(first))
        yield from ((False, Line(words)) for words in sentences_of(lines, path))


def _holds_trees(first: list[str], path: object) -> bool:
    """Return whether a file is bracketed trees, judged by its first lines."""
    lines = [line.rstrip("\n") for line in first]
    depths = list(accumulate(line.count("(") - line.count(")") for line in lines))
    # The lines may end inside a tree. That tree is left out, or closed if it is the only one.
    balanced = max((row + 1 for row, depth in enumerate(depths) if depth == 0), default=0)
    unclosed = [line.lstrip() for line in lines[balanced:] if line.strip()]
    looks_like_open_tree = len(unclosed) > 1 and all(line[0] in "()" for line in unclosed)
    if "(" in "".join(lines[:balanced]):
        lines = lines[:balanced]
    elif looks_like_open_tree:
        lines.append(")" * depths[-1])
    with kept_notes(passed_on=False):  # this is only a trial, so its notes are dropped
        return trees_if_any(lines, path) is not None


def subword_spelling(lines: Iterable[Line]) -> Spelling:
    """Return a function that cuts words into the pieces of a BPE that is trained on these lines."""
    subwords = subwords_for("bpe", Counter(chain.from_iterable(line.words for line in lines)))

    @cache
    def pieces_of(word: str) -> list[str]:
        found = subwords.model.tokenize(word + WORD_END)
        # The BPE has not seen the lemmas that replace verbs, so it may lack one of their letters.
        if any(piece.id == UNKNOWN for piece in found):
            return [word]
        # The mark of the word's end may be a piece of its own, which is dropped.
        *inner, last = filter(None, (piece.value.removesuffix(WORD_END) for piece in found))
        return [*(piece + CONTINUED for piece in inner), last]

    def spell(words: Sequence[str]) -> list[str]:
        return [piece for word in words for piece in pieces_of(word)]

    return spell
