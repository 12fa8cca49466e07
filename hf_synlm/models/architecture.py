"""The description of a family of models, which is all that other code knows of the family.

A family is one kind of model, such as the LSTM or the n-grams. Some can train as a group: one model
for each of several languages, computed together. Each model of a group is called a member.

A recipe is a set of training settings. One is that of "the paper", Kuribayashi et al. (2024). The
default is the converging recipe, which `converging.py` plans from the corpus.

Methods import torch and transformers only when they are called, so that listing the families and
reading a model's name stay fast.
"""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal, cast

import numpy as np

from hf_synlm.arrays import Ints, Sequences
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.subwords import END, PAD
from hf_synlm.models.batches import in_even_parts, shuffled_batches
from hf_synlm.models.configs import is_dropout, make_config
from hf_synlm.models.converging import ConvergingRecipe, CorpusFacts, converging_recipe, dropout_for
from hf_synlm.models.recipe import Recipe
from hf_synlm.trees.actions import Strategy
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.transitions import SUFFIXES

if TYPE_CHECKING:
    from torch import Tensor

    from hf_synlm.kernels.grouped import Dropout, Weights
    from hf_synlm.models.language_model import LanguageModel
    from hf_synlm.search.stepper import Stepper

# Settings by name, such as the fields of a Hugging Face config.
Fields = dict[str, Any]


class Architecture:
    """A family of models: its names, what it reads, and how it is fitted and scored.

    A neural family extends `Neural` instead.

    Attributes:
        learner: The family's `Learner`, written as `MODULE:CLASS` so that it is imported only when
            a study uses it. None means that only the memory study can use the family.
        model_type: The `model_type` of its Hugging Face config.
        version: Raise this when a correction changes the family's results. Run folders then compute
            those results again.
        presets: The config fields that each of the family's names stands for.
        actions: The suffixes that a name may take, such as `td` for top-down actions. None stands
            for a name without a suffix, whose model reads plain words.
        whole_sentences: Whether it reads each sentence alone. Otherwise it trains on blocks of
            tokens, which cross sentence boundaries.
        searches: Whether its main result comes from a beam search over plain text. The cost of the
            gold tree is then reported as NAME-joint.
        is_windowed: Whether it sees only the last few words. Such a model inserts its own memory
            tokens, which name the subtrees that are finished so far.
        citation: The paper that its model cards cite.
    """

    learner: str | None = None
    model_type = ""
    version = "1"
    presets: Mapping[str, Fields] = {}
    actions: tuple[str | None, ...] = (None, *SUFFIXES)
    whole_sentences = True
    searches = False
    is_windowed = False
    citation = ""

    def preset(self, name: str) -> tuple[str, Fields] | None:
        """Look up a model's name in this family.

        Args:
            name: The name without suffixes, in upper or lower case.

        Returns:
            The name's usual spelling and its config fields, or None if it is not of this family.
        """
        for spelling, fields in self.presets.items():
            if spelling.casefold() == name.casefold():
                return spelling, {"model_type": self.model_type} | fields
        return None

    def strategy(self, actions: str | None) -> Strategy:
        """Return how trees become token sequences for a name with the suffix `actions`.

        Without a suffix, a sequence is just the tree's words.
        """
        return cast(Strategy, actions or "words")

    def strategy_of(self, config: Any) -> Strategy:
        """Return how trees became token sequences for the saved model that has this `config`."""
        return cast(Strategy, getattr(config, "synlm", {}).get("strategy", "words"))

    def reads_sentences_alone(self, config: Any) -> bool:
        """Return whether the saved model that has this `config` trained on single sentences."""
        recorded = getattr(config, "synlm", {})  # what hf_synlm noted about the training
        had_no_blocks = "block_size" in recorded and recorded["block_size"] is None
        return self.whole_sentences or had_no_blocks

    def language_model(self, name: str, model: Any, encoding: Encoding) -> "LanguageModel":
        """Wrap a Hugging Face model of this family, so that it can score text.

        Args:
            name: What messages and tables call the model.
            model: The Hugging Face model.
            encoding: What turns words and trees into the model's ids.

        Returns:
            The model behind the common scoring interface.
        """
        from hf_synlm.models.neural.language_model import CheckpointModel

        return CheckpointModel(
            name,
            model,
            encoding,
            self.stepper,
            is_parser=self.searches,
            reads_sentences_alone=self.reads_sentences_alone(model.config),
        )

    def stepper(self, model: Any, weights: "Weights | None" = None) -> "Stepper":
        """Prepare a model to be run one token at a time, as search and generation need.

        The default works for any model, but is slow, because it reads each prefix again.

        Args:
            model: A Hugging Face model of this family.
            weights: The weights of a group of such models, each with a leading axis of members.
                They are given only if the family `can_group`. None means the model's own.

        Returns:
            The stepper.
        """
        from hf_synlm.models.rereading_stepper import RereadingStepper

        if weights is not None:
            raise NotImplementedError(
                "an architecture that can train in groups must override `stepper`"
            )
        return RereadingStepper(model)

    def actions_refusal(self, name: str) -> str:
        """Return the error message for the model `name` when it has a suffix it cannot take."""
        choices = [f"{name}-{suffix}" if suffix else name for suffix in self.actions]
        return f"write {' or '.join(choices)}"


