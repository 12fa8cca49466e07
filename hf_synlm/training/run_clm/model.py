"""The model and tokenizer that the flags of `train` name, new or from a checkpoint."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
from transformers import CONFIG_MAPPING, AutoModelForCausalLM

from hf_synlm.arrays import Sequences
from hf_synlm.data.encoding import Encoding, is_own_tokenizer, memory_strategy
from hf_synlm.data.subwords import Subwords, pretrained_subwords, train_subwords, word_counts
from hf_synlm.data.texts import CorpusTexts
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note
from hf_synlm.models.architecture import Architecture, Fields, Neural
from hf_synlm.models.base import label_model
from hf_synlm.models.causality import require_causal
from hf_synlm.models.configs import (
    context_size,
    fields_named,
    make_config,
    position_limit,
    without_dropout,
)
from hf_synlm.models.converging import rare_share
from hf_synlm.models.language_model import Method
from hf_synlm.models.loading import commit_of, load_checkpoint, load_tokenizer
from hf_synlm.models.recipe import Recipe
from hf_synlm.models.registry import Design, Registry, architecture_of, built_in
from hf_synlm.search.beam import Beam
from hf_synlm.training.run_clm.corpus import TrainingCorpus
from hf_synlm.training.run_clm.options import TrainOptions
from hf_synlm.trees.actions import Strategy
from hf_synlm.trees.forest import Forest

_STOCK_BLOCK_SIZE = 1_024


@dataclass
class ModelSetup:
    """A model with its tokenizer. `encoding` is None if this package did not make the tokenizer.

    `block_size` is None for a model that reads whole sentences. `fitted_with` is the recipe of a model that was fitted
    in one go, outside the Trainer's loop.
    """

    model: Any
    tokenizer: Any
    encoding: Encoding | None
    fitted_with: Fields = field(default_factory=dict)
    block_size: int | None = None

    @property
    def architecture(self) -> Architecture:
        return architecture_of(self.model.config.model_type)

    @property
    def commit(self) -> str | None:
        """The commit on the Hub that the model was opened from, if any."""
        return commit_of(self.model)

    @property
    def strategy(self) -> Strategy:
        return self.architecture.strategy_of(self.model.config)

    @property
    def is_fitted(self) -> bool:
        """Whether the model is fitted in one go, and not by the Trainer."""
        return not isinstance(self.architecture, Neural)

    @property
    def is_windowed(self) -> bool:
        """Whether the model reads whole words, and inserts its memory tokens itself."""
        return self.architecture.is_windowed

    @property
    def is_parser(self) -> bool:
        """Whether the model is made to search for the trees of plain text."""
        return self.architecture.searches

    def bracket_f1(self, gold: Forest) -> float:
        """The labelled bracket F1, in percent, of a parser's best trees under the studies' beam."""
        assert self.encoding is not None
        parser = self.architecture.language_model("the model", self.model.eval(), self.encoding)
        return parser.score(CorpusTexts(gold), Method(trees="search", beam=Beam())).summary[
            "bracket_f1"
        ]

    def ids(self, corpus: TrainingCorpus, split: str) -> Sequences:
        """The token ids of each of a split's sentences, without a start or an end."""
        if self.encoding:
            return _encoded(self.encoding, corpus, split)
        texts = corpus.trees[split].texts()
        encoded = self.tokenizer(
            texts, add_special_tokens=False, split_special_tokens=True, verbose=False
        )
        return Sequences.of(encoded["input_ids"])


def _encoded(encoding: Encoding, corpus: TrainingCorpus, split: str) -> Sequences:
    if encoding.mem:
        return encoding.with_memories(*corpus.with_memories(split, encoding.mem))
    return encoding.encode(corpus.trees[split])


def set_up_model(
    options: TrainOptions, corpus: TrainingCorpus, training: Any, *, converges: bool
) -> ModelSetup:
    """Open or build the model that the flags name.

    Args:
        options: The options of the model and the data.
        corpus: The data.
        training: The Trainer's arguments.
        converges: Whether a new model is built for the converging recipe.
    """
    if options.model_name_or_path:
        setup = _from_checkpoint(options, corpus, to_train=training.do_train)
    else:
        steps = training.max_steps if training.max_steps > 0 else None
        setup = _new_model(options, corpus, steps, converges)
    if setup.tokenizer.eos_token_id is None:
        raise InputError("the tokenizer has no end token")
    checkpointing = training.gradient_checkpointing or getattr(
        training, "activation_checkpointing", False
    )
    if checkpointing and not setup.model.supports_gradient_checkpointing:
        raise InputError(f"{type(setup.model).__name__} does not support --gradient_checkpointing")
    if not setup.architecture.whole_sentences:
        setup.block_size = _block_size(setup, options.block_size)
    if setup.encoding:
        label_model(setup.model, setup.encoding, setup.block_size)
    if (setup.encoding is None or setup.encoding.strategy == "words") and not setup.is_windowed:
        corpus.note_unread_tokens()
    return setup


