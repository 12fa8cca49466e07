"""A table's own rows back, with the scores of their words, regions or sentences."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from hf_synlm.arrays import Floats
from hf_synlm.evaluation.stimuli.tables import Region, Stimuli
from hf_synlm.io.errors import some
from hf_synlm.io.notes import note
from hf_synlm.io.tables import column_name

END_TOKEN = "</s>"
Unit = Literal["word", "region", "sentence"]


class Rows(NamedTuple):
    """A table to print. Its first columns are the source's columns `kept`."""

    header: list[Any]
    rows: list[list[Any]]
    kept: Sequence[int] = ()


class Scored(NamedTuple):
    """One sentence. `bits` has its words and then its end, and `sizes` counts each region's words."""

    words: Sequence[str]
    sizes: Sequence[int]
    bits: Floats
    unknown: Sequence[bool]


def scored_rows(stimuli: Stimuli, sentences: list[list[Region]], scores: Sequence[Scored], unit: Unit) -> Rows:
    """The rows in the source's order, each once for every `unit` that it holds."""
    texts = list(dict.fromkeys(cell.column for cell in sentences[0]))
    varying = stimuli.varying([[cell.row for cell in cells] for cells in sentences])
    is_wide = len(texts) > 1 and unit != "sentence"
    kept = [column for column in range(len(stimuli.header)) if unit != "sentence" or column not in varying]
    if dropped := [stimuli.header[column] for column in sorted(varying - set(texts)) if column not in kept]:
        note(f"{some(dropped)}: left out, as a sentence's rows differ there")
    joins = unit == "sentence" and bool(varying.intersection(texts) or len(texts) > 1)
    found: list[tuple[int, list[Any]]] = []
    for number, (cells, scored) in enumerate(zip(sentences, scores, strict=True), 1):
        for cell, values in _UNITS[unit](cells, scored):
            row, is_end = stimuli.rows[cell.row], cell.column < 0
            own = [None if is_end and column in varying else row[column] for column in kept]
            region = [None if is_end else stimuli.header[cell.column]] * is_wide
            found.append((cell.row, [*own, number, *region, *[" ".join(scored.words)] * joins, *values]))
    added = ["sentence_id", *["region"] * is_wide, *["sentence"] * joins, *_COLUMNS[unit]]
    header = [stimuli.header[column] for column in kept]
    for name in added:
        taken, own_name = {column_name(str(other)) for other in header}, name
        while own_name in taken:
            own_name = f"synlm_{own_name}"
        if own_name != name:
            note(f"the table has a column {name} already, so the new one is {own_name}")
        header.append(own_name)
    return Rows(header, [row for _, row in sorted(found, key=lambda pair: pair[0])], kept)


def _words(cells: list[Region], scored: Scored) -> list[tuple[Region, list[Any]]]:
    """The end follows the sentence's last row, in no column. A row with no words stays, with no score."""
    owners = [cell for cell, size in zip(cells, scored.sizes, strict=True) for _ in range(size)]
    marked = zip(owners, scored.words, scored.bits.tolist(), scored.unknown, strict=False)
    found = [(cell, [place, word, bits, int(unknown)]) for place, (cell, word, bits, unknown) in enumerate(marked, 1)]
    filled = {cell.row for cell in owners}
    empty = {cell.row: cell for cell in cells if cell.row not in filled}
    rows: list[tuple[Region, list[Any]]] = [*found, *((cell, [None, None, None, 0]) for cell in empty.values())]
    if not math.isnan(end := float(scored.bits[-1])):
        rows.append((Region(max(cell.row for cell in cells), -1, ""), [len(owners) + 1, END_TOKEN, end, 0]))
    return rows


def _regions(cells: list[Region], scored: Scored) -> list[tuple[Region, list[Any]]]:
    rows, start = [], 0
    for cell, size in zip(cells, scored.sizes, strict=True):
        own = slice(start, start := start + size)
        rows.append((cell, [size, float(scored.bits[own].sum()) if scored.words else None, sum(scored.unknown[own])]))
    return rows


def _sentence(cells: list[Region], scored: Scored) -> list[tuple[Region, list[Any]]]:
    end = None if math.isnan(scored.bits[-1]) else float(scored.bits[-1])
    total = float(scored.bits[:-1].sum()) + (end or 0) if scored.words else None
    return [(cells[0], [len(scored.words), total, end, sum(scored.unknown)])]


_UNITS: dict[str, Callable[[list[Region], Scored], list[tuple[Region, list[Any]]]]] = {
    "word": _words,
    "region": _regions,
    "sentence": _sentence,
}
_COLUMNS = {
    "word": ("token_id", "token", "surprisal", "unknown"),
    "region": ("words", "surprisal", "unknown"),
    "sentence": ("words", "surprisal", "end_surprisal", "unknown"),
}
