"""Commands that run the studies."""

from pathlib import Path
from typing import Annotated, Any

from hf_synlm.api import options
from hf_synlm.api.command import Option, Result
from hf_synlm.io.errors import InputError

Config = Annotated[Path | None, Option("A YAML file of settings, or a name such as paper; flags win.", "FILE")]
Settings = Annotated[
    list[str] | None, Option("Any setting of the YAML file, as in beam.size=50.", "KEY=VALUE", "--set")
]
Jobs = Annotated[int | None, Option("Processes at once.  [default: one a core, or one a GPU]")]
Scheduler = Annotated[str | None, Option("Run the jobs on this Dask scheduler.", "ADDRESS")]
DryRun = Annotated[bool, Option("List the missing jobs and estimate their time; write nothing.", names="--dry-run")]


def wordorder(
    out: options.OutFolder,
    config: Config = None,
    models: Annotated[str | None, Option("Comma list.  [default: the 12 n-gram models]", "NAMES")] = None,
    folds: Annotated[str | None, Option("Comma list.  [default: 0,1,2,3,4]", "NUMBERS")] = None,
    orders: Annotated[str | None, Option("Comma list.  [default: all]", "NAMES")] = None,
    comp: Annotated[str | None, Option("The Comp variants to train.  [default: both]", "both|L|R")] = None,
    grammar: options.GrammarName = None,
    lexicon_seed: Annotated[str | None, Option("Other pseudo-words, or others in each fold.", "N|fold")] = None,
    treebank: Annotated[
        list[str] | None, Option("CoNLL-U files or a UD folder, in place of a grammar.", "FILE...", shell=list[str])
    ] = None,
    relations: Annotated[str | None, Option("Your own table of a treebank's relations and layers.", "FILE")] = None,
    keep_splits: Annotated[
        bool | None, Option("One fold, of the treebank's own splits.", names="--keep-splits")
    ] = None,
    licence: Annotated[str | None, Option("The treebank's, for cards and the report.", "TEXT")] = None,
    tokenizer: Annotated[str | None, Option("[default: bpe]", "bpe|sentencepiece|word")] = None,
    sentences: Annotated[int | None, Option("Sentences a fold, 80% of them for training.  [default: 20000]")] = None,
    seed: options.Seed = None,
    epochs: Annotated[int | None, Option("Epochs of neural models.  [default: 10]")] = None,
    training_seed: Annotated[
        str | None,
        Option("One seed of weights and batches for all corpora.  [default: corpus, one for each]", "N|corpus"),
    ] = None,
    parameters: Annotated[int | None, Option("Widen or narrow neural models to this count.", "N")] = None,
    precision: Annotated[str | None, Option("Of training; auto is bfloat16 on a GPU.", "auto|float32|bfloat16")] = None,
    max_train_length: options.MaxTrainLength = None,
    curve: Annotated[str | None, Option("Also score at these shares of training, as in 0.1,0.3.", "SHARES")] = None,
    pairs: Annotated[int | None, Option("Minimal pairs of each kind for each language.", "N")] = None,
    search_sentences: Annotated[
        int | None, Option("Test sentences of an RNNG's beam search.  [default: all]", "N")
    ] = None,
    guide: Annotated[
        bool | None, Option("Keep the true parses in the beam.  [default: yes]", names="--guide/--no-guide")
    ] = None,
    parses: Annotated[
        int | None, Option("The most of a sentence, for -marginal and --guide.  [default: 100]", "N")
    ] = None,
    words: Annotated[bool | None, Option("Keep each test word's surprisal, for explain.", names="--words")] = None,
    measures: Annotated[bool | None, Option("Also measure each corpus itself.", names="--measures")] = None,
    frequencies: options.Frequencies = None,
    weighting: options.Weighting = None,
    keep_diverged: options.KeepDiverged = None,
    save_models: Annotated[bool | None, Option("Keep every model as a checkpoint.", names="--save-models")] = None,
    plugins: Annotated[str | None, Option("Python files or modules that register models.", "NAMES")] = None,
    settings: Settings = None,
    jobs: Jobs = None,
    device: Annotated[str | None, Option("[default: auto, every GPU or else the CPU]", "auto|cpu|cuda|cuda:N")] = None,
    group_size: Annotated[int | None, Option("Neural models to train together.  [default: by device]", "N")] = None,
    scheduler: Scheduler = None,
    dry_run: DryRun = False,
) -> Result[None]:
    """Run the word-order study and print its table."""
    flags = given_settings(locals())
    return run_from_flags("wordorder", Path(out), config, flags, dry_run)


