"""Grammars as people write them, and the pseudo-words."""

import re
from collections import defaultdict

import nltk
import pytest
from conftest import ROOT

from hf_synlm import InputError, Oracle, load_grammar
from hf_synlm.data.sources.base import GrammarSource
from hf_synlm.grammar.loading import BUILTIN_NAMES, save_grammar
from hf_synlm.grammar.pcfg import Grammar, Rule, Word
from hf_synlm.io.notes import kept_notes
from hf_synlm.trees.sampling import sample_trees

YAML = "words: {{NP: [n], VP: [v], Noun: [m], Verb: [w]}}\nrules:\n  - S -> NP VP\n  - {}\n"
GR = "1\tROOT\tS\n1\tNP\tn\n1\tVP\tv\n{}\n1\tS\tNP VP\n"
TREES = """(S (NP (PRP$ his) (NN dog)) (, ,) (`` ``) (VP (VBZ 's) (ADVP|PRT (RB up))) ('' '') (. .))
(S (NP (# #) (CD 1)) (-LRB- -LRB-) (VP (VBZ runs)) (: ;) (NP ($ $) (CD 2)))"""


def loaded(path, **options):
    with kept_notes(passed_on=False) as notes:
        return load_grammar(path, **options), notes


def words_of(grammar):
    words = defaultdict(list)
    for rule in grammar.rules:
        words[rule.left] += [item.text for item in rule.right if isinstance(item, Word)]
    return words


@pytest.mark.parametrize(
    ("name", "rule", "word", "like"),
    [
        ("g.yaml", "S -> NP VP 0.5", "0.5", "weight"),
        ("g.yaml", "S -> (0,5) NP VP", "(0,5)", "weight"),
        ("g.yaml", '"S -> NP VP # main"', "#", "comment"),
        ("g.yaml", "S -> NP VP // main", "//", "comment"),
        ("g.yaml", "S -> NP VP ; main clause", ";", "comment"),
        ("g.yaml", "NP -> Noun[2]", "Noun[2]", "weight"),
        ("g.yaml", "VP -> NP Verb@Obj", "Verb@Obj", "switch"),
        ("g.yaml", "VP -> NP|Verb", "NP|Verb", "choice"),
        ("g.yaml", "VP -> Verb (NP)", "(NP)", "punctuation"),
        ("g.yaml", "NP -> Det Noun", "Det", "no rules"),
        ("g.yaml", "NP -> ε", "ε", "empty string"),
        ("g.yaml", 'NP -> "dog"', '"dog"', "quotation"),
        ("g.gr", "1\tS\tNP VP 1", "1", "switch number"),
        ("g.gr", "1\tS\tNP VP [0.5]", "[0.5]", "weight"),
        ("g.gr", "1\tS\tNP VP | VP", "|", "choice"),
        ("g.gr", "1\tS\tNP VP @S", "@S", "switch"),
        ("g.gr", "1\tS\t--> NP VP", "-->", "arrow"),
    ],
)
def test_notation_that_became_a_word_is_noted_unless_it_is_quoted(write, name, rule, word, like):
    template = YAML if name == "g.yaml" else GR
    grammar, [note] = loaded(write(name, template.format(rule)))
    assert word in grammar.words
    assert re.search(
        f"{name}, line 4: {re.escape(word)} was read as a word, but looks like [^.]*{like}", note
    )
    assert loaded(write(name, template.format(f"'{word}'".join(rule.rsplit(word, 1))))) == (
        grammar,
        [],
    )


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("g.gr", GR.format("1\tNP\tC#"), "line 4: C# was cut at its #"),
        ("g.gr", GR.format("1\tS\tNP Vp"), "line 4: Vp .* misspelt"),
        ("g.gr", GR.format("1\tNP\t'dog'"), "line 4: 'dog' .* keeps its quotation marks"),
        ("g.gr", GR.format("1\tS\tNP VP\tS"), "line 4: S stands where a switch number would"),
        ("g.gr", GR.format("1\tNP VP\tv"), "line 4: the left side 'NP VP' was cut"),
        ("g.gr", GR.format("1\tS\tNP\t1"), "line 4: the switch S has nothing to reorder"),
        ("g.gr", GR.format("0\tS\tNP"), "line 4: a rule for S has the weight 0"),
        (
            "g.gr",
            GR.format("1\tS\tNP 2\n1\tS\tVP 3\n1\tS\tVP 4"),
            r"line 4: 2 .*\(likewise on lines 5, 6\)",
        ),
        ("g.yaml", YAML.format("NP -> 'New York'"), "line 4: 'New .* quotation"),
        ("g.yaml", YAML.format("S -> NP [2] VP [3]"), "line 4: .* several weights"),
        ("g.yaml", YAML.format("S -> VP\nseed: 2"), "line 5: the seed does nothing"),
        (
            "g.yaml",
            YAML.format("S -> VP\nvariables: {x: [a]}"),
            "line 5: the variable x is in none",
        ),
        ("g.yaml", "words:\n  S:\n    - cat\n    - dog[2]\n", r"line 4: dog\[2\] .* weight"),
        ("g.yaml", "base: sixorders\nwords:\n  Noun_{x}: [sheep]\n", "line 3: .* keeps its braces"),
        (
            "g.yaml",
            "base: wordorder\nswitches:\n  PP: {follows: VP}\n",
            "line 3: .* `follows` does nothing",
        ),
        (
            "g.yaml",
            "base: wordorder\nswitches:\n  Comp: {values: [A, B], follows: S}\n",
            "line 3: .* can follow only",
        ),
        (
            "g.yaml",
            "base: wordorder\nswitches:\n  Comp: {database: {L: {A: 1}, R: {A: 2}}}",
            "line 3: .*`database`",
        ),
        (
            "g.yaml",
            "base: wordorder\nswitches:\n  Object: {renames: VP}",
            "line 3: .* so Comp follows no switch .* `Comp: {follows: Object}`",
        ),
        ("g.pcfg", "S -> 'a' [1] 'b' [1]", r"line 1: .* is a \| missing"),
        ("g.pcfg", "%start A\n%start S\nS -> 'a' [1]", "line 2: the start symbol A is replaced"),
    ],
)
def test_what_was_dropped_or_has_no_effect_is_noted(write, name, text, said):
    [note] = loaded(write(name, text))[1]
    assert re.search(said, note)


