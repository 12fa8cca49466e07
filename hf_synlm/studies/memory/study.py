"""The memory study: windowed models of every k and m, on each language."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np

from hf_synlm.arrays import Ints
from hf_synlm.data.sources.loading import open_source
from hf_synlm.data.sources.splits import rows_to_train_on
from hf_synlm.grammar.loading import split_order
from hf_synlm.grammar.perfect import perfect_grammar
from hf_synlm.io.errors import InputError, error_at
from hf_synlm.models.windowed.architecture import COUNTED, NEURAL
from hf_synlm.studies.folder import Key, ModelRequest, RunFolder
from hf_synlm.studies.memory.jobs import Language, Task, is_exact, is_perfect, run_task
from hf_synlm.studies.memory.settings import MemorySettings
from hf_synlm.studies.study import Job, Outcome, Results, Study
from hf_synlm.trees.memory import framed, is_framed, memory_texts

_ARCHITECTURES = {"count": COUNTED, "neural": NEURAL}
_FEWEST_TREES = 10
_CHAIN_INTERVALS, _CHAIN_WORDS = (2, 3, 4), 12


class MemoryStudy(Study[MemorySettings]):
    """Its results are keyed by model, language, k and m. `languages` maps a language's name to its order."""

    name = "memory"
    schema = MemorySettings

    def __init__(self, config: MemorySettings, folder: RunFolder) -> None:
        super().__init__(config, folder)
        self.model_settings = {model: {} for model in config.models}
        if "neural" in config.models:
            request = ModelRequest(
                MemorySettings().model_dump(include={"steps"}), config.given("steps")
            )
            self.model_settings |= folder.resolve_models({"neural": request})
            if self.model_settings["neural"]["steps"] != config.steps:
                self.config = config.model_copy(update=self.model_settings["neural"])
        else:
            self.ignores(["steps"], "it is for the neural model")
        self.languages: dict[str, str]
        self._treebank_rows: tuple[Ints, Ints] | None = None
        with self.reading("source"):
            if config.treebank:
                self._open_treebank(config.treebank)
            else:
                self._open_grammar(folder)
        if is_exact(config):
            self.ignores(["held_out"], "KL is summed over all strings")
        elif not is_perfect(config):
            self.ignores(
                ["height", "sentences"] if config.treebank else ["height"],
                "it is for sampled perfect trees",
            )
        self.fixed_settings = {
            "grammar_digest": self.source.digest,
            "exact": is_exact(config),
        } | self.fixed_settings
        chains = folder.description["chains"] if folder.has_results else self._chains()
        self.description = {"grammar_digest": self.source.digest, "chains": chains}
        self._language: Language | None = None

    def _open_treebank(self, path: str) -> None:
        if self.config.grammar or self.config.grammars:
            raise InputError("give --treebank or a grammar, not both")
        self.source = open_source("trees", treebank=path)
        trees = self.source.derivations(0, self.config.sentences, self.config.seed)
        if len(trees) < _FEWEST_TREES:
            raise error_at(
                path,
                None,
                f"has {len(trees)} trees; holding some out needs at least {_FEWEST_TREES}",
            )
        test = np.arange(len(trees))[-min(self.config.held_out, max(2, len(trees) // 10)) :]
        train = rows_to_train_on(path, trees, test)
        if len(train) + len(test) < len(trees):
            self.corpus_version = 2
        self._treebank_rows = train, test
        self.languages = {"treebank": self.source.default_order}

    def _open_grammar(self, folder: RunFolder) -> None:
        config = self.config
        name, order = split_order(config.grammar or "")
        is_folders = config.grammar == folder.description.get("config", {}).get("grammar")
        if order and config.grammars and not is_folders:
            raise InputError(f"give the order after {name}: or in --grammars, not in both")
        self.source = open_source("trees", grammar=name or perfect_grammar(config.height))
        orders = self.source.orders
        default = (
            orders.names[:1] if name else orders.names
        )  # the paper's perfect grammars are all studied
        typed = config.grammars or ([order] if order else default)
        self.languages = {order: order for order in map(orders.order, typed)}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_language": None}

    def version(self, model: str) -> str:
        return _ARCHITECTURES[model].version

    @classmethod
    def installed_version(cls, folder: RunFolder, model: str) -> str:
        return _ARCHITECTURES[model].version

    def jobs(self, folder: RunFolder, is_done: Callable[[Key], bool]) -> Iterator[Job]:
        """One count serves every window. A neural model is a job by itself."""
        for (language, order), model, m in product(
            self.languages.items(), self.config.models, self.config.mem
        ):
            lacking = tuple(k for k in self.config.windows if not is_done((model, language, k, m)))
            for windows in filter(None, [lacking] if model == "count" else [(k,) for k in lacking]):
                keys, label = (
                    [(model, language, k, m) for k in windows],
                    ",".join(map(str, windows)),
                )
                yield Job(
                    tuple(keys),
                    Task(model, language, order, m, windows),
                    model,
                    f"{language}, m {m}, k {label}",
                )

    def work(self, job: Job, device: str) -> Outcome:
        """Jobs come sorted by language, so a process samples each once."""
        if (language := self._language) is None or language.order != job.task.order:
            language = self._language = Language(
                self.source, job.task.order, self.config, self._treebank_rows
            )
        return Outcome(run_task(language, job.task))

    @classmethod
    def results(cls, folder: RunFolder) -> Results:
        from hf_synlm.studies.memory.results import kl_frame, memory_page

        kl = kl_frame(folder)
        return Results(lambda: {"kl": kl}, lambda: memory_page(folder, kl))

    def _chains(self) -> dict[str, object]:
        """One sentence with its memory tokens, for the report: of the last language, and not too short to show them."""
        language, order = list(self.languages.items())[-1]
        trees = self.source.arranged(
            self.source.derivations(0, 100, self.config.seed), *self.source.language(order)
        )
        tree = trees.take(abs(trees.sentences.lengths - _CHAIN_WORDS).argsort(kind="stable")[:1])
        tree = tree if is_framed(tree) else framed(tree)
        return {
            "language": language,
            "sequences": {str(m): memory_texts(tree, m)[0] for m in _CHAIN_INTERVALS},
        }
