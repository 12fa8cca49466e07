"""The default word-order run beside KenLM's lmplz and query, and its growth with ten times the sentences."""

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

MODELS = 7_680
SAMPLED_ORDERS = ("LLLLLL", "RRRRRR", "LRRRRL", "RLLRLR")


def kenlm_perplexity(programs, stem, order):
    arpa = f"{stem}.{order}.arpa"
    estimate = [
        programs / "lmplz",
        "-o",
        str(order),
        "-S",
        "100M",
        "--discount_fallback",
        "--text",
        f"{stem}.train",
        "--arpa",
        arpa,
    ]
    subprocess.run(estimate, check=True, capture_output=True)
    with Path(f"{stem}.test").open() as test:
        printed = subprocess.run(
            [programs / "query", "-v", "summary", arpa],
            stdin=test,
            check=True,
            capture_output=True,
            text=True,
        )
    return float(re.search(r"including OOVs:\s+(\S+)", printed.stdout)[1])


def sample_for_kenlm(folder):
    """Writes some corpora. Returns each model's files and order, and our perplexity in KenLM's unit."""
    fold, models = Fold(load_grammar()), {}
    for corpus in (Corpus(fold, order, "L") for order in SAMPLED_ORDERS):
        for strategy in ("words", "td", "bu", "lc"):
            encoding, stem = fold.encoding(strategy), folder / f"{corpus.order}-{strategy}"
            train, test, tokens = (
                encoding.encode(corpus.train),
                encoding.encode(corpus.test),
                encoding.tokens,
            )
            for suffix, sentences in ((".train", train), (".test", test)):
                stem.with_suffix(suffix).write_text(
                    "".join(" ".join(tokens[token] for token in row) + "\n" for row in sentences)
                )
            found = held_out(train, test, (3, 4, 5), len(tokens))
            for order in (3, 4, 5):
                models[stem, order] = perplexity(
                    found.totals(order)[1], len(test.tokens) + len(test)
                )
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
    difference = max(
        abs(kenlm / ours - 1) for kenlm, ours in zip(theirs, models.values(), strict=True)
    )
    print(
        f"KenLM's perplexities of {len(models)} models differ from ours by at most {difference:.1e} of their value"
    )
    seconds, peak = run_study("wordorder", "--jobs", options.jobs)
    compare(
        f"{MODELS:,} models on {options.jobs} cores",
        seconds,
        f"KenLM (from {len(models)})",
        peer * MODELS / len(models),
    )
    print(f"peak memory of all processes: {peak / 1e9:.2f} GB")

    small, large = (
        run_study("wordorder", "--jobs", options.jobs, "--folds", 0, "--sentences", size)[0]
        for size in (20_000, 200_000)
    )
    print(
        f"one fold: {small:.1f} s; with ten times the sentences {large:.1f} s, {large / small:.1f} times as long"
    )
    # Start-up and the report cost the same at any size, which flatters one fold. Five folds' ratio follows.
    fold_seconds = (seconds - small) / 4
    print(
        f"five folds, projected: {(large + 4 * (large - small + fold_seconds)) / seconds:.1f} times as long"
    )


if __name__ == "__main__":
    main()
