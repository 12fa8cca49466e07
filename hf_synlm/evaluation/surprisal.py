"""Word-by-word surprisal in bits, of sentences, trees or a table of stimuli, under a model or a grammar."""

import csv
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from hf_synlm.arrays import Floats
from hf_synlm.evaluation.opening import lines_or_trees, path_of
from hf_synlm.evaluation.scorers.base import Method, Scorer
from hf_synlm.evaluation.stimuli.results import Rows, Scored, Unit, scored_rows
from hf_synlm.evaluation.stimuli.tables import Names, Region, Stimuli
from hf_synlm.evaluation.stimuli.typed import Preparation, note_unknown, prepared
from hf_synlm.io import limits
from hf_synlm.io.errors import InputError, error_at
from hf_synlm.io.notes import note
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.treebank import trees_if_any

if TYPE_CHECKING:
    import pandas as pd

_EXPLAINED = 10


@dataclass(frozen=True)
class Layout:
    """How the input's rows make sentences and stories, and what a row of the output sums."""

    column: Names
    group: Names
    position: str | None
    story: Names
    context: bool
    by: Unit
    tags: bool | None

    def __post_init__(self) -> None:
        if self.by not in get_args(Unit):
            raise InputError("--by is word, region or sentence")
        if self.column is None and (self.group or self.story or self.by == "region"):
            raise InputError("--group, --story and --by region are for a table: name its text with --column")
        if self.position and not self.group:
            raise InputError("--position orders the rows of a sentence, so it needs --group")


def as_frame(table: Rows, sentences: Any) -> "pd.DataFrame":
    """The columns that were kept from a data frame of `sentences` keep their types."""
    import pandas as pd

    header, rows, kept = table
    columns = [pd.Series(cells, dtype=object) for cells in zip(*rows, strict=True)]
    types = _flat(sentences).dtypes.iloc[list(kept)] if isinstance(sentences, pd.DataFrame) else ["str"] * len(kept)
    for place, column in enumerate(columns):
        if place >= len(kept):
            columns[place] = pd.Series(column.tolist())
        elif column.notna().all() or pd.api.types.pandas_dtype(list(types)[place]).kind not in "iubU":
            columns[place] = column.astype(list(types)[place])
    return pd.concat(columns, axis=1).set_axis(header, axis=1)


def as_text(table: Rows, style: str) -> str:
    """As csv or tsv. Not by `csv_text`, whose apostrophes would change the user's own cells."""
    written = io.StringIO()
    writer = csv.writer(written, delimiter="," if style == "csv" else "\t", lineterminator="\n")
    writer.writerows([table.header, *table.rows])
    return written.getvalue()


def surprisal_rows(
    sentences: Any,
    open_scorer: Callable[[], Scorer],
    layout: Layout,
    how: Preparation,
    method: Method,
    *,
    prompt: str,
    mark_unknown: bool,
) -> Rows:
    """Without pandas, which takes longer to import than an n-gram takes to score. The model opens last."""
    column, by, guide = layout.column, layout.by, method.guide
    stimuli, cells, trees = _read(sentences, column, layout.group, layout.position, layout.story)
    stories = None
    if layout.context or layout.story:
        stories = stimuli.grouped([regions[0].row for regions in cells], stimuli.columns(layout.story))
    scorer = open_scorer()
    if guide is not None and not scorer.can_search:
        raise InputError(f"--guide is for a model that searches over trees, and {scorer.name} does not")
    if not (method.start_token or scorer.is_pretrained):
        raise InputError(f"--no-start-token is for pretrained models; {scorer.name} always starts a sentence")
    [given] = prepared(scorer, [scorer.split(prompt)], how).tokens
    note_unknown(scorer, sorted(scorer.unknown(given)), len(given), how, ", in the prompt")
    method = replace(method, prompt=given)

    is_marked = mark_unknown or column is not None or how != Preparation() or by != "word"
    scores = _scores(scorer, stimuli, cells, trees, stories, layout.tags, how, method)
    unknown = [word for own in scores for word, is_unknown in zip(own.words, own.unknown, strict=True) if is_unknown]
    total = sum(len(own.words) for own in scores)
    note_unknown(scorer, unknown, total, how, "" if is_marked else "; --mark-unknown shows where")
    header, rows, kept = scored_rows(stimuli, cells, scores, by)
    if column is None and by == "word":
        own = slice(1, None if is_marked else -1)
        header, rows, kept = header[own], [row[own] for row in rows], ()
    if guide is not None:
        header, rows = [*header, "looks_ahead"], [[*row, 1] for row in rows]
    return Rows(header, rows, kept)


def _flat(frame: "pd.DataFrame") -> "pd.DataFrame":
    """A named index holds columns of the user's."""
    return frame.reset_index(drop=all(name is None or name in frame.columns for name in frame.index.names))


