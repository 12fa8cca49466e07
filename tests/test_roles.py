"""Switches with roles, mixtures and dropped children, against an enumeration of derivations."""

import hashlib
import json
import math
import random
from collections import Counter, defaultdict
from itertools import product
from statistics import fmean

import pytest
import yaml
from scipy import stats

from hf_synlm import InputError, Oracle, describe_grammar, load_grammar, sample
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.data.pairs import minimal_pairs
from hf_synlm.evaluation.corpus_measures import corpus_measures
from hf_synlm.io.notes import kept_notes
from hf_synlm.trees.parses import grammar_parses
from hf_synlm.trees.sampling import sample_trees
from hf_synlm.trees.treebank import bracketed

CATS = """switches:
  Clause:
    values: {SOV: [S, O, V], OSV: [O, S, V], free: {SOV: 1, OSV: 1}}
  Case:
    values: {case: [N, K], none: [N]}
rules:
  - Sentence -> S:Subject O:Object V:Verb @Clause
  - Sentence -> S:Subject V:Intransitive @Clause
  - Subject -> Noun
  - Object -> N:Noun K:Marker @Case
words:
  Noun: {cat: 3, dog: 1}
  Verb: [sees]
  Intransitive: [sleeps]
  Marker: [ob]
"""


class RandomGrammar:
    """A finite grammar with two switches.

    Each has two orders, a value that drops a role, and nested mixtures.
    """

    def __init__(self, seed):
        draw = random.Random(seed)
        self.switches = {
            name: {
                "a": draw.sample("XYZ", 3),
                "b": draw.sample("XYZ", 3),
                "short": draw.sample("XYZ", 2),
                "some": {"a": 1, "b": 3},
                "any": {"some": 2, "short": 1, "a": 1},
            }
            for name in "PQ"
        }
        self.words = {"T": {"t": 2, "u": 1}, "U": {"u": 1}}
        # Labels repeat once they are cut at the underscore, so a dropped child can merge two nodes.
        below = {"ROOT": ["A_1", "A_2", "T"], "A_1": ["A_2", "U", "w"], "A_2": ["T", "U", "w"]}
        self.rules = [
            (
                left,
                draw.choices(symbols, k=size),
                draw.sample("XYZ", size),
                draw.randint(1, 4),
                switch,
            )
            for left, symbols in below.items()
            for switch, size in zip(
                draw.sample("PQ", 2), (3, 2) if left != "A_1" else (2, 2), strict=True
            )
        ]
        self.rules[0][1][:2], self.rules[1][1][0] = ["T", "A_2"], "A_1"
        for _, right, _, _, _ in self.rules:
            right[-1] = "U" if right[-1].startswith("A") and len(right) == 3 else right[-1]

    @property
    def text(self):
        rules = []
        for left, right, roles, weight, switch in self.rules:
            children = " ".join(map(":".join, zip(roles, right, strict=True)))
            rules.append(f"{left} -> {children} [{weight}] @{switch}")
        switches = {name: {"values": values} for name, values in self.switches.items()}
        return yaml.dump(
            {"switches": switches, "rules": rules, "words": self.words}, sort_keys=False
        )

    def orders(self, switch, value):
        order = self.switches[switch][value]
        if isinstance(order, list):
            return [(order, 1)]
        total = sum(order.values())
        return [
            (roles, p * weight / total)
            for part, weight in order.items()
            for roles, p in self.orders(switch, part)
        ]

    def derivations(self, setting, symbol="ROOT"):
        """From each derivation, as its brackets and its words, to its probability."""
        if symbol in self.words:
            total = sum(self.words[symbol].values())
            return {
                (f"({symbol} {word})", word): weight / total
                for word, weight in self.words[symbol].items()
            }
        rules = [rule for rule in self.rules if rule[0] == symbol]
        if not rules:
            return {(symbol, symbol): 1}
        found = defaultdict(float)
        for _, right, roles, weight, switch in rules:
            for order, share in self.orders(switch, setting[switch]):
                kept = [
                    self.derivations(setting, right[roles.index(role)])
                    for role in order
                    if role in roles
                ]
                for children in product(*(child.items() for child in kept)):
                    brackets, words = (
                        " ".join(child[0][part] for child in children) for part in (0, 1)
                    )
                    p = (
                        math.prod(child[1] for child in children)
                        * share
                        * weight
                        / sum(rule[3] for rule in rules)
                    )
                    found[f"({symbol} {brackets})", words] += p
        return found


