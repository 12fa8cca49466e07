"""Test suites beside minicons, on the same sentences, model and cores; then memory, and word surprisals.

Needs `pip install minicons`. With `pip install wordsprobability`, its word surprisals are compared too.
"""

import importlib.util
import math
import re
import threading
from dataclasses import replace
from itertools import cycle, islice
from unittest import mock

import numpy as np
import pandas as pd
import psutil
from common import compare, parser_for, timed
from hf_synlm.evaluation.opening import model_scorer
from hf_synlm.evaluation.scorers.base import Method
from hf_synlm.evaluation.stimuli.typed import Preparation
from minicons.scorer import IncrementalLMScorer

import hf_synlm
from hf_synlm.evaluation.suites.files import read_suites
from hf_synlm.evaluation.suites.outcomes import outcomes_of
from hf_synlm.models.loading import load_checkpoint


def sentences_of(suites):
    conditions = (regions for suite in suites for item in suite.items for regions in item.conditions.values())
    return [" ".join(" ".join(regions.values()).split()) for regions in conditions]


def ours(scorer, suites, keeps_regions):
    return list(outcomes_of(scorer, suites, Method(), Preparation(), keeps_regions))


def theirs(peer, sentences, batch_size):
    """Sorted by length, which spares it most padding."""
    ordered = sorted(sentences, key=lambda sentence: len(peer.tokenizer(sentence).input_ids))
    for first in range(0, len(ordered), batch_size):
        peer.compute_stats(peer.prepare_text(ordered[first : first + batch_size], bos_token=True))


def peak_megabytes(function, *arguments):
    worker, peak = threading.Thread(target=function, args=arguments), 0
    worker.start()
    while worker.is_alive():
        peak = max(peak, psutil.Process().memory_info().rss)
        worker.join(0.02)
    return peak / 1e6


def report(name, sentences, found, expected):
    differences = abs(found.surprisal.to_numpy() - np.concatenate(expected))
    lengths = found.sentence_id.map(dict(enumerate((len(own.split()) for own in sentences), 1)))
    places = np.select([found.token_id == 1, found.token_id == lengths], ["first", "last"], "inner")
    summary = pd.Series(differences).groupby(places).agg(["median", "max"])
    print(f"bits from {name}, median and most:", *(f"{place} {a:.1e} {b:.1e};" for place, a, b in summary.itertuples()))


def compare_words(pair, peer, sentences):
    def words(**options):
        return hf_synlm.surprisal(sentences, pair, **options).query("token != '</s>'")

    for corrected in (False, True):
        options = {"bos_token": True, "surprisal": True, "base_two": True, "bow_correction": corrected}
        scored = peer.word_score_tokenized(sentences, str.split, **options)
        expected = [[bits for _, bits in own] for own in scored]
        report(f"minicons, bow_correction={corrected}", sentences, words(word_ends=corrected), expected)
    if importlib.util.find_spec("wordsprobability"):
        from wordsprobability import get_surprisal_per_word
        from wordsprobability.models.bow_lm import EnglishGpt2Small

        with mock.patch.object(EnglishGpt2Small, "_initialise_model", return_value=pair):
            expected = [get_surprisal_per_word("\n".join(sentences), "gpt2-small").surprisal / math.log(2)]
        report("wordsprobability", sentences, words(), expected)
        with mock.patch("hf_synlm.evaluation.scorers.pretrained._STARTS_A_WORD", re.compile("Ġ")):
            report("wordsprobability, were a line break no end of a word", sentences, words(), expected)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("paths", nargs="+", help="SyntaxGym or BLiMP files, or folders")
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--items", type=int, default=6, help="of each suite; fewer share less, which favours the peer")
    parser.add_argument("--batch-sizes", type=int, nargs="*", default=[8, 16, 32])
    options = parser.parse_args()
    whole = read_suites(options.paths)
    suites = [replace(suite, items=suite.items[: options.items]) for suite in whole]
    pair, sentences = load_checkpoint(options.model)[:2], sentences_of(suites)
    scorer, peer = model_scorer(pair), IncrementalLMScorer(pair[0], tokenizer=pair[1])
    compare_words(pair, peer, sentences[:: max(1, len(sentences) // 12)])
    if not options.batch_sizes:
        return
    largest = max(whole, key=lambda suite: len(suite.items))
    for count in (1_000, 3_000):  # one batch of items, and three
        peak = peak_megabytes(ours, scorer, [replace(largest, items=list(islice(cycle(largest.items), count)))], False)
        print(f"{count} items of {largest.name}: at most {peak:.0f} MB", flush=True)
    seconds = {size: timed(theirs, peer, sentences, size)[0] for size in options.batch_sizes}
    print("minicons:", *(f"{own:.1f} s in batches of {size};" for size, own in seconds.items()))
    for what, keeps_regions in (("accuracy", False), ("every region", True)):
        own = timed(ours, scorer, suites, keeps_regions)[0]
        compare(f"{len(sentences)} sentences, {what}", own, "minicons at its best", min(seconds.values()))


if __name__ == "__main__":
    main()
