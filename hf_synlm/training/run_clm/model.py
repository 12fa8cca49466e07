"""The model and tokenizer that the flags of `train` name, new or from a checkpoint.

A new neural model is only built here, and the Trainer trains it later. An n-gram model, or one of
the memory study's windowed models, is fitted here in one go. A windowed model sees only the last
few symbols. A memory token names the subtrees that are finished so far. If `mem` is set, one comes
after word `mem` and after every further `mem` - 1 words.

A block is a run of tokens of fixed length, which may cross sentence boundaries. The converging
recipe is the default way to train, which plans its values from the corpus. `corpus.tokens` holds
the parser actions or the `mem` that the flags ask for. `corpus.splits` has the trees as they were
read, and `corpus.trees` has them without their part-of-speech tags.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
from transformers import CONFIG_MAPPING, AutoModelForCausalLM

from hf_synlm.arrays import Sequences, offsets_of
from hf_synlm.data.encoding import Encoding, is_own_tokenizer, memory_strategy
from hf_synlm.data.subwords import Subwords, pretrained_subwords, train_subwords, word_counts
from hf_synlm.data.texts import CorpusTexts
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note
from hf_synlm.models.architecture import Architecture, Fields, Neural
from hf_synlm.models.base import record_reading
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
from hf_synlm.models.plugins import Plugin
from hf_synlm.models.recipe import Recipe
from hf_synlm.models.registry import Design, Registry, architecture_of, built_in
from hf_synlm.search.beam import Beam
from hf_synlm.training.run_clm.corpus import TrainingCorpus
from hf_synlm.training.run_clm.options import TrainOptions
from hf_synlm.trees.actions import Strategy
from hf_synlm.trees.forest import Forest

# The block size of transformers' run_clm.py, for a model whose tokenizer is not ours.
_STOCK_BLOCK_SIZE = 1_024


@dataclass
class ModelSetup:
    """A model with its tokenizer, ready to be trained or evaluated.

    Attributes:
        model: The model.
        tokenizer: Its Hugging Face tokenizer.
        encoding: How trees and words become its tokens, or None if this package did not make the
            tokenizer.
        fitted_with: The recipe of a new model that was fitted in one go, outside the Trainer's
            loop.
        block_size: The tokens in a block, or None for a model that reads whole sentences.
    """

    model: Any
    tokenizer: Any
    encoding: Encoding | None
    fitted_with: Fields = field(default_factory=dict)
    block_size: int | None = None

    @property
    def architecture(self) -> Architecture:
        """The family that the model belongs to."""
        return architecture_of(self.model.config.model_type)

    @property
    def commit(self) -> str | None:
        """The commit on the Hub that the model was opened from, if any."""
        return commit_of(self.model)

    @property
    def strategy(self) -> Strategy:
        """What the model reads: plain words, or words among parser actions or memory tokens."""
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
        """Parse the words of the `gold` trees, and return the labelled bracket F1 in percent.

        The search has the same beam as in the studies.
        """
        assert self.encoding is not None
        parser = self.architecture.language_model("the model", self.model.eval(), self.encoding)
        scores = parser.score(CorpusTexts(gold), Method(trees="search", beam=Beam()))
        return scores.summary["bracket_f1"]

    def trained_words(self, corpus: TrainingCorpus, most_examples: int | None) -> Sequences:
        """Return the words of each sentence that is trained on, wholly or in part.

        Args:
            corpus: The data.
            most_examples: The number of blocks or sentences to train on, or None for all.
        """
        count = most_examples
        if most_examples and self.block_size:
            lengths_with_end_token = self.ids(corpus, "train").lengths + 1
            starts = offsets_of(lengths_with_end_token)[:-1]
            count = int((starts < most_examples * self.block_size).sum())
        return corpus.trees["train"].first(count).sentences

    def ids(self, corpus: TrainingCorpus, split: str) -> Sequences:
        """Return the token ids of each sentence in a split of a corpus, with no start or end."""
        if self.encoding:
            return _encoded(self.encoding, corpus, split)
        texts = corpus.trees[split].texts()
        # Text that spells a special token, such as `</s>`, is read as ordinary text.
        encoded = self.tokenizer(
            texts, add_special_tokens=False, split_special_tokens=True, verbose=False
        )
        return Sequences.of(encoded["input_ids"])


def _encoded(encoding: Encoding, corpus: TrainingCorpus, split: str) -> Sequences:
    """Return the ids of each sentence of a `split`, with any actions or memory tokens."""
    if encoding.mem:
        sentences, memories = corpus.with_memories(split, encoding.mem)
        return encoding.with_memories(sentences, memories)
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
        return _made_ready(setup, options, corpus, training)
    if "train" not in corpus.splits:
        raise InputError("a new model needs training data: give --train_file")
    steps = training.max_steps if training.max_steps > 0 else None

    def built_for(words: Sequences) -> ModelSetup:
        share = rare_share(words) if converges else None
        return _made_ready(_new_model(options, corpus, steps, share), options, corpus, training)

    setup = built_for(corpus.trees["train"].sentences)
    if converges and options.max_train_samples and not setup.is_fitted:
        # The dropout must suit the sentences that are trained on, and only the tokenizer of a
        # built model can tell how many of them fill the blocks.
        setup = built_for(setup.trained_words(corpus, options.max_train_samples))
    return setup


def _made_ready(
    setup: ModelSetup, options: TrainOptions, corpus: TrainingCorpus, training: Any
) -> ModelSetup:
    """Check that a model suits the flags, set its block size, and record what it reads."""
    if setup.tokenizer.eos_token_id is None:
        cause = "the tokenizer has no end token, which must mark where a sentence ends"
        raise InputError(f"{cause}; choose one with an eos_token")
    recomputes_activations = getattr(training, "activation_checkpointing", False)
    checkpointing = training.gradient_checkpointing or recomputes_activations
    if checkpointing and not setup.model.supports_gradient_checkpointing:
        raise InputError(f"{type(setup.model).__name__} does not support --gradient_checkpointing")
    if not setup.architecture.whole_sentences:
        setup.block_size = _block_size(setup, options.block_size)
    if setup.encoding:
        record_reading(setup.model, setup.encoding, setup.block_size)
    reads_only_words = setup.encoding is None or setup.encoding.strategy == "words"
    if reads_only_words and not setup.is_windowed:
        corpus.note_unread_tokens()  # the data may have actions or memory tokens
    return setup


def _block_size(setup: ModelSetup, given: int | None) -> int:
    """Return the user's block size, or else the checkpoint's or the usual one, if it fits."""
    config = setup.model.config
    usual = Recipe().block_size if setup.encoding else _STOCK_BLOCK_SIZE
    # The field `synlm` is the record that `record_reading` left in a model that we trained.
    usual = getattr(config, "synlm", {}).get("block_size") or usual
    size = given or min(usual, context_size(config) or usual)
    positions = position_limit(config)
    if positions and size > positions:
        raise InputError(f"--block_size {size} is more than the model's {positions} positions")
    return int(size)


def _from_checkpoint(
    options: TrainOptions, corpus: TrainingCorpus, *, to_train: bool
) -> ModelSetup:
    """Open a saved model, and refuse flags that do not fit it."""
    name = str(options.model_name_or_path)
    tokenizer_name = str(options.tokenizer_name) if options.tokenizer_name else None
    if options.plugins:
        Plugin.named(str(options.plugins)).load()
    model, tokenizer, encoding = load_checkpoint(
        name, "cpu", options.dtype, tokenizer_name, to_train=to_train, **options.hub
    )
    setup = ModelSetup(model, tokenizer, encoding)
    _require_same_tokens(name, setup, corpus)
    if to_train and setup.is_fitted:
        cause = f"{name} is fitted in one go and cannot be trained further"
        raise InputError(f"{cause}; use --model_type for a new one")
    if tokenizer_name and hasattr(model.config, "synlm"):
        own_tokenizer = load_tokenizer(name, **options.hub)
        if own_tokenizer.get_vocab() != tokenizer.get_vocab():
            raise InputError(f"{name} was trained with another tokenizer than {tokenizer_name}")
    size = model.config.get_text_config().vocab_size
    if len(tokenizer) > size:
        cause = f"the tokenizer has {len(tokenizer):,} tokens"
        raise InputError(f"{cause}, but {name} has only {size:,}")
    # Parser actions need trees, whereas the data may store its memory tokens as text.
    if encoding and setup.strategy != "words" and not encoding.mem:
        corpus.require_trees()
    return setup


def _require_same_tokens(name: str, setup: ModelSetup, corpus: TrainingCorpus) -> None:
    """Refuse data with other parser actions or memory tokens than a saved model reads."""
    actions, mem = corpus.tokens.actions, corpus.tokens.mem
    strategy = setup.strategy
    if actions and setup.architecture.strategy(actions) != strategy:
        raise InputError(f"{name} reads {strategy}, so it cannot take the actions {actions}")
    if mem and setup.is_windowed and mem != setup.model.config.mem:
        cause = f"{name} was fitted with mem={setup.model.config.mem}"
        raise InputError(f"{cause}, so it cannot take mem={mem}")
    if mem and not setup.is_windowed and memory_strategy(mem) != strategy:
        raise InputError(f"{name} reads {strategy}, so it cannot take mem={mem}")


def model_named(name: str) -> Design:
    """Return the model that --model_type means.

    Args:
        name: A model's name in the studies, with or without its actions, or a model type of
            transformers.

    Raises:
        InputError: If that is no causal language model that can be trained and saved.
    """
    # Besides a study's names, take each type of transformers, and `ngram` for a trigram.
    model_types = CONFIG_MAPPING.keys()
    stock = {model_type: {"model_type": model_type} for model_type in model_types}
    ngrams = dict.fromkeys(["ngram", "n-gram"], Registry().design("3gram").fields)
    registry = Registry(configured=stock | ngrams)
    # `stem` takes a name without suffixes, even if the model needs actions, since another flag may
    # give those. `find` also reads suffixes such as -td.
    design = registry.stem(name.strip()) or registry.find(name.strip())
    if design is None:
        neural = [family for family in built_in() if isinstance(family, Neural)]
        stems = [stem for family in neural for stem in family.presets]
        choices = f"3gram (any order), {', '.join(stems)}, windowed, neural_windowed"
        cause = f"--model_type {name!r} is not a causal language model"
        raise InputError(f"{cause}: choose from {choices}, or a type of transformers such as gpt2")
    # A -marginal name is a way of scoring, and the likes of `oracle` have no Hugging Face config.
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
        papers_dropout: Whether a built-in model or config keeps the dropout of Kuribayashi et al.
            (2024). The converging recipe chooses its own.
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
            replaced_model = f"the model of --model_type {options.model_type}"
            note(f"--config_name {config_name} replaces {replaced_model}")
    fields = fields | _overrides(options)
    architecture = architecture_of(fields["model_type"])
    stem = named.stem if named else fields["model_type"]
    if named and named.actions and actions not in (None, named.actions):
        raise InputError(f"--model_type {options.model_type} disagrees with the actions {actions}")
    actions = actions or (named.actions if named else None)
    needs_actions = None not in architecture.actions  # None stands for plain words
    if actions is None and needs_actions:
        actions = _configured_actions(architecture, fields)
    if actions not in architecture.actions:
        raise InputError(architecture.actions_refusal(stem))
    return Design(stem, architecture, fields, actions)


def _configured_actions(architecture: Architecture, fields: Fields) -> str | None:
    """Return the actions that a config asks for, or else the first that its family can read."""
    configured = architecture.strategy_of(make_config(fields))
    for actions in architecture.actions:
        if architecture.strategy(actions) == configured:
            return actions
    return architecture.actions[0]


def _overrides(options: TrainOptions) -> Fields:
    return dict(cast(Mapping[str, Any], options.config_overrides))


def _new_model(
    options: TrainOptions, corpus: TrainingCorpus, steps: int | None, rare: float | None
) -> ModelSetup:
    """Build or fit a model.

    `steps` is the number of updates for a windowed model, or None for its usual number. `rare` is
    the share of words that occur only once, from which the converging recipe chooses the dropout.
    It is None for any other recipe.
    """
    converges = rare is not None
    design = new_design(options, corpus.tokens.actions, papers_dropout=not converges)
    family = design.architecture
    if rare is not None and isinstance(family, Neural):
        design = replace(design, fields=family.converging_fields(design.fields, rare))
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
    _require_overrides_used(options, asked, setup.model.config)
    require_causal(options.model_type or setup.model.config.model_type, setup.model)
    return setup


def _require_overrides_used(options: TrainOptions, asked: Any, built: Any) -> None:
    """Refuse an override whose value in the `asked` config did not reach the `built` model's."""
    for name, value in _overrides(options).items():
        actual = getattr(built, name)
        if actual != getattr(asked, name):
            cause = f"the data and the other flags make this model's {name} {actual}"
            if name == "vocab_size":
                cause += "; give --vocab_size for a tokenizer of another size"
            raise InputError(f"--config_overrides {name}={value} cannot be used: {cause}")


