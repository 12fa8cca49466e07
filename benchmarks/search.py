"""The time of the beam search, of the guided search, and of the sum over the grammar's parses.

The last two include the time to find those parses.
"""

import math
import time

import torch
from common import parser_for

from hf_synlm import load_grammar
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.data.texts import CorpusTexts
from hf_synlm.models.language_model import Method
from hf_synlm.models.neural.group_model import GroupModel
from hf_synlm.models.registry import Registry
from hf_synlm.search.beam import Beam
from hf_synlm.training.group import Group
from hf_synlm.training.loop import Training
from hf_synlm.trees.parses import grammar_parses

# Search is timed on a model that has learnt something, which small batches give in one epoch.
QUICK = {"epochs": 1, "batch_size": 32, "learning_rate": 3e-3}


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--model", default="srnng-td", help="a neural model of actions")
    parser.add_argument("--order", default="RRRRRR")
    parser.add_argument("--train", type=int, default=16_000, help="training sentences")
    parser.add_argument("--test", type=int, default=2_000, help="sentences to score")
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    corpus = Corpus(Fold(load_grammar()), options.order, options.order[1])
    design = Registry().design(options.model)
    trees = corpus.train.first(options.train)
    test = corpus.test.first(options.test)
    encoding = corpus.fold.encoding(design.strategy)
    architecture = design.architecture
    group = Group(architecture.build(design.fields, encoding, trees))
    recipe = architecture.recipe.model_copy(update=QUICK)
    Training(group, [encoding.encode(trees)], recipe, seed=0).run()
    model = GroupModel(design.name, group, encoding)

    def beam(forest):
        return model.score(CorpusTexts(forest), Method(trees="search", beam=Beam()))

    def guided(forest):
        parses = grammar_parses(corpus.grammar, forest)
        return model.score(CorpusTexts(forest, parses), Method(beam=Beam()))

    def marginal(forest):
        parses = grammar_parses(corpus.grammar, forest)
        return model.score(CorpusTexts(forest, parses), Method(trees="sum"))

    seconds = {}
    for score in (beam, guided, marginal):
        score(test.first(1))  # compiles the kernels
        start = time.process_time()
        bits = score(test).total_nats / math.log(2) / len(test.sentences.tokens)
        seconds[score] = time.process_time() - start
        print(
            f"{design.name}, {score.__name__}, {len(test):,} sentences: "
            f"{seconds[score]:.3g} CPU seconds, "
            f"{seconds[score] / seconds[beam]:.1%} of the beam's; {bits:.3f} bits a word",
            flush=True,
        )


if __name__ == "__main__":
    main()
