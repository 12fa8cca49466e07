"""The defaults that a recipe gives a new model, and the values that a training records.

The recipe `paper` has the fixed values of Kuribayashi et al. (2024). The default, `converging`, is
planned from the corpus in `models.converging`. Both are written into the Trainer's arguments here.
"""

import math
from collections.abc import Collection, Sequence
from typing import Any, cast

from hf_synlm.arrays import Sequences
from hf_synlm.io.errors import InputError
from hf_synlm.models.architecture import Neural
from hf_synlm.models.converging import ConvergingRecipe, CorpusFacts
from hf_synlm.models.recipe import CONVERGING, Recipe, suitable_batch, suitable_warm_up
from hf_synlm.training.run_clm.examples import Example
from hf_synlm.training.run_clm.model import ModelSetup, new_design
from hf_synlm.training.run_clm.options import TrainOptions
from hf_synlm.training.run_clm.settings import Settings

# The Trainer's name for a learning rate that rises, stays level and falls. Its own schedule
# needs --lr_scheduler_kwargs, so without them the name means the converging recipe's schedule.
_CONVERGING_SCHEDULE = "warmup_stable_decay"
LENGTH_FLAGS = ("max_steps", "num_train_epochs")
# With `LENGTH_FLAGS` and the block size, these decide the weights that a training ends with.
RECIPE_FLAGS = (
    "per_device_train_batch_size",
    "gradient_accumulation_steps",
    "learning_rate",
    "lr_scheduler_type",
    "lr_scheduler_kwargs",
    "warmup_steps",
    "optim",
    "optim_args",
    "adam_beta1",
    "adam_beta2",
    "adam_epsilon",
    "weight_decay",
    "max_grad_norm",
    "seed",
    "data_seed",
)


def recipe_defaults(recipe_name: str | None, options: TrainOptions, chosen: Settings) -> Settings:
    """Return the Trainer's arguments that a recipe sets.

    Args:
        recipe_name: The recipe. With None, the Trainer keeps its own defaults.
        options: They name the new model, whose family has its own values.
        chosen: The settings that the user or a resumed checkpoint has chosen.
    """
    if recipe_name is None:
        return {}
    if recipe_name == CONVERGING:
        return {"lr_scheduler_type": _CONVERGING_SCHEDULE}  # the corpus decides all the rest
    architecture = new_design(options).architecture
    # A model that is not neural has no recipe of its own, so it gets the general values.
    recipe = architecture.recipe if isinstance(architecture, Neural) else Recipe()
    warms_up = recipe.warmup_steps or chosen.get("warmup_steps")
    return {
        "learning_rate": recipe.learning_rate,
        "warmup_steps": recipe.warmup_steps,
        "adam_beta2": recipe.adam_beta2,
        "weight_decay": recipe.weight_decay,
        "max_grad_norm": recipe.max_grad_norm,
        "num_train_epochs": recipe.epochs,
        "per_device_train_batch_size": recipe.batch_size,
        "lr_scheduler_type": "inverse_sqrt" if warms_up else "constant",
    }


def has_converging_schedule(training: Any) -> bool:
    """Say whether the arguments of the `training` leave the schedule to the converging recipe."""
    return training.lr_scheduler_type == _CONVERGING_SCHEDULE and not training.lr_scheduler_kwargs


def plan_to_converge(
    training: Any, setup: ModelSetup, facts: CorpusFacts, chosen: Collection[str]
) -> ConvergingRecipe:
    """Plan the converging recipe for a new model, and write it into the Trainer's arguments.

    Args:
        training: The Trainer's arguments, which are changed.
        setup: The model.
        facts: The size of the training set, and its share of rare words.
        chosen: The names of the settings that must stay as they are.

    Returns:
        The recipe.
    """
    family = cast(Neural, setup.architecture)
    names = ("learning_rate", "adam_beta2", "weight_decay", "max_grad_norm")
    given = {name: getattr(training, name) for name in names if name in chosen}
    if training.learning_rate == 0 and "learning_rate" in chosen:
        raise InputError("--learning_rate must be above 0")

    examples = facts.examples
    example_tokens = facts.tokens / examples
    batches_per_update = _batches_per_update(training)
    if "per_device_train_batch_size" not in chosen:
        wanted_tokens = family.converging_recipe(setup.model, facts, given={}).batch_tokens
        batch_size = round(wanted_tokens / example_tokens / batches_per_update)
        training.per_device_train_batch_size = max(1, batch_size)
    examples_per_update = min(examples, training.per_device_train_batch_size * batches_per_update)
    given["batch_tokens"] = max(1, round(examples_per_update * example_tokens))
    if training.max_steps > 0:  # the Trainer has -1 if it was not given
        given["epochs"] = training.max_steps * examples_per_update / examples
    elif "num_train_epochs" in chosen:
        given["epochs"] = training.num_train_epochs

    recipe = family.converging_recipe(setup.model, facts, given)
    for name in names:
        setattr(training, name, getattr(recipe, name))
    training.num_train_epochs = recipe.epochs
    if "warmup_steps" not in chosen and training.lr_scheduler_type != "constant":
        training.warmup_steps = recipe.warmup_steps
    return recipe


