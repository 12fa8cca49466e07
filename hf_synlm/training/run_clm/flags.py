"""Parsing and checking the flags of `train`, from a command line, a JSON or YAML file, or Python keywords."""

import argparse
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, get_args

from transformers import HfArgumentParser, TrainingArguments
from transformers.hf_argparser import string_to_bool

from hf_synlm.data.subwords import SPECIAL_TOKENS
from hf_synlm.io.documents import field_name, parse_value, read_yaml
from hf_synlm.io.errors import InputError, error_at
from hf_synlm.io.files import read_text
from hf_synlm.io.notes import note
from hf_synlm.models.architecture import Neural
from hf_synlm.models.recipe import Recipe
from hf_synlm.registration import DATASETS
from hf_synlm.training.run_clm.corpus import HELD_OUT, TrainingCorpus
from hf_synlm.training.run_clm.model import ModelSetup, model_named, new_design
from hf_synlm.training.run_clm.options import UNUSED, TrainOptions, choices_of

_AT_LEAST_1 = re.compile(
    r"block_size|max_(train|eval)_samples|gradient_accumulation_steps|per_device_\w+_batch_size"
)
_AT_LEAST_0 = re.compile(
    r"learning_rate|num_train_epochs|weight_decay|max_grad_norm|adam_beta\d|seed|max_parsed_samples"
)
_UNDER = {"adam_beta1": 1, "adam_beta2": 1, "seed": 2**32, "validation_split_percentage": 100}
_DOTTED_STEPS = re.compile(r"(--\w+_steps)[= ]([1-9]\d{0,2})\.000(?!\S)")
_BETWEEN_COMMAS = re.compile(r"""(?:\[[^\]]*\]|\{[^}]*\}|(?<==)"[^"]*"|(?<==)'[^']*'|[^,])+""")
_NOTHING = ("", "null", "Null", "NULL", "~", None)
_OPTIONS = {option.name: option for option in fields(TrainOptions)}
_ASSIGNMENT_LISTS = ("dataset_options", "config_overrides")
_LOOP_FLAGS = """
    num_train_epochs max_steps learning_rate lr_scheduler_type lr_scheduler_kwargs warmup_steps optim optim_args
    weight_decay adam_beta1 adam_beta2 adam_epsilon max_grad_norm per_device_train_batch_size
    gradient_accumulation_steps resume_from_checkpoint load_best_model_at_end save_steps save_total_limit eval_strategy
    eval_steps data_seed neftune_noise_alpha
""".split()  # noqa: SIM905
_HUB_FLAGS = ("hub_model_id", "hub_token", "hub_private_repo", "hub_strategy", "hub_revision")
_OTHER_TASKS_FLAGS = (
    "do_predict",
    "label_names",
    "prediction_loss_only",
    "batch_eval_metrics",
    "include_for_metrics",
)


@dataclass(frozen=True)
class Flags:
    """Our `options`, the Trainer's arguments as `training`, and the names of the flags that the user has `given`.

    `hub_token` is kept out of `training`, which the Trainer saves.
    """

    options: TrainOptions
    training: Any
    given: frozenset[str]
    hub_token: str | None


class _FlagParser(HfArgumentParser):
    def __init__(self, program: str) -> None:
        super().__init__(
            TrainingArguments, prog=program, usage="%(prog)s [FILE.json | FILE.yaml] [FLAGS]"
        )
        self.add_argument("--help_all", action="help", help=argparse.SUPPRESS)
        for name, option in _OPTIONS.items():
            python_type, text = get_args(option.type)
            reading: dict[str, Any] = {"choices": choices_of(python_type) or None}
            if python_type in (bool, bool | None):
                reading = {"type": string_to_bool, "nargs": "?", "const": True}
            elif python_type in (int, int | None):
                reading = {"type": int}
            self.add_argument(*_spellings(name), default=option.default, help=text, **reading)
            if option.default is True:
                self.add_argument(
                    *_spellings(f"no_{name}"),
                    dest=name,
                    action="store_false",
                    help=argparse.SUPPRESS,
                )

    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def _spellings(name: str) -> list[str]:
    return list(dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}"]))


def parse_flags(words: list[str], program: str = "run_clm.py") -> Flags:
    """Read flags, or a JSON or YAML file and then any flags that override it."""
    if (
        words
        and words[0].lower().endswith((".json", ".yaml", ".yml"))
        and not words[0].startswith("-")
    ):
        words = [*flags_in(words[0]), *words[1:]]
    parser = _FlagParser(program)
    unset = dict.fromkeys(vars(parser.parse_args([])), ...)
    parsed, unknown = parser.parse_known_args(words, argparse.Namespace(**unset))
    if unknown:
        raise InputError(f"unknown argument {unknown[0].partition('=')[0]}; --help lists them")
    if dotted := _DOTTED_STEPS.search(" ".join(words)):
        raise InputError(
            f"{dotted[1]}: {dotted[2]}.000 could mean {dotted[2]} or {dotted[2]}000; write one of those"
        )
    given = {name: value for name, value in vars(parsed).items() if value is not ...}
    _check_ranges(given)
    ours = {name: given[name] for name in given.keys() & _OPTIONS.keys()}
    ours |= {name: _assignments(ours.get(name), f"--{name}") for name in _ASSIGNMENT_LISTS}
    options = TrainOptions(**ours)
    _check_options(options)
    stock = {name: value for name, value in given.items() if name not in ours}
    stock = _trainer_defaults(options, stock) | stock
    hub_token = stock.pop("hub_token", None)
    try:
        training = TrainingArguments(**stock)
    except (ValueError, ImportError) as error:
        raise InputError(" ".join(str(error).split())) from error
    _check_training(training)
    return Flags(options, training, frozenset(given), hub_token)


