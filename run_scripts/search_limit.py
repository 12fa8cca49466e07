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

from hf_synlm.arrays import perplexity
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.data.texts import CorpusTexts
from hf_synlm.grammar.loading import load_grammar
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.models.language_model import LanguageModel, Method
from hf_synlm.models.loading import load_model
from hf_synlm.models.neural.lines import search_error
from hf_synlm.models.scores import Scores
from hf_synlm.search.beam import Beam
from hf_synlm.studies.comparison.files import checkpoint_folder
from hf_synlm.studies.folder import RunFolder
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.parses import grammar_parses

LIMIT_COLUMNS = [
    "limit",
    "renormalised",
    "perplexity",
    "gold_perplexity",
    "search_error",
    "bracket_f1",
]
SUM_COLUMNS = ["trees", "perplexity", "search_error", "seconds"]


def limits(model: LanguageModel, test: Forest, beam: Beam, most: int) -> Iterator[list[object]]:
    gold, words = model.score(CorpusTexts(test), Method(trees="given")), len(test.sentences.tokens)
    for limit, renormalise in ((None, False), (most, False), (most, True)):
        changed = beam.model_copy(update={"max_nt_run": limit, "renormalise": renormalise})
        found = model.score(CorpusTexts(test), Method(trees="search", beam=changed))
        perplexities = (
            perplexity(found.total_without_ends, words),
            perplexity(gold.total_nats, words),
        )
        yield [
            limit or "none",
            renormalise,
            *perplexities,
            search_error(found, gold),
            found.summary["bracket_f1"],
        ]


def sums(
    model: LanguageModel, test: Forest, beam: Beam, grammar: Grammar
) -> Iterator[list[object]]:
    def scored(own: Forest, method: Method, with_parses: bool) -> Scores:
        return model.score(
            CorpusTexts(own, grammar_parses(grammar, own) if with_parses else None), method
        )

    given, search = Method(trees="given"), Method(trees="search", beam=beam)
    ways = {"gold": (given, False), "beam": (search, False), "guided": (search, True)}
    gold = scored(test, *ways["gold"])
    for name, (method, with_parses) in (ways | {"marginal": (Method(trees="sum"), True)}).items():
        scored(test.first(1), method, with_parses)  # compiles the kernels
        start = time.process_time()
        found = scored(test, method, with_parses)
        per_word = perplexity(found.total_nats, len(test.sentences.tokens))
        yield [
            name,
            per_word,
            search_error(found, gold) if method is search else "",
            time.process_time() - start,
        ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("run", type=Path, nargs="+")
    parser.add_argument("--model", default="rnng-td")
    parser.add_argument("--sentences", type=int, default=300)
    parser.add_argument("--limit", type=int, default=8)
    parser.add_argument("--beam-size", type=int, default=100)
    parser.add_argument("--word-beam-size", type=int, default=10)
    parser.add_argument("--fast-track", type=int, default=1)
    parser.add_argument(
        "--sums", action="store_true", help="compare gold, beam, guided and marginal"
    )
    options = parser.parse_args()
    if options.sums:
        torch.set_num_threads(1)
    beam = Beam(
        size=options.beam_size, word_size=options.word_beam_size, fast_track=options.fast_track
    )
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
        given = load_model(path, device="cpu"), corpus.test.first(options.sentences), beam
        for row in sums(*given, corpus.grammar) if options.sums else limits(*given, options.limit):
            cells = (f"{cell:.2f}" if isinstance(cell, float) else cell for cell in row)
            print(index, order, comp, *cells, sep="\t", flush=True)


if __name__ == "__main__":
    main()
