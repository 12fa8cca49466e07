"""A run folder: its settings in run.json, and one line of results.jsonl for each finished piece of work.

A folder can grow. What a later command leaves out comes from the folder, and what it contradicts is refused.
"""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from hf_synlm.grammar.loading import BUILTIN_NAMES, split_order
from hf_synlm.io.documents import parse_json
from hf_synlm.io.errors import error_at, some
from hf_synlm.io.files import read_text
from hf_synlm.io.notes import note_at
from hf_synlm.io.overwriting import require_no_output_in, require_not_output
from hf_synlm.io.writing import Changes, append_durably, locked, replace_file
from hf_synlm.studies.settings import Fields, StudySettings
from hf_synlm.studies.stored_files import StoredFiles
from hf_synlm.studies.upgrade import unlisted_files, upgrade

RUN_FORMAT = 4
# The version of a user's model has this mark, and then a digest of its plugin and its config.
USER_MARK = "+"
# This starts the version of a user's model that has none. A random number follows it.
NO_VERSION = f"none{USER_MARK}"
# A model's name, and then what its study needs to tell its results apart.
Key = tuple[Any, ...]
_REQUIRED = ("study", "commands", "settings", "model_settings", "config")
# By a setting's scope and name: its default, and the value that a model took from the folder instead.
_PassedOn = dict[tuple[str, str], tuple[Any, Any]]
# A new model is scored as the folder's other models are.
_OF_SCORING = ("beam", "guide", "prompts")
SettingsT = TypeVar("SettingsT", bound=StudySettings)


class Entry(NamedTuple):
    """One stored result, with the `version` of its model's code, and that of the code that made its `corpus`."""

    result: Any
    version: str
    corpus: int = 1


@dataclass(frozen=True)
class ModelRequest:
    """A model that a command names, with the settings that decide its results.

    `given` are those that the user set. `trained_with` names the models that come from the same training, and so share
    its settings. `renewed` are settings that the folder's results no longer bind. `scopes` says under which key the
    user gives a setting, where its meaning differs between models, as that of a batch size does.
    """

    defaults: Fields
    given: Fields
    trained_with: tuple[str, ...] = ()
    renewed: tuple[str, ...] = ()
    scopes: dict[str, str] = field(default_factory=dict)


