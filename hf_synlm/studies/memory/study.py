"""The memory study: which jobs are missing, and running them."""

import hashlib
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from hf_synlm.grammar.analysis import require_finite
from hf_synlm.grammar.loading import load_grammar, split_order
from hf_synlm.grammar.perfect import perfect_grammar
from hf_synlm.inputs.errors import InputError, error_at
from hf_synlm.runs.executors import (
    Estimate,
    core_count,
    progress_bar,
    run_locally,
    run_on_cluster,
    seconds_when_warm,
)
from hf_synlm.runs.store import RunFolder
from hf_synlm.studies.config import TEXT_ONLY, MemoryConfig
from hf_synlm.studies.memory.jobs import Job, Source, run_job
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.memory import framed, is_framed, memory_texts
from hf_synlm.trees.sampling import sample_trees
from hf_synlm.trees.treebank import bracketed, read_treebank

STUDY = "memory"
_FEWEST_TREES = 10
_CHAIN_INTERVALS, _CHAIN_WORDS = (2, 3, 4), 12


class MemoryStudy:
    """Building one checks every setting and file, and writes nothing. `languages` maps a row's name to its order."""

    def __init__(self, config: MemoryConfig, out: Path) -> None:
        self.config, self.folder = config, RunFolder(out)
        self.languages: dict[str, str | None]
        if config.treebank:
            self._open_treebank(config.treebank)
        else:
            self._open_grammar()
        self.settings = {"grammar_digest": self.source.digest, "exact": self.source.is_exact} | config.model_dump(
            include={"height", "sentences", "seed", "held_out"}
        )
        self.model_settings = {
            str(model): {"steps": config.steps} if model == "neural" else {} for model in config.models
        }
        self.folder.check(STUDY, self.settings, self.model_settings)

    def _open_treebank(self, path: str) -> None:
        if self.config.grammar or self.config.grammars:
            raise InputError("give --treebank or a grammar, not both")
        trees = read_treebank(path)
        if len(trees) < _FEWEST_TREES:
            raise error_at(path, None, f"has {len(trees)} trees; holding some out needs at least {_FEWEST_TREES}")
        self.source = Source(hashlib.sha256("\n".join(bracketed(trees)).encode()).hexdigest(), self.config, trees)
        self.languages = {"treebank": None}

    def _open_grammar(self) -> None:
        config = self.config
        name, order = split_order(config.grammar or "")
        if order and config.grammars:
            raise InputError(f"give the order after {name}: or in --grammars, not in both")
        grammar = load_grammar(name) if name else perfect_grammar(config.height)
        require_finite(grammar)
        self.source = Source(grammar.digest, config, grammar)
        typed = config.grammars or ([order] if order else grammar.orders.names[: 1 if name else None])
        self.languages = {order: order for order in map(grammar.orders.order, typed)}

    def run(self) -> None:
        """Do what is missing. The caller holds the folder's lock."""
        chains = self.folder.description.get("chains") if self.folder.results else self._chains()
        self.folder.begin(
            STUDY, f"synlm {STUDY} {self.config.flags()}".strip(), self.settings, self.model_settings,
            config=self.config.stored(), grammar_digest=self.source.digest, chains=chains,
        )  # fmt: skip
        jobs, config = self.missing(), self.config
        if config.scheduler and jobs:
            outcomes = run_on_cluster(run_job, self.source, jobs, config.scheduler, "cpu")
        else:
            outcomes = run_locally(run_job, self.source, jobs, ["cpu"] * (config.jobs or core_count()))
        with progress_bar() as progress:
            bar = progress.add_task("Models", total=sum(len(job.windows) for job in jobs), visible=bool(jobs))
            for results in outcomes:
                self.folder.add(results)
                progress.advance(bar, len(results))
        self.folder.tidy()

    def missing(self) -> list[Job]:
        """One count serves every window. A neural model is a job by itself."""
        jobs = []
        for (language, order), model, m in product(self.languages.items(), self.config.models, self.config.mem):
            lacking = tuple(k for k in self.config.windows if (model, language, k, m) not in self.folder.results)
            groups = [lacking] if model == "count" else [(k,) for k in lacking]
            jobs += [Job(model, language, order, m, windows) for windows in groups if windows]
        return jobs

    def estimates(self) -> Iterator[Estimate]:
        missing = self.missing()
        for model in self.config.models:
            if jobs := [job for job in missing if job.model == model]:
                trial = next((job for job in jobs if job.m != TEXT_ONLY), jobs[0])
                models = sum(len(job.windows) for job in jobs)
                seconds = seconds_when_warm(run_job, self.source, trial, "cpu") * models / len(trial.windows)
                listed = [f"{job.language}, m {job.m}, k {','.join(map(str, job.windows))}" for job in jobs]
                yield Estimate(model, listed, models, seconds / min(self.config.jobs or core_count(), len(jobs)))

    def _chains(self) -> dict[str, object]:
        """One sentence with its memory tokens, for the report: of the last language, and not too short to show them."""
        language, order = list(self.languages.items())[-1]
        trees = self.source.trees
        if not isinstance(trees, Forest):
            trees = sample_trees(trees, 100, self.config.seed).reordered(
                trees.switches, trees.orders.setting(order or "")
            )
        tree = trees.take(abs(trees.sentences.lengths - _CHAIN_WORDS).argsort(kind="stable")[:1])
        tree = tree if is_framed(tree) else framed(tree)
        return {"language": language, "sequences": {str(m): memory_texts(tree, m)[0] for m in _CHAIN_INTERVALS}}