def flags_in(path: str) -> list[str]:
    """The flags of a JSON or YAML file. Values stay as they were typed, so that the order 010 is not the number 8."""
    settings = (
        _read_json(path) if Path(path).suffix.lower() == ".json" else read_yaml(path, as_text=True)
    )
    return flags_of(
        _once_each([(field_name(key).lstrip("_"), value) for key, value in settings.items()], path)
    )


def flags_of(settings: Mapping[str, Any]) -> list[str]:
    """Settings as they would be typed on a command line."""
    words = []
    for name, value in settings.items():
        if name in _ASSIGNMENT_LISTS and isinstance(value, Mapping):
            value = [f"{key}={_as_typed(item)}" for key, item in value.items()]
        if name in _ASSIGNMENT_LISTS and isinstance(value, list):
            value = ",".join(map(str, value))
        if isinstance(value, list):
            words += [f"--{name}", *map(str, value or ["none"])]
        elif value not in _NOTHING:
            words.append(
                f"--{name}={json.dumps(value) if isinstance(value, dict) else str(value).strip()}"
            )
    return words


def _as_typed(value: Any) -> str:
    """A value of NAME=VALUE. It is quoted if a comma would split it."""
    is_plain = isinstance(value, str | Path) and "," not in str(value)
    return str(value) if is_plain else json.dumps(value, default=str, ensure_ascii=False)


def _read_json(path: str) -> dict[str, Any]:
    """YAML's reader refuses the tabs that JSON may be indented with, but takes comments and a last comma."""
    try:
        pairs_hook = partial(_once_each, source=path)
        settings = json.loads(
            read_text(path), parse_int=str, parse_float=str, object_pairs_hook=pairs_hook
        )
    except (json.JSONDecodeError, RecursionError):
        return read_yaml(path, as_text=True)
    if not isinstance(settings, dict):
        raise error_at(path, None, 'expected one object, like {"model_type": "lstm"}')
    return settings


def _assignments(text: str | None, flag: str) -> dict[str, Any]:
    """`a=1,b=two,c=[3,4]` as a mapping."""
    pairs = []
    for part in filter(str.strip, _BETWEEN_COMMAS.findall(text or "")):
        name, equals, value = map(str.strip, part.partition("="))
        if not (name and equals and value):
            raise InputError(f"{flag}: expected NAME=VALUE between the commas, not {part!r}")
        try:
            pairs.append((name, None if value == "None" else parse_value(value)))
        except InputError:
            pairs.append((name, value))
    return _once_each(pairs, flag)


def _once_each(pairs: list[tuple[str, Any]], source: str) -> dict[str, Any]:
    names = [name for name, _ in pairs]
    if len(set(names)) < len(names):
        raise error_at(source, None, f"{max(names, key=names.count)} is given twice")
    return dict(pairs)


def _trainer_defaults(options: TrainOptions, given: dict[str, Any]) -> dict[str, Any]:
    """A new model's defaults are its family's recipe."""
    defaults = (
        {"greater_is_better": False}
        if given.get("metric_for_best_model", "").endswith("perplexity")
        else {}
    )
    if options.model_name_or_path:
        return defaults
    architecture = new_design(options).architecture
    recipe = architecture.recipe if isinstance(architecture, Neural) else Recipe()
    return {
        **defaults,
        **recipe.model_dump(
            include={"learning_rate", "warmup_steps", "adam_beta2", "weight_decay", "max_grad_norm"}
        ),
        "num_train_epochs": recipe.epochs,
        "per_device_train_batch_size": recipe.batch_size,
        "lr_scheduler_type": "inverse_sqrt"
        if recipe.warmup_steps or given.get("warmup_steps")
        else "constant",
    }


def _check_ranges(given: dict[str, Any]) -> None:
    for name, value in given.items():
        for least, names in ((1, _AT_LEAST_1), (0, _AT_LEAST_0)):
            if names.fullmatch(name) and not least <= value < math.inf:
                raise InputError(f"--{name} must be a number of at least {least}")
        if name in _UNDER and value >= _UNDER[name]:
            raise InputError(f"--{name} must be under {_UNDER[name]}")


