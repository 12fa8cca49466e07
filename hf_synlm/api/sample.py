"""`synlm sample`"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Literal

from hf_synlm.api import options
from hf_synlm.api.command import Option, Result, command
from hf_synlm.api.options import File, Files, file_names
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note

if TYPE_CHECKING:
    from hf_synlm.trees.forest import Forest

_USUAL_COUNT = 10


@command
def sample(
    n: Annotated[
        int | None,
        Option("How many sentences.  [default: 10, or a whole file]", "N", "-n --sentences"),
    ] = None,
    *,
    order: Annotated[
        str | None, Option("[default: the rules as written, or attested]", "NAME")
    ] = None,
    comp: options.Comp = None,
    seed: Annotated[
        int | None, Option("The seed of the sample, and of a random perturbation.  [default: 1]")
    ] = None,
    form: Annotated[
        Literal["text", "tree", "td", "lc", "bu"], Option("What to print.", names="--as")
    ] = "text",
    mem: options.Memory = None,
    grammar: options.GrammarName = None,
    max_length: Annotated[
        int | None, Option("Sample only sentences of at most N words.", "N")
    ] = None,
    treebank: Annotated[
        Files | None,
        Option(
            "Print CoNLL-U files or a UD folder, or bracketed trees.", "FILE...", shell=list[str]
        ),
    ] = None,
    relations: options.Relations = None,
    ordering: Annotated[
        File | None,
        Option(
            "A treebank's ordering grammar.", "fitted|reversed|shortest|random-N|FILE", shell=str
        ),
    ] = None,
    tags: options.Tags = None,
    text: options.Text = None,
    perturb: Annotated[
        str | None, Option("An impossible language, such as shuffle or local-3.", "NAME")
    ] = None,
    tokens: options.Tokens = None,
    plugins: options.Plugins = None,
) -> Result[list[str]]:
    """Give sentences, trees, action sequences or memory sequences, of a grammar, a treebank or perturbed text.

    Args:
        n: The number of sentences. By default, 10 of a grammar, or all of a file.
        order: The word order, such as `LRRRRL`.
        form: `text`, `tree`, or the parser actions `td`, `lc` or `bu`. In the shell this is `--as`.
        grammar, treebank, text: The source. By default it is the grammar `wordorder`.
        ordering: An ordering grammar for the treebank: `fitted`, `reversed`, `shortest`, `random-N` or a file.
        perturb: An impossible language to turn the sentences into, such as `shuffle`.

    `synlm sample --help` describes the other keywords.

    Returns:
        One string for each sentence.

    >>> sample(n=3, order="LRRRRL", form="tree")
    """
    from hf_synlm.data import printing
    from hf_synlm.data.perturbations import HOPS, ORIGINAL, Line, perturbation_named
    from hf_synlm.data.sources.loading import open_source
    from hf_synlm.data.sources.sentences import NO_VERBS
    from hf_synlm.grammar.loading import split_order

    if form not in ("text", "tree", "td", "lc", "bu") or tokens not in (None, "words", "subwords"):
        raise InputError("form is text, tree, td, lc or bu, and tokens is words or subwords")
    if mem is not None and form != "text":
        raise InputError("memory tokens go among plain words: give --mem or --as, not both")
    if n is not None and n < 1:
        raise InputError(f"the number of sentences must be at least 1, not {n}")
    if treebank:
        _refuse("a treebank is not sampled", grammar=grammar, seed=seed, max_length=max_length)
        cause = "a treebank is reordered; to perturb its words, give it as --text"
        _refuse(cause, text=text, perturb=perturb, tokens=tokens, plugins=plugins)
        if ordering:
            _refuse("--ordering gives the order", order=order, comp=comp)
        trees, has_tags = _treebank_trees(
            treebank, n, order=order, comp=comp, relations=relations, ordering=ordering, tags=tags
        )
        return _result(printing.tree_lines(trees, form, mem, has_tags=has_tags))
    _refuse("it is for --treebank", relations=relations, ordering=ordering, tags=tags)
    chosen_seed = 1 if seed is None else seed
    if text:
        cause = "a text is neither sampled nor reordered"
        _refuse(cause, grammar=grammar, order=order, comp=comp, max_length=max_length)
    else:
        name, order_in_name = split_order(str(grammar)) if grammar else (None, None)
        if order and order_in_name:
            raise InputError(f"give the order after {name}: or in --order, not in both")
        source = open_source("trees", grammar=name, max_length=max_length)
        language = source.language(order or order_in_name or source.default_order, comp)
        trees = source.arranged(source.derivations(0, n or _USUAL_COUNT, chosen_seed), *language)
        if not perturb:
            _refuse("it is for --perturb", tokens=tokens, plugins=plugins)
            return _result(printing.tree_lines(trees, form, mem))
    if form != "text" or mem is not None:
        raise InputError("perturbed text has no trees, so --as and --mem do not apply")
    options.load_plugins(plugins)
    perturbation = perturbation_named(perturb or ORIGINAL)
    if not text:
        if perturbation.name in HOPS:
            raise InputError(NO_VERBS)
        lines = [Line(words) for words in trees.word_lists()]
        return _result(
            printing.perturbed_lines(lines, perturbation, n, chosen_seed, tokens or "words")
        )
    if seed is not None and not perturbation.is_random:
        note(f"{perturbation.name} draws nothing at random, so --seed changes nothing")
    return _result(
        printing.perturbed_text(file_names(text), perturbation, n, chosen_seed, tokens or "words")
    )


def _treebank_trees(
    paths: Files,
    count: int | None,
    *,
    order: str | None,
    comp: str | None,
    relations: File | None,
    ordering: File | None,
    tags: bool | None,
) -> tuple["Forest", bool]:
    """Dependency trees in an order, or bracketed trees as they are; and whether they have part-of-speech tags."""
    from hf_synlm.data.sources.loading import open_source
    from hf_synlm.data.sources.orderings import OrderingSource
    from hf_synlm.data.sources.treebank import BracketedSource
    from hf_synlm.trees.treebank import looks_tagged

    source = open_source(
        "trees", treebank=file_names(paths), relations=relations, ordering=ordering
    )
    trees = source.derivations(fold=0, sentences=0, seed=0)
    if isinstance(source, BracketedSource):
        _refuse(
            f"{source.name} is not CoNLL-U, and bracketed trees are printed as they are",
            order=order,
            comp=comp,
        )
        return trees.first(count), looks_tagged(trees) if tags is None else tags
    if isinstance(source, OrderingSource) and len(source.grammars) > 1:
        raise InputError("sample takes one ordering; export writes several")
    if tags is False:
        raise InputError("--no-tags is for bracketed trees; CoNLL-U always has a column of tags")
    name, variant = source.language(order or source.default_order, comp)
    if name in source.references and (comp or relations):
        note(
            f"{name} keeps every dependent on its side, so {'--comp' if comp else '--relations'} changes nothing"
        )
    return source.arranged(trees.first(count), name, variant), True


def _refuse(cause: str, **flags: object) -> None:
    if given := [name for name, value in flags.items() if value is not None]:
        raise InputError(f"--{given[0].replace('_', '-')} does not apply: {cause}")


def _result(lines: Iterable[str]) -> Result[list[str]]:
    """A list for Python. The shell prints the lines as they come, so a text may have any size."""
    return Result(lambda: list(lines), lambda style: lines)
