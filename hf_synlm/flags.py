"""What makes a function's parameter, or a study's setting, a flag of the command line. And the flags that both use."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Option:
    """A flag, as the second part of `Annotated[type, Option(...)]`.

    `names` are its spellings, with spaces between them; by default it has the parameter's name. `shell` is its type on
    the command line, if Python also takes what nobody can type. With `shell=list[str]` it can be repeated, and if its
    `metavar` also ends in dots it takes several values at once, as in `--treebank *.conllu`.
    """

    help: str
    metavar: str | None = None
    names: str = ""
    shell: Any = None


@dataclass(frozen=True)
class Argument(Option):
    """A positional argument of the command. If it has `names`, it can be given by that flag instead."""


GRAMMAR_HELP = (
    "A .gr, NLTK or YAML file, or a built-in name: wordorder, unmarked, sixorders, roles, "
    "nounphrase, memory."
)

GRAMMAR = Option(GRAMMAR_HELP, "FILE", shell=str)
MAX_TRAIN_LENGTH = Option("Train on sentences of at most N words, and test on longer ones.", "N")
START_WITH = Option(
    "A pretrained model's start token.  [default: what began a document in pretraining]", "TOKEN"
)
TOKENS = Option("What a perturbation moves.  [default: words]")
KEEP_SPLITS = Option("Split as the files' names say: train, dev and test.", names="--keep-splits")
LICENCE = Option(
    "The corpus's licence.  [default: what its folder says]", "TEXT", "--licence --license"
)
FREQUENCIES = Option(
    "A CLDF folder, a WALS table, or a table of order and frequency.", "PATH", shell=str
)
WEIGHTING = Option(
    "Who has one vote: each language, or each value of a column, such as genus or family.  [default: language]",
    "COLUMN",
)
UNIT = Option(
    "Score bits a sentence, ends included, or each model's perplexity as in the paper.  "
    "[default: bits]"
)
KEEP_DIVERGED = Option(
    "Score diverged runs too, as the paper does.  [default: no]",
    names="--keep-diverged/--exclude-diverged",
)
