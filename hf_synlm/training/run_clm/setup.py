"""The model and tokenizer that run_clm.py's flags name, and the corpus as they read it."""

from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
from transformers import AutoModelForCausalLM

from hf_synlm.arrays import Sequences
from hf_synlm.data.encoding import Encoding, is_own_tokenizer, memory_strategy
from hf_synlm.data.subwords import TokenizerKind, train_subwords
from hf_synlm.io.errors import InputError
from hf_synlm.models.architecture import Architecture, Fields, Neural
from hf_synlm.models.base import label_model
from hf_synlm.models.causality import require_causal
from hf_synlm.models.configs import context_size, make_config
from hf_synlm.models.loading import load_checkpoint, load_tokenizer
from hf_synlm.models.recipe import Recipe
from hf_synlm.models.registry import Design, architecture_of
from hf_synlm.training.run_clm.data import Data
from hf_synlm.training.run_clm.flags import Arguments
from hf_synlm.training.run_clm.naming import design_named
from hf_synlm.training.run_clm.spelling import assignments

_STOCK_BLOCK_SIZE = 1_024


@dataclass
class Setup:
    """`encoding` is None under a tokenizer that this package did not make. `block_size` is None for whole sentences.

    `fitted_with` is the recipe of a model that was fitted in one go, outside the Trainer's loop.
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
    def is_fitted(self) -> bool:
        return self.architecture.learning != "gradients"

    def ids(self, data: Data, split: str) -> Sequences:
        if self.encoding:
            return _encoded(self.encoding, data, split)
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return Sequences.of(self.tokenizer(data.trees[split].texts(), **options)["input_ids"])


def _encoded(encoding: Encoding, data: Data, split: str) -> Sequences:
    if encoding.mem:
        return encoding.with_memories(*data.with_memories(split, encoding.mem))
    return encoding.encode(data.trees[split])


def set_up(arguments: Arguments, data: Data, training: Any) -> Setup:
    setup = _opened(arguments, data, training) if arguments.model_name_or_path else _new(arguments, data, training)
    if not arguments.model_name_or_path:  # one that is opened has been tried
        require_causal(arguments.model_type or setup.model.config.model_type, setup.model)
    if setup.tokenizer.eos_token_id is None:
        raise InputError("the tokenizer has no end token")
    config = setup.model.config
    if not setup.architecture.whole_sentences:
        positions = getattr(config.get_text_config(), "max_position_embeddings", None) or np.inf
        usual = getattr(config, "synlm", {}).get("block_size") or (
            Recipe().block_size if setup.encoding else _STOCK_BLOCK_SIZE
        )
        setup.block_size = arguments.block_size or min(usual, context_size(config) or usual)
        if setup.block_size > positions:
            raise InputError(f"--block_size {setup.block_size} is more than the model's {positions} positions")
    if setup.encoding:
        label_model(setup.model, setup.encoding, setup.block_size)
    if (setup.encoding is None or setup.encoding.strategy == "words") and setup.architecture.learning != "trees":
        data.note_unread_tokens()
    return setup


def _opened(arguments: Arguments, data: Data, training: Any) -> Setup:
    name, wanted = str(arguments.model_name_or_path), data.tokens
    options = arguments.hub | {"to_train": training.do_train}
    setup = Setup(*load_checkpoint(name, "cpu", arguments.dtype, arguments.tokenizer_name, **options))
    config = setup.model.config
    strategy = setup.architecture.strategy_of(config)
    if wanted.actions and setup.architecture.strategy(wanted.actions) != strategy:
        raise InputError(f"{name} reads {strategy}, so it cannot take the actions {wanted.actions}")
    if setup.architecture.learning == "trees" and wanted.mem not in (None, config.mem):
        raise InputError(f"{name} was fitted with mem={config.mem}, so it cannot take mem={wanted.mem}")
    if setup.architecture.learning != "trees" and wanted.mem and memory_strategy(wanted.mem) != strategy:
        raise InputError(f"{name} reads {strategy}, so it cannot take mem={wanted.mem}")
    if training.do_train and setup.is_fitted:
        raise InputError(f"{name} is fitted in one go and cannot be trained further; use --model_type for a new one")
    may_differ = arguments.tokenizer_name and hasattr(config, "synlm")
    if may_differ and load_tokenizer(name, **arguments.hub).get_vocab() != setup.tokenizer.get_vocab():
        raise InputError(f"{name} was trained with another tokenizer than {arguments.tokenizer_name}")
    if len(setup.tokenizer) > (size := config.get_text_config().vocab_size):
        raise InputError(f"the tokenizer has {len(setup.tokenizer):,} tokens, but {name} has only {size:,}")
    if setup.encoding and strategy != "words" and not setup.encoding.mem:
        data.require_trees()
    return setup


def _new(arguments: Arguments, data: Data, training: Any) -> Setup:
    if "train" not in data.splits:
        raise InputError("a new model needs training data: give --train_file")
    design, overrides = design_named(arguments, data.tokens.actions), assignments(arguments.config_overrides, "")
    asked = make_config(design.fields)
    if design.actions and data.tokens.mem:
        raise InputError(f"{design.name} reads parser actions, so it cannot take the memory tokens of mem= too")
    if design.architecture.learning == "trees":
        setup = _of_trees(design, arguments, data, training.max_steps if training.max_steps > 0 else None)
    else:
        setup = _of_tokens(design, arguments, data)
    for name, value in overrides.items():
        if (actual := getattr(setup.model.config, name)) != getattr(asked, name):
            cause = f"the data and the other flags make this model's {name} {actual}"
            raise InputError(f"--config_overrides {name}={value} cannot be used: {cause}")
    return setup


def _of_trees(design: Design, arguments: Arguments, data: Data, steps: int | None) -> Setup:
    """Such a model inserts its own memory tokens, so the data's mem= is its own."""
    if arguments.tokenizer_name:
        raise InputError(f"{design.name} reads whole words, so it takes no --tokenizer_name")
    if mem := data.tokens.mem:
        design = replace(design, fields=design.fields | {"mem": mem})
    if make_config(design.fields).mem is not None:
        data.require_trees()
    train = data.splits["train"].forest.first(arguments.max_train_samples)
    model, tokenizer, recipe = cast(Any, design.architecture).fitted(design.fields, train, steps)
    return Setup(model, tokenizer, Encoding.of_tokenizer(tokenizer, "words"), recipe)


