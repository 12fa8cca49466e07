"""One run of `synlm train`, from its flags to its result files.

It checks the flags, reads the corpus and sets up the model, and then trains, evaluates and uploads.
A neural model learns in the loop of transformers' Trainer. An n-gram, or a windowed model, which
sees only the last few words, is "fitted": it is complete once it is set up, and the Trainer only
evaluates and saves it. An example is a sentence, or a block of `block_size` tokens if that is set.

A recipe is the settings of a training. The default one is the converging recipe, which plans the
training from the corpus and is guided by the validation loss.
"""

import math
import os
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from transformers import set_seed

from hf_synlm.data.sources.base import digest_of
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import kept_notes, note, printed_notes
from hf_synlm.io.overwriting import writing_to
from hf_synlm.models.converging import ConvergingRecipe, CorpusFacts
from hf_synlm.training.checkpoints import Provenance, card_of, gold_units
from hf_synlm.training.run_clm.converging_trainer import ConvergingTrainer
from hf_synlm.training.run_clm.corpus import TrainingCorpus, load_corpus, public_name
from hf_synlm.training.run_clm.examples import Example, examples
from hf_synlm.training.run_clm.flags import Flags, checked_flags
from hf_synlm.training.run_clm.model import ModelSetup, set_up_model
from hf_synlm.training.run_clm.output import CARD, ModelFolder, require_free, reserved
from hf_synlm.training.run_clm.recipes import plan_to_converge, recipe_values, suit_to_corpus
from hf_synlm.training.run_clm.record import RECORD_FILE, TrainingRecord
from hf_synlm.training.run_clm.settings import Request, read_command_line
from hf_synlm.training.run_clm.trainer import ExactTrainer
from hf_synlm.training.run_clm.unused_flags import note_flags_without_effect
from hf_synlm.training.run_clm.upload import HubUploader
from hf_synlm.trees.forest import Forest

Measurements = dict[str, float]


def main(words: list[str] | None = None) -> None:
    """Run the script run_clm.py with the arguments `words`, or else with those of the process."""
    try:
        with printed_notes():
            train(read_command_line(sys.argv[1:] if words is None else words))
    except (InputError, OSError) as error:
        print(f"run_clm.py: {error}", file=sys.stderr)
        sys.exit(2)


def train(request: Request) -> Measurements:
    """Train and evaluate one model.

    Args:
        request: The settings that the user gave.

    Returns:
        The measurements of the training and of the evaluation.
    """
    # torchrun numbers its processes in RANK. Only the first shows notes, so each appears once.
    is_first_process = os.environ.get("RANK", "0") == "0"
    with kept_notes(passed_on=is_first_process):
        flags = checked_flags(request)
        with writing_to({"--output_dir": flags.out}):
            return _train_with(flags)


def _train_with(flags: Flags) -> Measurements:
    options, training = flags.options, flags.training
    if training.should_save:
        require_free(flags)  # before the slow reading of the data, and again under the lock
    set_seed(training.seed)
    corpus = load_corpus(options, needs_validation=training.do_eval)
    if training.do_train and "train" not in corpus.splits:
        raise InputError("--do_train needs training data: give --train_file")
    setup = set_up_model(options, corpus, training, converges=flags.converges)
    if not (training.do_train or options.model_name_or_path or setup.is_fitted):
        note("without --do_train, this evaluates a model that has learnt nothing")
    note_flags_without_effect(flags, corpus, setup)
    # Only a process that saves locks the output folder.
    with reserved(flags) if training.should_save else nullcontext() as begin_training:
        return _TrainingRun(flags, corpus, setup).run(begin_training)


