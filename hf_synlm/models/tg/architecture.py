"""How studies build, train and search the Transformer Grammar. `Neural` describes the methods."""

from typing import TYPE_CHECKING, Any

from hf_synlm.arrays import Ints
from hf_synlm.data.encoding import Encoding
from hf_synlm.models.architecture import Fields, Neural
from hf_synlm.models.recipe import Recipe
from hf_synlm.trees.actions import Strategy
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.transitions import longest_chain

if TYPE_CHECKING:
    from torch import Tensor

    from hf_synlm.kernels.grouped import Dropout, Weights
    from hf_synlm.search.stepper import Stepper


class TransformerGrammar(Neural):
    """The family of the model `tg-td`, which has the Transformer's size and training recipe."""

    model_type = "synlm_tg"
    # The name `tg` stands for the default config, with no field changed.
    presets = {"tg": {}}  # noqa: RUF012
    citation = (
        "Laurent Sartran, Samuel Barrett, Adhiguna Kuncoro, Miloš Stanojević, Phil Blunsom and "
        "Chris Dyer. 2022. Transformer Grammars: Augmenting Transformer Language Models with "
        "Syntactic Inductive Biases at Scale. TACL."
    )
    actions = ("td",)  # it predicts top-down parser actions, and no other kind
    whole_sentences = True  # it reads each sentence alone
    searches = True  # its main result comes from a beam search for the trees

    def strategy_of(self, config: Any) -> Strategy:
        return "td"

    def actions_refusal(self, name: str) -> str:
        return f"a Transformer Grammar is top-down: {super().actions_refusal(name)}"

    def data_fields(self, encoding: Encoding, train: Forest) -> Fields:
        return super().data_fields(encoding, train) | {
            "num_subwords": len(encoding.subwords.pieces),
            "inner_subwords": sorted(encoding.subwords.inner_pieces),  # ids that end no word
            "unary_chain": longest_chain(train),  # the most nodes that a search puts over one span
        }

    def total_nats(
        self, model: Any, input_ids: "Tensor", attention_mask: "Tensor", labels: "Tensor"
    ) -> "Tensor":
        output = model(
            input_ids=input_ids, attention_mask=attention_mask, labels=labels, loss_only=True
        )
        # The loss is a mean over the predicted tokens, which are all but each row's first.
        return output.loss * attention_mask[:, 1:].sum()

    def stepper(self, model: Any, weights: "Weights | None" = None) -> "Stepper":
        from hf_synlm.models.tg.stepper import TransformerGrammarStepper
        from hf_synlm.search.tensor_stepper import group_of_one

        return TransformerGrammarStepper(model.config, weights or group_of_one(model))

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
        from hf_synlm.models.tg.network import costs

        return costs(model.config, weights, inputs, targets, dropout)

    def largest_batch(self, recipe: Recipe) -> int:
        # Doubling the number of tokens is a rough allowance for two things: an action that closes
        # a phrase is read twice, and a batch of whole sentences can exceed the recipe's size.
        return 2 * super().largest_batch(recipe)


ARCHITECTURES = (TransformerGrammar(),)
