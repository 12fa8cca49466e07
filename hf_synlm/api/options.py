"""The options that several commands share.

Each is a type to annotate a command's keyword with. Its `Option` gives the flag's help, the name of
its value in that help, and in `shell` the type to parse if the shell cannot give the Python one.
An `Option` that a study's settings share too is defined in `flags`, which the studies may import.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from hf_synlm import flags
from hf_synlm.flags import GRAMMAR_HELP, Argument, Option
from hf_synlm.io.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

ORDERED_GRAMMAR_HELP = GRAMMAR_HELP + " FILE:ORDER chooses one of its word orders."
MODEL_HELP = "A saved model's folder, an ARPA file, or a causal or masked model on the Hub."
SENTENCES = Argument(
    "A file with one sentence on each line, bracketed trees or CoNLL-U. "
    "Write - for standard input.",
    "FILE",
    shell=Path,
)

File = str | Path
Files = File | Sequence[File]

# Output
OutFolder = Annotated[File, Option("The folder to write.", "DIR", shell=Path)]
Plot = Annotated[
    File | None, Option("Also draw a figure in this .pdf, .png or .svg file.", "FILE", shell=Path)
]
FigureWidth = Annotated[
    float | None, Option("The width of the figure. A journal's column is about 3.3.", "INCHES")
]

# Corpora
GrammarName = Annotated[File | None, flags.GRAMMAR]
Seed = Annotated[int | None, Option("The random seed for sampling the trees.  [default: 1]")]
# Comp is the switch that puts a complementiser before or after its clause.
Comp = Annotated[
    str | None, Option("The value of the Comp switch.  [default: that of the VP switch]", "L|R")
]
Memory = Annotated[
    int | None, Option("Insert a memory token after word M, and then after every M - 1 words.", "M")
]
MaxTrainLength = Annotated[int | None, flags.MAX_TRAIN_LENGTH]
Tags = Annotated[
    bool | None,
    Option(
        "Whether the trees have part-of-speech tags, which are then dropped.  "
        "[default: guessed from the trees]",
        names="--tags/--no-tags",
    ),
]
Relations = Annotated[File | None, replace(flags.RELATIONS, shell=Path)]
Text = Annotated[
    Files | None,
    Option(
        "The text to perturb, with one sentence on each line or as CoNLL-U.",
        "FILE...",
        shell=list[str],
    ),
]
Tokens = Annotated[Literal["words", "subwords"] | None, flags.TOKENS]
Plugins = Annotated[
    Files | None,
    Option(
        "A Python file that registers perturbations. Repeat the flag for several.",
        "FILE",
        shell=list[str],
    ),
]
KeepSplits = Annotated[bool | None, flags.KEEP_SPLITS]
Licence = Annotated[str | None, flags.LICENCE]

# Scores against typology
# The type is in quotes so that pandas, which is slow to import, is not needed yet.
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
    str | float,
    Option(
        "The linking function. Score the log of each cost, or this power of it.",
        "log|POWER",
        shell=str,
    ),
]
Unit = Annotated[Literal["bits", "paper"] | None, flags.UNIT]
KeepDiverged = Annotated[bool | None, flags.KEEP_DIVERGED]

# Applying a model to sentences
Device = Annotated[str, Option("Where the model runs.", "auto|cpu|cuda:N")]
Dtype = Annotated[
    Literal["float32", "bfloat16", "float16"], Option("The number type of the model's weights.")
]
BatchSize = Annotated[int, Option("Score about this many sentences at once.")]
StartToken = Annotated[
    bool,
    Option(
        "Whether a pretrained model reads a start token first. Without one, the first token "
        "costs 0 bits, as in Hu et al. (2020)."
    ),
]
StartWith = Annotated[str | None, flags.START_WITH]
ModelPlugins = Annotated[
    Files | None,
    Option("A Python file that registers the class of a saved model.", "FILE", shell=list[str]),
]
Masking = Annotated[
    Literal["word-l2r", "original"] | None,
    Option(
        "What a masked model hides: a token and the rest of its word (word-l2r), or the token "
        "alone (original).  [default: word-l2r]"
    ),
]
Tokenize = Annotated[
    bool | None,
    Option(
        "Split off punctuation and English clitics, as treebanks do.  [default: as in training]"
    ),
]
Lowercase = Annotated[
    bool | None, Option("Give the model the text in lower case.  [default: as in training]")
]
DropPunctuation = Annotated[
    bool | None,
    Option("Tokenize the text, and leave the punctuation out.  [default: as in training]"),
]

# The beam search. Giving any of the next three options makes a beam of fixed size.
BeamSize = Annotated[
    int | None,
    Option(
        "Keep N partial parses at each parser action.  "
        "[default: the beam is widened until the scores settle]",
        "N",
    ),
]
WordBeamSize = Annotated[
    int | None,
    Option(
        "Keep N partial parses at each subword. If you give only one of the two sizes, the other "
        "is 100.",
        "N",
    ),
]
FastTrack = Annotated[
    int | None,
    Option(
        "In a beam of fixed size, keep N partial parses that read the next word, whatever their "
        "rank.  [default: a tenth of the word beam]",
        "N",
    ),
]
MaxRun = Annotated[
    int | None,
    Option(
        "Let a top-down model open at most N phrases in a row. Kuribayashi et al. (2024) used 8.",
        "N",
    ),
]


def file_names(files: Files | None) -> list[str]:
    """Return the names of `files` as a list. They may be None, one file or several."""
    if isinstance(files, str | Path):
        return [str(files)]
    return [str(file) for file in files or ()]


def require_files(**keywords: Files | None) -> None:
    """Refuse any of the `keywords` that is an empty list, as from a `glob` that found nothing."""
    for keyword, files in keywords.items():
        if files is not None and not files:
            raise InputError(f"{keyword} names no file")


def load_plugins(plugins: Files | None) -> None:
    """Run the `plugins` that a command names, which register models or perturbations."""
    if not plugins:
        return
    from hf_synlm.models.plugins import Plugin

    for name in file_names(plugins):
        Plugin.named(name).load()