def _read(
    sentences: Any, column: Names, group: Names, position: str | None, story: Names
) -> tuple[Stimuli, list[list[Region]], Forest | None]:
    """Plain sentences become a table of one column."""
    if column is None:
        read, source = lines_or_trees(sentences)
        lines = read.texts() if isinstance(read, Forest) else read
        numbers = [number for number, line in enumerate(lines, 1) if line.strip()]
        stimuli = Stimuli(source, ["sentence"], [[lines[number - 1].strip()] for number in numbers], numbers)
        cells = [[Region(row, 0, text)] for row, [text] in enumerate(stimuli.rows)]
        trees = read if isinstance(read, Forest) else None
    else:
        if path := path_of(sentences):
            stimuli = Stimuli.read(path, column)
        elif hasattr(sentences, "columns"):
            frame = _flat(sentences).astype(object)
            stimuli = Stimuli("the table", list(frame.columns), frame.where(frame.notna(), None).to_numpy().tolist())
        else:
            raise InputError("a column is one of a file or a data frame, and these sentences are neither")
        keys = [*stimuli.columns(story), *stimuli.columns(group)] if group else []
        cells = stimuli.sentences(stimuli.columns(column), keys, stimuli.columns(position))
        texts = [" ".join(cell.text for cell in own) for own in cells]
        could_be_trees = all(len(own) == 1 and own[0].text.startswith("(") for own in cells)
        trees = trees_if_any(texts, f"the column {column} of {stimuli.source}") if could_be_trees else None
        if trees is not None:
            if len(trees) != len(cells):
                raise error_at(stimuli.source, None, f"each cell of {column} must hold one whole tree")
            cells = [[own._replace(text=text)] for [own], text in zip(cells, trees.texts(), strict=True)]
    empty = [own[0].row for own in cells if not any(cell.text for cell in own)]
    if len(empty) == len(cells):
        raise error_at(
            stimuli.source, None, "the file has no sentences" if stimuli.lines is not None else "no sentences"
        )
    stimuli.note(empty, "the sentence is empty, and has no score")
    return stimuli, cells, trees


def _scores(
    scorer: Scorer, stimuli: Stimuli, cells: list[list[Region]], trees: Forest | None,
    stories: list[list[int]] | None, tags: bool | None, how: Preparation, method: Method,
) -> list[Scored]:  # fmt: skip
    regions = [[scorer.split(cell.text) for cell in own] for own in cells]
    typed = [list(chain(*own)) for own in regions]
    for own, words in zip(cells, typed, strict=True):
        if len(words) > limits.SENTENCE_WORDS:
            cause = f"{len(words):,} words is past the limit of {limits.SENTENCE_WORDS:,}; put one sentence on a line"
            raise stimuli.error(own[0].row, cause)
    order = [number for number in (chain(*stories) if stories else range(len(typed))) if typed[number]]
    text = prepared(scorer, [typed[number] for number in order], how, trees is not None)
    bits = None
    if trees is not None and [len(own) for own in text.tokens] == [len(own) for own in text.words]:
        spelling = dict(zip(chain(*text.words), chain(*text.tokens), strict=True))
        respelt = replace(trees, words=tuple(spelling.get(word, word) for word in trees.words))
        bits = scorer.tree_bits(respelt.take(np.array(order)), tags, method)
        if bits is not None and stories:
            note(f"{scorer.name} reads each tree alone, so the context changes nothing")
    elif trees is not None and scorer.can_search:
        raise InputError("--tokenize and --drop-punctuation would change the words of these trees; give their text")
    if bits is None and stories:
        tokens = dict(zip(order, text.tokens, strict=True))
        told = ([tokens[number] for number in story if number in tokens] for story in stories)
        bits = scorer.story_bits([story for story in told if story], method)
    elif bits is None:
        bits = scorer.sentence_bits(text.tokens, method)
    _explain_infinite(scorer, order, text.tokens, bits)
    found = dict(zip(order, zip(text.by_word(bits, scorer.name), text.unknown, strict=True), strict=True))
    return [
        Scored(words, [len(region) for region in own], *found.get(number, (np.array([np.nan]), [])))
        for number, (words, own) in enumerate(zip(typed, regions, strict=True))
    ]


def _explain_infinite(scorer: Scorer, order: Sequence[int], tokens: Sequence[list[str]], bits: list[Floats]) -> None:
    infinite = [place for place, own in enumerate(bits) if np.isinf(own).any()]
    for place in infinite[:_EXPLAINED]:
        note(f"sentence {order[place] + 1} {scorer.why_infinite(tokens[place], int(np.isinf(bits[place]).argmax()))}")
    if infinite[_EXPLAINED:]:
        note(f"{len(infinite) - _EXPLAINED:,} more sentences have an infinite surprisal")
