"""What the search does to the perplexities of saved syntactic models.

    python run_scripts/search_limit.py RUN_FOLDER --model rnng-td --sentences 300
    python run_scripts/search_limit.py RUN_FOLDER ... --model rnng-td --sums

The folders come from `synlm wordorder --save-models`. Every figure is of the same test trees.

The first form gives the beam's perplexity and search error with and without a limit on NT actions in a row, and
then also renormalised over the allowed actions, as rnng-pytorch does. The second gives 2 to the power of
bits_per_word for the gold tree, the beam, the guided beam and the sum over the grammar's parses, with the CPU
seconds of each on one thread. The last two include finding the parses.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from hf_synlm.evaluation.groups import derivation_nats, token_nats
from hf_synlm.evaluation.measurement import Measurement
from hf_synlm.evaluation.syntactic import beam_measurements, marginal_measurement

from hf_synlm.arrays import perplexity
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.grammar.loading import load_grammar
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.models.loading import load_checkpoint
from hf_synlm.search.beam import Beam
from hf_synlm.studies.comparison.files import checkpoint_folder
from hf_synlm.studies.folder import RunFolder
from hf_synlm.training.group import Group
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.parses import grammar_parses

LIMIT_COLUMNS = ["limit", "renormalised", "perplexity", "gold_perplexity", "search_error", "bracket_f1"]
SUM_COLUMNS = ["trees", "perplexity", "search_error", "seconds"]


def limits(group: Group, encoding: Encoding, test: Forest, beam: Beam, most: int) -> Iterator[list[object]]:
    gold = perplexity(derivation_nats(group, [encoding.encode(test)]).sum(), len(test.sentences.tokens))
    for limit, renormalise in ((None, False), (most, False), (most, True)):
        changed = beam.model_copy(update={"max_nt_run": limit, "renormalise": renormalise})
        [found] = beam_measurements(group, encoding, [test], changed)
        figures = (found.perplexity, gold, found.extras["search_error"], found.extras["bracket_f1"])
        yield [limit or "none", renormalise, *figures]


def sums(group: Group, encoding: Encoding, test: Forest, beam: Beam, grammar: Grammar) -> Iterator[list[object]]:
    def measured(trees: str, own: Forest) -> Measurement:
        if trees == "gold":
            return Measurement(0, derivation_nats(group, [encoding.encode(own)]).sum())
        if trees == "beam":
            return beam_measurements(group, encoding, [own], beam)[0]
        parses = grammar_parses(grammar, own)
        if trees == "guided":
            return beam_measurements(group, encoding, [own], beam, [parses])[0]
        return marginal_measurement(lambda sequences: token_nats(group, [sequences])[0], encoding, own, parses)

    for trees in ("gold", "beam", "guided", "marginal"):
        measured(trees, test.first(1))  # compiles the kernels
        start = time.process_time()
        found = measured(trees, test)
        per_word = 2 ** found.bits_per_word(len(test.sentences.tokens))
        yield [trees, per_word, found.extras.get("search_error", ""), time.process_time() - start]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path, nargs="+")
    parser.add_argument("--model", default="rnng-td")
    parser.add_argument("--sentences", type=int, default=300)
    parser.add_argument("--limit", type=int, default=8)
    parser.add_argument("--beam-size", type=int, default=100)
    parser.add_argument("--word-beam-size", type=int, default=10)
    parser.add_argument("--fast-track", type=int, default=1)
    parser.add_argument("--sums", action="store_true", help="compare gold, beam, guided and marginal")
    options = parser.parse_args()
    if options.sums:
        torch.set_num_threads(1)
    beam = Beam(size=options.beam_size, word_size=options.word_beam_size, fast_track=options.fast_track)
    saved = [
        (folder, key[1:], path)
        for folder in map(RunFolder.existing, options.run)
        for key in dict.fromkeys((options.model, *key[1:]) for key in folder.results)
        if (path := folder.path / checkpoint_folder(*key)).is_dir()
    ]
    if not saved:
        parser.error(f"no {options.model} is saved there: run the study with --save-models")
    print("fold", "order", "comp", *(SUM_COLUMNS if options.sums else LIMIT_COLUMNS), sep="\t")
    for folder, (index, order, comp), path in saved:
        config = folder.description["config"]
        settings = (config[name] for name in ("sentences", "seed", "tokenizer", "max_train_length"))
        corpus = Corpus(Fold(load_grammar(config["grammar"]), index, *settings), order, comp)
        model, _, encoding = load_checkpoint(str(path))
        given = Group(model), encoding, corpus.test.first(options.sentences), beam
        for row in sums(*given, corpus.grammar) if options.sums else limits(*given, options.limit):
            cells = (f"{cell:.2f}" if isinstance(cell, float) else cell for cell in row)
            print(index, order, comp, *cells, sep="\t", flush=True)


if __name__ == "__main__":
    main()