def _batches_per_update(training: Any) -> int:
    """Count the batches whose gradients one update adds up, over all devices."""
    devices = training.world_size * max(1, training.n_gpu)
    return int(training.gradient_accumulation_steps * devices)


def suit_to_corpus(
    training: Any, setup: ModelSetup, train_set: Sequence[Example], chosen: Collection[str]
) -> None:
    """Under the paper's recipe, shrink the batch and the warm-up if the corpus is small.

    Args:
        training: The Trainer's arguments, which are changed.
        setup: The model.
        train_set: The training examples.
        chosen: The names of the settings that must stay as they are.
    """
    batches_per_update = _batches_per_update(training)
    if "per_device_train_batch_size" not in chosen:
        training.per_device_train_batch_size = _batch_size(setup, train_set, batches_per_update)
    if "warmup_steps" in chosen or training.lr_scheduler_type == "constant":
        return
    updates = training.max_steps
    if updates <= 0:
        examples_per_update = training.per_device_train_batch_size * batches_per_update
        updates_per_epoch = math.ceil(len(train_set) / examples_per_update)
        updates = math.ceil(training.num_train_epochs * updates_per_epoch)
    training.warmup_steps = suitable_warm_up(training.warmup_steps, updates, model="the model")


def _batch_size(setup: ModelSetup, train_set: Sequence[Example], batches_per_update: int) -> int:
    family = cast(Neural, setup.architecture)
    reads_blocks = setup.block_size is not None
    recipe_counts_sentences = family.averages_over == "sentences"
    if reads_blocks or recipe_counts_sentences:  # the batch size already counts the examples
        return suitable_batch(family.recipe.batch_size, len(train_set) // batches_per_update)
    # A model such as the Transformer Grammar reads sentences, but its recipe counts blocks.
    # `family.examples` counts them from sentences without their start and end tokens.
    sentences = Sequences.of(example["input_ids"][1:-1] for example in train_set)
    blocks = family.examples(sentences, family.recipe)
    blocks_per_batch = suitable_batch(family.recipe.batch_size, blocks // batches_per_update)
    return max(1, round(blocks_per_batch * len(sentences) / blocks))


def recipe_values(
    training: Any, block_size: int | None, converging: ConvergingRecipe | None
) -> dict[str, Any]:
    """Return the values that a training uses, for its record and its card.

    Args:
        training: The Trainer's arguments.
        block_size: The tokens in a block, or None for a model that reads whole sentences.
        converging: The converging recipe, if the training follows it.
    """
    length = "max_steps" if training.max_steps > 0 else "num_train_epochs"
    names = (length, *RECIPE_FLAGS, "world_size", "bf16")
    values = {name: getattr(training, name) for name in names} | {"block_size": block_size}
    if converging:
        del values["optim"]  # the Trainer's optimiser is not used
        values["optimiser"] = "Muon and AdamW"
        # Unless the user has fixed it, the weight decay follows the validation loss.
        decay_varies = converging.decay_for_gap is not None
        values["weight_decay_by_validation"] = decay_varies
        if decay_varies:
            del values["weight_decay"]  # a resumed training would take it for the user's choice
    # The schedule and the optimiser are members of enumerations.
    plain = {name: getattr(value, "value", value) for name, value in values.items()}
    return {name: value for name, value in plain.items() if value not in (None, {})}