def _block_size(setup: ModelSetup, given: int | None) -> int:
    config = setup.model.config
    usual = Recipe().block_size if setup.encoding else _STOCK_BLOCK_SIZE
    usual = getattr(config, "synlm", {}).get("block_size") or usual
    size = given or min(usual, context_size(config) or usual)
    positions = position_limit(config)
    if positions and size > positions:
        raise InputError(f"--block_size {size} is more than the model's {positions} positions")
    return int(size)


def _from_checkpoint(
    options: TrainOptions, corpus: TrainingCorpus, *, to_train: bool
) -> ModelSetup:
    name, wanted = str(options.model_name_or_path), corpus.tokens
    tokenizer_name = str(options.tokenizer_name) if options.tokenizer_name else None
    setup = ModelSetup(
        *load_checkpoint(
            name, "cpu", options.dtype, tokenizer_name, to_train=to_train, **options.hub
        )
    )
    config, strategy = setup.model.config, setup.strategy
    if wanted.actions and setup.architecture.strategy(wanted.actions) != strategy:
        raise InputError(f"{name} reads {strategy}, so it cannot take the actions {wanted.actions}")
    if wanted.mem and setup.is_windowed and wanted.mem != config.mem:
        raise InputError(
            f"{name} was fitted with mem={config.mem}, so it cannot take mem={wanted.mem}"
        )
    if wanted.mem and not setup.is_windowed and memory_strategy(wanted.mem) != strategy:
        raise InputError(f"{name} reads {strategy}, so it cannot take mem={wanted.mem}")
    if to_train and setup.is_fitted:
        raise InputError(
            f"{name} is fitted in one go and cannot be trained further; use --model_type for a new one"
        )
    may_differ = tokenizer_name and hasattr(config, "synlm")
    if (
        may_differ
        and load_tokenizer(name, **options.hub).get_vocab() != setup.tokenizer.get_vocab()
    ):
        raise InputError(f"{name} was trained with another tokenizer than {tokenizer_name}")
    if len(setup.tokenizer) > (size := config.get_text_config().vocab_size):
        raise InputError(
            f"the tokenizer has {len(setup.tokenizer):,} tokens, but {name} has only {size:,}"
        )
    if setup.encoding and strategy != "words" and not setup.encoding.mem:
        corpus.require_trees()
    return setup


def model_named(name: str) -> Design:
    """What --model_type means: a name of the studies, or a model type of transformers. It may leave out the actions."""
    stock = {model_type: {"model_type": model_type} for model_type in CONFIG_MAPPING.keys()}  # noqa: SIM118
    registry = Registry(
        configured=stock | dict.fromkeys(["ngram", "n-gram"], Registry().design("3gram").fields)
    )
    design = registry.stem(name.strip()) or registry.find(name.strip())
    if design is None:
        stems = [
            stem for family in built_in() if isinstance(family, Neural) for stem in family.presets
        ]
        choices = f"3gram (any order), {', '.join(stems)}, windowed, neural_windowed"
        cause = f"--model_type {name!r} is not a causal language model"
        raise InputError(f"{cause}: choose from {choices}, or a type of transformers such as gpt2")
    if design.is_marginal or not design.fields.get("model_type"):
        raise InputError(f"{name} is a row of a study, not a model that can be trained and saved")
    return design


def new_design(
    options: TrainOptions, actions: str | None = None, *, papers_dropout: bool = True
) -> Design:
    """Return the new model that the flags name. A config replaces --model_type.

    Args:
        options: The options of the model.
        actions: The parser actions that other flags name.
        papers_dropout: Whether a built-in model or config keeps the paper's dropout.
    """
    named = model_named(options.model_type) if options.model_type else None
    fields = named.fields if named else {}
    if not papers_dropout:
        fields = without_dropout(fields)
    if options.config_name:
        replaced = fields
        config_name = str(options.config_name)
        fields = fields_named(config_name, papers_dropout=papers_dropout, **options.hub)
        if any(fields.get(name, value) != value for name, value in replaced.items()):
            note(
                f"--config_name {options.config_name} replaces the model of --model_type {options.model_type}"
            )
    fields = fields | _overrides(options)
    architecture, stem = (
        architecture_of(fields["model_type"]),
        named.stem if named else fields["model_type"],
    )
    if named and named.actions and actions not in (None, named.actions):
        raise InputError(f"--model_type {options.model_type} disagrees with the actions {actions}")
    actions = actions or (named.actions if named else None)
    if actions is None and None not in architecture.actions:
        configured = architecture.strategy_of(make_config(fields))
        actions = min(
            architecture.actions, key=lambda suffix: architecture.strategy(suffix) != configured
        )
    if actions not in architecture.actions:
        raise InputError(architecture.actions_refusal(stem))
    return Design(stem, architecture, fields, actions)


