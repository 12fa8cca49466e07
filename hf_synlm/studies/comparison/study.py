"""A study whose results are models by languages. A subclass says what the languages are."""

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
from hf_synlm.studies.comparison.measuring import fit_and_score
from hf_synlm.studies.comparison.model_set import ModelSet
from hf_synlm.studies.comparison.settings import ComparisonSettings
from hf_synlm.studies.comparison.stages import is_neural
from hf_synlm.studies.folder import Key, RunFolder
from hf_synlm.studies.study import Job, Outcome, Study, counted

Language = tuple[str, str]  # order and comp
ComparisonSettingsT = TypeVar("ComparisonSettingsT", bound=ComparisonSettings)
_OF_SOME_MODELS = ComparisonSettings.model_fields.keys() - {
    *ComparisonSettings.FIXED,
    "jobs",
    "scheduler",
    "models",
    "folds",
}
_FOLD_STRIDE = 1_000_003


class Task(NamedTuple):
    """One job's work: models that are fitted together, on some languages of one fold."""

    models: tuple[str, ...]
    fold: int
    languages: tuple[Language, ...]
    saves_models: bool
    keeps_words: bool


class ComparisonStudy(Study[ComparisonSettingsT]):
    """Its results are keyed by model, fold, order and comp. `cohorts` are languages that can train as one group."""

    cohorts: list[list[Language]]
    keeps_words = False

    def __init__(self, config: ComparisonSettingsT, folder: RunFolder) -> None:
        config = _with_the_folders_recipe(config, folder)
        super().__init__(config.with_named_configs_read(), folder)
        if config.device != "auto" and not (config.scheduler and config.device == "cuda"):
            devices_named(config.device)
        self.model_set, self.folds = ModelSet(self.config, folder), config.folds
        self.model_settings = {name: model.settings for name, model in self.models.items()}
        self.description["plugins"] = (
            folder.description.get("plugins", {}) | self.model_set.of_plugins()
        )
        read = {name for model in self.models.values() for name in model.reads()}
        unread = (
            {*_OF_SOME_MODELS, "training_seed"}
            - read
            - {"plugins", "architectures", "device", "keep_diverged"}
        )
        if folder.has_results:  # these are the folder's, whichever models are named
            unread -= {"training_seed", "training"}
        self.ignores(sorted(unread), "no model of this run has a use for it")
        self._kept: dict[str, Any] = {}

    @property
    def models(self) -> dict[str, Learner]:
        return self.model_set.models

    @abstractmethod
    def source(self, fold: int, language: Language) -> TreeSource: ...

    def leave_out_models_that_need_a_grammar(self, why: str) -> None:
        absent = [name for name, model in self.models.items() if model.needs_grammar]
        if len(absent) == len(self.models):
            raise InputError(f"{some(absent)} cannot be computed without a true grammar, and {why}")
        if absent:
            with self.reading("absent rows"):
                note(f"No row for {some(absent)}: it needs a true grammar, and {why}.")
        for name in absent:
            del self.models[name], self.model_settings[name]

    def plan(self) -> str:
        languages, models = (
            counted(sum(map(len, self.cohorts)), "language"),
            counted(len(self.models), "model"),
        )
        return f"This run trains {models} on {languages}, {self.replicates()}."

    def replicates(self) -> str:
        """How often each model is trained on each language, in words."""
        return f"in {counted(len(self.folds), 'fold')}"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": {}}

    def version(self, model: str) -> str:
        return self.models[model].design.architecture.version if model in self.models else "1"

    @classmethod
    def installed_version(cls, folder: RunFolder, model: str) -> str | None:
        if folder.is_user_model(model):
            return None
        design = Registry().find(model)
        return design.architecture.version if design else None

    def jobs(self, folder: RunFolder, is_done: Callable[[Key], bool]) -> Iterator[Job]:
        """Groups are cut before finished work is taken out, so a restart forms the groups of an unbroken run."""
        together: dict[Hashable, list[Learner]] = defaultdict(list)
        for model in self.models.values():
            together[model.fitting()].append(model)
        sizes = {
            fitting: first.group_size(self.config) for fitting, (first, *_) in together.items()
        }
        for fold, fitting, cohort in product(self.folds, together, self.cohorts):
            for start in range(0, len(cohort), sizes[fitting]):
                cells = product(together[fitting], [fold], cohort[start : start + sizes[fitting]])
                wanted = [cell for cell in cells if self.can_learn(cell[0], cell[2])]
                lacking = [cell for cell in wanted if not self._has(folder, is_done, *cell)]
                if lacking:
                    yield self._job(folder, lacking)

    def can_learn(self, model: Learner, language: Language) -> bool:
        """Return whether this model is to be trained on this language."""
        return True

    def _has(
        self,
        folder: RunFolder,
        is_done: Callable[[Key], bool],
        model: Learner,
        fold: int,
        language: Language,
    ) -> bool:
        if not is_done((model.name, fold, *language)):
            return False
        wanted = self.config.save_models and model.saves_models, self.keeps_words
        return not any(wanted) or all(
            there or not needed
            for there, needed in zip(
                _files_there(folder, model, fold, language), wanted, strict=True
            )
        )

    def _job(self, folder: RunFolder, cells: list[tuple[Learner, int, Language]]) -> Job:
        model, fold, _ = cells[0]
        names = tuple(dict.fromkeys(cell[0].name for cell in cells))
        languages = tuple(dict.fromkeys(cell[2] for cell in cells))
        # A result that is computed again takes its files with it.
        again = [
            _files_there(folder, *cell)
            for cell in cells
            if (cell[0].name, fold, *cell[2]) in folder.entries
        ]
        saves = model.saves_models and (self.config.save_models or any(there[0] for there in again))
        task = Task(
            names, fold, languages, saves, self.keeps_words or any(there[1] for there in again)
        )
        keys = tuple((name, fold, *language) for name in names for language in languages)
        label = f"fold {fold}, {', '.join(map(' '.join, languages))}"
        return Job(keys, task, ",".join(names), label, model.placement, model.device(self.config))

    def corpus(self, fold: int, language: Language) -> Corpus:
        """Jobs come sorted by fold, so a process samples and tokenises each fold once."""
        config = self.config
        wanted = Fold(
            self.source(fold, language),
            fold,
            config.sentences,
            config.seed,
            config.tokenizer,
            config.max_train_length,
        )
        if (kept := self._kept.get("fold")) != wanted:
            kept = self._kept["fold"] = wanted
        return Corpus(kept, *language)

    def workload(self, task: Task, languages: Sequence[Language], device: str) -> Workload:
        """Return the corpora and the seeds of some of a task's languages."""
        models, chosen = [self.models[name] for name in task.models], self.config.training_seed
        shared = (
            (chosen if isinstance(chosen, int) else self.config.seed) + _FOLD_STRIDE * task.fold
        ) % 2**32
        seeds = [
            zlib.crc32(f"{shared} {order} {comp}".encode()) if chosen == "corpus" else shared
            for order, comp in languages
        ]
        if self._kept.get("kind") is not type(models[0]):
            self._kept |= {"kind": type(models[0]), "models": {}}
        corpora = [self.corpus(task.fold, language) for language in languages]
        return Workload(
            models,
            corpora,
            self.config,
            device,
            seeds,
            shared,
            self._kept["models"],
            task.keeps_words,
        )

    def work(self, job: Job, device: str) -> Outcome:
        """Train in groups that fit the device's memory, and halve them whenever it runs out.

        A model that does not fit even alone gets a note and no result, and the other jobs go on.
        """
        task, outcome, device = job.task, Outcome(), devices_named(device)[0]
        model, remaining = self.models[task.models[0]], task.languages
        size = min(len(remaining), model.most_at_once(self.config, device))
        while remaining:
            workload = self.workload(task, remaining[:size], device)
            try:
                part = fit_and_score(workload, task.saves_models)
            except Exception as error:
                if not _is_out_of_memory(error):
                    raise
                if size > 1:
                    size //= 2
                    continue
                outcome.failures.append(
                    f"{some(task.models)} ran out of memory on {workload.corpora[0].name}"
                )
            else:
                outcome.results |= part.results
                outcome.files |= part.files
            remaining = remaining[size:]
        return outcome

    def trial_seconds(self, job: Job, device: str) -> float | None:
        task, model = job.task, self.models[job.task.models[0]]
        languages = task.languages[: model.most_at_once(self.config, device)]
        seconds = model.trial_seconds(self.workload(task, languages, device))
        return seconds and seconds * len(task.languages) / len(languages)


