"""The command `synlm sample`, which prints sentences or trees.

The written order is the one that a grammar's rules or a treebank's files have, before any
reordering. A derivation is a tree in that order, with all its labels.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal, get_args

from hf_synlm.api import options
from hf_synlm.api.command import Option, Result, command
from hf_synlm.api.options import File, Files, file_names
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note

if TYPE_CHECKING:
    from hf_synlm.data.perturbations import Line, Perturbation
    from hf_synlm.data.selection import Selection
    from hf_synlm.data.sources.base import TreeSource
    from hf_synlm.trees.forest import Forest

_USUAL_COUNT = 10
# The last three are the actions of a top-down, a left-corner and a bottom-up parser.
_Form = Literal["text", "tree", "derivation", "td", "lc", "bu"]


@dataclass(frozen=True, kw_only=True)
class _Request:
    """The arguments of `sample` that its steps share. A flag that was not given is None."""

    count: int | None
    order: str | None
    comp: options.Comp
    seed: int | None
    form: _Form
    has_patterns: bool
    mem: options.Memory
    grammar: options.GrammarName
    max_length: int | None
    relations: options.Relations
    ordering: File | None
    tags: options.Tags
    text: options.Text
    perturb: str | None
    tokens: options.Tokens
    plugins: options.Plugins

    @property
    def is_derivation(self) -> bool:
        return self.form == "derivation"

    @property
    def chosen_seed(self) -> int:
        return 1 if self.seed is None else self.seed

    def refuse(self, cause: str, *flags: str) -> None:
        """Refuse the first of these `flags` that was given."""
        for name in flags:
            if getattr(self, name) is not None:
                raise InputError(f"--{name.replace('_', '-')} does not apply: {cause}")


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
    from hf_synlm.data.selection import Selection

    request = _Request(
        count=n,
        order=order,
        comp=comp,
        seed=seed,
        form=form,
        has_patterns=matching is not None,
        mem=mem,
        grammar=grammar,
        max_length=max_length,
        relations=relations,
        ordering=ordering,
        tags=tags,
        text=text,
        perturb=perturb,
        tokens=tokens,
        plugins=plugins,
    )
    _require_valid(request)
    options.require_files(treebank=treebank, text=text, ordering=ordering)
    selection = Selection(matching)
    if request.is_derivation and (order or comp or ordering):
        cause = "a pattern sees the written order, and --as derivation prints that"
        note(f"the order changes nothing here: {cause}")
    if treebank:
        lines = _treebank_lines(treebank, request, selection)
    else:
        request.refuse("it is for --treebank", "relations", "ordering", "tags")
        lines = _text_lines(request, selection) if text else _grammar_lines(request, selection)
    # Python gets a list. The shell prints lines as they come, so a text may have any size.
    # `announced` first tells the shell's user how many sentences match the patterns.
    return Result(lambda: list(lines), lambda style: selection.announced(lines))


def _require_valid(request: _Request) -> None:
    """Refuse what is wrong whatever the sentences come from."""
    if request.form not in get_args(_Form) or request.tokens not in (None, "words", "subwords"):
        cause = "form is text, tree, derivation, td, lc or bu"
        raise InputError(f"{cause}, and tokens is words or subwords")
    if request.mem is not None and request.form != "text":
        raise InputError("memory tokens go among plain words: give --mem or --as, not both")
    if request.count is not None and request.count < 1:
        raise InputError(f"the number of sentences must be at least 1, not {request.count}")


def _treebank_lines(treebank: Files, request: _Request, selection: "Selection") -> Iterable[str]:
    """Return the lines of a treebank's selected trees, in the order that was asked for."""
    from hf_synlm.data.printing import tree_lines
    from hf_synlm.data.sources.loading import open_source

    request.refuse("a treebank is not sampled", "grammar", "seed", "max_length")
    cause = "a treebank is reordered; to perturb its words, give it as --text"
    request.refuse(cause, "text", "perturb", "tokens", "plugins")
    if request.ordering:
        request.refuse("--ordering gives the order", "order", "comp")
    paths = file_names(treebank)
    source = open_source(
        "trees", treebank=paths, relations=request.relations, ordering=request.ordering
    )
    language = _language_of_treebank(source, request)
    # `as_seen` gives the trees in the form that a pattern searches.
    trees = selection.of_treebank(source, request.count, as_seen=request.is_derivation)
    if request.is_derivation:
        return tree_lines(trees, request.form, request.mem)
    trees = source.arranged(trees, *language)
    return tree_lines(trees, request.form, request.mem, has_tags=_has_tags(source, request.tags))


