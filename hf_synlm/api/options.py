"""The options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from hf_synlm import flags
from hf_synlm.flags import GRAMMAR_HELP, Argument, Option

if TYPE_CHECKING:
    import pandas as pd

ORDERED_GRAMMAR_HELP = GRAMMAR_HELP + " FILE:ORDER sets the switches."
MODEL_HELP = "A saved model's folder, an ARPA file, or a causal or masked LM on the Hub."
SENTENCES = Argument(
    "One sentence a line, bracketed trees or CoNLL-U; - is standard input.", "FILE", shell=Path
)

File = str | Path
Files = File | Sequence[File]

OutFolder = Annotated[File, Option("The folder to write.", "DIR", shell=Path)]

# Corpora
GrammarName = Annotated[File | None, flags.GRAMMAR]
Seed = Annotated[int | None, Option("The seed of the sampled trees.  [default: 1]")]
Comp = Annotated[str | None, Option("[default: it follows the VP switch]", "L|R")]
Memory = Annotated[
    int | None, Option("Insert a memory token after word M and then after every M - 1.", "M")
]
MaxTrainLength = Annotated[int | None, flags.MAX_TRAIN_LENGTH]
Tags = Annotated[
    bool | None,
    Option(
        "Whether the trees have part-of-speech tags to drop.  [default: a guess]",
        names="--tags/--no-tags",
    ),
]
Relations = Annotated[
    File | None,
    Option("Your own table of a treebank's relations, layers and switches.", "FILE", shell=Path),
]
Text = Annotated[
    Files | None,
    Option("Text to perturb: one sentence a line, or CoNLL-U.", "FILE...", shell=list[str]),
]
Tokens = Annotated[Literal["words", "subwords"] | None, flags.TOKENS]
Plugins = Annotated[
    Files | None,
    Option("A Python file that registers perturbations. Repeatable.", "FILE", shell=list[str]),
]
KeepSplits = Annotated[bool | None, flags.KEEP_SPLITS]
Licence = Annotated[str | None, flags.LICENCE]

# Scores against typology
Perplexities = Annotated[
    "File | pd.DataFrame | Sequence[File | pd.DataFrame]",
    Argument(
        "A run folder, or a table with the columns order and perplexity (or bits_per_sentence), "
        "and perhaps model, fold and comp. Several are pooled.",
        "FILE...",
        shell=list[str],
    ),
]
Frequencies = Annotated[File | None, flags.FREQUENCIES]
Weighting = Annotated[str | None, flags.WEIGHTING]
Link = Annotated[
    str | float, Option("Score the log of the cost, or this power of it.", "log|POWER", shell=str)
]
Unit = Annotated[Literal["bits", "paper"] | None, flags.UNIT]
KeepDiverged = Annotated[bool | None, flags.KEEP_DIVERGED]

# Applying a model to sentences
Device = Annotated[str, Option("Where the model runs.", "auto|cpu|cuda:N")]
Dtype = Annotated[Literal["float32", "bfloat16", "float16"], Option("Of the model's weights.")]
BatchSize = Annotated[int, Option("About so many sentences at once.")]
StartToken = Annotated[
    bool, Option("Without it, a pretrained model's first token costs 0, as in Hu et al. (2020).")
]
StartWith = Annotated[str | None, flags.START_WITH]
ModelPlugins = Annotated[
    Files | None,
    Option("A Python file that registers the class of a saved model.", "FILE", shell=list[str]),
]
Masking = Annotated[
    Literal["word-l2r", "original"] | None,
    Option(
        "A masked model hides a token and the rest of its word, or the token alone.  [default: word-l2r]"
    ),
]
Tokenize = Annotated[
    bool | None,
    Option(
        "Split off punctuation and English clitics, as treebanks do.  [default: as in training]"
    ),
]
Lowercase = Annotated[
    bool | None, Option("The model reads the text in lower case.  [default: as in training]")
]
DropPunctuation = Annotated[
    bool | None, Option("Tokenize, and leave the punctuation out.  [default: as in training]")
]

# Without a size the beam is widened until it settles. With one, any other is that of the usual fixed beam.
BeamSize = Annotated[
    int | None,
    Option("Fix the hypotheses kept at each action.  [default: widened until it settles]", "N"),
]
WordBeamSize = Annotated[
    int | None, Option("Fix those at each subword. If only one is fixed, the other is 100.", "N")
]
FastTrack = Annotated[
    int | None,
    Option(
        "In a fixed beam, those that read on whatever their rank.  [default: a tenth of the word beam]",
        "N",
    ),
]
MaxRun = Annotated[
    int | None, Option("At most N top-down NT actions in a row; the paper's authors used 8.", "N")
]


def file_names(files: Files | None) -> list[str]:
    """One file or several, as a list."""
    return [str(file) for file in ([files] if isinstance(files, str | Path) else files or ())]


def load_plugins(plugins: Files | None) -> None:
    """Run the `plugins` that a command names, which register models or perturbations."""
    if not plugins:
        return
    from hf_synlm.studies.comparison.plugins import Plugin

    for name in file_names(plugins):
        Plugin.named(name).load()
