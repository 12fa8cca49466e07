"""Running any study into a folder. Only what is missing is computed, and is stored at once."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from time import perf_counter
from typing import Any

import hf_synlm
from hf_synlm.devices import core_count, devices_named
from hf_synlm.io.documents import validated
from hf_synlm.io.errors import REFUSALS, error_at, some
from hf_synlm.io.notes import note, note_at
from hf_synlm.io.progress import progress
from hf_synlm.io.writing import Changes, copy_beside
from hf_synlm.models.user_versions import NO_VERSION
from hf_synlm.studies.executors import run_locally, run_on_cluster
from hf_synlm.studies.folder import Entry, Key, RunFolder
from hf_synlm.studies.outputs import write_outputs
from hf_synlm.studies.settings import given_values
from hf_synlm.studies.study import Job, Outcome, Results, Study, counted

_LIBRARIES = ("numpy", "numba", "tokenizers", "torch", "transformers")
# A folder that has one of these and no run.json is somebody else's.
_RUN_FILES = (
    "results.jsonl",
    "superseded.jsonl",
    "report.html",
    "typology.json",
    "models",
    "perplexities.csv",
    "kl.csv",
)
# A refused command that has worked for this long keeps its results, in a copy of its folder.
SECONDS_WORTH_KEEPING = 30.0


@dataclass(frozen=True)
class Estimate:
    """How long the missing jobs of one kind should take on this machine.

    Attributes:
        name: The jobs' kind.
        jobs: The number of jobs.
        models: The number of results that they give.
        seconds: Their estimated wall time, with all workers running.
    """

    name: str
    jobs: int
    models: int
    seconds: float


class Runner:
    """One command of a study, in one folder.

    Building it checks the settings against the folder, and writes nothing.

    Args:
        kind: The study's class.
        out: The run folder, which need not exist yet.
        config: A YAML file of settings, or the name of one that comes with hf_synlm.
        flags: Settings that win over those of the file.
    """

    def __init__(
        self, kind: type[Study[Any]], out: Path, config: str | Path | None, flags: Mapping[str, Any]
    ) -> None:
        self.folder = RunFolder(out)
        self._kind = kind
        self._given = validated(kind.schema, given_values(kind.schema, config, flags), "options")
        self.study = self._checked_study()
        self._new_results = 0
        self._seconds_to_last_result = 0.0

    def _checked_study(self) -> Study[Any]:
        """Build the study, and refuse it if it does not fit what the folder holds."""
        folder, kind = self.folder, self._kind
        foreign = [name for name in _RUN_FILES if (folder.path / name).exists()]
        if foreign and not folder.description:
            cause = f"holds {foreign[0]} but no run.json"
            raise error_at(folder.path, None, f"{cause}; choose another --out")
        if folder.has_results and folder.description["study"] != kind.name:
            difference = f"study was {folder.description['study']}, is now {kind.name}"
            cause = f"made with other settings ({difference})"
            raise error_at(folder.path, None, f"{cause}; choose another --out")
        config = folder.resolve(self._given)  # the folder fills in what the command left out
        study = kind(config, folder)
        folder.require_same(kind.schema, study.fixed_settings)
        if config.scheduler:
            # This tells a user who gave --jobs that it has no effect.
            study.ignores(["jobs"], "the scheduler's workers run the jobs")
        return study

    def run(self) -> tuple[Results, str]:
        """Compute what is missing, and write the tables and the report.

        A command that is refused, or that stops before its first result, leaves the folder
        exactly as it was. One that is stopped later keeps the results that it has finished.

        Returns:
            The results, and the report's main table as text.
        """
        before_lock = self.folder.description, len(self.folder.entries)
        with self.folder.locked() as changes:
            try:
                # Another command may have written to the folder before this one got the lock.
                if (self.folder.description, len(self.folder.entries)) != before_lock:
                    self.study = self._checked_study()
                failures = self._compute_missing()
                if failures:
                    self._stop_after(failures)
                return write_outputs(self._kind, self.folder)
            except REFUSALS:  # `locked` undoes the changes after these
                self._keep_long_work(changes)
                raise
            except BaseException:
                if not self._new_results:
                    changes.undo()
                raise

    def _compute_missing(self) -> list[str]:
        """Run the missing jobs and store their results. Return what ran out of memory."""
        self._describe_run()
        missing = self._missing()
        self._announce(missing)
        start = perf_counter()
        failures = []
        with progress("Models", _result_count(missing), _is_steady(missing)) as advance:
            for outcome in self._outcomes(missing):
                self._store(outcome)
                failures += outcome.failures
                self._new_results += len(outcome.results)
                self._seconds_to_last_result = perf_counter() - start
                advance(len(outcome.results))
        self.folder.tidy()  # sorts results.jsonl, which is in the order in which the jobs ended
        # Under `corrections`, `upgrade.py` warns of old results that are wrong. Those have now been
        # computed again or left out, so the warnings go.
        self.folder.describe(corrections=[])
        return failures

    def _stop_after(self, failures: list[str]) -> None:
        """Write the report of what was computed, and then fail for what was not."""
        message = f"{some(sorted(failures), 3)}. A smaller model or batch needs less memory"
        if self._new_results:
            write_outputs(self._kind, self.folder)
            message += ". All other results are stored, and the same command tries these again"
        raise ChildProcessError(message)

    def _keep_long_work(self, changes: Changes) -> None:
        """Save a refused command's results before its changes are undone, if they took long."""
        if self._seconds_to_last_result < SECONDS_WORTH_KEEPING:
            return
        finished = counted(self._new_results, "new result")
        try:
            copy = copy_beside(self.folder.path, "unfinished")
        except OSError:
            changes.keep()
            text = f"it keeps this command's {finished}, since no copy could be made beside it"
        else:
            text = (
                f"it is left as it was. {copy} is a copy with this command's {finished}; "
                "give that as --out to go on from there"
            )
        note_at(self.folder.path, None, text)

    def estimates(self) -> Iterator[Estimate]:
        """Estimate the missing work by trying one job of each kind. Nothing is written."""
        missing = self._missing()
        self._announce(missing)
        for jobs in missing:
            if self.study.config.scheduler:
                devices = devices_named("auto")[:1]  # one local worker stands in for the cluster
            else:
                devices = self._devices(jobs[0])
            workers = min(len(devices), len(jobs))
            alike = defaultdict(list)
            for job in jobs:
                alike[job.kind].append(job)
            for kind, similar in alike.items():
                first = similar[0]
                models = sum(len(job.keys) for job in similar)
                # The time grows with the number of results, or of jobs if these give no results.
                repeats = models / len(first.keys) if first.keys else len(similar)
                seconds = self._seconds(first, devices[0]) * repeats
                yield Estimate(kind, len(similar), models, seconds / workers)

    def _announce(self, missing: list[list[Job]]) -> None:
        sentences = [self.study.plan()]
        if self.folder.has_results:
            lacking = counted(_result_count(missing), "result")
            sentences.append(f"The folder lacks {lacking}. Those that it has are kept.")
        text = " ".join(filter(None, sentences))
        if text:
            print(text, file=sys.stderr)

    def _seconds(self, job: Job, device: str) -> float:
        """Return the study's own estimate of a job's time, or else run the job and time it."""
        seconds = self.study.trial_seconds(job, device)
        if seconds:
            return seconds
        # The first run samples the corpus and compiles the kernels, which later jobs need not do.
        self.study.work(job, device)
        start = perf_counter()
        self.study.work(job, device)
        return perf_counter() - start

    def _describe_run(self) -> None:
        """Record this command in run.json, and say which stored results it renews."""
        study, folder = self.study, self.folder
        folder.files.tidy()  # writes the list of stored files, which an older format lacks
        if not folder.has_results:  # no result depends on an earlier command's settings
            folder.description = {}
        old = folder.description
        command = f"synlm {study.name} {study.config.flags()}".strip()
        commands = old.get("commands", [])
        if commands[-1:] != [command]:
            commands = [*commands, command]
        versions = {model: study.version(model) for model in study.model_settings}
        self._note_renewals(versions)
        libraries = {"hf_synlm": hf_synlm.__version__}
        libraries |= {name: _installed_version(name) for name in _LIBRARIES}
        # results.jsonl is rewritten first, since only the old run.json says how to read it.
        if old:
            folder.tidy()
        folder.describe(
            study=study.name,
            commands=commands,
            settings=study.fixed_settings,
            model_settings=old.get("model_settings", {}) | study.model_settings,
            code_versions=old.get("code_versions", {}) | versions,
            versions=libraries,
            config=study.config.stored(),
            notes=old.get("notes", {}) | study.notes,
            **study.description,
        )
        if not old:  # a new folder needs its run.json first, or it would look like somebody else's
            folder.tidy()
        folder.files.add(study.files)

    def _note_renewals(self, versions: dict[str, str]) -> None:
        """Tell the user which stored results are computed again, given each model's version."""
        folder = self.folder
        changed = set()
        for (model, *_), entry in folder.entries.items():
            if model in versions and entry.version != versions[model]:
                changed.add(model)
        for model in sorted(changed):
            cause = f"the code of {model} has changed"
            if versions[model].startswith(NO_VERSION):
                cause = f"{model} was registered without a version"
            note_at(folder.path, None, f"{cause}, so its results are computed again")
        if any(entry.corpus != self.study.corpus_version for entry in folder.entries.values()):
            text = "its corpora have been corrected, so their results are computed again"
            note_at(folder.path, None, text)

    def _is_current(self, key: Key) -> bool:
        """Return whether a result is stored, from this version of its model and its corpus."""
        model = key[0]  # a result's key starts with its model's name
        entry = self.folder.entries.get(key)
        if entry is None or model not in self.study.model_settings:
            return False
        return entry.has_versions(self.study.version(model), self.study.corpus_version)

    def _missing(self) -> list[list[Job]]:
        """Return the jobs that are left to do, in lists that run on the same processes."""
        alike = defaultdict(list)
        for job in self.study.jobs(self.folder, self._is_current):
            alike[job.placement, job.device].append(job)
        # Pretrained models, which each take the "whole" machine, go first: a wrong name or a
        # missing licence shows only when they load. Counts run on "cores", and then networks train.
        first_to_last = ("whole", "cores", "accelerators")
        return sorted(alike.values(), key=lambda jobs: first_to_last.index(jobs[0].placement))

    def _devices(self, job: Job) -> list[str]:
        """Return the device of each worker process that runs jobs like this one."""
        devices = devices_named(job.device)
        most = self.study.config.jobs  # None if the user has set no limit
        if devices != ["cpu"]:
            return devices[:most]
        if job.placement == "whole":
            return devices
        return devices * (most or core_count())

    def _outcomes(self, missing: list[list[Job]]) -> Iterator[Outcome]:
        scheduler = self.study.config.scheduler
        if scheduler and missing:
            all_jobs = [job for jobs in missing for job in jobs]
            yield from run_on_cluster(self.study, all_jobs, scheduler)
        else:
            for jobs in missing:
                yield from run_locally(self.study, jobs, self._devices(jobs[0]))

    def _store(self, outcome: Outcome) -> None:
        """Store a job's notes, files and results. The results go last, as they mark it done."""
        # run.json lists the notes by their origin, and those of all jobs are under "jobs".
        for text in outcome.notes:
            notes = self.folder.description["notes"]
            of_jobs = notes.get("jobs", [])
            if text not in of_jobs:
                note(text)
                self.folder.describe(notes=notes | {"jobs": sorted([*of_jobs, text])})
        self.folder.files.add(outcome.files)
        entries = {
            key: Entry(result, self.study.version(key[0]), self.study.corpus_version)
            for key, result in outcome.results.items()
        }
        self.folder.add(entries)


@cache
def _installed_version(library: str) -> str:
    return metadata.version(library)


def _is_steady(missing: list[list[Job]]) -> bool:
    """Return whether the first results tell how long the others will take.

    A neural model can take far longer than an n-gram, or than another neural model.
    """
    jobs = [job for jobs in missing for job in jobs]
    is_one_kind = len({job.kind for job in jobs}) == 1
    return is_one_kind or all(job.placement == "cores" for job in jobs)


def _result_count(missing: list[list[Job]]) -> int:
    return sum(len(job.keys) for jobs in missing for job in jobs)
