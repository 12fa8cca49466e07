"""The bits that each beam loses against the guided search, and its CPU time.

The time is given as a multiple of that of the paper's beam (100, 10, 1).
"""

import math
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from common import parser_for

import hf_synlm
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.data.texts import CorpusTexts
from hf_synlm.models.language_model import Method
from hf_synlm.search.beam import Beam, WideningBeam
from hf_synlm.studies.comparison.files import checkpoint_folder
from hf_synlm.trees.parses import grammar_parses

COMP = "L"


def compare(model, order, rows, beams):
    corpus = Corpus(Fold(hf_synlm.load_grammar()), order, COMP)
    test = corpus.test.take(rows)
    words = len(test.sentences.tokens)
    parses = grammar_parses(corpus.grammar, test)
    guided = model.score(CorpusTexts(test, parses), Method(beam=Beam())).sentence_nats
    seconds = []
    for name, beam in beams.items():
        start = time.process_time()
        scores = model.score(CorpusTexts(test), Method(beam=beam))
        seconds.append(time.process_time() - start)
        lost = (scores.sentence_nats - guided) / math.log(2)
        print(
            f"{order}, {name}: loses {lost.sum() / words:.3f} bits a word, "
            f"and over 1 bit in {np.mean(lost > 1):.0%} of sentences; "
            f"{seconds[-1]:.3g} CPU seconds, {seconds[-1] / seconds[0]:.2f} times the paper's",
            flush=True,
        )


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--model", default="srnng-td", help="an RNNG or a Transformer Grammar")
    parser.add_argument("--orders", nargs="+", default=["LLLLLL", "RRRRRR"])
    parser.add_argument(
        "--run", type=Path, help="a run folder that keeps the trained models, or has them already"
    )
    parser.add_argument("--sentences", type=int, default=150, help="test sentences")
    parser.add_argument("--skip", type=int, default=0, help="leave out so many before them")
    parser.add_argument(
        "--fixed", type=int, nargs="*", default=[], help="also fixed beams of these sizes"
    )
    options = parser.parse_args()
    beams = {"the paper's": Beam(), "widening": WideningBeam()}
    beams |= {
        f"fixed at {size}": Beam(size=size, word_size=size, fast_track=size // 10)
        for size in options.fixed
    }
    with tempfile.TemporaryDirectory() as temporary:
        run = options.run or Path(temporary)
        folders = {
            order: run / checkpoint_folder(options.model, 0, order, COMP)
            for order in options.orders
        }
        missing = [order for order, folder in folders.items() if not folder.is_dir()]
        if missing:
            hf_synlm.wordorder(
                run,
                models=[options.model],
                folds=0,
                orders=missing,
                comp=COMP,
                search_sentences=5,
                save_models=True,
            )
        torch.set_num_threads(1)
        for order, folder in folders.items():
            model = hf_synlm.load_model(folder, device="cpu")
            compare(model, order, options.skip + np.arange(options.sentences), beams)


if __name__ == "__main__":
    main()
