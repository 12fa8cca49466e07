"""Saying which of the flags that were given change nothing in this run."""

from collections.abc import Iterable, Iterator
from dataclasses import fields

from hf_synlm.io.notes import note
from hf_synlm.registration import DATASETS
from hf_synlm.training.run_clm.arguments import Flags
from hf_synlm.training.run_clm.data import HELD_OUT, Data
from hf_synlm.training.run_clm.flags import UNUSED, Arguments
from hf_synlm.training.run_clm.naming import model_named
from hf_synlm.training.run_clm.setup import Setup

_OF_THE_LOOP = (
    "num_train_epochs", "max_steps", "learning_rate", "lr_scheduler_type", "lr_scheduler_kwargs", "warmup_steps",
    "optim", "optim_args", "weight_decay", "adam_beta1", "adam_beta2", "adam_epsilon", "max_grad_norm",
    "per_device_train_batch_size", "gradient_accumulation_steps", "resume_from_checkpoint", "load_best_model_at_end",
    "save_steps", "save_total_limit", "eval_strategy", "eval_steps", "data_seed", "neftune_noise_alpha",
)  # fmt: skip
_OF_THE_HUB = ("hub_model_id", "hub_token", "hub_private_repo", "hub_strategy", "hub_revision")
_OF_OTHER_TASKS = ("do_predict", "label_names", "prediction_loss_only", "batch_eval_metrics", "include_for_metrics")


def note_ignored(flags: Flags, data: Data, setup: Setup) -> None:
    for applies, names, cause in _idle(flags, data, setup):
        if applies and (idle := [f"--{name}" for name in names if name in flags.given]):
            note(f"{', '.join(idle)} had no effect: {cause}")


def _idle(flags: Flags, data: Data, setup: Setup) -> Iterator[tuple[object, Iterable[str], str]]:
    """When, which flags, and why."""
    arguments, training, architecture = flags.arguments, flags.training, setup.architecture
    is_opened, is_own_data = bool(arguments.model_name_or_path), arguments.dataset_name in DATASETS
    unused = [flag for flag in fields(Arguments) if flag.metadata["help"] == UNUSED]
    changed = [flag.name for flag in unused if getattr(arguments, flag.name) != flag.default]
    yield True, changed, "that is accepted only for the stock script's sake"
    yield True, filter(lambda name: getattr(training, name), _OF_OTHER_TASKS), "evaluation always scores every token"
    yield not training.push_to_hub, _OF_THE_HUB, "--push_to_hub was not given"

    if is_opened and arguments.model_type:
        named = model_named(arguments.model_type)
        config = setup.model.config
        differs = any(getattr(config, name, None) != value for name, value in named.fields.items())
        differs = differs or bool(named.actions and named.strategy != architecture.strategy_of(config))
        yield differs, ["model_type"], f"the model is that of {arguments.model_name_or_path}"
    yield not is_opened and arguments.dtype != "float32", ["dtype"], "a new model is float32; see --bf16"
    yield is_opened or arguments.tokenizer_name, ["tokenizer_type"], "no tokenizer is trained"
    has_whole_words = architecture.learning == "trees" and not is_opened
    yield has_whole_words and arguments.tokenizer_type != "word", ["tokenizer_type"], "this model reads whole words"
    yield architecture.whole_sentences, ["block_size"], "this model reads whole sentences"

    yield arguments.files, ["dataset_config_name"], "it goes with --dataset_name"
    yield is_own_data or not data.has_trees, ["tags"], "it is for a user's own trees"
    yield not training.do_eval, ["validation_file", "max_eval_samples"], "--do_eval was not given"
    holds_out = HELD_OUT in data.provenance.data_settings
    yield not holds_out, ["validation_split_percentage"], "nothing had to be held out"
    yield is_opened and not (training.do_train or holds_out), ["train_file"], "--do_train was not given"

    if setup.is_fitted and not is_opened:
        taken = {"max_steps"} if "steps" in setup.fitted_with else set()
        yield True, (name for name in _OF_THE_LOOP if name not in taken), "this model is fitted in one go"
    elif not training.do_train:
        yield True, [*_OF_THE_LOOP, "max_train_samples"], "--do_train was not given"
    else:
        yield training.max_steps > 0, ["num_train_epochs"], "--max_steps sets the length"
        is_constant = training.lr_scheduler_type == "constant"
        yield is_constant and training.warmup_steps, ["warmup_steps"], "the constant schedule has no warm-up"
        yield training.eval_strategy != "steps", ["eval_steps"], "--eval_strategy is not steps"
        yield training.save_strategy != "steps", ["save_steps"], "--save_strategy is not steps"
