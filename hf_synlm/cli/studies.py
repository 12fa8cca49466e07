"""Commands that run the studies."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hf_synlm.cli import options
from hf_synlm.cli.options import emit, option
from hf_synlm.inputs.errors import InputError


def wordorder(
    out: options.OutFolder,
    config: options.Config = None,
    models: Annotated[str | None, option("Comma list.  [default: the 12 n-gram models]", "NAMES")] = None,
    folds: Annotated[str | None, option("Comma list.  [default: 0,1,2,3,4]", "NUMBERS")] = None,
    orders: Annotated[str | None, option("Comma list.  [default: all]", "NAMES")] = None,
    comp: Annotated[str | None, option("The Comp variants to train.  [default: both]", "both|L|R")] = None,
    grammar: options.GrammarName = None,
    lexicon_seed: Annotated[str | None, option("Other pseudo-words, or others in each fold.", "N|fold")] = None,
    treebank: Annotated[
        list[str] | None, option("CoNLL-U files or a UD folder, in place of a grammar.", "FILE...")
    ] = None,
    more_treebanks: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    relations: Annotated[str | None, option("Your own table of a treebank's relations and layers.", "FILE")] = None,
    keep_splits: Annotated[
        bool | None, option("One fold, of the treebank's own splits.", None, "--keep-splits")
    ] = None,
    licence: Annotated[str | None, option("The treebank's, for cards and the report.", "TEXT")] = None,
    tokenizer: Annotated[str | None, option("[default: bpe]", "bpe|sentencepiece|word")] = None,
    sentences: Annotated[int | None, option("Sentences a fold, 80% of them for training.  [default: 20000]")] = None,
    seed: options.Seed = None,
    epochs: Annotated[int | None, option("Epochs of neural models.  [default: 10]")] = None,
    training_seed: Annotated[
        str | None,
        option("One seed of weights and batches for all corpora.  [default: corpus, one for each]", "N|corpus"),
    ] = None,
    parameters: Annotated[int | None, option("Widen or narrow neural models to this count.", "N")] = None,
    precision: Annotated[str | None, option("Of training; auto is bfloat16 on a GPU.", "auto|float32|bfloat16")] = None,
    max_train_length: options.MaxTrainLength = None,
    curve: Annotated[str | None, option("Also score at these shares of training, as in 0.1,0.3.", "SHARES")] = None,
    pairs: Annotated[int | None, option("Minimal pairs of each kind for each language.", "N")] = None,
    search_sentences: Annotated[
        int | None, option("Test sentences of an RNNG's beam search.  [default: all]", "N")
    ] = None,
    guide: Annotated[
        bool | None, option("Keep the true parses in the beam.  [default: yes]", None, "--guide/--no-guide")
    ] = None,
    parses: Annotated[
        int | None, option("The most of a sentence, for -marginal and --guide.  [default: 100]", "N")
    ] = None,
    words: Annotated[bool | None, option("Keep each test word's surprisal, for explain.", None, "--words")] = None,
    measures: Annotated[bool | None, option("Also measure each corpus itself.", None, "--measures")] = None,
    frequencies: options.Frequencies = None,
    weighting: options.Weighting = None,
    keep_diverged: options.KeepDiverged = None,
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
    if more := flags.pop("more_treebanks", None):
        if not treebank:
            raise InputError(f"unexpected argument {more[0]!r}; lists take commas, as in --models 3gram,4gram")
        flags["treebank"] = [*treebank, *more]
    run_from_flags("wordorder", out, config, flags, dry_run)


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
    run_from_flags("memory", out, config, flags, dry_run)


def run_from_flags(study: str, out: Path, config: Path | None, flags: dict[str, Any], dry_run: bool) -> None:
    from hf_synlm.kernels.devices import keep_freed_memory
    from hf_synlm.runs.runner import Runner
    from hf_synlm.studies.registry import study_named

    keep_freed_memory()
    runner = Runner(study_named(study), out, config, flags)
    if dry_run:
        _print_estimates(list(runner.estimates()))
    else:
        emit(runner.run()[1])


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


def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="A run folder. Several are pooled.")],
    out: Annotated[Path | None, option("Where the report of pooled runs goes.", "DIR")] = None,
) -> None:
    """Rebuild a run's report, and write its figures as PDF and its table as LaTeX and Markdown."""
    from hf_synlm.studies.api import write_pooled_report, write_report

    if len(folders) > 1 and out is None:
        raise InputError("pooled runs get a report of their own: give --out")
    emit(write_pooled_report(folders, out) if out else write_report(folders[0]))


COMMANDS = (wordorder, memory, report)
