"""The study of many languages: every model on each treebank, under each ordering grammar.

An ordering grammar gives each dependency relation a fixed position around its head. Three come from
a fold's training trees: `fitted` is closest to their order, `reversed` is its mirror image, and
`shortest` is found by a search for the least dependency length. The random grammars and the user's
own are the same for all languages.
"""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from statistics import mean
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from hf_synlm.data.folds import Corpus
from hf_synlm.data.sources.orderings import (
    FITTED,
    FROM_THE_TREES,
    WRITTEN,
    OrderingSource,
    named_orderings,
    random_number,
)
from hf_synlm.data.sources.treebank import universal_relations
from hf_synlm.io.errors import InputError, error_at
from hf_synlm.io.notes import kept_notes, note
from hf_synlm.io.overwriting import require_not_read
from hf_synlm.io.progress import progress
from hf_synlm.models.learner import Learner
from hf_synlm.studies.comparison.context import ngram_context
from hf_synlm.studies.comparison.study import ComparisonStudy, Language, Task
from hf_synlm.studies.folder import Key, RunFolder
from hf_synlm.studies.languages.settings import LanguagesSettings
from hf_synlm.studies.languages.treebanks import (
    facts_of,
    named_treebanks,
    read_language,
    require_usable,
    treebanks_at,
)
from hf_synlm.studies.study import Job, Outcome, Results, counted
from hf_synlm.trees.dependencies import as_written, dependency_length
from hf_synlm.trees.orderings import Ordering
from hf_synlm.trees.relations import ATTESTED_ORDER

if TYPE_CHECKING:
    from hf_synlm.reporting.page import Page


class TreebankTask(NamedTuple):
    """The work of one job, which is on one language.

    Attributes:
        task: The models, fold and grammars, as the base class takes them.
        language: The language's name.
        saves: Those of `fitted`, `reversed` and `shortest` whose files this job must write.
        treebank: The language's trees. It is None until `LanguagesStudy.loaded` adds them.
    """

    task: Task
    language: str
    saves: tuple[str, ...]
    treebank: OrderingSource | None = None


