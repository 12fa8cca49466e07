"""Building the neural models of one workload, and planning their training.

A workload is one job of a study: some languages of one fold, whose models train as one group.
"""

import math
from typing import Any

from hf_synlm.arrays import Sequences
from hf_synlm.data.subwords import END
from hf_synlm.devices import seeded_torch
from hf_synlm.models.architecture import Fields
from hf_synlm.models.base import record_reading
from hf_synlm.models.causality import require_causal
from hf_synlm.models.converging import CorpusFacts
from hf_synlm.models.learner import Workload, training_share
from hf_synlm.models.neural.choices import TrainingChoices
from hf_synlm.models.neural.group_model import GroupModel
from hf_synlm.models.neural.lines import TrainedGroup
from hf_synlm.models.recipe import Recipe, suitable_batch, suitable_warm_up
from hf_synlm.training.group import Group
from hf_synlm.training.loop import Training
from hf_synlm.training.sizing import sized_fields


def start_training(choices: TrainingChoices, work: Workload, share: float) -> TrainedGroup:
    """Build a model for each corpus, and plan their training. No update is done yet.

    Args:
        choices: The model and its settings.
        work: The corpora, the seeds and the device. Torch must be seeded with the first seed.
        share: The share of each training set to learn from.
    """
    name, architecture = choices.design.trained_as, choices.architecture
    # The strategy says whether the model reads words alone, or parser actions of some kind too.
    encoding = work.corpora[0].fold.encoding(choices.design.strategy)
    streams = [
        encoding.encode(training_share(corpus.trees("train"), share)) for corpus in work.corpora
    ]
    # A group's trees differ only in order, so the first corpus can stand for all.
    trees = work.corpora[0].trees("train")
    encoded = streams[0]
    words = training_share(trees, share).sentences
    facts = CorpusFacts.of(len(encoded), predicted=encoded.ended_by(END).tokens, words=words)

    fields = choices.design.fields
    if choices.converges:
        # The default recipe fills in the config by the share of words that occur only once.
        fields = architecture.converging_fields(fields, facts.rare_share)
    if choices.settings["parameters"]:  # the model is resized to this number of parameters
        wanted = choices.settings["parameters"]
        fields = sized_fields(architecture, fields, encoding, trees, wanted, name)

    def new_model() -> Any:
        model = architecture.build(fields, encoding, trees)
        if choices.converges:
            architecture.initialise_to_converge(model)
        return model

    model = new_model()
    require_causal(name, model)
    group = Group(
        model,
        len(work.corpora),
        work.device,
        choices.settings["precision"],
        # Some wide models are faster in their own (stock) `forward`, but only without padding.
        # Blocks have none, so there None lets the group choose.
        stock=None if choices.in_blocks else False,
        architecture=architecture,
    )
    # All members start with the same weights, unless each language has its own seed.
    for member, seed in enumerate(work.seeds):
        if seed != work.seeds[0]:
            with seeded_torch(seed, work.device):
                group.replace_member(member, new_model())

    if choices.converges:
        recipe: Recipe = architecture.converging_recipe(model, facts, choices.fixed_recipe)
    else:
        recipe = _papers_recipe(choices, encoded)
    block_size = recipe.block_size if choices.in_blocks else None
    record_reading(model, encoding, block_size)  # records in its config what it reads
    # Either every language has the shared seed, or each has its own and shuffles its blocks by it.
    shares_seed = work.shared_seed in work.seeds
    training = Training(
        group,
        streams,
        recipe,
        work.shared_seed,
        member_seeds=None if shares_seed else work.seeds,
        validation=[encoding.encode(corpus.trees("validation")) for corpus in work.corpora],
        in_blocks=choices.in_blocks,
    )
    return TrainedGroup(work, GroupModel(name, group, encoding, block_size), training)


def _papers_recipe(choices: TrainingChoices, sentences: Sequences) -> Recipe:
    """Return the recipe of Kuribayashi et al. (2024), with its batch and warm-up cut to size."""
    chosen: Fields = choices.fixed_recipe
    recipe = choices.architecture.recipe.model_copy(update=chosen)
    examples = choices.architecture.examples(sentences, recipe)  # a count of blocks or sentences
    batch_size = chosen.get("batch_size") or suitable_batch(recipe.batch_size, examples)
    warm_up = chosen.get("warmup_steps")
    if warm_up is None:
        updates = recipe.epochs * math.ceil(examples / batch_size)
        warm_up = suitable_warm_up(recipe.warmup_steps, updates, choices.design.trained_as)
    return recipe.model_copy(update={"batch_size": batch_size, "warmup_steps": warm_up})
