"""The command `synlm export`, which writes a dataset to a folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from hf_synlm.api import options
from hf_synlm.api.command import Argument, Option, Result, command
from hf_synlm.api.options import Files, file_names
from hf_synlm.io.errors import InputError


@command
def export(
    dataset: Annotated[str, Argument("The dataset.", "wordorder|memory|impossible")],
    out: options.OutFolder,
    *,
    format: Annotated[
        Literal["parquet", "text", "blimp"],
        Option("A Hub repository, plain split files, or minimal pairs as in BLiMP."),
    ] = "parquet",
    orders: Annotated[
        str | Sequence[str] | None,
        Option("Comma list.  [default: all]", "NAMES", "--orders --languages", shell=str),
    ] = None,
    actions: Annotated[str | None, Option("Add action sequences.", "td|lc|bu")] = None,
    mem: options.Memory = None,
    fold: Annotated[int | None, Option("Of wordorder or impossible.  [default: 0]")] = None,
    comp: options.Comp = None,
    grammar: options.GrammarName = None,
    sentences: Annotated[
        int | None, Option("[default: 20000 a fold; 30000 for memory; all of a file]")
    ] = None,
    seed: options.Seed = None,
    height: Annotated[int | None, Option("Of memory's trees.  [default: 6]")] = None,
    max_train_length: options.MaxTrainLength = None,
    withhold: Annotated[
        str | Sequence[str] | None,
        Option("Keep what this TGrep2 pattern finds out of training.", "PATTERN", shell=list[str]),
    ] = None,
    control: Annotated[
        bool | None,
        Option("With --withhold, leave out as much text at random instead.", names="--control"),
    ] = None,
    pairs: Annotated[
        int | None, Option("The most pairs in a file of --format blimp.  [default: 1000]", "N")
    ] = None,
    treebank: Annotated[
        Files | None, Option("CoNLL-U files or a UD folder to reorder.", "FILE...", shell=list[str])
    ] = None,
    relations: options.Relations = None,
    ordering: Annotated[
        Files | None,
        Option(
            "A treebank's ordering grammars, as in fitted,random-3,FILE.", "NAMES", shell=list[str]
        ),
    ] = None,
    text: options.Text = None,
    tokens: options.Tokens = None,
    plugins: options.Plugins = None,
    keep_splits: options.KeepSplits = None,
    licence: options.Licence = None,
) -> Result[Path]:
    """Write a dataset as a repository for the Hub, as plain text, or as minimal pairs.

    The keywords that are not listed here are the dataset's options, as in `load_dataset`.
    `synlm export --help` describes each.

    Args:
        dataset: `wordorder`, `memory` or `impossible`.
        out: The folder to write. An earlier export in it is replaced, and any other file is kept.
        format: `parquet` for the Hub, `text` for one sentence a line as fairseq and KenLM read it,
            or `blimp` for minimal pairs.
        orders: The word orders or impossible languages to write. By default, all.
        grammar: The grammar to sample. By default it is the dataset's built-in one.
        withhold: One or more TGrep2 patterns. The sentences that match are kept out of training,
            and those of the test part become the split `withheld`.
        treebank: A treebank to reorder, in place of a grammar.
        ordering: Ordering grammars for the treebank, in place of `orders`: `fitted`, `random-3`,
            a file and so on.
        text: The text of the dataset `impossible`.

    Returns:
        The folder `out`.

    >>> export("wordorder", "hub", orders=["LLLLLL", "RRRRRR"], actions="lc")
    """
    from hf_synlm.data.hub.export import export_dataset
    from hf_synlm.data.hub.rows import open_dataset
    from hf_synlm.io.progress import progress
    from hf_synlm.studies.settings import listed

    if format not in ("parquet", "text", "blimp"):
        raise InputError(f"the format is parquet, text or blimp, not {format!r}")
    if (text or plugins) and not dataset.lower().endswith("impossible"):
        raise InputError("--text and --plugins apply only to `export impossible`")
    options.load_plugins(plugins)
    rows = open_dataset(
        dataset,
        data_files=file_names(text) or None,
        treebank=file_names(treebank) or None,
        grammar=grammar,
        relations=relations,
        ordering=file_names(ordering) or None,
        actions=actions,
        mem=mem,
        fold=fold,
        comp=comp,
        sentences=sentences,
        seed=seed,
        height=height,
        max_train_length=max_train_length,
        withhold=withhold if isinstance(withhold, str | None) else list(withhold),
        control=control,
        tokens=tokens,
        keep_splits=keep_splits,
        licence=licence,
    )
    names = list(dict.fromkeys(map(rows.language, listed(orders or ())))) or rows.languages
    with progress("Orders", len(names)) as advance:
        for _ in export_dataset(rows, names, Path(out), format, pairs):
            advance()
    return Result(lambda: Path(out), lambda style: [])