@pytest.mark.parametrize(
    "entries",
    [
        "A: {renames: PP}\n  PP: {values: [a, b]}",
        "PP: {values: [a, b]}\n  A: {renames: PP}",
        "A: {renames: PP}\n  B: {renames: PP}",
    ],
)
def test_two_entries_for_one_switch_are_refused(write, entries):
    with pytest.raises(InputError, match=r"line 4: .* both describe the switch PP"):
        load_grammar(write("g.yaml", f"base: wordorder\nswitches:\n  {entries}"))


def test_a_saved_grammar_keeps_a_word_that_is_an_arrow(tmp_path):
    grammar = Grammar("ROOT", (Rule("ROOT", (Word("→"),)),))
    save_grammar(grammar, tmp_path / "g.gr")
    assert loaded(tmp_path / "g.gr") == (grammar, [])


def test_ordinary_grammars_get_no_note(write, shared):
    plain = GR.format(
        "1\tNP\t7  # a number\n1\tNP\tNASA\n1\tS\tI VP , NP ; S\n"
        "1\tNP\t's\n1\tNP\t'C#'\n1\tNP\te-mail"
    )
    assert "C#" in load_grammar(write("g.gr", plain)).words
    files = [write("g.gr", plain), shared / "data/basic-grammar.gr", shared / "data/spanish2.pcfg"]
    assert [note for name in (*BUILTIN_NAMES, *files) for note in loaded(name)[1]] == []


def test_words_that_look_like_notation_survive_being_saved(tmp_path):
    words = tuple(map(Word, ["C#", "|", "'1'", "a@b", "[2]", "1"]))
    grammar = Grammar("ROOT", (Rule("ROOT", words), *(Rule("ROOT", (word,)) for word in words)))
    save_grammar(grammar, tmp_path / "g.gr")
    assert loaded(tmp_path / "g.gr") == (grammar, [])


@pytest.mark.parametrize("binarised", [False, True])
def test_an_induced_grammar_loads_as_nltk_prints_it(write, binarised):
    trees = [nltk.Tree.fromstring(line) for line in TREES.split("\n")]
    for tree in trees * binarised:
        tree.chomsky_normal_form(vertMarkov=1)
    induced = nltk.induce_pcfg(
        nltk.Nonterminal("S"), [rule for tree in trees for rule in tree.productions()]
    )
    grammar, notes = loaded(write("induced.txt", str(induced)))
    expected = {
        (
            str(rule.lhs()),
            *(Word(item) if isinstance(item, str) else str(item) for item in rule.rhs()),
        ): rule.prob()
        for rule in induced.productions()
    }
    assert {(rule.left, *rule.right): rule.weight for rule in grammar.rules} == pytest.approx(
        expected, rel=1e-5
    )
    assert (grammar.start, notes) == ("S", [])


