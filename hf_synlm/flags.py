"""The annotations that turn a function's parameter or a study's setting into a flag.

The flags below are those that both the functions in api/ and the studies' settings use.
"""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Option:
    """A flag of the command line. It is the second part of `Annotated[type, Option(...)]`.

    Attributes:
        help: What `--help` says about the flag.
        metavar: What `--help` shows in place of its value.
        names: Its spellings, with spaces between them. By default it has the parameter's name,
            and a `bool` also gets the opposite, `--no-NAME`. A `bool` with `names` has an opposite
            only if one follows a slash.
        shell: Its type on the command line, if Python also takes objects that nobody can type.
            With `list[str]` the flag can be repeated. If its `metavar` also ends in dots, it takes
            several values at once, as in `--treebank *.conllu`.
    """

    help: str
    metavar: str | None = None
    names: str = ""
    shell: Any = None


@dataclass(frozen=True)
class Argument(Option):
    """A positional argument of a command. If it has `names`, that flag can give it instead."""


GRAMMAR_HELP = (
    "A grammar file (.gr, NLTK or YAML), or the name of a built-in grammar: wordorder, unmarked, "
    "sixorders, roles, nounphrase or memory."
)

GRAMMAR = Option(GRAMMAR_HELP, "FILE", shell=str)
MAX_TRAIN_LENGTH = Option("Train on sentences of at most N words, and test on longer ones.", "N")
START_WITH = Option(
    "The token that a pretrained model reads first.  "
    "[default: the one that began a document in pretraining]",
    "TOKEN",
)
# A perturbation is a rule that makes a language impossible, such as shuffling each sentence.
TOKENS = Option("Whether a perturbation moves words or subwords.  [default: words]")
KEEP_SPLITS = Option(
    "Keep the corpus's own splits, which are the files with train, dev and test in their names.",
    names="--keep-splits",
)
RELATIONS = Option(
    "Your own table that says which switch moves each relation of a treebank, and how near to its "
    "head the dependent stands.",
    "FILE",
)
LICENCE = Option(
    "The licence of the corpus.  [default: the one stated in its folder]",
    "TEXT",
    "--licence --license",
)
FREQUENCIES = Option(
    "Your own data on how common each order is: a CLDF folder, a WALS table, or a table with the "
    "columns order and frequency.",
    "PATH",
    shell=str,
)
WEIGHTING = Option(
    "What counts once in the frequency of an order: each language, or each value of a column such "
    "as genus or family.  [default: language]",
    "COLUMN",
)
UNIT = Option(
    "What is scored: bits per sentence, including the sentence's end, or each model's perplexity "
    "as in the paper by Kuribayashi et al. (2024).  [default: bits]"
)
KEEP_DIVERGED = Option(
    "Also score runs whose training diverged, as Kuribayashi et al. (2024) do.  [default: no]",
    names="--keep-diverged/--exclude-diverged",
)