def _overrides(options: TrainOptions) -> Fields:
    return dict(cast(Mapping[str, Any], options.config_overrides))


def _new_model(
    options: TrainOptions, corpus: TrainingCorpus, steps: int | None, converges: bool
) -> ModelSetup:
    if "train" not in corpus.splits:
        raise InputError("a new model needs training data: give --train_file")
    design = new_design(options, corpus.tokens.actions, papers_dropout=not converges)
    family = design.architecture
    if converges and isinstance(family, Neural):
        words = corpus.trees["train"].sentences
        design = replace(design, fields=family.converging_fields(design.fields, rare_share(words)))
    asked = make_config(design.fields)
    if design.actions and corpus.tokens.mem:
        raise InputError(
            f"{design.name} reads parser actions, so it cannot take the memory tokens of mem= too"
        )
    if design.architecture.is_windowed:
        setup = _new_windowed_model(design, options, corpus, steps)
    else:
        setup = _new_token_model(design, options, corpus)
    if converges and isinstance(family, Neural):
        family.initialise_to_converge(setup.model)
    for name, value in _overrides(options).items():
        if (actual := getattr(setup.model.config, name)) != getattr(asked, name):
            cause = f"the data and the other flags make this model's {name} {actual}"
            cure = (
                "; give --vocab_size for a tokenizer of another size"
                if name == "vocab_size"
                else ""
            )
            raise InputError(f"--config_overrides {name}={value} cannot be used: {cause}{cure}")
    require_causal(options.model_type or setup.model.config.model_type, setup.model)
    return setup


def _new_windowed_model(
    design: Design, options: TrainOptions, corpus: TrainingCorpus, steps: int | None
) -> ModelSetup:
    """Such a model inserts memory tokens itself, so the data's mem= goes into its config."""
    if options.tokenizer_name:
        raise InputError(f"{design.name} reads whole words, so it takes no --tokenizer_name")
    if mem := corpus.tokens.mem:
        design = replace(design, fields=design.fields | {"mem": mem})
    if make_config(design.fields).mem is not None:
        corpus.require_trees()
    train = corpus.splits["train"].trees.first(options.max_train_samples)
    model, tokenizer, recipe = cast(Any, design.architecture).fitted(design.fields, train, steps)
    subwords = Subwords(tokenizer.backend_tokenizer.model, word_counts(train), corpus.preparation)
    encoding = replace(Encoding.of_tokenizer(tokenizer, "words"), subwords=subwords)
    return ModelSetup(model, tokenizer, encoding, recipe)


def _new_token_model(design: Design, options: TrainOptions, corpus: TrainingCorpus) -> ModelSetup:
    architecture, mem = design.architecture, corpus.tokens.mem
    if design.actions:
        corpus.require_trees()
    given = (
        load_tokenizer(str(options.tokenizer_name), **options.hub)
        if options.tokenizer_name
        else None
    )
    needs_word_ends = design.actions or mem or not isinstance(architecture, Neural)
    if given and not is_own_tokenizer(given) and not needs_word_ends:
        ids = {
            f"{name}_token_id": getattr(given, f"{name}_token_id") for name in ("pad", "bos", "eos")
        }
        config = cast(Neural, architecture).config(design.fields, vocab_size=len(given), **ids)
        return ModelSetup(AutoModelForCausalLM.from_config(config), given, None)
    marked = {split: corpus.with_memories(split, mem) for split in corpus.splits} if mem else {}
    train = marked["train"][0] if mem else corpus.splits["train"].trees
    if given is None:
        subwords = train_subwords(options.tokenizer_type, train, options.vocab_size)
    elif is_own_tokenizer(given):
        subwords = Subwords(given.backend_tokenizer.model, word_counts(train))
    else:
        subwords = pretrained_subwords(given, word_counts(train))
    subwords = subwords.prepared_as(corpus.preparation)
    if mem:
        encoding = Encoding.of_memories(subwords, mem, *(found for _, found in marked.values()))
    else:
        encoding = Encoding.covering(subwords, design.strategy, *corpus.trees.values())
    if isinstance(architecture, Neural):
        try:
            model = architecture.build(design.fields, encoding, corpus.trees["train"])
        except (ValueError, RuntimeError, ZeroDivisionError) as error:
            raise InputError(
                f"cannot build {design.name}: {' '.join(str(error).split())}"
            ) from error
        return ModelSetup(model, encoding.hf_tokenizer(), encoding)
    sentences = _encoded(encoding, corpus, "train")
    sentences = sentences.take(np.arange(len(sentences))[: options.max_train_samples])
    model = cast(Any, architecture).fitted(design.fields, encoding, sentences)
    recipe = {name: value for name, value in design.fields.items() if name != "model_type"}
    return ModelSetup(model, encoding.hf_tokenizer(), encoding, recipe)
