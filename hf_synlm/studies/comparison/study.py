"""The base class of the studies that train several models on several languages, in several folds.

A subclass says what the languages are. This class divides the missing results into jobs and runs
them. The neural models of one job train together as a group, with one member for each language.
"""

import sys
import zlib
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple, TypeVar

from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.data.sources.base import TreeSource
from hf_synlm.devices import devices_named
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.notes import note
from hf_synlm.models.learner import Learner, Workload
from hf_synlm.models.registry import Registry
from hf_synlm.studies.comparison import files
from hf_synlm.studies.comparison.measuring import Scored, fit_and_score, pair_results
from hf_synlm.studies.comparison.model_set import ModelSet
from hf_synlm.studies.comparison.settings import ComparisonSettings
from hf_synlm.studies.comparison.stages import is_neural
from hf_synlm.studies.folder import Key, RunFolder
from hf_synlm.studies.study import Job, Outcome, Study, counted

# A word order and its variant. The variant is the value of a switch that the order's name leaves
# out, such as Comp, unless a study says otherwise.
Language = tuple[str, str]
ComparisonSettingsT = TypeVar("ComparisonSettingsT", bound=ComparisonSettings)
# These settings matter whichever models run. `FIXED` lists those that a folder never lets change.
# Of those, only the training seed may have no effect, since not every model draws random numbers.
_OF_EVERY_RUN = {*ComparisonSettings.FIXED, "jobs", "scheduler", "models", "folds"}
_OF_EVERY_RUN -= {"training_seed"}
# The study itself reads these, so no model lists them in `settings_read`.
_READ_BY_THE_STUDY = {"plugins", "architectures", "device", "keep_diverged"}
# The user is told if they give one of these, and no model of the run reads it.
_OF_SOME_MODELS = ComparisonSettings.model_fields.keys() - _OF_EVERY_RUN - _READ_BY_THE_STUDY
_FOLD_STRIDE = 1_000_003  # so that nearby seeds do not give two folds the same training seed


class Task(NamedTuple):
    """One job's work: models that are fitted together, on some languages of one fold.

    Attributes:
        models: The models' names.
        fold: The fold's number.
        languages: The languages.
        saves_models: Whether to keep the models as checkpoints.
        keeps_words: Whether to keep each test word's surprisal.
    """

    models: tuple[str, ...]
    fold: int
    languages: tuple[Language, ...]
    saves_models: bool
    keeps_words: bool


class _Cell(NamedTuple):
    """One result that a study wants."""

    model: Learner
    fold: int
    language: Language

    @property
    def key(self) -> Key:
        return self.model.name, self.fold, *self.language

    def has_checkpoint(self, folder: RunFolder) -> bool:
        place = files.checkpoint_folder(self.model.design.trained_as, self.fold, *self.language)
        return (folder.path / place / "config.json").exists()

    def has_words(self, folder: RunFolder) -> bool:
        file = files.surprisals_file(self.model.name, self.fold, *self.language)
        return (folder.path / file).exists()


