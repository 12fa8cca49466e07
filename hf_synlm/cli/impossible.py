"""The command that runs the impossible-language study."""

from typing import Annotated

import typer

from hf_synlm.cli import options
from hf_synlm.cli.corpora import KeepSplits, Licence, Tokens
from hf_synlm.cli.options import option
from hf_synlm.cli.studies import run_from_flags
from hf_synlm.inputs.errors import InputError


def impossible(
    out: options.OutFolder,
    files: Annotated[
        list[str] | None, typer.Argument(metavar="FILE...", help="One sentence a line, CoNLL-U, or a UD folder.")
    ] = None,
    text: Annotated[str | None, typer.Option(hidden=True)] = None,  # as a report's commands name the files
    grammar: Annotated[str | None, option("Perturb a sample of this grammar, as in wordorder:LRRRRL.", "FILE")] = None,
    config: options.Config = None,
    models: Annotated[str | None, option("Comma list; gpt2 is the stock one.  [default: 3gram,5gram]", "NAMES")] = None,
    languages: Annotated[str | None, option("Comma list; controls are added.  [default: all]", "NAMES")] = None,
    folds: Annotated[str | None, option("Comma list.  [default: 0,1,2,3,4]", "NUMBERS")] = None,
    seeds: Annotated[int | None, option("Train N times on one fold, in place of several folds.", "N")] = None,
    keep_splits: KeepSplits = None,
    licence: Licence = None,
    tokens: Tokens = None,
    tokenizer: Annotated[str | None, option("[default: bpe]", "bpe|sentencepiece|word")] = None,
    sentences: Annotated[int | None, option("The first N.  [default: all, or 20000 of a grammar]", "N")] = None,
    seed: Annotated[int | None, option("Of random perturbations, a sample and training.  [default: 1]")] = None,
    epochs: Annotated[int | None, option("Epochs of neural models.  [default: 10]")] = None,
    training_seed: Annotated[
        str | None, option("One seed for all languages.  [default: corpus, one for each]", "N|corpus")
    ] = None,
    parameters: Annotated[int | None, option("Widen or narrow neural models to this count.", "N")] = None,
    precision: Annotated[str | None, option("Of training; auto is bfloat16 on a GPU.", "auto|float32|bfloat16")] = None,
    max_train_length: options.MaxTrainLength = None,
    curve: Annotated[str | None, option("Also score at these shares.  [default: 0.1,0.25,0.5]", "SHARES")] = None,
    search_sentences: Annotated[int | None, option("Test sentences of a beam search.  [default: all]", "N")] = None,
    keep_diverged: options.KeepDiverged = None,
    save_models: Annotated[bool | None, option("Keep every model as a checkpoint.", None, "--save-models")] = None,
    plugins: Annotated[str | None, option("Python files that register perturbations or models.", "NAMES")] = None,
    settings: options.Settings = None,
    jobs: options.Jobs = None,
    device: Annotated[str | None, option("[default: auto, every GPU or else the CPU]", "auto|cpu|cuda|cuda:N")] = None,
    group_size: Annotated[int | None, option("Neural models to train together.  [default: by device]", "N")] = None,
    scheduler: options.Scheduler = None,
    dry_run: options.DryRun = False,
) -> None:
    """Run the impossible-language study on a text, and print each language beside its control."""
    flags = options.given_settings(locals())
    if flags.pop("files", None):
        if text:
            raise InputError("give the files as arguments or in --text, not both")
        flags["text"] = files
    run_from_flags("impossible", out, config, flags, dry_run)


COMMANDS = (impossible,)
