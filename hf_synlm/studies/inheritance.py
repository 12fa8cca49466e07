"""Growing a run folder: what a command leaves out comes from the folder, and what it contradicts is refused."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hf_synlm.grammar.loading import BUILTIN_NAMES, is_builtin, split_order
from hf_synlm.io.errors import error_at, some
from hf_synlm.io.notes import note_at
from hf_synlm.studies.folder import RunFolder
from hf_synlm.studies.settings import StudySettings

Fields = dict[str, Any]


def with_folders_settings(schema: type[StudySettings], values: Fields, folder: RunFolder) -> Fields:
    """The given values, and the folder's own for those that decide all its results."""
    stored = folder.description["config"] if folder.has_results else {}
    sources = () if any(values.get(name) for name in schema.SOURCES) else schema.SOURCES
    taken = {
        name: stored[name]
        for name in (*sources, *schema.FIXED)
        if name in stored and name not in values and stored[name] != schema.model_fields[name].default
    }
    # A file that is gone may have held the default. If not, the digests will differ.
    taken = {name: value for name, value in taken.items() if name not in sources or _is_there(value)}
    name, colon, order = str(values.get("grammar")).partition(":")
    if name == "wordorder" != wordorder_in(folder) and is_builtin(name):
        values = values | {"grammar": wordorder_in(folder) + colon + order}
        note_at(folder.path, None, f"it was made when wordorder was the grammar {wordorder_in(folder)}, and keeps that")
    say_taken(folder, "", taken)
    return taken | values


def wordorder_in(folder: RunFolder) -> str:
    """The built-in grammar that the name `wordorder` stands for there."""
    return str(folder.description.get("wordorder_means", "wordorder")) if folder.has_results else "wordorder"


def _is_there(source: str | list[str]) -> bool:
    names = [split_order(source)[0]] if isinstance(source, str) else source
    return all(name in BUILTIN_NAMES or Path(name).exists() for name in names)


def require_same(folder: RunFolder, schema: type[StudySettings], settings: Fields) -> None:
    """A setting that the folder does not mention has its default."""
    if folder.has_results:
        defaults = {name: schema.model_fields[name].default for name in schema.FIXED}
        stored, config = defaults | folder.description["settings"], folder.description["config"]
        source = "".join(f", on {name} {config[name]}" for name in schema.SOURCES if config.get(name))
        _refuse_differences(folder, "", stored, settings, source)


def settled(folder: RunFolder, model: str, defaults: Fields, stored: Fields | None, given: Fields) -> Fields:
    """A model's settings: the given ones, over those of its results in the folder, over the defaults."""
    before = merged(defaults, {name: value for name, value in (stored or {}).items() if name in defaults})
    settings = merged(before, given)
    if stored is not None:
        _refuse_differences(folder, f"{model}: ", before, settings)
    return settings


def merged(below: Mapping[str, Any], above: Mapping[str, Any]) -> Fields:
    """A model's config, known by its `model_type`, is whole, and so replaces the one below it."""
    if "model_type" in above:
        return dict(above)
    nested = {name for name, value in above.items() if isinstance(value, dict) and isinstance(below.get(name), dict)}
    return {**below, **above} | {name: merged(below[name], above[name]) for name in nested}


def say_taken(folder: RunFolder, whose: str, taken: Fields) -> None:
    if taken:
        values = some((f"{name} {json.dumps(value, ensure_ascii=False)}" for name, value in taken.items()), 10)
        note_at(folder.path, None, f"took what the command left out from this folder: {whose}{values}")


def _refuse_differences(folder: RunFolder, prefix: str, old: Fields, new: Fields, source: str = "") -> None:
    if found := list(_differences(prefix, old, json.loads(json.dumps(new)))):
        raise error_at(
            folder.path, None, f"made with other settings ({'; '.join(found[:5])}){source}; choose another --out"
        )


def _differences(prefix: str, old: Fields, new: Fields) -> Iterator[str]:
    for name in {**old, **new}:
        before, after = old.get(name), new.get(name)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from _differences(f"{prefix}{name}.", before, after)
        elif before != after:
            yield f"{prefix}{name} was {before}, is now {after}"
