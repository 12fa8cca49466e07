"""All that the rest of the package knows of a family of models. No architecture imports torch until it is used."""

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

Fields = dict[str, Any]


class Architecture:
    """`presets` gives the config fields that each name stands for. `actions` are the suffixes that a name may take,
    with None for plain words. Raise `version` when a correction changes results, so that its rows are redone.
    """

    # The module and class of its `Learner`, by name so that it is imported only when a study uses it.
    learner: str | None = None
    model_type = ""
    version = "1"
    presets: Mapping[str, Fields] = {}
    actions: tuple[str | None, ...] = (None, *SUFFIXES)
    # Whether it reads each sentence alone, and not blocks that cross sentences.
    whole_sentences = True
    # Whether its row scores plain text by beam search, with the gold tree's cost in a row NAME-joint.
    searches = False
    # Whether it reads whole words, and inserts memory tokens itself.
    is_windowed = False
    citation = ""  # for its model cards

    def preset(self, name: str) -> tuple[str, Fields] | None:
        """The spelling and the config fields of a name without suffixes, if it is of this family."""
        for spelling, fields in self.presets.items():
            if spelling.casefold() == name.casefold():
                return spelling, {"model_type": self.model_type} | fields
        return None

    def strategy(self, actions: str | None) -> Strategy:
        """How trees become the sequences that it reads."""
        return cast(Strategy, actions or "words")

    def strategy_of(self, config: Any) -> Strategy:
        """The same, of a saved model."""
        return cast(Strategy, getattr(config, "synlm", {}).get("strategy", "words"))

    def reads_sentences_alone(self, config: Any) -> bool:
        """The same as `whole_sentences`, of a saved model."""
        return self.whole_sentences or getattr(config, "synlm", {}).get("block_size", 1) is None

    def language_model(self, name: str, model: Any, encoding: Encoding) -> "LanguageModel":
        """A Hugging Face model of this family, as what scores text."""
        from hf_synlm.models.neural.language_model import CheckpointModel

        return CheckpointModel(name, model, encoding, self)

    def stepper(self, model: Any, weights: "Weights | None" = None) -> "Stepper":
        """How search reads the model a token at a time. Where it `can_group`, `weights` may hold several members."""
        from hf_synlm.models.rereading_stepper import RereadingStepper

        if weights is not None:
            raise NotImplementedError(
                "an architecture that can group must say how its members step"
            )
        return RereadingStepper(model)

    def actions_refusal(self, name: str) -> str:
        return f"write {' or '.join(f'{name}-{suffix}' if suffix else name for suffix in self.actions)}"


