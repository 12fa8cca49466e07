"""The word-order study: which jobs are missing, and running them."""

import shutil
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from hf_synlm.grammar.analysis import require_finite
from hf_synlm.grammar.loading import load_grammar
from hf_synlm.inputs.files import write_atomically
from hf_synlm.kernels.devices import devices_named
from hf_synlm.runs.executors import (
    Estimate,
    core_count,
    progress_bar,
    run_locally,
    run_on_cluster,
    seconds_when_warm,
)
from hf_synlm.runs.store import Key, RunFolder
from hf_synlm.studies.config import WordOrderConfig
from hf_synlm.studies.families.neural import with_named_configs_read
from hf_synlm.studies.families.protocol import Placement
from hf_synlm.studies.families.registry import Plugin, family_of
from hf_synlm.studies.wordorder.jobs import Job, Outcome, Shared, prepare, run_job
from hf_synlm.typology.sources import votes_for

STUDY = "wordorder"


class WordOrderStudy:
    """Building one checks every setting and file, and writes nothing."""

    def __init__(self, config: WordOrderConfig, out: Path) -> None:
        config = with_named_configs_read(config)
        self.config, self.folder = config, RunFolder(out)
        grammar = load_grammar(config.grammar)
        require_finite(grammar)
        self.shared = Shared(config, grammar, tuple(map(Plugin.named, config.plugins or ())))
        for plugin in self.shared.plugins:
            plugin.load()
        self.families = {name: family for family, name in (family_of(typed, config) for typed in config.models)}
        orders = grammar.orders
        names = sorted(set(map(orders.order, config.orders)), key=orders.names.index) if config.orders else orders.names
        variants = list(orders.variants) if config.comp.lower() == "both" else [orders.variant(config.comp, names[0])]
        self.languages = list(product(names, variants))
        if config.device != "auto" and not (config.scheduler and config.device == "cuda"):
            devices_named(config.device)
        self.votes = votes_for(orders, config.frequencies, config.weighting)
        self.settings = {"grammar_digest": grammar.digest} | config.model_dump(
            include={"tokenizer", "sentences", "seed", "max_train_length"}
        )
        self.model_settings = {
            name: family.settings(name, config) | {"pairs": config.pairs, "curve": config.stages}
            for name, family in self.families.items()
        }
        self.folder.check(STUDY, self.settings, self.model_settings)

    def run(self) -> None:
        """Do what is missing. The caller holds the folder's lock."""
        self.folder.begin(
            STUDY, f"synlm {STUDY} {self.config.flags()}".strip(), self.settings, self.model_settings,
            config=self.config.stored(), grammar_digest=self.shared.grammar.digest,
            switches=[switch.model_dump() for switch in self.shared.grammar.switches],
        )  # fmt: skip
        write_atomically(self.folder.path / "typology.json", self.votes.model_dump_json() + "\n")
        missing = self.missing()
        with progress_bar() as progress:
            total = sum(len(job.keys) for jobs in missing.values() for job in jobs)
            bar = progress.add_task("Models", total=total, visible=total > 0)
            for outcome in self._outcomes(missing):
                for key, files in outcome.checkpoints.items():
                    self._save(key, files)
                self.folder.add(outcome.results)
                progress.advance(bar, len(outcome.results))
        self.folder.tidy()

    def missing(self) -> dict[Placement, list[Job]]:
        """Groups are cut before finished work is taken out, so a restart forms the groups of an unbroken run."""
        together: dict[object, list[str]] = defaultdict(list)
        for name, family in self.families.items():
            together[family if family.shares_jobs else name].append(name)
        jobs: dict[Placement, list[Job]] = defaultdict(list)
        sizes = {names[0]: self.families[names[0]].group_size(names[0], self.config) for names in together.values()}
        for fold, names in product(self.config.folds, together.values()):
            size = sizes[names[0]]
            for start in range(0, len(self.languages), size):
                group = self.languages[start : start + size]
                lacking = [key for key in product(names, [fold], group) if not self._has((key[0], fold, *key[2]))]
                if lacking:
                    models, _, languages = (tuple(dict.fromkeys(part)) for part in zip(*lacking, strict=True))
                    jobs[self.families[names[0]].placement].append(Job(models, fold, languages))
        # Pretrained models go first, since a wrong name or a missing licence shows only when they load.
        return {placement: jobs[placement] for placement in ("whole", "cores", "accelerators") if jobs[placement]}

    def estimates(self) -> Iterator[Estimate]:
        shared = replace(self.shared, config=self.config.model_copy(update={"save_models": False}))
        for placement, jobs in self.missing().items():
            devices = self._devices(placement) if self.config.scheduler is None else devices_named("auto")[:1]
            alike: dict[tuple[str, ...], list[Job]] = defaultdict(list)
            for job in jobs:
                alike[job.models].append(job)
            for models, own in alike.items():
                trial = own[0]
                family, corpora, device = prepare(self.shared, trial, devices[0])
                corpora = corpora[: family.most_at_once(models[0], self.config, device)]
                seconds = family.trial_seconds(models[0], corpora, self.config, device) or seconds_when_warm(
                    run_job, shared, trial, device
                )
                languages = sum(len(job.languages) for job in own)
                seconds *= languages / len(corpora) / min(len(devices), len(jobs))
                listed = [f"fold {job.fold}, {', '.join(map(' '.join, job.languages))}" for job in own]
                yield Estimate(",".join(models), listed, languages * len(models), seconds)

    def _devices(self, placement: Placement) -> list[str]:
        devices = ["cpu"] if placement == "cores" else devices_named(self.config.device)
        if devices != ["cpu"]:
            return devices[: self.config.jobs]
        return devices if placement == "whole" else devices * (self.config.jobs or core_count())

    def _outcomes(self, missing: dict[Placement, list[Job]]) -> Iterator[Outcome]:
        if self.config.scheduler and missing:
            jobs = [job for own in missing.values() for job in own]
            device = self.config.device if self.config.on_gpu else "cpu"
            yield from run_on_cluster(run_job, self.shared, jobs, self.config.scheduler, device)
        else:
            for placement, jobs in missing.items():
                yield from run_locally(run_job, self.shared, jobs, self._devices(placement))

    def _has(self, key: Key) -> bool:
        needs_checkpoint = self.config.save_models and self.families[key[0]].saves_models
        return key in self.folder.results and (not needs_checkpoint or self.folder.checkpoint(key).exists())

    def _save(self, key: Key, files: dict[str, Any]) -> None:
        target = self.folder.checkpoint(key)
        draft = target.with_name(f".{target.name}.partial")
        for name, content in files.items():
            write_atomically(draft / name, content)
        shutil.rmtree(target, ignore_errors=True)
        draft.rename(target)