class LanguagesStudy(ComparisonStudy[LanguagesSettings]):
    """The study of many languages. Its results are keyed by model, fold, grammar and language.

    What the base class calls a language is here a pair of a grammar and a language's name. Each
    treebank is read once to check it, and again when its jobs start, so that memory holds only one
    at a time.

    Args:
        config: The command's settings.
        folder: The run folder.

    Attributes:
        grammars: The ordering grammars by name. A built-in one is None, as its name defines it.
        names: The languages that this command names and can use.
        languages: What run.json says of each language, including those of earlier commands.
    """

    name = "languages"
    schema = LanguagesSettings
    _source: OrderingSource

    def __init__(self, config: LanguagesSettings, folder: RunFolder) -> None:
        if "sentences" in config.model_fields_set:
            raise InputError(
                "sentences differ in length between languages, so give words_each instead"
            )
        if config.forms != "word" and "tokenizer" not in config.model_fields_set:
            # Models read lemmas or parts of speech, and subwords would make their spelling count.
            config = config.model_copy(update={"tokenizer": "word"})
        super().__init__(config, folder)
        if any(settings["pairs"] for settings in self.model_settings.values()):
            raise InputError(
                "minimal pairs are checked against a true grammar, and a treebank has none"
            )
        self.leave_out_models_that_need_a_grammar("a treebank has none")
        folder.require_same(self.schema, self.fixed_settings)  # before the long reading
        self.grammars = _grammars(config, folder)
        self.names: list[str] = []
        self.languages = self._read_languages(folder)
        self.description["languages"] = self.languages
        # Intervals over folds are widened by the greatest ratio of test to training sentences among
        # all the folder's languages. If a language has no stored ratio, the folder's stands in.
        of_folder = folder.description.get("test_over_train", 0)
        ratios = [facts.get("test_over_train", of_folder) for facts in self.languages.values()]
        self.description["test_over_train"] = max(ratios)
        # The written order is the text itself. The attested one is that without its crossing arcs.
        orders = [WRITTEN, ATTESTED_ORDER, *self.grammars]
        # The orders of one language have the same words, and so are a cohort: they can train as
        # one group.
        self.cohorts = [[(order, name) for order in orders] for name in self.names]
        self.corpus_version = OrderingSource.version
        self._add_shared_grammars(folder)

    def _read_languages(self, folder: RunFolder) -> dict[str, dict[str, Any]]:
        """Read and check the named treebanks, or else the folder's, and fill in `names`.

        Returns:
            What run.json is to say of every language in the folder.
        """
        finished = {name for _, _, _, name in folder.entries}
        described = folder.description.get("languages", {})
        stored = {name: described[name] for name in described if name in finished}
        paths = self._treebank_paths(stored)
        languages = dict(stored)
        reasons = {}  # why a language cannot be used
        with progress("Treebanks", len(paths)) as advance:
            for name, path in paths.items():
                others = {other: languages[other] for other in languages if other != name}
                try:
                    with kept_notes() as notes:
                        source = read_language(path, self.config, self.grammars)
                        require_usable(source, self.config, others)  # a copy of another is refused
                except InputError as error:
                    reasons[name] = str(error)
                else:
                    if name in stored and stored[name]["digest"] != source.trees_digest:
                        cause = f"the language {name} has changed since it was run here"
                        cure = f"give it another name, as in NAME={path}"
                        raise error_at(folder.path, None, f"{cause}; {cure}")
                    languages[name] = facts_of(source, path, notes)
                    self.names.append(name)
                advance()
        if not self.names:
            raise InputError("no treebank can be used: " + "; ".join(list(reasons.values())[:5]))
        for name in paths:
            # `reading` stores the block's notes for the report, in place of an earlier command's.
            # So a language that has become usable loses its note.
            with self.reading(f"language {name}"):
                if name in reasons:
                    scope = " of this command" if name in stored else ""
                    note(f"{name} is left out{scope}: {reasons[name]}")
        return languages

    def _treebank_paths(self, stored: dict[str, dict[str, Any]]) -> dict[str, Path]:
        if self.config.treebanks:
            return named_treebanks(self.config.treebanks)
        if not stored:
            raise InputError(
                "name at least one treebank: a CoNLL-U file, a UD folder, or the folder of a "
                "release"
            )
        return treebanks_at((name, facts["path"]) for name, facts in stored.items())

    def _add_shared_grammars(self, folder: RunFolder) -> None:
        """Store the files of the random grammars and the user's, which all languages share."""
        given = {name: ordering.positions for name, ordering in self.grammars.items() if ordering}
        # `sides` has a key for each dependency relation that a language uses.
        used = [facts["sides"].keys() for facts in self.languages.values()]
        relations = sorted(universal_relations().union(*used))
        self.description |= {"orderings": given, "relations": relations}
        has_grown = relations != folder.description.get("relations")
        for name, ordering in self.grammars.items():
            file = f"orderings/{name}.csv"
            is_needed = not (folder.path / file).exists()
            number = random_number(name)
            if number is not None:
                # Its file lists every relation in the folder, so a new language can add to it.
                ordering = Ordering.random(number, relations)
                is_needed = is_needed or has_grown
            if ordering and is_needed:
                self.files[file] = ordering.csv().encode()
        # The user may have given one of these files as input, and it must then not be replaced.
        require_not_read(folder.path / file for file in self.files)

    def plan(self) -> str:
        models = counted(len(self.models), "model")
        languages = counted(len(self.cohorts), "language")
        orders = counted(len(self.cohorts[0]), "order")
        most_folds = max(self.languages[name]["folds"] for name in self.names)
        folds = counted(sum(fold < most_folds for fold in self.folds), "fold")
        return f"This run trains {models} on {languages}, each in {orders} and {folds}."

    def __getstate__(self) -> dict[str, Any]:
        # Workers do not need these, which are large in a run on many languages.
        return super().__getstate__() | {"cohorts": [], "languages": {}, "description": {}}

    def can_learn(self, model: Learner, language: Language) -> bool:
        # The text as it was written has no trees for a syntactic model to read.
        grammar, _ = language
        reads_only_words = model.design.strategy == "words"
        return grammar != WRITTEN or reads_only_words

    def jobs(self, folder: RunFolder, is_done: Callable[[Key], bool]) -> Iterator[Job]:
        """Yield the missing jobs, one language after another.

        A model that runs on one core takes all grammars of a fold in one job, so that the grammars
        that come from the trees are fitted only once.
        """
        place = {name: index for index, name in enumerate(self.names)}
        jobs = sorted(super().jobs(folder, is_done), key=lambda job: place[_language_of(job)])
        # The folds that have results, and so have had their grammars' files written before.
        started = {(fold, name) for _, fold, grammar, name in folder.results if grammar == FITTED}
        for (name, task, _), alike in groupby(jobs, _shared_work):
            if task.fold >= self.languages[name]["folds"]:  # languages differ in their folds
                continue
            together = list(alike)
            languages = tuple(language for job in together for language in job.task.languages)
            saves = tuple(FROM_THE_TREES)
            if (task.fold, name) in started:
                saves = _unsaved_grammars(folder, name, task.fold)
            yield replace(
                together[0],
                keys=tuple(key for job in together for key in job.keys),
                task=TreebankTask(task._replace(languages=languages), name, saves),
            )

    def loaded(self, job: Job) -> Job:
        """Return the job with its treebank. Jobs come by language, so one treebank is cached."""
        facts = self.languages[job.task.language]
        if "treebank" not in self._cache or self._cache["treebank"].trees_digest != facts["digest"]:
            path = Path(facts["path"])
            with kept_notes(passed_on=False):  # the first reading gave these notes already
                self._cache["treebank"] = read_language(path, self.config, self.grammars)
            if self._cache["treebank"].trees_digest != facts["digest"]:
                raise error_at(facts["path"], None, "the treebank has changed while the study ran")
        treebank = replace(self._cache["treebank"], fold=job.task.task.fold)
        return replace(job, task=job.task._replace(treebank=treebank))

    def source(self, fold: int, language: Language) -> OrderingSource:
        """Return the current job's treebank, which already fits its `fold` and `language`."""
        return self._source

    def _on_treebank(self, job: Job) -> tuple[Self, Job]:
        """Return a study whose source is a loaded job's treebank, and the base class's job."""
        study = copy.copy(self)  # the threads of a cluster's worker share one study
        study._source = job.task.treebank
        study._cache = self._cache  # copying calls `__getstate__`, which leaves the cache out
        return study, replace(job, task=job.task.task)

    def work(self, job: Job, device: str) -> Outcome:
        study, plain_job = self._on_treebank(job)
        task = plain_job.task
        outcome = ComparisonStudy.work(study, plain_job, device)
        any_corpus = study.corpus(task.fold, task.languages[0])
        measures = {
            language: _measures(study.corpus(task.fold, language)) for language in task.languages
        }
        contexts = {model: ngram_context(self.models[model], any_corpus) for model in task.models}
        for (model, _, grammar, name), lines in outcome.results.items():
            for line in lines:
                line |= measures[grammar, name] | contexts[model]
        source = any_corpus.fold.source  # this one has its grammars fitted already
        assert isinstance(source, OrderingSource)
        for grammar in job.task.saves:
            file = _grammar_file(grammar, job.task.language, task.fold)
            outcome.files[file] = source.ordering(grammar).csv().encode()
        return outcome

    def trial_seconds(self, job: Job, device: str) -> float:
        """Estimate the time of such a job on a language of the mean size."""
        job = self.loaded(job)
        study, plain_job = self._on_treebank(job)
        seconds = ComparisonStudy.trial_seconds(study, plain_job, device)
        if seconds is None:  # the base class has no estimate, so time the whole job
            self.work(job, device)  # compiles the kernels
            # Forget the cached fold, since each real job must fit its grammars and tokenise it.
            self._cache.pop("fold")
            job = self.loaded(job)
            start = perf_counter()
            self.work(job, device)
            seconds = perf_counter() - start
        words = {name: self.languages[name]["words"] for name in self.names}
        return seconds * mean(words.values()) / words[job.task.language]

    @classmethod
    def results(cls, folder: RunFolder) -> Results:
        from hf_synlm.studies.languages.results import LanguagesRun

        run = LanguagesRun(folder)

        def page() -> "Page":
            # Matplotlib is slow to import, and the tables do not need it.
            from hf_synlm.studies.languages.page import languages_page

            return languages_page(run)

        return Results(lambda: run.frames, page)