class RunFolder:
    """A study's folder. Reading it changes nothing, and `locked` makes this process its only writer.

    `description` is the content of run.json, and `entries` that of results.jsonl, both in today's format.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._results_file = path / "results.jsonl"
        self._results: dict[Key, Any] | None = None
        self._load()

    @classmethod
    def existing(cls, path: Path) -> "RunFolder":
        folder = cls(path)
        if not folder.has_results:
            raise error_at(
                path,
                None,
                "this is not a run folder with results: it needs run.json and results.jsonl",
            )
        return folder

    @property
    def has_results(self) -> bool:
        return bool(self.entries)

    @property
    def corpus_version(self) -> int:
        """The latest version of the corpora that has results. All `results` are of it."""
        return max((entry.corpus for entry in self.entries.values()), default=1)

    @property
    def results(self) -> dict[Key, Any]:
        """The results that count: for each model, those of the latest version of its code that has any."""
        if self._results is None:
            versions, corpus = self.versions(), self.corpus_version
            self._results = {
                key: entry.result
                for key, entry in self.entries.items()
                if (entry.version, entry.corpus) == (versions[key[0]], corpus)
            }
        return self._results

    def versions(self) -> dict[str, str]:
        """The version of each model's `results`."""
        counts = Counter((key[0], entry.version) for key, entry in self.entries.items())
        latest = self.description.get("code_versions", {})
        by_preference = sorted(
            counts, key=lambda pair: (pair[1] == latest.get(pair[0]), counts[pair])
        )
        return dict(
            by_preference
        )  # a model's last pair wins: its latest version, or else its commonest

    def is_user_model(self, model: str) -> bool:
        """Return whether the results of `model` come from a user's own code."""
        return USER_MARK in self.versions()[model]

    def stored_settings(self) -> dict[str, Fields]:
        """The settings of each model that has results."""
        finished = self.versions()
        stored = self.description.get("model_settings", {})
        return {model: settings for model, settings in stored.items() if model in finished}

    def settings_of(self, *models: str) -> Fields | None:
        """The joined settings of those of these models that have results, or None if none has."""
        names = {model.lower() for model in models}
        found = [
            settings for model, settings in self.stored_settings().items() if model.lower() in names
        ]
        return (
            {name: value for settings in found for name, value in settings.items()}
            if found
            else None
        )

    def resolve(self, settings: SettingsT) -> SettingsT:
        """A command's settings, with the folder's values for the fixed and remembered ones that it left out."""
        if not self.has_results:
            return settings
        stored, given = self.description["config"], settings.model_fields_set
        names = [*settings.FIXED, *settings.remembered(stored, self.stored_settings())]
        if not any(getattr(settings, name) for name in given.intersection(settings.SOURCES)):
            # A file that is gone may have held the default. If not, the digests will differ.
            names = [
                name for name in settings.SOURCES if stored.get(name) and _exists(stored[name])
            ] + names
        defaults = type(settings)().stored()
        taken = {
            name: stored[name]
            for name in names
            if name in stored.keys() - given and stored[name] != defaults[name]
        }
        self.note_taken(taken)
        return settings.inheriting(taken)

    def resolve_models(self, requests: Mapping[str, ModelRequest]) -> dict[str, Fields]:
        """Each model's settings: the given ones, over those of its results here, over its defaults.

        A model that is new here takes after the models that the command names with it, and is scored as the folder's.
        """
        finished = self.stored_settings()
        scoring = {
            name: settings[name]
            for settings in finished.values()
            for name in _OF_SCORING
            if name in settings
        }
        stored = {
            model: self.settings_of(model, *request.trained_with)
            for model, request in requests.items()
        }
        passed_on: _PassedOn = {}
        resolved = {}
        for model in sorted(requests, key=lambda model: stored[model] is None):  # new models last
            request = requests[model]
            given = request.given
            if model not in finished:
                given = merged(
                    {name: value for name, value in scoring.items() if name in request.defaults},
                    given,
                )
            if (old := stored[model]) is None:
                resolved[model] = merged(
                    request.defaults, merged(_inherited(request, passed_on), given)
                )
            else:
                resolved[model] = self._resolve_stored(
                    model, request, given, old, is_scored=model in finished
                )

            asked = merged(request.defaults, request.given)
            taken = {name: value for name, value in resolved[model].items() if value != asked[name]}
            self.note_taken(taken, model)
            for name, value in taken.items():
                passed_on[request.scopes.get(name, ""), name] = request.defaults[name], value
        return {model: resolved[model] for model in requests}

    def _resolve_stored(
        self, model: str, request: ModelRequest, given: Fields, stored: Fields, *, is_scored: bool
    ) -> Fields:
        """The settings of a model whose training is here. Given ones that differ from the stored are refused."""
        stored = {name: value for name, value in stored.items() if name not in request.renewed}
        if not is_scored:  # it shares another's training, and is still free in how it is scored
            stored = given | stored
        before = merged(
            request.defaults,
            {name: value for name, value in stored.items() if name in request.defaults},
        )
        after = merged(before, given)
        self._refuse_differences(before, after, prefix=f"{model}: ")
        return after

    def require_same(self, schema: type[StudySettings], settings: Fields) -> None:
        """Refuse a study whose `settings` are not those of the results here. A missing one counts as its default."""
        if self.has_results:
            defaults = {name: schema.model_fields[name].default for name in schema.FIXED}
            config = self.description["config"]
            source = "".join(
                f", on {name} {config[name]}" for name in schema.SOURCES if config.get(name)
            )
            self._refuse_differences(
                defaults | self.description["settings"], settings, source=source
            )

    def note_taken(self, taken: Fields, model: str = "") -> None:
        """Tell the user which settings came from the folder."""
        if taken:
            values = some(
                (
                    f"{name} {json.dumps(value, ensure_ascii=False)}"
                    for name, value in taken.items()
                ),
                10,
            )
            whose = f"{model}'s " if model else ""
            note_at(
                self.path, None, f"took what the command left out from this folder: {whose}{values}"
            )

    def _refuse_differences(
        self, old: Fields, new: Fields, prefix: str = "", source: str = ""
    ) -> None:
        if found := list(_differences(prefix, old, json.loads(json.dumps(new)))):
            cause = f"made with other settings ({'; '.join(found[:5])}){source}"
            raise error_at(self.path, None, f"{cause}; choose another --out")

    def _load(self) -> None:
        self.description: dict[str, Any] = {}
        self.entries: dict[Key, Entry] = {}
        self._results = None
        self._files: StoredFiles | None = None
        description = self.path / "run.json"
        if not description.is_file():
            return
        self.description = parse_json(description, None, read_text(description), "format_version")
        if self.description["format_version"] not in range(RUN_FORMAT + 1):
            raise error_at(
                description,
                None,
                f"format {self.description['format_version']} needs a newer hf_synlm",
            )
        if missing := [name for name in _REQUIRED if name not in self.description]:
            raise error_at(description, None, f"damaged: it has no {missing[0]}")
        lines = []
        for number, text in self._lines():
            lines.append(line := parse_json(self._results_file, number, text, "key"))
            model = line["key"][0] if isinstance(line["key"], list) and line["key"] else None
            if "result" not in line or model not in self.description["model_settings"]:
                raise error_at(
                    self._results_file, number, "this is no result of a model that run.json lists"
                )
        try:
            upgrade(self.path, self.description, lines)
            self.entries = {
                tuple(line["key"]): Entry(*map(line.__getitem__, Entry._fields)) for line in lines
            }
        except KeyError as error:
            raise error_at(
                self.path, None, f"damaged: run.json or results.jsonl has no {error}"
            ) from error

    def _lines(self) -> Iterator[tuple[int, str]]:
        """The whole lines of results.jsonl. A kill or a power cut can leave the last one short, or NUL bytes."""
        require_not_output(self._results_file)
        for stored in ("words", "models"):
            require_no_output_in(self.path / stored)
        text = (
            self._results_file.read_text("utf-8-sig", "replace")
            if self._results_file.exists()
            else ""
        )
        *lines, last = text.split("\n")
        for number, line in enumerate([*lines, last] if _is_json(last) else lines, 1):
            if "\0" not in line and line.strip():
                yield number, line

    @contextmanager
    def locked(self) -> Iterator[Changes]:
        """Be the folder's only writer, and read it again. Bad input undoes all changes.

        Yields:
            The record of the changes.
        """
        with locked(self.path) as changes:
            self._load()
            yield changes

    @property
    def files(self) -> StoredFiles:
        """The files that are stored beside the results. Change them only under the lock."""
        if self._files is None:
            self._files = StoredFiles(self.path, unlisted_files(self.path, self.description))
        return self._files

    def describe(self, **fields: Any) -> None:
        """Change run.json, under the lock."""
        text = json.dumps(
            self.description | {"format_version": RUN_FORMAT} | fields, indent=1, ensure_ascii=False
        )
        replace_file(self.path / "run.json", text + "\n")
        self.description, self._results = json.loads(text), None

    def add(self, entries: Mapping[Key, Entry]) -> None:
        """Store results. Those of older code that they replace move to superseded.jsonl."""
        known = entries.keys() & self.entries.keys()
        if older := {
            key: self.entries[key] for key in known if self.entries[key][1:] != entries[key][1:]
        }:
            append_durably(self.path / "superseded.jsonl", _as_lines(older))
        append_durably(self._results_file, _as_lines(entries))
        self.entries.update(entries)
        self._results = None

    def tidy(self) -> None:
        """Rewrite the results in order, so that the file does not depend on which job ended first."""
        replace_file(self._results_file, _as_lines(self.entries))
        self.files.tidy()


