"""The settings of the impossible-language study."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from hf_synlm.io import limits
from hf_synlm.io.documents import AnyCase
from hf_synlm.studies.comparison.settings import ComparisonSettings
from hf_synlm.studies.settings import CommaList, File


class ImpossibleSettings(ComparisonSettings):
    """docs/impossible.md describes each setting."""

    FIXED: ClassVar[tuple[str, ...]] = (*ComparisonSettings.FIXED, "tokens", "keep_splits")
    SOURCES: ClassVar[tuple[str, ...]] = ("text", "grammar")
    FILES: ClassVar[tuple[str, ...]] = ("text", "grammar")

    text: CommaList[File] | None = None
    grammar: File | None = None
    keep_splits: bool = False
    licence: str | None = None
    tokens: Annotated[Literal["words", "subwords"], AnyCase] = "words"
    languages: CommaList[str] | None = None
    models: CommaList[str] = ["3gram", "5gram"]  # noqa: RUF012
    seeds: Annotated[int, Field(ge=1, le=limits.FOLDS)] | None = None
