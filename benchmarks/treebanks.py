"""The time and memory of work on treebanks and on perturbed text.

The parts are the n-gram table of one fold, the growth of reordering with the text, the perturbing
of a very large text, and studies of a very large treebank.
"""

import gzip
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import parser_for, run_study, timed

from hf_synlm.data.sources.loading import open_source

ROOT_FORM = re.compile(rb"^\d+\t[^\t\n]+(?=(?:\t[^\t\n]*){4}\t0\t)", re.MULTILINE)


def table(folder, jobs):
    seconds, peak = run_study("wordorder", "--treebank", folder, "--folds", 0, "--jobs", jobs)
    print(
        f"12 n-gram rows on every order of one fold: {seconds:.1f} s, {peak / 1e9:.2f} GB",
        flush=True,
    )


def repeated(folder, times, scratch):
    """Write a file with a treebank's sentences so many times over, and return its path."""
    path = scratch / f"{times}.conllu"
    files = sorted(folder.glob("*.conllu*"))
    text = b"".join(
        gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        for file in files
    )
    with path.open("wb") as file:
        # A corpus of copies is refused, so each sentence's root gets the number of its copy.
        file.writelines(
            ROOT_FORM.sub(rb"\g<0>%d" % copy, text) if copy else text for copy in range(times)
        )
    return path


def reordering(folder, scratch):
    def read_and_reorder(path):
        source = open_source("orders", treebank=path)
        return len(source.arranged(source.trees, "LLLLL", "L").texts()), source

    def every_order(source):
        for order in source.orders.names:
            source.arranged(source.trees, order, "L")

    read_and_reorder(folder)  # loads the kernels
    whole, orders = {}, {}
    for times in (1, 10):
        whole[times], (_, source) = timed(read_and_reorder, repeated(folder, times, scratch))
        orders[times], _ = timed(every_order, source)
        words = source.description["words"]
        print(
            f"{words:,} words: read, reordered and spelt in {whole[times]:.2f} s; "
            f"32 orders in {orders[times]:.2f} s"
        )
    ratios = f"{whole[10] / whole[1]:.1f} and {orders[10] / orders[1]:.1f}"
    print(f"ten times the text takes {ratios} times as long")


def large_study(folder, times, jobs, scratch):
    path = repeated(folder, times, scratch)
    for study in (
        ["wordorder", "--treebank", path, "--orders", "LLLLL", "--comp", "L"],
        ["impossible", path],
    ):
        seconds, peak = run_study(*study, "--models", "5gram", "--folds", 0, "--jobs", jobs)
        print(
            f"{study[0]} on {times} times the treebank: {seconds:.0f} s, {peak / 1e9:.2f} GB",
            flush=True,
        )


def large_text(folder, words, language, scratch):
    source = open_source("orders", treebank=folder)
    path = scratch / "text.txt"
    times = math.ceil(words / source.description["words"])
    with path.open("w", encoding="utf-8") as file:
        file.writelines(["".join(line + "\n" for line in source.trees.texts())] * times)
    start = time.perf_counter()
    command = ["sample", "--text", path, "--perturb", language, "--out", scratch / "perturbed.txt"]
    process = subprocess.Popen([sys.executable, "-m", "hf_synlm", *command])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("sample failed")
    seconds = time.perf_counter() - start
    total = times * source.description["words"]
    print(
        f"{language} of {total:,} words: {seconds:.0f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB",
        flush=True,
    )


def main():
    parser = parser_for(__doc__)
    parser.add_argument(
        "treebank", type=Path, help="a folder of CoNLL-U files, such as UD_English-EWT"
    )
    parser.add_argument("--parts", default="table,reordering,text,study")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--words", type=int, default=100_000_000, help="of the large text")
    parser.add_argument("--language", default="partial-reverse", help="of the large text")
    parser.add_argument(
        "--times", type=int, default=20, help="copies of the treebank in the large study"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, scratch = options.treebank, Path(name)
        parts = {
            "table": lambda: table(folder, options.jobs),
            "reordering": lambda: reordering(folder, scratch),
            "text": lambda: large_text(folder, options.words, options.language, scratch),
            "study": lambda: large_study(folder, options.times, options.jobs, scratch),
        }
        for part in options.parts.split(","):
            parts[part]()


if __name__ == "__main__":
    main()
