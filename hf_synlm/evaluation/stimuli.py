"""From a user's file, list or table to the texts that a model scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from hf_synlm.data.joining import Span
from hf_synlm.data.texts import Text
from hf_synlm.evaluation.sentences import path_of, read_sentences
from hf_synlm.evaluation.stimulus_table import Cell, Names, StimulusTable
from hf_synlm.io import limits
from hf_synlm.io.errors import InputError, error_at
from hf_synlm.trees.conllu import SurfaceSentence
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.treebank import trees_if_any

Unit = Literal["token", "word", "region", "sentence"]


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How the input's rows make sentences and stories, and what a row of the output sums."""

    column: Names = None
    group: Names = None
    position: str | None = None
    separator: str | None = None
    story: Names = None
    context: bool = False
    by: Unit = "word"

    def __post_init__(self) -> None:
        if self.by not in get_args(Unit):
            raise InputError("--by is token, word, region or sentence")
        if not isinstance(self.context, bool):
            raise InputError(
                f"context is True or False, not {self.context!r}; context_words limits what a model sees"
            )
        if self.column is None and (self.group or self.story or self.by == "region"):
            raise InputError(
                "--group, --story and --by region are for a table: name its text with --column"
            )
        if self.position and not self.group:
            raise InputError("--position orders the rows of a sentence, so it needs --group")


@dataclass(frozen=True)
class Stimuli:
    """The input as a table, and each sentence's cells in it. Plain sentences are a table of one column.

    `contents` has each sentence as CoNLL-U gives it, or else its strings: its cells, or its tree's leaves. `stories`
    list the sentences that are read as one text.
    """

    table: StimulusTable
    cells: list[list[Cell]]
    contents: Sequence[Sequence[str] | SurfaceSentence]
    trees: Forest | None
    stories: list[list[int]] | None
    separator: str | None

    def texts(self, split: Callable[[str], list[Span]]) -> list[Text]:
        """`split` finds the words of a cell. A text may have none."""
        texts = []
        for cells, content in zip(self.cells, self.contents, strict=True):
            if isinstance(content, SurfaceSentence):
                text = Text.of_conllu(content)
            elif self.trees is not None:
                text = Text.of_leaves(content, self.separator)
            else:
                text = Text.of_cells(content, self.separator, split)
            if len(text.words) > limits.SENTENCE_WORDS:
                cause = f"{len(text.words):,} words is past the limit of {limits.SENTENCE_WORDS:,}"
                raise self.table.error(cells[0].row, f"{cause}; put one sentence on a line")
            texts.append(text if len(text.cells) == len(cells) else text.as_one_cell())
        return texts


def read_stimuli(sentences: Any, layout: Layout) -> Stimuli:
    """Of a file, a list of sentences or trees, or a data frame."""
    table, cells, contents, trees = (
        _of_sentences(sentences) if layout.column is None else _of_table(sentences, layout)
    )
    if layout.separator is None:  # with one, the cells are exactly what the model reads
        contents = [
            found if isinstance(found, SurfaceSentence) else [*map(str.strip, found)]
            for found in contents
        ]
    empty = [members[0].row for members in cells if not any(table.text(*cell) for cell in members)]
    if len(empty) == len(cells):
        raise error_at(
            table.source,
            None,
            "the file has no sentences" if path_of(sentences) else "no sentences",
        )
    table.note(empty, "the sentence is empty, and has no score")
    stories = None
    if layout.context or layout.story:
        stories = table.grouped([members[0].row for members in cells], table.columns(layout.story))
    return Stimuli(table, cells, contents, trees, stories, layout.separator)


def _of_sentences(
    sentences: Any,
) -> tuple[StimulusTable, list[list[Cell]], list[Any], Forest | None]:
    read = read_sentences(sentences)
    trees = read if isinstance(read, Forest) else None
    rows, lines, contents = [], [], []
    for number, content in enumerate(read.word_lists() if isinstance(read, Forest) else read, 1):
        is_conllu = isinstance(content, SurfaceSentence)
        if string := content.text if is_conllu else " ".join(content).strip():  # type: ignore[attr-defined, arg-type]
            rows.append([string])
            lines.append(content.line if is_conllu else number)  # type: ignore[attr-defined]
            contents.append(content)
    table = StimulusTable(path_of(sentences) or "the sentences", ["sentence"], rows, lines)
    return table, [[Cell(row, 0)] for row in range(len(rows))], contents, trees


def _of_table(
    sentences: Any, layout: Layout
) -> tuple[StimulusTable, list[list[Cell]], list[Any], Forest | None]:
    if path := path_of(sentences):
        table = StimulusTable.read(path, layout.column)
    elif hasattr(sentences, "columns"):
        table = StimulusTable.of_frame(sentences)
    else:
        raise InputError(
            "a column is one of a file or a data frame, and these sentences are neither"
        )
    keys = [*table.columns(layout.story), *table.columns(layout.group)] if layout.group else []
    cells = table.sentences(table.columns(layout.column), keys, table.columns(layout.position))
    contents = [[table.typed(*cell) for cell in members] for members in cells]
    if not all(len(strings) == 1 and strings[0].lstrip().startswith("(") for strings in contents):
        return table, cells, contents, None
    trees = trees_if_any(
        [string for [string] in contents], f"the column {layout.column} of {table.source}"
    )
    if trees is not None and len(trees) != len(cells):
        raise error_at(table.source, None, f"each cell of {layout.column} must hold one whole tree")
    return table, cells, contents if trees is None else trees.word_lists(), trees
