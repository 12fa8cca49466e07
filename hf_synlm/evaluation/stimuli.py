"""From a user's file, list or table to the texts that a model scores.

A sentence may be spread over several cells of a table, which are then its regions. A story is a
run of sentences that a model reads as one text, so that each has the earlier ones as context.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from hf_synlm.data.joining import Span
from hf_synlm.data.texts import Text
from hf_synlm.evaluation.sentence_cells import Cell, sentence_cells
from hf_synlm.evaluation.sentences import path_of, read_sentences
from hf_synlm.io import limits
from hf_synlm.io.errors import InputError, error_at
from hf_synlm.io.groups import group_rows
from hf_synlm.io.table import Names, Table
from hf_synlm.io.tables import frame_table, read_stimulus_table
from hf_synlm.trees.conllu import SurfaceSentence
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.treebank import trees_if_any

Unit = Literal["token", "word", "region", "sentence"]
# A sentence as CoNLL-U gives it, or else its strings: its cells, or its tree's leaves.
Content = Sequence[str] | SurfaceSentence


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How the input's rows make sentences and stories. The fields are flags of `surprisal`.

    Attributes:
        column: The columns that hold the text, or None if the input is no table.
        group: Rows that agree in these columns are one sentence.
        position: The column that orders the rows of a sentence.
        separator: What joins a sentence's cells, if the user chose that.
        story: Sentences that agree in these columns are read as one text.
        context: Whether, without `story`, all the sentences are read as one text.
        by: The unit that gets a row in the result.
    """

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
            advice = "context_words limits what a model sees"
            raise InputError(f"context is True or False, not {self.context!r}; {advice}")
        if self.column is None and (self.group or self.story or self.by == "region"):
            raise InputError(
                "--group, --story and --by region are for a table: name its text with --column"
            )
        if self.position and not self.group:
            raise InputError("--position orders the rows of a sentence, so it needs --group")


@dataclass(frozen=True)
class Stimuli:
    """The input as a table, with its sentences. Plain sentences are a table of one column.

    Attributes:
        table: The input.
        cells: For each sentence, the row and column of each of its cells in the table.
        contents: What each sentence says.
        trees: The sentences' trees, if the input has them.
        stories: For each story, the indices of its sentences. It is None if each is read alone.
        separator: What joins a sentence's cells, if the user chose that.
    """

    table: Table
    cells: list[list[Cell]]
    contents: Sequence[Content]
    trees: Forest | None = None
    stories: list[list[int]] | None = None
    separator: str | None = None

    def texts(self, split: Callable[[str], list[Span]]) -> list[Text]:
        """Return each sentence as one text, whose words `split` finds. A text may have none."""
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
            # A tree or a list of words comes in several parts, but fills one cell of the table.
            texts.append(text if len(text.cells) == len(cells) else text.as_one_cell())
        return texts


def read_stimuli(sentences: Any, layout: Layout) -> Stimuli:
    """Read what a model is to score.

    Args:
        sentences: A file, a list of sentences or trees, or a data frame.
        layout: Which columns hold the text, and how rows make sentences.

    Raises:
        InputError: If the input has no sentences, or does not fit the layout.
    """
    stimuli = _of_sentences(sentences) if layout.column is None else _of_table(sentences, layout)
    table = stimuli.table
    first_rows = [cells[0].row for cells in stimuli.cells]
    empty = []
    contents: list[Content] = []
    for row, content in zip(first_rows, stimuli.contents, strict=True):
        if not _string_of(content):
            empty.append(row)
        # With a separator, the cells are exactly what the model reads.
        if isinstance(content, SurfaceSentence) or layout.separator is not None:
            contents.append(content)
        else:
            contents.append([cell.strip() for cell in content])
    if len(empty) == len(first_rows):
        cause = "the file has no sentences" if path_of(sentences) else "no sentences"
        raise error_at(table.path, None, cause)
    table.note(empty, "the sentence is empty, and has no score")

    stories = None
    if layout.context or layout.story:
        # With `context` alone there are no columns to group by, so all sentences are one story.
        stories = group_rows(table.take(first_rows), table.find_all(layout.story)).members()
    return replace(stimuli, contents=contents, stories=stories, separator=layout.separator)


def _string_of(content: Content) -> str:
    return content.text if isinstance(content, SurfaceSentence) else " ".join(content).strip()


def _of_sentences(sentences: Any) -> Stimuli:
    """Make a table of one column from a file or a list of sentences, without the blank ones."""
    found = read_sentences(sentences)
    trees = found if isinstance(found, Forest) else None
    all_contents: Sequence[Content] = found.word_lists() if isinstance(found, Forest) else found
    line_numbers = []
    contents = []
    for number, content in enumerate(all_contents, 1):
        if _string_of(content):
            line_numbers.append(content.line if isinstance(content, SurfaceSentence) else number)
            contents.append(content)
    strings = [_string_of(content) for content in contents]
    name = path_of(sentences) or "the sentences"
    table = Table.of_values(name, {"sentence": strings}, line_numbers)
    table.stimuli("sentence")  # refuses text that a spreadsheet or the like has changed
    return Stimuli(table, [[Cell(row, 0)] for row in range(len(table))], contents, trees)


def _of_table(sentences: Any, layout: Layout) -> Stimuli:
    """Find the sentences in a table's file or a data frame. A column may hold bracketed trees."""
    path = path_of(sentences)
    if path:
        table = read_stimulus_table(path, layout.column)
    elif hasattr(sentences, "columns"):
        table = frame_table(sentences)
    else:
        raise InputError(
            "a column can be named only in a file or a data frame, and these sentences are neither"
        )
    text_columns = table.find_all(layout.column)
    text_in = {column: table.stimuli(column) for column in text_columns}  # the cells as typed
    # Sentences may be numbered anew in each story, so the story's columns help to tell them apart.
    # With no group, each row is a sentence.
    group = [*table.find_all(layout.story), *table.find_all(layout.group)] if layout.group else []
    position = table.find(str(layout.position)) if layout.position else None
    cells = sentence_cells(table, text_columns, group, position)
    contents = [[text_in[cell.column][cell.row] for cell in members] for members in cells]
    if any(len(strings) > 1 for strings in contents):  # a tree fills just one cell
        return Stimuli(table, cells, contents)

    lines = [string for [string] in contents]
    trees = None
    # One tree is enough to look, or a gap in a column of trees would turn their labels into words.
    if any(line.lstrip().startswith("(") for line in lines):
        trees = trees_if_any(lines, f"the column {layout.column} of {table.path}")
    if trees is None:
        return Stimuli(table, cells, contents)
    if len(trees) != len(cells) or not all(map(str.strip, lines)):
        raise error_at(table.path, None, f"each cell of {layout.column} must hold one whole tree")
    return Stimuli(table, cells, trees.word_lists(), trees)
