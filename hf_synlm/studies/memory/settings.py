"""The settings of the memory study.

A model sees only a window of the last k tokens. About every m words the text has a memory token,
which names the subtrees that are finished so far.
"""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from hf_synlm.flags import Option
from hf_synlm.grammar.perfect import DEFAULT_HEIGHT, PERFECT_SENTENCES
from hf_synlm.io import limits
from hf_synlm.io.documents import AnyCase
from hf_synlm.studies.settings import CommaList, File, Positive, StudySettings

TEXT_ONLY = "T"


def _memory_interval(value: Any) -> Any:
    """Read one value of m, which is a whole number or the letter T."""
    if str(value).strip().upper() == TEXT_ONLY:
        return TEXT_ONLY
    if not str(value).strip().isdecimal() or int(value) < 2:
        raise ValueError(
            "m must be at least 2, as memory tokens come every m - 1 words, or T for text only"
        )
    return int(value)


OrderName = Annotated[str, BeforeValidator(str)]  # YAML reads an order like 101 as a number
Window = Annotated[int, Field(ge=1, lt=limits.NGRAM_ORDER)]  # k tokens make a (k + 1)-gram
Interval = Annotated[int | str, BeforeValidator(_memory_interval)]
ModelName = Annotated[Literal["count", "neural"], AnyCase]


class MemorySettings(StudySettings):
    """The flags and config keys of `synlm memory`."""

    # A run folder has one value of each FIXED setting. A run takes its trees from at most one of
    # the SOURCES. In a config file, the paths in FILES are relative to that file.
    FIXED: ClassVar[tuple[str, ...]] = ("seed", "height", "sentences", "held_out")
    SOURCES: ClassVar[tuple[str, ...]] = ("grammar", "treebank")
    FILES: ClassVar[tuple[str, ...]] = SOURCES

    grammars: Annotated[
        CommaList[OrderName] | None,
        Option("The word orders, with commas between them.  [default: 000 to 111]", "NAMES"),
    ] = None
    grammar: Annotated[
        File | None,
        Option(
            "Use this grammar in place of the perfect binary trees. Give a file, or a name such "
            "as wordorder:LLLLLL.",
            "FILE",
        ),
    ] = None
    treebank: Annotated[
        File | None,
        Option(
            "Use these bracketed trees in place of a grammar. The result is then the "
            "cross-entropy of held-out sentences.",
            "FILE",
        ),
    ] = None
    height: Annotated[
        int,
        Option(
            "The height of the perfect binary trees. Above 6, the KL divergence is estimated "
            "from a sample.",
            "N",
        ),
    ] = DEFAULT_HEIGHT
    windows: Annotated[
        CommaList[Window],
        Option("The values of k, which is how many tokens a model sees.", "NUMBERS"),
    ] = list(range(2, 9))
    mem: Annotated[
        CommaList[Interval],
        Option(
            "The values of m. A memory token comes after word m, where the start of the sentence "
            "counts as word 1, and then after every m - 1 words. T stands for text without memory "
            "tokens.",
            "NUMBERS",
        ),
    ] = [*range(2, 9), TEXT_ONLY]
    sentences: Annotated[
        int, Field(ge=10, le=limits.SENTENCES), Option("The number of training sentences.", "N")
    ] = PERFECT_SENTENCES
    held_out: Annotated[
        int,
        Field(ge=2, le=limits.SENTENCES),
        Option("The number of held-out sentences, where a result is estimated from them.", "N"),
    ] = 2_000
    models: Annotated[
        CommaList[ModelName], Option("The models to train: one of these, or both.", "count,neural")
    ] = ["count"]
    steps: Annotated[
        Positive, Option("The number of training updates of the neural model.", "N")
    ] = 1_000
