"""One run of `train`, from its flags to its result files."""

import json
import math
import os
import sys
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
from transformers import set_seed

from hf_synlm.arrays import Sequences
from hf_synlm.data.sources.base import digest_of
from hf_synlm.grammar.loading import wordorder_meaning
from hf_synlm.io.errors import InputError
from hf_synlm.io.files import locked, write_atomically
from hf_synlm.io.notes import kept_notes, note, printed_notes
from hf_synlm.models.architecture import Neural
from hf_synlm.models.recipe import suitable_batch, suitable_warm_up
from hf_synlm.training.checkpoints import Provenance, card_of, gold_units
from hf_synlm.training.run_clm.corpus import TrainingCorpus, load_corpus, public_name
from hf_synlm.training.run_clm.flags import Flags, note_flags_without_effect, parse_flags
from hf_synlm.training.run_clm.model import ModelSetup, set_up_model
from hf_synlm.training.run_clm.output import (
    CARD,
    HubUploader,
    ModelFolder,
    require_free,
    resumes_in_place,
    set_aside_checkpoints,
)
from hf_synlm.training.run_clm.resumption import checkpoint_to_resume, wordorder_of_checkpoint
from hf_synlm.training.run_clm.trainer import ExactTrainer, Example, examples

_RECIPE_FLAGS = (
    "per_device_train_batch_size",
    "gradient_accumulation_steps",
    "world_size",
    "learning_rate",
    "warmup_steps",
    "adam_beta1",
    "adam_beta2",
    "weight_decay",
    "max_grad_norm",
    "seed",
    "bf16",
)


def main(words: list[str] | None = None) -> None:
    """The script run_clm.py."""
    try:
        with printed_notes():
            train(sys.argv[1:] if words is None else words, "run_clm.py")
    except (InputError, OSError) as error:
        print(f"run_clm.py: {error}", file=sys.stderr)
        sys.exit(2)


def train(words: list[str], program: str) -> dict[str, float]:
    """Do what a command line's flags say, and return the measurements of training and evaluation."""
    with kept_notes(passed_on=os.environ.get("RANK", "0") == "0"):
        flags = parse_flags(words, program)
        options, training = flags.options, flags.training
        if (
            training.should_save and not training.resume_from_checkpoint
        ):  # at once, and again under the lock
            require_free(flags, resumed=None)
        set_seed(training.seed)
        with wordorder_meaning(wordorder_of_checkpoint(flags)):
            corpus = load_corpus(options, needs_validation=training.do_eval)
        if training.do_train and "train" not in corpus.splits:
            raise InputError("--do_train needs training data: give --train_file")
        setup = set_up_model(options, corpus, training)
        if not (training.do_train or options.model_name_or_path or setup.is_fitted):
            note("without --do_train, this evaluates a model that has learnt nothing")
        note_flags_without_effect(flags, corpus, setup)
        with locked(Path(training.output_dir)) if training.should_save else nullcontext():
            return _TrainingRun(flags, corpus, setup).run()


