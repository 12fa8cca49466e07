"""`synlm reading`: what the entropies cost beside surprisal, and how the regressions grow with the rows.

TABLE has Natural Stories' columns item, zone, word and meanItemRT.
"""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import parser_for, run_study

import hf_synlm

COLUMNS = {
    "column": "word",
    "group": "item",
    "position": "zone",
    "response": "meanItemRT",
    "frequency": "frequency",
}
PREDICTORS = [f"predictor{number}" for number in range(5)]


def measured(table, **settings):
    """Seconds on the clock and of the processor, for a whole run with its report."""
    with tempfile.TemporaryDirectory() as folder:
        start = np.array([time.perf_counter(), time.process_time()])
        hf_synlm.reading(table, out=folder, **COLUMNS, **settings)
        return np.array([time.perf_counter(), time.process_time()]) - start


def entropies(words, model, repeats):
    measured(words[words.zone <= 50], model=model)  # imports, and the model's files
    kinds = [{}, {"measures": "entropy,renyi_entropy"}]
    alone, both = np.min(
        [[measured(words, model=model, **kind) for kind in kinds] for _ in range(repeats)], axis=0
    )
    print(
        f"{model} on {len(words):,} words: surprisal {alone[0]:.1f} s, with both entropies {both[0]:.1f} s"
    )
    print(
        f"  {both[0] / alone[0]:.2f} times as long, and {both[1] / alone[1]:.2f} times the processor's time"
    )


def regressions(words, path):
    """Each is the whole command, from reading the file to writing words.csv and the report."""
    flags = [
        f"--{name}={value}"
        for name, value in (COLUMNS | {"predictor": ",".join(PREDICTORS)}).items()
    ]
    tables = {
        "the table": words,
        "10 times the texts": pd.concat(
            words.assign(item=words.item + 1000 * copy) for copy in range(10)
        ),
        "10 readers": pd.concat(words.assign(reader=reader) for reader in range(10)),
    }
    for name, table in tables.items():
        table.to_csv(path, index=False)
        seconds, peak = run_study("reading", path, *flags)
        print(f"{name}, {len(table):,} rows: {seconds:.1f} s, {peak / 1e6:.0f} MB", flush=True)


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("table")
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--only", choices=["entropies", "regressions"])
    options = parser.parse_args()
    warnings.simplefilter("ignore", hf_synlm.InputWarning)
    words = pd.read_csv(options.table, keep_default_na=False)
    # Their values do not change the time.
    words[["frequency", *PREDICTORS]] = np.random.RandomState(0).gamma(
        3, 1, (len(words), 1 + len(PREDICTORS))
    )
    if options.only != "entropies":
        with tempfile.TemporaryDirectory() as scratch:
            regressions(words, Path(scratch, "times.csv"))
    if options.only != "regressions":
        entropies(words, options.model, options.repeats)
