"""Neural models in a study, which are trained a group of languages at a time.

A model is trained under the recipe of Kuribayashi et al. (2024), "the paper", or by default under
that of `models.converging`.

`config` holds the whole study's settings, and `self.settings` this model's, as run.json stores
them. `design.trained_as` is the model's name without `-marginal`. That suffix only changes the
scoring, which then sums over the true grammar's parses.

torch is imported inside the methods, so that a study without neural models never loads it.
"""

import time
from collections.abc import Hashable
from contextlib import nullcontext
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from hf_synlm.devices import devices_named, seeded_torch, usual_precision
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note
from hf_synlm.models.architecture import Fields, Neural
from hf_synlm.models.configs import position_limit
from hf_synlm.models.learner import Learner, Stages, Workload
from hf_synlm.models.neural.choices import TrainingChoices
from hf_synlm.models.recipe import CONVERGING, Recipe
from hf_synlm.models.registry import JOINT
from hf_synlm.search.beam import Beam

if TYPE_CHECKING:
    from hf_synlm.models.neural.lines import TrainedGroup
    from hf_synlm.studies.comparison.settings import ComparisonSettings

# The most languages that train together on a GPU.
_GPU_GROUP = 128
# A guess at the GPU memory that a model needs for each hidden unit, layer and token of its largest
# batch. A wrong guess only costs a retry.
_BYTES_PER_UNIT = 100
# To estimate a study's time, a trial does this many updates, and scores this many sentences.
_TRIAL_UPDATES, _TRIAL_SENTENCES = 6, 32


