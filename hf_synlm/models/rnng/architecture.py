"""How studies build, train and search a recurrent neural network grammar (RNNG).

The sizes and the recipe are those of Kuribayashi et al. (2024), "the paper". `Neural` and its
base describe the attributes and methods. A derivation is a sentence's subwords and parser actions,
as token ids. The subwords have the ids below `config.num_subwords`.
"""

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from hf_synlm.arrays import Ints, Sequences
from hf_synlm.data.encoding import Encoding
from hf_synlm.models.architecture import Fields, Neural
from hf_synlm.models.batches import shuffled_batches
from hf_synlm.models.recipe import Recipe
from hf_synlm.models.recurrent.architecture import EMBEDDING_DEVIATION
from hf_synlm.trees.actions import Strategy
from hf_synlm.trees.forest import Forest

if TYPE_CHECKING:
    from torch import Tensor

    from hf_synlm.kernels.grouped import Dropout, Weights
    from hf_synlm.search.stepper import Stepper

# These are rnng-pytorch's limits on a batch, which give the paper's 43 or so updates an epoch.
_PADDED_SUBWORDS = 15_000  # a batch has at most this many subwords, counting the padding
_LENGTH_SPREAD = 20  # the lengths of its sentences differ by less than this
_SHUFFLED_TOGETHER = 1_024  # it is drawn from a pool of at most this many sentences


class RNNG(Neural):
    """The family of `rnng`, which has LSTM cells, and `srnng`, which has simple recurrent cells."""

    model_type = "synlm_rnng"
    presets = {"rnng": {}, "srnng": {"cell": "tanh", "hidden_size": 64}}  # noqa: RUF012
    citation = (
        "Chris Dyer, Adhiguna Kuncoro, Miguel Ballesteros and Noah A. Smith. 2016. "
        "Recurrent Neural Network Grammars. NAACL."
    )
    actions = ("td", "lc")  # top-down and left-corner
    whole_sentences = True  # it reads each sentence alone
    searches = True  # its main result comes from a beam search over plain text
    recipe = Recipe(
        batch_size=512,
        learning_rate=1e-3,
        warmup_steps=0,
        adam_beta2=0.999,
        weight_decay=0,
        max_grad_norm=5,
    )
    recipe_setting = "rnng_recipe"  # the study's setting that changes this recipe
    averages_over = "sentences"  # the training loss is a mean over these
    # The perplexity of words and tree together is for each such unit. `joint_units` counts them.
    joint_unit = "subword or parser action of the gold derivation, with a SHIFT for each subword"

    def strategy(self, actions: str | None) -> Strategy:
        return cast(Strategy, f"rnng-{actions}")

    def strategy_of(self, config: Any) -> Strategy:
        return self.strategy(config.strategy)

    def actions_refusal(self, name: str) -> str:
        return f"an RNNG is top-down or left-corner: {super().actions_refusal(name)}"

    def data_fields(self, encoding: Encoding, train: Forest) -> Fields:
        from hf_synlm.models.rnng.configuration import data_settings

        return super().data_fields(encoding, train) | data_settings(encoding, train)

    def initialise_to_converge(self, model: Any) -> None:
        # The embeddings also predict the words, and PyTorch's deviation of 1 gives huge logits.
        model.get_input_embeddings().weight.detach().normal_(std=EMBEDDING_DEVIATION)

    def total_nats(
        self, model: Any, input_ids: "Tensor", attention_mask: "Tensor", labels: "Tensor"
    ) -> "Tensor":
        output = model(
            input_ids=input_ids, attention_mask=attention_mask, labels=labels, loss_only=True
        )
        # The loss is the mean over the predicted tokens, which are all but each row's first.
        return output.loss * attention_mask[:, 1:].sum()

    def stepper(self, model: Any, weights: "Weights | None" = None) -> "Stepper":
        from hf_synlm.models.rnng.stepper import RNNGStepper

        return RNNGStepper(model, weights)

    def can_group(self, config: Any) -> bool:
        return True

    def grouped_nats(
        self,
        model: Any,
        weights: "Weights",
        inputs: Ints,
        targets: Ints,
        lengths: Ints,
        dropout: "Dropout",
    ) -> "Tensor":
        from hf_synlm.kernels.grouped import ids_beside
        from hf_synlm.models.rnng import network
        from hf_synlm.models.rnng.plan import make_plan

        config = model.config
        tokens = ids_beside(weights, inputs)  # [members, tokens], on the weights' device
        plan = make_plan(config, inputs, tokens.device)  # where each token lies on the stack
        tops = network.stack_tops(config, weights, tokens, plan, dropout)
        # All models of the group have equally many subwords, so the first is counted.
        subwords = int(network.is_subword(config, targets[0]).sum())
        target_ids = ids_beside(weights, targets)
        return network.target_nats(config, weights, tops, target_ids, plan, subwords)

    def largest_batch(self, recipe: Recipe) -> int:
        return 2 * _PADDED_SUBWORDS  # this allows about one action for each subword

    def sentence_batches(
        self, config: Any, sentences: Sequences, recipe: Recipe, random: np.random.RandomState
    ) -> list[Ints]:
        """Make random batches of sentences that have similar lengths, and shuffle the batches."""
        is_subword = sentences.tokens < config.num_subwords
        lengths = sentences.totals(is_subword.astype(float)).astype(np.int64)
        by_length = np.argsort(lengths, kind="stable")
        batches = []
        while len(by_length):
            next_lengths = lengths[by_length[:_SHUFFLED_TOGETHER]]
            pool_size = np.searchsorted(next_lengths, next_lengths[0] + _LENGTH_SPREAD)
            pool, by_length = by_length[:pool_size], by_length[pool_size:]
            longest = int(lengths[pool[-1]])
            batch_size = max(1, min(recipe.batch_size, _PADDED_SUBWORDS // longest))
            batches += [pool[rows] for rows in shuffled_batches(len(pool), batch_size, random)]
        return [batches[index] for index in random.permutation(len(batches))]

    def joint_units(self, config: Any, derivations: Sequences) -> int:
        """Count every action and every subword, as the paper does.

        The actions include a SHIFT for each subword, and in left-corner order a FINISH for each
        sentence. Neither of those has a token in the derivations.
        """
        shifts = int((derivations.tokens < config.num_subwords).sum())
        finishes = len(derivations) if config.strategy == "lc" else 0
        return len(derivations.tokens) + shifts + finishes


ARCHITECTURES = (RNNG(),)