def _grammar_lines(request: _Request, selection: "Selection") -> Iterable[str]:
    """Return the lines of a grammar's sample, which may be perturbed."""
    from hf_synlm.data.perturbations import HOPS, Line
    from hf_synlm.data.printing import tree_lines
    from hf_synlm.data.sources.sentences import NO_VERBS

    trees = _sampled_trees(request, selection)
    if not request.perturb:
        request.refuse("it is for --perturb", "tokens", "plugins")
        return tree_lines(trees, request.form, request.mem)
    perturbation = _perturbation(request)
    if perturbation.name in HOPS:  # these languages need to know which words are verbs
        raise InputError(NO_VERBS)
    return _perturbed([Line(words) for words in trees.word_lists()], perturbation, request)


def _sampled_trees(request: _Request, selection: "Selection") -> "Forest":
    """Sample the selected trees of a grammar. Only derivations stay in the written order."""
    from hf_synlm.data.sources.loading import open_source
    from hf_synlm.grammar.loading import split_order

    name, order_in_name = split_order(str(request.grammar)) if request.grammar else (None, None)
    if request.order and order_in_name:
        raise InputError(f"give the order after {name}: or in --order, not in both")
    source = open_source("trees", grammar=name, max_length=request.max_length)
    language = source.language(request.order or order_in_name or source.default_order, request.comp)
    trees = selection.of_grammar(source, request.count or _USUAL_COUNT, request.chosen_seed)
    return trees if request.is_derivation else source.arranged(trees, *language)


def _text_lines(request: _Request, selection: "Selection") -> Iterable[str]:
    """Return the selected lines of a text. It is held in memory only if its trees are needed."""
    from hf_synlm.data import printing
    from hf_synlm.data.sources.files import CorpusFiles
    from hf_synlm.trees.forest import Forest

    cause = "a text is neither sampled nor reordered"
    request.refuse(cause, "grammar", "order", "comp", "max_length")
    perturbation = _perturbation(request)
    if request.seed is not None and not perturbation.is_random:
        note(f"{perturbation.name} draws nothing at random, so --seed changes nothing")
    paths = file_names(request.text)
    if not (request.has_patterns or request.is_derivation):
        tokens = request.tokens or "words"
        seed = request.chosen_seed
        return printing.perturbed_text(paths, perturbation, request.count, seed, tokens)

    sentences = list(printing.text_lines(CorpusFiles.at(paths), perturbation))
    # A text's derivation is one flat phrase, which shows what --matching searches.
    flat = Forest.flat(sentence.words for sentence in sentences)
    rows = selection.rows(flat)
    if request.is_derivation:
        return printing.tree_lines(flat.take(rows[: request.count]), request.form, request.mem)
    return _perturbed([sentences[row] for row in rows], perturbation, request)


def _perturbation(request: _Request) -> "Perturbation":
    """Return the language to turn the sentences into, and refuse the flags that need trees."""
    from hf_synlm.data.perturbations import ORIGINAL, perturbation_named

    forms = ("text",) if request.perturb else ("text", "derivation")
    if request.mem is not None or request.form not in forms:
        raise InputError("perturbed text has no trees, so --as and --mem do not apply")
    options.load_plugins(request.plugins)
    return perturbation_named(request.perturb or ORIGINAL)


def _perturbed(
    sentences: "list[Line]", perturbation: "Perturbation", request: _Request
) -> Iterable[str]:
    """Perturb the sentences, and return as many lines as were asked for."""
    from hf_synlm.data.printing import perturbed_lines

    tokens = request.tokens or "words"
    return perturbed_lines(sentences, perturbation, request.count, request.chosen_seed, tokens)


def _language_of_treebank(source: "TreeSource", request: _Request) -> tuple[str, str]:
    """Return the order and the variant to print, and refuse the flags that do not apply."""
    from hf_synlm.data.sources.orderings import OrderingSource
    from hf_synlm.data.sources.treebank import BracketedSource

    if isinstance(source, BracketedSource):
        cause = f"{source.name} is not CoNLL-U, and bracketed trees are printed as they are"
        request.refuse(cause, "order", "comp")
    elif isinstance(source, OrderingSource) and len(source.grammars) > 1:
        raise InputError("sample takes one ordering; export writes several")
    elif request.tags is False:
        raise InputError("--no-tags is for bracketed trees; CoNLL-U always has a column of tags")
    name, variant = source.language(request.order or source.default_order, request.comp)
    # A reference is an order that no switches give, such as the treebank's own.
    if name in source.references and (request.comp or request.relations):
        flag = "--comp" if request.comp else "--relations"
        note(f"{name} keeps every dependent on its side, so {flag} changes nothing")
    return name, variant


def _has_tags(source: "TreeSource", said: bool | None) -> bool:
    """Return whether a treebank has part-of-speech tags. `said` is what the user said of that."""
    from hf_synlm.data.sources.treebank import BracketedSource

    if said is not None:
        return said
    return source.has_tags if isinstance(source, BracketedSource) else True
