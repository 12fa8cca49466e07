"""The command that runs the impossible-language study."""

from pathlib import Path
from typing import Annotated

from hf_synlm.api import options
from hf_synlm.api.command import Argument, Option, Result
from hf_synlm.cli.studies import Config, DryRun, Jobs, Scheduler, Settings, given_settings, run_from_flags
from hf_synlm.io.errors import InputError


def impossible(
    out: options.OutFolder,
    files: Annotated[list[str] | None, Argument("One sentence a line, CoNLL-U, or a UD folder.", "FILE...")] = None,
    text: Annotated[str | None, Option("The same files, as a comma list.", "FILES")] = None,
    grammar: Annotated[str | None, Option("Perturb a sample of this grammar, as in wordorder:LRRRRL.", "FILE")] = None,
    config: Config = None,
    models: Annotated[str | None, Option("Comma list; gpt2 is the stock one.  [default: 3gram,5gram]", "NAMES")] = None,
    languages: Annotated[str | None, Option("Comma list; controls are added.  [default: all]", "NAMES")] = None,
    folds: Annotated[str | None, Option("Comma list.  [default: 0,1,2,3,4]", "NUMBERS")] = None,
    seeds: Annotated[int | None, Option("Train N times on one fold, in place of several folds.", "N")] = None,
    keep_splits: options.KeepSplits = None,
    licence: options.Licence = None,
    tokens: options.Tokens = None,
    tokenizer: Annotated[str | None, Option("[default: bpe]", "bpe|sentencepiece|word")] = None,
    sentences: Annotated[int | None, Option("The first N.  [default: all, or 20000 of a grammar]", "N")] = None,
    seed: Annotated[int | None, Option("Of random perturbations, a sample and training.  [default: 1]")] = None,
    epochs: Annotated[int | None, Option("Epochs of neural models.  [default: 10]")] = None,
    training_seed: Annotated[
        str | None, Option("One seed for all languages.  [default: corpus, one for each]", "N|corpus")
    ] = None,
    parameters: Annotated[int | None, Option("Widen or narrow neural models to this count.", "N")] = None,
    precision: Annotated[str | None, Option("Of training; auto is bfloat16 on a GPU.", "auto|float32|bfloat16")] = None,
    max_train_length: options.MaxTrainLength = None,
    curve: Annotated[str | None, Option("Also score at these shares.  [default: 0.1,0.25,0.5]", "SHARES")] = None,
    search_sentences: Annotated[int | None, Option("Test sentences of a beam search.  [default: all]", "N")] = None,
    keep_diverged: options.KeepDiverged = None,
    save_models: Annotated[bool | None, Option("Keep every model as a checkpoint.", names="--save-models")] = None,
    plugins: Annotated[str | None, Option("Python files that register perturbations or models.", "NAMES")] = None,
    settings: Settings = None,
    jobs: Jobs = None,
    device: Annotated[str | None, Option("[default: auto, every GPU or else the CPU]", "auto|cpu|cuda|cuda:N")] = None,
    group_size: Annotated[int | None, Option("Neural models to train together.  [default: by device]", "N")] = None,
    scheduler: Scheduler = None,
    dry_run: DryRun = False,
) -> Result[None]:
    """Run the impossible-language study on a text, and print each language beside its control."""
    flags = given_settings(locals())
    if flags.pop("files", None):
        if text:
            raise InputError("give the files as arguments or in --text, not both")
        flags["text"] = files
    return run_from_flags("impossible", Path(out), config, flags, dry_run)
