"""Commands that print and write corpora."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from hf_synlm.cli import options
from hf_synlm.cli.options import option
from hf_synlm.inputs.errors import InputError
from hf_synlm.inputs.files import write_atomically
from hf_synlm.inputs.notes import note

Comp = Annotated[str | None, option("[default: it follows the VP switch]", "L|R")]
Relations = Annotated[Path | None, option("Your own table of a treebank's relations, layers and switches.", "FILE")]
Text = Annotated[list[str] | None, option("Text to perturb: one sentence a line, or CoNLL-U.", "FILE...")]
Tokens = Annotated[Literal["words", "subwords"] | None, option("What a perturbation moves.  [default: words]")]
Plugins = Annotated[list[str] | None, option("A Python file that registers perturbations. Repeatable.", "FILE")]
KeepSplits = Annotated[
    bool | None, option("Split as the files' names say: train, dev and test.", None, "--keep-splits")
]
Licence = Annotated[
    str | None, option("The corpus's licence.  [default: what its folder says]", "TEXT", "--licence", "--license")
]
MoreFiles = Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")]
_LINES_AT_ONCE = 10_000


def sample(
    count: Annotated[
        int | None, option("How many sentences.  [default: 10, or a whole file]", "N", "-n", "--sentences")
    ] = None,
    order: Annotated[str | None, option("[default: the rules as written, or attested]", "NAME")] = None,
    comp: Comp = None,
    seed: Annotated[int | None, option("The seed of the sample, and of a random perturbation.  [default: 1]")] = None,
    form: Annotated[Literal["text", "tree", "td", "lc", "bu"], option("What to print.", None, "--as")] = "text",
    mem: options.Memory = None,
    grammar: options.GrammarName = None,
    max_length: Annotated[int | None, option("Sample only sentences of at most N words.", "N")] = None,
    treebank: Annotated[
        list[str] | None, option("Print CoNLL-U files or a UD folder, or bracketed trees.", "FILE...")
    ] = None,
    relations: Relations = None,
    tags: options.Tags = None,
    text: Text = None,
    perturb: Annotated[str | None, option("An impossible language, such as shuffle or local-3.", "NAME")] = None,
    tokens: Tokens = None,
    plugins: Plugins = None,
    out: options.OutFile = None,
    more: MoreFiles = None,
) -> None:
    """Print sentences, trees, action sequences or memory sequences, one a line."""
    given = {name for name, value in locals().items() if value is not None}
    from hf_synlm.corpora import printing
    from hf_synlm.corpora.perturbations import HOPS, ORIGINAL, Line, perturbation_named
    from hf_synlm.corpora.texts import NO_VERBS

    def refuse(names: str, cause: str) -> None:
        if unused := [name for name in names.split() if name in given]:
            raise InputError(f"--{unused[0].replace('_', '-')} does not apply: {cause}")

    treebank, text = _with_more(treebank, text, more)
    if mem is not None and form != "text":
        raise InputError("memory tokens go among plain words: give --mem or --as, not both")
    if count is not None and count < 1:
        raise InputError(f"the number of sentences must be at least 1, not {count}")
    if treebank:
        refuse("grammar seed max_length", "a treebank is not sampled")
        refuse("text perturb tokens plugins", "a treebank is reordered; to perturb its words, give it as --text")
        return _print(printing.treebank_trees(treebank, count, order, comp, relations, tags).lines(form, mem), out)
    refuse("relations tags", "it is for --treebank")
    stream = 1 if seed is None else seed
    if text:
        refuse("grammar order comp max_length", "a text is neither sampled nor reordered")
    else:
        trees = printing.sampled_trees(grammar, count or 10, order, comp, stream, max_length)
        if not perturb:
            refuse("tokens plugins", "it is for --perturb")
            return _print(trees.lines(form, mem), out)
    if form != "text" or mem is not None:
        raise InputError("perturbed text has no trees, so --as and --mem do not apply")
    load_plugins(plugins)
    language = perturbation_named(perturb or ORIGINAL)
    if not text:
        if language.name in HOPS:
            raise InputError(NO_VERBS)
        lines = [Line(words) for words in trees.forest.word_lists()]
        return _print(printing.perturbed_lines(lines, language, count, stream, tokens or "words"), out)
    if seed is not None and not language.is_random:
        note(f"{language.name} draws nothing at random, so --seed changes nothing")
    return _print(printing.perturbed_text(text, language, count, stream, tokens or "words"), out)


def _with_more(
    treebank: list[str] | None, text: list[str] | None, more: list[str] | None
) -> tuple[list[str] | None, list[str] | None]:
    """A shell's `--treebank *.conllu` leaves all but the first file as arguments."""
    if more and not (treebank or text):
        raise InputError(f"unexpected argument {more[0]!r}; a file follows --grammar, --treebank or --text")
    return treebank and treebank + (more or []), text and text + (more or [])


