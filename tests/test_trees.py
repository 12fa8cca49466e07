import random

import pytest
from nltk import Tree
from references import with_memory
from stack_machine import random_tree

from hf_synlm import InputError, InputWarning, load_grammar
from hf_synlm.arrays import WORTH_A_KERNEL, Sequences
from hf_synlm.trees.actions import action_texts
from hf_synlm.trees.memory import memories, memory_texts
from hf_synlm.trees.sampling import sample_trees
from hf_synlm.trees.treebank import bracketed, parse_trees, read_sentences_or_trees, read_treebank

DERIVATION = (
    "(ROOT (S (NP_Subj_P (NP_P (Adj old) (Noun_P cats)) (Subj sub)) "
    "(VP_P (VP_Pres_P (IVerb_Pres_P nap)))))"
)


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
        " ".join(
            item if isinstance(item, str) else f"[{','.join(item)}]"
            for item in with_memory(tree, m)
        )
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
    assert (
        synlm("sample", "-n", 1, "--grammar", grammar, "--as", "td")
        == "NT(S) \\REDUCE \\NT(S) [x] REDUCE(S)\n"
    )
    assert (
        synlm("sample", "-n", 1, "--grammar", grammar, "--mem", 2)
        == "REDUCE NT(S) [REDUCE,NT(S)] \\[x]\n"
    )


def test_a_treebank_gives_action_sequences(write, synlm):
    path = write("t.trees", "(S (NP (DT the) (NN cat)) (VP (VBZ naps)))")
    assert (
        synlm("sample", "--treebank", path, "--as", "bu")
        == "the cat REDUCE(2_NP) naps REDUCE(1_VP) REDUCE(2_S)\n"
    )


TREE = "( (S (NP (D the) (N cat)) (VP (V naps))))"


@pytest.mark.parametrize(
    "text",
    [
        "( (CODE <p>))\n( (S (CODE {COM:x}) (NP (D the) (N cat)) (VP (V naps)))\n  (ID story,12))",
        "( (S (NP (D the) (N cat)) (VP (V naps))) (METADATA (AUTHOR (NAME x))) (ID story))",
        "( (S (NP-SBJ *pro*) (WNP-1 0) (C 0) (NP (D the) (N cat)) "
        "(VP (V naps) (NP *T*-1) (NP-OB1 *) (X *ICH*-2))))",
        f"<DOC>\n<DATE> 1996 (May) </DATE>\n<S ID=7>\n{TREE}\n</S>\n</DOC>",
        f"<S ID=7>{TREE}</S>",
        f"*x* Copyright (C) 1990 *x*\n\nAll rights reserved (see 1)\n(c) 2020 A University\n{TREE}",
        f"# sent_id = 1\n;; (S (NP old))\n{TREE} # checked",
    ],
    ids=range(7),
)
def test_what_is_no_word_is_left_out_of_a_treebank(write, text):
    trees, are_trees = read_sentences_or_trees(write("t.txt", text))
    assert are_trees
    assert bracketed(trees) == ["(ROOT (S (NP (D the) (N cat)) (VP (V naps))))"]


def test_words_that_only_look_like_traces_stay():
    tree = "(S (E (ID x) (OP *) (C 0)) (UH *sigh*) (ID y))"
    assert bracketed(parse_trees([tree], "test")) == [tree]


