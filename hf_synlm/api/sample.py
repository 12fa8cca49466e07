"""The command `synlm sample`, which prints sentences or trees."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Literal, get_args

from hf_synlm.api import options
from hf_synlm.api.command import Option, Result, command
from hf_synlm.api.options import File, Files, file_names
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note

if TYPE_CHECKING:
    from hf_synlm.data.sources.base import TreeSource

_USUAL_COUNT = 10
_Form = Literal["text", "tree", "derivation", "td", "lc", "bu"]


@command
def sample(
    n: Annotated[
        int | None,
        Option("How many sentences.  [default: 10, or a whole file]", "N", "-n --sentences"),
    ] = None,
    *,
    order: Annotated[
        str | None, Option("The word order.  [default: the rules as written, or attested]", "NAME")
    ] = None,
    comp: options.Comp = None,
    seed: Annotated[
        int | None, Option("The seed of the sample, and of a random perturbation.  [default: 1]")
    ] = None,
    form: Annotated[
        _Form,
        Option(
            "What to print: the text, its simplified tree, its derivation, or a parser's "
            "actions. A derivation keeps all labels and the written order, and is what "
            "--matching searches.",
            names="--as",
        ),
    ] = "text",
    matching: Annotated[
        str | Sequence[str] | None,
        Option(
            "Print only the sentences that match this TGrep2 pattern. Repeat the flag for several.",
            "PATTERN",
            shell=list[str],
        ),
    ] = None,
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
            "Reorder the treebank by this ordering grammar.",
            "fitted|reversed|shortest|random-N|FILE",
            shell=str,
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
    """Give the sentences, trees or parser actions of a grammar, a treebank or a perturbed text.

    `synlm sample --help` describes the keywords that are not listed here.

    Args:
        n: The number of sentences. By default, 10 of a grammar, or all of a file.
        order: The word order, such as `LRRRRL`.
        form: `text`, `tree`, `derivation`, or the parser actions `td`, `lc` or `bu`. A derivation
            keeps all labels and the written order. In the shell this is `--as`.
        matching: One or more TGrep2 patterns. Only sentences that match one of them are given.
        grammar: The grammar to sample. By default it is `wordorder`.
        treebank: A treebank to print, in place of a grammar's sample.
        ordering: An ordering grammar for the treebank: `fitted`, `reversed`, `shortest`,
            `random-N` or a file.
        text: A text to print, in place of a grammar's sample.
        perturb: An impossible language to turn the sentences into, such as `shuffle`.

    Returns:
        One string for each sentence.

    >>> sample(n=3, order="LRRRRL", form="tree")
    >>> sample(n=3, grammar="roles", matching="/^NP_Subj/ << PP", form="derivation")
    """
    from hf_synlm.data import printing
    from hf_synlm.data.perturbations import HOPS, ORIGINAL, Line, perturbation_named
    from hf_synlm.data.selection import Selection
    from hf_synlm.data.sources.files import CorpusFiles
    from hf_synlm.data.sources.loading import open_source
    from hf_synlm.data.sources.sentences import NO_VERBS
    from hf_synlm.grammar.loading import split_order
    from hf_synlm.trees.forest import Forest

    if form not in get_args(_Form) or tokens not in (None, "words", "subwords"):
        cause = "form is text, tree, derivation, td, lc or bu"
        raise InputError(f"{cause}, and tokens is words or subwords")
    if mem is not None and form != "text":
        raise InputError("memory tokens go among plain words: give --mem or --as, not both")
    if n is not None and n < 1:
        raise InputError(f"the number of sentences must be at least 1, not {n}")
    selection = Selection(matching)
    is_derivation = form == "derivation"
    if is_derivation and (order or comp or ordering):
        cause = "a pattern sees the written order, and --as derivation prints that"
        note(f"the order changes nothing here: {cause}")

    def result(lines: Iterable[str]) -> Result[list[str]]:
        """Give Python a list. The shell prints lines as they come, so a text may have any size."""
        return Result(lambda: list(lines), lambda style: selection.announced(lines))

    if treebank:
        _refuse("a treebank is not sampled", grammar=grammar, seed=seed, max_length=max_length)
        cause = "a treebank is reordered; to perturb its words, give it as --text"
        _refuse(cause, text=text, perturb=perturb, tokens=tokens, plugins=plugins)
        if ordering:
            _refuse("--ordering gives the order", order=order, comp=comp)
        paths = file_names(treebank)
        source = open_source("trees", treebank=paths, relations=relations, ordering=ordering)
        language = _language_of_treebank(source, order, comp, relations, tags)
        trees = selection.of_treebank(source, n, as_seen=is_derivation)
        if is_derivation:
            return result(printing.tree_lines(trees, form, mem))
        trees = source.arranged(trees, *language)
        return result(printing.tree_lines(trees, form, mem, has_tags=_has_tags(source, tags)))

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
        trees = selection.of_grammar(source, n or _USUAL_COUNT, chosen_seed)
        if not is_derivation:
            trees = source.arranged(trees, *language)
        if not perturb:
            _refuse("it is for --perturb", tokens=tokens, plugins=plugins)
            return result(printing.tree_lines(trees, form, mem))

    # What remains is a text, or a grammar's sample that is to be perturbed. A text's derivation
    # is one flat phrase, which shows what --matching searches.
    forms = ("text",) if perturb else ("text", "derivation")
    if mem is not None or form not in forms:
        raise InputError("perturbed text has no trees, so --as and --mem do not apply")
    options.load_plugins(plugins)
    perturbation = perturbation_named(perturb or ORIGINAL)
    moved = tokens or "words"
    if text and seed is not None and not perturbation.is_random:
        note(f"{perturbation.name} draws nothing at random, so --seed changes nothing")
    if not text:
        if perturbation.name in HOPS:
            raise InputError(NO_VERBS)
        lines = [Line(words) for words in trees.word_lists()]
    elif matching is not None or is_derivation:
        lines = list(printing.text_lines(CorpusFiles.at(file_names(text)), perturbation))
        flat = Forest.flat(line.words for line in lines)
        rows = selection.rows(flat)
        if is_derivation:
            return result(printing.tree_lines(flat.take(rows[:n]), form, mem))
        lines = [lines[row] for row in rows]
    else:
        paths = file_names(text)
        return result(printing.perturbed_text(paths, perturbation, n, chosen_seed, moved))
    return result(printing.perturbed_lines(lines, perturbation, n, chosen_seed, moved))


def _language_of_treebank(
    source: "TreeSource",
    order: str | None,
    comp: str | None,
    relations: File | None,
    tags: bool | None,
) -> tuple[str, str]:
    """Return the order and the variant to print, and refuse the flags that do not apply."""
    from hf_synlm.data.sources.orderings import OrderingSource
    from hf_synlm.data.sources.treebank import BracketedSource

    if isinstance(source, BracketedSource):
        cause = f"{source.name} is not CoNLL-U, and bracketed trees are printed as they are"
        _refuse(cause, order=order, comp=comp)
    elif isinstance(source, OrderingSource) and len(source.grammars) > 1:
        raise InputError("sample takes one ordering; export writes several")
    elif tags is False:
        raise InputError("--no-tags is for bracketed trees; CoNLL-U always has a column of tags")
    name, variant = source.language(order or source.default_order, comp)
    if name in source.references and (comp or relations):
        flag = "--comp" if comp else "--relations"
        note(f"{name} keeps every dependent on its side, so {flag} changes nothing")
    return name, variant


def _has_tags(source: "TreeSource", said: bool | None) -> bool:
    """Return whether a treebank has part-of-speech tags. `said` is what the user said of that."""
    from hf_synlm.data.sources.treebank import BracketedSource

    if said is not None:
        return said
    return source.has_tags if isinstance(source, BracketedSource) else True


def _refuse(cause: str, **flags: object) -> None:
    """Refuse the first of these flags that was given."""
    for name, value in flags.items():
        if value is not None:
            raise InputError(f"--{name.replace('_', '-')} does not apply: {cause}")