def _print(lines: Iterable[str], out: Path | None) -> None:
    def chunks(rest: Iterator[str]) -> Iterator[bytes]:
        while some := list(islice(rest, _LINES_AT_ONCE)):
            yield "\n".join([*some, ""]).encode()

    if out is not None:
        write_atomically(out, chunks(iter(lines)))
        return
    for chunk in chunks(iter(lines)):
        typer.echo(chunk, nl=False)


def load_plugins(names: list[str] | None) -> None:
    if names:
        from hf_synlm.studies.rows.plugins import Plugin

        for name in names:
            Plugin.named(name).load()


def export(
    dataset: Annotated[str, typer.Argument(metavar="wordorder|memory|impossible")],
    out: options.OutFolder,
    kind: Annotated[
        Literal["parquet", "text", "blimp"],
        option("A Hub repository, plain split files, or minimal pairs as in BLiMP.", None, "--format"),
    ] = "parquet",
    orders: Annotated[str | None, option("Comma list.  [default: all]", "NAMES", "--orders", "--languages")] = None,
    actions: Annotated[str | None, option("Add action sequences.", "td|lc|bu")] = None,
    mem: options.Memory = None,
    fold: Annotated[int | None, option("Of wordorder or impossible.  [default: 0]")] = None,
    comp: Comp = None,
    grammar: options.GrammarName = None,
    sentences: Annotated[int | None, option("[default: 20000 a fold; 30000 for memory; all of a file]")] = None,
    seed: options.Seed = None,
    height: Annotated[int | None, option("Of memory's trees.  [default: 6]")] = None,
    max_train_length: options.MaxTrainLength = None,
    pairs: Annotated[int | None, option("The most pairs in a file of --format blimp.  [default: 1000]", "N")] = None,
    treebank: Annotated[list[str] | None, option("CoNLL-U files or a UD folder to reorder.", "FILE...")] = None,
    relations: Relations = None,
    text: Text = None,
    tokens: Tokens = None,
    plugins: Plugins = None,
    keep_splits: KeepSplits = None,
    licence: Licence = None,
    more: MoreFiles = None,
) -> None:
    """Write a dataset as a repository ready for the Hub, as text for fairseq and KenLM, or as minimal pairs."""
    treebank, text = _with_more(treebank, text, more)
    own = ("dataset", "out", "kind", "orders", "pairs", "plugins", "text", "more", "own")
    settings: dict[str, Any] = {name: value for name, value in locals().items() if name not in own}
    from hf_synlm.corpora.export import export_dataset
    from hf_synlm.corpora.rows import DatasetRows
    from hf_synlm.runs.executors import progress_bar

    if (text or plugins) and not dataset.lower().endswith("impossible"):
        raise InputError("--text and --plugins apply only to `export impossible`")
    load_plugins(plugins)
    rows = DatasetRows(dataset, data_files=text, **settings)
    typed = [name for name in (orders or "").split(",") if name.strip()]
    names = list(dict.fromkeys(map(rows.order, typed))) or rows.content.names
    with progress_bar() as progress:
        bar = progress.add_task("Orders", total=len(names), visible=False)
        for _ in export_dataset(rows, names, out, kind, pairs):
            progress.update(bar, advance=1, visible=True)


COMMANDS = (sample, export)