def memory(
    out: options.OutFolder,
    config: Config = None,
    grammars: Annotated[str | None, Option("Comma list of orders.  [default: 000 to 111]", "NAMES")] = None,
    windows: Annotated[str | None, Option("Comma list of k.  [default: 2 to 8]", "NUMBERS")] = None,
    mem: Annotated[
        str | None, Option("Comma list of m, and T for text only.  [default: 2 to 8 and T]", "NUMBERS")
    ] = None,
    height: Annotated[int | None, Option("Of the perfect trees; above 6, KL is estimated.  [default: 6]")] = None,
    sentences: Annotated[int | None, Option("Training sentences.  [default: 30000]")] = None,
    seed: options.Seed = None,
    grammar: Annotated[str | None, Option("Any PCFG instead, as FILE or wordorder:LLLLLL.", "FILE")] = None,
    treebank: Annotated[str | None, Option("Bracketed trees instead; gives held-out cross-entropy.", "FILE")] = None,
    held_out: Annotated[int | None, Option("Sentences for an estimate.  [default: 2000]", "N")] = None,
    models: Annotated[str | None, Option("Comma list.  [default: count]", "count,neural")] = None,
    steps: Annotated[int | None, Option("Updates of the neural model.  [default: 1000]")] = None,
    settings: Settings = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    dry_run: DryRun = False,
) -> Result[None]:
    """Run the memory study and print its grid."""
    flags = given_settings(locals())
    return run_from_flags("memory", Path(out), config, flags, dry_run)


def given_settings(arguments: dict[str, Any]) -> dict[str, Any]:
    """A study command's flags, and those of --set, by the names of its settings."""
    from hf_synlm.io.documents import parse_value

    others = ("out", "config", "dry_run", "settings")
    flags = {name: value for name, value in arguments.items() if name not in others and value is not None}
    for setting in arguments["settings"] or ():
        name, equals, value = map(str.strip, setting.partition("="))
        if not equals:
            raise InputError(f"--set takes KEY=VALUE with a YAML value, not {setting!r}")
        flags[name] = parse_value(value)
    return flags


def run_from_flags(study: str, out: Path, config: Path | None, flags: dict[str, Any], dry_run: bool) -> Result[None]:
    from hf_synlm.devices import keep_freed_memory
    from hf_synlm.studies.registry import study_named
    from hf_synlm.studies.runner import Runner

    keep_freed_memory()
    runner = Runner(study_named(study), out, config, flags)
    printed = _estimates_text(list(runner.estimates())) if dry_run else runner.run()[1]
    return Result(lambda: None, lambda style: printed)


def _estimates_text(estimates: list[Any]) -> str:
    from datetime import timedelta

    from hf_synlm.reporting.tables import TextTable

    if not estimates:
        return "Nothing is missing."
    missing = "\n".join(f"{estimate.name}: {job}" for estimate in estimates for job in estimate.jobs)
    rows: list[tuple[Any, ...]] = [
        (estimate.name, len(estimate.jobs), estimate.models, estimate.seconds) for estimate in estimates
    ]
    rows.append(("all", *(sum(column) for column in list(zip(*rows, strict=True))[1:])))
    cells = [
        [name, str(jobs), str(models), str(timedelta(seconds=round(seconds)))] for name, jobs, models, seconds in rows
    ]
    caption = "Times are estimated from a short trial on this machine."
    return f"{missing}\n\n{TextTable(['missing', 'jobs', 'models', 'time'], cells, caption).text()}"
