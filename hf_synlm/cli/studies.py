"""Commands that run the studies and score their results."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from hf_synlm.cli import options
from hf_synlm.cli.options import emit, option, warn

Perplexities = Annotated[
    str,
    typer.Argument(
        metavar="FILE", help="Columns order and perplexity; optional model, fold and comp. Or a run folder."
    ),
]
TableFormat = Annotated[
    Literal["table", "csv", "markdown", "latex"], option("How to print the result.", None, "--format")
]


def wordorder(
    out: options.OutFolder,
    config: options.Config = None,
    models: Annotated[str | None, option("Comma list.  [default: the 12 n-gram models]", "NAMES")] = None,
    folds: Annotated[str | None, option("Comma list.  [default: 0,1,2,3,4]", "NUMBERS")] = None,
    orders: Annotated[str | None, option("Comma list.  [default: all]", "NAMES")] = None,
    comp: Annotated[str | None, option("The Comp variants to train.  [default: both]", "both|L|R")] = None,
    grammar: options.GrammarName = None,
    tokenizer: Annotated[str | None, option("[default: bpe]", "bpe|sentencepiece|word")] = None,
    sentences: Annotated[int | None, option("Sentences a fold, 80% of them for training.  [default: 20000]")] = None,
    seed: options.Seed = None,
    epochs: Annotated[int | None, option("Epochs of neural models.  [default: 10]")] = None,
    precision: Annotated[str | None, option("Of training; auto is bfloat16 on a GPU.", "auto|float32|bfloat16")] = None,
    max_train_length: options.MaxTrainLength = None,
    curve: Annotated[str | None, option("Also score at these shares of training, as in 0.1,0.3.", "SHARES")] = None,
    pairs: Annotated[int | None, option("Minimal pairs of each kind for each language.", "N")] = None,
    search_sentences: Annotated[
        int | None, option("Test sentences of an RNNG's beam search.  [default: all]", "N")
    ] = None,
    frequencies: options.Frequencies = None,
    weighting: options.Weighting = None,
    exclude_diverged: options.ExcludeDiverged = None,
    save_models: Annotated[bool | None, option("Keep every model as a checkpoint.", None, "--save-models")] = None,
    plugins: Annotated[str | None, option("Python files or modules that register models.", "NAMES")] = None,
    settings: options.Settings = None,
    jobs: options.Jobs = None,
    device: Annotated[str | None, option("[default: auto, every GPU or else the CPU]", "auto|cpu|cuda|cuda:N")] = None,
    group_size: Annotated[int | None, option("Neural models to train together.  [default: by device]", "N")] = None,
    scheduler: options.Scheduler = None,
    dry_run: options.DryRun = False,
) -> None:
    """Run the word-order study and print its table."""
    flags = options.given_settings(locals())
    from hf_synlm.studies.config import WordOrderConfig, load_config
    from hf_synlm.studies.wordorder import WordOrderStudy

    _run(WordOrderStudy(load_config(WordOrderConfig, config, flags), out), dry_run)


def memory(
    out: options.OutFolder,
    config: options.Config = None,
    grammars: Annotated[str | None, option("Comma list of orders.  [default: 000 to 111]", "NAMES")] = None,
    windows: Annotated[str | None, option("Comma list of k.  [default: 2 to 8]", "NUMBERS")] = None,
    mem: Annotated[
        str | None, option("Comma list of m, and T for text only.  [default: 2 to 8 and T]", "NUMBERS")
    ] = None,
    height: Annotated[int | None, option("Of the perfect trees; above 6, KL is estimated.  [default: 6]")] = None,
    sentences: Annotated[int | None, option("Training sentences.  [default: 30000]")] = None,
    seed: options.Seed = None,
    grammar: Annotated[str | None, option("Any PCFG instead, as FILE or wordorder:LLLLLL.", "FILE")] = None,
    treebank: Annotated[str | None, option("Bracketed trees instead; gives held-out cross-entropy.", "FILE")] = None,
    held_out: Annotated[int | None, option("Sentences for an estimate.  [default: 2000]", "N")] = None,
    models: Annotated[str | None, option("Comma list.  [default: count]", "count,neural")] = None,
    steps: Annotated[int | None, option("Updates of the neural model.  [default: 1000]")] = None,
    settings: options.Settings = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    dry_run: options.DryRun = False,
) -> None:
    """Run the memory study and print its grid."""
    flags = options.given_settings(locals())
    from hf_synlm.studies.config import MemoryConfig, load_config
    from hf_synlm.studies.memory import MemoryStudy

    _run(MemoryStudy(load_config(MemoryConfig, config, flags), out), dry_run)


def _run(study: Any, dry_run: bool) -> None:
    if dry_run:
        _print_estimates(list(study.estimates()))
        return
    with study.folder.locked():
        study.run()
        from hf_synlm.report.outputs import write_outputs
        from hf_synlm.studies.runs import open_run

        emit(write_outputs(open_run(study.folder.path)))


def _print_estimates(estimates: list[Any]) -> None:
    from datetime import timedelta

    from hf_synlm.report.tables import TextTable

    if not estimates:
        emit("Nothing is missing.")
        return
    emit("\n".join(f"{estimate.name}: {job}" for estimate in estimates for job in estimate.jobs) + "\n\n")
    rows: list[tuple[Any, ...]] = [
        (estimate.name, len(estimate.jobs), estimate.models, estimate.seconds) for estimate in estimates
    ]
    rows.append(("all", *(sum(column) for column in list(zip(*rows, strict=True))[1:])))
    cells = [
        [name, str(jobs), str(models), str(timedelta(seconds=round(seconds)))] for name, jobs, models, seconds in rows
    ]
    emit(
        TextTable(
            ["missing", "jobs", "models", "time"], cells, "Times are estimated from a short trial on this machine."
        ).text()
    )


def score(
    file: Perplexities,
    grammar: options.GrammarName = None,
    frequencies: options.Frequencies = None,
    weighting: options.Weighting = None,
    link: Annotated[str, option("Score the log of perplexity, or this power of it.", "log|POWER")] = "1",
    exclude_diverged: options.ExcludeDiverged = None,
    effects: Annotated[bool, option("Print the switches' effects instead of the scores.", None, "--effects")] = False,
    table_format: TableFormat = "table",
    out: options.OutFile = None,
) -> None:
    """Score anyone's perplexities against how common each order is."""
    from hf_synlm.report.tables import effect_table, score_table
    from hf_synlm.studies.runs import assess
    from hf_synlm.typology.effects import switch_effects

    assessment = assess(file, grammar, frequencies, weighting, exclude_diverged)
    if effects:
        frame = switch_effects(assessment.orders, assessment.profiles)
        _print(frame, effect_table(frame), assessment.notes, table_format, out)
    else:
        frame = assessment.scores(link)
        _print(frame, score_table(assessment, frame), assessment.notes, table_format, out)


