"""Commands that print and write corpora."""

from typing import Annotated, Any, Literal

import typer

from hf_synlm.cli import options
from hf_synlm.cli.options import emit, option
from hf_synlm.inputs.errors import InputError

Comp = Annotated[str | None, option("[default: it follows the VP switch]", "L|R")]


def sample(
    count: Annotated[
        int | None, option("How many sentences.  [default: 10, or a whole treebank]", "N", "-n", "--sentences")
    ] = None,
    order: Annotated[str | None, option("[default: the rules as written]", "NAME")] = None,
    comp: Comp = None,
    seed: options.Seed = None,
    form: Annotated[Literal["text", "tree", "td", "lc", "bu"], option("What to print.", None, "--as")] = "text",
    mem: options.Memory = None,
    grammar: options.GrammarName = None,
    treebank: Annotated[str | None, option("Print this file's bracketed trees instead of sampling.", "FILE")] = None,
    tags: options.Tags = None,
    out: options.OutFile = None,
) -> None:
    """Print sentences, trees, action sequences or memory sequences, one a line."""
    from hf_synlm.grammar.loading import load_grammar, split_order
    from hf_synlm.trees.actions import action_texts
    from hf_synlm.trees.memory import memory_texts
    from hf_synlm.trees.sampling import sample_trees
    from hf_synlm.trees.treebank import bracketed, looks_tagged, read_treebank

    if mem is not None and form != "text":
        raise InputError("memory tokens go among plain words: give --mem or --as, not both")
    if treebank:
        if grammar or order or comp or seed is not None:
            raise InputError("a treebank is not sampled, so --grammar, --order, --comp and --seed do not apply")
        if count is not None and count < 1:
            raise InputError(f"the number of sentences must be at least 1, not {count}")
        trees = read_treebank(treebank)
        has_tags, trees = looks_tagged(trees) if tags is None else tags, trees.first(count)
        simplified = trees.simplified() if has_tags else trees
    else:
        name, named_order = split_order(grammar or "wordorder")
        if order and named_order:
            raise InputError(f"give the order after {name}: or in --order, not in both")
        source = load_grammar(name)
        setting = source.orders.setting(order or named_order or source.orders.names[0], comp)
        trees = sample_trees(source, 10 if count is None else count, 1 if seed is None else seed).reordered(
            source.switches, setting
        )
        simplified = trees.simplified()
    if mem is not None:
        lines = memory_texts(trees, mem)
    else:
        lines = (
            trees.texts()
            if form == "text"
            else bracketed(simplified)
            if form == "tree"
            else action_texts(simplified, form)
        )
    emit("\n".join(lines), out)


def export(
    dataset: Annotated[str, typer.Argument(metavar="wordorder|memory")],
    out: options.OutFolder,
    kind: Annotated[
        Literal["parquet", "text"], option("A Hub repository, or plain split files.", None, "--format")
    ] = "parquet",
    orders: Annotated[str | None, option("Comma list.  [default: all]", "NAMES")] = None,
    actions: Annotated[str | None, option("Add action sequences.", "td|lc|bu")] = None,
    mem: options.Memory = None,
    fold: Annotated[int | None, option("Of wordorder.  [default: 0]")] = None,
    comp: Comp = None,
    grammar: options.GrammarName = None,
    sentences: Annotated[int | None, option("[default: 20000 a fold; 30000 for memory]")] = None,
    seed: options.Seed = None,
    height: Annotated[int | None, option("Of memory's trees.  [default: 6]")] = None,
    max_train_length: options.MaxTrainLength = None,
) -> None:
    """Write a dataset as a repository ready for the Hub, or as text for fairseq and KenLM."""
    settings: dict[str, Any] = {
        name: value for name, value in locals().items() if name not in ("dataset", "out", "kind", "orders")
    }
    from hf_synlm.corpora.export import export_dataset
    from hf_synlm.corpora.rows import DatasetRows
    from hf_synlm.runs.executors import progress_bar

    rows = DatasetRows(dataset, **settings)
    names = list(dict.fromkeys(map(rows.order, orders.split(",")))) if orders else rows.grammar.orders.names
    with progress_bar() as progress:
        bar = progress.add_task("Orders", total=len(names), visible=False)
        for _ in export_dataset(rows, names, out, kind):
            progress.update(bar, advance=1, visible=True)


COMMANDS = (sample, export)
