"""The checked flags of one run of `train`.

Each value is the user's, or else that of the checkpoint that is resumed, or else the recipe's.
A recipe is a set of defaults for training a new model: `converging`, which is planned from the
corpus, or `paper`, which is that of Kuribayashi et al. (2024).
"""

import math
import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from transformers import TrainingArguments

from hf_synlm.data.subwords import SPECIAL_TOKENS
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note
from hf_synlm.models.architecture import Neural
from hf_synlm.models.hub_names import revision_in
from hf_synlm.models.recipe import CONVERGING, PAPER
from hf_synlm.training.run_clm.model import new_design
from hf_synlm.training.run_clm.options import TrainOptions
from hf_synlm.training.run_clm.recipes import recipe_defaults
from hf_synlm.training.run_clm.resumption import Checkpoint, find_checkpoint
from hf_synlm.training.run_clm.settings import Request, Settings
from hf_synlm.training.run_clm.upgrade import with_grammar_of_checkpoint

# These match the names of the flags that have a lower bound.
_AT_LEAST_1 = re.compile(
    r"block_size|max_(train|eval)_samples|gradient_accumulation_steps|per_device_\w+_batch_size"
)
_AT_LEAST_0 = re.compile(
    r"learning_rate|num_train_epochs|weight_decay|max_grad_norm|adam_beta\d|seed|max_parsed_samples"
)
# Each of these flags must stay below its number.
_UNDER = {"adam_beta1": 1, "adam_beta2": 1, "seed": 2**32, "validation_split_percentage": 100}
_OUR_OPTIONS = frozenset(option.name for option in fields(TrainOptions))
# These flags choose an optimiser, or make the Trainer build one anew.
_OF_ANOTHER_OPTIMISER = ("optim", "optim_args", "deepspeed", "fsdp", "auto_find_batch_size")
_TRAINERS_OUTPUT_DIR = "trainer_output"  # the Trainer's default for --output_dir


@dataclass(frozen=True)
class Flags:
    """All the settings of one run.

    Attributes:
        options: Those of the model and the data.
        training: The `TrainingArguments` of Hugging Face's Trainer.
        given: The names of the settings that the user gave.
        chosen: Those, and the ones that were taken from the checkpoint that is resumed.
        recipe_name: The recipe, or None if the model came from --model_name_or_path.
        resumed: The checkpoint that the training goes on from.
        file: The JSON or YAML file of settings.
        hub_token: The token for uploads. It is kept out of `training`, which the Trainer saves.
    """

    options: TrainOptions
    training: Any
    given: frozenset[str]
    chosen: frozenset[str]
    recipe_name: str | None
    resumed: Checkpoint | None
    file: Path | None
    hub_token: str | None

    @property
    def out(self) -> Path:
        """The folder to write."""
        return Path(self.training.output_dir)

    @property
    def converges(self) -> bool:
        """Whether the model is new and gets the converging recipe."""
        return self.recipe_name == CONVERGING


def checked_flags(request: Request) -> Flags:
    """Check the user's `request`, and fill in what it leaves out.

    Raises:
        InputError: A value is out of range, or the flags do not go together.
    """
    given = request.settings
    _check_ranges(given)
    options = _options_in(given)
    _check_options(options)
    resumed = _checkpoint_to_resume(given, options)
    recipe_name = _recipe_name(given, options, resumed)
    chosen = resumed.with_its_recipe(given) if resumed else given
    trained_before = resumed.folder if resumed else options.model_name_or_path
    # A model from an older release keeps its grammar, even if that has since been renamed.
    options = with_grammar_of_checkpoint(_options_in(chosen), trained_before)

    arguments = {name: value for name, value in chosen.items() if name not in _OUR_OPTIONS}
    hub_token = arguments.pop("hub_token", None)
    if arguments.get("metric_for_best_model", "").endswith("perplexity"):
        # The Trainer assumes that more is better, for any metric but a loss.
        arguments.setdefault("greater_is_better", False)
    is_new = not options.model_name_or_path
    defaults = recipe_defaults(recipe_name, options, chosen) if is_new else {}
    return Flags(
        options,
        _training_arguments(defaults | arguments),
        given=frozenset(given),
        chosen=frozenset(chosen),
        recipe_name=recipe_name,
        resumed=resumed,
        file=request.file,
        hub_token=hub_token,
    )


