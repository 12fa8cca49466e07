"""The command `synlm train`.

Its own options are defined in training/run_clm/options.py, and the rest are those of transformers'
Trainer. It follows run_clm.py, Hugging Face's script for training causal language models.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from inspect import signature
from pathlib import Path
from typing import Any, Literal, ParamSpec

from hf_synlm.io.errors import InputError
from hf_synlm.training.run_clm.options import TrainOptions

Keywords = ParamSpec("Keywords")
Measurements = dict[str, float]


@dataclass(kw_only=True)
class TrainKeywords(TrainOptions):
    """The parameters of `train`: hf_synlm's options, the Trainer's usual flags, and `trainer`.

    The defaults here only fill the signature. `train` passes on just the keywords that it is given.
    """

    config: str | Path | None = field(default=None, kw_only=False)
    output_dir: str | Path | None = None
    do_train: bool = False
    do_eval: bool = False
    num_train_epochs: float | None = None
    max_steps: int | None = None
    learning_rate: float | None = None
    lr_scheduler_type: str | None = None
    warmup_steps: float | None = None
    weight_decay: float | None = None
    per_device_train_batch_size: int | None = None
    per_device_eval_batch_size: int | None = None
    gradient_accumulation_steps: int | None = None
    eval_strategy: Literal["no", "steps", "epoch"] | None = None
    save_strategy: Literal["no", "steps", "epoch", "best"] | None = None
    save_steps: float | None = None
    load_best_model_at_end: bool = False
    resume_from_checkpoint: str | Path | None = None
    seed: int | None = None
    use_cpu: bool = False
    bf16: bool = False
    disable_tqdm: bool | None = None
    push_to_hub: bool = False
    hub_model_id: str | None = None
    trainer: Mapping[str, Any] | None = None


def _with_parameters_of(
    keywords: Callable[Keywords, object],
) -> Callable[[Callable[..., Measurements]], Callable[Keywords, Measurements]]:
    """Give a function a dataclass's parameters, for type checkers and for `help`."""

    def decorate(function: Callable[..., Measurements]) -> Callable[Keywords, Measurements]:
        typed = signature(keywords).replace(return_annotation=Measurements)
        function.__signature__ = typed  # type: ignore[attr-defined]
        return function

    return decorate


@_with_parameters_of(TrainKeywords)
def train(config: str | Path | None = None, **keywords: Any) -> Measurements:
    """Train and evaluate one model, with the flags of run_clm.py.

    The data is `train_file` or `dataset_name`. The model is a new one of a `model_type`, such as
    `lstm` or `rnng-td`, or the checkpoint `model_name_or_path`. `synlm train --help` describes the
    other keywords. `dataset_options` and `config_overrides` may be dictionaries, and `trainer`
    takes any other flags of transformers' Trainer, as in `{"adam_epsilon": 1e-6}`.

    Args:
        config: A JSON or YAML file of flags. Keywords win over it.

    Returns:
        The measurements that are also written to all_results.json.

    >>> train(model_type="lstm", train_file="text.txt", do_train=True, output_dir="lstm")
    """
    from hf_synlm.training.run_clm import main
    from hf_synlm.training.run_clm.settings import read_keywords

    # Any flag of the Trainer works as a keyword too, though editors do not offer it.
    unlisted = [name for name in keywords if name not in TrainKeywords.__dataclass_fields__]
    settings = {name: keywords.pop(name) for name in unlisted}
    # This is `keywords.get("trainer")`, but passing `**keywords` to the dataclass lets an editor
    # that only reads the source find their names.
    of_trainer = TrainKeywords(**keywords).trainer or {}
    settings |= {name: value for name, value in keywords.items() if name != "trainer"}
    for name in of_trainer:
        if settings.get(name) is not None:
            raise InputError(f"{name} is given twice, as a keyword and in `trainer`; keep one")
    return main.train(read_keywords(config, {**settings, **of_trainer}))