def _of_tokens(design: Design, arguments: Arguments, data: Data) -> Setup:
    architecture, mem = design.architecture, data.tokens.mem
    if design.actions:
        data.require_trees()
    given = load_tokenizer(arguments.tokenizer_name, **arguments.hub) if arguments.tokenizer_name else None
    if given and not is_own_tokenizer(given):
        if design.actions or mem or not isinstance(architecture, Neural):
            cause = "n-grams, actions and memory tokens need a tokenizer of this package"
            raise InputError(f"{cause}; leave out --tokenizer_name")
        ids = {f"{name}_token_id": getattr(given, f"{name}_token_id") for name in ("pad", "bos", "eos")}
        config = architecture.config(design.fields, vocab_size=len(given), **ids)
        return Setup(AutoModelForCausalLM.from_config(config), given, None)
    marked = {split: data.with_memories(split, mem) for split in data.splits} if mem else {}
    train = marked["train"][0] if mem else data.splits["train"].forest
    kind = cast(TokenizerKind, arguments.tokenizer_type)
    subwords = Encoding.of_tokenizer(given, "words").subwords if given else train_subwords(kind, train)
    if mem:
        encoding = Encoding.of_memories(subwords, mem, *(found for _, found in marked.values()))
    else:
        encoding = Encoding.covering(subwords, design.strategy, *data.trees.values())
    if isinstance(architecture, Neural):
        try:
            model = architecture.build(design.fields, encoding, data.trees["train"])
        except (ValueError, RuntimeError, ZeroDivisionError) as error:
            raise InputError(f"cannot build {design.name}: {' '.join(str(error).split())}") from error
        return Setup(model, encoding.hf_tokenizer(), encoding)
    sentences = _encoded(encoding, data, "train")
    sentences = sentences.take(np.arange(len(sentences))[: arguments.max_train_samples])
    model = cast(Any, architecture).fitted(design.fields, encoding, sentences)
    recipe = {name: value for name, value in design.fields.items() if name != "model_type"}
    return Setup(model, encoding.hf_tokenizer(), encoding, recipe)
