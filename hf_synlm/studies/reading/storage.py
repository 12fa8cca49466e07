"""A study's `Trials` as one Parquet file, so that a run folder needs none of the user's files.

`Trials` holds the user's table, and all that the regression takes from it. A word is one place in
one text, and has a row for each reader.

The file has a row for each row of the user's table, and these columns:

- `word` is the number of the row's word, and `form` is that word as it was shown.
- `texts`, `items` and `sentences` number the word's text, item and sentence. `places` is its place
  in the text, and `log_frequency` and `predictor/N` are its predictors.
- `response/N` is a measure to be fitted, and `status/N` says whether the row is left out, and why.
- `term/N` is the value of a term of the baseline's formula, and `level/N` is its level's number.
- `given/N` is one of the user's own columns.

N counts from 0, since a user's table may repeat a name or leave it empty. The names are in the
file's metadata, with the reason that each status stands for and the label of each level.
"""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import parquet

from hf_synlm.io.errors import loading
from hf_synlm.io.overwriting import require_not_output
from hf_synlm.studies.reading.terms import Term
from hf_synlm.studies.reading.words import Response, Trials, Words

TABLE_FILE = "table.parquet"
STIMULI_FILE = "stimuli.parquet"  # the stimuli of --predict, which are stored as `Trials` too
_ROWS_AT_ONCE = 100_000
_METADATA_KEY = b"hf_synlm"
# These arrays of `Words` are stored under their own names.
_OF_WORDS = ("texts", "items", "places", "sentences", "log_frequency")


def trials_file(trials: Trials) -> bytes:
    """Return the content of the file that stores these trials."""
    names = {
        "given": list(trials.rows.columns),
        "predictors": list(trials.words.predictors),
        "responses": {name: response.reasons for name, response in trials.responses.items()},
        "terms": [[term.name, term.levels] for term in trials.terms],
        "has_single_rows": trials.has_single_rows,  # If not, a word's rows are averaged.
    }
    metadata = {_METADATA_KEY: json.dumps(names)}
    schema = _part(trials, slice(0, 1)).schema.with_metadata(metadata)
    written = io.BytesIO()
    with parquet.ParquetWriter(written, schema, compression="zstd", use_dictionary=False) as file:
        for start in range(0, len(trials.rows), _ROWS_AT_ONCE):
            file.write_table(_part(trials, slice(start, start + _ROWS_AT_ONCE)))
    pyarrow.default_memory_pool().release_unused()  # or Arrow would keep the memory for itself
    return written.getvalue()


def _part(trials: Trials, rows: slice) -> pyarrow.Table:
    """Return some `rows` of the file. A word's values are repeated on each of its rows."""
    words = trials.words
    word_of_row = trials.word_of_row[rows]
    columns: dict[str, Any] = {"word": word_of_row}
    columns["form"] = [words.forms[word] for word in word_of_row.tolist()]
    for name in _OF_WORDS:
        columns[name] = getattr(words, name)[word_of_row]
    for number, values in enumerate(words.predictors.values()):
        columns[f"predictor/{number}"] = values[word_of_row]
    for number, response in enumerate(trials.responses.values()):
        columns[f"response/{number}"] = response.values[rows]
        columns[f"status/{number}"] = response.statuses[rows]
    for number, term in enumerate(trials.terms):
        columns[f"term/{number}"] = term.values[rows]
        columns[f"level/{number}"] = term.codes[rows]
    for number, (_, cells) in enumerate(trials.rows.iloc[rows].items()):
        columns[f"given/{number}"] = pyarrow.array(cells)
    return pyarrow.table(columns)


def read_trials(path: Path) -> Trials:
    """Read the trials from the file at `path`, whose content `trials_file` made.

    Raises:
        InputError: If the file is missing or damaged.
    """
    require_not_output(path)
    what = f"the stored table {path}"
    # `loading` makes an `InputError` of a failure, such as these two from missing metadata.
    with loading(what, KeyError, TypeError), parquet.ParquetFile(path) as file:
        trials = _trials(file)
    pyarrow.default_memory_pool().release_unused()
    return trials


def _trials(file: parquet.ParquetFile) -> Trials:
    names = json.loads(file.metadata.metadata[_METADATA_KEY])

    def stored(name: str) -> Any:
        return file.read([name], use_threads=False).column(name)

    def array(name: str) -> np.ndarray:
        return np.array(stored(name))

    word_of_row = array("word")
    # Every word has at least one row, and its values are read from the first.
    _, first_rows = np.unique(word_of_row, return_index=True)
    # Equal forms share one string, which saves memory.
    forms = stored("form").take(first_rows).combine_chunks().dictionary_encode()
    different_forms = np.array(forms.dictionary.to_pylist(), object)
    predictors = {}
    for number, name in enumerate(names["predictors"]):
        predictors[name] = array(f"predictor/{number}")[first_rows]
    words = Words(
        forms=different_forms[forms.indices.to_numpy()].tolist(),
        predictors=predictors,
        **{name: array(name)[first_rows] for name in _OF_WORDS},
    )
    responses = {}
    for number, (name, reasons) in enumerate(names["responses"].items()):
        responses[name] = Response(array(f"response/{number}"), array(f"status/{number}"), reasons)
    terms = []
    for number, (name, levels) in enumerate(names["terms"]):
        terms.append(Term(name, array(f"term/{number}"), array(f"level/{number}"), levels))
    given = {}
    for number in range(len(names["given"])):
        cells = stored(f"given/{number}")
        is_text = not pyarrow.types.is_primitive(cells.type)
        given[number] = cells.to_pandas() if is_text else np.array(cells)
    rows = pd.DataFrame(given, copy=False).set_axis(names["given"], axis=1)
    return Trials(rows, word_of_row, words, responses, terms, names["has_single_rows"])
