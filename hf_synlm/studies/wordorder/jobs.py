"""One job of the word-order study: fit some models to some languages of a fold, and score them."""

import math
import sys
import tempfile
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from hf_synlm.corpora.folds import Corpus, Fold
from hf_synlm.corpora.pairs import minimal_pairs
from hf_synlm.grammar.oracle import Oracle
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.kernels.devices import devices_named
from hf_synlm.runs.store import Key
from hf_synlm.scoring.measurement import Measurement
from hf_synlm.studies.config import WordOrderConfig
from hf_synlm.studies.families.protocol import Family, Fitted
from hf_synlm.studies.families.registry import Plugin, family_of


@dataclass(frozen=True)
class Shared:
    """All that a worker needs, so that it reads no file."""

    config: WordOrderConfig
    grammar: Grammar
    plugins: tuple[Plugin, ...] = ()


@dataclass(frozen=True)
class Job:
    models: tuple[str, ...]
    fold: int
    languages: tuple[tuple[str, str], ...]  # order and comp

    @property
    def keys(self) -> list[Key]:
        return [(model, self.fold, *language) for model in self.models for language in self.languages]


@dataclass
class Outcome:
    """The rows of each model and language, and the files of its checkpoint."""

    results: dict[Key, list[dict[str, Any]]] = field(default_factory=lambda: defaultdict(list))
    checkpoints: dict[Key, dict[str, bytes]] = field(default_factory=dict)


@lru_cache(maxsize=1)
def _kept(fold: Fold) -> Fold:
    """Jobs come sorted by fold, so a process samples and tokenises each fold once."""
    return fold


def prepare(shared: Shared, job: Job, device: str) -> tuple[Family, list[Corpus], str]:
    config = shared.config
    for plugin in shared.plugins:
        plugin.load()
    fold = _kept(
        Fold(shared.grammar, job.fold, config.sentences, config.seed, config.tokenizer, config.max_train_length)
    )
    family, _ = family_of(job.models[0], config)
    device = "cpu" if family.placement == "cores" else devices_named(device)[0]
    return family, [Corpus(fold, *language) for language in job.languages], device


def run_job(shared: Shared, job: Job, device: str) -> Outcome:
    """Run the job in groups that fit the device's memory, halving them whenever it runs out."""
    outcome = Outcome()
    family, _, device = prepare(shared, job, device)
    size = min(len(job.languages), family.most_at_once(job.models[0], shared.config, device))
    remaining = job.languages
    while remaining:
        try:
            part = _run_group(shared, replace(job, languages=remaining[:size]), device)
        except Exception as error:
            if size == 1 or not _is_out_of_memory(error):
                raise
            size //= 2
        else:
            outcome.results.update(part.results)
            outcome.checkpoints.update(part.checkpoints)
            remaining = remaining[size:]
    return outcome


def _is_out_of_memory(error: Exception) -> bool:
    torch = sys.modules.get("torch")
    return isinstance(error, MemoryError) or (torch is not None and isinstance(error, torch.OutOfMemoryError))


def _run_group(shared: Shared, job: Job, device: str) -> Outcome:
    config, outcome = shared.config, Outcome()
    family, corpora, device = prepare(shared, job, device)
    pairs = [minimal_pairs(corpus, config.pairs) for corpus in corpora] if config.pairs else []
    with closing(family.fit(job.models, corpora, config, device)) as stages:
        for fitted in stages:
            for member, (corpus, measurements) in enumerate(zip(corpora, fitted.measure(), strict=True)):
                rows = {row: _row(row, fitted.stage, corpus, found) for row, found in measurements.items()}
                if pairs and fitted.stage == 1 and len(pairs[member].sentences):
                    for row, nats in fitted.sentence_nats(member, pairs[member].sentences).items():
                        rows[row]["pairs"] = pairs[member].tally(nats)
                for model in dict.fromkeys(fitted.rows.values()):
                    key = (model, job.fold, corpus.order, corpus.comp)
                    own_rows = [rows[row] for row, owner in fitted.rows.items() if owner == model]
                    outcome.results[key] += own_rows
                    if config.save_models and family.saves_models and fitted.stage == 1:
                        outcome.checkpoints[key] = _checkpoint(fitted, member, model, corpus, own_rows)
    return outcome


def _row(row: str, stage: float, corpus: Corpus, found: Measurement) -> dict[str, Any]:
    test = corpus.test.first(found.sentences)
    words = len(test.sentences.tokens)
    values = {"row": row, "stage": stage, "perplexity": found.perplexity, "bits_per_word": found.bits_per_word(words)}
    if len(test) < len(corpus.test):
        # The oracle's row covers the whole test set, so it cannot serve as this one's floor.
        floor = float(np.sum(Oracle(corpus.grammar).sentence_nats(test.sentences))) / math.log(2) / words
        values |= {"test_sentences": len(test), "oracle_bits_per_word": floor}
    return values | found.extras


def _checkpoint(fitted: Fitted, member: int, name: str, corpus: Corpus, rows: list[dict[str, Any]]) -> dict[str, bytes]:
    from hf_synlm.models.loading import silence_progress_bars
    from hf_synlm.training.checkpoints import Provenance, save_checkpoint

    silence_progress_bars()
    model, encoding, recipe = fitted.saveable(member, name)
    fold = corpus.fold
    settings = {name: getattr(fold, name) for name in ("sentences", "seed", "tokenizer", "max_train_length")}
    results = {
        ("joint_" if row["row"] != name else "") + measure: value
        for row in rows
        for measure, value in row.items()
        if isinstance(value, float) and measure != "stage"
    }
    provenance = Provenance(
        "hf_synlm/wordorder", corpus.order, fold.grammar.digest, {"comp": corpus.comp, "fold": fold.index} | settings,
        recipe, results=results,
    )  # fmt: skip
    with tempfile.TemporaryDirectory() as folder:
        save_checkpoint(model, encoding.hf_tokenizer(), provenance, Path(folder))
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}
