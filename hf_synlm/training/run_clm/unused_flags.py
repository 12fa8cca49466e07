"""Warnings about flags of `train` that were given, but change nothing in this run.

`flags.options` has the options of the script, and `flags.training` has the Trainer's arguments. A
model that `is_fitted`, such as an n-gram, is fitted in one go, without the Trainer's loop.
"""

from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import get_args

from hf_synlm.io.notes import note
from hf_synlm.models.configs import without_dropout
from hf_synlm.registration import DATASETS
from hf_synlm.training.run_clm.corpus import HELD_OUT, TrainingCorpus
from hf_synlm.training.run_clm.flags import Flags
from hf_synlm.training.run_clm.model import ModelSetup, model_named
from hf_synlm.training.run_clm.options import UNUSED, TrainOptions
from hf_synlm.training.run_clm.recipes import LENGTH_FLAGS, RECIPE_FLAGS

# The flags that only the training loop uses. A recipe is a set of values such as the learning rate,
# and --training names one. The seed is left out, because it has uses outside the loop.
_LOOP_FLAGS = (
    *LENGTH_FLAGS,
    *(name for name in RECIPE_FLAGS if name != "seed"),
    "training",
    "resume_from_checkpoint",
    "load_best_model_at_end",
    "save_steps",
    "save_total_limit",
    "eval_strategy",
    "eval_steps",
    "neftune_noise_alpha",
)
_HUB_FLAGS = ("hub_model_id", "hub_token", "hub_private_repo", "hub_strategy", "hub_revision")
_EVALUATION_FLAGS = ("max_eval_samples", "max_parsed_samples")
# The Trainer has these for tasks such as classification.
_OTHER_TASKS_FLAGS = (
    "do_predict",
    "label_names",
    "prediction_loss_only",
    "batch_eval_metrics",
    "include_for_metrics",
)


def note_flags_without_effect(flags: Flags, corpus: TrainingCorpus, setup: ModelSetup) -> None:
    """Give a note for each group of the given `flags` that this `corpus` and `setup` do not use."""
    _note_stock_flags(flags)
    _note_model_flags(flags, setup)
    _note_data_flags(flags, corpus, setup)
    _note_loop_flags(flags, setup)


def _unused(flags: Flags, names: Iterable[str], cause: str) -> None:
    """Warn of those of the `names` that the user gave, if there are any."""
    given = [f"--{name}" for name in names if name in flags.given]
    if given:
        note(f"{', '.join(given)} had no effect: {cause}")


def _note_stock_flags(flags: Flags) -> None:
    """Warn of flags that come from transformers' run_clm.py or from its Trainer."""
    # An option that only run_clm.py uses has the help text `UNUSED` in its `Annotated` type.
    changed = [
        option.name
        for option in fields(TrainOptions)
        if UNUSED in get_args(option.type) and getattr(flags.options, option.name) != option.default
    ]
    _unused(flags, changed, "that is accepted only for the stock script's sake")
    of_other_tasks = [name for name in _OTHER_TASKS_FLAGS if getattr(flags.training, name)]
    _unused(flags, of_other_tasks, "evaluation always scores every token")
    if not flags.training.push_to_hub:
        _unused(flags, _HUB_FLAGS, "--push_to_hub was not given")


def _note_model_flags(flags: Flags, setup: ModelSetup) -> None:
    options = flags.options
    is_opened = bool(options.model_name_or_path)  # a saved model, as opposed to a new one
    if is_opened and options.model_type and not _is_of_type(setup, options.model_type):
        _unused(flags, ["model_type"], f"the model is that of {options.model_name_or_path}")
    if not is_opened:
        _unused(flags, ["plugins"], "it is for the saved model of --model_name_or_path")
    if is_opened and Path(str(options.model_name_or_path)).exists():
        _unused(flags, ["model_revision"], "only a model on the Hub has revisions")
    if not is_opened and options.dtype != "float32":
        _unused(flags, ["dtype"], "a new model is float32; see --bf16")
    if is_opened or options.tokenizer_name:
        _unused(flags, ["tokenizer_type", "vocab_size"], "no tokenizer is trained")
    if setup.is_windowed and not is_opened:  # such a model sees only the last few words
        if options.tokenizer_type != "word":
            _unused(flags, ["tokenizer_type"], "this model reads whole words")
        _unused(flags, ["vocab_size"], "this model knows every word of its training data")
    if not setup.is_parser:
        cause = "only an RNNG or a Transformer Grammar is asked to parse"
        _unused(flags, ["max_parsed_samples"], cause)
    if setup.block_size is None:
        _unused(flags, ["block_size"], "this model reads whole sentences")


def _is_of_type(setup: ModelSetup, model_type: str) -> bool:
    """Return whether the opened model is of the kind that `--model_type` names."""
    named = model_named(model_type)
    # A name may have a suffix, such as -td, for the strategy by which trees become parser actions.
    if named.actions and named.strategy != setup.strategy:
        return False
    config = setup.model.config
    wanted = without_dropout(named.fields)  # the recipe may have chosen other dropout rates
    return all(getattr(config, name, None) == value for name, value in wanted.items())


def _note_data_flags(flags: Flags, corpus: TrainingCorpus, setup: ModelSetup) -> None:
    options, training = flags.options, flags.training
    if options.files:  # --train_file or --validation_file
        _unused(flags, ["dataset_config_name"], "it goes with --dataset_name")
    is_built_in = options.dataset_name in DATASETS
    if is_built_in or not corpus.has_trees:
        _unused(flags, ["tags"], "it is for a user's own trees")
    if not training.do_eval:
        _unused(flags, _EVALUATION_FLAGS, "--do_eval was not given")
        # The recipe of --training converging uses the validation set in training too.
        if setup.is_fitted or not flags.converges:
            _unused(flags, ["validation_file"], "--do_eval was not given")
    # If validation sentences were held out of --train_file, even evaluation reads that file.
    if HELD_OUT not in corpus.provenance.data_settings:
        _unused(flags, ["validation_split_percentage"], "nothing had to be held out")
        if options.model_name_or_path and not training.do_train:
            _unused(flags, ["train_file"], "--do_train was not given")


def _note_loop_flags(flags: Flags, setup: ModelSetup) -> None:
    training = flags.training
    if setup.is_fitted and not flags.options.model_name_or_path:
        # Only the neural windowed model is fitted in steps, whose number --max_steps sets.
        used = {"max_steps"} if "steps" in setup.fitted_with else set()
        names = [name for name in _LOOP_FLAGS if name not in used]
        _unused(flags, names, "this model is fitted in one go")
        return
    if not training.do_train:
        _unused(flags, [*_LOOP_FLAGS, "max_train_samples"], "--do_train was not given")
        return
    if training.max_steps > 0:
        _unused(flags, ["num_train_epochs"], "--max_steps sets the length")
    if training.lr_scheduler_type == "constant" and training.warmup_steps:
        _unused(flags, ["warmup_steps"], "the constant schedule has no warm-up")
    if training.eval_strategy != "steps":
        _unused(flags, ["eval_steps"], "--eval_strategy is not steps")
    if training.save_strategy != "steps":
        _unused(flags, ["save_steps"], "--save_strategy is not steps")
