"""run_clm.py from its flags to its result files."""

import json
import math
import os
import sys
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from transformers import set_seed

from hf_synlm.arrays import Ints, Sequences
from hf_synlm.data.sources.base import digest_of
from hf_synlm.grammar.loading import wordorder_meaning
from hf_synlm.io.errors import InputError
from hf_synlm.io.files import locked, write_atomically
from hf_synlm.io.notes import kept_notes, note, note_at, printed_notes
from hf_synlm.models.architecture import Neural
from hf_synlm.models.recipe import suitable_batch, suitable_warm_up
from hf_synlm.reporting.cards import MODEL_TAG
from hf_synlm.training.checkpoints import card_of
from hf_synlm.training.run_clm.arguments import Flags, parse_flags
from hf_synlm.training.run_clm.data import Data, load_data
from hf_synlm.training.run_clm.describing import provenance_of
from hf_synlm.training.run_clm.folder import is_resuming, require_free, set_aside_checkpoints
from hf_synlm.training.run_clm.ignored import note_ignored
from hf_synlm.training.run_clm.publishing import Publisher
from hf_synlm.training.run_clm.resuming import checkpoint_to_resume, wordorder_of_checkpoint
from hf_synlm.training.run_clm.setup import Setup, set_up
from hf_synlm.training.run_clm.trainer import ExactTrainer, examples


def main(words: list[str] | None = None) -> None:
    """The script."""
    try:
        with printed_notes():
            train(sys.argv[1:] if words is None else words, "run_clm.py")
    except (InputError, OSError) as error:
        print(f"run_clm.py: {error}", file=sys.stderr)
        sys.exit(2)


def train(words: list[str], program: str) -> dict[str, float]:
    """Returns what it measured in training and evaluation."""
    with kept_notes(passed_on=os.environ.get("RANK", "0") == "0"):
        flags = parse_flags(words, program)
        arguments, training = flags.arguments, flags.training
        is_main = training.should_save
        if is_main and not training.resume_from_checkpoint:  # at once, and again under the lock
            require_free(flags, None)
        set_seed(training.seed)
        with wordorder_meaning(wordorder_of_checkpoint(flags)):
            data = load_data(arguments, training.do_eval)
        if training.do_train and "train" not in data.splits:
            raise InputError("--do_train needs training data: give --train_file")
        setup = set_up(arguments, data, training)
        checkpointing = training.gradient_checkpointing or getattr(training, "activation_checkpointing", False)
        if checkpointing and not setup.model.supports_gradient_checkpointing:
            raise InputError(f"{type(setup.model).__name__} does not support --gradient_checkpointing")
        if not (training.do_train or arguments.model_name_or_path or setup.is_fitted):
            note("without --do_train, this evaluates a model that has learnt nothing")
        note_ignored(flags, data, setup)
        with locked(Path(training.output_dir)) if is_main else nullcontext():
            return _run(flags, data, setup)


