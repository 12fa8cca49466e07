"""The time of test suites and of pseudo-log-likelihood, beside minicons.

Both use one model in float32, the same sentences and the same cores, and must give equal values.
This needs `pip install minicons`. After `pip install wordsprobability`, the part `words` compares
with that too.
"""

import importlib.util
import math
import re
import sys
import threading
import time
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from unittest import mock

import numpy as np
import pandas as pd
import psutil
from common import compare, parser_for
from minicons.scorer import IncrementalLMScorer, MaskedLMScorer

import hf_synlm
from hf_synlm.evaluation.suites.files import read_suites
from hf_synlm.evaluation.suites.outcomes import outcomes_of
from hf_synlm.models.language_model import Method
from hf_synlm.models.loading import load_checkpoint, load_model

# This is for a whole sentence. In float32, a token's bits are up to 1e-4 from those in float64.
EQUAL_BITS = 2e-3
COUNTS = (2_000, 20_000)  # one batch of pairs, and ten
PARTS = ("suites", "masked", "words", "memory")


def first_items(suites, count):
    return [replace(suite, items=suite.items[:count]) for suite in suites]


def sentences_of(suites):
    conditions = (
        regions for suite in suites for item in suite.items for regions in item.conditions.values()
    )
    return [" ".join(filter(None, regions.values())) for regions in conditions]


def sentence_bits(outcomes):
    """Add up the regions of each sentence, in the order of `sentences_of`."""
    frames = [
        pd.DataFrame(outcome.regions).assign(suite=number)
        for number, outcome in enumerate(outcomes)
    ]
    sentences = pd.concat(frames).groupby(["suite", "item", "condition"], sort=False)
    return sentences["bits"].sum().to_numpy()


def peer_bits(peer, prepare, sentences, batch_size):
    """Return each sentence's bits by minicons. Sorting them by length spares it most padding."""
    order = np.argsort([len(ids) for ids in peer.tokenizer(sentences).input_ids], kind="stable")
    bits = np.zeros(len(sentences))
    for batch in np.split(order, range(batch_size, len(order), batch_size)):
        scores = peer.compute_stats(prepare([sentences[number] for number in batch]))
        bits[batch] = [-sum(tokens) / math.log(2) for tokens in scores]
    return bits


def clocked(options, function, *arguments):
    clock = time.process_time if options.cpu_time else time.perf_counter
    start = clock()
    result = function(*arguments)
    return clock() - start, result


def peer_at_its_best(options, peer, prepare, sentences, batch_sizes):
    """Time minicons with each batch size, and return the seconds and bits of its fastest run."""
    peer_bits(peer, prepare, sentences[:1], 1)  # the first pass reads the weights from disk
    runs = {
        size: clocked(options, peer_bits, peer, prepare, sentences, size) for size in batch_sizes
    }
    times = [f"{seconds:.1f} s in batches of {size};" for size, (seconds, _) in runs.items()]
    print("minicons:", *times)
    return min(runs.values(), key=lambda run: run[0])


def require_equal(found, expected):
    difference = abs(found - expected).max()
    print(f"the sentences' bits differ by at most {difference:.1e}")
    if not difference < EQUAL_BITS:
        sys.exit("the values are not equal")


def time_suites(options, suites):
    network, tokenizer, _ = load_checkpoint(options.model)
    suites = first_items(suites, options.items)
    sentences = sentences_of(suites)
    model = load_model((network, tokenizer))
    peer = IncrementalLMScorer(network, tokenizer=tokenizer)
    prepare = partial(peer.prepare_text, bos_token=True)
    peer_seconds, expected = peer_at_its_best(
        options, peer, prepare, sentences, options.batch_sizes
    )
    verdicts = []
    for what, keeps_regions in (("accuracy", False), ("every region", True)):
        seconds, outcomes = clocked(options, outcomes_of, model, suites, Method(), keeps_regions)
        compare(
            f"{len(sentences)} sentences, {what}", seconds, "minicons at its best", peer_seconds
        )
        verdicts.append([outcome.correct.tolist() for outcome in outcomes])
    require_equal(sentence_bits(outcomes), expected)
    if verdicts[0] != verdicts[1]:
        sys.exit("the verdicts depend on whether regions are kept")


def time_masked(options, suites):
    suites = first_items([suite for suite in suites if suite.is_pairs] or suites[:1], options.pairs)
    sentences = sentences_of(suites)
    network, tokenizer, _ = load_checkpoint(options.masked_model, may_be_masked=True)
    peer = MaskedLMScorer(network, tokenizer=tokenizer)

    def prepare(batch):
        # minicons 0.3.39 tokenizes by a method that transformers 5 lacks, but it takes an encoding.
        return peer.prepare_text(tokenizer(batch, padding=True), PLL_metric="within_word_l2r")

    peer_seconds, expected = peer_at_its_best(
        options, peer, prepare, sentences, options.masked_batch_sizes
    )
    model = load_model((network, tokenizer))
    seconds, outcomes = clocked(options, outcomes_of, model, suites, Method(), True)
    what = f"{len(sentences)} sentences, pseudo-log-likelihood"
    compare(what, seconds, "minicons at its best", peer_seconds)
    require_equal(sentence_bits(outcomes), expected)


