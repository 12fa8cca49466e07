"""The time and memory of `synlm contrast` on a large table, beside a script in pandas."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import parser_for, run_command, timed

PEER = """
import sys, pandas as pd, scipy.stats
rows = pd.read_csv(sys.argv[1])
for unit in ("reader", "item"):
    means = rows.pivot_table("rt", ["region", unit], ["verb", "comma"])
    effects = means["ambiguous"] - means["plain"]
    for _, region in effects.groupby("region"):
        scipy.stats.ttest_rel(region["no"], region["yes"])
"""


def experiment(rows):
    """Return the reading times of a 2 × 2 Latin square with 100 items of 10 words."""
    reader, item, region = np.unravel_index(np.arange(rows), (rows // 1000 + 1, 100, 10))
    condition = (reader + item) % 4
    columns = {
        "reader": reader,
        "item": item,
        "verb": np.where(condition % 2, "ambiguous", "plain"),
        "comma": np.where(condition // 2, "yes", "no"),
        "region": region,
        "word": [f"word{number}" for number in 10 * item + region],
        "rt": np.random.default_rng(0).lognormal(5.7, 0.3, rows).round(2),
    }
    return pd.DataFrame(columns)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "times.csv"
        experiment(rows).to_csv(path, index=False)
        comparisons = ["verb: ambiguous vs plain", "comma: no vs yes"]
        flags = ["--value", "rt", "--over", "reader,item", "--by", "region"]
        seconds, peak = run_command("contrast", path, *comparisons, *flags)
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        peer, _ = timed(subprocess.check_call, [sys.executable, "-c", PEER, path])
    print(
        f"{rows:,} rows: {seconds:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU) and "
        f"{peak / 1e9:.2f} GB, {seconds / peer:.1f} times as long as pandas and SciPy"
    )


if __name__ == "__main__":
    main()