def _new_windowed_model(
    design: Design, options: TrainOptions, corpus: TrainingCorpus, steps: int | None
) -> ModelSetup:
    """Fit a windowed model. It inserts memory tokens itself, so mem= goes into its config."""
    if options.tokenizer_name:
        raise InputError(f"{design.name} reads whole words, so it takes no --tokenizer_name")
    if corpus.tokens.mem:
        design = replace(design, fields=design.fields | {"mem": corpus.tokens.mem})
    if make_config(design.fields).mem is not None:
        corpus.require_trees()
    train = corpus.splits["train"].trees.first(options.max_train_samples)
    model, tokenizer, recipe = cast(Any, design.architecture).fitted(design.fields, train, steps)
    # A tokenizer does not say how its text was prepared, such as in lower case, so add that.
    subwords = Subwords(tokenizer.backend_tokenizer.model, word_counts(train), corpus.preparation)
    encoding = replace(Encoding.of_tokenizer(tokenizer, "words"), subwords=subwords)
    return ModelSetup(model, tokenizer, encoding, recipe)


def _new_token_model(design: Design, options: TrainOptions, corpus: TrainingCorpus) -> ModelSetup:
    """Build a neural model that is yet to be trained, or fit an n-gram model."""
    architecture = design.architecture
    if design.actions:
        corpus.require_trees()
    given = None
    if options.tokenizer_name:
        given = load_tokenizer(str(options.tokenizer_name), **options.hub)
    # Our own tokenizers mark the end of each word. Another can be used unchanged only by a neural
    # model that reads nothing between the words.
    needs_word_ends = design.actions or corpus.tokens.mem or not isinstance(architecture, Neural)
    if given and not is_own_tokenizer(given) and not needs_word_ends:
        return _with_stock_tokenizer(design, given)

    encoding = _new_encoding(design, options, corpus, given)
    if isinstance(architecture, Neural):
        try:
            model = architecture.build(design.fields, encoding, corpus.trees["train"])
        except (ValueError, RuntimeError, ZeroDivisionError) as error:
            cause = " ".join(str(error).split())
            raise InputError(f"cannot build {design.name}: {cause}") from error
        return ModelSetup(model, encoding.hf_tokenizer(), encoding)
    sentences = _encoded(encoding, corpus, "train")
    sentences = sentences.take(np.arange(len(sentences))[: options.max_train_samples])
    model = cast(Any, architecture).fitted(design.fields, encoding, sentences)
    recipe = {name: value for name, value in design.fields.items() if name != "model_type"}
    return ModelSetup(model, encoding.hf_tokenizer(), encoding, recipe)


