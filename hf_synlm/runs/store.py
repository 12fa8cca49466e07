"""A run folder: its settings in run.json, and one line of results.jsonl for each finished piece of work."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import quote

import filelock

from hf_synlm.inputs.documents import parse_json
from hf_synlm.inputs.errors import InputError, error_at
from hf_synlm.inputs.files import read_text, write_atomically

RUN_FORMAT = 1
Key = tuple[Any, ...]
_LIBRARIES = ("hf_synlm", "numpy", "numba", "tokenizers", "torch", "transformers")
TABLE_NAMES = ("perplexities", "scores", "effects", "links", "distance_scores", "curves", "curve_scores", "pairs", "kl")
_OUTPUTS = ("results.jsonl", "report.html", "typology.json", "models", *(f"{name}.csv" for name in TABLE_NAMES))


class RunFolder:
    """What a folder holds. Reading changes nothing; `writing` makes this process its only writer."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._journal = path / "results.jsonl"
        self._load()

    @classmethod
    def existing(cls, path: Path) -> "RunFolder":
        folder = cls(path)
        if not folder.results:
            raise error_at(path, None, "this is not a run folder with results: it needs run.json and results.jsonl")
        return folder

    def _load(self) -> None:
        self.description: dict[str, Any] = {}
        self.results: dict[Key, Any] = {}
        description = self.path / "run.json"
        if not description.is_file():
            return
        self.description = parse_json(description, None, read_text(description), "format_version")
        if self.description["format_version"] > RUN_FORMAT:
            raise error_at(description, None, f"format {self.description['format_version']} needs a newer hf_synlm")
        if self._journal.exists():
            # What follows the last newline is a write that a kill or a full disk cut short.
            for number, line in enumerate(read_text(self._journal).split("\n")[:-1], 1):
                entry = parse_json(self._journal, number, line, "key")
                self.results[tuple(entry["key"])] = entry["result"]

    def check(self, study: str, settings: Mapping[str, Any], model_settings: Mapping[str, Any]) -> None:
        """Refuse to add work that was set up otherwise than what is here."""
        if not self.description:
            if foreign := [name for name in _OUTPUTS if (self.path / name).exists()]:
                raise error_at(self.path, None, f"holds {foreign[0]} but no run.json; choose another --out")
            return
        if not self.results:
            return
        old, finished = self.description, {key[0] for key in self.results}
        differences = list(_differences("", {"study": old["study"]}, {"study": study})) or [
            *_differences("", old["settings"], settings),
            *(
                difference
                for model, new in model_settings.items()
                if model in finished
                for difference in _differences(f"{model}: ", old["model_settings"][model], new)
            ),
        ]
        if differences:
            raise error_at(
                self.path, None, f"made with other settings ({'; '.join(differences[:5])}); choose another --out"
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"{self.path}: another run is writing to this folder") from None
        with lock:
            self._load()
            yield

    def begin(
        self, study: str, command: str, settings: Mapping[str, Any], model_settings: Mapping[str, Any], **rest: Any
    ) -> None:
        """Record a run's settings, under the lock."""
        self.check(study, settings, model_settings)
        old = self.description if self.results else {}
        description = {
            "format_version": RUN_FORMAT,
            "study": study,
            "commands": [*(earlier for earlier in old.get("commands", []) if earlier != command), command],
            "settings": settings,
            "model_settings": {**old.get("model_settings", {}), **model_settings},
            "versions": {name: metadata.version(name) for name in _LIBRARIES},
            **rest,
        }
        text = json.dumps(description, indent=1, ensure_ascii=False) + "\n"
        write_atomically(self.path / "run.json", text)
        self.description = json.loads(text)
        self.tidy()

    def add(self, results: Mapping[Key, Any]) -> None:
        with self._journal.open("ab") as journal:
            journal.write(_lines(results).encode())
            journal.flush()
            os.fsync(journal.fileno())
        self.results.update(results)

    def checkpoint(self, key: Key) -> Path:
        model, fold, order, comp = key
        name = quote(model, safe="").replace(".", "%2E")
        return self.path / "models" / name / f"fold{fold}" / f"{order}-{comp}".removesuffix("--")

    def tidy(self) -> None:
        """Rewrite the results in order, so that the file does not depend on which job ended first."""
        write_atomically(self._journal, _lines(self.results))


def _lines(results: Mapping[Key, Any]) -> str:
    return "".join(sorted(json.dumps({"key": key, "result": result}) + "\n" for key, result in results.items()))


def _differences(prefix: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    new = json.loads(json.dumps(new))
    for name in {**old, **new}:
        before, after = old.get(name), new.get(name)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from _differences(f"{prefix}{name}.", before, after)
        elif before != after:
            yield f"{prefix}{name} was {before}, is now {after}"
