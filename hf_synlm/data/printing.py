"""The lines that `synlm sample` prints, from a grammar, a treebank or a text."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Literal, NamedTuple

from hf_synlm.data.perturbations import HOPS, Line, Perturbation
from hf_synlm.data.sources.files import Collection
from hf_synlm.data.sources.text import NO_VERBS, Tokens, looked_into, read_text_lines, subword_spelling
from hf_synlm.data.sources.treebank import whole_treebank
from hf_synlm.grammar.loading import load_grammar, split_order
from hf_synlm.io.errors import InputError, error_at
from hf_synlm.io.lines import read_lines
from hf_synlm.io.notes import note, note_at
from hf_synlm.trees.actions import action_texts
from hf_synlm.trees.conllu import is_conllu
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.memory import memory_texts
from hf_synlm.trees.relations import ATTESTED_ORDER
from hf_synlm.trees.sampling import sample_trees
from hf_synlm.trees.treebank import bracketed, looks_tagged, parse_trees

Form = Literal["text", "tree", "td", "lc", "bu"]


class Trees(NamedTuple):
    forest: Forest
    has_tags: bool = True

    def lines(self, form: Form, mem: int | None) -> Iterator[str]:
        for trees in self.forest.batches():
            if form == "text":
                yield from trees.texts() if mem is None else memory_texts(trees, mem)
            else:
                simplified = trees.simplified() if self.has_tags else trees
                yield from bracketed(simplified) if form == "tree" else action_texts(simplified, form)


def sampled_trees(
    grammar: str | None, count: int, order: str | None, comp: str | None, seed: int, max_length: int | None
) -> Trees:
    name, named_order = split_order(grammar) if grammar else (None, None)
    if order and named_order:
        raise InputError(f"give the order after {name}: or in --order, not in both")
    source = load_grammar(name)
    setting = source.orders.setting(order or named_order or source.orders.names[0], comp)
    return Trees(sample_trees(source, count, seed, max_length=max_length).reordered(source.switches, setting))


def treebank_trees(
    paths: Sequence[str],
    count: int | None,
    order: str | None,
    comp: str | None,
    relations: Path | None,
    tags: bool | None,
) -> Trees:
    """Dependency trees in an order, or one file's bracketed trees as they are."""
    collection = Collection.at(paths)
    path, *others = collection.files
    first, lines = looked_into(path)
    if not is_conllu(path, first):
        if others or order or comp or relations:
            cause = "is not CoNLL-U, so --order, --comp, --relations and further files do not apply"
            raise error_at(path, None, f"{cause}: bracketed trees are printed as they are")
        trees = parse_trees(lines, path)
        return Trees(trees.first(count), looks_tagged(trees) if tags is None else tags)
    if tags is False:
        raise error_at(path, None, "--no-tags is for bracketed trees; CoNLL-U always has a column of tags")
    source = whole_treebank(collection, relations, chain([lines], map(read_lines, others)))
    language = source.language(order or ATTESTED_ORDER, comp)
    if language[0] == ATTESTED_ORDER and (comp or relations):
        note(
            f"{language[0]} keeps every dependent on its side, so {'--comp' if comp else '--relations'} changes nothing"
        )
    return Trees(source.arranged(source.trees.first(count), *language))


def perturbed_text(
    paths: Sequence[str], perturbation: Perturbation, count: int | None, seed: int, tokens: Tokens
) -> Iterator[str]:
    """Streams its files, so they may have any size. Subwords are learnt in a first pass over all of them."""
    collection, is_hop = Collection.at(paths), perturbation.name in HOPS
    verbs = 0

    def lines() -> Iterator[Line]:
        nonlocal verbs
        for file in collection.files:
            for _, line in read_text_lines(file, streamed=True, needs_verbs=is_hop):
                verbs += len(line.verbs)
                yield line

    if tokens == "subwords" and not all(Path(file).is_file() for file in collection.files):
        kept = list(lines())  # a pipe cannot be read twice
        yield from perturbed_lines(kept, perturbation, count, seed, tokens)
    else:
        spelling = subword_spelling(lines()) if tokens == "subwords" else list
        yield from _joined(perturbation.applied(lines(), seed, spelling), count)
    if is_hop and not verbs:
        note_at(collection.name, None, f"no sentence that was printed has a verb to mark: {NO_VERBS}")


def perturbed_lines(
    lines: Sequence[Line], perturbation: Perturbation, count: int | None, seed: int, tokens: Tokens
) -> Iterator[str]:
    return _joined(perturbation.applied(lines, seed, subword_spelling(lines) if tokens == "subwords" else list), count)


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
        note(f"left out {dropped:,} sentences in which a marker cannot go four words, as every hop language does")