@pytest.fixture(params=range(10), scope="module")
def language(request, tmp_path_factory):
    """A corpus of a random grammar, with the probabilities of all its derivations and strings."""
    reference = RandomGrammar(request.param)
    values = list(reference.switches["P"])
    setting = {"P": values[request.param % 5], "Q": values[(2 + request.param * 2 // 3) % 5]}
    path = tmp_path_factory.mktemp("roles") / "g.yaml"
    path.write_text(reference.text)
    with kept_notes():
        grammar = load_grammar(path)
    derivations, strings = reference.derivations(setting), defaultdict(float)
    for (_, words), p in derivations.items():
        strings[words] += p
    corpus = Corpus(
        Fold(grammar, sentences=2_500, tokenizer="word"), "-".join(setting.values()), "-"
    )
    return corpus, {brackets: p for (brackets, _), p in derivations.items()}, strings


def test_the_oracle_equals_enumeration(language):
    corpus, _, strings = language
    oracle = Oracle(corpus.grammar)
    assert sum(strings.values()) == pytest.approx(1)
    for words, p in list(strings.items())[:300]:
        assert oracle.sentence_log_probability(words) == pytest.approx(math.log(p))


def test_the_shared_trees_follow_each_languages_distribution(language):
    corpus, derivations, _ = language
    counts, total = Counter(bracketed(corpus.derivations("train"))), len(corpus.train)
    assert counts.keys() <= derivations.keys()
    cells, expected = [0], [0.0]
    for brackets, p in sorted(derivations.items()):
        if expected[-1] >= 20:
            cells, expected = [*cells, 0], [*expected, 0.0]
        cells[-1], expected[-1] = cells[-1] + counts[brackets], expected[-1] + p * total
    assert stats.chisquare(cells, expected).pvalue > 1e-4


def test_ambiguity_equals_enumeration(language):
    corpus, derivations, strings = language
    trees = corpus.derivations("train")
    pairs = zip(bracketed(trees), trees.texts(), strict=True)
    expected = fmean(
        -math.log2(derivations[brackets] / strings[words]) for brackets, words in pairs
    )
    assert corpus_measures(corpus)["ambiguity"] == pytest.approx(expected, abs=1e-9)


def test_the_trees_that_models_see_are_among_the_parses_and_in_the_vocabulary(language):
    corpus, _, strings = language
    test = corpus.test.first(40)
    parses = grammar_parses(corpus.grammar, test, 1_000)
    found = bracketed(parses.trees)
    for row, (tree, words) in enumerate(zip(bracketed(test), test.texts(), strict=True)):
        places = slice(*parses.offsets[row : row + 2])
        assert tree in found[places]
        assert sum(map(math.exp, parses.log_probabilities[places])) == pytest.approx(strings[words])
    fold = Fold(corpus.fold.grammar, sentences=300, tokenizer="word")
    train = Corpus(fold, corpus.order, corpus.comp).train
    for strategy in ("td", "lc", "bu"):
        assert len(fold.encoding(strategy).encode(train)) == len(train)


def test_the_worked_example(write):
    grammar = load_grammar(write("cats.yaml", CATS))
    assert grammar.orders.names == [
        "SOV-case",
        "SOV-none",
        "OSV-case",
        "OSV-none",
        "free-case",
        "free-none",
    ]
    free = grammar.in_order("free-none")
    assert Oracle(free).sentence_log_probability("cat dog sees") == pytest.approx(math.log(3 / 32))
    assert [rule.weight for rule in free.rules if rule.left == "Sentence"] == [0.5, 0.5, 1]
    fold = Fold(grammar, sentences=200)
    transitive = fmean("sees" in text for text in fold.trees("train").texts())
    for order, bits in (("free-none", transitive), ("free-case", 0), ("SOV-none", 0)):
        found = corpus_measures(Corpus(fold, order, "-"))["ambiguity"]
        assert found == pytest.approx(bits, abs=1e-12)


def test_a_mixture_is_drawn_anew_at_each_node_and_positions_mix_too(write):
    switch = "switches: {A: {values: {L: [1, 2], R: [2, 1], M: {L: 3, R: 1}}}}\n"
    grammar = write("g.yaml", switch + "rules: [S -> P P, P -> a b @A]")
    counts = Counter(sample(n=4_000, grammar=grammar, order="M"))
    found = [counts[text] for text in ("a b a b", "a b b a", "b a a b", "b a b a")]
    assert stats.chisquare(found, [2_250, 750, 750, 250]).pvalue > 1e-4


def test_a_sentence_has_one_free_order_wherever_it_is_drawn(write):
    order, grammar = "free-none-RelN-Post", load_grammar("roles")
    whole = sample(n=30_100, grammar="roles", order=order)
    assert sample(n=7, grammar="roles", order=order) == whole[:7]
    assert (
        Corpus(Fold(grammar, 30, sentences=1_000), order, "-").train.texts()[:100] == whole[30_000:]
    )
    marked = sample(n=200, grammar="roles", order="free-case-RelN-Post")
    assert [
        " ".join(word for word in text.split() if word not in ("sub", "ob")) for text in marked
    ] == whole[:200]
    without = write("g.yaml", CATS.replace(", free: {SOV: 1, OSV: 1}", ""))
    assert sample(n=50, grammar=without, order="OSV-case") == sample(
        n=50, grammar=write("cats.yaml", CATS), order="OSV-case"
    )


@pytest.mark.parametrize(
    ("name", "order", "digests"),
    [
        ("wordorder", "RLRRLR", "985a99d34f2e15f4 e8094545bad91fd4 f1ce9a614ae2afb1"),
        ("unmarked", "LRRRRL", "39d1ea9b13d1d3b6 4116e0bd12ce5537 e830ee0484b34bcb"),
        ("sixorders", "VOS", "0b572aeacf202376 367164b547b5ea47 f3659bddf8d8ec47"),
        ("memory", "101", "54ceda46a6269495 0572debedf88ee16 c177b275b623e402"),
        ("roles", "free-none-RelN-Post", "6eb1e5e283d3f952 00bbf40df7853c1d 471ea74483f232e4"),
    ],
)
def test_the_built_in_grammars_and_their_corpora_never_change(name, order, digests):
    grammar = load_grammar(name)
    trees = sample_trees(grammar, 300, 1, 50).reordered(
        grammar.switches, grammar.orders.setting(order)
    )
    found = (
        grammar.digest,
        grammar.in_order(order).digest,
        hashlib.sha256("\n".join(bracketed(trees)).encode()),
    )
    assert f"{found[0][:16]} {found[1][:16]} {found[2].hexdigest()[:16]}" == digests


def test_roles_and_mixtures_are_part_of_the_digest(write):
    edits = [
        ("", ""),
        ("OSV: 1", "OSV: 2"),
        ("S:Subject O:Object", "O:Subject S:Object"),
        ("cat: 3", "cat: 2"),
    ]
    assert len({load_grammar(write("g.yaml", CATS.replace(*edit))).digest for edit in edits}) == 4


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("O:Object", "Q:Object", "line 7: a rule for Sentence has the unknown role Q"),
        ("O:Object", "S:Object", "line 7: a rule for Sentence has the role S twice"),
        (
            "V:Intransitive",
            "Intransitive",
            "line 8: a rule for Sentence has a child without a role",
        ),
        (
            "S:Subject V:Intransitive",
            "Subject Intransitive",
            "line 8: .* has a child without a role",
        ),
        ("V:Intransitive @Clause", "V:Intransitive", "line 8: .* names no switch"),
        ("V:Intransitive", "V: Intransitive", "line 8: .* write ROLE:Child without a space"),
        ("N:Noun K:Marker", "K:Marker", "line 10: a rule for Object is left empty by Case=none"),
        (
            "{case: [N, K], none: [N]}",
            "[L, R]",
            "line 10: .* its switch Case orders them by position",
        ),
        ("none: [N]", "none: []", "line 5: the value none of the switch Case keeps no child"),
        ("none: [N]", "none: N", "line 5: the value none of the switch Case must be a list"),
        ("none: [N]", "none: [1]", "line 5: .* must list the same children"),
        (
            "OSV: [O, S, V]",
            "OSV: [O, S, W]",
            "line 3: the value OSV of the switch Clause has the unknown role W",
        ),
        (
            "OSV: [O, S, V]",
            "OSV: [O, S, S]",
            "line 3: the value OSV of the switch Clause has the role S twice",
        ),
        ("OSV: [O, S, V]", "OSV: [O S V]", "line 3: .* put commas between them"),
        ("OSV: 1}", "free: 1}", r"line 3: the value free .* refers to itself \(free → free\)"),
        ("OSV: 1}", "loose: 1}, loose: {free: 1}", "line 3: .* refers to itself .*loose → free"),
        (
            "OSV: 1}",
            "VSO: 1}",
            "line 3: the value free .* mixes in VSO, which is none of the values",
        ),
        ("OSV: 1}", "OSV: -1}", "line 3: .* needs a positive weight for OSV"),
        ("{SOV: 1, OSV: 1}", "{SOV, OSV}", "line 3: .* needs a positive weight for SOV"),
        ("{SOV: 1, OSV: 1}", "{}", "line 3: .* mixes no values"),
        ("{SOV: 1, OSV: 1}", "[SOV, OSV]", "line 3: the value free .* unknown role SOV.* mixture"),
        ("cat: 3", "cat: many", "line 12: the weight of the word cat is 'many'"),
        ("{cat: 3, dog: 1}", "[cat: 3, dog: 1]", "line 12: the words of Noun must be a list"),
        ("[sees]", "sees", "line 13: the words of Verb must be a list"),
    ],
)
def test_a_wrong_grammar_is_refused_with_its_line_and_cause(write, old, new, message):
    with pytest.raises(InputError, match=message):
        load_grammar(write("g.yaml", CATS.replace(old, new)))


def test_a_colon_is_part_of_a_symbol_where_there_are_no_roles(write):
    with kept_notes() as notes:
        grammar = load_grammar(
            write("g.yaml", "rules: ['S -> NP:sg a:b V:Verb', 'NP:sg -> n', 'Verb -> v']")
        )
    assert sample_trees(grammar, 1).texts() == ["n a:b V:Verb"]
    assert [
        "V:Verb was read as a word, but looks like a child with a role" in note for note in notes
    ] == [True]


@pytest.mark.parametrize("power", [1, 0.5])
def test_zipf_weights_each_form_of_a_stem_by_its_rank(write, power):
    text = "rules: [S -> N]\npseudowords: {n: {stems: 6, forms: {N: '', P: s}}}"
    plain = load_grammar(write("plain.yaml", text))
    grammar = load_grammar(write("g.yaml", text.replace("stems", f"zipf: {power}, stems")))
    stems, following = (
        [rule.right[0].text for rule in plain.rules[1:7]],
        Oracle(grammar).next_word_probabilities(""),
    )
    found = [following[stem] / following[stems[0]] for stem in stems]
    assert found == pytest.approx([r**-power for r in range(1, 7)])
    assert [rule.weight for rule in grammar.rules[7:]] == [
        rule.weight for rule in grammar.rules[1:7]
    ]


def test_the_grammar_roles_has_gaps_agreement_and_pronoun_subjects():
    grammar = load_grammar("roles")
    first = {
        rule.left: rule.right[0].text
        for rule in reversed(grammar.rules)
        if hasattr(rule.right[0], "text")
    }
    names = ("Noun_S", "Noun_P", "TVerb_Pres_S", "TVerb_Pres_P", "IVerb_Pres_S", "CVerb_Pres_S")
    words = dict(
        zip(("dog", "dogs", "sees", "see", "naps", "says"), map(first.get, names), strict=True)
    )

    def accepts(order, text):
        sentence = [words.get(word, word) for word in text.split()]
        return math.isfinite(Oracle(grammar.in_order(order)).sentence_log_probability(sentence))

    assert accepts("SVO-none-NRel-Prep", "dog rel sees dogs naps")
    assert accepts("SVO-none-NRel-Prep", "dog rel dogs see naps")
    assert not accepts("SVO-none-NRel-Prep", "dog rel see dogs naps")
    assert not accepts("SVO-none-NRel-Prep", "dog rel dogs see dog naps")
    assert accepts("VSO-case-NRel-Prep", "says dog sub sa sees dog sub dogs ob")
    assert accepts("OSV-case-RelN-Post", "dogs ob dogs sub see rel dog sub sees")
    arguments = [
        text.split() for text in sample(n=2_000, grammar="roles", order="SOV-case-RelN-Post")
    ]
    for marker, share in (("sub", 0.5), ("ob", 0.2)):
        before = [
            text[place - 1]
            for text in arguments
            for place, word in enumerate(text)
            if word == marker
        ]
        assert fmean(len(word) == 2 for word in before) == pytest.approx(share, abs=0.04)


def test_the_description_shows_every_role(synlm, write):
    samples = json.loads(synlm("grammar", write("cats.yaml", CATS), "--format", "json"))["samples"]
    subject, thing, *_ = samples["Clause"]["SOV"].split()
    assert samples["Clause"]["OSV"] == f"{thing} ob {subject} sees"
    assert samples["Case"]["none"] == samples["Case"]["case"].replace(" ob", "")
    found = describe_grammar(f"{write('cats.yaml', CATS)}:free-none")["expected_length"]
    assert found == pytest.approx(2.5)


@pytest.mark.parametrize(
    ("order", "switches"),
    [
        ("VSO-none-NRel-Prep", {"Clause", "Rel", "Adposition"}),
        ("free-case-RelN-Post", {"Rel", "Adposition"}),
    ],
)
def test_minimal_pairs_have_equal_lengths_and_nltk_agrees_with_them(order, switches):
    from test_pairs import recogniser

    corpus = Corpus(Fold(load_grammar("roles"), sentences=2_000), order, "-")
    pairs, accepts = minimal_pairs(corpus, 3), recogniser(corpus.grammar)
    sentences, count = pairs.sentences.word_lists(), len(pairs.conditions)
    assert {name.split()[1] for name in pairs.conditions if name.startswith("switch")} == switches
    assert any(name.startswith("agreement") for name in pairs.conditions)
    for good, bad in zip(sentences[:count], sentences[count:], strict=True):
        assert len(good) == len(bad)
        assert accepts(good)
        assert not accepts(bad)