def _with_stock_tokenizer(design: Design, tokenizer: Any) -> ModelSetup:
    """Build a neural model that reads plain text through another model's tokenizer, unchanged."""
    config = cast(Neural, design.architecture).config(
        design.fields,
        vocab_size=len(tokenizer),
        pad_token_id=tokenizer.pad_token_id,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    return ModelSetup(AutoModelForCausalLM.from_config(config), tokenizer, None)


def _new_encoding(
    design: Design, options: TrainOptions, corpus: TrainingCorpus, tokenizer: Any
) -> Encoding:
    """Return the tokens of a new model: subwords, and any actions or memories of any split.

    The subwords are those of the `tokenizer`. With None they are learnt from the training split.
    """
    mem = corpus.tokens.mem
    train = corpus.splits["train"].trees
    memories = []
    if mem:
        for split in corpus.splits:
            trees, of_split = corpus.with_memories(split, mem)
            memories.append(of_split)
            if split == "train":
                train = trees  # without any memory tokens that the data stores among the words

    if tokenizer is None:
        subwords = train_subwords(options.tokenizer_type, train, options.vocab_size)
    elif is_own_tokenizer(tokenizer):
        subwords = Subwords(tokenizer.backend_tokenizer.model, word_counts(train))
    else:
        subwords = pretrained_subwords(tokenizer, word_counts(train))
    subwords = subwords.prepared_as(corpus.preparation)
    if mem:
        return Encoding.of_memories(subwords, mem, *memories)
    return Encoding.covering(subwords, design.strategy, *corpus.trees.values())
