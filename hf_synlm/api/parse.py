"""`synlm parse`"""

from typing import TYPE_CHECKING, Annotated

from hf_synlm.api import options
from hf_synlm.api.command import Option, Result, command
from hf_synlm.io.errors import InputError

if TYPE_CHECKING:
    from hf_synlm.evaluation.guides import Guide
    from hf_synlm.evaluation.opening import Model, Sentences


@command
def parse(
    sentences: Annotated["Sentences", options.SENTENCES],
    model: Annotated[
        "Model", Option("A saved model of parser actions, such as rnng-td or 5gram-lc.", "NAME_OR_DIR", shell=str)
    ],
    *,
    guide: Annotated[
        "Guide | None", Option("Trees that the search never prunes.", "GRAMMAR_OR_TREES", shell=str)
    ] = None,
    device: options.Device = "auto",
    beam_size: options.BeamSize = options.BEAM_SIZE,
    word_beam_size: options.WordBeamSize = options.WORD_BEAM_SIZE,
    fast_track: options.FastTrack = None,
    max_nt_run: options.MaxRun = None,
) -> Result[list[str]]:
    """Give a syntactic model's best tree for each sentence.

    `sentences` is a file, or strings or lists of words. `model` reads parser actions. `guide` is a grammar or trees.
    Returns the likeliest trees among those that the beam and the guides hold, in brackets.

    >>> parse(["the owl sleeps"], model="my-parser")
    """
    from hf_synlm.evaluation.opening import beam_of, forest_of, name_of, open_model
    from hf_synlm.evaluation.parsing import best_trees
    from hf_synlm.trees.transitions import SYSTEMS

    forest, _ = forest_of(sentences)
    beam = beam_of(beam_size, word_beam_size, fast_track, max_nt_run)
    loaded, _, encoding = open_model(model, device, words=forest.words)
    if encoding is None or encoding.strategy not in SYSTEMS:
        raise InputError(f"{name_of(model)} is not an RNNG or another model of parser actions, so it cannot parse")
    trees = best_trees(loaded, encoding, forest, beam, guide)
    return Result(lambda: trees, lambda style: trees)
