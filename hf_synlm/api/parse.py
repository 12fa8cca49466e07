"""`synlm parse`"""

import sys
from typing import TYPE_CHECKING, Annotated

from hf_synlm.api import options
from hf_synlm.api.command import Option, Result, command

if TYPE_CHECKING:
    from hf_synlm.evaluation.sentences import Sentences
    from hf_synlm.models.guides import Guide
    from hf_synlm.models.loading import Model


class Trees(list[str]):
    """Trees in brackets. `bracket_f1` is their labelled F1 in percent against the trees that were given, if any."""

    bracket_f1: float | None = None


@command
def parse(
    sentences: Annotated["Sentences", options.SENTENCES],
    model: Annotated[
        "Model",
        Option(
            "A saved model of parser actions, such as rnng-td or 5gram-lc.",
            "NAME_OR_DIR",
            shell=str,
        ),
    ],
    *,
    guide: Annotated[
        "Guide | None", Option("Trees that the search never prunes.", "GRAMMAR_OR_TREES", shell=str)
    ] = None,
    tokenize: options.Tokenize = None,
    lowercase: options.Lowercase = None,
    drop_punctuation: options.DropPunctuation = None,
    tags: options.Tags = None,
    plugins: options.ModelPlugins = None,
    device: options.Device = "auto",
    beam_size: options.BeamSize = None,
    word_beam_size: options.WordBeamSize = None,
    fast_track: options.FastTrack = None,
    max_nt_run: options.MaxRun = None,
) -> Result[Trees]:
    """Give a syntactic model's best tree for each sentence.

    `sentences` is a file, or strings or lists of words. `model` reads parser actions. `guide` is a grammar or trees.

    Returns the likeliest trees among those that the beam and the guides hold, in brackets, over the words as the model
    reads them. If the sentences are gold trees, the list also has their `bracket_f1`, without the guides' help.

    >>> parse(["The owl sleeps."], model="my-parser")
    >>> parse("test.trees", model="my-parser").bracket_f1
    """
    from hf_synlm.data.preparation import Preparation
    from hf_synlm.evaluation.parsing import parse_stimuli
    from hf_synlm.evaluation.stimuli import Layout, read_stimuli
    from hf_synlm.models.language_model import Method
    from hf_synlm.models.loading import load_model
    from hf_synlm.search.beam import beam_of

    options.load_plugins(plugins)
    method = Method(
        preparation=Preparation(
            tokenize=tokenize, lowercase=lowercase, drop_punctuation=drop_punctuation
        ),
        trees="search",
        tags=tags,
        beam=beam_of(beam_size, word_beam_size, fast_track, max_nt_run),
    )
    stimuli = read_stimuli(sentences, Layout())
    best, bracket_f1 = parse_stimuli(stimuli, load_model(model, device=device), method, guide)
    trees = Trees(best)
    trees.bracket_f1 = bracket_f1

    def text(style: str) -> list[str]:
        if bracket_f1 is not None:
            print(f"Labelled bracket F1 against the given trees: {bracket_f1:.2f}", file=sys.stderr)
        return trees

    return Result(lambda: trees, text)
