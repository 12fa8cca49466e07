"""From an RNNG's token ids back to a tree."""

from collections.abc import Iterable, Sequence

from hf_synlm.corpora.encoding import Encoding
from hf_synlm.corpora.subwords import WORD_END
from hf_synlm.trees.actions import REDUCE
from hf_synlm.trees.treebank import escaped


def bracket(encoding: Encoding, ids: Iterable[int], words: Sequence[str] | None = None) -> str:
    """A whole derivation as one line of brackets. `words` gives the spellings that unknown pieces would lose."""
    tokens, inner = encoding.tokens, set(encoding.subwords.inner_pieces())
    frames: list[list[str]] = [[]]
    spelt, finished = "", 0
    for index in ids:
        token = tokens[index]
        if index < len(encoding.subwords.pieces):
            spelt += token
            if index not in inner:
                frames[-1].append(escaped(words[finished] if words else spelt.removesuffix(WORD_END)))
                spelt, finished = "", finished + 1
        elif token == REDUCE:
            children = frames.pop()
            frames[-1].append(f"({' '.join(children)})")
        else:
            label = escaped(token.removeprefix("NT(").removesuffix(")"))
            frames.append([label, frames[-1].pop()] if encoding.strategy == "rnng-lc" else [label])
    return frames[0][0]
