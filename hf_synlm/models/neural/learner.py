"""Neural models in a study, trained a group at a time. torch is imported only once one is named."""

import math
import time
from collections.abc import Hashable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, cast

from hf_synlm.arrays import Sequences
from hf_synlm.devices import devices_named, seeded_torch, usual_precision
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note
from hf_synlm.models.architecture import Fields, Neural
from hf_synlm.models.learner import Learner, Stages, Workload, training_share
from hf_synlm.models.recipe import Recipe, suitable_batch, suitable_warm_up
from hf_synlm.models.registry import JOINT
from hf_synlm.search.beam import Beam

if TYPE_CHECKING:
    from hf_synlm.models.neural.lines import TrainedGroup
    from hf_synlm.studies.comparison.settings import ComparisonSettings

_GPU_GROUP = 128
# A first guess at a member's memory, from the activations of its largest batch. A wrong guess only costs a retry.
_BYTES_PER_UNIT = 100
_TRIAL_UPDATES, _TRIAL_SENTENCES = 6, 32


class NeuralLearner(Learner):
    placement = "accelerators"
    saves_models = True

    @property
    def architecture(self) -> Neural:
        return cast(Neural, self.design.architecture)

    @property
    def lines(self) -> list[str]:
        return (
            [self.name, self.design.trained_as + JOINT]
            if self.architecture.searches
            else [self.name]
        )

    @property
    def recipe(self) -> Recipe:
        """With the paper's batch and warm-up where the corpus is to decide them."""
        chosen = {
            name: self.settings[name]
            for name in Recipe.model_fields
            if self.settings[name] is not None
        }
        return self.architecture.recipe.model_copy(update=chosen)

    @property
    def _plain_settings(self) -> list[str]:
        """Those that are taken from the study's settings as they are."""
        names = ["parameters", "curve_over"]
        if not self.architecture.whole_sentences:
            names.append("whole_sentences")
        if self.architecture.searches and not self.design.is_marginal:
            names += ["beam", "search_sentences", "guide", "parses"]
        return names

    @property
    def _in_blocks(self) -> bool:
        return not (self.architecture.whole_sentences or self.settings["whole_sentences"])

    def reads(self) -> set[str]:
        training = {
            "epochs",
            "precision",
            "device",
            "group_size",
            "training_seed",
            self.architecture.recipe_setting,
        }
        unused = set() if len(self.stages) > 1 else {"curve_over"}
        return super().reads() | training | (set(self._plain_settings) - unused)

    def defaults(self, config: "ComparisonSettings") -> Fields:
        # A cluster's devices are not known here, so they count as GPUs only when the user says so.
        device = config.device if config.scheduler else devices_named(config.device)[0]
        # A GPU draws other dropout masks, so one model's results may not mix the two kinds of device.
        kind = "cuda" if device.startswith("cuda") else "cpu"
        is_unseen_gpu = kind == "cuda" and config.scheduler
        hardware = {
            "device": kind,
            "precision": "bfloat16" if is_unseen_gpu else usual_precision(device),
        }
        plain = config.defaults(*self._plain_settings)
        if "guide" in plain and config.beam.renormalise:
            plain["guide"] = False
        recipe = self.architecture.recipe
        by_corpus = {"batch_size": None, "warmup_steps": None if recipe.warmup_steps else 0}
        training = {"architecture": self.design.fields, **recipe.model_dump(), **by_corpus}
        return training | hardware | plain | super().defaults(config)

    def given(self, config: "ComparisonSettings") -> Fields:
        recipe = getattr(config, self.architecture.recipe_setting).model_dump(exclude_unset=True)
        if config.epochs and recipe.get("epochs", config.epochs) != config.epochs:
            note(
                f"the setting epochs ({config.epochs}) wins over the recipe's ({recipe['epochs']})"
            )
        if "block_size" in recipe and self.architecture.averages_over == "sentences":
            note(
                f"the recipe's block_size changes nothing for {self.design.trained_as}, whose batches count sentences"
            )
        given = (
            {"architecture": self.design.fields}
            | recipe
            | ({"epochs": config.epochs} if config.epochs else {})
        )
        given |= config.given(*self._plain_settings)
        if config.device != "auto":
            given["device"] = self.defaults(config)["device"]
        if config.precision != "auto":
            given["precision"] = config.precision
        return given | super().given(config)

    def check(self) -> None:
        positions, block = (
            getattr(self._config(), "max_position_embeddings", None),
            self.recipe.block_size,
        )
        if 0 < (positions or 0) < block and self._in_blocks:
            raise InputError(f"{self.name} has {positions} positions, fewer than a block's {block}")
        if self.settings.get("guide") and Beam(**self.settings["beam"]).renormalise:
            raise InputError(
                "guides need the model's own probabilities, so they cannot go with beam.renormalise"
            )

    def fitting(self) -> Hashable:
        return self.design.trained_as

    def device(self, config: "ComparisonSettings") -> str:
        return str(self.settings["device"]) if config.device == "auto" else config.device

    def group_size(self, config: "ComparisonSettings") -> int:
        if not self.architecture.can_group(model_config := self._config()):
            return 1
        usual = (
            _GPU_GROUP
            if self.settings["device"] == "cuda"
            else self.architecture.cpu_group(model_config)
        )
        return config.group_size or usual

    def most_at_once(self, config: "ComparisonSettings", device: str) -> int:
        import torch

        if device == "cpu" or self.group_size(config) == 1:
            return self.group_size(config)
        model_config, tokens = self._config(), self.architecture.largest_batch(self.recipe)
        torch.cuda.empty_cache()
        member_bytes = (
            _BYTES_PER_UNIT * tokens * model_config.hidden_size * model_config.num_hidden_layers
        )
        return max(1, int(torch.cuda.mem_get_info(device)[0] // member_bytes))

    def fit(self, work: Workload) -> Stages:
        """A curve is of one training's updates, or over the data: a whole training on each share of it."""
        name = self.design.trained_as
        if work.device != "cpu" and name not in work.kept:
            from hf_synlm.training.check import require_agreement

            require_agreement(
                self.design, work.corpora[:2], work.device, self.settings["precision"]
            )
            work.kept[name] = "checked"
        is_over_data = self.settings["curve_over"] == "data"
        for share in self.stages if is_over_data else [1.0]:
            with seeded_torch(work.seeds[0], work.device):
                trained, updates = self._start(work, share)
                stages, warm_up = (
                    [1.0] if is_over_data else self.stages,
                    trained.recipe.warmup_steps,
                )
                for done, total in updates:
                    if done == 1 and total <= warm_up:
                        note(
                            f"every update of {name} is inside its warm-up of {warm_up}, so it learns little; "
                            f"lower {self.architecture.recipe_setting}.warmup_steps, or train for longer"
                        )
                    while stages and done >= stages[0] * total - 1e-9:
                        yield trained.fitted(share * stages.pop(0))

    def trial_seconds(self, work: Workload) -> float:
        with seeded_torch(0, work.device):
            trained, updates = self._start(work, 1.0)
            _, total = next(updates)
            start = _time_when_done(work.device)
            timed = len(list(islice(updates, _TRIAL_UPDATES)))
            training = (_time_when_done(work.device) - start) / max(timed, 1) * total
            start, lines = time.perf_counter(), trained.fitted(1.0, _TRIAL_SENTENCES).lines
            for line in lines:
                line.test_scores(work, _TRIAL_SENTENCES)
        scored = min(len(work.corpora[0].test.first(line.sentences)) for line in lines)
        scoring = (time.perf_counter() - start) * max(1, scored / _TRIAL_SENTENCES)
        trainings = sum(self.stages) if self.settings["curve_over"] == "data" else 1
        return training * trainings + scoring * len(self.stages)

    def _config(self) -> Any:
        return self.architecture.config(self.design.fields)

    def _recipe_for(self, sentences: Sequences) -> Recipe:
        recipe = self.recipe
        examples = self.architecture.examples(sentences, recipe)
        batch_size = self.settings["batch_size"] or suitable_batch(recipe.batch_size, examples)
        warm_up = self.settings["warmup_steps"]
        if warm_up is None:
            updates = recipe.epochs * math.ceil(examples / batch_size)
            warm_up = suitable_warm_up(recipe.warmup_steps, updates, self.design.trained_as)
        return recipe.model_copy(update={"batch_size": batch_size, "warmup_steps": warm_up})

    def _start(
        self, work: Workload, share: float
    ) -> tuple["TrainedGroup", Iterator[tuple[int, int]]]:
        """New models, and the updates that train them on this share of their corpora."""
        from hf_synlm.models.base import label_model
        from hf_synlm.models.causality import require_causal
        from hf_synlm.models.neural.group_model import GroupModel
        from hf_synlm.models.neural.lines import TrainedGroup
        from hf_synlm.training.group import Group
        from hf_synlm.training.loop import train
        from hf_synlm.training.sizing import sized_fields

        name, architecture, fields = self.design.trained_as, self.architecture, self.design.fields
        # A group's trees differ only in order. They are not the fold's written ones, if the languages drop words.
        encoding, trees = (
            work.corpora[0].fold.encoding(self.design.strategy),
            work.corpora[0].trees("train"),
        )
        if wanted := self.settings["parameters"]:
            fields = sized_fields(architecture, fields, encoding, trees, wanted, name)
        model = architecture.build(fields, encoding, trees)
        require_causal(name, model)
        group = Group(
            model,
            len(work.corpora),
            work.device,
            self.settings["precision"],
            architecture=architecture,
        )
        for member, seed in enumerate(work.seeds):
            if seed != work.seeds[0]:
                with seeded_torch(seed, work.device):
                    group.replace_member(member, architecture.build(fields, encoding, trees))
        streams = [
            encoding.encode(training_share(corpus.trees("train"), share)) for corpus in work.corpora
        ]
        recipe = self._recipe_for(streams[0])
        block_size = recipe.block_size if self._in_blocks else None
        label_model(model, encoding, block_size)
        member_seeds = None if work.shared_seed in work.seeds else work.seeds
        updates = train(
            group, streams, recipe, work.shared_seed, member_seeds, in_blocks=self._in_blocks
        )
        return TrainedGroup(work, GroupModel(name, group, encoding, block_size), recipe), updates


def _time_when_done(device: str) -> float:
    """The clock, once the device has done what it was given."""
    if device != "cpu":
        import torch

        torch.cuda.synchronize(device)
    return time.perf_counter()