def test_a_comment_with_a_backslash_hides_no_later_line(write):
    text = "S -> 'a' \\\n# | 'b' \\\n | 'c' # or \\\n | 'd'\n"
    grammar, _ = loaded(write("g.cfg", text))
    assert set(grammar.words) == {"a", "c", "d"}
    with pytest.raises(InputError, match="not a rule"):
        loaded(write("g.cfg", "S -> 'a' # from C:\\\nS -> 'b'\n"))


def test_what_nltk_reads_is_read_alike(write, shared):
    glued = (
        "%start T\nA/B^<x> -> 'a'\"it's\"[.5]|T'#'T [0.5]\n# T -> 'b' [1]\nT -> [1.] \\\n A/B^<x>"
    )
    for text in (glued, (shared / "data/spanish2.pcfg").read_text()):
        peer = nltk.PCFG.fromstring(text)
        rules = [
            Rule(
                str(rule.lhs()),
                tuple(Word(x) if isinstance(x, str) else str(x) for x in rule.rhs()),
                rule.prob(),
            )
            for rule in peer.productions()
        ]
        assert load_grammar(write("g.pcfg", text)) == Grammar(str(peer.start()), tuple(rules))


@pytest.mark.parametrize(
    ("text", "bits", "said"),
    [
        (
            "A -> 'x' [1]\n% start S\nS -> 'New' 'York' [6.25e-02] | A [0.9375]  # a comment",
            4,
            None,
        ),
        ("S →'New' 'York' [0,25]\n  | 'x' [ 0.75 ]", 2, None),
        ("S -> 'New York' [0.5] | 'x' [0.5]", 1, "split at its spaces"),
        ("S -> 'x' [0.0] | 'New' 'York' [1.0]", 0, "weight 0"),
        ("S -> A 'York' | 'x'\nA -> 'New' | 'a' | 'b' | 'c'", 3, "equally likely"),
    ],
)
def test_nltk_text_as_people_write_it(write, text, bits, said):
    grammar, notes = loaded(write("g.cfg", text))
    assert Oracle(grammar).surprisals("New York").sum() == pytest.approx(bits)
    assert [said in note for note in notes] == [True] * bool(said)


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("g.pcfg", "S -> 'a' [1]\nS -> 'b'", "line 2: some rules for S have a probability"),
        ("g.pcfg", "S -> A\nA -> 'a' 0.5 | 'b' 0.5", "line 2: .* square brackets"),
        ("g.pcfg", "S -> A\nA -> dog", "line 2: no rule rewrites dog"),
        ("g.pcfg", "S -> NP[high]", "line 1: not a rule"),
        ("g.yaml", YAML.format("S -> NP | VP"), "line 4: .* not one rule"),
        ("g.yaml", YAML.format("S -> NP VP @X"), "line 4: .* not declared"),
        ("g.yaml", "pseudowords: {n: {stems: 1.000, forms: {N: s}}}", "write 1 or 1000"),
        pytest.param(
            "g.yaml",
            "rules: [S -> A B C]\npseudowords:\n"
            "  a: {stems: 3, forms: {A: ''}}\n"
            "  b: {stems: 3, forms: {B: ''}, shares: {a: 2}}\n"
            "  c: {stems: 5, forms: {C: ''}, shares: {a: 2, b: 2}}",
            "c would have a stem twice",
            id="stem_shared_twice",
        ),
        (
            "g.yaml",
            "base: wordorder\nendings:\n  - {classes: [nuon], one_of: [ix]}",
            "line 3: nuon is not a class",
        ),
        (
            "g.yaml",
            "base: wordorder\nendings:\n  - {classes: [noun, noun], one_of: [ix]}",
            "line 3: .* twice",
        ),
    ],
)
def test_a_fault_is_refused_at_its_line(write, name, text, said):
    with pytest.raises(InputError, match=said):
        sample_trees(loaded(write(name, text))[0], 1)


