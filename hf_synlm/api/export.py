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
        Option(
            "What to write: a repository for the Hub (parquet), a text file for each split "
            "(text), or minimal pairs (blimp)."
        ),
    ] = "parquet",
    orders: Annotated[
        str | Sequence[str] | None,
        Option(
            "The word orders or impossible languages to write, with commas between them.  "
            "[default: all]",
            "NAMES",
            "--orders --languages",
            shell=str,
        ),
    ] = None,
    actions: Annotated[
        str | None,
        Option(
            "Also write each tree as the actions of a top-down (td), left-corner (lc) or "
            "bottom-up (bu) parser.",
            "td|lc|bu",
        ),
    ] = None,
    mem: options.Memory = None,
    fold: Annotated[
        int | None, Option("The fold to write, for wordorder and impossible.  [default: 0]")
    ] = None,
    comp: options.Comp = None,
    grammar: options.GrammarName = None,
    sentences: Annotated[
        int | None,
        Option("The number of sentences.  [default: 20000, or 30000 for memory, or all of a file]"),
    ] = None,
    seed: options.Seed = None,
    height: Annotated[
        int | None, Option("The height of the trees, for the dataset memory.  [default: 6]")
    ] = None,
    max_train_length: options.MaxTrainLength = None,
    withhold: Annotated[
        str | Sequence[str] | None,
        Option(
            "Keep the sentences that match this TGrep2 pattern out of the training set.",
            "PATTERN",
            shell=list[str],
        ),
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
            "Reorder the treebank by each of these ordering grammars, as in fitted,random-3,FILE.",
            "NAMES",
            shell=list[str],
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
        text: The text files from which the dataset `impossible` makes its languages.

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
    is_impossible = dataset.lower().endswith("impossible")  # it may be `hf_synlm/impossible`
    if (text or plugins) and not is_impossible:
        raise InputError("--text and --plugins apply only to `export impossible`")
    options.require_files(treebank=treebank, text=text, ordering=ordering)
    options.load_plugins(plugins)
    opened = open_dataset(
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
    exact_names = [opened.language(typed) for typed in listed(orders or ())]
    names = list(dict.fromkeys(exact_names)) or opened.languages
    with progress("Orders", len(names)) as advance:
        # This writes the files as it is iterated, and yields after each language.
        for _ in export_dataset(opened, names, Path(out), format, pairs):
            advance()
    written = names[0] if len(names) == 1 else f"{len(names)} languages"
    return Result(value=lambda: Path(out), text=lambda _: f"Wrote {written} to the folder {out}.")