class _TrainingRun:
    """The training and evaluation of a model that is set up. `results` are those that its card shows."""

    def __init__(self, flags: Flags, corpus: TrainingCorpus, setup: ModelSetup) -> None:
        self.flags, self.corpus, self.setup = flags, corpus, setup
        self.options, self.training = flags.options, flags.training
        self.uses_the_loop = self.training.do_train and not setup.is_fitted
        self.train_set = (
            self._examples("train")[: self.options.max_train_samples]
            if self.training.do_train
            else []
        )
        self.whole_eval_set = self._examples("validation") if self.training.do_eval else []
        self.eval_set = self.whole_eval_set[: self.options.max_eval_samples]
        self.parsed_trees = None
        if self.training.do_eval and setup.is_parser and self.options.max_parsed_samples:
            self.parsed_trees = corpus.trees["validation"].first(
                min(self.options.max_parsed_samples, len(self.eval_set))
            )
        self.results: dict[str, float] = {}

    @cached_property
    def tokens_digest(self) -> str:
        return digest_of(*(example["input_ids"].astype(np.int32) for example in self.train_set))

    def _examples(self, split: str) -> list[Example]:
        return examples(
            self.setup.ids(self.corpus, split),
            self.setup.tokenizer.eos_token_id,
            self.setup.block_size,
        )

    def run(self) -> dict[str, float]:
        flags, training, out = self.flags, self.training, Path(self.training.output_dir)
        if self.uses_the_loop and not self.options.model_name_or_path:
            with kept_notes(
                passed_on=not training.resume_from_checkpoint
            ):  # a checkpoint keeps its batch and warm-up
                self._suit_batch_and_warm_up()
        checkpoint = (
            checkpoint_to_resume(flags, self.setup, self.card) if self.uses_the_loop else None
        )
        if training.should_save:
            require_free(flags, checkpoint)
            if training.do_train and not resumes_in_place(flags, checkpoint):
                set_aside_checkpoints(out)
        pushes = training.push_to_hub  # the trainer turns it off
        saves = training.do_train or pushes
        trainer = ExactTrainer(
            self.setup.model,
            training,
            card=self.card,
            card_name=ModelFolder(out).card_name if saves else CARD,
            train_dataset=self.train_set or None,
            eval_dataset=self.eval_set or None,
            processing_class=self.setup.tokenizer,
        )
        uploader = None
        if pushes and trainer.is_world_process_zero():
            trainer.add_callback(
                uploader := HubUploader(flags, self.setup.tokenizer, trainer.card_name)
            )
        measured: dict[str, float] = {}
        if training.do_train:
            measured |= self._train(trainer, checkpoint)
        if training.do_eval:
            measured |= self._evaluate(trainer)
            if saves:
                trainer.save_model()  # the card now has results
        if uploader:
            uploader.upload("End of training")
        return measured

    def _suit_batch_and_warm_up(self) -> None:
        """Take the batch size and the warm-up that a study would take for this corpus, unless they are given."""
        training, family, given = (
            self.training,
            cast(Neural, self.setup.architecture),
            self.flags.given,
        )
        batches_an_update = (
            training.gradient_accumulation_steps * training.world_size * max(1, training.n_gpu)
        )
        if "per_device_train_batch_size" not in given:
            size = suitable_batch(
                family.recipe.batch_size, len(self.train_set) // batches_an_update
            )
            if self.setup.block_size is None and family.averages_over == "tokens":
                # This model reads sentences, but its recipe counts blocks.
                sentences = Sequences.of(example["input_ids"][1:-1] for example in self.train_set)
                blocks = family.examples(sentences, family.recipe)
                blocks_a_batch = suitable_batch(
                    family.recipe.batch_size, blocks // batches_an_update
                )
                size = max(1, round(blocks_a_batch * len(sentences) / blocks))
            training.per_device_train_batch_size = size
        if "warmup_steps" not in given and training.lr_scheduler_type != "constant":
            an_epoch = math.ceil(
                len(self.train_set) / (training.per_device_train_batch_size * batches_an_update)
            )
            updates = (
                training.max_steps
                if training.max_steps > 0
                else math.ceil(training.num_train_epochs * an_epoch)
            )
            training.warmup_steps = suitable_warm_up(training.warmup_steps, updates, "the model")

    def _train(self, trainer: ExactTrainer, checkpoint: str | None) -> dict[str, float]:
        metrics = trainer.train(checkpoint).metrics if self.uses_the_loop else {}
        trainer.save_model()
        trainer.save_state()
        return _saved_results(trainer, "train", metrics | {"train_samples": len(self.train_set)})

    def _evaluate(self, trainer: ExactTrainer) -> dict[str, float]:
        metrics = trainer.evaluate()
        self.results["perplexity"] = metrics["eval_perplexity"]
        if len(self.eval_set) == len(self.whole_eval_set):
            mem = self.setup.encoding and self.setup.encoding.mem
            plain = (
                self.corpus.with_memories("validation", mem)[0]
                if mem
                else self.corpus.trees["validation"]
            )
            bits = metrics["eval_loss"] * metrics["eval_tokens"] / math.log(2)
            self.results["bits_per_word"] = bits / len(plain.sentences.tokens)
        if self.parsed_trees is not None and trainer.is_world_process_zero():
            self.results["bracket_f1"] = self.setup.bracket_f1(self.parsed_trees)
            metrics["parsed_samples"] = len(self.parsed_trees)
        return _saved_results(
            trainer, "eval", metrics | self.results | {"eval_samples": len(self.eval_set)}
        )

    def card(self) -> str:
        """The model card, with the results so far."""
        return card_of(self.setup.model, self._provenance())

    def _provenance(self) -> Provenance:
        options, training, setup, corpus = self.options, self.training, self.setup, self.corpus
        opened, tokenizer = (
            options.model_name_or_path,
            options.tokenizer_name or options.model_name_or_path,
        )
        is_trained = bool(training.do_train or (setup.is_fitted and not opened))
        unit = "blocks" if setup.block_size else "sentences"
        settings = corpus.provenance.data_settings | corpus.tokens.model_dump()
        if not setup.is_windowed:
            settings["tokenizer"] = (
                f"that of {public_name(tokenizer)}" if tokenizer else options.tokenizer_type
            )
            settings["vocab_size"] = None if tokenizer else options.vocab_size
        if is_trained and options.max_train_samples:
            settings["trained on"] = f"at most the first {options.max_train_samples:,} {unit}"
        if self.uses_the_loop:
            settings["training tokens' SHA-256"] = self.tokens_digest
        if training.do_eval and options.max_eval_samples:
            settings["evaluated on"] = f"at most the first {options.max_eval_samples:,} {unit}"
        units = gold_units(setup.encoding, setup.block_size)
        if self.parsed_trees is not None:
            units["bracket_f1"] = (
                f"cent, of the labelled brackets of the first {len(self.parsed_trees):,} sentences"
            )
        source = corpus.provenance.source
        if (
            options.validation_file and training.do_eval
        ):  # the results are of that file, not of the training file
            source = source | {"evaluated_on": Path(options.validation_file).name}
        return replace(
            corpus.provenance,
            source=source,
            data_settings=settings,
            recipe=self._recipe() if is_trained else {},
            split="validation",
            results=self.results,
            units=units,
            base_model=public_name(opened) if opened else None,
            is_trained=is_trained,
        )

    def _recipe(self) -> dict[str, Any]:
        training, setup = self.training, self.setup
        if setup.is_fitted:
            return setup.fitted_with | (
                {"seed": training.seed} if "steps" in setup.fitted_with else {}
            )
        length = "max_steps" if training.max_steps > 0 else "num_train_epochs"
        recipe = {name: getattr(training, name) for name in (length, *_RECIPE_FLAGS, "data_seed")}
        recipe |= {
            "lr_scheduler_type": training.lr_scheduler_type.value,
            "block_size": setup.block_size,
        }
        return {name: value for name, value in recipe.items() if value is not None}


def _saved_results(trainer: ExactTrainer, split: str, metrics: dict[str, Any]) -> dict[str, Any]:
    """Print and save a split's results. The Trainer would merge them with those of any earlier run in the folder."""
    trainer.log_metrics(split, metrics)
    trainer.save_metrics(split, metrics, combined=False)
    if trainer.is_world_process_zero():
        out, of_training = Path(trainer.args.output_dir), {}
        if split == "train":
            (out / "eval_results.json").unlink(missing_ok=True)
        else:
            with suppress(OSError, ValueError):
                of_training = json.loads((out / "train_results.json").read_bytes())
        write_atomically(
            out / "all_results.json", json.dumps(of_training | metrics, indent=4, sort_keys=True)
        )
    return metrics
