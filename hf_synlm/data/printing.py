"""The lines that `synlm sample` prints: trees in some form, or perturbed text."""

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

Form = Literal["text", "tree", "td", "lc", "bu"]


def tree_lines(
    trees: Forest, form: Form, mem: int | None, *, has_tags: bool = True
) -> Iterator[str]:
    """Each tree's words, perhaps with memory tokens, or its brackets or parser actions without the tags."""
    for batch in trees.batches():
        if form == "text":
            yield from batch.texts() if mem is None else memory_texts(batch, mem)
        else:
            simplified = batch.simplified() if has_tags else batch
            yield from bracketed(simplified) if form == "tree" else action_texts(simplified, form)


def perturbed_text(
    paths: Sequence[str], perturbation: Perturbation, count: int | None, seed: int, tokens: Tokens
) -> Iterator[str]:
    """The perturbed lines of some files. They are streamed, so they may have any size; subwords take a first pass."""
    files, is_hop = CorpusFiles.at(paths), perturbation.name in HOPS
    verbs = 0

    def lines() -> Iterator[Line]:
        nonlocal verbs
        for file in files.paths:
            for _, line in read_text_lines(file, streamed=True, needs_verbs=is_hop):
                verbs += len(line.verbs)
                yield line

    if tokens == "subwords" and not all(Path(file).is_file() for file in files.paths):
        kept = list(lines())  # a pipe cannot be read twice
        yield from perturbed_lines(kept, perturbation, count, seed, tokens)
    else:
        spelling = subword_spelling(lines()) if tokens == "subwords" else list
        yield from _joined(perturbation.applied(lines(), seed, spelling), count)
    if is_hop and not verbs:
        note_at(files.name, None, f"no sentence that was printed has a verb to mark: {NO_VERBS}")


def perturbed_lines(
    lines: Sequence[Line], perturbation: Perturbation, count: int | None, seed: int, tokens: Tokens
) -> Iterator[str]:
    return _joined(
        perturbation.applied(
            lines, seed, subword_spelling(lines) if tokens == "subwords" else list
        ),
        count,
    )


def _joined(sentences: Iterable[list[str] | None], count: int | None) -> Iterator[str]:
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
        note(
            f"left out {dropped:,} sentences in which a marker cannot go four words, as every hop language does"
        )
