"""TGrep2 patterns on every kind of source, and `synlm sample --matching`."""

import ast
import inspect
import subprocess
import sys

import pytest
from nltk import tgrep
from nltk.tree import ParentedTree

import hf_synlm
from hf_synlm import InputError, InputWarning
from hf_synlm.data.sources.loading import open_source
from hf_synlm.data.withholding import Construction

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def conllu(*sentences):
    """Each sentence is its words, as `form/UPOS/head/relation`."""
    lines = []
    for sentence in sentences:
        for number, word in enumerate(sentence.split(), 1):
            form, tag, head, relation = word.split("/")
            lines.append(f"{number}\t{form}\t_\t{tag}\t_\t_\t{head}\t{relation}\t_\t_")
        lines.append("")
    return "\n".join(lines) + "\n"


OWL = "The/DET/2/det owl/NOUN/5/nsubj that/PRON/4/nsubj hoots/VERB/2/acl:relcl sleeps/VERB/0/root"


def test_a_pattern_sees_a_node_for_each_word_of_conllu(write):
    sentences = "!/PUNCT/0/punct", OWL, "(/PUNCT/2/punct Go/VERB/0/root now/ADV/0/root"
    path = write("owl.conllu", conllu(*sentences))
    with pytest.warns(InputWarning, match="only punctuation"):
        assert hf_synlm.sample(treebank=path, form="derivation") == [
            "(root (nsubj (det (DET The)) (NOUN owl) (acl:relcl (nsubj (PRON that)) (VERB hoots))) "
            "(VERB sleeps))",
            "(ROOT (root (punct (PUNCT -LRB-)) (VERB Go)) (root (ADV now)))",
        ]
        assert hf_synlm.sample(treebank=path, matching="-LRB-") == ["go now"]
        assert hf_synlm.sample(treebank=path, matching='nsubj < "acl:relcl"', order="LLLLL") == [
            "that hoots the owl sleeps"
        ]


@pytest.mark.parametrize(
    ("file", "counts"),
    [
        ("ewt/dev.conllu.gz", [65, 9, 188]),
        ("ud/UD_Irish-IDT/ga_idt-ud-dev.conllu.gz", [30, 1, 25]),
        ("ud/UD_Japanese-GSD/ja_gsd-ud-dev.conllu.gz", [96, 0, 88]),
    ],
)
@pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning")
def test_the_known_counts_of_three_treebanks(file, counts, shared):
    from hf_synlm.data.patterns import Pattern, first_matches

    source = open_source("trees", treebank=shared / "data" / file)
    patterns = ["/^nsubj/ < /^acl/", "/^ccomp/ << /^ccomp/", "/^obj/ < (/^nmod/ < /^case/)"]
    found = first_matches(list(map(Pattern, patterns)), source.pattern_trees(source.trees))
    assert (found >= 0).sum(1).tolist() == counts


@pytest.mark.parametrize(
    "pattern",
    ["/^NP_Subj_S/ << /^Noun_P/", "NP_Obj . /^TVerb/ !<< PP", "PP >> CP", "@ N /^Noun/; @N $ Rel"],
)
def test_a_grammars_matches_are_those_of_nltk_on_the_printed_derivations(pattern):
    options = {"grammar": "roles", "form": "derivation"}
    lines = hf_synlm.sample(150, **options)
    trees = map(ParentedTree.fromstring, lines)
    expected = [len(nodes) > 0 for nodes in tgrep.tgrep_nodes(pattern, trees)]
    assert 0 < sum(expected) < 150
    trees = open_source("trees", grammar="roles").sample(150, 1)
    assert Construction.of(pattern).matches(trees).tolist() == expected


def test_every_order_prints_the_same_matching_trees(synlm, monkeypatch):
    monkeypatch.setattr("hf_synlm.data.selection._FIRST_SAMPLE", 10)  # so that the sample must grow
    command = "sample", "--grammar", "roles", "-n", 8, "--matching", "PP", "--matching", "Rel"
    every = hf_synlm.sample(60, grammar="roles", form="derivation")
    rows = [row for row, line in enumerate(every) if "(PP " in line or "(Rel " in line][:8]
    result = synlm.run(*command, "--as", "derivation")
    assert result.out.splitlines() == [every[row] for row in rows]
    assert "%) match." in result.err
    order = "VOS-none-RelN-Post"
    texts = hf_synlm.sample(60, grammar="roles", order=order)
    assert synlm(*command, "--order", order).splitlines() == [texts[row] for row in rows]


def test_the_words_of_a_text_have_neighbours(write):
    path = write("text.txt", "the owl sleeps\nthe old owl sleeps\nowl the\n")
    assert hf_synlm.sample(text=path, matching="the . owl") == ["the owl sleeps"]
    assert hf_synlm.sample(text=path, matching="the !.. owl", form="derivation") == [
        "(ROOT owl the)"
    ]
    assert hf_synlm.sample(text=path, matching="old", perturb="even-odd") == ["the owl old sleeps"]
    with pytest.raises(InputError, match="a text has only words"):
        hf_synlm.sample(text=path, matching="nsubj < acl")


def test_bracketed_trees_keep_their_tags_and_alike_phrases_stay_apart(write):
    path = write("t.mrg", "(S (NP (N a)) (VP (V b) (NP (N a))))\n(S (NP (N c)) (VP (V b)))\n")
    assert hf_synlm.sample(treebank=path, matching="VP << N") == ["a b a"]
    # The object looks like the subject, but only the subject is at the left edge.
    assert hf_synlm.sample(treebank=path, matching="NP > VP !>>, S") == ["a b a"]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("S < (NP < PP", "character 5: this ( has no partner"),
        ("S < NP) < PP", "character 7: this ) has no partner"),
        ("S NP", "character 3: TGrep2 cannot read on from 'NP'"),
        ("S <", "character 3"),
        (
            "nsubj < acl:relcl",
            "character 12: TGrep2 cannot read on from ':relcl'; put a label like \"",
        ),
        ("S <<< NP", "character 3: <<< is no operator"),
        ("S < /NP", "character 5: /NP is not closed"),
        ("S < /NP(/", "character 5: /NP(/ is not closed, or is no regular expression"),
        ("S < @NP", "macro NP not defined"),
        (" ", "is empty"),
        ("__import__('os').getcwd()", "has an error at character"),
    ],
)
def test_a_faulty_pattern_is_refused_with_its_place(pattern, message, synlm):
    assert message in synlm.refuses("sample", "--matching", pattern)


def test_a_pattern_that_finds_nothing_gets_near_labels(synlm, monkeypatch):
    monkeypatch.setattr("hf_synlm.data.selection.DEFAULT_SENTENCES", 100)
    command = "sample", "--grammar", "roles", "--matching"
    assert "fits np_subj (did you mean NP_Subj_P, NP_Subj_S" in synlm.refuses(*command, "np_subj")
    assert "never in that arrangement" in synlm.refuses(*command, "PP", "--matching", "Adp < PP")
    assert "fits Nuon_S (did you mean Noun_S" in synlm.run(*command, "NP_S !< Nuon_S").err


def test_nltk_runs_no_text_as_code_and_is_not_imported_at_the_start():
    calls = [node for node in ast.walk(ast.parse(inspect.getsource(tgrep))) if hasattr(node, "id")]
    assert not {"eval", "exec", "compile", "__import__"} & {node.id for node in calls}
    program = "import sys, hf_synlm.cli.main, hf_synlm.data.selection; exit('nltk' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
