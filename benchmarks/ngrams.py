"""The time of the default word-order study beside KenLM's lmplz and query.

It also shows how that time grows with ten times the sentences.
"""

import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import compare, parser_for, run_study, timed

from hf_synlm import load_grammar
from hf_synlm.arrays import perplexity
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.devices import core_count
from hf_synlm.models.ngram.held_out import held_out

MODELS = 7_680  # in the default study
SAMPLED_ORDERS = ("LLLLLL", "RRRRRR", "LRRRRL", "RLLRLR")


def kenlm_perplexity(programs, stem, order):
    """Fit KenLM to the file `stem`.train, and return its perplexity on `stem`.test."""
    arpa = f"{stem}.{order}.arpa"
    estimate = [programs / "lmplz", "-o", str(order), "-S", "100M", "--discount_fallback"]
    estimate += ["--text", f"{stem}.train", "--arpa", arpa]
    subprocess.run(estimate, check=True, capture_output=True)
    query = [programs / "query", "-v", "summary", arpa]
    with Path(f"{stem}.test").open() as test:
        printed = subprocess.run(query, stdin=test, check=True, capture_output=True, text=True)
    return float(re.search(r"including OOVs:\s+(\S+)", printed.stdout)[1])


def sample_for_kenlm(folder):
    """Write some corpora for KenLM, and score them with our own n-gram models.

    Returns:
        Our perplexity per token, ends included, by each model's file stem and order.
    """
    fold = Fold(load_grammar())
    models = {}
    for corpus in (Corpus(fold, order, "L") for order in SAMPLED_ORDERS):
        for strategy in ("words", "td", "bu", "lc"):
            encoding = fold.encoding(strategy)
            stem = folder / f"{corpus.order}-{strategy}"
            train = encoding.encode(corpus.train)
            test = encoding.encode(corpus.test)
            tokens = encoding.tokens
            for suffix, sentences in ((".train", train), (".test", test)):
                lines = (" ".join(tokens[token] for token in row) + "\n" for row in sentences)
                stem.with_suffix(suffix).write_text("".join(lines))
            found = held_out(train, test, (3, 4, 5), len(tokens))
            predicted = len(test.tokens) + len(test)
            for order in (3, 4, 5):
                models[stem, order] = perplexity(found.totals(order)[1], predicted)
    return models


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--kenlm", type=Path, required=True, help="the folder with lmplz and query")
    parser.add_argument("--jobs", type=int, default=core_count())
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.jobs) as pool:
        models = sample_for_kenlm(Path(folder))
        peer, theirs = timed(
            lambda: list(pool.map(lambda model: kenlm_perplexity(options.kenlm, *model), models))
        )
    pairs = zip(theirs, models.values(), strict=True)
    difference = max(abs(kenlm / ours - 1) for kenlm, ours in pairs)
    print(
        f"KenLM's perplexities of {len(models)} models differ from ours by at most "
        f"{difference:.1e} of their value"
    )
    study = ["wordorder", "--jobs", options.jobs]
    seconds, peak = run_study(*study)
    what = f"{MODELS:,} models on {options.jobs} cores"
    compare(what, seconds, f"KenLM (from {len(models)})", peer * MODELS / len(models))
    print(f"peak memory of all processes: {peak / 1e9:.2f} GB")

    small, _ = run_study(*study, "--folds", 0, "--sentences", 20_000)
    large, _ = run_study(*study, "--folds", 0, "--sentences", 200_000)
    print(
        f"one fold: {small:.1f} s; with ten times the sentences {large:.1f} s, "
        f"{large / small:.1f} times as long"
    )
    # Starting and the report cost the same at any size, which flatters the ratio of one fold.
    fold_seconds = (seconds - small) / 4
    five_large_folds = large + 4 * (large - small + fold_seconds)
    print(f"five folds, projected: {five_large_folds / seconds:.1f} times as long")


if __name__ == "__main__":
    main()