def _recipe_name(given: Settings, options: TrainOptions, resumed: Checkpoint | None) -> str | None:
    """Return the recipe of a new model, or None for one from --model_name_or_path.

    `options.training` is the recipe that the user named with --training, if any.
    """
    if resumed:
        recorded = resumed.record.recipe_name
        if options.training not in (None, recorded):
            cause = f"it was not started with --training {options.training}"
            raise InputError(f"{resumed.folder} is of another training: {cause}")
        return recorded
    if options.model_name_or_path:
        if options.training:
            raise InputError("--training is for a new model, not with --model_name_or_path")
        return None
    for name in _OF_ANOTHER_OPTIMISER:
        if given.get(name) and options.training != PAPER:
            cause = f"--{name} cannot go with the converging recipe, which has its own optimiser"
            if options.training:
                raise InputError(f"{cause}; give --training paper")
            note(f"{cause}, so the model gets the paper's recipe")
            return PAPER
    return options.training or CONVERGING


def _options_in(settings: Settings) -> TrainOptions:
    ours = {name: value for name, value in settings.items() if name in _OUR_OPTIONS}
    # The options of the form KEY=VALUE are empty dictionaries if they are left out.
    no_assignments: Settings = {"dataset_options": {}, "config_overrides": {}}
    return TrainOptions(**(no_assignments | ours))


def _checkpoint_to_resume(given: Settings, options: TrainOptions) -> Checkpoint | None:
    # This setting is always text: a folder, `latest`, `true` or `false`.
    named = given.get("resume_from_checkpoint", "false")
    if named.lower() == "false" or not given.get("do_train"):
        return None
    if not options.model_name_or_path and not isinstance(new_design(options).architecture, Neural):
        return None  # a model such as an n-gram is fitted in one go, and has no checkpoints
    return find_checkpoint(named, Path(given.get("output_dir", _TRAINERS_OUTPUT_DIR)))


def _check_ranges(given: Settings) -> None:
    for name, value in given.items():
        for least, names in ((1, _AT_LEAST_1), (0, _AT_LEAST_0)):
            if names.fullmatch(name) and not least <= value < math.inf:
                raise InputError(f"--{name} must be a number of at least {least}")
        if name in _UNDER and value >= _UNDER[name]:
            raise InputError(f"--{name} must be under {_UNDER[name]}")


def _check_options(options: TrainOptions) -> None:
    opened = options.model_name_or_path
    if not (opened or options.model_type or options.config_name):
        raise InputError(
            "name a model with --model_type, --config_name or --model_name_or_path; see --help"
        )
    if opened and (options.config_overrides or options.config_name):
        raise InputError(
            "--config_name and --config_overrides are for a new model, not with "
            "--model_name_or_path"
        )
    revision = revision_in(str(opened)) if opened else None
    if revision and options.model_revision not in (None, revision):
        raise InputError(f"{opened} disagrees with --model_revision {options.model_revision}")
    has_data_files = bool(options.files)
    if bool(options.dataset_name) == has_data_files:
        raise InputError("give either --dataset_name or --train_file and --validation_file")
    if options.vocab_size is not None and options.vocab_size <= len(SPECIAL_TOKENS):
        raise InputError(f"--vocab_size must be more than the {len(SPECIAL_TOKENS)} special tokens")
    if options.validation_split_percentage < 1:
        raise InputError("--validation_split_percentage must be from 1 to 99")


def _training_arguments(arguments: Settings) -> Any:
    try:
        training = TrainingArguments(**arguments)
    except (ValueError, ImportError) as error:
        raise InputError(" ".join(str(error).split())) from error
    if not (training.do_train or training.do_eval):
        raise InputError("there is nothing to do: give --do_train, --do_eval or both")
    if training.label_smoothing_factor:
        raise InputError("--label_smoothing_factor is not supported")
    if training.dataloader_drop_last and training.do_eval:
        raise InputError(
            "--dataloader_drop_last would leave sentences out of the evaluation; evaluate in "
            "another run"
        )
    metric = (training.metric_for_best_model or "loss").removeprefix("eval_")
    if metric not in ("loss", "perplexity", "accuracy"):
        raise InputError("--metric_for_best_model must be loss, perplexity or accuracy")
    return training