class _TrainingRun:
    """The training and evaluation of a model that is set up.

    Attributes:
        flags: All the settings. `flags.resumed` is the checkpoint to go on from, if any, and
            `flags.chosen` names the settings that came from the user or from that checkpoint.
        uses_the_loop: Whether the Trainer's loop is to train the model.
        parsed_trees: The validation trees that give a parser's bracket F1, if any.
        results: The measurements so far that the model's card shows.
        converging: The plan of the training, if it follows the converging recipe.
    """

    def __init__(self, flags: Flags, corpus: TrainingCorpus, setup: ModelSetup) -> None:
        self.flags = flags
        self.corpus = corpus
        self.setup = setup
        self.options = flags.options
        self.training = flags.training
        self.uses_the_loop = self.training.do_train and not setup.is_fitted
        whole_train_set = self._examples("train") if self.training.do_train else []
        self.train_set = whole_train_set[: self.options.max_train_samples]
        self.whole_eval_set = self._examples("validation") if self.training.do_eval else []
        self.eval_set = self.whole_eval_set[: self.options.max_eval_samples]
        self.parsed_trees = self._trees_to_parse()
        self.results: Measurements = {}
        self.converging: ConvergingRecipe | None = None

    def _examples(self, split: str) -> list[Example]:
        sentences = self.setup.ids(self.corpus, split)
        return examples(sentences, self.setup.tokenizer.eos_token_id, self.setup.block_size)

    def _trees_to_parse(self) -> Forest | None:
        count = min(self.options.max_parsed_samples, len(self.eval_set))
        if not (count and self.setup.is_parser):
            return None
        return self.corpus.trees["validation"].first(count)

    @cached_property
    def tokens_digest(self) -> str:
        """The SHA-256 of the training examples."""
        return digest_of(*(example["input_ids"].astype(np.int32) for example in self.train_set))

    def run(self, begin_training: Callable[[], None] | None) -> Measurements:
        """Train, evaluate and upload.

        Args:
            begin_training: Once this is called, an error no longer undoes the changes to the output
                folder. It is None in a process that saves nothing.
        """
        flags, training = self.flags, self.training
        if self.uses_the_loop and flags.converges:
            self.converging = self._converging_recipe()
        elif self.uses_the_loop and not self.options.model_name_or_path:
            suit_to_corpus(training, self.setup, self.train_set, flags.chosen)
        if flags.resumed:
            flags.resumed.require_same_model(self.setup)
            flags.resumed.require_same_training(self._record())
        pushes = training.push_to_hub  # the trainer turns it off, since `HubUploader` uploads
        trainer = self._trainer()
        uploader = None
        if pushes and trainer.is_world_process_zero():
            uploader = HubUploader(flags)
            trainer.add_callback(uploader)

        measured: Measurements = {}
        if training.do_train:
            if begin_training:
                begin_training()
            measured |= self._train(trainer)
        if training.do_eval:
            measured |= self._evaluate(trainer)
            if training.do_train or pushes:
                trainer.save_model()  # the card now has results
        if uploader:
            uploader.upload("End of training")
        return measured

    def _converging_recipe(self) -> ConvergingRecipe:
        # An example's first id is only read. In a block, it repeats the last id of the one before.
        predicted = np.concatenate([example["input_ids"][1:] for example in self.train_set])
        words = self.setup.trained_words(self.corpus, self.options.max_train_samples)
        facts = CorpusFacts.of(len(self.train_set), predicted, words)
        return plan_to_converge(self.training, self.setup, facts, self.flags.chosen)

    def _validation_for_checks(self) -> list[Example]:
        """Return the examples whose loss guides the converging recipe, even without --do_eval."""
        if "validation" in self.corpus.splits:
            return self.whole_eval_set or self._examples("validation")
        note(
            "there is no validation data, so the training cannot notice overfitting; give "
            "--validation_file, or --do_eval to hold some sentences out"
        )
        return []

    def _trainer(self) -> ExactTrainer:
        # These give the text of the files that the trainer writes beside each saved model.
        descriptions: dict[str, Callable[[], str]] = {CARD: self._card}
        if self.uses_the_loop:
            descriptions[RECORD_FILE] = lambda: self._record().text()
        trainer_class: Callable[..., ExactTrainer] = ExactTrainer
        if self.converging:
            validation = self._validation_for_checks()
            trainer_class = partial(
                ConvergingTrainer, recipe=self.converging, validation=validation
            )
        try:
            return trainer_class(
                self.setup.model,
                self.training,
                descriptions=descriptions,
                train_dataset=self.train_set or None,
                eval_dataset=self.eval_set or None,
                processing_class=self.setup.tokenizer,
            )
        except ValueError as error:  # flags that do not go together
            raise InputError(" ".join(str(error).split())) from error

    def _train(self, trainer: ExactTrainer) -> Measurements:
        metrics = {}
        if self.uses_the_loop:
            resumed = self.flags.resumed
            metrics = trainer.train(str(resumed.folder) if resumed else None).metrics
        metrics["train_samples"] = len(self.train_set)
        trainer.save_model()
        trainer.log_metrics("train", metrics)
        if trainer.is_world_process_zero():
            ModelFolder(self.flags.out).save_training_results(metrics, trainer.state)
        return metrics

    def _evaluate(self, trainer: ExactTrainer) -> Measurements:
        metrics = trainer.evaluate()
        self.results["perplexity"] = metrics["eval_perplexity"]
        # Words are counted in the whole split, so a part of it gives no bits per word.
        if len(self.eval_set) == len(self.whole_eval_set):
            bits = metrics["eval_loss"] * metrics["eval_tokens"] / math.log(2)
            self.results["bits_per_word"] = bits / self._validation_words()
        if self.parsed_trees is not None and trainer.is_world_process_zero():
            self.results["bracket_f1"] = self.setup.bracket_f1(self.parsed_trees)
            metrics["parsed_samples"] = len(self.parsed_trees)
        metrics |= self.results | {"eval_samples": len(self.eval_set)}
        trainer.log_metrics("eval", metrics)
        if trainer.is_world_process_zero():
            ModelFolder(self.flags.out).save_evaluation_results(metrics)
        return metrics

    def _validation_words(self) -> int:
        """Count the words of the validation split. Memory tokens do not count."""
        trees = self.corpus.trees["validation"]
        memory_spacing = self.setup.encoding.mem if self.setup.encoding else None
        if memory_spacing:  # the data may store the memory tokens among its words
            trees, _memories = self.corpus.with_memories("validation", memory_spacing)
        return len(trees.sentences.tokens)

    def _record(self) -> TrainingRecord:
        data = {name: value for name, value in self._data_settings().items() if value is not None}
        if self.corpus.provenance.grammar_digest:
            data["grammar digest (SHA-256)"] = self.corpus.provenance.grammar_digest
        recipe = recipe_values(self.training, self.setup.block_size, self.converging)
        return TrainingRecord(self.flags.recipe_name, recipe, self.tokens_digest, data)

    def _card(self) -> str:
        """Return the model card, with the results so far."""
        return card_of(self.setup.model, self._provenance())

    @property
    def _is_trained(self) -> bool:
        """Whether this run gives the model its weights or counts, in the loop or by fitting."""
        is_new = not self.options.model_name_or_path
        return bool(self.training.do_train or (self.setup.is_fitted and is_new))

    def _provenance(self) -> Provenance:
        """Return the facts for the model's card: its data, its recipe and its results."""
        options, setup, corpus = self.options, self.setup, self.corpus
        settings = self._data_settings()
        if self.uses_the_loop:
            settings["training tokens' SHA-256"] = self.tokens_digest
        # These say what each result is measured per, such as a word or a subword.
        units = gold_units(setup.encoding, setup.block_size)
        if self.parsed_trees is not None:
            sentences = f"the first {len(self.parsed_trees):,} sentences"
            # The card writes "per" before each unit.
            units["bracket_f1"] = f"cent, of the labelled brackets of {sentences}"
        source = corpus.provenance.source
        if options.validation_file and self.training.do_eval:
            # The results are of that file, and not of the training file.
            source = source | {"evaluated_on": Path(options.validation_file).name}
        opened = options.model_name_or_path
        return replace(
            corpus.provenance,
            source=source,
            data_settings=settings,
            recipe=self._recipe() if self._is_trained else {},
            split="validation",
            results=self.results,
            units=units,
            base_model=public_name(opened) if opened else None,
            base_commit=setup.commit,  # on the Hub
            is_trained=self._is_trained,
        )

    def _data_settings(self) -> dict[str, Any]:
        options = self.options
        added_tokens = self.corpus.tokens.model_dump()  # the options for actions and memory tokens
        settings = self.corpus.provenance.data_settings | added_tokens
        tokenizer = options.tokenizer_name or options.model_name_or_path
        if tokenizer and not self.setup.is_windowed:
            settings["tokenizer"] = f"that of {public_name(tokenizer)}"
        elif not self.setup.is_windowed:
            settings["tokenizer"] = options.tokenizer_type
            settings["vocab_size"] = options.vocab_size
        unit = "blocks" if self.setup.block_size else "sentences"
        if self._is_trained and options.max_train_samples:
            settings["trained on"] = f"at most the first {options.max_train_samples:,} {unit}"
        if self.training.do_eval and options.max_eval_samples:
            settings["evaluated on"] = f"at most the first {options.max_eval_samples:,} {unit}"
        return settings

    def _recipe(self) -> dict[str, Any]:
        if not self.setup.is_fitted:
            return recipe_values(self.training, self.setup.block_size, self.converging)
        is_random = "steps" in self.setup.fitted_with  # only the neural windowed model has steps
        return self.setup.fitted_with | ({"seed": self.training.seed} if is_random else {})
