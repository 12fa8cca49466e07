"""Limits, and seeded damage to every kind of file that our own readers read."""

import contextlib
import re

import numpy as np
import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st

from hf_synlm import InputError, Oracle, load_grammar
from hf_synlm.evaluation.grammar_summary import summarise
from hf_synlm.io import limits
from hf_synlm.models.ngram.arpa import read_arpa
from hf_synlm.studies.settings import given_values
from hf_synlm.studies.wordorder.settings import WordOrderSettings
from hf_synlm.trees.actions import action_texts
from hf_synlm.trees.sampling import sample_trees
from hf_synlm.trees.treebank import read_sentences_or_trees, read_treebank
from hf_synlm.typology.perplexities import perplexity_table, read_perplexities
from hf_synlm.typology.sources import votes_for

pytestmark = pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning")
SIX = load_grammar("sixorders").orders
ORDER_ROWS = "".join(f"{order},{place + 1}.5\n" for place, order in enumerate(SIX.names))
YAML_GRAMMAR = """variables: {x: [S, P]}
switches:
  A: {values: {U: [1, 2], V: [2, 1]}, database: {U: {1A: 1}, V: {1A: 2}}}
rules: ["S -> N_{x} b [0.5] @A"]
words: {N_S: [a]}
pseudowords: {n: {stems: 2, forms: {N_P: s}}}
"""
ARPA = "\\data\\\nngram 1=2\nngram 2=1\n\\1-grams:\n-1 a -0.5\n-2 b\n\\2-grams:\n-1 a b\n\\end\\\n"


def described(path):
    return summarise(load_grammar(path))


READERS = {
    "g.gr": ("1\tROOT\tS\n1\tS\tA b\t1\n0.5\tA\tA a # c\n2\tA\tc\n", described),
    "g.pcfg": ("%start S\nS -> A 'b' [0.5] | 'c' [0.5]\nA -> 'a' [1.0]\n", described),
    "g.yaml": (YAML_GRAMMAR, described),
    "t.trees": (
        "( (S (NP-SBJ (-NONE- *)) (VP (V a) b)))\n(X c)\n",
        lambda path: action_texts(read_treebank(path).simplified(), "bu"),
    ),
    "s.txt": ("(a) b c\nd e\n", read_sentences_or_trees),
    "p.csv": (
        "order,perplexity\n" + ORDER_ROWS,
        lambda path: read_perplexities(perplexity_table(path), SIX),
    ),
    "f.csv": ("order,frequency\n" + ORDER_ROWS, lambda path: votes_for(SIX, path).tally(SIX)),
    "w.csv": (
        "wals code,family,81A Order\naa,F,1 SOV\nbb,G,2 SVO\n",
        lambda path: votes_for(SIX, path, "family").tally(SIX),
    ),
    "c.yaml": (
        "models: [3gram]\nbeam: {size: 3}\ngrammar: g.gr\narchitectures: {a: {b: 1}}\n",
        lambda path: given_values(WordOrderSettings, path, {}),
    ),
    "m.arpa": (ARPA, read_arpa),
}
SCRAPS = [*"\n\t ()[]{},;:'\"#-|@\\0.&*!", "", "->", "nan", "1e999", "9" * 30]
SCRAPS += ["\r", "\0", "é", "²", "\u2028", "2020-13-45", "S"]
EDIT = st.tuples(st.integers(0, 300), st.integers(0, 6), st.sampled_from(SCRAPS))


@pytest.mark.parametrize("name", READERS)
@given(edits=st.lists(EDIT, min_size=1, max_size=3))
def test_a_damaged_file_is_read_or_refused_and_never_crashes(tmp_path_factory, name, edits):
    text, read = READERS[name]
    path = tmp_path_factory.getbasetemp() / name
    for place, length, scrap in edits:
        place %= len(text) + 1
        text = text[:place] + scrap + text[place + length :]
    path.unlink(missing_ok=True)  # to truncate a file, ext4 first waits for the disk
    path.write_bytes(text.encode())
    with contextlib.suppress(InputError):
        read(path)


@pytest.mark.parametrize("name", READERS)
def test_the_undamaged_file_is_read_and_other_encodings_are_named(write, name):
    text, read = READERS[name]
    assert read(write(name, text)) is not None
    with pytest.raises(InputError, match="UTF-8"):
        read(write(name, text.encode("utf-16")))


def test_a_treebank_sized_grammar_is_within_the_limits(write):
    random = np.random.RandomState(0)
    lines = ["1\tROOT\tN0", *(f"1\tN{index % 60}\tw{index}" for index in range(38_000))]
    for index in range(12_000):
        children = random.randint(60, size=random.randint(1, 6))
        lines.append(f"1\tN{index % 60}\t" + " ".join(f"N{child}" for child in children))
    grammar = load_grammar(write("big.gr", "\n".join(lines)))
    sampled = sample_trees(grammar, 100).word_lists()
    sentence = max((words for words in sampled if len(words) <= 20), key=len)
    assert len(grammar.rules) > 50_000
    assert np.isfinite(Oracle(grammar).surprisals(sentence)).all()


def test_a_500_word_sentence_is_within_the_limits():
    grammar = load_grammar("wordorder:LLLLLL")
    word = {
        rule.left: rule.right[0].text
        for rule in grammar.rules
        if not isinstance(rule.right[0], str)
    }
    sentence = [word["Noun_S"], word["Prep"]] * 249 + [word["Noun_S"], "sub", word["IVerb_Past_S"]]
    assert np.isfinite(Oracle(grammar).surprisals(sentence)).all()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("g.gr", "1\tROOT\t" + "a " * (limits.RULE_LENGTH + 1)),
        ("g.gr", "".join(f"1\tROOT\ta b\t{number}\n" for number in range(limits.SWITCHES + 1))),
        ("g.gr", "".join(f"1 N{number} a\n" for number in range(limits.NONTERMINALS + 1))),
        ("g.yaml", "rules: " + "[" * 1_000 + "]" * 1_000),
        (
            "g.yaml",
            f"variables: { {name: [*range(10)] for name in 'abcdefg'} }\nrules: "
            f"['S -> {{a}} {{b}} {{c}} {{d}} {{e}} {{f}} {{g}}']",
        ),
        ("t.trees", "(X " * (limits.TREE_DEPTH + 1) + "a" + ")" * (limits.TREE_DEPTH + 1)),
        ("s.txt", "a " * (limits.SENTENCE_WORDS + 1)),
    ],
    ids=range(7),
)
def test_past_a_limit_the_message_names_it(write, name, text):
    with pytest.raises(InputError, match="the limit of"):
        READERS[name][1](write(name, text))


def test_the_docs_state_every_limit():
    page = (ROOT / "docs/reference/formats.md").read_text()
    stated = re.findall(r"^\| .* \| ([\d,]+) \|$", page, re.MULTILINE)
    assert stated == [f"{value:,}" for name, value in vars(limits).items() if name.isupper()]
