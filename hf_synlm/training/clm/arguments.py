"""The stock run_clm.py's flags, ours, and the paper's recipe as the default for new models."""

import json
from dataclasses import dataclass, field
from typing import Any

import yaml
from transformers import HfArgumentParser, TrainingArguments

from hf_synlm.inputs.documents import field_name, read_yaml
from hf_synlm.inputs.errors import InputError
from hf_synlm.models.architecture import Neural
from hf_synlm.models.recipe import Recipe
from hf_synlm.training.clm.naming import design_named


def _flag(default: Any, text: str, **metadata: Any) -> Any:
    return field(default=default, metadata={"help": text, **metadata})


def _unused(default: Any) -> Any:
    return _flag(default, "Accepted for the stock script's sake; it changes nothing here.")


@dataclass
class Arguments:
    model_name_or_path: str | None = _flag(None, "A checkpoint to evaluate or to go on training.")
    model_type: str | None = _flag(
        None,
        "A new model: transformer, lstm, srn or 3gram, each also with -td, -lc or -bu; rnng-td, rnng-lc, srnng-td, "
        "srnng-lc; windowed, neural_windowed; or a stock type such as gpt2.",
    )
    config_name: str | None = _flag(None, "A config file, folder or Hub name for a new model.")
    config_overrides: str | None = _flag(None, "Changes to a new model's config, as in hidden_size=64,dropout=0.1.")
    tokenizer_name: str | None = _flag(None, "An existing tokenizer. By default one is trained.")
    tokenizer_type: str = _flag("bpe", "The tokenizer to train.", choices=["bpe", "sentencepiece", "word"])
    actions: str | None = _flag(None, "Train on action sequences.", choices=["td", "lc", "bu"])
    dataset_name: str | None = _flag(None, "hf_synlm/wordorder, hf_synlm/memory, or any dataset with text or trees.")
    dataset_config_name: str | None = _flag(None, "The order.")
    dataset_options: str | None = _flag(None, "Options of an hf_synlm dataset, as in fold=1,comp=R,sentences=2000.")
    train_file: str | None = _flag(None, "One sentence a line, bracketed trees, or CSV or JSON with a text column.")
    validation_file: str | None = _flag(None, "Likewise.")
    tags: bool | None = _flag(None, "Whether the files' trees have part-of-speech tags to drop. By default, a guess.")
    validation_split_percentage: int = _flag(5, "The share of the training data to hold out when there is no other.")
    block_size: int | None = _flag(None, "Tokens a block. RNNGs, n-grams and windowed models read whole sentences.")
    max_train_samples: int | None = _flag(None, "Use only the first blocks or sentences.")
    max_eval_samples: int | None = _flag(None, "Likewise.")
    dtype: str = _flag("float32", "Of a checkpoint's weights.", choices=["auto", "bfloat16", "float16", "float32"])
    cache_dir: str | None = _flag(None, "Where downloads go.")
    model_revision: str = _flag("main", "The version of a Hub model.")
    token: str | None = _flag(None, "A Hub token.")
    trust_remote_code: bool = _flag(False, "Run a Hub model's own code.")
    streaming: bool = _unused(False)
    use_fast_tokenizer: bool = _unused(True)
    keep_linebreaks: bool = _unused(True)
    overwrite_cache: bool = _unused(False)
    preprocessing_num_workers: int | None = _unused(None)

    @property
    def hub(self) -> dict[str, Any]:
        return {
            "cache_dir": self.cache_dir,
            "revision": self.model_revision,
            "token": self.token,
            "trust_remote_code": self.trust_remote_code,
        }


def parse_arguments(words: list[str]) -> tuple[Arguments, Any]:
    """Flags, or a JSON or YAML file and then any flags that override it."""
    if words and words[0].lower().endswith((".json", ".yaml", ".yml")):
        words = [*_as_flags(read_yaml(words[0], as_text=True)), *words[1:]]
    parser = HfArgumentParser((Arguments, TrainingArguments), prog="run_clm.py")
    given, unknown = parser.parse_known_args(words)
    if unknown:
        raise InputError(f"unknown argument {unknown[0]}; --help lists them")
    if not given.model_name_or_path and (given.model_type or given.config_name):
        architecture = design_named(given.model_type, given.config_name, given.actions, {}).architecture
        parser.set_defaults(**_trainer_defaults(architecture.recipe if isinstance(architecture, Neural) else Recipe()))
    if (given.metric_for_best_model or "").endswith("perplexity"):
        parser.set_defaults(greater_is_better=False)
    try:
        arguments, training = parser.parse_args_into_dataclasses(words, look_for_args_file=False)
    except ValueError as error:
        raise InputError(str(error)) from error
    _check(arguments, training)
    return arguments, training


def _as_flags(settings: dict[str, Any]) -> list[str]:
    """Values stay as they were typed, so that the order 010 is not the number 8."""
    words = []
    for name, value in settings.items():
        flag = f"--{field_name(name)}"
        if isinstance(value, list):
            words += [flag, *map(str, value or ["none"])]
        elif value not in ("", "null", "~"):
            words.append(f"{flag}={json.dumps(value) if isinstance(value, dict) else value}")
    return words


def _trainer_defaults(recipe: Recipe) -> dict[str, Any]:
    return recipe.model_dump(exclude={"epochs", "batch_size", "block_size"}) | {
        "num_train_epochs": recipe.epochs,
        "per_device_train_batch_size": recipe.batch_size,
        "lr_scheduler_type": "inverse_sqrt" if recipe.warmup_steps else "constant",
    }


def _check(arguments: Arguments, training: Any) -> None:
    if not (training.do_train or training.do_eval):
        raise InputError("there is nothing to do: give --do_train, --do_eval or both")
    if not (arguments.model_name_or_path or arguments.model_type or arguments.config_name):
        raise InputError("name a model with --model_type, --config_name or --model_name_or_path")
    if arguments.model_name_or_path and (arguments.config_overrides or arguments.config_name):
        raise InputError("--config_name and --config_overrides are for a new model, not with --model_name_or_path")
    if bool(arguments.dataset_name) == bool(arguments.train_file or arguments.validation_file):
        raise InputError("give either --dataset_name or --train_file and --validation_file")
    if training.label_smoothing_factor:
        raise InputError("--label_smoothing_factor is not supported")
    if training.dataloader_drop_last and training.do_eval:
        raise InputError("--dataloader_drop_last would leave sentences out of the evaluation; evaluate in another run")
    for name in ("block_size", "max_train_samples", "max_eval_samples"):
        if getattr(arguments, name) is not None and getattr(arguments, name) < 1:
            raise InputError(f"--{name} must be at least 1")
    if not 0 < arguments.validation_split_percentage < 100:
        raise InputError("--validation_split_percentage must be from 1 to 99")


def assignments(text: str | None) -> dict[str, Any]:
    """`a=1,b=two` as a mapping."""
    values = {}
    for part in filter(None, (text or "").split(",")):
        name, equals, value = map(str.strip, part.partition("="))
        if not equals:
            raise InputError(f"expected NAME=VALUE, not {part!r}")
        try:
            values[name] = yaml.safe_load(value)
        except yaml.YAMLError:
            values[name] = value
    return values
