"""A run folder: its settings in run.json, and one line of results.jsonl for each finished piece of work."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from hf_synlm.io.documents import parse_json
from hf_synlm.io.errors import error_at
from hf_synlm.io.files import append_durably, locked, read_text, write_atomically
from hf_synlm.io.overwriting import require_no_output_in, require_not_output
from hf_synlm.studies.upgrade import upgrade

RUN_FORMAT = 3
# A model's name, and then what its study needs to tell its results apart.
Key = tuple[Any, ...]
_REQUIRED = ("study", "commands", "settings", "model_settings", "config")


class Entry(NamedTuple):
    """`version` is that of the model's code, and `corpus` that of the code that made its corpus."""

    result: Any
    version: str
    corpus: int = 1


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
    def corpus_version(self) -> int:
        """That of all `results`: the latest that has any."""
        return max((entry.corpus for entry in self.entries.values()), default=1)

    @property
    def results(self) -> dict[Key, Any]:
        """Of each model, the results of one version of its code: the latest that has any."""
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
        lines = []
        for number, text in self._lines():
            lines.append(line := parse_json(self._journal, number, text, "key"))
            model = line["key"][0] if isinstance(line["key"], list) and line["key"] else None
            if "result" not in line or model not in self.description["model_settings"]:
                raise error_at(self._journal, number, "this is no result of a model that run.json lists")
        try:
            upgrade(self.path, self.description, lines)
            self.entries = {tuple(line["key"]): Entry(*map(line.__getitem__, Entry._fields)) for line in lines}
        except KeyError as error:
            raise error_at(self.path, None, f"damaged: run.json or results.jsonl has no {error}") from error

    def _lines(self) -> Iterator[tuple[int, str]]:
        """A kill, a full disk or a power cut leaves a last line short, or NUL bytes where lines were to be."""
        require_not_output(self._journal)
        for stored in ("words", "models"):
            require_no_output_in(self.path / stored)
        text = self._journal.read_text("utf-8-sig", "replace") if self._journal.exists() else ""
        *lines, last = text.split("\n")
        for number, line in enumerate([*lines, last] if _is_json(last) else lines, 1):
            if "\0" not in line and line.strip():
                yield number, line

    @contextmanager
    def locked(self) -> Iterator[None]:
        with locked(self.path):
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
        if older := {key: self.entries[key] for key in known if self.entries[key][1:] != entries[key][1:]}:
            append_durably(self.path / "superseded.jsonl", _as_lines(older))
        append_durably(self._journal, _as_lines(entries))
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
