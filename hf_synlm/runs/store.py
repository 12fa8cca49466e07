"""A run folder: its settings in run.json, and one line of results.jsonl for each finished piece of work."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from hf_synlm.inputs.documents import parse_json
from hf_synlm.inputs.errors import InputError, error_at
from hf_synlm.inputs.files import read_text, write_atomically

RUN_FORMAT = 2
# A model's name, and then what its study needs to tell its results apart.
Key = tuple[Any, ...]
_REQUIRED = ("study", "commands", "settings", "model_settings", "config")


class Entry(NamedTuple):
    """`version` is that of the code that computed the result."""

    result: Any
    version: str


class RunFolder:
    """What a folder holds. Reading changes nothing; `locked` makes this process its only writer."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._journal = path / "results.jsonl"
        self._results: dict[Key, Any] | None = None
        self._load()

    @classmethod
    def existing(cls, path: Path) -> "RunFolder":
        folder = cls(path)
        if not folder.has_results:
            raise error_at(path, None, "this is not a run folder with results: it needs run.json and results.jsonl")
        return folder

    @property
    def has_results(self) -> bool:
        return bool(self.entries)

    @property
    def results(self) -> dict[Key, Any]:
        """Of each model, the results of one version of its code: the latest that has any."""
        if self._results is None:
            versions = self.versions()
            self._results = {key: own.result for key, own in self.entries.items() if own.version == versions[key[0]]}
        return self._results

    def versions(self) -> dict[str, str]:
        """The version of each model's `results`."""
        counts = Counter((key[0], entry.version) for key, entry in self.entries.items())
        latest = self.description.get("code_versions", {})
        return dict(sorted(counts, key=lambda pair: (pair[1] == latest.get(pair[0]), counts[pair])))

    def stored_settings(self) -> dict[str, dict[str, Any]]:
        """Of the models that have results."""
        finished = self.versions()
        return {model: own for model, own in self.description.get("model_settings", {}).items() if model in finished}

    def _load(self) -> None:
        self.description: dict[str, Any] = {}
        self.entries: dict[Key, Entry] = {}
        self._results = None
        description = self.path / "run.json"
        if not description.is_file():
            return
        self.description = parse_json(description, None, read_text(description), "format_version")
        if self.description["format_version"] not in range(RUN_FORMAT + 1):
            raise error_at(description, None, f"format {self.description['format_version']} needs a newer hf_synlm")
        if missing := [name for name in _REQUIRED if name not in self.description]:
            raise error_at(description, None, f"damaged: it has no {missing[0]}")
        for number, line in self._lines():
            entry = parse_json(self._journal, number, line, "key")
            model = entry["key"][0] if isinstance(entry["key"], list) and entry["key"] else None
            if "result" not in entry or model not in self.description["model_settings"]:
                raise error_at(self._journal, number, "this is no result of a model that run.json lists")
            # Format 1 had versions only for users' models, among their settings.
            version = entry.get("version") or self.description["model_settings"][model].get("version", "1")
            self.entries[tuple(entry["key"])] = Entry(entry["result"], str(version))

    def _lines(self) -> Iterator[tuple[int, str]]:
        """A kill, a full disk or a power cut leaves a last line short, or NUL bytes where lines were to be."""
        text = self._journal.read_text("utf-8-sig", "replace") if self._journal.exists() else ""
        *lines, last = text.split("\n")
        for number, line in enumerate([*lines, last] if _is_json(last) else lines, 1):
            if "\0" not in line and line.strip():
                yield number, line

    @contextmanager
    def locked(self) -> Iterator[None]:
        import filelock

        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"{self.path}: another run is writing to this folder") from None
        with lock:
            self._load()
            yield

    def describe(self, **fields: Any) -> None:
        """Change run.json, under the lock."""
        text = json.dumps(self.description | {"format_version": RUN_FORMAT} | fields, indent=1, ensure_ascii=False)
        write_atomically(self.path / "run.json", text + "\n")
        self.description, self._results = json.loads(text), None

    def add(self, entries: Mapping[Key, Entry]) -> None:
        """Results of older code are not thrown away, but move to superseded.jsonl."""
        known = entries.keys() & self.entries.keys()
        if older := {key: self.entries[key] for key in known if self.entries[key].version != entries[key].version}:
            _append(self.path / "superseded.jsonl", _as_lines(older))
        _append(self._journal, _as_lines(entries))
        self.entries.update(entries)
        self._results = None

    def tidy(self) -> None:
        """Rewrite the results in order, so that the file does not depend on which job ended first."""
        write_atomically(self._journal, _as_lines(self.entries))


def _is_json(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except ValueError:
        return False


def _as_lines(entries: Mapping[Key, Entry]) -> str:
    return "".join(sorted(json.dumps({"key": key, **entry._asdict()}) + "\n" for key, entry in entries.items()))


def _append(path: Path, text: str) -> None:
    with path.open("ab") as file:
        file.write(text.encode())
        file.flush()
        os.fsync(file.fileno())