def report(name, sentences, found, expected):
    """Print how far our words' bits are from a peer's, for first, inner and last words."""
    differences = abs(found.surprisal.to_numpy() - np.concatenate(expected))
    length_of = {number: len(sentence.split()) for number, sentence in enumerate(sentences, 1)}
    lengths = found.sentence_id.map(length_of)
    places = np.select([found.token_id == 1, found.token_id == lengths], ["first", "last"], "inner")
    summary = pd.Series(differences).groupby(places).agg(["median", "max"])
    figures = [f"{place} {median:.1e} {most:.1e};" for place, median, most in summary.itertuples()]
    print(f"bits from {name}, median and most:", *figures)


def compare_words(options, suites):
    """Compare the surprisal of the words of a dozen sentences with that of the peers."""
    network, tokenizer, _ = load_checkpoint(options.model)
    pair = network, tokenizer
    sentences = sentences_of(first_items(suites, options.items))
    sentences = sentences[:: max(1, len(sentences) // 12)]
    peer = IncrementalLMScorer(network, tokenizer=tokenizer)

    def words(**keywords):
        return hf_synlm.surprisal(sentences, pair, **keywords).query("token != '</s>'")

    in_bits = {"bos_token": True, "surprisal": True, "base_two": True}
    for corrected in (False, True):
        rows = peer.word_score_tokenized(sentences, str.split, bow_correction=corrected, **in_bits)
        expected = [[bits for _, bits in row] for row in rows]
        name = f"minicons, bow_correction={corrected}"
        report(name, sentences, words(word_ends=corrected), expected)
    if not importlib.util.find_spec("wordsprobability"):
        return
    from wordsprobability import get_surprisal_per_word
    from wordsprobability.models.bow_lm import EnglishGpt2Small

    with mock.patch.object(EnglishGpt2Small, "_initialise_model", return_value=pair):
        nats = get_surprisal_per_word("\n".join(sentences), "gpt2-small").surprisal
    expected = [nats / math.log(2)]
    report("wordsprobability", sentences, words(), expected)
    with mock.patch("hf_synlm.models.pretrained.language_model._STARTS_A_WORD", re.compile("Ġ")):
        report("wordsprobability, were a line break no end of a word", sentences, words(), expected)


def peak_bytes(function, *arguments, **keywords):
    """Call a function, and return the most memory that this process had meanwhile."""
    worker = threading.Thread(target=function, args=arguments, kwargs=keywords)
    peak = 0
    worker.start()
    while worker.is_alive():
        peak = max(peak, psutil.Process().memory_info().rss)
        worker.join(0.02)
    return peak


def measure_memory(options, suites):
    """Print the peak memory of `suite` and of `surprisal`, on few and on many items.

    The first 100 items of the largest suite are repeated, so that the model's own work stays short.
    """
    model = load_model(options.model, device="cpu")
    largest = max(suites, key=lambda suite: len(suite.items))
    tables = {
        count: [replace(largest, items=list(islice(cycle(largest.items[:100]), count)))]
        for count in COUNTS
    }
    for count, repeated in tables.items():
        peak = peak_bytes(outcomes_of, model, repeated, Method())
        print(
            f"suite on {count:,} items of {largest.name}: at most {peak / 1e6:.0f} MB", flush=True
        )
    for count, repeated in tables.items():
        peak = peak_bytes(hf_synlm.surprisal, sentences_of(repeated)[:count], model)
        print(f"surprisal on {count:,} of their sentences: at most {peak / 1e6:.0f} MB", flush=True)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("paths", nargs="+", help="SyntaxGym files and minimal pairs, or folders")
    parser.add_argument(
        "--parts", nargs="+", choices=PARTS, default=PARTS[:2], help="what to measure"
    )
    parser.add_argument("--model", default="openai-community/gpt2", help="a causal model")
    parser.add_argument("--items", type=int, default=6, help="of each suite")
    parser.add_argument(
        "--batch-sizes",
        type=int,
        nargs="+",
        default=[8, 16, 32],
        help="of minicons; the best counts",
    )
    parser.add_argument(
        "--masked-model", default="google-bert/bert-base-cased", help="a masked model"
    )
    parser.add_argument(
        "--pairs", type=int, default=50, help="of each file of minimal pairs, for the masked model"
    )
    parser.add_argument(
        "--masked-batch-sizes", type=int, nargs="+", default=[2, 4, 16], help="the same, for it"
    )
    parser.add_argument(
        "--cpu-time", action="store_true", help="in place of the clock's, for a busy machine"
    )
    options = parser.parse_args()
    suites = read_suites(options.paths)
    parts = dict(zip(PARTS, (time_suites, time_masked, compare_words, measure_memory), strict=True))
    for part in options.parts:
        parts[part](options, suites)


if __name__ == "__main__":
    main()
