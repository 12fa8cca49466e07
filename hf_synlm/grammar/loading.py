"""Load a grammar from a file or by its built-in name, and save one to a file."""

import re
from pathlib import Path

from hf_synlm.grammar.gr_format import format_gr, parse_gr
from hf_synlm.grammar.nltk_format import format_nltk, parse_nltk
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.grammar.perfect import perfect_grammar
from hf_synlm.grammar.pseudowords import LexiconChanges
from hf_synlm.grammar.yaml_format import read_yaml_grammar
from hf_synlm.io.errors import InputError, error_at
from hf_synlm.io.files import read_text, write_atomically

BUILTIN_NAMES = ("wordorder", "marked", "unmarked", "sixorders", "roles", "nounphrase", "memory")
_BUILTIN_FOLDER = Path(__file__).parent / "builtin"
# A YAML grammar can extend another, its `base`, which can have a base in turn.
_MAX_BASES = 8


def load_grammar(name: str | Path | None = None, lexicon_seed: int | None = None) -> Grammar:
    """Read a grammar from a file, or take one of the built-in grammars.

    Args:
        name: The path of a `.gr`, NLTK or YAML file, or the name of a built-in grammar. The
            default is `wordorder`. Write `NAME:ORDER` to get the grammar of one word order.
        lexicon_seed: A seed from which to draw all the pseudo-words again. It replaces the `seed`
            of a YAML file, and of the files on which that one is based.

    Returns:
        The grammar.

    Example:
        >>> load_grammar("wordorder:LRRRRL").start
        'ROOT'
    """
    if lexicon_seed is not None and not 0 <= lexicon_seed < 2**32:
        raise InputError(f"the lexicon seed must be from 0 to {2**32 - 1}, not {lexicon_seed}")
    changes = LexiconChanges(seed=lexicon_seed)
    if name is None:
        # Look in the package's own folder, so that no file of the user's replaces the default.
        grammar = _load("wordorder", _BUILTIN_FOLDER, _MAX_BASES, changes)
    else:
        grammar = _load(str(name), Path(), _MAX_BASES, changes)
    if lexicon_seed is not None and not grammar.word_classes:
        raise grammar.error(
            "a lexicon seed draws the `pseudowords` of a YAML grammar, and this grammar has none"
        )
    return grammar


def is_builtin(name: str, folder: Path = Path()) -> bool:
    """Return whether `name` means a built-in grammar. A file of that name in `folder` wins."""
    return name in BUILTIN_NAMES and not (folder / name).is_file()


def split_order(name: str, folder: Path = Path()) -> tuple[str, str | None]:
    """Split a `name` of the form `NAME:ORDER` into its two parts.

    The order is None if the whole name is a file in `folder`, or if the part before the colon is
    neither such a file nor a built-in grammar.
    """
    stem, _, order = name.rpartition(":")
    if not (folder / name).is_file() and (stem in BUILTIN_NAMES or (folder / stem).is_file()):
        return stem, order
    return name, None


def _load(name: str, folder: Path, bases_left: int, changes: LexiconChanges) -> Grammar:
    """Load a grammar whose path is relative to `folder`, through at most `bases_left` bases.

    The `changes` are to a YAML grammar's pseudo-words, and other formats ignore them.
    """
    name, order = split_order(name, folder)
    if order is not None:
        return _load(name, folder, bases_left, changes).in_order(order)
    if not is_builtin(name, folder):
        path = folder / name
        # Messages call the grammar `source`, which must tell a file from a built-in namesake.
        source = f"./{path}" if str(path) in BUILTIN_NAMES else str(path)
    elif name == "memory":
        return perfect_grammar()  # a grammar of perfect binary trees, which has no file
    else:
        source = name
        path = _BUILTIN_FOLDER / f"{source}.yaml"
    if not path.exists():
        cause = f"no such file, and the built-in grammars are {', '.join(BUILTIN_NAMES)}"
        raise error_at(source, None, cause)
    if path.suffix.lower() in (".yaml", ".yml"):
        if not bases_left:
            cause = f"`base` forms a cycle, or a chain of over {_MAX_BASES} files"
            raise error_at(source, None, cause)

        def load_base(base: str, base_changes: LexiconChanges) -> Grammar:
            return _load(base, path.parent, bases_left - 1, base_changes)

        return read_yaml_grammar(path, source, load_base, changes)
    text = read_text(path)
    return parse_nltk(text, source) if _is_nltk(path, text) else parse_gr(text, source)


def _is_nltk(path: Path, text: str) -> bool:
    """Tell the format by the file's suffix, or else by whether its rules have arrows."""
    if path.suffix.lower() in (".gr", ".pcfg"):
        return path.suffix.lower() == ".pcfg"
    # A → counts only after a single symbol, since a `.gr` rule may have it as a word.
    return re.search(r"^[^#\n]*->|^ *[^#\s]+ +→", text, re.MULTILINE) is not None


def save_grammar(grammar: Grammar, path: Path) -> None:
    """Write the grammar of one language to a file.

    Args:
        grammar: A grammar without switches, such as `Grammar.in_order` returns.
        path: The file. Its suffix chooses the format: `.gr`, or `.pcfg` for NLTK's.
    """
    if grammar.switches:
        example = f"{grammar.source}:{grammar.orders.names[0]}"
        raise grammar.error(f"choose one order to write, as in {example}")
    if path.suffix not in (".gr", ".pcfg"):
        raise error_at(path, None, "the name must end in .gr or .pcfg")
    write_atomically(path, format_gr(grammar) if path.suffix == ".gr" else format_nltk(grammar))
