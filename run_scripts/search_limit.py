"""Beam perplexity and search error of saved top-down RNNGs, with and without a limit on NT actions in a row.

    python run_scripts/search_limit.py RUN_FOLDER --model rnng-td --sentences 300

The folder comes from `synlm wordorder --save-models`. Every figure is of the same test trees. The third line of
each model also renormalises over the allowed actions, as rnng-pytorch does.
"""

import argparse
from pathlib import Path

from hf_synlm.arrays import perplexity
from hf_synlm.corpora.folds import Corpus, Fold
from hf_synlm.grammar.loading import load_grammar
from hf_synlm.models.loading import load_checkpoint, silence_progress_bars
from hf_synlm.runs.store import RunFolder
from hf_synlm.scoring.groups import derivation_nats
from hf_synlm.scoring.syntactic import beam_measurements
from hf_synlm.search.beam import Beam
from hf_synlm.training.group import Group


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--model", default="rnng-td")
    parser.add_argument("--sentences", type=int, default=300)
    parser.add_argument("--limit", type=int, default=8)
    parser.add_argument("--beam-size", type=int, default=100)
    parser.add_argument("--word-beam-size", type=int, default=10)
    options = parser.parse_args()
    silence_progress_bars()
    folder = RunFolder.existing(options.run)
    config = folder.description["config"]
    grammar = load_grammar(config["grammar"])
    print("fold\torder\tcomp\tlimit\trenormalised\tperplexity\tgold_perplexity\tsearch_error\tbracket_f1")
    for key in (key for key in folder.results if key[0] == options.model):
        _, index, order, comp = key
        fold = Fold(
            grammar, index, config["sentences"], config["seed"], config["tokenizer"], config["max_train_length"]
        )
        test = Corpus(fold, order, comp).test.first(options.sentences)
        model, _, encoding = load_checkpoint(str(folder.checkpoint(key)))
        group = Group(model)
        gold = perplexity(derivation_nats(group, [encoding.encode(test)]).sum(), len(test.sentences.tokens))
        for limit, renormalise in ((None, False), (options.limit, False), (options.limit, True)):
            beam = Beam(
                size=options.beam_size, word_size=options.word_beam_size, max_nt_run=limit, renormalise=renormalise
            )
            [found] = beam_measurements(group, encoding, [test], beam)
            figures = (found.perplexity, gold, found.extras["search_error"], found.extras["bracket_f1"])
            print(
                index,
                order,
                comp,
                limit or "none",
                renormalise,
                *(f"{figure:.2f}" for figure in figures),
                sep="\t",
                flush=True,
            )


if __name__ == "__main__":
    main()
