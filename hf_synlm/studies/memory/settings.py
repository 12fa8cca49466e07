"""The settings of the memory study."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from hf_synlm.grammar.perfect import DEFAULT_HEIGHT, PERFECT_SENTENCES
from hf_synlm.io import limits
from hf_synlm.io.documents import AnyCase
from hf_synlm.studies.settings import CommaList, File, Positive, StudySettings

TEXT_ONLY = "T"


def _memory_interval(value: Any) -> Any:
    if str(value).strip().upper() == TEXT_ONLY:
        return TEXT_ONLY
    if not str(value).strip().isdecimal() or int(value) < 2:
        raise ValueError("m must be at least 2, as memory tokens come every m - 1 words, or T for text only")
    return int(value)


class MemorySettings(StudySettings):
    FIXED: ClassVar[tuple[str, ...]] = ("seed", "height", "sentences", "held_out")
    SOURCES: ClassVar[tuple[str, ...]] = ("grammar", "treebank")
    FILES: ClassVar[tuple[str, ...]] = SOURCES

    grammars: CommaList[Annotated[str, BeforeValidator(str)]] | None = None
    grammar: File | None = None
    treebank: File | None = None
    height: int = DEFAULT_HEIGHT
    windows: CommaList[Annotated[int, Field(ge=1, lt=limits.NGRAM_ORDER)]] = [2, 3, 4, 5, 6, 7, 8]  # noqa: RUF012
    mem: CommaList[Annotated[int | str, BeforeValidator(_memory_interval)]] = [2, 3, 4, 5, 6, 7, 8, TEXT_ONLY]  # noqa: RUF012
    sentences: Annotated[int, Field(ge=10, le=limits.SENTENCES)] = PERFECT_SENTENCES
    held_out: Annotated[int, Field(ge=2, le=limits.SENTENCES)] = 2_000
    models: CommaList[Annotated[Literal["count", "neural"], AnyCase]] = ["count"]  # noqa: RUF012
    steps: Positive = 1_000