@pytest.mark.parametrize(
    "text",
    [
        "(He left at noon.)",
        "(I left.)\n(She came, too!)",
        "(He left)\nShe came.",
        "((laughs)) he said",
        "Well, yes.\nOh, no.",
        "It cost 1,000 pounds.\nIt cost 2,000 pounds.",
        "Word, he said\nthe item, a word, came",
    ],
)
def test_prose_is_neither_a_tree_nor_a_table(write, text):
    forest, are_trees = read_sentences_or_trees(write("s.txt", text))
    assert (forest.texts(), are_trees) == (text.split("\n"), False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(He left at noon)", "read as a tree"),
        ("sentence\na b", "whole line"),
        ("a\n2. b c", "line 2.*a number"),
    ],
)
def test_a_doubtful_reading_gets_a_note(write, text, message):
    with pytest.warns(InputWarning, match=message):
        read_sentences_or_trees(write("s.txt", text))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("s.txt", 'item,condition,sentence\n1,a,"He left, she said."\n', "a table, with commas"),
        (
            "s.txt",
            "Experiment 2\n\nItem; Sentence\n1; He left.\n2; She came.\n",
            "a table, with semicolons",
        ),
        ("s.txt", "good\tHe left.\nbad\tHe leave.\n", "a table, with tabs"),
        ("s.txt", "good,He left.\nbad,He leave.\n", "a table"),
        ("s.txt", "1, He left.\n2, He leave.\n", "a table"),
        ("s.csv", "sentence\nHe left.\n", "a table"),
        ("s.csv", '"He left, she said."\nShe came.\n', "a table"),
        ("s.txt", '{"text": "He left."}\n', "JSON"),
        ("s.txt", f"1 {TREE}\n", "in front of the tree"),
    ],
)
def test_other_files_are_never_read_as_prose(write, name, text, message):
    with pytest.raises(InputError, match=message):
        read_sentences_or_trees(write(name, text))


def test_conllu_gives_its_words(write):
    rows = [
        "1-2 Don't _ _ _ _ _ _ _ _",
        "1 Do do AUX _ _ 0 root _ _",
        "2 n't not PART _ _ 1 advmod _ _",
    ]
    with pytest.warns(InputWarning, match="CoNLL-U"):
        forest, _ = read_sentences_or_trees(
            write("s.txt", "# text = Don't\n" + "\n".join(rows).replace(" ", "\t"))
        )
    assert forest.texts() == ["Do n't"]


def test_a_long_corpus_has_the_sequences_of_its_short_parts():
    """The one goes through kernels, and the others through NumPy."""
    forest = sample_trees(load_grammar(), 8_000)
    table = Sequences.of(range(word % 7) for word in range(len(forest.words)))
    assert len(forest.first(100).symbols) < WORTH_A_KERNEL < len(forest.sentences.tokens)

    def spelt(trees):
        return [ids.tolist() for ids in trees.sentences.expanded(table).ended_by(9)]

    assert spelt(forest) == [ids for part in forest.batches(100) for ids in spelt(part)]


TAGGED, UNTAGGED = "(S (NP (N owls)) (VP (V hoot)))\n", "(S (NP the owl) (VP hoots))\n"


@pytest.mark.parametrize(("tagged", "untagged"), [(1, 1), (3, 2), (99, 1)])
def test_trees_that_are_partly_tagged_need_the_flag(tagged, untagged, synlm, write):
    flags = ["sample", "--treebank", write("t.trees", TAGGED * tagged + UNTAGGED * untagged)]
    flags += ["--as", "td", "-n", 1]
    assert f"but tree {tagged + 1} does not. Give --tags" in synlm.refuses(*flags)
    assert ["NT(N)" in synlm(*flags, flag) for flag in ("--tags", "--no-tags")] == [False, True]


def test_trees_below_a_very_long_header_are_not_read_as_prose(synlm, write, tmp_path):
    trees = write("t.txt", "All rights reserved\n" * 250 + TAGGED)
    flags = ["--train_file", trees, "--model_type", "2gram", "--do_train", "--output_dir", tmp_path]
    assert "line 251: the first tree stands below" in synlm.refuses("train", *flags)


def test_a_tree_after_markup_and_a_stray_word_is_not_lost():
    lines = [TREE, "<s> 2 (S (NP a) (VP c))", TREE]
    with pytest.raises(InputError, match="line 2: '2' stands outside any tree"):
        parse_trees(lines, "t.txt")


def test_a_tree_between_two_comment_marks_is_not_lost():
    with pytest.raises(InputError, match="line 1: '#' stands outside any tree"):
        parse_trees([f"{TREE} # {TREE} # a remark"], "t.txt")
    assert len(parse_trees(["(S (# #) (NP (N a))) # sleep(the(dog))"], "t.txt")) == 1
