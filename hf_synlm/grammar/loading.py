"""Finding a grammar by file or by built-in name."""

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
_MAX_BASES = 8


def load_grammar(name: str | Path | None = None, lexicon_seed: int | None = None) -> Grammar:
    """Read a grammar.

    Args:
        name: A `.gr`, NLTK or YAML file, or a built-in name; by default `wordorder`. `NAME:ORDER` sets the switches.
        lexicon_seed: Draws all the pseudo-words again, in place of the `seed` of the file and of its bases.

    Returns:
        The grammar.

    Example:
        >>> load_grammar("wordorder:LRRRRL").start
        'ROOT'
    """
    if lexicon_seed is not None and not 0 <= lexicon_seed < 2**32:
        raise InputError(f"the lexicon seed must be from 0 to {2**32 - 1}, not {lexicon_seed}")
    folder = (
        _BUILTIN_FOLDER if name is None else Path()
    )  # no file of the user's stands in for the default
    grammar = _load(
        "wordorder" if name is None else str(name), folder, _MAX_BASES, LexiconChanges(lexicon_seed)
    )
    if lexicon_seed is not None and not grammar.word_classes:
        raise grammar.error(
            "a lexicon seed draws the `pseudowords` of a YAML grammar, and this grammar has none"
        )
    return grammar


def is_builtin(name: str, folder: Path = Path()) -> bool:
    """Whether the name means a built-in grammar. A user's file of that name wins."""
    return name in BUILTIN_NAMES and not (folder / name).is_file()


def split_order(name: str, folder: Path = Path()) -> tuple[str, str | None]:
    """The two parts of `NAME:ORDER`."""
    stem, _, order = name.rpartition(":")
    if not (folder / name).is_file() and (stem in BUILTIN_NAMES or (folder / stem).is_file()):
        return stem, order
    return name, None


def _load(name: str, folder: Path, bases_left: int, changes: LexiconChanges) -> Grammar:
    name, order = split_order(name, folder)
    if order is not None:
        return _load(name, folder, bases_left, changes).in_order(order)
    if not is_builtin(name, folder):
        path = folder / name
        source = f"./{path}" if str(path) in BUILTIN_NAMES else str(path)
    elif name == "memory":
        return perfect_grammar()
    else:
        source = name
        path = _BUILTIN_FOLDER / f"{source}.yaml"
    if not path.exists():
        raise error_at(
            source, None, f"no such file, and the built-in grammars are {', '.join(BUILTIN_NAMES)}"
        )
    if path.suffix.lower() in (".yaml", ".yml"):
        if not bases_left:
            raise error_at(
                source, None, f"`base` forms a cycle, or a chain of over {_MAX_BASES} files"
            )

        def load_base(base: str, base_changes: LexiconChanges) -> Grammar:
            return _load(base, path.parent, bases_left - 1, base_changes)

        return read_yaml_grammar(path, source, load_base, changes)
    text = read_text(path)
    return parse_nltk(text, source) if _is_nltk(path, text) else parse_gr(text, source)


def _is_nltk(path: Path, text: str) -> bool:
    if path.suffix.lower() in (".gr", ".pcfg"):
        return path.suffix.lower() == ".pcfg"
    return re.search(r"^[^#\n]*->|^ *[^#\s]+ +→", text, re.MULTILINE) is not None


def save_grammar(grammar: Grammar, path: Path) -> None:
    """Write one language's grammar as `.gr` or as NLTK's `.pcfg`."""
    if grammar.switches:
        raise grammar.error(
            f"choose one order to write, as in {grammar.source}:{grammar.orders.names[0]}"
        )
    if path.suffix not in (".gr", ".pcfg"):
        raise error_at(path, None, "the name must end in .gr or .pcfg")
    write_atomically(path, format_gr(grammar) if path.suffix == ".gr" else format_nltk(grammar))
