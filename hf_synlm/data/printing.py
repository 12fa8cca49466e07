"""The lines that `synlm sample` prints: trees in some form, or perturbed text.

A perturbation turns text into an impossible language, such as by shuffling each sentence. The three
hop languages put a marker of number at or after each marked verb. A `Line` holds a sentence's words
and those verbs.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Literal

from hf_synlm.data.perturbations import HOPS, Line, Perturbation
from hf_synlm.data.sources.files import CorpusFiles
from hf_synlm.data.sources.sentences import NO_VERBS, Tokens, read_text_lines, subword_spelling
from hf_synlm.io.notes import note, note_at
from hf_synlm.trees.actions import action_texts
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.memory import memory_texts
from hf_synlm.trees.treebank import bracketed

Form = Literal["text", "tree", "derivation", "td", "lc", "bu"]


def tree_lines(
    trees: Forest, form: Form, mem: int | None, *, has_tags: bool = True
) -> Iterator[str]:
    """Yield a line for each tree.

    Args:
        trees: The trees.
        form: `text` for the words, `derivation` for the tree as it is, `tree` for the tree as
            models see it, or `td`, `lc` or `bu` for the actions of a top-down, left-corner or
            bottom-up parser.
        mem: If given, a text gets a memory token after word `mem`, and then every `mem - 1` words.
            Such a token names the subtrees that are finished so far.
        has_tags: Whether the trees have part-of-speech tags, which models do not see.
    """
    for batch in trees.batches():
        if form == "text":
            yield from batch.texts() if mem is None else memory_texts(batch, mem)
        elif form == "derivation":
            yield from bracketed(batch)
        else:
            simplified = batch.simplified() if has_tags else batch
            yield from bracketed(simplified) if form == "tree" else action_texts(simplified, form)


def text_lines(files: CorpusFiles, perturbation: Perturbation) -> Iterator[Line]:
    """Stream the sentences of some `files`, not yet perturbed.

    If the `perturbation` is a hop language, the files must be CoNLL-U, which shows the verbs.
    """
    is_hop = perturbation.name in HOPS
    for file in files.paths:
        for _starts_document, line in read_text_lines(file, streamed=True, needs_verbs=is_hop):
            yield line


def perturbed_text(
    paths: Sequence[str], perturbation: Perturbation, count: int | None, seed: int, tokens: Tokens
) -> Iterator[str]:
    """Yield the perturbed lines of some files, which are streamed and so may have any size.

    Args:
        paths: The files.
        perturbation: The impossible language.
        count: The number of lines, or None for all.
        seed: The seed of a random perturbation.
        tokens: Whether it moves `words` or `subwords`. Subwords are learnt in a first pass over
            the files.
    """
    files = CorpusFiles.at(paths)
    verbs = 0

    def lines() -> Iterator[Line]:
        nonlocal verbs
        for line in text_lines(files, perturbation):
            verbs += len(line.verbs)
            yield line

    if tokens == "subwords" and not all(Path(file).is_file() for file in files.paths):
        kept = list(lines())  # a pipe cannot be read twice
        yield from perturbed_lines(kept, perturbation, count, seed, tokens)
    else:
        # A spelling is a function that cuts words into tokens. `list` leaves each word whole.
        spelling = subword_spelling(lines()) if tokens == "subwords" else list
        verbs = 0  # that first pass printed nothing
        yield from _joined(perturbation.applied(lines(), seed, spelling), count)
    if perturbation.name in HOPS and not verbs:
        # `NO_VERBS` says which annotations the hop languages need.
        note_at(files.name, None, f"no sentence that was printed has a verb to mark: {NO_VERBS}")


def perturbed_lines(
    lines: Sequence[Line], perturbation: Perturbation, count: int | None, seed: int, tokens: Tokens
) -> Iterator[str]:
    """Perturb `lines` that are in memory.

    `perturbation`, `count`, `seed` and `tokens` are as for `perturbed_text`.
    """
    spelling = subword_spelling(lines) if tokens == "subwords" else list
    return _joined(perturbation.applied(lines, seed, spelling), count)


def _joined(sentences: Iterable[list[str] | None], count: int | None) -> Iterator[str]:
    """Yield the first `count` sentences as strings. None is one that a hop language dropped."""
    dropped = 0

    def kept() -> Iterator[str]:
        nonlocal dropped
        for tokens in sentences:
            if tokens is None:
                dropped += 1
            else:
                yield " ".join(tokens)

    yield from islice(kept(), count)
    if dropped:
        noun = "sentence" if dropped == 1 else "sentences"
        note(
            f"left out {dropped:,} {noun} with fewer than four words after a marked verb; "
            "all three hop languages leave these out"
        )