def merged(below: Mapping[str, Any], above: Mapping[str, Any]) -> Fields:
    """Nested settings, one over the other. A model's config, known by its `model_type`, replaces the one below."""
    if "model_type" in above:
        return dict(above)
    nested = {
        name
        for name, value in above.items()
        if isinstance(value, dict) and isinstance(below.get(name), dict)
    }
    return {**below, **above} | {name: merged(below[name], above[name]) for name in nested}


def _differences(prefix: str, old: Fields, new: Fields) -> Iterator[str]:
    for name in {**old, **new}:
        before, after = old.get(name), new.get(name)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from _differences(f"{prefix}{name}.", before, after)
        elif before != after:
            yield f"{prefix}{name} was {before}, is now {after}"


def _exists(source: str | list[str]) -> bool:
    names = [split_order(source)[0]] if isinstance(source, str) else source
    return all(name in BUILTIN_NAMES or Path(name).exists() for name in names)


def _is_json(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except ValueError:
        return False


def _as_lines(entries: Mapping[Key, Entry]) -> str:
    return "".join(
        sorted(json.dumps({"key": key, **entry._asdict()}) + "\n" for key, entry in entries.items())
    )


def _inherited(request: ModelRequest, passed_on: _PassedOn) -> Fields:
    """The folder's values that a new model takes: those of settings with the same scope and default as its own."""
    return {
        name: value
        for (scope, name), (default, value) in passed_on.items()
        if scope == request.scopes.get(name, "") and request.defaults.get(name, ()) == default
    }
