"""The time of matching a pattern, beside plain NLTK, and the level of the gap's interval."""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from common import parser_for
from nltk.tgrep import tgrep_nodes
from nltk.tree import ParentedTree

from hf_synlm import load_grammar
from hf_synlm.data.sources.loading import open_source
from hf_synlm.data.withholding import Construction
from hf_synlm.trees.treebank import bracketed

ATTRACTORS = "/^NP_Subj_S/ << /^(Noun|Pronoun)_P/; /^NP_Subj_P/ << /^(Noun|Pronoun)_S/"


def cpu_seconds(function):
    start = time.process_time()
    result = function()
    return time.process_time() - start, result


def with_plain_nltk(pattern, lines):
    trees = map(ParentedTree.fromstring, lines)
    return [len(nodes) > 0 for nodes in tgrep_nodes(pattern, trees)]


def time_matching(name, source, trees, pattern, *, with_peer):
    construction = Construction.of(pattern)
    seconds, found = cpu_seconds(lambda: construction.matches(source.pattern_trees(trees)))
    line = f"{name}, {len(trees):,} sentences, {found.sum():,} match: {seconds:.1f} s of CPU"
    if with_peer:
        lines = bracketed(source.pattern_trees(trees))
        peer, expected = cpu_seconds(lambda: with_plain_nltk(pattern, lines))
        assert found.tolist() == expected
        line += f"; plain NLTK {peer:.1f} s, {peer / seconds:.1f} times as long"
    print(line, flush=True)
    return seconds


def print_levels(runs):
    import planted

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "agreement.cfg"
        path.write_text(planted.GRAMMAR)
        grammar = load_grammar(path)
    for shares_text in (False, True):
        for is_real in (False, True):
            found = planted.simulated_gaps(grammar, runs, is_real=is_real, shares_text=shares_text)
            mean = np.mean([estimate.mean for estimate in found])
            # A real construction's true gap is known only as the mean of all the runs.
            covered = planted.coverage(found, mean if is_real else 0)
            print(
                f"{'one corpus' if shares_text else 'fresh samples'}, "
                f"{'attractors' if is_real else 'random sentences'} withheld: mean gap {mean:.4f}, "
                f"covered in {covered:.1%} of {runs:,} runs",
                flush=True,
            )


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--sentences", type=int, default=20_000)
    parser.add_argument("--treebank", help="also match relative clauses on subjects in this")
    parser.add_argument("--level", type=int, metavar="RUNS", help="simulate the interval instead")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.level:
        print_levels(arguments.level)
        return
    roles = open_source("trees", grammar="roles")
    few, many = (roles.sample(times * arguments.sentences, 1) for times in (1, 10))
    of_few = time_matching("roles", roles, few, ATTRACTORS, with_peer=True)
    of_many = time_matching("roles", roles, many, ATTRACTORS, with_peer=False)
    print(f"Ten times the sentences take {of_many / of_few:.1f} times as long.")
    if arguments.treebank:
        source = open_source("trees", treebank=arguments.treebank)
        time_matching(source.name, source, source.trees, "/^nsubj/ < /^acl/", with_peer=True)


if __name__ == "__main__":
    main()
