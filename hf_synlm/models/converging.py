"""The default training recipe, which is planned from the corpus so that a model really learns it.

The plan uses only facts that do not depend on word order. So all the languages of a fold get the
same number of updates, and none is favoured by a longer training. `training.supervisor` then
adjusts each model's weight decay by its validation loss.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hf_synlm.arrays import Ints, Sequences
from hf_synlm.models.recipe import Recipe

# The constants below were chosen on one word order of the built-in grammar (LRLRLR), and on
# English, Irish and Chinese.
_LEARNING_RATE = 0.02
# A batch holds this many times the square root of the corpus's tokens.
_BATCH_FACTOR = 2
_WARM_UP = 30  # updates
# The learning rate falls to zero over this last share of the updates.
_FALLING_SHARE = 0.7
_FEWEST_UPDATES = 500
_MOST_EPOCHS = 40
# For a model's parameters, these give its least epochs, and those that rare tokens take off the
# extra ones. Between two sizes they are interpolated.
_LEAST_EPOCHS = {100_000: 3, 400_000: 2}
_FEWER_IF_SPARSE = {1_000_000: 10, 3_000_000: 18}
_EXTRA_EPOCHS = 28  # times the square root of the share of rare words
# Adam's learning rate is lowered in proportion for a model that is wider than this.
_USUAL_WIDTH = 128
# One update shrinks the weights by at most this share.
_MOST_DECAY = 0.025
# Weight decay rises with overfitting. If the training loss is 10% under the validation loss,
# the decay is set to shrink the weights by a factor of exp(4 * 0.1) in each epoch.
_DECAY_FOR_GAP = 4
_MOST_DROPOUT = 0.3
# The embeddings and heads, here called tables, have at most this weight decay.
_MOST_TABLE_DECAY = 0.25


@dataclass(frozen=True)
class CorpusFacts:
    """What the recipe needs to know of a training set.

    Attributes:
        examples: The number of sentences, or of blocks if the text is cut into equal lengths.
        tokens: The number of tokens that the model predicts, with each sentence's end.
        rare_share: The share of the words that occur only once. See the function of that name.
        words: The number of running words. It matters only if there are `rare_tokens`.
        rare_tokens: The number of tokens that occur only once. There are hundreds or more in a
            text in Chinese characters, or where the tokens are whole words.
    """

    examples: int
    tokens: int
    rare_share: float
    words: int = 1
    rare_tokens: int = 0

    @classmethod
    def of(cls, examples: int, predicted: Ints, words: Sequences) -> "CorpusFacts":
        """Count the facts of a training set.

        Args:
            examples: The number of its sentences or blocks.
            predicted: The ids of all the tokens that the model predicts, with each sentence's end.
            words: The words of its sentences.
        """
        rare_tokens = _count_rare(predicted)
        return cls(examples, len(predicted), rare_share(words), len(words.tokens), rare_tokens)

    @property
    def sparseness(self) -> float:
        """How much of the vocabulary the text is too short to teach, on a scale from 0 to 1."""
        # This is a share of the words, so that a parser's actions do not dilute it.
        by_share = np.interp(self.rare_tokens / self.words, [0, 0.025], [0, 1])
        # A few dozen rare subwords, as any short text has, do no harm.
        by_number = np.interp(self.rare_tokens, [150, 300], [0, 1])
        return float(min(by_share, by_number))


def _count_rare(ids: Ints) -> int:
    """Count the `ids` that occur only once."""
    return int((np.bincount(ids) == 1).sum())


def rare_share(words: Sequences) -> float:
    """Return the share of a text's `words` that occur only once.

    It estimates how often a new word is unseen (Good 1953): about 0 for a grammar's sample, and
    0.05 for 200,000 words of English. Rare words need more epochs, and invite overfitting.
    """
    return _count_rare(words.tokens) / len(words.tokens)


def dropout_for(rare_share: float) -> float:
    """Return the dropout rate for a corpus in which `rare_share` of the words occur only once."""
    return round(min(_MOST_DROPOUT, rare_share), 2)


class ConvergingRecipe(Recipe):
    """The converging recipe for one corpus and one model.

    Attributes:
        epochs: The passes over the training set, which need not be a whole number.
        batch_size: The blocks in a batch, if the model trains on blocks.
        batch_tokens: The tokens in a batch, if the model trains on whole sentences.
        learning_rate: The highest learning rate of Muon, the optimiser of the hidden matrices.
        adam_learning_rate: Adam's highest learning rate, for the embeddings, heads and vectors.
        weight_decay: Its value at the start. Validation may raise it, and never lowers it.
        decay_for_gap: Validation asks for a weight decay of this times (1 - training loss /
            validation loss). It is None if the user has fixed the weight decay.
        table_decay: The weight decay of the embeddings and heads.
        table_epsilon: What is added to Adam's epsilon for the embeddings and heads.
        position_shift: In training, a model with fixed position embeddings reads each sentence
            from a random position up to this. It must then attend by distance, and cannot
            memorise where each word stood (Kiyono et al. 2021).
    """

    epochs: float  # type: ignore[assignment]
    batch_tokens: int
    adam_learning_rate: float
    decay_for_gap: float | None
    table_decay: float = 0
    table_epsilon: float = 0
    position_shift: int = 0

    def rate_factor(self, step: int, updates: int) -> float:
        """Return the share of the highest learning rate that an update uses.

        Args:
            step: The update, counted from 0.
            updates: The number of all updates.
        """
        rising = (step + 1) / max(1, self.warmup_steps)
        falling = (updates - step) / (_FALLING_SHARE * updates)
        return max(0.0, min(rising, 1.0, falling))

    @property
    def most_weight_decay(self) -> float:
        """The highest weight decay that validation may ask for."""
        return _MOST_DECAY / self.learning_rate


def converging_recipe(
    facts: CorpusFacts, parameters: int, width: int, given: Mapping[str, Any]
) -> ConvergingRecipe:
    """Plan a training.

    Args:
        facts: The size of the training set, and its share of rare words.
        parameters: The model's number of parameters.
        width: The size of the model's embeddings.
        given: The parts of the recipe that the user has set. They are kept.

    Returns:
        The whole recipe.
    """
    block_size = given.get("block_size", Recipe().block_size)
    batch_tokens = given.get("batch_tokens", round(_BATCH_FACTOR * math.sqrt(facts.tokens)))
    updates_an_epoch = max(1, facts.tokens / batch_tokens)
    epochs = given.get("epochs", _epochs(facts, parameters, updates_an_epoch))
    rate = given.get("learning_rate", _LEARNING_RATE)

    # A weight decay of this size shrinks the weights by a factor of e in one epoch.
    once_an_epoch = 1 / (rate * updates_an_epoch)
    # Rare words invite overfitting, so a text with more of them starts with more decay.
    least_decay = (0.1 + 2 * math.sqrt(facts.rare_share)) * once_an_epoch
    weight_decay = given.get("weight_decay", min(least_decay, _MOST_DECAY / rate))

    # Adam takes a full step however small a gradient is. It would so memorise each rare token's
    # context, and make an unseen token less probable without end. An epsilon as large as the
    # gradient of a token that occurs once makes those steps short. That gradient is about
    # 1 / batch_tokens in one update of an epoch, so its root mean square is of this order:
    rare_gradient = 0.5 / math.sqrt(batch_tokens * facts.tokens)
    planned = {
        "epochs": epochs,
        "batch_tokens": batch_tokens,
        "batch_size": max(1, round(batch_tokens / block_size)),
        "learning_rate": rate,
        "adam_learning_rate": rate * min(1, _USUAL_WIDTH / width),
        "warmup_steps": min(_WARM_UP, int(epochs * updates_an_epoch) // 5),
        "weight_decay": weight_decay,
        "table_decay": facts.sparseness * min(weight_decay / 2, _MOST_TABLE_DECAY),
        "table_epsilon": facts.sparseness * rare_gradient,
        "decay_for_gap": None if "weight_decay" in given else _DECAY_FOR_GAP * once_an_epoch,
        "max_grad_norm": 1,
    }
    return ConvergingRecipe(**(planned | dict(given)))


def _epochs(facts: CorpusFacts, parameters: int, updates_an_epoch: float) -> float:
    """Choose the number of epochs. Every rule is continuous, so like corpora get like numbers."""
    # A small model learns more slowly, and its epochs are cheap.
    for_size = _interpolated(_LEAST_EPOCHS, parameters)
    # Rare words take long to learn to spell. But a text with many rare tokens is soon overfitted,
    # above all by a large model.
    cut_if_sparse = _interpolated(_FEWER_IF_SPARSE, parameters)
    for_rare_words = (_EXTRA_EPOCHS - facts.sparseness * cut_if_sparse) * math.sqrt(
        facts.rare_share
    )
    epochs = max(for_size + for_rare_words, _FEWEST_UPDATES / updates_an_epoch)
    return round(min(epochs, _MOST_EPOCHS), 2)


def _interpolated(by_size: Mapping[int, int], parameters: int) -> float:
    return float(np.interp(parameters, list(by_size), list(by_size.values())))
