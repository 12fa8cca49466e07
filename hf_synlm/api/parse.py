"""The command `synlm parse`, which prints a syntactic model's best trees."""

import sys
from typing import TYPE_CHECKING, Annotated

from hf_synlm.api import options
from hf_synlm.api.command import Option, Result, command

if TYPE_CHECKING:
    from hf_synlm.evaluation.sentences import Sentences
    from hf_synlm.models.guides import Guide
    from hf_synlm.models.loading import Model


class Trees(list[str]):
    """A list of trees in brackets.

    Attributes:
        bracket_f1: Their labelled F1 in percent against the gold trees, if those were given.
    """

    bracket_f1: float | None = None


@command
def parse(
    sentences: Annotated["Sentences", options.SENTENCES],
    model: Annotated[
        "Model",
        Option(
            "A saved model that predicts parser actions, such as an rnng-td or a 5gram-lc.",
            "NAME_OR_DIR",
            shell=str,
        ),
    ],
    *,
    guide: Annotated[
        "Guide | None",
        Option(
            "A grammar or a file of trees. The search never prunes these trees.",
            "GRAMMAR_OR_TREES",
            shell=str,
        ),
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

    >>> parse(["The owl sleeps."], model="my-parser")
    >>> parse("test.trees", model="my-parser").bracket_f1

    Args:
        sentences: A file, or a list of sentences, each a string or a list of words. They may also
            be gold trees.
        model: A saved model that predicts parser actions, or what `load_model` returns for one.
        guide: A grammar or some trees. The search never prunes these trees.
        tokenize: Whether punctuation and English clitics are split off. By default this and the
            next two are as in the model's training text.
        lowercase: Whether the model reads the text in lower case.
        drop_punctuation: Whether punctuation is left out.
        tags: Whether given trees have part-of-speech tags to drop. By default this is guessed.
        plugins: Python files that register the class of a saved model.
        device: Where the model runs: `auto`, `cpu` or `cuda:N`.
        beam_size: The number of hypotheses kept at each action. If neither this nor the next two
            are given, the beam is widened until the words' surprisals hardly change.
        word_beam_size: The number of hypotheses kept at each subword.
        fast_track: The number of hypotheses that read the next word whatever their rank.
        max_nt_run: The most phrases that a top-down model may open in a row.

    Returns:
        A list with each sentence's likeliest tree among those that the beam and the guide hold.
        A tree is in brackets, over the words as the model reads them. If the sentences are gold
        trees, the list also has the attribute `bracket_f1`, measured without the guide's help.
    """
    from hf_synlm.data.preparation import Preparation
    from hf_synlm.evaluation.parsing import parse_stimuli
    from hf_synlm.evaluation.stimuli import Layout, read_stimuli
    from hf_synlm.models.language_model import Method
    from hf_synlm.models.loading import load_model
    from hf_synlm.search.beam import beam_of

    options.load_plugins(plugins)
    preparation = Preparation(
        tokenize=tokenize, lowercase=lowercase, drop_punctuation=drop_punctuation
    )
    method = Method(
        preparation=preparation,
        trees="search",  # even where the gold trees are given
        tags=tags,
        beam=beam_of(beam_size, word_beam_size, fast_track, max_nt_run),
    )
    stimuli = read_stimuli(sentences, Layout())  # this layout names no columns of a table
    best, bracket_f1 = parse_stimuli(stimuli, load_model(model, device=device), method, guide)
    trees = Trees(best)
    trees.bracket_f1 = bracket_f1

    def text(style: str) -> list[str]:
        """Return the shell's lines, which are the trees in any `style`. The F1 goes to stderr."""
        if bracket_f1 is not None:
            print(f"Labelled bracket F1 against the given trees: {bracket_f1:.2f}", file=sys.stderr)
        return trees

    return Result(value=lambda: trees, text=text)
