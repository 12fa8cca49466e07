"""Measure what the beam search does to the perplexities of saved syntactic models.

    python run_scripts/search_limit.py RUN_FOLDER --model rnng-td --sentences 300
    python run_scripts/search_limit.py RUN_FOLDER ... --model rnng-td --sums

The folders come from `synlm wordorder --save-models`. Every figure is of the same test trees.

The first form gives the beam's perplexity and search error, without and with a limit on the NT
actions in a row. It then also renormalises over the allowed actions, as rnng-pytorch does.

The second form gives 2 to the power of bits_per_word for the gold tree, the beam, the guided beam
and the sum over the grammar's parses. It also gives the CPU seconds of each on one thread, which
for the last two include finding the parses.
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
from hf_synlm.io.errors import InputError, error_at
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
    """Yield the rows under `LIMIT_COLUMNS`.

    Args:
        model: A syntactic model.
        test: The test trees.
        beam: The beam's sizes.
        most: The limit on NT actions in a row.
    """
    words = len(test.sentences.tokens)
    gold = model.score(CorpusTexts(test), Method(trees="given"))
    for limit, renormalise in ((None, False), (most, False), (most, True)):
        changed = beam.model_copy(update={"max_nt_run": limit, "renormalise": renormalise})
        found = model.score(CorpusTexts(test), Method(trees="search", beam=changed))
        yield [
            limit or "none",
            renormalise,
            perplexity(found.total_without_ends, words),
            perplexity(gold.total_nats, words),
            search_error(found, gold),
            found.summary["bracket_f1"],
        ]


def sums(
    model: LanguageModel, test: Forest, beam: Beam, grammar: Grammar
) -> Iterator[list[object]]:
    """Yield the rows under `SUM_COLUMNS`.

    Args:
        model: A syntactic model.
        test: The test trees.
        beam: The beam's sizes.
        grammar: The true grammar, whose parses guide the beam and are summed.
    """

    def scored(trees: Forest, method: Method, with_parses: bool) -> Scores:
        parses = grammar_parses(grammar, trees) if with_parses else None
        return model.score(CorpusTexts(trees, parses), method)

    given, search = Method(trees="given"), Method(trees="search", beam=beam)
    ways = [
        ("gold", given, False),
        ("beam", search, False),
        ("guided", search, True),
        ("marginal", Method(trees="sum"), True),
    ]
    gold = scored(test, given, with_parses=False)
    for name, method, with_parses in ways:
        scored(test.first(1), method, with_parses)  # compiles the kernels
        start = time.process_time()
        found = scored(test, method, with_parses)
        per_word = perplexity(found.total_nats, len(test.sentences.tokens))
        error = search_error(found, gold) if method is search else ""
        yield [name, per_word, error, time.process_time() - start]


def saved_models(runs: list[Path], model: str) -> Iterator[tuple[Path, RunFolder, int, str, str]]:
    """Yield each checkpoint of `model` in the `runs`, with its folder, fold, order and comp."""
    for folder in map(RunFolder.existing, runs):
        for fold, order, comp in dict.fromkeys(tuple(place) for _, *place in folder.results):
            path = folder.path / checkpoint_folder(model, fold, order, comp)
            if path.is_dir():
                yield path, folder, fold, order, comp


def fold_of(folder: RunFolder, index: int) -> Fold:
    """Sample the fold `index` of a run `folder` again, with the words that its models learnt."""
    config = folder.description["config"]
    if load_grammar(config["grammar"]).digest != folder.description["grammar_digest"]:
        cause = f"its trees are not those of the grammar {config['grammar']}"
        cure = "give a run on a grammar whose file has not changed since"
        raise error_at(folder.path, None, f"{cause}; {cure}")
    lexicon_seed = config.get("lexicon_seed")
    if lexicon_seed == "fold":
        lexicon_seed = index + 1
    settings = (config[name] for name in ("sentences", "seed", "tokenizer", "max_train_length"))
    return Fold(load_grammar(config["grammar"], lexicon_seed), index, *settings)


def main() -> None:
    """Print a table with tabs, one row at a time."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("run", type=Path, nargs="+", help="run folders with saved models")
    add("--model", default="rnng-td", help="the model whose checkpoints are scored")
    add("--sentences", type=int, default=300, help="how many test sentences to score")
    add("--limit", type=int, default=8, help="the limit on NT actions in a row")
    add("--beam-size", type=int, default=100)
    add("--word-beam-size", type=int, default=10)
    add("--fast-track", type=int, default=1)
    add("--sums", action="store_true", help="compare gold, beam, guided and marginal")
    options = parser.parse_args()
    if options.sums:
        torch.set_num_threads(1)
    beam = Beam(
        size=options.beam_size, word_size=options.word_beam_size, fast_track=options.fast_track
    )
    saved = list(saved_models(options.run, options.model))
    if not saved:
        parser.error(f"no {options.model} is saved there: run the study with --save-models")
    print("fold", "order", "comp", *(SUM_COLUMNS if options.sums else LIMIT_COLUMNS), sep="\t")
    for path, folder, index, order, comp in saved:
        try:
            corpus = Corpus(fold_of(folder, index), order, comp)
        except InputError as error:
            parser.error(str(error))
        model = load_model(path, device="cpu")
        test = corpus.test.first(options.sentences)
        if options.sums:
            rows = sums(model, test, beam, corpus.grammar)
        else:
            rows = limits(model, test, beam, options.limit)
        for row in rows:
            cells = (f"{cell:.2f}" if isinstance(cell, float) else cell for cell in row)
            print(index, order, comp, *cells, sep="\t", flush=True)


if __name__ == "__main__":
    main()