def _grammars(config: LanguagesSettings, folder: RunFolder) -> dict[str, Ordering | None]:
    """Return the built-in grammars, the user's that the folder has results of, and new ones."""
    finished = {grammar for _, _, grammar, _ in folder.entries}
    stored = folder.description.get("orderings", {})
    earlier = {name: Ordering(positions) for name, positions in stored.items() if name in finished}
    named = named_orderings(config.ordering or ())
    for name in named.keys() & earlier.keys():
        if named[name] != earlier[name]:
            cause = f"the grammar {name} has changed since it was run here"
            raise error_at(folder.path, None, f"{cause}; rename its file")
    built_in = [*FROM_THE_TREES, *(f"random-{number}" for number in range(1, config.random + 1))]
    grammars = dict.fromkeys(built_in) | earlier | named
    # A user may name the attested order, but it is no grammar, and is always run.
    return {name: ordering for name, ordering in grammars.items() if name != ATTESTED_ORDER}


def _language_of(job: Job) -> str:
    """Return the name of the language that a job of the base class is on."""
    _, name = job.task.languages[0]
    return str(name)


def _shared_work(job: Job) -> tuple[str, Task, object]:
    """Return a key that jobs share if they run on one core and differ only in their grammar."""
    runs_on_one_core = job.placement == "cores"
    apart = None if runs_on_one_core else job.keys  # no two jobs have the same keys
    return _language_of(job), job.task._replace(languages=()), apart


def _unsaved_grammars(folder: RunFolder, language: str, fold: int) -> tuple[str, ...]:
    """Return a fold's grammars whose files are missing. Others may have been edited, and stay."""
    paths = {name: folder.path / _grammar_file(name, language, fold) for name in FROM_THE_TREES}
    return tuple(name for name, path in paths.items() if not path.exists())


def _grammar_file(grammar: str, language: str, fold: int) -> str:
    return f"orderings/{language}/{grammar}-{language}-fold{fold}.csv"


def _measures(corpus: Corpus) -> dict[str, Any]:
    """Return the test set's words, its dependency length, and its share of unchanged sentences."""
    fold = corpus.fold
    assert isinstance(fold.source, OrderingSource)
    places = fold.source.places.take(fold.rows("test"))  # where each tree's words stand in the text
    written = as_written(fold.trees("test"), places).sentences
    changed = written.totals((written.tokens != corpus.test.sentences.tokens).astype(float))
    # Distances follow the trees' order of words, unless `places` gives that of the text.
    length = dependency_length(corpus.test, places if corpus.order == WRITTEN else None)
    return {
        "dependency_length": length,
        "words": len(written.tokens),
        "as_attested": float(np.mean(changed == 0)),
    }