class Neural(Architecture):
    """A family that is trained by gradient descent.

    Without a subclass, it handles any causal language model that transformers knows. A subclass may
    override `can_group` and `grouped_nats` to train several languages at once, and `stepper` to
    make search fast.

    Attributes:
        recipe: The family's training recipe in the paper.
        recipe_setting: The key of a study's settings that changes this recipe.
        averages_over: Whether the training loss is a mean over tokens or over sentences.
        joint_unit: The name of what `joint_units` counts. None means that it counts each token and
            the end of each sentence.
    """

    learner = "hf_synlm.models.neural.learner:NeuralLearner"
    whole_sentences = False
    recipe = Recipe()
    recipe_setting: ClassVar[str] = "recipe"
    averages_over: Literal["tokens", "sentences"] = "tokens"
    joint_unit: ClassVar[str | None] = None

    def config(self, fields: Fields, **from_data: Any) -> Any:
        """Return a checked config of the `fields`, which the keywords `from_data` override."""
        return make_config(fields, **from_data)

    def build(self, fields: Fields, encoding: Encoding, train: Forest) -> Any:
        """Make a new model, with initial weights from torch's global generator.

        Args:
            fields: The config fields that the preset and the user give.
            encoding: What turns trees into ids. It decides the vocabulary.
            train: The training trees.

        Returns:
            The Hugging Face model.
        """
        from transformers import AutoModelForCausalLM

        config = self.config(fields, **self.data_fields(encoding, train))
        return AutoModelForCausalLM.from_config(config)

    def converging_fields(self, fields: Fields, rare_share: float) -> Fields:
        """Complete a config for the converging recipe.

        Args:
            fields: The config fields that the preset and the user give. They are kept.
            rare_share: The share of the training words that occur only once.

        Returns:
            The fields, with a new rate for each kind of dropout that the model has turned on. The
            dropout of attention weights is 0.
        """
        rates = {
            name: 0.0 if "att" in name else dropout_for(rare_share)  # as in `attn_pdrop`
            for name, value in vars(self.config(fields)).items()
            if is_dropout(name) and value
        }
        return rates | fields

    def converging_recipe(self, model: Any, facts: CorpusFacts, given: Fields) -> ConvergingRecipe:
        """Plan the converging recipe for a new model.

        Args:
            model: The model.
            facts: The size of its training set, and its share of rare words.
            given: The parts of the recipe that the user has set. They are kept.
        """
        if "batch_size" in given:
            # The user's size is in sentences or blocks, but this recipe plans batches in tokens.
            tokens_each = given.get("block_size", self.recipe.block_size)
            if self.averages_over == "sentences":
                tokens_each = facts.tokens / facts.examples  # the mean length of a sentence
            given = {"batch_tokens": max(1, round(given["batch_size"] * tokens_each))} | given
        weights = list(model.parameters())
        # A model's width is taken to be that of its widest embedding.
        widths = [
            module.embedding_dim for module in model.modules() if hasattr(module, "embedding_dim")
        ]
        parameters = sum(weight.numel() for weight in weights)
        return converging_recipe(facts, parameters, max(widths, default=1), given)

    def initialise_to_converge(self, model: Any) -> None:
        """Draw again those of a new model's weights that would slow the converging recipe.

        By default the `model` is left as transformers initialised it.
        """

    def data_fields(self, encoding: Encoding, train: Forest) -> Fields:
        """Return the config fields that follow from the `encoding` and the trees in `train`."""
        return {
            "vocab_size": len(encoding.tokens),
            "pad_token_id": PAD,
            "bos_token_id": END,  # `</s>` also starts a sentence
            "eos_token_id": END,
        }

    def loss(self, nats: "Tensor", tokens: Any, sentences: Any) -> "Tensor":
        """Compute the loss that an update minimises. Studies and the Trainer both use this.

        Args:
            nats: The total cost of the batch.
            tokens: The number of tokens that the batch predicts.
            sentences: The number of its sentences.

        Returns:
            The mean cost of a token or of a sentence, as `averages_over` says.
        """
        return nats / (tokens if self.averages_over == "tokens" else sentences)

    def forward_nats(
        self, model: Any, inputs: "Tensor", targets: "Tensor", mask: "Tensor | None" = None
    ) -> "Tensor":
        """Compute the cost of each target by the model's own forward pass.

        Args:
            model: A model of this family.
            inputs: The ids that it reads, as [rows, time].
            targets: The id that follows each input. One that is `IGNORED` (-100) costs 0.
            mask: The attention mask, if any input is padding.

        Returns:
            The costs in nats, as [rows, time].
        """
        from hf_synlm.kernels.grouped import target_nats

        logits = model(input_ids=inputs, attention_mask=mask, use_cache=False).logits
        return target_nats(logits, targets)

    def total_nats(
        self, model: Any, input_ids: "Tensor", attention_mask: "Tensor", labels: "Tensor"
    ) -> "Tensor":
        """Compute the total cost of one of the Trainer's batches.

        The last position is only predicted and never read, so a row may be one token longer than
        the model's limit.

        Args:
            model: A model of this family.
            input_ids: The ids, as [rows, time].
            attention_mask: 1 for a real token and 0 for padding, in the same shape.
            labels: The same ids, with `IGNORED` for those that are not scored.

        Returns:
            The sum of the costs, in nats.
        """
        # Padding is on the right, so an input is needed only if a real token follows it.
        is_needed = attention_mask[:, 1:]
        nats = self.forward_nats(model, input_ids[:, :-1], labels[:, 1:], is_needed)
        return nats.sum()

    def shifted_nats(
        self,
        model: Any,
        position_shift: int,
        input_ids: "Tensor",
        attention_mask: "Tensor",
        labels: "Tensor",
    ) -> "Tensor":
        """Compute `total_nats`, with each sentence read from a random starting position.

        Only a family with fixed position embeddings overrides this. Others ignore the shift.

        Args:
            model: A model of this family.
            position_shift: The greatest starting position. See `ConvergingRecipe`.
            input_ids: As for `total_nats`.
            attention_mask: As for `total_nats`.
            labels: As for `total_nats`.
        """
        return self.total_nats(model, input_ids, attention_mask, labels)

    def can_group(self, config: Any) -> bool:
        """Return whether `grouped_nats` can train models that have this `config`."""
        return False

    def grouped_nats(
        self,
        model: Any,
        weights: "Weights",
        inputs: Ints,
        targets: Ints,
        lengths: Ints,
        dropout: "Dropout",
    ) -> "Tensor":
        """Compute the cost of each target for a whole group of models.

        Args:
            model: A model of this family, which gives the sizes.
            weights: Its parameters by name, each with a leading axis of members.
            inputs: [members, tokens]: sequences that stand end to end, and are each read alone.
                They are blocks, or sentences that start with `</s>`. If they have parser actions,
                all members hold the same trees, up to the order of children.
            targets: [members, tokens]: the id that follows each input. A negative one costs 0.
            lengths: The sequences' lengths, which are the same for all members.
            dropout: What draws the dropout masks.

        Returns:
            The costs in nats, as [members, tokens].
        """
        raise NotImplementedError("an architecture that can train in groups must define this")

    def cpu_group(self, config: Any) -> int:
        """Return how many models with this `config` one CPU core should train together.

        Only narrow models gain from a group, because most of their time goes to Python's overhead.
        benchmarks/groups.py measures this.
        """
        return 16 if config.hidden_size <= 96 else 1

    def is_faster_alone(self, config: Any) -> bool:
        """Return whether one float32 model with this `config` is faster without `grouped_nats`."""
        return False

    def examples(self, sentences: Sequences, recipe: Recipe) -> int:
        """Count the training examples in `sentences`, in the unit of the `recipe`'s batch size.

        That unit is a sentence if the loss is a mean over sentences, and otherwise a block.
        """
        if self.averages_over == "sentences":
            return len(sentences)
        tokens_with_ends = len(sentences.tokens) + len(sentences)
        return math.ceil(tokens_with_ends / recipe.block_size)

    def largest_batch(self, recipe: Recipe) -> int:
        """Return the most tokens in a batch under the `recipe`, to estimate a model's memory."""
        return recipe.batch_size * recipe.block_size

    def sentence_batches(
        self, config: Any, sentences: Sequences, recipe: Recipe, random: np.random.RandomState
    ) -> list[Ints]:
        """Shuffle a training set into the batches of one epoch, keeping each sentence whole.

        Args:
            config: The model's config.
            sentences: The encoded training sentences.
            recipe: The recipe, which gives the size of a batch.
            random: The generator that shuffles.

        Returns:
            For each update, the row numbers of its sentences.
        """
        if self.averages_over == "sentences":
            return shuffled_batches(len(sentences), recipe.batch_size, random)
        tokens = sentences.lengths + 1  # with each sentence's end
        count = math.ceil(tokens.sum() / (recipe.batch_size * recipe.block_size))
        return in_even_parts(random.permutation(len(sentences)), tokens, count)

    def joint_units(self, config: Any, derivations: Sequences) -> int:
        """Count the units by which the cost of the gold sequences is divided for a perplexity.

        Args:
            config: The model's config.
            derivations: The encoded test sentences, with their actions if the model reads those.
        """
        return len(derivations.tokens) + len(derivations)  # with each sentence's end
