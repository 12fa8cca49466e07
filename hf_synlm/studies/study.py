"""The base class of a study, which is all that the runner knows about one."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

from hf_synlm.io.errors import some
from hf_synlm.io.notes import kept_notes, note
from hf_synlm.studies.folder import Key, RunFolder
from hf_synlm.studies.settings import Fields, StudySettings

if TYPE_CHECKING:
    import pandas as pd

    from hf_synlm.reporting.page import Page

# A job's placement says how many processes run such jobs at once.
# - "cores", for work on counts, has one for each core.
# - "accelerators", for training neural models, has one for each GPU, or else for each core.
# - "whole", for a large pretrained model, has one for each GPU, or else one in all.
Placement = Literal["cores", "accelerators", "whole"]
SettingsT = TypeVar("SettingsT", bound=StudySettings)


@dataclass(frozen=True)
class Job:
    """A piece of work that needs no other job's result.

    Attributes:
        keys: The keys of the results that it gives. A key is a tuple of a model's name and whatever
            else tells results apart, such as a fold.
        task: Whatever the study's `work` needs to do the job.
        kind: Jobs of one kind cost about the same for each key. A dry run, which only estimates
            how long the study will take, times one job of each kind.
        placement: How many processes run such jobs at once.
        device: The name of the device, as in `--device`.
    """

    keys: tuple[Key, ...]
    task: Any
    kind: str = ""
    placement: Placement = "cores"
    device: str = "cpu"


@dataclass
class Outcome:
    """What a job gives.

    Attributes:
        results: The results, by their keys.
        files: Files to store, by their paths in the run folder.
        notes: Warnings for the user, which the report repeats.
        failures: A message for each part of the job that ran out of memory.
    """

    results: dict[Key, Any] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


class Results(NamedTuple):
    """A folder's tables and report, each of which is made only when it is asked for.

    Attributes:
        frames: Returns the tables, by the names of their CSV files.
        page: Returns the report.
    """

    frames: "Callable[[], dict[str, pd.DataFrame]]"
    page: "Callable[[], Page]"


class Study(ABC, Generic[SettingsT]):
    """A study, as one command asks for it. Subclass it, and implement `jobs`, `work` and `results`.

    Building a study checks every setting and file, and writes nothing. Workers get it pickled.

    Args:
        config: The command's settings, with what `RunFolder.resolve` took from the folder.
        folder: The run folder, which may already hold results.

    Attributes:
        name: The study's name in run.json and in `run_study`.
        schema: The class of its settings.
        fixed_settings: The values that decide all results, at first those of the settings that
            `config.FIXED` names. A folder refuses a change of them.
        model_settings: For each model, the values that decide its results.
        corpus_version: Raise this when a correction changes the corpora, so that all their
            results are computed again.
        description: Further fields for run.json.
        files: Files that the folder needs beside its results, by their paths in it.
        notes: Warnings for the report, by what was being read when they arose.
    """

    name: ClassVar[str]
    schema: ClassVar[type[StudySettings]]

    def __init__(self, config: SettingsT, folder: RunFolder) -> None:
        self.config = config
        self.fixed_settings: Fields = config.model_dump(mode="json", include=set(config.FIXED))
        self.model_settings: dict[str, Fields] = {}
        self.corpus_version = 1
        self.description: Fields = {}
        self.files: dict[str, bytes] = {}
        self.notes: dict[str, list[str]] = {}

    def plan(self) -> str:
        """Return a sentence to print before the work, such as how many languages are trained."""
        return ""

    @abstractmethod
    def jobs(self, folder: RunFolder, is_done: Callable[[Key], bool]) -> Iterable[Job]:
        """Return the jobs that are missing, with those that share data next to each other.

        Args:
            folder: The run folder.
            is_done: Says whether the folder has a current result for a key.
        """

    @abstractmethod
    def work(self, job: Job, device: str) -> Outcome:
        """Do one `job` on a `device`. This may run on another machine, so it must read no file."""

    @classmethod
    @abstractmethod
    def results(cls, folder: RunFolder) -> Results:
        """Return the tables and the report of the results that are stored in a `folder`."""

    def version(self, model: str) -> str:
        """Return the version of a `model`'s code. Results of other versions are computed again."""
        return "1"

    @classmethod
    def installed_version(cls, folder: RunFolder, model: str) -> str | None:
        """Return what `version` would say of a `model` in a `folder`, or None if that is not known.

        A report needs this, since it has a folder but no instance of the study.
        """
        return None

    def trial_seconds(self, job: Job, device: str) -> float | None:
        """Estimate a `job`'s seconds on a `device` from a small part of it.

        Return None if the job is short enough for a dry run to time all of it.
        """
        return None

    @contextmanager
    def reading(self, what: str) -> Iterator[None]:
        """Keep the notes that are given in this context for the report.

        They are stored under the name `what`, and replace an earlier command's notes of that name.
        """
        with kept_notes() as notes:
            self.notes[what] = notes
            yield

    def ignores(self, names: Iterable[str], why: str) -> None:
        """Tell the user that some settings, if the command gave them, change nothing in this run.

        A setting that was given its default value gets no note.

        Args:
            names: The settings.
            why: The reason, which ends the note.
        """
        fields = type(self.config).model_fields
        for name in filter(self.config.is_from_command, names):
            if getattr(self.config, name) != fields[name].default:
                note(f"the setting {name} changes nothing here: {why}")

    @classmethod
    def outdated(cls, folder: RunFolder) -> list[str]:
        """Return a warning for each group of results in a `folder` that older code computed."""
        # `upgrade` writes these two lists of warnings about what older releases got wrong. Running
        # the study again mends what `corrections` warns of, but not what `faults` warns of.
        notes = [*folder.description.get("faults", ()), *folder.description.get("corrections", ())]
        return [*notes, *_of_older_corpora(folder), *cls._of_other_code(folder)]

    @classmethod
    def _of_other_code(cls, folder: RunFolder) -> Iterator[str]:
        """Warn of the models whose code has changed since some of their results were computed."""
        # `entries` has all stored results, and `results` only those that are shown.
        hidden = folder.entries.keys() - folder.results.keys() - set(_uncorrected(folder))
        left_out = Counter(key[0] for key in hidden)
        last_run = folder.description.get("code_versions", {})
        for model, shown_version in folder.versions().items():
            # A plugin may not be installed now. Then the version that ran last is the newest known.
            current = cls.installed_version(folder, model) or last_run.get(model)
            if current not in (None, shown_version):
                yield (
                    f"{model} was computed by version {shown_version} of its code, which is now "
                    f"{current}. Run the study again to renew it."
                )
            if left_out[model]:
                yield (
                    f"Some results of {model} are from another version of its code, and are left "
                    f"out ({left_out[model]:,}). Run their folds and languages again to renew them."
                )


def _uncorrected(folder: RunFolder) -> list[Key]:
    """Return the keys of the results whose corpus is older than the folder's newest."""
    newest = folder.corpus_version
    return [key for key, entry in folder.entries.items() if entry.corpus < newest]


def _of_older_corpora(folder: RunFolder) -> Iterator[str]:
    keys = _uncorrected(folder)
    if keys:
        models = some(dict.fromkeys(key[0] for key in keys))
        yield (
            f"Some results of {models} are from before a correction of the corpora, and are left "
            f"out ({len(keys):,}). Run their models, folds and languages to renew them."
        )


def counted(count: int, noun: str) -> str:
    """Return a `count` with its `noun`, as in "1 fold" and "1,024 languages"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