def test_a_new_seed_draws_the_bases_words_again(write):
    text = (ROOT / "hf_synlm/grammar/builtin/unmarked.yaml").read_text()
    copy = write("copy.yaml", text.replace("seed: 1", "seed: 10"))
    assert load_grammar(copy) != load_grammar("unmarked") == load_grammar(copy, lexicon_seed=1)
    assert loaded(write("g.yaml", "base: unmarked\nseed: 010")) == (load_grammar(copy), [])
    assert loaded(write("g.yaml", "base: wordorder\nseed: 10")) == (
        load_grammar(lexicon_seed=10),
        [],
    )
    assert load_grammar("unmarked:LRLRLR", lexicon_seed=10) == load_grammar(copy).in_order("LRLRLR")
    both, [note] = loaded(
        write("g.yaml", "base: wordorder\nseed: 2\npseudowords: {x: {stems: 1, forms: {Adj: a}}}")
    )
    assert both.rules[:-1] == load_grammar().rules
    assert "leaves those of wordorder" in note
    with pytest.raises(InputError, match="this grammar has none"):
        load_grammar("memory", lexicon_seed=2)


@pytest.mark.parametrize("seed", [None, 2])
def test_the_default_grammar_has_endings_in_the_authors_shares(seed):
    marked, plain = load_grammar("wordorder", seed), load_grammar("unmarked")
    words = words_of(marked)
    nouns, verbs = ("oth", "ung", "erv", "alm"), ("iz", "ov", "urn")
    categories = ("Noun_S", "IVerb_Pres_P", "TVerb_Pres_P", "Verb_Comp_Pres_P", "Adj")
    assert [sum(word.endswith(nouns) for word in words[name]) for name in categories] == [
        131,
        0,
        0,
        0,
        0,
    ]
    assert [sum(word.endswith(verbs) for word in words[name]) for name in categories] == [
        0,
        68,
        68,
        13,
        0,
    ]
    assert not any(re.search(f"[aeiou]({'|'.join(nouns + verbs)})$", word) for word in marked.words)
    assert (marked.rules[:60], marked.switches) == (plain.rules[:60], plain.switches)
    assert len(marked.words) == len(plain.words)


def test_a_users_file_wins_over_a_built_in_name_but_not_over_the_default(
    write, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "marked").mkdir()
    assert (
        load_grammar("marked").digest
        == "985a99d34f2e15f4b66dba39ceac7f3a5ca00becee0fc54eadedee8999c8a912"
    )
    (tmp_path / "marked").rmdir()
    write("marked", "1\tROOT\ta b\t1\n")
    write("wordorder", "1\tROOT\ta\n")
    assert sample_trees(load_grammar("marked:R"), 1).texts() == ["b a"]
    assert load_grammar("wordorder").words == ("a",)
    assert len(load_grammar().words) > 1_000


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("g.fcfg", "% start S\n# feat0\nS -> NP[NUM=?n] VP[NUM=?n]\nNP[NUM=sg] -> 'it'", 3),
        ("g.fcfg", "S -> V\nV[+AUX] -> 'do'", 2),
        ("g.cfg", "S -> VP\nVP[SUBCAT=intrans, TENSE=past] -> 'ran'", 2),
        ("g.pcfg", "S/?x -> NP VP/?x [1.0]", 1),
        ("g.yaml", "rules:\n  - ROOT -> S\n  - S -> NP[num=?n] VP[num=?n]", 3),
        ("g.yaml", "rules:\n  - ROOT -> NP [num=?n, per=3] [0.5]", 2),
    ],
)
def test_a_feature_grammar_is_refused_with_what_to_use_instead(name, text, line, synlm, write):
    message = synlm.refuses("grammar", write(name, text))
    assert f"line {line}: " in message
    assert "has features, which are not supported. Use `variables`" in message


def test_brackets_and_question_marks_that_are_no_features_still_load(write):
    text = "S -> 'NP[num=?n]' Q [1.0]  # not VP[num=?n]\nQ -> '?'[0.5] | 'a/?b' [0.5]"
    assert set(load_grammar(write("g.pcfg", text)).words) == {"NP[num=?n]", "?", "a/?b"}
    named = "variables: {n: [s, p]}\nrules:\n  - ROOT -> N[num={n}] ?\n  - N[num={n}] -> it"
    assert set(load_grammar(write("g.yaml", named)).words) == {"it", "?"}


def test_a_file_that_starts_like_a_built_in_grammar_is_not_one(write, monkeypatch):
    path = write("wordorder:v2.gr", "1 ROOT a b")
    monkeypatch.chdir(path.parent)
    own = load_grammar(path.name)
    assert not GrammarSource(own).description["built_in"]
    assert GrammarSource(load_grammar("sixorders")).description["built_in"]
