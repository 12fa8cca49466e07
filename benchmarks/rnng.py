"""RNNG training and beam search beside aistairc/rnng-pytorch, with the same trees, sizes and cores.

The search is timed with the paper's beam on both sides, and again with our default, which widens.

The peer needs tensorboard, and two changes of one line each. In data.py, shuffle the ragged list of
batches without NumPy. In beam_search.py, pass weights_only=False to torch.load.
"""

import tempfile
from pathlib import Path

import torch
from common import compare, now, parser_for, timed
from rnng_peer import Peer

from hf_synlm import load_grammar
from hf_synlm.arrays import perplexity
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.data.texts import CorpusTexts
from hf_synlm.models.language_model import Method
from hf_synlm.models.neural.group_model import GroupModel
from hf_synlm.models.rnng.architecture import RNNG
from hf_synlm.search.beam import Beam
from hf_synlm.training.group import Group
from hf_synlm.training.loop import Training

# Search is timed on models that have learnt something, which small batches give in one epoch.
QUICK_RECIPE = RNNG.recipe.model_copy(update={"epochs": 1, "batch_size": 32, "learning_rate": 3e-3})


def trained(encoding, trees, recipe, device):
    """Train an RNNG, and return its group and the seconds of its last epoch."""
    torch.manual_seed(0)
    group = Group(
        RNNG().build({"model_type": RNNG.model_type}, encoding, trees),
        device=device,
        precision="float32",
    )
    training = Training(group, [encoding.encode(trees)], recipe, seed=0)
    epoch_ends = [now(device)]
    for done in training.updates():
        if done * recipe.epochs % training.total == 0:
            epoch_ends.append(now(device))
    return group, epoch_ends[-1] - epoch_ends[-2]


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--peer", type=Path, required=True, help="a checkout of rnng-pytorch")
    parser.add_argument("--strategy", choices=["td", "lc"], default="td")
    parser.add_argument("--order", default="LLLLLL")
    parser.add_argument("--train", type=int, default=2_500, help="training sentences")
    parser.add_argument(
        "--test", type=int, default=30, help="sentences to search; 0 times training alone"
    )
    parser.add_argument("--threads", type=int, default=1, help="a study gives each model one")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    corpus = Corpus(Fold(load_grammar()), options.order, options.order[1])
    trees, test = corpus.train.first(options.train), corpus.test.first(options.test)
    encoding = corpus.fold.encoding(f"rnng-{options.strategy}")
    # The second epoch is timed, because the first also pays for starting CUDA or claiming memory.
    recipe = RNNG.recipe.model_copy(update={"epochs": 2})

    with tempfile.TemporaryDirectory() as folder:
        peer = Peer(options.peer, Path(folder), trees, options.device, options.threads)
        trained(encoding, trees.first(10), recipe, options.device)  # compiles the kernels
        _, ours = trained(encoding, trees, recipe, options.device)
        compare(
            f"an epoch of {len(trees):,} trees",
            ours,
            "rnng-pytorch",
            len(trees) / peer.train(options.strategy, recipe),
        )
        if not options.test:
            return
        group, _ = trained(encoding, trees, QUICK_RECIPE, options.device)
        peer.train(options.strategy, QUICK_RECIPE)
        model = GroupModel("ours", group, encoding)
        model.token_scores(CorpusTexts(test.first(1)), Method())  # compiles the kernels
        ours, found = timed(model.token_scores, CorpusTexts(test), Method(beam=Beam()))
        widening, _ = timed(model.token_scores, CorpusTexts(test), Method())
        theirs, their_perplexity = peer.search(test, Beam(), 10 if options.device == "cpu" else 100)
    compare(
        f"search of {len(test)} sentences, both with the paper's beam", ours, "rnng-pytorch", theirs
    )
    compare("the same, with our default beam, which widens", widening, "rnng-pytorch", theirs)
    our_perplexity = perplexity(found.total_without_ends, len(test.sentences.tokens))
    print(
        "perplexity a word of those briefly trained models, with the paper's beam: "
        f"ours {our_perplexity:.0f}, rnng-pytorch {their_perplexity:.0f}"
    )


if __name__ == "__main__":
    main()