class NeuralLearner(Learner):
    """Any model that is trained by gradient descent, under the paper's or the converging recipe."""

    placement = "accelerators"
    saves_models = True

    @property
    def architecture(self) -> Neural:
        """The model's family."""
        return self.choices.architecture

    @property
    def line_names(self) -> list[str]:
        """The names of its lines in the study's table."""
        if self.architecture.searches:
            # The first line is from the beam search. The second scores words with their true tree.
            return [self.name, self.design.trained_as + JOINT]
        return [self.name]

    @property
    def choices(self) -> TrainingChoices:
        """What the settings say about the model's training."""
        return TrainingChoices(self.design, self.settings)

    @property
    def _plain_settings(self) -> list[str]:
        """The names of the study's settings that this model takes as they are."""
        # These are the model's size, and whether a learning curve counts updates or data.
        names = ["parameters", "curve_over"]
        if self.architecture.searches and not self.design.is_marginal:
            # These are the search's options, how many test sentences it reads, whether the
            # grammar's parses guide it, and how many of them.
            names += ["beam", "search_sentences", "guide", "parses"]
        return names

    def settings_read(self) -> set[str]:
        """Return the names of the study's settings that matter to this model."""
        names = {"training", "epochs", "precision", "device", "group_size", "training_seed"}
        names |= {self.architecture.recipe_setting, *self._plain_settings}
        # Some families always train on whole sentences. The others may also train on blocks.
        if not self.architecture.whole_sentences:
            names.add("whole_sentences")
        if len(self.stages) == 1:
            names.remove("curve_over")
        return super().settings_read() | names

    def default_settings(self, config: "ComparisonSettings") -> Fields:
        """Return the `settings` that the model has where the user gives none."""
        settings: Fields = {"architecture": self.design.fields, "training": config.training}
        # A part of the recipe that is None is chosen later, from the corpus.
        if config.training == CONVERGING:
            settings |= dict.fromkeys(Recipe.model_fields)
        else:
            recipe = self.architecture.recipe
            settings |= recipe.model_dump()
            # A small corpus gets a smaller batch, and a shorter warm-up if the recipe has any.
            settings |= {"batch_size": None, "warmup_steps": None if recipe.warmup_steps else 0}
        settings |= _hardware(config) | config.defaults(*self._plain_settings)
        if not self.architecture.whole_sentences:
            settings["whole_sentences"] = config.training == CONVERGING
        if "guide" in settings and config.beam.renormalise:
            settings["guide"] = False  # the two cannot go together; see `check`
        return settings | super().default_settings(config)

    def given_settings(self, config: "ComparisonSettings") -> Fields:
        """Return those of the model's `settings` that the user gave."""
        recipe = getattr(config, self.architecture.recipe_setting).model_dump(exclude_unset=True)
        if config.epochs and recipe.get("epochs", config.epochs) != config.epochs:
            note(
                f"the setting epochs ({config.epochs}) overrides the recipe's ({recipe['epochs']})"
            )
        if "block_size" in recipe and self.architecture.averages_over == "sentences":
            note(
                f"the recipe's block_size changes nothing for {self.design.trained_as}, "
                "whose batches count sentences"
            )
        given = {"architecture": self.design.fields} | recipe
        if config.epochs:
            given["epochs"] = config.epochs
        given |= config.given(*self._plain_settings)
        if config.whole_sentences is not None and not self.architecture.whole_sentences:
            given["whole_sentences"] = config.whole_sentences
        if config.device != "auto":
            given["device"] = _hardware(config)["device"]
        if config.precision != "auto":
            given["precision"] = config.precision
        return given | super().given_settings(config)

    def check(self) -> None:
        """Refuse settings that cannot go together."""
        positions = position_limit(self._config())
        block = self.settings["block_size"] or self.architecture.recipe.block_size
        if self.choices.in_blocks and positions and positions < block:
            raise InputError(
                f"{self.name} has {positions} positions, fewer than the {block} tokens of a "
                "training block; lower the recipe's block_size, or give the model more positions"
            )
        if self.settings.get("guide") and Beam(**self.settings["beam"]).renormalise:
            raise InputError(
                "guides need the model's own probabilities, so they cannot be used with "
                "beam.renormalise; turn one of the two off"
            )

    def workload_key(self) -> Hashable:
        """Return a key that is equal for models which can share one training run."""
        return self.design.trained_as

    def device(self, config: "ComparisonSettings") -> str:
        return str(self.settings["device"]) if config.device == "auto" else config.device

    def group_size(self, config: "ComparisonSettings") -> int:
        """Return how many languages one job should take."""
        model_config = self._config()
        if not self.architecture.can_group(model_config):
            return 1
        if config.group_size:
            return config.group_size
        if self.settings["device"] == "cuda":
            return _GPU_GROUP
        return self.architecture.cpu_group(model_config)

    def most_at_once(self, config: "ComparisonSettings", device: str) -> int:
        """Return how many languages the `device` has room for now."""
        import torch

        if device == "cpu" or self.group_size(config) == 1:
            return self.group_size(config)
        model_config = self._config()
        recipe = self.architecture.recipe.model_copy(update=self.choices.fixed_recipe)
        tokens = self.architecture.largest_batch(recipe)
        units = tokens * model_config.hidden_size * model_config.num_hidden_layers
        torch.cuda.empty_cache()
        free_bytes, _ = torch.cuda.mem_get_info(device)
        return max(1, int(free_bytes // (_BYTES_PER_UNIT * units)))

    def fit(self, work: Workload) -> Stages:
        """Train the models of a workload.

        A learning curve over updates comes from one training run. A curve over the amount of data
        needs a whole run for each stage.
        """
        name = self.design.trained_as
        # Check on two languages that a GPU's fast code gives the numbers of the plain code.
        # `work.kept` lasts between a process's jobs, so that this is not done for each.
        if work.device != "cpu" and name not in work.kept:
            from hf_synlm.training.check import require_agreement

            precision = self.settings["precision"]
            require_agreement(self.design, work.corpora[:2], work.device, precision)
            work.kept[name] = "checked"
        if self.settings["curve_over"] == "data":
            for share in self.stages:
                yield from self._train(work, share, [1.0])
        else:
            yield from self._train(work, 1.0, self.stages)

    def trial_seconds(self, work: Workload) -> float:
        """Estimate how long `work` will take, from a few updates and a few scored sentences."""
        from hf_synlm.models.neural.starting import start_training

        with seeded_torch(0, work.device):
            trained = start_training(self.choices, work, 1.0)
            updates = trained.training.updates()
            next(updates)  # the first update is slow, since it compiles the kernels
            start = _time_when_done(work.device)
            timed = len(list(islice(updates, _TRIAL_UPDATES)))
            each_update = (_time_when_done(work.device) - start) / max(timed, 1)

            # 0.5 stands for any stage but the last. The last also fits a trigram to compare with,
            # and that time must not be scaled up with the number of sentences.
            start = time.perf_counter()
            lines = trained.fitted(0.5, _TRIAL_SENTENCES).lines
            for line in lines:
                line.test_scores(work, _TRIAL_SENTENCES)
        # A search may read only the first test sentences. It takes most of the time, so the
        # trial is scaled up to the line with the fewest.
        scored = min(len(work.corpora[0].test.first(line.sentences)) for line in lines)
        scoring = (time.perf_counter() - start) * max(1, scored / _TRIAL_SENTENCES)
        trainings = sum(self.stages) if self.settings["curve_over"] == "data" else 1
        return each_update * trained.training.total * trainings + scoring * len(self.stages)

    def _config(self) -> Any:
        return self.architecture.config(self.design.fields)

    def _train(self, work: Workload, share: float, stages: list[float]) -> Stages:
        """Train on a share of the data, and yield the models at these shares of the updates."""
        from hf_synlm.models.neural.starting import start_training

        with seeded_torch(work.seeds[0], work.device):
            trained = start_training(self.choices, work, share)
            training = trained.training
            if training.total <= training.recipe.warmup_steps:
                note(
                    f"every update of {self.design.trained_as} is inside its warm-up of "
                    f"{training.recipe.warmup_steps}, so it learns little; lower "
                    f"{self.architecture.recipe_setting}.warmup_steps, or train for longer"
                )
            for done in training.updates():
                # The margin keeps a rounding error from putting a stage off by one update.
                while stages and done >= stages[0] * training.total - 1e-9:
                    # The converging recipe scores a moving average of the weights. After the last
                    # update, the weights to score are already in place.
                    with nullcontext() if done == training.total else training.as_scored():
                        yield trained.fitted(share * stages.pop(0))
        self._note_divergence(trained)

    def _note_divergence(self, trained: "TrainedGroup") -> None:
        for member in np.flatnonzero(trained.training.has_diverged).tolist():
            corpus = trained.work.corpora[member]
            note(
                f"the training of {self.design.trained_as} diverged on {corpus.name}; a lower "
                f"{self.architecture.recipe_setting}.learning_rate may prevent that"
            )


def _hardware(config: "ComparisonSettings") -> Fields:
    """Return the kind of device and the precision that a study's models will be trained with.

    A GPU draws other dropout masks, so one model's results may not mix the two kinds of device.
    With a `scheduler`, the jobs run on a cluster whose devices are not known here. Those count as
    GPUs only when the user says so.
    """
    device = config.device if config.scheduler else devices_named(config.device)[0]
    if not device.startswith("cuda"):
        return {"device": "cpu", "precision": usual_precision(device)}
    precision = "bfloat16" if config.scheduler else usual_precision(device)
    return {"device": "cuda", "precision": precision}


def _time_when_done(device: str) -> float:
    """Read the clock, once the device has done what it was given."""
    if device != "cpu":
        import torch

        torch.cuda.synchronize(device)
    return time.perf_counter()
