"""The memory study, which trains a model for each language, k and m.

A model sees a window of the last k tokens. About every m words, its text has a memory token, which
lists the roots of the subtrees that are finished so far. The study is that of Ishii and Miyao,
whose grammar makes perfect binary trees, with all words at the same depth. A model's result is its
KL divergence from the grammar, or on a treebank its cross-entropy.
"""

from collections.abc import Callable, Iterator
from itertools import product
from typing import TYPE_CHECKING, Any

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

if TYPE_CHECKING:
    from hf_synlm.reporting.page import Page

_ARCHITECTURES = {"count": COUNTED, "neural": NEURAL}
_FEWEST_TREES = 10
# The report shows a sentence of about this many words, with memory tokens at these intervals.
_EXAMPLE_WORDS = 12
_EXAMPLE_INTERVALS = (2, 3, 4)
_EXAMPLE_CANDIDATES = 100  # how many sentences are sampled to find it


class MemoryStudy(Study[MemorySettings]):
    """The study of Ishii and Miyao. Its results are keyed by model, language, k and m.

    Args:
        config: The command's settings.
        folder: The run folder.

    Attributes:
        source: The grammar or treebank.
        languages: The word order of each language, by the language's name.
    """

    name = "memory"
    schema = MemorySettings

    def __init__(self, config: MemorySettings, folder: RunFolder) -> None:
        super().__init__(config, folder)
        self.model_settings = {model: {} for model in config.models}
        if "neural" in config.models:
            # If the command gives no `steps`, the folder's stored value wins over the default.
            defaults = MemorySettings().model_dump(include={"steps"})
            request = ModelRequest(defaults, config.given("steps"))
            self.model_settings |= folder.resolve_models({"neural": request})
            if self.model_settings["neural"]["steps"] != config.steps:
                self.config = config.model_copy(update=self.model_settings["neural"])
        else:
            self.ignores(["steps"], "it is for the neural model")
        self.languages: dict[str, str]
        self._treebank_rows: tuple[Ints, Ints] | None = None  # the training and the test trees
        with self.reading("source"):
            if config.treebank:
                self._open_treebank(config.treebank)
            else:
                self._open_grammar(folder)
        if is_exact(config):  # the perfect trees are low enough to test on every string
            self.ignores(["held_out"], "KL is summed over all strings")
        elif not is_perfect(config):
            self.ignores(["height"], "it is for the perfect binary trees")
        if config.treebank:
            self.ignores(["sentences"], "all the trees of a treebank are used")
        of_source = {"grammar_digest": self.source.digest, "exact": is_exact(config)}
        self.fixed_settings = of_source | self.fixed_settings  # a folder refuses to change these
        # The description goes into run.json, which calls the report's example `chains`.
        example = folder.description["chains"] if folder.has_results else self._example()
        self.description = {"grammar_digest": self.source.digest, "chains": example}
        self._language: Language | None = None

    def _open_treebank(self, path: str) -> None:
        if self.config.grammar or self.config.grammars:
            raise InputError("give --treebank or a grammar, not both")
        self.source = open_source(needs="trees", treebank=path)
        # A treebank gives all its trees, whatever the fold, the number and the seed.
        trees = self.source.derivations(0, self.config.sentences, self.config.seed)
        if len(trees) < _FEWEST_TREES:
            cause = f"has {len(trees)} trees; holding some out needs at least {_FEWEST_TREES}"
            raise error_at(path, None, cause)
        # The last tenth of the trees is the test set, up to `held_out` of them.
        test_size = min(self.config.held_out, max(2, len(trees) // 10))
        test = np.arange(len(trees))[-test_size:]
        train = rows_to_train_on(path, trees, test)  # leaves out copies of test sentences
        # Version 1 trained on copies of test sentences. Without any copies, its results still hold.
        if len(train) + len(test) < len(trees):
            self.corpus_version = 2
        self._treebank_rows = train, test
        self.languages = {"treebank": self.source.default_order}

    def _open_grammar(self, folder: RunFolder) -> None:
        config = self.config
        # Without a name, the grammar is that of the perfect binary trees.
        name, order = split_order(config.grammar or "")
        # A command may add --grammars to a run whose stored grammar is NAME:ORDER.
        is_from_folder = config.grammar == folder.description.get("config", {}).get("grammar")
        if order and config.grammars and not is_from_folder:
            raise InputError(f"give the order after {name}: or in --grammars, not in both")
        self.source = open_source(needs="trees", grammar=name or perfect_grammar(config.height))
        orders = self.source.orders
        # By default, all orders of the paper's perfect grammar are studied, and one of any other.
        default = orders.names[:1] if name else orders.names
        typed = config.grammars or ([order] if order else default)
        exact_names = map(orders.order, typed)  # the user may type them in any letter case
        self.languages = {exact: exact for exact in exact_names}

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the study for a worker, without the language that `work` has kept."""
        return vars(self) | {"_language": None}

    def version(self, model: str) -> str:
        """Return the version of a `model`'s code. Results of any other are computed again."""
        return _ARCHITECTURES[model].version

    @classmethod
    def installed_version(cls, folder: RunFolder, model: str) -> str:
        """Return the same as `version`, for a report that has a folder but no study."""
        return _ARCHITECTURES[model].version

    def jobs(self, folder: RunFolder, is_done: Callable[[Key], bool]) -> Iterator[Job]:
        """Yield the missing jobs. Counting once serves every k, but each neural model is a job."""
        cells = product(self.languages.items(), self.config.models, self.config.mem)
        for (language, order), model, m in cells:
            lacking = tuple(k for k in self.config.windows if not is_done((model, language, k, m)))
            if not lacking:
                continue
            groups = [lacking] if model == "count" else [(k,) for k in lacking]
            for windows in groups:
                yield Job(
                    keys=tuple((model, language, k, m) for k in windows),
                    task=Task(model, language, order, m, windows),
                    kind=model,
                )

    def work(self, job: Job, device: str) -> Outcome:
        # Jobs come sorted by language, so keeping the last language saves sampling it again.
        # Threads of a Dask worker share the study, so another may replace `_language` meanwhile.
        language = self._language
        if language is None or language.order != job.task.order:
            language = Language(self.source, job.task.order, self.config, self._treebank_rows)
            self._language = language
        return Outcome(run_task(language, job.task))

    @classmethod
    def results(cls, folder: RunFolder) -> Results:
        from hf_synlm.studies.memory.results import kl_frame

        kl = kl_frame(folder)

        def page() -> "Page":
            # Matplotlib is slow to import, and the table does not need it.
            from hf_synlm.studies.memory.page import memory_page

            return memory_page(folder, kl)

        return Results(lambda: {"kl": kl}, page)

    def _example(self) -> dict[str, object]:
        """Return one sentence of the last language with its memory tokens, for the report."""
        language, order = list(self.languages.items())[-1]
        sample = self.source.derivations(
            fold=0, sentences=_EXAMPLE_CANDIDATES, seed=self.config.seed
        )
        order, comp = self.source.language(order)
        trees = self.source.arranged(sample, order, comp)
        best_length_first = abs(trees.sentences.lengths - _EXAMPLE_WORDS).argsort(kind="stable")
        tree = trees.take(best_length_first[:1])
        if not is_framed(tree):
            tree = framed(tree)  # adds the words bos and eos, which the models read too
        sequences = {str(m): memory_texts(tree, m)[0] for m in _EXAMPLE_INTERVALS}
        return {"language": language, "sequences": sequences}
