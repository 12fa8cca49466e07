"""run_clm.py from its flags to its result files."""

import math
import sys
from pathlib import Path
from typing import Any

from transformers import set_seed
from transformers.trainer_utils import get_last_checkpoint

from hf_synlm.inputs.errors import InputError
from hf_synlm.report.cards import model_card
from hf_synlm.training.checkpoints import Provenance
from hf_synlm.training.clm.arguments import Arguments, parse_arguments
from hf_synlm.training.clm.data import load_data
from hf_synlm.training.clm.setup import FITTED_TYPES, Setup, set_up
from hf_synlm.training.clm.trainer import ExactTrainer, examples

_RECIPE_FLAGS = (
    "num_train_epochs", "max_steps", "per_device_train_batch_size", "gradient_accumulation_steps", "world_size",
    "learning_rate", "warmup_steps", "adam_beta1", "adam_beta2", "weight_decay", "max_grad_norm", "seed", "bf16",
)  # fmt: skip


def main(words: list[str] | None = None) -> None:
    try:
        run(*parse_arguments(sys.argv[1:] if words is None else words))
    except InputError as error:
        print(f"run_clm.py: {error}", file=sys.stderr)
        sys.exit(2)


def run(arguments: Arguments, training: Any) -> None:
    set_seed(training.seed)
    data = load_data(arguments, training.do_eval)
    if training.do_train and "train" not in data.splits:
        raise InputError("--do_train needs training data: give --train_file")
    checkpoint = _checkpoint(training)
    setup = set_up(arguments, data, training)
    is_fitted = setup.model.config.model_type in FITTED_TYPES
    if training.gradient_checkpointing and not setup.model.supports_gradient_checkpointing:
        raise InputError(f"{type(setup.model).__name__} does not support --gradient_checkpointing")
    if not (training.do_train or arguments.model_name_or_path or is_fitted):
        print("warning: without --do_train, this evaluates a model that has learnt nothing", file=sys.stderr)
    wanted = {
        "train": (training.do_train, arguments.max_train_samples),
        "validation": (training.do_eval, arguments.max_eval_samples),
    }
    sets = {
        split: examples(setup.ids(data.simplified[split]), setup.tokenizer.eos_token_id, setup.block_size)[:most]
        for split, (needed, most) in wanted.items()
        if needed
    }
    provenance = Provenance(
        data.name,
        arguments.dataset_config_name,
        data.grammar_digest,
        data.settings,
        _recipe(setup, training),
        "validation",
    )
    trainer = ExactTrainer(
        lambda: model_card(setup.model.config, vars(provenance)), model=setup.model, args=training,
        train_dataset=sets.get("train"), eval_dataset=sets.get("validation"), processing_class=setup.tokenizer,
    )  # fmt: skip
    if training.do_train:
        metrics = {} if is_fitted else trainer.train(checkpoint).metrics
        trainer.save_model()
        trainer.save_state()
        _report(trainer, "train", metrics | {"train_samples": len(sets["train"])})
    if training.do_eval:
        metrics = trainer.evaluate()
        provenance.results["perplexity"] = metrics["eval_perplexity"]
        if arguments.max_eval_samples is None:
            words = len(data.splits["validation"].sentences.tokens)
            provenance.results["bits_per_word"] = metrics["eval_loss"] * metrics["eval_tokens"] / math.log(2) / words
        _report(trainer, "eval", metrics | provenance.results | {"eval_samples": len(sets["validation"])})
    if training.push_to_hub:
        trainer.push_to_hub()
    elif training.do_train and training.do_eval:
        trainer.save_model()  # the card now has results


def _checkpoint(training: Any) -> str | None:
    named = training.resume_from_checkpoint
    if named and named.lower() in ("true", "latest"):
        named = get_last_checkpoint(training.output_dir) if Path(training.output_dir).is_dir() else None
        if named is None:
            raise InputError(f"{training.output_dir} has no checkpoint to resume from")
    if named and not (Path(named) / "trainer_state.json").is_file():
        raise InputError(f"{named} is not a checkpoint of the Trainer")
    return named


def _recipe(setup: Setup, training: Any) -> dict[str, Any]:
    config = setup.model.config
    if config.model_type in FITTED_TYPES:
        return {name: getattr(config, name) for name in ("order", "window", "mem") if hasattr(config, name)}
    schedule = {"lr_scheduler_type": training.lr_scheduler_type.value, "block_size": setup.block_size}
    return {name: getattr(training, name) for name in _RECIPE_FLAGS} | schedule


def _report(trainer: ExactTrainer, split: str, metrics: dict[str, Any]) -> None:
    trainer.log_metrics(split, metrics)
    trainer.save_metrics(split, metrics)
