import random

import pytest
from nltk import Tree
from references import with_memory
from stack_machine import random_tree

from hf_synlm import InputError, load_grammar
from hf_synlm.trees.actions import action_texts
from hf_synlm.trees.memory import memories, memory_texts
from hf_synlm.trees.sampling import sample_trees
from hf_synlm.trees.treebank import bracketed, parse_trees, read_treebank

DERIVATION = "(ROOT (S (NP_Subj_P (NP_P (Adj old) (Noun_P cats)) (Subj sub)) (VP_P (VP_Pres_P (IVerb_Pres_P nap)))))"


def test_simplifying_and_the_three_strategies():
    tree = parse_trees([DERIVATION], "test").simplified()
    assert bracketed(tree) == ["(ROOT (S (NP (NP old cats) sub) (VP nap)))"]
    assert [action_texts(tree, strategy)[0] for strategy in ("td", "lc", "bu")] == [
        "NT(S) NT(NP) NT(NP) old cats REDUCE(NP) sub REDUCE(NP) NT(VP) nap REDUCE(VP) REDUCE(S)",
        "old NT(NP) cats REDUCE(NP) NT(NP) sub REDUCE(NP) NT(S) nap NT(VP) REDUCE(VP) REDUCE(S)",
        "old cats REDUCE(2_NP) sub REDUCE(2_NP) nap REDUCE(1_VP) REDUCE(2_S) REDUCE(1_ROOT)",
    ]


@pytest.mark.parametrize("m", [2, 3, 5])
def test_memory_tokens_equal_a_recursive_definition(m):
    generator = random.Random(m)
    trees = [random_tree(generator, "abc", "XYZ").pformat(margin=10**6) for _ in range(60)]
    expected = [
        " ".join(item if isinstance(item, str) else f"[{','.join(item)}]" for item in with_memory(tree, m))
        for tree in trees
    ]
    assert memory_texts(parse_trees(trees, "test"), m) == expected


def test_distinct_memory_tokens_of_grammar_111():
    trees = sample_trees(load_grammar("memory:111"), 5_000)
    assert [len(memories(trees, m).names) for m in range(2, 9)] == [50, 21, 14, 9, 9, 6, 8]


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("( (S (NP a)) (. .) )", "(ROOT (S (NP a)) (. .))"),
        ("(X -LRB-)", "(X -LRB-)"),
        ("(NP Pierre Vinken)", "(NP Pierre Vinken)"),
        ("(S\r\n  (NP a)\n\n  (VP b))", "(S (NP a) (VP b))"),
        ("(S (NP-SBJ (-NONE- *T*-1)) (VP b))", "(S (VP b))"),
        ("(S (NP-SBJ-1 a) (PP=2 (-LRB- -LRB-)))", "(S (NP a) (PP (-LRB- -LRB-)))"),
    ],
)
def test_treebank_forms_lose_no_word(write, text, tree):
    assert bracketed(read_treebank(write("t.trees", text))) == [tree]


@pytest.mark.parametrize("broken", ["(S (NP a) (VP b)", "(S (NP a)) (VP b))", "(S (NP a)) b"])
def test_an_unbalanced_line_is_named(write, broken):
    with pytest.raises(InputError, match="line 2"):
        read_treebank(write("t.trees", f"(S a)\n{broken}\n(S c)\n"))


def test_a_real_treebank_has_the_words_that_nltk_reads(shared):
    path = shared / "data/dickens_valid.trees"
    assert read_treebank(path).word_lists() == [
        Tree.fromstring(line).leaves() for line in path.read_text().splitlines()
    ]


def test_a_deep_tree_needs_no_recursion():
    text = "(X a " * 3_000 + "b" + ")" * 3_000
    trees = parse_trees([text], "test")
    assert bracketed(trees) == [text]
    assert len(action_texts(trees.simplified(), "lc")[0].split()) == 3 * 3_000 + 1


def test_words_spelt_like_actions_or_memory_stay_words(write, synlm):
    grammar = write("g.gr", "1\tROOT\tS\n1\tS\tREDUCE NT(S) [x]\n")
    assert synlm("sample", "-n", 1, "--grammar", grammar) == "REDUCE NT(S) [x]\n"
    assert synlm("sample", "-n", 1, "--grammar", grammar, "--as", "td") == "NT(S) \\REDUCE \\NT(S) [x] REDUCE(S)\n"
    assert synlm("sample", "-n", 1, "--grammar", grammar, "--mem", 2) == "REDUCE NT(S) [REDUCE,NT(S)] \\[x]\n"


def test_a_treebank_gives_action_sequences(write, synlm):
    path = write("t.trees", "(S (NP (DT the) (NN cat)) (VP (VBZ naps)))")
    assert synlm("sample", "--treebank", path, "--as", "bu") == "the cat REDUCE(2_NP) naps REDUCE(1_VP) REDUCE(2_S)\n"
