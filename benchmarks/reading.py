"""`synlm reading`: a million rows, a term for each reader, and what the entropies cost.

The large tables are made up. Each run is the whole command, with five predictor columns, from
reading the file to writing words.csv and the report.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from common import parser_for

PREDICTORS = [f"predictor{number}" for number in range(5)]
COLUMNS = {"group": "item", "position": "zone", "response": "rt", "frequency": "frequency"}
WORDS_OF_A_TEXT = 500
# Each case has its words, its readers and its other flags.
CASES = {
    "readers": (5_000, 200, ["--reader=reader"]),
    "words": (1_000_000, 1, []),
    "single-rows": (5_000, 180, ["--reader=reader", "--baseline=reader", "--log"]),
}


def write_times(path, words, readers):
    """Write a row for each reader and word. Predictors have all their digits, as a model's do."""
    import numpy as np
    import pandas as pd

    random = np.random.RandomState(0)
    table = pd.DataFrame({"item": np.arange(words) // WORDS_OF_A_TEXT + 1})
    table["zone"] = np.arange(words) % WORDS_OF_A_TEXT + 1
    ranks = random.zipf(1.2, words) % 50_000 + 1
    table["word"] = [f"w{rank}" for rank in ranks]
    table["frequency"] = 7 - np.log10(ranks) + random.normal(0, 0.1, 50_001)[ranks]
    table[PREDICTORS] = random.gamma(3, 2, (words, len(PREDICTORS)))
    table = pd.concat(table.assign(reader=reader) for reader in range(readers))
    speeds = random.normal(5.6, 0.2, readers)[table.reader]
    table["rt"] = random.lognormal(speeds + 0.01 * table.predictor0, 0.3).round().astype(int)
    table.to_csv(path, index=False)


def cost(path, flags, checkout=None):
    """Return the command's CPU seconds and peak memory in GB, here or in another checkout."""
    named = COLUMNS | {"predictor": ",".join(PREDICTORS)}
    environment = os.environ | ({"PYTHONPATH": checkout} if checkout else {})
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-P", "-m", "hf_synlm", "reading", path, "--out", out, *flags]
        command += [f"--{name}={value}" for name, value in named.items()]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("the command failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9


def regression(name, peer):
    words, readers, flags = CASES[name]
    with tempfile.TemporaryDirectory() as scratch:
        path = str(Path(scratch, "times.csv"))
        # A command's peak memory includes its parent's, so another process makes the table.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(write_times, path, words, readers).result()
        seconds, gigabytes = cost(path, flags)
        size = f"{readers} by {words:,} words"
        print(f"{name}, {size}: {seconds:.1f} CPU seconds, {gigabytes:.2f} GB", flush=True)
        if peer and name != "single-rows":
            peer_seconds, peer_gigabytes = cost(path, flags, peer)
            ratios = f"{peer_seconds / seconds:.1f} and {peer_gigabytes / gigabytes:.1f} times"
            print(f"  the peer: {peer_seconds:.1f} s and {peer_gigabytes:.2f} GB, {ratios} as much")


def entropies(stories, model, repeats):
    import numpy as np
    import pandas as pd

    import hf_synlm

    def seconds(table, **settings):
        with tempfile.TemporaryDirectory() as out:
            start = time.process_time()
            hf_synlm.reading(table, out=out, model=model, **COLUMNS, **settings)
            return time.process_time() - start

    warnings.simplefilter("ignore", hf_synlm.InputWarning)
    words = pd.read_csv(stories, keep_default_na=False).rename(columns={"meanItemRT": "rt"})
    words["frequency"] = np.random.RandomState(0).uniform(1, 7, len(words))
    seconds(words[words.zone <= 50])  # imports, and the model's files
    alone = min(seconds(words) for _ in range(repeats))
    both = min(seconds(words, measures="entropy,renyi_entropy") for _ in range(repeats))
    print(f"{model} on {len(words):,} words: surprisal takes {alone:.1f} CPU seconds")
    print(f"  with both entropies {both:.1f}, which is {both / alone:.2f} times as long")


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--only", choices=[*CASES, "entropies"])
    parser.add_argument("--peer", help="a checkout of another version, to run on the same tables")
    parser.add_argument("--stories", help="Natural Stories' item, zone, word and meanItemRT")
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    if options.only == "entropies" and not options.stories:
        parser.error("the entropies need --stories")
    for case in CASES:
        if options.only in (None, case):
            regression(case, options.peer)
    if options.stories and options.only in (None, "entropies"):
        entropies(options.stories, options.model, options.repeats)