def _check_options(options: TrainOptions) -> None:
    if not (options.model_name_or_path or options.model_type or options.config_name):
        raise InputError(
            "name a model with --model_type, --config_name or --model_name_or_path; see --help"
        )
    if options.model_name_or_path and (options.config_overrides or options.config_name):
        raise InputError(
            "--config_name and --config_overrides are for a new model, not with --model_name_or_path"
        )
    if bool(options.dataset_name) == bool(options.files):
        raise InputError("give either --dataset_name or --train_file and --validation_file")
    if options.vocab_size is not None and options.vocab_size <= len(SPECIAL_TOKENS):
        raise InputError(f"--vocab_size must be more than the {len(SPECIAL_TOKENS)} special tokens")
    if options.validation_split_percentage < 1:
        raise InputError("--validation_split_percentage must be from 1 to 99")


def _check_training(training: Any) -> None:
    if not (training.do_train or training.do_eval):
        raise InputError("there is nothing to do: give --do_train, --do_eval or both")
    if training.label_smoothing_factor:
        raise InputError("--label_smoothing_factor is not supported")
    if training.dataloader_drop_last and training.do_eval:
        raise InputError(
            "--dataloader_drop_last would leave sentences out of the evaluation; evaluate in another run"
        )
    if (training.metric_for_best_model or "loss").removeprefix("eval_") not in (
        "loss",
        "perplexity",
        "accuracy",
    ):
        raise InputError("--metric_for_best_model must be loss, perplexity or accuracy")


def note_flags_without_effect(flags: Flags, corpus: TrainingCorpus, setup: ModelSetup) -> None:
    for applies, names, cause in _flags_without_effect(flags, corpus, setup):
        if applies and (given := [f"--{name}" for name in names if name in flags.given]):
            note(f"{', '.join(given)} had no effect: {cause}")


def _flags_without_effect(
    flags: Flags, corpus: TrainingCorpus, setup: ModelSetup
) -> Iterator[tuple[object, Iterable[str], str]]:
    """Each case as a condition, the flags that do nothing under it, and the reason."""
    options, training = flags.options, flags.training
    is_opened = bool(options.model_name_or_path)
    unused = [option for option in _OPTIONS.values() if UNUSED in get_args(option.type)]
    changed = [option.name for option in unused if getattr(options, option.name) != option.default]
    yield True, changed, "that is accepted only for the stock script's sake"
    yield (
        True,
        [name for name in _OTHER_TASKS_FLAGS if getattr(training, name)],
        "evaluation always scores every token",
    )
    yield not training.push_to_hub, _HUB_FLAGS, "--push_to_hub was not given"

    if is_opened and options.model_type:
        named, config = model_named(options.model_type), setup.model.config
        differs = any(getattr(config, name, None) != value for name, value in named.fields.items())
        differs = differs or bool(named.actions and named.strategy != setup.strategy)
        yield differs, ["model_type"], f"the model is that of {options.model_name_or_path}"
    yield (
        not is_opened and options.dtype != "float32",
        ["dtype"],
        "a new model is float32; see --bf16",
    )
    yield (
        is_opened or options.tokenizer_name,
        ["tokenizer_type", "vocab_size"],
        "no tokenizer is trained",
    )
    has_whole_words = setup.is_windowed and not is_opened
    yield (
        has_whole_words and options.tokenizer_type != "word",
        ["tokenizer_type"],
        "this model reads whole words",
    )
    yield has_whole_words, ["vocab_size"], "this model knows every word of its training data"
    yield (
        not setup.is_parser,
        ["max_parsed_samples"],
        "only an RNNG or a Transformer Grammar is asked to parse",
    )
    yield setup.block_size is None, ["block_size"], "this model reads whole sentences"

    yield options.files, ["dataset_config_name"], "it goes with --dataset_name"
    yield (
        options.dataset_name in DATASETS or not corpus.has_trees,
        ["tags"],
        "it is for a user's own trees",
    )
    yield (
        not training.do_eval,
        ["validation_file", "max_eval_samples", "max_parsed_samples"],
        "--do_eval was not given",
    )
    holds_out = HELD_OUT in corpus.provenance.data_settings
    yield not holds_out, ["validation_split_percentage"], "nothing had to be held out"
    yield (
        is_opened and not (training.do_train or holds_out),
        ["train_file"],
        "--do_train was not given",
    )

    if setup.is_fitted and not is_opened:
        used = {"max_steps"} if "steps" in setup.fitted_with else set()
        yield (
            True,
            [name for name in _LOOP_FLAGS if name not in used],
            "this model is fitted in one go",
        )
    elif not training.do_train:
        yield True, [*_LOOP_FLAGS, "max_train_samples"], "--do_train was not given"
    else:
        yield training.max_steps > 0, ["num_train_epochs"], "--max_steps sets the length"
        is_constant = training.lr_scheduler_type == "constant"
        yield (
            is_constant and training.warmup_steps,
            ["warmup_steps"],
            "the constant schedule has no warm-up",
        )
        yield training.eval_strategy != "steps", ["eval_steps"], "--eval_strategy is not steps"
        yield training.save_strategy != "steps", ["save_steps"], "--save_strategy is not steps"
