"""What the card says of a run of run_clm.py."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from hf_synlm.training.checkpoints import Provenance, gold_units
from hf_synlm.training.run_clm.arguments import Flags
from hf_synlm.training.run_clm.data import Data, local_name
from hf_synlm.training.run_clm.setup import Setup

_RECIPE_FLAGS = (
    "per_device_train_batch_size", "gradient_accumulation_steps", "world_size", "learning_rate", "warmup_steps",
    "adam_beta1", "adam_beta2", "weight_decay", "max_grad_norm", "seed", "bf16",
)  # fmt: skip


def provenance_of(flags: Flags, data: Data, setup: Setup, tokens_digest: str | None) -> Provenance:
    arguments, training = flags.arguments, flags.training
    opened = arguments.model_name_or_path
    is_trained = bool(training.do_train or (setup.is_fitted and not opened))
    tokenizer = arguments.tokenizer_name or opened
    read = "blocks" if setup.block_size else "sentences"
    settings = data.provenance.data_settings | data.tokens.model_dump()
    if setup.architecture.learning != "trees":
        settings["tokenizer"] = f"that of {local_name(tokenizer)}" if tokenizer else arguments.tokenizer_type
    if is_trained and arguments.max_train_samples:
        settings["trained on"] = f"at most the first {arguments.max_train_samples:,} {read}"
    if tokens_digest:
        settings["training tokens' SHA-256"] = tokens_digest
    if training.do_eval and arguments.max_eval_samples:
        settings["evaluated on"] = f"at most the first {arguments.max_eval_samples:,} {read}"
    source = data.provenance.source
    if arguments.validation_file and training.do_eval:  # the results are of that file, and not of the training file
        source = source | {"evaluated_on": Path(arguments.validation_file).name}
    return replace(
        data.provenance, source=source, data_settings=settings, recipe=_recipe(setup, training) if is_trained else {},
        split="validation", units=gold_units(setup.encoding, setup.block_size),
        base_model=opened and local_name(opened), is_trained=is_trained,
    )  # fmt: skip


def _recipe(setup: Setup, training: Any) -> dict[str, Any]:
    if setup.is_fitted:
        return setup.fitted_with | ({"seed": training.seed} if "steps" in setup.fitted_with else {})
    length = "max_steps" if training.max_steps > 0 else "num_train_epochs"
    schedule = {"lr_scheduler_type": training.lr_scheduler_type.value}
    blocks = {"block_size": setup.block_size} if setup.block_size else {}
    shuffling = {"data_seed": training.data_seed} if training.data_seed is not None else {}
    return {name: getattr(training, name) for name in (length, *_RECIPE_FLAGS)} | shuffling | schedule | blocks