def _with_the_folders_recipe(config: ComparisonSettingsT, folder: RunFolder) -> ComparisonSettingsT:
    """Keep to the recipe of a folder's neural models, so that one table never mixes recipes."""
    neural = [settings for settings in folder.stored_settings().values() if is_neural(settings)]
    if not neural or neural[0]["training"] == config.training:
        return config
    stored = neural[0]["training"]
    if config.is_from_command("training"):
        cause = f"made with other settings (training was {stored}, is now {config.training})"
        raise error_at(folder.path, None, f"{cause}; choose another --out")
    folder.note_taken({"training": stored})
    return config.model_copy(update={"training": stored})


def _files_there(
    folder: RunFolder, model: Learner, fold: int, language: Language
) -> tuple[bool, bool]:
    """Whether the folder has the model's checkpoint, and its words' surprisals."""
    checkpoint = (
        folder.path
        / files.checkpoint_folder(model.design.trained_as, fold, *language)
        / "config.json"
    )
    return checkpoint.exists(), (
        folder.path / files.surprisals_file(model.name, fold, *language)
    ).exists()


def _is_out_of_memory(error: Exception) -> bool:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(error, torch.OutOfMemoryError):
        return True
    # On a CPU, torch raises a plain RuntimeError.
    return isinstance(error, MemoryError) or "DefaultCPUAllocator" in str(error)