class Neural(Architecture):
    """Trained by gradient. As it stands, this is any causal language model that transformers knows."""

    learner = "hf_synlm.models.neural.learner:NeuralLearner"
    whole_sentences = False
    recipe = Recipe()
    recipe_setting: ClassVar[str] = (
        "recipe"  # the key of a study's settings that changes the recipe
    )
    averages_over: Literal["tokens", "sentences"] = "tokens"
    joint_unit: ClassVar[str | None] = None  # what `joint_units` counts, if not tokens and ends

    def config(self, fields: Fields, **from_data: Any) -> Any:
        return make_config(fields, **from_data)

    def build(self, fields: Fields, encoding: Encoding, train: Forest) -> Any:
        """A new model, initialised from torch's global generator."""
        from transformers import AutoModelForCausalLM

        return AutoModelForCausalLM.from_config(
            self.config(fields, **self.data_fields(encoding, train))
        )

    def converging_fields(self, fields: Fields, rare_share: float) -> Fields:
        """Complete a config for the converging recipe.

        Args:
            fields: The config fields that the preset and the user give. They are kept.
            rare_share: The share of the training words that occur only once.

        Returns:
            The fields, with a value for each kind of dropout that the model has.
        """
        rates = {
            name: 0.0 if "att" in name else dropout_for(rare_share)
            for name, value in vars(self.config(fields)).items()
            if is_dropout(name) and value
        }
        return rates | fields

    def converging_recipe(self, model: Any, facts: CorpusFacts, given: Fields) -> ConvergingRecipe:
        """Plan the converging recipe for a new model.

        Args:
            model: The model.
            facts: Those of its training set.
            given: The parts of the recipe that the user has set. They are kept.
        """
        if "batch_size" in given:
            # A batch counts what it counts under the paper's recipe: sentences, or blocks.
            each = given.get("block_size", self.recipe.block_size)
            if self.averages_over == "sentences":
                each = facts.tokens / facts.examples
            given = {"batch_tokens": max(1, round(given["batch_size"] * each))} | given
        weights = list(model.parameters())
        widths = [
            module.embedding_dim for module in model.modules() if hasattr(module, "embedding_dim")
        ]
        parameters = sum(weight.numel() for weight in weights)
        return converging_recipe(facts, parameters, max(widths, default=1), given)

    def initialise_to_converge(self, model: Any) -> None:
        """Draw again those of a new model's weights that would slow the converging recipe."""

    def data_fields(self, encoding: Encoding, train: Forest) -> Fields:
        """The config fields that come from the corpus."""
        return {
            "vocab_size": len(encoding.tokens),
            "pad_token_id": PAD,
            "bos_token_id": END,
            "eos_token_id": END,
        }

    def loss(self, nats: "Tensor", tokens: Any, sentences: Any) -> "Tensor":
        """What an update minimises, from its batch's total cost and size. Studies and the Trainer both use this."""
        return nats / (tokens if self.averages_over == "tokens" else sentences)

    def forward_nats(
        self, model: Any, inputs: "Tensor", targets: "Tensor", mask: "Tensor | None" = None
    ) -> "Tensor":
        """The cost of each of [rows, time] targets, by the model's forward pass. Ignored ones cost 0."""
        from hf_synlm.kernels.grouped import target_nats

        return target_nats(
            model(input_ids=inputs, attention_mask=mask, use_cache=False).logits, targets
        )

    def total_nats(
        self, model: Any, input_ids: "Tensor", attention_mask: "Tensor", labels: "Tensor"
    ) -> "Tensor":
        """The cost of a Trainer's batch. Its last position is not read, so that a block may fill the positions."""
        return self.forward_nats(
            model, input_ids[:, :-1], labels[:, 1:], attention_mask[:, 1:]
        ).sum()

    def shifted_nats(
        self,
        model: Any,
        position_shift: int,
        input_ids: "Tensor",
        attention_mask: "Tensor",
        labels: "Tensor",
    ) -> "Tensor":
        """Compute `total_nats` with `ConvergingRecipe.position_shift`, if the family needs it."""
        return self.total_nats(model, input_ids, attention_mask, labels)

    def can_group(self, config: Any) -> bool:
        """Whether `grouped_nats` covers this config."""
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
                They are blocks, or sentences that start with `</s>`. A parser's members hold the
                same trees, up to the order of children.
            targets: [members, tokens]: the id that follows each input. A negative one costs 0.
            lengths: The sequences' lengths, which are the same for all members.
            dropout: What draws the dropout masks.

        Returns:
            The costs in nats, as [members, tokens].
        """
        raise NotImplementedError("an architecture that can group must say how")

    def cpu_group(self, config: Any) -> int:
        """Return how many models one core should train together.

        Only narrow models, which wait on Python, gain from a group; see benchmarks/groups.py.
        """
        return 16 if config.hidden_size <= 96 else 1

    def is_faster_alone(self, config: Any) -> bool:
        """Whether a lone model's own forward pass beats `grouped_nats` in float32."""
        return False

    def examples(self, sentences: Sequences, recipe: Recipe) -> int:
        """How many a corpus has of what the recipe's `batch_size` counts: sentences, or blocks of tokens."""
        if self.averages_over == "sentences":
            return len(sentences)
        return math.ceil((len(sentences.tokens) + len(sentences)) / recipe.block_size)

    def largest_batch(self, recipe: Recipe) -> int:
        """In tokens, for a first guess at a member's memory."""
        return recipe.batch_size * recipe.block_size

    def sentence_batches(
        self, config: Any, sentences: Sequences, recipe: Recipe, random: np.random.RandomState
    ) -> list[Ints]:
        """The sentences of each update of one epoch, where it trains on whole sentences."""
        if self.averages_over == "sentences":
            return shuffled_batches(len(sentences), recipe.batch_size, random)
        tokens = sentences.lengths + 1
        count = math.ceil(tokens.sum() / (recipe.batch_size * recipe.block_size))
        return in_even_parts(random.permutation(len(sentences)), tokens, count)

    def joint_units(self, config: Any, derivations: Sequences) -> int:
        """What the perplexity of the gold sequences is per."""
        return len(derivations.tokens) + len(derivations)
