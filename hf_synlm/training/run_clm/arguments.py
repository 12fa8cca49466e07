"""Parsing run_clm.py's flags, with the paper's recipe as the default for new models."""

import argparse
import math
import re
from dataclasses import dataclass
from typing import Any, NoReturn

from transformers import HfArgumentParser, TrainingArguments

from hf_synlm.io.errors import InputError
from hf_synlm.models.architecture import Neural
from hf_synlm.models.recipe import Recipe
from hf_synlm.training.run_clm.flags import Arguments
from hf_synlm.training.run_clm.naming import design_named
from hf_synlm.training.run_clm.spelling import flags_in

_AT_LEAST = {
    1: ("block_size", "max_train_samples", "max_eval_samples", "gradient_accumulation_steps",
        "per_device_train_batch_size", "per_device_eval_batch_size"),
    0: ("learning_rate", "num_train_epochs", "weight_decay", "max_grad_norm", "adam_beta1", "adam_beta2", "seed"),
}  # fmt: skip
_UNDER = {"adam_beta1": 1, "adam_beta2": 1, "seed": 2**32, "validation_split_percentage": 100}
_DOTTED_STEPS = re.compile(r"(--\w+_steps)[= ]([1-9]\d{0,2})\.000(?!\S)")


@dataclass(frozen=True)
class Flags:
    """`given` names those that the user wrote. `hub_token` is kept from `training`, which the Trainer saves."""

    arguments: Arguments
    training: Any
    given: frozenset[str]
    hub_token: str | None


class _Parser(HfArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def parse_flags(words: list[str], program: str = "run_clm.py") -> Flags:
    """Flags, or a JSON or YAML file and then any flags that override it."""
    if words and words[0].lower().endswith((".json", ".yaml", ".yml")) and not words[0].startswith("-"):
        words = [*flags_in(words[0]), *words[1:]]
    parser = _Parser((Arguments, TrainingArguments), prog=program, usage="%(prog)s [FILE.json | FILE.yaml] [FLAGS]")
    parser.add_argument("--help_all", action="help", help=argparse.SUPPRESS)
    unset = dict.fromkeys(vars(parser.parse_args([])), ...)
    parsed, unknown = parser.parse_known_args(words, argparse.Namespace(**unset))
    if unknown:
        raise InputError(f"unknown argument {unknown[0].partition('=')[0]}; --help lists them")
    if dotted := _DOTTED_STEPS.search(" ".join(words)):
        raise InputError(f"{dotted[1]}: {dotted[2]}.000 could mean {dotted[2]} or {dotted[2]}000; write one of those")
    given = {name: value for name, value in vars(parsed).items() if value is not ...}
    _check_ranges(given)
    own = Arguments(**{name: value for name, value in given.items() if name in Arguments.__dataclass_fields__})
    _check(own)
    parser.set_defaults(**_trainer_defaults(own, given))
    try:
        _, training = parser.parse_args_into_dataclasses(words, look_for_args_file=False)
    except (ValueError, ImportError) as error:
        raise InputError(" ".join(str(error).split())) from error
    _check_training(training)
    hub_token, training.hub_token = training.hub_token, None
    return Flags(own, training, frozenset(given), hub_token)


def _trainer_defaults(arguments: Arguments, given: dict[str, Any]) -> dict[str, Any]:
    defaults = {"greater_is_better": False} if given.get("metric_for_best_model", "").endswith("perplexity") else {}
    if arguments.model_name_or_path:
        return defaults
    architecture = design_named(arguments).architecture
    recipe = architecture.recipe if isinstance(architecture, Neural) else Recipe()
    return {
        **defaults,
        **recipe.model_dump(include={"learning_rate", "warmup_steps", "adam_beta2", "weight_decay", "max_grad_norm"}),
        "num_train_epochs": recipe.epochs,
        "per_device_train_batch_size": recipe.batch_size,
        "lr_scheduler_type": "inverse_sqrt" if recipe.warmup_steps or given.get("warmup_steps") else "constant",
    }


def _check_ranges(given: dict[str, Any]) -> None:
    for least, names in _AT_LEAST.items():
        for name in names:
            if not least <= given.get(name, least) < math.inf:
                raise InputError(f"--{name} must be a number of at least {least}")
    for name, bound in _UNDER.items():
        if given.get(name, 0) >= bound:
            raise InputError(f"--{name} must be under {bound}")


def _check(arguments: Arguments) -> None:
    if not (arguments.model_name_or_path or arguments.model_type or arguments.config_name):
        raise InputError("name a model with --model_type, --config_name or --model_name_or_path; see --help")
    if arguments.model_name_or_path and (arguments.config_overrides or arguments.config_name):
        raise InputError("--config_name and --config_overrides are for a new model, not with --model_name_or_path")
    if bool(arguments.dataset_name) == bool(arguments.files):
        raise InputError("give either --dataset_name or --train_file and --validation_file")
    if arguments.validation_split_percentage < 1:
        raise InputError("--validation_split_percentage must be from 1 to 99")


def _check_training(training: Any) -> None:
    if not (training.do_train or training.do_eval):
        raise InputError("there is nothing to do: give --do_train, --do_eval or both")
    if training.label_smoothing_factor:
        raise InputError("--label_smoothing_factor is not supported")
    if training.dataloader_drop_last and training.do_eval:
        raise InputError("--dataloader_drop_last would leave sentences out of the evaluation; evaluate in another run")
    if (training.metric_for_best_model or "loss").removeprefix("eval_") not in ("loss", "perplexity", "accuracy"):
        raise InputError("--metric_for_best_model must be loss, perplexity or accuracy")