class ComparisonStudy(Study[ComparisonSettingsT]):
    """A study whose results are keyed by model, fold, order and comp.

    Args:
        config: The command's settings.
        folder: The run folder.

    Attributes:
        cohorts: The languages, in lists that can train as one group. A subclass sets them.
        keeps_words: Whether the folder keeps each test word's surprisal.
    """

    cohorts: list[list[Language]]
    keeps_words = False

    def __init__(self, config: ComparisonSettingsT, folder: RunFolder) -> None:
        config = _with_the_folders_recipe(config, folder)
        super().__init__(config.with_named_configs_read(), folder)
        uses_remote_gpus = config.scheduler and config.device == "cuda"
        if config.device != "auto" and not uses_remote_gpus:
            devices_named(config.device)  # to refuse a missing device before any work
        self.model_set, self.folds = ModelSet(self.config, folder), config.folds
        self.model_settings = {name: model.settings for name, model in self.models.items()}
        # run.json lists each model's plugins, also for the models of earlier commands.
        plugins = folder.description.get("plugins", {})
        self.description["plugins"] = plugins | self.model_set.of_plugins()
        read = {name for model in self.models.values() for name in model.settings_read()}
        unread = _OF_SOME_MODELS - read
        if folder.has_results:  # these two describe the folder, whichever models run now
            unread -= {"training_seed", "training"}
        self.ignores(sorted(unread), "no model of this run has a use for it")  # gives a note
        self._cache: dict[str, Any] = {}

    @property
    def models(self) -> dict[str, Learner]:
        """The models that this command trains, by name."""
        return self.model_set.models

    @abstractmethod
    def source(self, fold: int, language: Language) -> TreeSource:
        """Return the source of the trees of one fold and language."""

    def use_folds_of(self, source: TreeSource) -> None:
        """Keep to the folds that a source has, and refuse any other that the user names."""
        if "folds" not in self.config.model_fields_set:
            self.folds = self.folds[: source.folds]  # `source.folds` is a count
        elif max(self.folds) >= source.folds:
            cause = f"these trees give {source.folds}, counted from 0"
            raise InputError(f"there is no fold {max(self.folds)}: {cause}")

    def leave_out_models_that_need_a_grammar(self, why: str) -> None:
        """Drop the models that need a true grammar, such as the oracle. `why` ends the note."""
        absent = [name for name, model in self.models.items() if model.needs_grammar]
        if len(absent) == len(self.models):
            raise InputError(f"{some(absent)} cannot be computed without a true grammar, and {why}")
        if absent:
            with self.reading("absent rows"):  # keeps the note for the report, under this name
                note(f"No row for {some(absent)}: it needs a true grammar, and {why}.")
        for name in absent:
            del self.models[name], self.model_settings[name]

    def plan(self) -> str:
        """Return the sentence that is printed before the work."""
        languages = counted(sum(map(len, self.cohorts)), "language")
        models = counted(len(self.models), "model")
        return f"This run trains {models} on {languages}, {self.replicates()}."

    def replicates(self) -> str:
        """Say in words how often each model is trained on each language."""
        return f"in {counted(len(self.folds), 'fold')}"

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the cached fold and models when the study is sent to a worker."""
        return vars(self) | {"_cache": {}}

    def version(self, model: str) -> str:
        """Return the version of a `model`'s code. A model outside this run gets the first, "1"."""
        return self.models[model].design.architecture.version if model in self.models else "1"

    @classmethod
    def installed_version(cls, folder: RunFolder, model: str) -> str | None:
        """Return the version of a stored `model`'s code today, or None if it is not built in."""
        if folder.is_user_model(model):
            return None
        design = Registry().find(model)
        return design.architecture.version if design else None

    def jobs(self, folder: RunFolder, is_done: Callable[[Key], bool]) -> Iterator[Job]:
        """Yield the jobs that compute the missing results, one fold after another."""
        # Models that can share a job have equal keys, such as n-grams of any order.
        together: dict[Hashable, list[Learner]] = defaultdict(list)
        for model in self.models.values():
            together[model.workload_key()].append(model)
        sizes = {fitting: models[0].group_size(self.config) for fitting, models in together.items()}
        for fold, fitting, cohort in product(self.folds, together, self.cohorts):
            # Groups are cut before finished work is taken out, so that a restart forms the groups
            # of an unbroken run.
            for start in range(0, len(cohort), sizes[fitting]):
                group = cohort[start : start + sizes[fitting]]
                pairs = product(together[fitting], group)
                cells = [_Cell(model, fold, language) for model, language in pairs]
                wanted = [cell for cell in cells if self.can_learn(cell.model, cell.language)]
                lacking = [cell for cell in wanted if not self._has(folder, is_done, cell)]
                if lacking:
                    yield self._job(folder, lacking)

    def can_learn(self, model: Learner, language: Language) -> bool:
        """Return whether this model is to be trained on this language."""
        return True

    def is_complete(self, result: list[dict[str, Any]]) -> bool:
        """Return whether a stored result has all that this command asks of it."""
        return True

    def _has(self, folder: RunFolder, is_done: Callable[[Key], bool], cell: _Cell) -> bool:
        """Return whether the folder has a result, with all the files that the command wants."""
        if not (is_done(cell.key) and self.is_complete(folder.entries[cell.key].result)):
            return False
        if self.config.save_models and cell.model.saves_models and not cell.has_checkpoint(folder):
            return False
        return not self.keeps_words or cell.has_words(folder)

    def _job(self, folder: RunFolder, cells: list[_Cell]) -> Job:
        """Return the job that computes these `cells`, which are all of one fold."""
        model, fold, _ = cells[0]
        names = tuple(dict.fromkeys(cell.model.name for cell in cells))
        languages = tuple(dict.fromkeys(cell.language for cell in cells))
        # If a result is computed again, its stored files are renewed too, even if not asked for.
        again = [cell for cell in cells if cell.key in folder.entries]
        saves = self.config.save_models or any(cell.has_checkpoint(folder) for cell in again)
        keeps_words = self.keeps_words or any(cell.has_words(folder) for cell in again)
        task = Task(names, fold, languages, saves and model.saves_models, keeps_words)
        keys = tuple((name, fold, *language) for name in names for language in languages)
        device = model.device(self.config)
        return Job(keys, task, ",".join(names), placement=model.placement, device=device)

    def fold(self, index: int, source: TreeSource) -> Fold:
        """Return the fold `index` of a `source`.

        The last one is kept. Jobs come sorted by fold, so a process samples and tokenises each
        fold once. A new `Fold` costs nothing until it is used, and equals any other that has the
        same arguments.
        """
        config = self.config
        settings = config.sentences, config.seed, config.tokenizer, config.max_train_length
        wanted = Fold(source, index, *settings)
        kept = self._cache.get("fold")  # read once, since a cluster's threads share the study
        if kept != wanted:
            kept = self._cache["fold"] = wanted
        return kept

    def corpus(self, fold: int, language: Language) -> Corpus:
        """Return one fold in one language."""
        return Corpus(self.fold(fold, self.source(fold, language)), *language)

    def seed_name(self, language: Language) -> str:
        """Return the text from which a language gets a training seed of its own."""
        return " ".join(language)

    def workload(self, task: Task, languages: Sequence[Language], device: str) -> Workload:
        """Return the corpora and the seeds of some `languages` of a `task`, to run on `device`."""
        models = [self.models[name] for name in task.models]
        chosen = self.config.training_seed
        first_seed = chosen if isinstance(chosen, int) else self.config.seed
        shared_seed = (first_seed + _FOLD_STRIDE * task.fold) % 2**32
        seeds = [shared_seed] * len(languages)
        if chosen == "corpus":  # each language gets a seed of its own
            names = [f"{shared_seed} {self.seed_name(language)}" for language in languages]
            seeds = [zlib.crc32(name.encode()) for name in names]
        # Learners keep things between jobs, such as a loaded model, until another kind runs.
        if self._cache.get("kind") is not type(models[0]):
            self._cache |= {"kind": type(models[0]), "models": {}}
        return Workload(
            learners=models,
            corpora=[self.corpus(task.fold, language) for language in languages],
            config=self.config,
            device=device,
            seeds=seeds,
            shared_seed=shared_seed,
            kept=self._cache["models"],
            keeps_words=task.keeps_words,
        )

    def measure(self, scored: Scored) -> dict[str, Any]:
        """Return what the result of a `scored` model holds beside the costs of the test set.

        Here that is its score on any minimal pairs, once its training is finished.
        """
        return pair_results(scored) if scored.stage == 1 else {}

    def work(self, job: Job, device: str) -> Outcome:
        """Train in groups that fit the device's memory, and halve them whenever it runs out.

        A model that does not fit even alone gets a note and no result, and the other jobs go on.
        """
        task, outcome = job.task, Outcome()
        device = devices_named(device)[0]
        model, remaining = self.models[task.models[0]], task.languages
        size = min(len(remaining), model.most_at_once(self.config, device))
        while remaining:
            workload = self.workload(task, remaining[:size], device)
            try:
                part = fit_and_score(workload, task.saves_models, self.measure)
            except Exception as error:
                if not _is_out_of_memory(error):
                    raise
                if size > 1:
                    size //= 2
                    continue
                name = workload.corpora[0].name
                outcome.failures.append(f"{some(task.models)} ran out of memory on {name}")
            else:
                outcome.results |= part.results
                outcome.files |= part.files
            remaining = remaining[size:]
        return outcome

    def trial_seconds(self, job: Job, device: str) -> float | None:
        """Estimate a `job`'s seconds for a dry run. None asks the dry run to time the whole job."""
        task, model = job.task, self.models[job.task.models[0]]
        languages = task.languages[: model.most_at_once(self.config, device)]
        seconds = model.trial_seconds(self.workload(task, languages, device))
        return None if seconds is None else seconds * len(task.languages) / len(languages)


def _with_the_folders_recipe(config: ComparisonSettingsT, folder: RunFolder) -> ComparisonSettingsT:
    """Return the `config` with the setting `training` that the folder's neural models have.

    That setting names a recipe for training, and one table must never mix recipes.
    """
    neural = [settings for settings in folder.stored_settings().values() if is_neural(settings)]
    if not neural or neural[0]["training"] == config.training:
        return config
    stored = neural[0]["training"]
    if config.is_from_command("training"):
        cause = f"made with other settings (training was {stored}, is now {config.training})"
        raise error_at(folder.path, None, f"{cause}; choose another --out")
    folder.note_taken({"training": stored})
    return config.model_copy(update={"training": stored})


def _is_out_of_memory(error: Exception) -> bool:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(error, torch.OutOfMemoryError):
        return True
    # On a CPU, torch raises a plain RuntimeError.
    return isinstance(error, MemoryError) or "DefaultCPUAllocator" in str(error)
