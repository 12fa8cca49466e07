"""Neural models as rows, trained a group at a time. torch is imported only once one is named."""

import math
import time
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, cast

from hf_synlm.arrays import Sequences
from hf_synlm.data.folds import Corpus
from hf_synlm.devices import PLAIN_PATH, devices_named, seeded_torch, usual_precision
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note
from hf_synlm.models.architecture import Fields, Neural
from hf_synlm.models.recipe import Precision, Recipe, suitable_batch, suitable_warm_up
from hf_synlm.models.registry import Design
from hf_synlm.search.beam import Beam
from hf_synlm.studies.comparison.learner import Fitted, Learner, Row, Stages, Workload
from hf_synlm.studies.comparison.settings import ComparisonSettings

if TYPE_CHECKING:
    from hf_synlm.studies.comparison.trained import Trained

_GPU_GROUP = 128
# A first guess at a member's memory, from the activations of its largest batch. A wrong guess only costs a retry.
_BYTES_PER_UNIT = 100
_TRIAL_UPDATES, _TRIAL_SENTENCES = 6, 32
_SEARCH = ("beam", "search_sentences", "guide")


def _neural(design: Design) -> Neural:
    return cast(Neural, design.architecture)


def _searches(design: Design) -> bool:
    return design.architecture.searches and not design.is_marginal


def recipe_of(row: Row) -> Recipe:
    """With the paper's batch and warm-up where the corpus is to decide them."""
    chosen = {name: row.settings[name] for name in Recipe.model_fields if row.settings[name] is not None}
    return _neural(row.design).recipe.model_copy(update=chosen)


def _recipe_for(row: Row, sentences: Sequences) -> Recipe:
    recipe = recipe_of(row)
    examples = _neural(row.design).examples(sentences, recipe)
    batch_size = row.settings["batch_size"] or suitable_batch(recipe.batch_size, examples)
    warm_up = row.settings["warmup_steps"]
    if warm_up is None:
        updates = recipe.epochs * math.ceil(examples / batch_size)
        warm_up = suitable_warm_up(recipe.warmup_steps, updates, row.design.trained_as)
    return recipe.model_copy(update={"batch_size": batch_size, "warmup_steps": warm_up})


def _config_of(row: Row) -> Any:
    return _neural(row.design).config(row.design.fields)


def require_agreement(design: Design, corpora: Sequence[Corpus], device: str, precision: Precision) -> None:
    from hf_synlm.evaluation.check import check_model

    for found in check_model(design, corpora, device, [precision]):
        if not found.agrees:
            raise InputError(
                f"on {device}, {design.name}'s {found.path} in {found.precision} and those of the plain path differ by "
                f"{found.difference:.2g} of their size, so nothing was trained. Try --precision float32, or set "
                f"{PLAIN_PATH}=1 to leave out compiled kernels; synlm check shows what agrees"
            )