def compare(
    file: Perplexities,
    first: Annotated[str, typer.Argument(help="A model's name.")],
    second: Annotated[str, typer.Argument(help="Another model's name.")],
    grammar: options.GrammarName = None,
    frequencies: options.Frequencies = None,
    weighting: options.Weighting = None,
    exclude_diverged: options.ExcludeDiverged = None,
    table_format: TableFormat = "table",
    out: options.OutFile = None,
) -> None:
    """Test whether two models' scores differ."""
    from hf_synlm.report.tables import TextTable
    from hf_synlm.studies.runs import assess

    frame = assess(file, grammar, frequencies, weighting, exclude_diverged, [first, second]).compare(first, second)
    caption = (
        f"{first} less {second}. p is two-sided, from trading orders between them; the interval is 95% over families."
    )
    _print(frame, TextTable.of(frame.set_index("metric"), ".3f", caption), [], table_format, out)


def _print(frame: Any, table: Any, notes: list[str], table_format: str, out: Path | None) -> None:
    if table_format == "table":
        emit("\n".join([table.text(), *notes]), out)
        return
    emit(
        frame.to_csv(index=False, lineterminator="\n") if table_format == "csv" else getattr(table, table_format)(), out
    )
    for note in notes:
        warn(note)


def report(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder of either study.")]) -> None:
    """Rebuild a run's report, and write its figures as PDF and its table as LaTeX and Markdown."""
    from hf_synlm.report.outputs import write_outputs
    from hf_synlm.studies.runs import open_run
    from hf_synlm.studies.store import RunFolder

    with RunFolder.existing(folder).locked():
        emit(write_outputs(open_run(folder), for_paper=True))
