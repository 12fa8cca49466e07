"""The settings of the memory study."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from hf_synlm.flags import Option
from hf_synlm.grammar.perfect import DEFAULT_HEIGHT, PERFECT_SENTENCES
from hf_synlm.io import limits
from hf_synlm.io.documents import AnyCase
from hf_synlm.studies.settings import CommaList, File, Positive, StudySettings

TEXT_ONLY = "T"


def _memory_interval(value: Any) -> Any:
    if str(value).strip().upper() == TEXT_ONLY:
        return TEXT_ONLY
    if not str(value).strip().isdecimal() or int(value) < 2:
        raise ValueError(
            "m must be at least 2, as memory tokens come every m - 1 words, or T for text only"
        )
    return int(value)


OrderName = Annotated[str, BeforeValidator(str)]
Window = Annotated[int, Field(ge=1, lt=limits.NGRAM_ORDER)]
Interval = Annotated[int | str, BeforeValidator(_memory_interval)]
ModelName = Annotated[Literal["count", "neural"], AnyCase]


class MemorySettings(StudySettings):
    FIXED: ClassVar[tuple[str, ...]] = ("seed", "height", "sentences", "held_out")
    SOURCES: ClassVar[tuple[str, ...]] = ("grammar", "treebank")
    FILES: ClassVar[tuple[str, ...]] = SOURCES

    grammars: Annotated[
        CommaList[OrderName] | None, Option("Comma list of orders.  [default: 000 to 111]", "NAMES")
    ] = None
    grammar: Annotated[
        File | None, Option("Any PCFG instead, as FILE or wordorder:LLLLLL.", "FILE")
    ] = None
    treebank: Annotated[
        File | None, Option("Bracketed trees instead; gives held-out cross-entropy.", "FILE")
    ] = None
    height: Annotated[int, Option("Of the perfect trees; above 6, KL is estimated.", "N")] = (
        DEFAULT_HEIGHT
    )
    windows: Annotated[CommaList[Window], Option("Comma list of k.", "NUMBERS")] = [
        2,
        3,
        4,
        5,
        6,
        7,
        8,
    ]
    mem: Annotated[
        CommaList[Interval], Option("Comma list of m, and T for text only.", "NUMBERS")
    ] = [
        *range(2, 9),
        TEXT_ONLY,
    ]
    sentences: Annotated[
        int, Field(ge=10, le=limits.SENTENCES), Option("Training sentences.", "N")
    ] = PERFECT_SENTENCES
    held_out: Annotated[
        int, Field(ge=2, le=limits.SENTENCES), Option("Sentences for an estimate.", "N")
    ] = 2_000
    models: Annotated[CommaList[ModelName], Option("Comma list.", "count,neural")] = ["count"]
    steps: Annotated[Positive, Option("Updates of the neural model.", "N")] = 1_000
