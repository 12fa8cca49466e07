"""Running any study into a folder: only what is missing, and each result stored as it ends."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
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
from hf_synlm.studies.executors import run_locally, run_on_cluster
from hf_synlm.studies.folder import NO_VERSION, Entry, Key, RunFolder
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
    """Missing jobs that are alike, and how long they should take here."""

    name: str
    jobs: int
    models: int
    seconds: float


class Runner:
    """One command of a study, in one folder. Building it checks the settings against the folder, and writes nothing."""

    def __init__(
        self, kind: type[Study[Any]], out: Path, config: str | Path | None, flags: Mapping[str, Any]
    ) -> None:
        self.folder, self._kind = RunFolder(out), kind
        self._given = validated(kind.schema, given_values(kind.schema, config, flags), "options")
        self.study = self._checked_study()
        self._new_results = 0
        self._seconds_to_last_result = 0.0

    def _checked_study(self) -> Study[Any]:
        folder, kind = self.folder, self._kind
        if not folder.description and (
            foreign := [name for name in _RUN_FILES if (folder.path / name).exists()]
        ):
            raise error_at(
                folder.path, None, f"holds {foreign[0]} but no run.json; choose another --out"
            )
        if folder.has_results and folder.description["study"] != kind.name:
            cause = f"made with other settings (study was {folder.description['study']}, is now {kind.name})"
            raise error_at(folder.path, None, f"{cause}; choose another --out")
        config = folder.resolve(self._given)
        study = kind(config, folder)
        folder.require_same(kind.schema, study.fixed_settings)
        if config.scheduler:
            study.ignores(["jobs"], "the scheduler's workers run the jobs")
        return study

    def run(self) -> tuple[Results, str]:
        """Compute what is missing, and write the tables and the report.

        A command that is refused, or that stops before its first result, leaves the folder
        exactly as it was. One that is stopped later keeps the results that it has finished.

        Returns:
            The results, and the report's main table as text.
        """
        seen = self.folder.description, len(self.folder.entries)
        with self.folder.locked() as changes:
            try:
                if (self.folder.description, len(self.folder.entries)) != seen:
                    self.study = self._checked_study()
                failures = self._compute_missing()
                if failures:
                    self._stop_after(failures)
                return write_outputs(self._kind, self.folder)
            except REFUSALS:
                self._keep_long_work(changes)
                raise
            except BaseException:
                if not self._new_results:
                    changes.undo()
                raise

    def _compute_missing(self) -> list[str]:
        """Run the missing jobs and store their results. Return what could not be computed."""
        self._describe_run()
        missing = self._missing()
        self._announce(missing)
        start = perf_counter()
        failures = []
        with progress("Models", _count(missing)) as advance:
            for outcome in self._outcomes(missing):
                self._store(outcome)
                failures += outcome.failures
                self._new_results += len(outcome.results)
                self._seconds_to_last_result = perf_counter() - start
                advance(len(outcome.results))
        self.folder.tidy()
        # The results that needed a correction are now renewed, or left out with a note.
        self.folder.describe(corrections=[])
        return failures

    def _stop_after(self, failures: list[str]) -> None:
        """Write the report of what was computed, and then fail for what was not."""
        message = f"{some(sorted(failures), 3)}. A smaller model or batch needs less"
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
        """The missing work. One job of each kind is tried, and nothing is written."""
        self._announce(missing := self._missing())
        for jobs in missing:
            devices = (
                devices_named("auto")[:1] if self.study.config.scheduler else self._devices(jobs[0])
            )
            alike = defaultdict(list)
            for job in jobs:
                alike[job.kind].append(job)
            for kind, similar in alike.items():
                first, models = similar[0], sum(len(job.keys) for job in similar)
                seconds = self._seconds(first, devices[0]) * (
                    models / len(first.keys) if first.keys else len(similar)
                )
                yield Estimate(kind, len(similar), models, seconds / min(len(devices), len(jobs)))

    def _announce(self, missing: list[list[Job]]) -> None:
        sentences = [self.study.plan()]
        if self.folder.has_results:
            sentences.append(f"The folder lacks {counted(_count(missing), 'result')}.")
        if text := " ".join(filter(None, sentences)):
            print(text, file=sys.stderr)

    def _seconds(self, job: Job, device: str) -> float:
        if seconds := self.study.trial_seconds(job, device):
            return seconds
        self.study.work(
            job, device
        )  # samples the corpus and compiles the kernels, which later jobs need not do
        start = perf_counter()
        self.study.work(job, device)
        return perf_counter() - start

    def _describe_run(self) -> None:
        """Record this command in run.json, and say which stored results it renews."""
        study, folder = self.study, self.folder
        folder.files.tidy()  # an older format has no list of them yet
        if not folder.has_results:
            folder.description = {}
        old, command = folder.description, f"synlm {study.name} {study.config.flags()}".strip()
        commands = old.get("commands", [])
        versions = {model: study.version(model) for model in study.model_settings}
        older = {
            key[0]
            for key, entry in folder.entries.items()
            if entry.version != versions.get(key[0], entry.version)
        }
        for model in sorted(older):
            cause = f"the code of {model} has changed"
            if versions[model].startswith(NO_VERSION):
                cause = f"{model} was registered without a version"
            note_at(folder.path, None, f"{cause}, so its results are computed again")
        if any(entry.corpus != study.corpus_version for entry in folder.entries.values()):
            note_at(
                folder.path,
                None,
                "its corpora have been corrected, so their results are computed again",
            )
        libraries = {"hf_synlm": hf_synlm.__version__} | {
            name: metadata.version(name) for name in _LIBRARIES
        }
        # results.jsonl is rewritten first, since reading it depends on the run.json that is about to be replaced.
        if old:
            folder.tidy()
        folder.describe(
            study=study.name,
            commands=commands if commands[-1:] == [command] else [*commands, command],
            settings=study.fixed_settings,
            model_settings=old.get("model_settings", {}) | study.model_settings,
            code_versions=old.get("code_versions", {}) | versions,
            versions=libraries,
            config=study.config.stored(),
            notes=old.get("notes", {}) | study.notes,
            **study.description,
        )
        if not old:
            folder.tidy()
        folder.files.add(study.files)

    def _is_current(self, key: Key) -> bool:
        entry = self.folder.entries.get(key)
        if entry is None or key[0] not in self.study.model_settings:
            return False
        return (entry.version, entry.corpus) == (
            self.study.version(key[0]),
            self.study.corpus_version,
        )

    def _missing(self) -> list[list[Job]]:
        """The jobs that are left to do, in lists that run on the same processes."""
        jobs = defaultdict(list)
        for job in self.study.jobs(self.folder, self._is_current):
            jobs[job.placement, job.device].append(job)
        # Pretrained models go first, since a wrong name or a missing licence shows only when they load.
        first_to_last = ("whole", "cores", "accelerators")
        return [
            jobs[place] for place in sorted(jobs, key=lambda place: first_to_last.index(place[0]))
        ]

    def _devices(self, job: Job) -> list[str]:
        devices, most = devices_named(job.device), self.study.config.jobs
        if devices != ["cpu"]:
            return devices[:most]
        return devices if job.placement == "whole" else devices * (most or core_count())

    def _outcomes(self, missing: list[list[Job]]) -> Iterator[Outcome]:
        if self.study.config.scheduler and missing:
            yield from run_on_cluster(
                self.study, [job for jobs in missing for job in jobs], self.study.config.scheduler
            )
        else:
            for jobs in missing:
                yield from run_locally(self.study, jobs, self._devices(jobs[0]))

    def _store(self, outcome: Outcome) -> None:
        notes = self.folder.description["notes"]
        for text in outcome.notes:
            if text not in notes.get("jobs", []):
                note(text)
                self.folder.describe(
                    notes=(notes := notes | {"jobs": sorted([*notes.get("jobs", []), text])})
                )
        self.folder.files.add(outcome.files)
        study, results = self.study, outcome.results.items()
        self.folder.add(
            {
                key: Entry(result, study.version(key[0]), study.corpus_version)
                for key, result in results
            }
        )


def _count(missing: list[list[Job]]) -> int:
    return sum(len(job.keys) for jobs in missing for job in jobs)
