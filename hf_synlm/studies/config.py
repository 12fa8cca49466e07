"""The settings of the two studies, as YAML files and flags give them."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from hf_synlm.grammar.loading import BUILTIN_NAMES, split_order
from hf_synlm.grammar.perfect import DEFAULT_HEIGHT, PERFECT_SENTENCES
from hf_synlm.inputs import limits
from hf_synlm.inputs.documents import AnyCase, Schema, field_name, read_yaml, validated
from hf_synlm.inputs.errors import InputError
from hf_synlm.kernels.devices import devices_named
from hf_synlm.models.recipe import Precision
from hf_synlm.search.beam import Beam

NGRAM_ROWS = [f"{order}gram{actions}" for actions in ("", "-td", "-bu", "-lc") for order in (3, 4, 5)]
TEXT_ONLY = "T"
# These say where a run happens, never what it finds, so run.json leaves them out.
_PLACEMENT = {"jobs", "scheduler"}


def _listed(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if isinstance(value, int | float) else value


ItemT = TypeVar("ItemT")
CommaList = Annotated[
    list[ItemT], BeforeValidator(_listed), AfterValidator(lambda items: list(dict.fromkeys(items))), Field(min_length=1)
]
Positive = Annotated[int, Field(ge=1)]


class StudyConfig(Schema):
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 1
    jobs: Positive | None = None
    scheduler: str | None = None

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude=_PLACEMENT)

    def flags(self) -> str:
        """The flags that give this configuration."""
        words = []
        for name, value in self.model_dump(mode="json", exclude=_PLACEMENT, exclude_defaults=True).items():
            flag = "--" + name.replace("_", "-")
            if isinstance(value, dict):
                words += ["--set", f"{name}={json.dumps(value)}"]
            elif isinstance(value, bool):
                words.append(flag)
            else:
                words += [flag, ",".join(map(str, value)) if isinstance(value, list) else str(value)]
        return shlex.join(words)


class FewShot(Schema):
    shots: Annotated[int, Field(ge=0)] = 10
    sentences: Positive | None = None
    dtype: Annotated[Literal["float32", "bfloat16", "float16"], AnyCase] = "float32"
    batch_size: Positive = 16


class WordOrderConfig(StudyConfig):
    """docs/reference.md describes each setting."""

    grammar: str = "wordorder"
    tokenizer: Annotated[Literal["bpe", "sentencepiece", "word"], AnyCase] = "bpe"
    sentences: Annotated[int, Field(ge=10, le=limits.SENTENCES)] = 20_000
    max_train_length: Positive | None = None
    models: CommaList[str] = NGRAM_ROWS
    folds: CommaList[Annotated[int, Field(ge=0, lt=limits.FOLDS)]] = [0, 1, 2, 3, 4]  # noqa: RUF012
    orders: CommaList[str] | None = None
    comp: str = "both"
    epochs: Positive | None = None
    recipe: dict[str, Any] = {}  # noqa: RUF012
    rnng_recipe: dict[str, Any] = {}  # noqa: RUF012
    architectures: dict[str, dict[str, Any]] = {}  # noqa: RUF012
    precision: Annotated[Precision, AnyCase] = "auto"
    beam: Beam = Beam()
    search_sentences: Positive | None = None
    fewshot: FewShot = FewShot()
    pairs: Annotated[int, Field(ge=0, le=10_000)] = 0
    curve: CommaList[Annotated[float, Field(gt=0, le=1)]] | None = None
    save_models: bool = False
    plugins: CommaList[str] | None = None
    frequencies: str | None = None
    weighting: Annotated[Literal["language", "genus", "family"], AnyCase] = "language"
    exclude_diverged: bool = False
    device: Annotated[str, AnyCase] = "auto"
    group_size: Positive | None = None

    @property
    def stages(self) -> list[float]:
        """The shares of training at which models are scored."""
        return sorted({*(self.curve or ()), 1.0})

    @property
    def on_gpu(self) -> bool:
        """A cluster's devices are not known here, so they count as GPUs only when the user says so."""
        return (self.device if self.scheduler else devices_named(self.device)[0]).startswith("cuda")

    @field_validator("architectures")
    @classmethod
    def _lower_case_names(cls, architectures: dict[str, Any]) -> dict[str, Any]:
        return {name.lower(): fields for name, fields in architectures.items()}


def _memory_interval(value: Any) -> Any:
    if str(value).strip().upper() == TEXT_ONLY:
        return TEXT_ONLY
    if not str(value).strip().isdecimal() or int(value) < 2:
        raise ValueError("m must be at least 2, as memory tokens come every m - 1 words, or T for text only")
    return int(value)


class MemoryConfig(StudyConfig):
    grammars: CommaList[str] | None = None
    grammar: str | None = None
    treebank: str | None = None
    height: int = DEFAULT_HEIGHT
    windows: CommaList[Annotated[int, Field(ge=1, lt=limits.NGRAM_ORDER)]] = [2, 3, 4, 5, 6, 7, 8]  # noqa: RUF012
    mem: CommaList[Annotated[int | str, BeforeValidator(_memory_interval)]] = [2, 3, 4, 5, 6, 7, 8, TEXT_ONLY]  # noqa: RUF012
    sentences: Annotated[int, Field(ge=10, le=limits.SENTENCES)] = PERFECT_SENTENCES
    held_out: Annotated[int, Field(ge=2, le=limits.SENTENCES)] = 2_000
    models: CommaList[Annotated[Literal["count", "neural"], AnyCase]] = ["count"]  # noqa: RUF012
    steps: Positive = 1_000

    @field_validator("grammars", mode="before")
    @classmethod
    def _names_are_text(cls, value: Any) -> Any:
        if any(isinstance(name, int) for name in (value if isinstance(value, list) else [value])):
            raise ValueError('put each name in quotes, as in ["010"], since YAML reads 010 as the number 8')
        return value


ConfigT = TypeVar("ConfigT", bound=StudyConfig)


def load_config(schema: type[ConfigT], path: Path | None, flags: Mapping[str, Any]) -> ConfigT:
    """The file's settings with the flags on top. A flag may be dotted, as in `beam.size`; None means not given."""
    values: dict[str, Any] = {}
    if path is not None:
        written = read_yaml(path)
        validated(schema, written, path)
        values = {field_name(key): _beside(path, field_name(key), value) for key, value in written.items()}
    for name, value in flags.items():
        if value is not None:
            *parents, last = name.split(".")
            target = values
            for parent in parents:
                target = target.setdefault(field_name(parent) if target is values else parent, {})
                if not isinstance(target, dict):
                    raise InputError(f"the setting {parent} has no parts, so {name} cannot be set")
            target[last if parents else field_name(last)] = value
    return validated(schema, values, "options")


def _beside(config_path: Path, name: str, value: Any) -> Any:
    """Files that a config names are relative to it."""
    if name == "plugins" and value:
        return [_beside(config_path, "file", item) if item.endswith(".py") else item for item in _listed(value)]
    if name == "architectures":
        local = {key: config_path.parent / str(fields.get("config_name")) for key, fields in value.items()}
        return {
            key: fields | ({"config_name": str(local[key])} if local[key].exists() else {})
            for key, fields in value.items()
        }
    is_file = name in ("grammar", "treebank", "frequencies", "file") and value
    return str(config_path.parent / value) if is_file and split_order(value)[0] not in BUILTIN_NAMES else value
