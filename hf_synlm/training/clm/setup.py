"""The model and tokenizer that run_clm.py's flags name, and the corpus as they read it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from transformers import AutoModelForCausalLM

from hf_synlm.arrays import Sequences
from hf_synlm.corpora.encoding import Encoding, is_own_tokenizer
from hf_synlm.corpora.subwords import TokenizerKind, train_subwords
from hf_synlm.inputs.errors import InputError
from hf_synlm.models.architecture import Neural
from hf_synlm.models.base import label_model
from hf_synlm.models.configs import context_size, make_config
from hf_synlm.models.loading import load_checkpoint, load_tokenizer
from hf_synlm.models.ngram.kneser_ney import fit_kneser_ney
from hf_synlm.models.ngram.modeling import NgramForCausalLM
from hf_synlm.models.recipe import Recipe
from hf_synlm.models.registry import architecture_of
from hf_synlm.models.windowed.modeling import WindowedForCausalLM
from hf_synlm.models.windowed.neural import NeuralWindowedForCausalLM
from hf_synlm.training.clm.arguments import Arguments, assignments
from hf_synlm.training.clm.data import Data
from hf_synlm.training.clm.naming import design_named
from hf_synlm.trees.actions import Strategy
from hf_synlm.trees.forest import Forest

_NGRAM, _COUNTED, _NEURAL = "synlm_ngram", "synlm_windowed", "synlm_neural_windowed"
# These are fitted in one go, not by the Trainer's loop.
FITTED_TYPES = (_NGRAM, _COUNTED, _NEURAL)
_STOCK_BLOCK_SIZE = 1_024


@dataclass
class Setup:
    """`encoding` is None under a tokenizer that this package did not make. `block_size` is None for whole sentences."""

    model: Any
    tokenizer: Any
    encoding: Encoding | None
    block_size: int | None = None

    def ids(self, forest: Forest) -> Sequences:
        if self.encoding is None:
            return Sequences.of(
                self.tokenizer(forest.texts(), add_special_tokens=False, split_special_tokens=True, verbose=False)[
                    "input_ids"
                ]
            )
        return self.encoding.encode(forest)


def set_up(arguments: Arguments, data: Data, training: Any) -> Setup:
    setup = _opened(arguments, data, training) if arguments.model_name_or_path else _new(arguments, data, training)
    if setup.tokenizer.eos_token_id is None:
        raise InputError("the tokenizer has no end token")
    config = setup.model.config
    if not architecture_of(config.model_type).whole_sentences:
        positions = getattr(config.get_text_config(), "max_position_embeddings", None) or np.inf
        usual = getattr(config, "synlm", {}).get("block_size") or (
            Recipe().block_size if setup.encoding else _STOCK_BLOCK_SIZE
        )
        setup.block_size = arguments.block_size or min(usual, context_size(config) or usual)
        if setup.block_size > positions:
            raise InputError(f"--block_size {setup.block_size} is more than the model's {positions} positions")
    if setup.encoding:
        label_model(setup.model, setup.encoding, setup.block_size)
    return setup


def _opened(arguments: Arguments, data: Data, training: Any) -> Setup:
    name = str(arguments.model_name_or_path)
    setup = Setup(*load_checkpoint(name, "cpu", arguments.dtype, arguments.tokenizer_name, **arguments.hub))
    strategy = setup.encoding.strategy if setup.encoding else "words"
    if arguments.actions and architecture_of(setup.model.config.model_type).strategy(arguments.actions) != strategy:
        raise InputError(f"{name} reads {strategy}, so it cannot take --actions {arguments.actions}")
    if training.do_train and setup.model.config.model_type in FITTED_TYPES:
        raise InputError(f"{name} is fitted in one go and cannot be trained further; use --model_type for a new one")
    _require_trees(data, strategy != "words")
    return setup


def _new(arguments: Arguments, data: Data, training: Any) -> Setup:
    if "train" not in data.splits:
        raise InputError("a new model needs training data: give --train_file")
    overrides = assignments(arguments.config_overrides)
    design = design_named(arguments.model_type, arguments.config_name, arguments.actions, overrides, **arguments.hub)
    architecture, strategy = design.fields, design.strategy
    config = make_config(architecture)
    kind, train = config.model_type, data.splits["train"]
    _require_trees(data, strategy != "words" or (kind in (_COUNTED, _NEURAL) and config.mem is not None))
    if kind in (_COUNTED, _NEURAL):
        return _windowed(architecture, strategy, train.first(arguments.max_train_samples), arguments, training)

    tokenizer = load_tokenizer(arguments.tokenizer_name, **arguments.hub) if arguments.tokenizer_name else None
    if tokenizer and not is_own_tokenizer(tokenizer):
        if strategy != "words" or kind == _NGRAM:
            raise InputError("n-gram and syntactic models need a tokenizer of this package; leave out --tokenizer_name")
        ids = {f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("pad", "bos", "eos")}
        return Setup(
            AutoModelForCausalLM.from_config(make_config(architecture, vocab_size=len(tokenizer), **ids)),
            tokenizer,
            None,
        )
    subwords = (
        Encoding.of_tokenizer(tokenizer, "words").subwords
        if tokenizer
        else train_subwords(cast(TokenizerKind, arguments.tokenizer_type), train)
    )
    trees = data.simplified
    encoding = Encoding.covering(subwords, strategy, *trees.values())
    if kind == _NGRAM:
        [counted] = fit_kneser_ney(encoding.encode(trees["train"].first(arguments.max_train_samples)), [config.order])
        return Setup(NgramForCausalLM._of(counted, encoding), encoding.hf_tokenizer(), encoding)
    return Setup(
        cast(Neural, design.architecture).build(architecture, encoding, trees["train"]),
        encoding.hf_tokenizer(),
        encoding,
    )


def _windowed(
    architecture: dict[str, Any], strategy: Strategy, train: Forest, arguments: Arguments, training: Any
) -> Setup:
    if strategy != "words" or arguments.tokenizer_name:
        raise InputError("a windowed model reads whole words, so it takes neither --actions nor --tokenizer_name")
    is_neural = architecture["model_type"] == _NEURAL
    names = ("window", "mem", "embedding_size", "hidden_size")
    settings = {name: architecture[name] for name in names if name in architecture}
    if is_neural and training.max_steps > 0:
        settings["steps"] = training.max_steps
    fit: Callable[..., Any] = NeuralWindowedForCausalLM.fit if is_neural else WindowedForCausalLM.fit
    model, tokenizer = fit(train, **settings)
    return Setup(model, tokenizer, Encoding.of_tokenizer(tokenizer, "words"))


def _require_trees(data: Data, needed: bool) -> None:
    if needed and not data.has_trees:
        raise InputError(f"this model learns from trees, but {data.name} has plain text; give it bracketed trees")
