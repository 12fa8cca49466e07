"""The memory study: windowed models of every k and m, on each language."""

import hashlib
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np

from hf_synlm.data.sources.copies import Copies, removal
from hf_synlm.grammar.analysis import require_finite
from hf_synlm.grammar.loading import load_grammar, split_order
from hf_synlm.grammar.perfect import perfect_grammar
from hf_synlm.io.errors import InputError, error_at
from hf_synlm.io.notes import note_at
from hf_synlm.models.windowed.architecture import COUNTED, NEURAL
from hf_synlm.studies.folder import Key, RunFolder
from hf_synlm.studies.inheritance import say_taken, settled
from hf_synlm.studies.memory.jobs import Language, Source, Task, run_task
from hf_synlm.studies.memory.settings import MemorySettings
from hf_synlm.studies.study import Job, Outcome, Results, Study
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.memory import framed, is_framed, memory_texts
from hf_synlm.trees.sampling import sample_trees
from hf_synlm.trees.treebank import bracketed, read_treebank

_ARCHITECTURES = {"count": COUNTED, "neural": NEURAL}
_FEWEST_TREES = 10
_CHAIN_INTERVALS, _CHAIN_WORDS = (2, 3, 4), 12


class MemoryStudy(Study[MemorySettings]):
    """Its results are keyed by model, language, k and m. `languages` maps a row's name to its order."""

    name = "memory"
    schema = MemorySettings

    def __init__(self, config: MemorySettings, folder: RunFolder) -> None:
        super().__init__(config, folder)
        self.model_settings = {model: {} for model in config.models}
        if "neural" in config.models:
            defaults, stored = MemorySettings().model_dump(include={"steps"}), folder.stored_settings().get("neural")
            own = self.model_settings["neural"] = settled(folder, "neural", defaults, stored, config.given("steps"))
            if own["steps"] != config.steps:
                say_taken(folder, "neural's ", own)
                self.config = config.model_copy(update=own)
        else:
            self.ignores(["steps"], "it is for the neural model")
        self.languages: dict[str, str | None]
        with self.reading("source"):
            if config.treebank:
                self._open_treebank(config.treebank)
            else:
                self._open_grammar(folder)
        if self.source.is_exact:
            self.ignores(["held_out"], "KL is summed over all strings")
        elif not self.source.is_perfect:
            self.ignores(["height", *["sentences"] * bool(config.treebank)], "it is for sampled perfect trees")
        self.settings = {"grammar_digest": self.source.digest, "exact": self.source.is_exact} | self.settings
        chains = folder.description["chains"] if folder.has_results else self._chains()
        self.description = {"grammar_digest": self.source.digest, "chains": chains}
        self._language: Language | None = None

    def _open_treebank(self, path: str) -> None:
        if self.config.grammar or self.config.grammars:
            raise InputError("give --treebank or a grammar, not both")
        trees = read_treebank(path)
        if len(trees) < _FEWEST_TREES:
            raise error_at(path, None, f"has {len(trees)} trees; holding some out needs at least {_FEWEST_TREES}")
        train, test = np.split(np.arange(len(trees)), [-min(self.config.held_out, max(2, len(trees) // 10))])
        kept = Copies.among(path, trees).not_held_out(train, test)
        if len(kept) < len(train):
            note_at(path, None, removal(len(train) - len(kept)))
            self.corpus_version = 2
        digest = hashlib.sha256("\n".join(bracketed(trees)).encode()).hexdigest()
        self.source = Source(digest, self.config, trees, (kept, test))
        self.languages = {"treebank": None}

    def _open_grammar(self, folder: RunFolder) -> None:
        config = self.config
        name, order = split_order(config.grammar or "")
        is_folders = config.grammar == folder.description.get("config", {}).get("grammar")
        if order and config.grammars and not is_folders:
            raise InputError(f"give the order after {name}: or in --grammars, not in both")
        grammar = load_grammar(name) if name else perfect_grammar(config.height)
        require_finite(grammar)
        self.source = Source(grammar.digest, config, grammar)
        typed = config.grammars or ([order] if order else grammar.orders.names[: 1 if name else None])
        self.languages = {order: order for order in map(grammar.orders.order, typed)}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_language": None}

    def version(self, model: str) -> str:
        return _ARCHITECTURES[model].version

    @classmethod
    def installed_version(cls, folder: RunFolder, model: str) -> str:
        return _ARCHITECTURES[model].version

    def jobs(self, folder: RunFolder, is_done: Callable[[Key], bool]) -> Iterator[Job]:
        """One count serves every window. A neural model is a job by itself."""
        for (language, order), model, m in product(self.languages.items(), self.config.models, self.config.mem):
            lacking = tuple(k for k in self.config.windows if not is_done((model, language, k, m)))
            for windows in filter(None, [lacking] if model == "count" else [(k,) for k in lacking]):
                keys, label = [(model, language, k, m) for k in windows], ",".join(map(str, windows))
                yield Job(tuple(keys), Task(model, language, order, m, windows), model, f"{language}, m {m}, k {label}")

    def work(self, job: Job, device: str) -> Outcome:
        """Jobs come sorted by language, so a process samples each once."""
        if (language := self._language) is None or language.order != job.task.order:
            language = self._language = Language(self.source, job.task.order)
        return Outcome(run_task(language, job.task))

    @classmethod
    def results(cls, folder: RunFolder) -> Results:
        from hf_synlm.studies.memory.results import kl_frame, memory_page

        kl = kl_frame(folder)
        return Results(lambda: {"kl": kl}, lambda: memory_page(folder, kl))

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