class Gradient(Learner):
    placement = "accelerators"
    saves_models = True

    def reads(self, design: Design) -> set[str]:
        training = {"epochs", "precision", "device", "group_size", "parameters", "training_seed"}
        search = {*_SEARCH, "parses"} if _searches(design) else set()
        return super().reads(design) | training | {_neural(design).recipe_setting} | search

    def defaults(self, design: Design, config: ComparisonSettings) -> Fields:
        # A cluster's devices are not known here, so they count as GPUs only when the user says so.
        device = config.device if config.scheduler else devices_named(config.device)[0]
        # A GPU draws other dropout masks, so one row may not mix the two kinds of device.
        kind = "cuda" if device.startswith("cuda") else "cpu"
        is_unseen_gpu = kind == "cuda" and config.scheduler
        hardware = {"device": kind, "precision": "bfloat16" if is_unseen_gpu else usual_precision(device)}
        search = ComparisonSettings().model_dump(include={*_SEARCH, "parses"} if _searches(design) else set())
        if "guide" in search and config.beam.renormalise:
            search["guide"] = False
        recipe = _neural(design).recipe
        by_corpus = {"batch_size": None, "warmup_steps": None if recipe.warmup_steps else 0}
        training = {"architecture": design.fields, "parameters": None, **recipe.model_dump(), **by_corpus}
        return training | hardware | search | super().defaults(design, config)

    def given(self, design: Design, config: ComparisonSettings) -> Fields:
        recipe = getattr(config, _neural(design).recipe_setting).model_dump(exclude_unset=True)
        if config.epochs and recipe.get("epochs", config.epochs) != config.epochs:
            note(f"the setting epochs ({config.epochs}) wins over the recipe's ({recipe['epochs']})")
        if "block_size" in recipe and _neural(design).averages_over == "sentences":
            note(f"the recipe's block_size changes nothing for {design.trained_as}, whose batches count sentences")
        given = {"architecture": design.fields} | recipe | ({"epochs": config.epochs} if config.epochs else {})
        given |= config.given("parameters", *(*_SEARCH, "parses") * _searches(design))
        if config.device != "auto":
            given["device"] = self.defaults(design, config)["device"]
        if config.precision != "auto":
            given["precision"] = config.precision
        return given | super().given(design, config)

    def check(self, row: Row) -> None:
        positions, block = getattr(_config_of(row), "max_position_embeddings", None), recipe_of(row).block_size
        if 0 < (positions or 0) < block and not row.design.architecture.whole_sentences:
            raise InputError(f"{row.name} has {positions} positions, fewer than a block's {block}")
        if row.settings.get("guide") and Beam(**row.settings["beam"]).renormalise:
            raise InputError("guides need the model's own probabilities, so they cannot go with beam.renormalise")

    def fitting(self, row: Row) -> Hashable:
        return row.design.trained_as

    def device(self, row: Row, config: ComparisonSettings) -> str:
        return str(row.settings["device"]) if config.device == "auto" else config.device

    def group_size(self, row: Row, config: ComparisonSettings) -> int:
        architecture, own = _neural(row.design), _config_of(row)
        if not architecture.can_group(own):
            return 1
        return config.group_size or (_GPU_GROUP if row.settings["device"] == "cuda" else architecture.cpu_group(own))

    def most_at_once(self, row: Row, config: ComparisonSettings, device: str) -> int:
        import torch

        if device == "cpu" or self.group_size(row, config) == 1:
            return self.group_size(row, config)
        own, tokens = _config_of(row), _neural(row.design).largest_batch(recipe_of(row))
        torch.cuda.empty_cache()
        member_bytes = _BYTES_PER_UNIT * tokens * own.hidden_size * own.num_hidden_layers
        return max(1, int(torch.cuda.mem_get_info(device)[0] // member_bytes))

    def fit(self, work: Workload) -> Stages:
        row = work.rows[0]
        if work.device != "cpu" and row.design.trained_as not in work.kept:
            require_agreement(row.design, work.corpora[:2], work.device, row.settings["precision"])
            work.kept[row.design.trained_as] = "checked"
        with seeded_torch(work.seeds[0], work.device):
            trained, updates = self._start(work)
            stages, warm_up = row.stages, trained.recipe.warmup_steps
            for done, total in updates:
                if done == 1 and total <= warm_up:
                    note(
                        f"every update of {row.design.trained_as} is inside its warm-up of {warm_up}, so it learns "
                        f"little; lower {_neural(row.design).recipe_setting}.warmup_steps, or train for longer"
                    )
                while stages and done >= stages[0] * total - 1e-9:
                    yield Fitted(stages.pop(0), trained.measure, trained.sentence_nats, trained.saveable)

    def trial_seconds(self, work: Workload) -> float:
        with seeded_torch(0, work.device):
            trained, updates = self._start(work)
            _, total = next(updates)
            trained.wait()
            start = time.perf_counter()
            timed = len(list(islice(updates, _TRIAL_UPDATES)))
            trained.wait()
            training = (time.perf_counter() - start) / max(timed, 1) * total
            start = time.perf_counter()
            trained.measure(_TRIAL_SENTENCES)
        searched = [row.settings["search_sentences"] for row in work.rows if _searches(row.design)]
        scored = len(work.corpora[0].test.first(searched[0] if searched else None))
        return training + (time.perf_counter() - start) * max(1, scored / _TRIAL_SENTENCES) * len(work.rows[0].stages)

    def _start(self, work: Workload) -> tuple["Trained", Iterator[tuple[int, int]]]:
        from hf_synlm.models.causality import require_causal
        from hf_synlm.studies.comparison.trained import Trained
        from hf_synlm.training.group import Group
        from hf_synlm.training.loop import train
        from hf_synlm.training.sizing import sized_fields

        row, fold = work.rows[0], work.corpora[0].fold
        architecture, encoding, fields = _neural(row.design), fold.encoding(row.design.strategy), row.design.fields
        if wanted := row.settings["parameters"]:
            fields = sized_fields(architecture, fields, encoding, fold.trees("train"), wanted, row.design.trained_as)
        model = architecture.build(fields, encoding, fold.trees("train"))
        require_causal(row.design.trained_as, model)
        group = Group(model, len(work.corpora), work.device, row.settings["precision"], architecture=architecture)
        for member, seed in enumerate(work.seeds):
            if seed != work.seeds[0]:
                with seeded_torch(seed, work.device):
                    group.replace_member(member, architecture.build(fields, encoding, fold.trees("train")))
        streams = [encoding.encode(corpus.trees("train")) for corpus in work.corpora]
        recipe = _recipe_for(row, streams[0])
        own_seeds = None if work.shared_seed in work.seeds else work.seeds
        return Trained(work, group, encoding, recipe), train(group, streams, recipe, work.shared_seed, own_seeds)
