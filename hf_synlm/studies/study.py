"""The base class of a study: all that the runner knows of one."""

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

# One process a core; one a GPU, or else a core; one a GPU, or else one for the whole machine.
Placement = Literal["cores", "accelerators", "whole"]
SettingsT = TypeVar("SettingsT", bound=StudySettings)


@dataclass(frozen=True)
class Job:
    """A piece of work that needs no other's result. `keys` name the results that it gives, and `task` is the study's.

    Jobs of one `kind` cost about the same for each key, so a dry run times only one of them.
    """

    keys: tuple[Key, ...]
    task: Any
    kind: str = ""
    label: str = ""
    placement: Placement = "cores"
    device: str = "cpu"


@dataclass
class Outcome:
    """What a job gives.

    Attributes:
        results: The results, by their keys.
        files: Files to store, by their paths in the run folder.
        notes: Warnings for the user, which the report repeats.
        failures: What the job could not compute for lack of memory.
    """

    results: dict[Key, Any] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


class Results(NamedTuple):
    """A folder's tables, by the names of their CSV files, and its report. Each is made when it is asked for."""

    frames: "Callable[[], dict[str, pd.DataFrame]]"
    page: "Callable[[], Page]"


class Study(ABC, Generic[SettingsT]):
    """One command of a study. Building it checks every setting and file, and writes nothing. Workers get it pickled.

    `config` is the command's settings, with what `RunFolder.resolve` took from the folder. `fixed_settings` are
    the values that decide all results, and `model_settings` those that decide each model's. `description` is more for
    run.json, and `files` are what the folder needs beside its results. `corpus_version` is raised where a correction
    changes the corpora, so that all their results are computed again.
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
        """A sentence that the user reads first: how many languages will be trained, and which are averaged."""
        return ""

    @abstractmethod
    def jobs(self, folder: RunFolder, is_done: Callable[[Key], bool]) -> Iterable[Job]:
        """The work that is missing, with jobs that share data next to each other."""

    @abstractmethod
    def work(self, job: Job, device: str) -> Outcome:
        """Do one job. This may run on another machine, so it reads no file."""

    @classmethod
    @abstractmethod
    def results(cls, folder: RunFolder) -> Results:
        """The tables and report of a folder's stored results."""

    def version(self, model: str) -> str:
        """The version of the code that computes a model's results. Those of another version are computed again."""
        return "1"

    @classmethod
    def installed_version(cls, folder: RunFolder, model: str) -> str | None:
        """The installed code's version for this model, or None if it depends on the settings."""
        return None

    def trial_seconds(self, job: Job, device: str) -> float | None:
        """A job's time, judged from a small part of it; None if the job is short enough to time whole."""
        return None

    @contextmanager
    def reading(self, what: str) -> Iterator[None]:
        """A context whose notes stay in the report until a later command reads `what` again."""
        with kept_notes() as self.notes[what]:
            yield

    def ignores(self, names: Iterable[str], why: str) -> None:
        """Tell the user that these settings, if given, change nothing in this run."""
        fields = type(self.config).model_fields
        for name in names:
            if (
                self.config.is_from_command(name)
                and getattr(self.config, name) != fields[name].default
            ):
                note(f"the setting {name} changes nothing here: {why}")

    @classmethod
    def outdated(cls, folder: RunFolder) -> list[str]:
        """Notes on the folder's results that older code computed."""
        versions = folder.versions()
        notes = [*folder.description.get("faults", ()), *folder.description.get("corrections", ())]
        corpus = folder.corpus_version
        uncorrected = [key for key, entry in folder.entries.items() if entry.corpus < corpus]
        if uncorrected:
            notes.append(
                f"{len(uncorrected):,} results of {some(dict.fromkeys(key[0] for key in uncorrected))} are from before "
                "a correction of the corpora, and are left out. Run their models, folds and languages to renew them."
            )
        left_out = Counter(
            key[0] for key in folder.entries.keys() - folder.results.keys() - set(uncorrected)
        )
        for model, version in versions.items():
            current = cls.installed_version(folder, model) or folder.description.get(
                "code_versions", {}
            ).get(model)
            if current not in (None, version):
                notes.append(
                    f"{model} was computed by version {version} of its code, which is now {current}. "
                    "Run the study again to renew it."
                )
            if left_out[model]:
                notes.append(
                    f"{left_out[model]} results of {model} are from another version of its code, and are left out. "
                    "Run their folds and languages again to renew them."
                )
        return notes


def counted(count: int, noun: str) -> str:
    """As in "1 fold" and "1,024 languages"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
