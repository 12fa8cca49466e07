"""`synlm sample`"""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from hf_synlm.api import options
from hf_synlm.api.command import Option, Result, command
from hf_synlm.api.options import Files, file_names
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note

_USUAL_COUNT = 10


@command
def sample(
    n: Annotated[
        int | None, Option("How many sentences.  [default: 10, or a whole file]", "N", "-n --sentences")
    ] = None,
    *,
    order: Annotated[str | None, Option("[default: the rules as written, or attested]", "NAME")] = None,
    comp: options.Comp = None,
    seed: Annotated[int | None, Option("The seed of the sample, and of a random perturbation.  [default: 1]")] = None,
    form: Annotated[Literal["text", "tree", "td", "lc", "bu"], Option("What to print.", names="--as")] = "text",
    mem: options.Memory = None,
    grammar: options.GrammarName = None,
    max_length: Annotated[int | None, Option("Sample only sentences of at most N words.", "N")] = None,
    treebank: Annotated[
        Files | None, Option("Print CoNLL-U files or a UD folder, or bracketed trees.", "FILE...", shell=list[str])
    ] = None,
    relations: options.Relations = None,
    tags: options.Tags = None,
    text: options.Text = None,
    perturb: Annotated[str | None, Option("An impossible language, such as shuffle or local-3.", "NAME")] = None,
    tokens: options.Tokens = None,
    plugins: options.Plugins = None,
) -> Result[list[str]]:
    """Give sentences, trees, action sequences or memory sequences, of a grammar, a treebank or perturbed text.

    `form` is the flag `--as`. Returns one string for each sentence.

    >>> sample(n=3, order="LRRRRL", form="tree")
    """
    from hf_synlm.data import printing
    from hf_synlm.data.perturbations import HOPS, ORIGINAL, Line, perturbation_named
    from hf_synlm.data.sources.text import NO_VERBS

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
        table = Path(relations) if relations else None
        return _result(printing.treebank_trees(file_names(treebank), n, order, comp, table, tags).lines(form, mem))
    _refuse("it is for --treebank", relations=relations, tags=tags)
    stream = 1 if seed is None else seed
    if text:
        cause = "a text is neither sampled nor reordered"
        _refuse(cause, grammar=grammar, order=order, comp=comp, max_length=max_length)
    else:
        name = None if grammar is None else str(grammar)
        trees = printing.sampled_trees(name, n or _USUAL_COUNT, order, comp, stream, max_length)
        if not perturb:
            _refuse("it is for --perturb", tokens=tokens, plugins=plugins)
            return _result(trees.lines(form, mem))
    if form != "text" or mem is not None:
        raise InputError("perturbed text has no trees, so --as and --mem do not apply")
    load_plugins(plugins)
    language = perturbation_named(perturb or ORIGINAL)
    if not text:
        if language.name in HOPS:
            raise InputError(NO_VERBS)
        lines = [Line(words) for words in trees.forest.word_lists()]
        return _result(printing.perturbed_lines(lines, language, n, stream, tokens or "words"))
    if seed is not None and not language.is_random:
        note(f"{language.name} draws nothing at random, so --seed changes nothing")
    return _result(printing.perturbed_text(file_names(text), language, n, stream, tokens or "words"))


def _refuse(cause: str, **flags: object) -> None:
    if given := [name for name, value in flags.items() if value is not None]:
        raise InputError(f"--{given[0].replace('_', '-')} does not apply: {cause}")


def _result(lines: Iterable[str]) -> Result[list[str]]:
    """The shell prints a text of any size as it is read."""
    return Result(lambda: list(lines), lambda style: lines)


def load_plugins(files: Files | None) -> None:
    if files:
        from hf_synlm.studies.comparison.plugins import Plugin

        for name in file_names(files):
            Plugin.named(name).load()
