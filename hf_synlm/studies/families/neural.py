"""Sequence models and RNNGs, trained a group at a time. torch is imported only once one is named."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, cast

from hf_synlm.corpora.folds import Corpus
from hf_synlm.inputs.documents import validated
from hf_synlm.inputs.errors import InputError
from hf_synlm.kernels.devices import seeded_torch
from hf_synlm.models.configs import fields_named, make_config
from hf_synlm.models.recipe import Recipe
from hf_synlm.models.registry import Registry
from hf_synlm.studies.config import WordOrderConfig
from hf_synlm.studies.families.protocol import Family, Stages
from hf_synlm.trees.actions import Strategy

if TYPE_CHECKING:
    from hf_synlm.studies.families.trained import Trained

_GPU_GROUP = 128
# benchmarks/groups.py: on a CPU only the smallest recurrent models, which wait on Python, gain from a group.
_CPU_GROUP, _SMALL_HIDDEN_SIZE = 16, 64
# A first guess at a member's memory, from the activations of its largest batch. A wrong guess only costs a retry.
_BYTES_PER_UNIT, _RNNG_BATCH_TOKENS = 100, 30_000
_TRIAL_UPDATES, _TRIAL_SENTENCES = 6, 32


@dataclass(frozen=True)
class Design:
    """What a model's name means under a configuration."""

    name: str
    architecture: dict[str, Any]
    strategy: Strategy
    recipe: Recipe
    family: Any

    @property
    def is_rnng(self) -> bool:
        return self.family.searches


def with_named_configs_read(config: WordOrderConfig) -> WordOrderConfig:
    """Each architecture's `config_name` replaced by its fields, so that neither workers nor run.json need the file."""
    architectures = {}
    for name, given in config.architectures.items():
        fields = dict(given)
        named = fields_named(str(fields.pop("config_name"))) if "config_name" in fields else {}
        architectures[name] = named | fields
    return config.model_copy(update={"architectures": architectures})


def design_of(name: str, config: WordOrderConfig) -> Design | None:
    found = Registry((), config.architectures).find(name)
    if not found or found.architecture.learning != "gradients":
        return None
    family: Any = found.architecture
    fields = family.recipe.model_dump() | getattr(config, family.recipe_setting)
    recipe = validated(Recipe, fields | ({"epochs": config.epochs} if config.epochs else {}), "recipe")
    return Design(name, found.fields, found.strategy, recipe, family)


class NeuralFamily(Family):
    placement = "accelerators"
    saves_models = True

    def name(self, typed: str, config: WordOrderConfig) -> str | None:
        name = typed.lower().removesuffix("-joint")
        design = design_of(name, config)
        return name if design and (design.is_rnng or name == typed.lower()) else None

    def settings(self, model: str, config: WordOrderConfig) -> dict[str, Any]:
        design = self._design(model, config)
        positions = getattr(make_config(design.architecture), "max_position_embeddings", None)
        if positions and positions < design.recipe.block_size:
            raise InputError(f"{model} has {positions} positions, fewer than a block's {design.recipe.block_size}")
        # A GPU draws other dropout masks, so one row may not mix the two kinds of device.
        device, usual = ("cuda", "bfloat16") if config.on_gpu else ("cpu", "float32")
        hardware = {"device": device, "precision": usual if config.precision == "auto" else config.precision}
        settings = {"architecture": design.architecture, **design.recipe.model_dump(), **hardware}
        search = {"beam": config.beam.model_dump(), "search_sentences": config.search_sentences}
        return settings | search if design.is_rnng else settings

    def group_size(self, model: str, config: WordOrderConfig) -> int:
        design = self._design(model, config)
        if not design.family.can_group(own := make_config(design.architecture)):
            return 1
        return config.group_size or (_GPU_GROUP if config.on_gpu else design.family.cpu_group(own))

    def most_at_once(self, model: str, config: WordOrderConfig, device: str) -> int:
        import torch

        if device == "cpu":
            return self.group_size(model, config)
        design = self._design(model, config)
        architecture = make_config(design.architecture)
        tokens = _RNNG_BATCH_TOKENS if design.is_rnng else design.recipe.batch_size * design.recipe.block_size
        member_bytes = _BYTES_PER_UNIT * tokens * architecture.hidden_size * architecture.num_hidden_layers
        torch.cuda.empty_cache()
        return max(1, torch.cuda.mem_get_info(device)[0] // member_bytes)

    def fit(self, models: Sequence[str], corpora: Sequence[Corpus], config: WordOrderConfig, device: str) -> Stages:
        with seeded_torch(corpora[0].fold.training_seed):
            trained, updates = self._start(models[0], corpora, config, device)
            stages = config.stages
            for done, total in updates:
                while stages and done >= stages[0] * total - 1e-9:
                    trained.stage = stages.pop(0)
                    yield trained

    def trial_seconds(self, model: str, corpora: Sequence[Corpus], config: WordOrderConfig, device: str) -> float:
        with seeded_torch(0):
            trained, updates = self._start(model, corpora, config, device)
        _, total = next(updates)
        trained.wait()
        start = time.perf_counter()
        timed = len(list(islice(updates, _TRIAL_UPDATES)))
        trained.wait()
        training = (time.perf_counter() - start) / max(timed, 1) * total
        start = time.perf_counter()
        trained.measure(_TRIAL_SENTENCES)
        searched = min(
            len(corpora[0].test), (trained.design.is_rnng and config.search_sentences) or len(corpora[0].test)
        )
        return training + (time.perf_counter() - start) * max(1, searched / _TRIAL_SENTENCES) * len(config.stages)

    def _design(self, model: str, config: WordOrderConfig) -> Design:
        return cast(Design, design_of(model, config))

    def _start(
        self, model: str, corpora: Sequence[Corpus], config: WordOrderConfig, device: str
    ) -> tuple["Trained", Iterator[tuple[int, int]]]:
        from hf_synlm.studies.families.trained import Trained
        from hf_synlm.training.group import Group
        from hf_synlm.training.loop import train

        design, fold = self._design(model, config), corpora[0].fold
        encoding = fold.encoding(design.strategy)
        group = Group(
            design.family.build(design.architecture, encoding, fold.trees("train")),
            len(corpora),
            device,
            config.precision,
        )
        # Reordered trees are not kept: a large group's would take gigabytes.
        streams = [encoding.encode(corpus.reorder(fold.trees("train"))) for corpus in corpora]
        return Trained(design, group, encoding, corpora, config), train(
            group, streams, design.recipe, fold.training_seed
        )
