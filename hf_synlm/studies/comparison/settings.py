"""The settings that say which models are rows, and how each is trained and scored."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, field_validator

from hf_synlm.io import limits
from hf_synlm.io.documents import AnyCase, Schema
from hf_synlm.models.configs import fields_named
from hf_synlm.models.recipe import Precision, Recipe
from hf_synlm.search.beam import Beam
from hf_synlm.studies.settings import CommaList, File, Positive, Seed, StudySettings, listed

NGRAM_ROWS = [f"{order}gram{actions}" for actions in ("", "-td", "-bu", "-lc") for order in (3, 4, 5)]
FoldIndex = Annotated[int, Field(ge=0, lt=limits.FOLDS)]


class FewShot(Schema):
    shots: Annotated[int, Field(ge=0)] = 10
    prompts: Positive = 5
    sentences: Positive | None = None
    dtype: Annotated[Literal["float32", "bfloat16", "float16"], AnyCase] = "float32"
    batch_size: Positive = 16


class ComparisonSettings(StudySettings):
    """docs/reference.md describes each setting."""

    FIXED: ClassVar[tuple[str, ...]] = ("seed", "tokenizer", "sentences", "max_train_length", "training_seed")

    tokenizer: Annotated[Literal["bpe", "sentencepiece", "word"], AnyCase] = "bpe"
    sentences: Annotated[int, Field(ge=10, le=limits.SENTENCES)] = 20_000
    max_train_length: Positive | None = None
    training_seed: Annotated[Seed | Literal["corpus"], AnyCase] = "corpus"
    models: CommaList[str] = NGRAM_ROWS
    folds: CommaList[FoldIndex] = [0, 1, 2, 3, 4]  # noqa: RUF012
    epochs: Positive | None = None
    recipe: Recipe = Recipe()
    rnng_recipe: Recipe = Recipe()
    architectures: dict[str, dict[str, Any]] = {}  # noqa: RUF012
    parameters: Positive | None = None
    precision: Annotated[Precision, AnyCase] = "auto"
    beam: Beam = Beam()
    guide: bool = True
    parses: Annotated[int, Field(ge=1, le=100_000)] = 100
    search_sentences: Positive | None = None
    fewshot: FewShot = FewShot()
    pairs: Annotated[int, Field(ge=0, le=10_000)] = 0
    curve: CommaList[Annotated[float, Field(gt=0, le=1)]] | None = None
    keep_diverged: bool = False
    save_models: bool = False
    plugins: CommaList[File] | None = None
    device: Annotated[str, AnyCase] = "auto"
    group_size: Positive | None = None

    def stored(self) -> dict[str, Any]:
        """A recipe's defaults are each architecture's own, so only its given parts are kept."""
        return super().stored() | {"recipe": {}, "rnng_recipe": {}} | self.given("recipe", "rnng_recipe")

    @field_validator("architectures")
    @classmethod
    def _lower_case_names(cls, architectures: dict[str, Any]) -> dict[str, Any]:
        lowered = {name.lower(): fields for name, fields in architectures.items()}
        if len(lowered) < len(architectures):
            raise ValueError("two names differ only in letter case")
        return lowered

    @classmethod
    def beside(cls, folder: Path, name: str, value: Any) -> Any:
        if name == "plugins" and value:
            return [str(folder / item) if item.endswith(".py") else item for item in listed(value)]
        if name == "architectures":
            local = {key: folder / str(fields.get("config_name")) for key, fields in value.items()}
            return {
                key: fields | ({"config_name": str(local[key])} if local[key].exists() else {})
                for key, fields in value.items()
            }
        return super().beside(folder, name, value)

    def with_named_configs_read(self) -> Any:
        """Each architecture's `config_name` replaced by its fields, so that no worker or run.json needs the file."""
        architectures = {}
        for name, given in self.architectures.items():
            fields = dict(given)
            architectures[name] = (
                fields_named(str(fields.pop("config_name"))) if "config_name" in fields else {}
            ) | fields
        return self.model_copy(update={"architectures": architectures}) if architectures else self
