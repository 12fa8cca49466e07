"""A run folder, which keeps its settings in run.json and each finished result in results.jsonl.

A folder can grow. A later command takes the settings that it leaves out from the folder, and is
refused if it contradicts them.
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
from hf_synlm.models.user_versions import USER_MARK
from hf_synlm.studies.settings import Fields, StudySettings
from hf_synlm.studies.stored_files import StoredFiles
from hf_synlm.studies.upgrade import unlisted_files, upgrade

RUN_FORMAT = 4
# A result's key is its model's name, followed by whatever its study needs to tell results apart.
Key = tuple[Any, ...]
# The fields that every run.json has. `config` holds all settings of the last command, and
# `settings` holds only those that decide all results.
_REQUIRED = ("study", "commands", "settings", "model_settings", "config")
# The settings that a command's models took from the folder, for its new models to copy:
# {(scope, name): (default, the folder's value)}. `ModelRequest.scopes` explains the scope.
_PassedOn = dict[tuple[str, str], tuple[Any, Any]]
# A new model takes these settings from the folder's other models, so that all are scored alike.
# They set the beam search, its guide, and the number of a pretrained model's few-shot prompts.
_OF_SCORING = ("beam", "guide", "prompts")
SettingsT = TypeVar("SettingsT", bound=StudySettings)


class Entry(NamedTuple):
    """One stored result, which is one line of results.jsonl.

    Attributes:
        result: What the study's job gave. It can be anything that JSON can hold.
        version: The version of the model's code that computed it.
        corpus: The version of the code that made its corpus.
    """

    result: Any
    version: str
    corpus: int = 1

    def has_versions(self, version: str, corpus: int) -> bool:
        """Return whether this `version` of the model computed the result, on this `corpus`."""
        return self.version == version and self.corpus == corpus


@dataclass(frozen=True)
class ModelRequest:
    """A model that a command names, with the settings that decide its results.

    Attributes:
        defaults: Every setting of the model, with its default value.
        given: The settings that the user gave.
        trained_with: The models that come from the same training, and so share its settings.
        renewed: The settings that may differ from the stored ones, because the user has edited
            their own model since.
        scopes: For a setting whose meaning differs between models, the group of settings that it
            belongs to. A batch size counts tokens in `recipe`, but sentences in `rnng_recipe`.
            All other settings have the scope "".
    """

    defaults: Fields
    given: Fields
    trained_with: tuple[str, ...] = ()
    renewed: tuple[str, ...] = ()
    scopes: dict[str, str] = field(default_factory=dict)


class RunFolder:
    """The folder of one study. Reading it changes nothing; to write, enter `locked` first.

    Attributes:
        path: Where the folder is. It need not exist yet.
        description: The content of run.json in today's format, or nothing for a new folder.
        entries: The content of results.jsonl in today's format, by each result's key.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._results_file = path / "results.jsonl"
        self._results: dict[Key, Any] | None = None
        self._load()

    @classmethod
    def existing(cls, path: Path) -> "RunFolder":
        """Open the folder at `path`, and refuse it if it has no results."""
        folder = cls(path)
        if not folder.has_results:
            cause = "this is not a run folder with results: it needs run.json and results.jsonl"
            raise error_at(path, None, cause)
        return folder

    @property
    def has_results(self) -> bool:
        """Whether any result is stored."""
        return bool(self.entries)

    @property
    def corpus_version(self) -> int:
        """The latest version of the corpora that has results. All `results` have this version."""
        return max((entry.corpus for entry in self.entries.values()), default=1)

    @property
    def results(self) -> dict[Key, Any]:
        """The results that go into tables. Of each model they are those of one version only."""
        if self._results is None:
            versions, corpus = self.versions(), self.corpus_version
            self._results = {
                key: entry.result
                for key, entry in self.entries.items()
                if entry.has_versions(versions[key[0]], corpus)
            }
        return self._results

    def versions(self) -> dict[str, str]:
        """Return, for each model, the version of its code whose results go into `results`.

        This is the version that was run last, if it has any results, and else the commonest.
        """
        counts = Counter((key[0], entry.version) for key, entry in self.entries.items())
        latest = self.description.get("code_versions", {})  # each model's at its last run

        def preference(pair: tuple[str, str]) -> tuple[bool, int]:
            model, version = pair
            return version == latest.get(model), counts[pair]

        # The dictionary keeps each model's last pair, which is the preferred one.
        return dict(sorted(counts, key=preference))

    def is_user_model(self, model: str) -> bool:
        """Return whether the results of `model` come from a user's own code."""
        return USER_MARK in self.versions()[model]

    def stored_settings(self) -> dict[str, Fields]:
        """Return the settings of each model that has results."""
        with_results = self.versions().keys()
        stored = self.description.get("model_settings", {})
        return {model: settings for model, settings in stored.items() if model in with_results}

    def settings_of(self, *models: str) -> Fields | None:
        """Return the stored settings of these models, joined, or None if none has results."""
        names = {model.lower() for model in models}
        stored = self.stored_settings()
        found = [stored[model] for model in stored if model.lower() in names]
        if not found:
            return None
        return {name: value for settings in found for name, value in settings.items()}

    def resolve(self, settings: SettingsT) -> SettingsT:
        """Complete a command's settings with the folder's, and tell the user what was taken.

        Returns:
            The settings, with the folder's values for three kinds that the command left out: those
            that name the text or trees (`SOURCES`), those that decide all results (`FIXED`), and
            those that last until a command changes them (`remembered`).
        """
        if not self.has_results:
            return settings
        stored, given = self.description["config"], settings.model_fields_set
        names = [*settings.FIXED, *settings.remembered(stored, self.stored_settings())]
        names_a_source = any(getattr(settings, name) for name in settings.SOURCES if name in given)
        if not names_a_source:
            # A source whose file is gone is not taken, so the default is used. If that is other
            # data, `require_same` refuses it by its digest.
            sources = [name for name in settings.SOURCES if stored.get(name)]
            names = [name for name in sources if _exists(stored[name])] + names
        defaults = type(settings)().stored()
        left_out = [name for name in names if name in stored and name not in given]
        taken = {name: stored[name] for name in left_out if stored[name] != defaults[name]}
        self.note_taken(taken)
        return settings.inheriting(taken)

    def resolve_models(self, requests: Mapping[str, ModelRequest]) -> dict[str, Fields]:
        """Decide the settings of each model that a command names.

        A given setting wins over a stored one, and a stored one over the default. A model that is
        new to the folder copies what the other models of the command took from it, and is scored
        in the same way as the folder's models.

        Args:
            requests: What the command asks for, by the model's name.

        Returns:
            Each model's complete settings.

        Raises:
            InputError: If a given setting differs from that of the model's stored results.
        """
        passed_on: _PassedOn = {}  # what earlier models took from the folder, for new ones to copy
        stored = {
            model: self.settings_of(model, *request.trained_with)
            for model, request in requests.items()
        }
        finished = self.stored_settings()
        resolved = {}
        for model in sorted(requests, key=lambda model: stored[model] is None):  # new models last
            request = requests[model]
            settings = self._resolve_model(model, request, stored[model], finished, passed_on)
            resolved[model] = settings
            asked = merged(request.defaults, request.given)
            from_folder = {name: value for name, value in settings.items() if value != asked[name]}
            self.note_taken(from_folder, model)
            for name, value in from_folder.items():
                passed_on[request.scopes.get(name, ""), name] = request.defaults[name], value
        return {model: resolved[model] for model in requests}

    def _resolve_model(
        self,
        model: str,
        request: ModelRequest,
        stored: Fields | None,
        finished: Mapping[str, Fields],
        passed_on: "_PassedOn",
    ) -> Fields:
        """Return one model's settings. `stored` is None if it has not been trained here.

        `finished` has the settings of all the models that have results.
        """
        is_finished = model in finished
        given = request.given
        if not is_finished:  # it is scored as the finished models were, unless the user says not
            scoring: Fields = {}
            for settings in finished.values():
                scoring |= {name: settings[name] for name in _OF_SCORING if name in settings}
            given = merged(_known_to(request, scoring), given)
        if stored is None:
            return merged(request.defaults, merged(_inherited(request, passed_on), given))
        return self._resolve_stored(model, request, given, stored, is_finished)

    def _resolve_stored(
        self, model: str, request: ModelRequest, given: Fields, stored: Fields, is_finished: bool
    ) -> Fields:
        """Return the settings of a model that was trained here, and refuse any that differ.

        Unless it `is_finished`, the `stored` settings are those of another model from the same
        training. Any setting that they lack, such as the beam's, is then still free.
        """
        stored = {name: value for name, value in stored.items() if name not in request.renewed}
        if not is_finished:
            stored = given | stored
        before = merged(request.defaults, _known_to(request, stored))
        after = merged(before, given)
        self._refuse_differences(before, after, prefix=f"{model}: ")
        return after

    def require_same(self, schema: type[StudySettings], settings: Fields) -> None:
        """Refuse a study whose fixed settings differ from those of the stored results.

        Args:
            schema: The study's settings class. A setting that is not stored counts as its default.
            settings: The study's `fixed_settings`.
        """
        if not self.has_results:
            return
        defaults = {name: schema.model_fields[name].default for name in schema.FIXED}
        stored = defaults | self.description["settings"]
        self._refuse_differences(stored, settings, source=self._source_phrase(schema))

    def _source_phrase(self, schema: type[StudySettings]) -> str:
        """Return the words by which a refusal names the folder's grammar or files, if any."""
        config = self.description["config"]
        names = [name for name in schema.SOURCES if config.get(name)]
        # The default grammar is stored even in a run on a treebank or a text.
        chosen = [name for name in names if config[name] != schema.model_fields[name].default]
        phrases = []
        for name in chosen or names:
            files = config[name] if isinstance(config[name], list) else [config[name]]
            phrases.append(f", on {name} {some(files)}")
        return "".join(phrases)

    def note_taken(self, taken: Fields, model: str = "") -> None:
        """Tell the user which settings were `taken` from the folder, perhaps for one `model`."""
        if not taken:
            return
        values = [f"{name} {json.dumps(taken[name], ensure_ascii=False)}" for name in taken]
        whose = f"{model}'s " if model else ""
        cause = "the command left out some settings, so this folder's own are used"
        note_at(self.path, None, f"{cause}: {whose}{some(values, 10)}")

    def _refuse_differences(
        self, old: Fields, new: Fields, prefix: str = "", source: str = ""
    ) -> None:
        """Refuse `new` settings that differ from the `old` ones.

        In the message, `prefix` stands before each setting's name, and `source` after them all.
        """
        as_stored = json.loads(json.dumps(new))  # a tuple, for one, is stored as a list
        found = list(_differences(prefix, old, as_stored))
        if found:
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
        content = read_text(description)
        self.description = parse_json(description, None, content, required="format_version")
        version = self.description["format_version"]
        if not isinstance(version, int):
            raise error_at(description, None, "damaged: its format_version is no whole number")
        if version not in range(RUN_FORMAT + 1):
            raise error_at(description, None, f"format {version} needs a newer hf_synlm")
        missing = [name for name in _REQUIRED if name not in self.description]
        if missing:
            raise error_at(description, None, f"damaged: it has no {missing[0]}")
        lines = [self._parsed(number, text) for number, text in self._lines()]
        try:
            upgrade(self.path, self.description, lines)  # converts older formats in place
            for line in lines:
                entry = Entry(line["result"], line["version"], line["corpus"])
                self.entries[tuple(line["key"])] = entry
        except KeyError as error:
            cause = f"damaged: run.json or results.jsonl has no {error}"
            raise error_at(self.path, None, cause) from error

    def _parsed(self, number: int, text: str) -> dict[str, Any]:
        """Parse and check one line of results.jsonl."""
        line = parse_json(self._results_file, number, text, required="key")
        key = line["key"]
        model = key[0] if isinstance(key, list) and key else None
        if "result" not in line or model not in self.description["model_settings"]:
            cause = "this line is not a result of any model that run.json lists"
            raise error_at(self._results_file, number, cause)
        return line

    def _lines(self) -> Iterator[tuple[int, str]]:
        """Yield the whole lines of results.jsonl, with their numbers.

        A kill or a power cut can cut the last line short, or leave NUL bytes in a line.
        """
        # A command that reads this run must not write over its results or its stored files.
        require_not_output(self._results_file)
        for stored in ("words", "models"):
            require_no_output_in(self.path / stored)
        if not self._results_file.exists():
            return
        lines = self._results_file.read_text("utf-8-sig", "replace").split("\n")
        if not _is_json(lines[-1]):  # it is empty, or was cut short
            lines.pop()
        for number, line in enumerate(lines, 1):
            if "\0" not in line and line.strip():
                yield number, line

    @contextmanager
    def locked(self) -> Iterator[Changes]:
        """Be the folder's only writer, and read it again.

        If the command's input is refused within the block, all changes to files are undone.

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
            of_older_formats = unlisted_files(self.path, self.description)
            self._files = StoredFiles(self.path, of_older_formats)
        return self._files

    def describe(self, **fields: Any) -> None:
        """Set some `fields` of run.json. Call this only under the lock."""
        description = self.description | {"format_version": RUN_FORMAT} | fields
        text = json.dumps(description, indent=1, ensure_ascii=False)
        replace_file(self.path / "run.json", text + "\n")
        self.description = json.loads(text)
        self._results = None

    def add(self, entries: Mapping[Key, Entry]) -> None:
        """Store new `entries`. Results of older code that they replace go to superseded.jsonl."""
        older = {}
        for key, entry in entries.items():
            stored = self.entries.get(key)
            if stored is not None and not stored.has_versions(entry.version, entry.corpus):
                older[key] = stored
        if older:
            append_durably(self.path / "superseded.jsonl", _as_lines(older))
        append_durably(self._results_file, _as_lines(entries))
        self.entries.update(entries)
        self._results = None

    def tidy(self) -> None:
        """Sort results.jsonl and the list of `files`, so that neither shows the order of jobs."""
        replace_file(self._results_file, _as_lines(self.entries))
        self.files.tidy()


def merged(below: Mapping[str, Any], above: Mapping[str, Any]) -> Fields:
    """Merge nested settings, in which those `above` win over those `below`.

    A model's config, which is known by its `model_type`, replaces the one below as a whole.
    """
    if "model_type" in above:
        return dict(above)
    settings = {**below, **above}
    for name, value in above.items():
        if isinstance(value, dict) and isinstance(below.get(name), dict):
            settings[name] = merged(below[name], value)
    return settings


def _differences(prefix: str, old: Fields, new: Fields) -> Iterator[str]:
    for name in {**old, **new}:
        before, after = old.get(name), new.get(name)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from _differences(f"{prefix}{name}.", before, after)
        elif before != after:
            yield f"{prefix}{name} was {before}, is now {after}"


def _exists(source: str | list[str]) -> bool:
    """Return whether a stored source, which is a grammar or some files, can still be found."""
    if isinstance(source, str):
        without_order, _ = split_order(source)  # a grammar may be named as NAME:ORDER
        source = [without_order]
    return all(name in BUILTIN_NAMES or Path(name).exists() for name in source)


def _is_json(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except ValueError:
        return False


def _as_lines(entries: Mapping[Key, Entry]) -> str:
    lines = [json.dumps({"key": key, **entry._asdict()}) + "\n" for key, entry in entries.items()]
    return "".join(sorted(lines))


def _known_to(request: ModelRequest, settings: Fields) -> Fields:
    """Return those of the settings that the requested model has."""
    return {name: value for name, value in settings.items() if name in request.defaults}


def _inherited(request: ModelRequest, passed_on: _PassedOn) -> Fields:
    """Return the values that a new model copies: those whose scope and default match its own."""
    # A setting that the model lacks gets () here, and not None, which could be a real default.
    return {
        name: value
        for (scope, name), (default, value) in passed_on.items()
        if scope == request.scopes.get(name, "") and request.defaults.get(name, ()) == default
    }
