"""The grammars of the memory study (Ishii and Miyao), whose trees are perfect binary trees.

In such a tree all words are equally deep. A nonterminal's name ends in its height, as in `NP_3`.
All rules of one nonterminal are equally likely.
"""

from hf_synlm.grammar.pcfg import Grammar, Rule, Word
from hf_synlm.grammar.switches import Switch
from hf_synlm.io import limits
from hf_synlm.io.errors import InputError

DEFAULT_HEIGHT = 6
PERFECT_SENTENCES = 30_000  # the default size of the study's training set, and of its dataset
FIRST_WORD, LAST_WORD = "bos", "eos"
# Each is a parent, its two children, and the switch that orders them. A switch's value 0 keeps
# the children as they are written here, and 1 reverses them.
_PHRASES = (
    ("VP", "NP", "VP", "VP"),
    ("NP", "VP", "NP", "VP"),
    ("PP", "NP", "PP", "PP"),
    ("NP", "PP", "NP", "PP"),
)


def perfect_grammar(height: int = DEFAULT_HEIGHT) -> Grammar:
    """Build the grammar of the memory study.

    Args:
        height: The height of its trees. Every sentence has 2^(height - 1) words between `bos` and
            `eos`.

    Returns:
        A grammar with the switches S, VP and PP. Its orders, 000 to 111, are the paper's eight.
    """
    if not 2 <= height <= limits.PERFECT_HEIGHT:
        raise InputError(f"the height must be from 2 to {limits.PERFECT_HEIGHT}, not {height}")
    rules = [
        Rule("START", ("B", f"S_{height}", "E")),
        Rule("B", (Word(FIRST_WORD),)),
        Rule("E", (Word(LAST_WORD),)),
        Rule(f"S_{height}", (f"NP_{height - 1}", f"VP_{height - 1}"), switch="S"),
    ]
    # Trees of height 2 have no such phrases. They get a level that cannot be reached, so that the
    # grammar still has all three switches, and so the same eight names of orders.
    for level in range(max(height - 1, 2), 1, -1):
        for parent, first, second, switch in _PHRASES:
            children = (f"{first}_{level - 1}", f"{second}_{level - 1}")
            rules.append(Rule(f"{parent}_{level}", children, switch=switch))
    # The only words between `bos` and `eos` are n, v and p.
    rules += [Rule(f"{phrase}_1", (Word(phrase[0].lower()),)) for phrase in ("NP", "VP", "PP")]
    switches = tuple(Switch(name=name, values=("0", "1")) for name in ("S", "VP", "PP"))
    return Grammar("START", tuple(rules), switches, source="memory")
