"""The default memory study beside the tests' dictionary implementation."""

from common import compare, parser_for, run_study, timed
from references import DictionaryWindowed, with_memory

from hf_synlm import load_grammar
from hf_synlm.devices import core_count
from hf_synlm.trees.enumeration import all_perfect_trees
from hf_synlm.trees.sampling import sample_trees
from hf_synlm.trees.treebank import bracketed

MODELS = 448  # in the default study
# The reference is timed on these windows k and memories m, and its mean stands for every model.
CELLS = ((2, 3), (5, 3), (8, 3))


def cell(sequences, k, strings):
    """Fit the reference model with the window `k`, and score the strings with it."""
    model = DictionaryWindowed(sequences, k, 4)
    return sum(sum(model.run(words)[0]) for words in strings)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--jobs", type=int, default=core_count())
    jobs = parser.parse_args().jobs
    grammar = load_grammar("memory:111")
    train = sample_trees(grammar, 30_000)
    strings = train.word_lists() + all_perfect_trees(grammar).word_lists()
    # The reference is not charged for sampling, for memory tokens or for accuracy, and is taken to
    # scale perfectly with the cores.
    memories = {m for _, m in CELLS}
    sequences = {m: [with_memory(tree, m) for tree in bracketed(train)] for m in memories}
    peer = sum(timed(cell, sequences[m], k, strings)[0] for k, m in CELLS) / len(CELLS)
    run_study("memory", "--height", 3, "--sentences", 10, "--jobs", 1)  # compiles the kernels
    seconds, _ = run_study("memory", "--jobs", jobs)
    peer_name = f"dictionaries (from {len(CELLS)})"
    compare(f"{MODELS} models on {jobs} cores", seconds, peer_name, peer * MODELS / jobs)


if __name__ == "__main__":
    main()