def _run(flags: Flags, data: Data, setup: Setup) -> dict[str, float]:
    arguments, training, pushes = flags.arguments, flags.training, flags.training.push_to_hub
    loops = training.do_train and not setup.is_fitted
    wanted = {
        "train": (training.do_train, arguments.max_train_samples),
        "validation": (training.do_eval, arguments.max_eval_samples),
    }
    whole = {
        split: examples(setup.ids(data, split), setup.tokenizer.eos_token_id, setup.block_size)
        for split, (needed, _) in wanted.items()
        if needed
    }
    sets = {split: rows[: wanted[split][1]] for split, rows in whole.items()}
    if loops and not arguments.model_name_or_path:
        with kept_notes(passed_on=not training.resume_from_checkpoint):  # a checkpoint keeps its own
            _suit_the_corpus(flags, setup, sets["train"])
    seen = digest_of(*(example["input_ids"].astype(np.int32) for example in sets["train"])) if loops else None
    results: dict[str, float] = {}  # for the card
    measured: dict[str, float] = {}

    def card() -> str:
        return card_of(setup.model, replace(provenance_of(flags, data, setup, seen), results=results))

    checkpoint = checkpoint_to_resume(flags, setup, card) if loops else None
    out = Path(training.output_dir)
    if training.should_save:
        require_free(flags, checkpoint)
        if training.do_train and not is_resuming(flags, checkpoint):
            set_aside_checkpoints(out)
    card_name = _card_name(out) if training.do_train or pushes else "README.md"
    trainer = ExactTrainer(
        card, card_name, setup.model, training,
        train_dataset=sets.get("train"), eval_dataset=sets.get("validation"), processing_class=setup.tokenizer,
    )  # fmt: skip
    publisher = None
    if pushes and trainer.is_world_process_zero():
        trainer.add_callback(publisher := Publisher(training, flags.hub_token, setup.tokenizer, card_name))
    if training.do_train:
        metrics = trainer.train(checkpoint).metrics if loops else {}
        trainer.save_model()
        trainer.save_state()
        measured = metrics | {"train_samples": len(sets["train"])}
        _report(trainer, "train", measured)
    if training.do_eval:
        metrics = trainer.evaluate()
        results["perplexity"] = metrics["eval_perplexity"]
        if len(sets["validation"]) == len(whole["validation"]):
            mem = setup.encoding and setup.encoding.mem
            plain = data.with_memories("validation", mem)[0] if mem else data.trees["validation"]
            bits = metrics["eval_loss"] * metrics["eval_tokens"] / math.log(2)
            results["bits_per_word"] = bits / len(plain.sentences.tokens)
        evaluated = metrics | results | {"eval_samples": len(sets["validation"])}
        _report(trainer, "eval", evaluated)
        measured = measured | evaluated
        if training.do_train or pushes:
            trainer.save_model()  # the card now has results
    if publisher:
        publisher.upload("End of training")
    return measured


def _suit_the_corpus(flags: Flags, setup: Setup, examples: list[dict[str, Ints]]) -> None:
    """The batch and the warm-up that a study would take, unless they are given."""
    training, family = flags.training, cast(Neural, setup.architecture)
    together = training.gradient_accumulation_steps * training.world_size * max(1, training.n_gpu)
    if "per_device_train_batch_size" not in flags.given:
        size = suitable_batch(family.recipe.batch_size, len(examples) // together)
        if setup.block_size is None and family.averages_over == "tokens":  # it reads sentences, and counts blocks
            ids = Sequences.of(example["input_ids"][1:-1] for example in examples)
            blocks = family.examples(ids, family.recipe)
            size = max(1, round(suitable_batch(family.recipe.batch_size, blocks // together) * len(ids) / blocks))
        training.per_device_train_batch_size = size
    if "warmup_steps" not in flags.given and training.lr_scheduler_type != "constant":
        an_epoch = math.ceil(len(examples) / (training.per_device_train_batch_size * together))
        updates = training.max_steps if training.max_steps > 0 else math.ceil(training.num_train_epochs * an_epoch)
        training.warmup_steps = suitable_warm_up(training.warmup_steps, updates, "the model")


def _card_name(out: Path) -> str:
    readme = out / "README.md"
    if readme.is_file() and f"\n- {MODEL_TAG}\n".encode() not in readme.read_bytes().replace(b"\r", b""):
        note_at(readme, None, "this is not a card of ours, so it stays, and the card is model_card.md")
        return "model_card.md"
    return readme.name


def _report(trainer: ExactTrainer, split: str, metrics: dict[str, Any]) -> None:
    """The Trainer would merge these with the results of whatever ran in the folder before."""
    trainer.log_metrics(split, metrics)
    trainer.save_metrics(split, metrics, combined=False)
    if not trainer.is_world_process_zero():
        return
    out, earlier = Path(trainer.args.output_dir), {}
    if split == "train":
        (out / "eval_results.json").unlink(missing_ok=True)
    else:
        with suppress(OSError, ValueError):
            earlier = json.loads((out / "train_results.json").read_bytes())
    write_atomically(out / "all_results.json", json.dumps(earlier | metrics, indent=4, sort_keys=True))
