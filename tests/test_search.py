"""The beam, its guides and sums over trees, against enumeration and models' forward passes."""

import math
import random
import subprocess
import sys
from collections import defaultdict
from functools import cache
from itertools import product

import numpy as np
import pytest
import torch
from nltk import Tree
from scipy.special import logsumexp
from scoring import forest_of, group_scores, language_model, parses_of
from stack_machine import all_trees, random_tree

import hf_synlm
from hf_synlm.arrays import Sequences
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.subwords import END, train_subwords
from hf_synlm.data.texts import CorpusTexts, Text, Texts
from hf_synlm.grammar.pcfg import Grammar, Rule, Word
from hf_synlm.io.notes import kept_notes
from hf_synlm.models.base import record_reading
from hf_synlm.models.language_model import Method
from hf_synlm.models.learner import per_word
from hf_synlm.models.neural.costs import token_costs
from hf_synlm.models.neural.group_model import GroupModel
from hf_synlm.models.neural.lines import search_error
from hf_synlm.models.registry import Registry, architecture_of
from hf_synlm.search.beam import Beam
from hf_synlm.search.guided import stepped_nats
from hf_synlm.search.rules import Rules, bracketed_derivation
from hf_synlm.search.stepper import Stepper
from hf_synlm.training.group import Group
from hf_synlm.trees.actions import action_texts
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.parses import grammar_parses
from hf_synlm.trees.sampling import sample_trees
from hf_synlm.trees.transitions import SYSTEMS
from hf_synlm.trees.treebank import bracketed

WIDE, GREEDY = Beam(size=100_000, word_size=100_000), Beam(size=1, word_size=1, fast_track=0)
SMALL = {
    "lstm": {"hidden_size": 7, "embedding_size": 5},
    "srn": {"hidden_size": 7, "embedding_size": 7, "num_hidden_layers": 3},
    "transformer": {"d_model": 6, "ffn_dim": 11},
    "gpt2": {
        "model_type": "gpt2", "n_embd": 6, "n_layer": 1, "n_head": 2, "initializer_range": 0.5,
    },
    "rnng": {"hidden_size": 7},
    "srnng": {"hidden_size": 7},
}  # fmt: skip
# Shorter than most derivations here, so that models with positions must move their window.
BLOCK = 7
# A noun phrase after "p" attaches high or low. NP_1 and NP_2 simplify alike, so there are more
# derivations than trees.
AMBIGUOUS = Grammar(
    "ROOT",
    (
        Rule("ROOT", ("S",), 1),
        Rule("S", ("NP_1", "VP"), 1),
        Rule("S", ("NP_2", "VP"), 1),
        Rule("VP", (Word("v"), "NP_1"), 3),
        Rule("VP", ("VP", "PP"), 1),
        Rule("PP", (Word("p"), "NP_1"), 1),
        Rule("NP_1", ("NP_1", "PP"), 1),
        Rule("NP_1", (Word("cab"),), 3),
        Rule("NP_2", (Word("cab"),), 1),
    ),
)
ATTACHMENTS = [
    "(ROOT (S cab (VP v (NP cab (PP p cab)))))",
    "(ROOT (S cab (VP (VP v cab) (PP p cab))))",
]


def built(name, forest, seed=0):
    """An untrained model, with so few pieces that longer words split, and few trees to list."""
    design = Registry(configured=SMALL).design(name)
    encoding = Encoding.covering(train_subwords("bpe", forest, size=10), design.strategy, forest)
    if design.architecture.model_type == "synlm_ngram":
        seen = forest.take(np.arange(0, len(forest), 7))
        model = design.architecture.fitted(design.fields, encoding, encoding.encode(seen))
    else:
        torch.manual_seed(seed)
        model = design.architecture.build(design.fields, encoding, forest).eval()
    record_reading(model, encoding, BLOCK)
    model.config.unary_chain = 1
    return model, encoding


def forward_nats(model, sequences):
    """Each token and each end, by the model's own forward pass."""
    framed = sequences.ended_by(END).started_by(END)
    return np.delete(token_costs(model, framed, batch_size=512).nats, framed.offsets[:-1])


def summed_prefixes(model, encoding, forest):
    """The log of the sum over the trees' distinct prefixes, and each tree's own log probability.

    The first is given after each subword and after the end.
    """
    sequences = encoding.encode(forest)
    ended, prefixes, totals = sequences.ended_by(END), defaultdict(dict), []
    costs = np.split(forward_nats(model, sequences), ended.offsets[1:-1])
    for ids, nats in zip(ended, costs, strict=True):
        for count, place in enumerate(np.flatnonzero(ids < len(encoding.subwords.pieces))):
            prefixes[count][tuple(ids[: place + 1])] = -nats[: place + 1].sum()
        totals.append(-nats.sum())
    sums = [np.logaddexp.reduce(list(scores.values())) for scores in prefixes.values()]
    return np.array(sums), np.array(totals)


@cache
def trees_within_limits(order):
    """All trees with two labels that a search with a chain of 1 allows."""
    if order == "bu":
        return forest_of(all_trees(["a", "cab", "b"], "XY", chain=1))

    def is_allowed(actions):
        runs = [part.count("NT(") for part in actions.replace("cab", "a").split("a")]
        limits = [2, 1, 0] if order == "td" else [0, 2, 3]
        return all(run <= most for run, most in zip(runs, limits, strict=True))

    shapes, trees = all_trees(["a", "cab"], "X", chain=5), []
    for shape, actions in zip(shapes, action_texts(forest_of(shapes), order), strict=True):
        text = shape.pformat(margin=10**6)
        if is_allowed(actions):
            trees += [
                text.replace("X", "{}").format(*labels)
                for labels in product("XY", repeat=text.count("X"))
            ]
    return forest_of(trees)


@pytest.mark.parametrize("strategy", SYSTEMS)
def test_a_system_allows_every_tree_and_gives_it_back(strategy):
    generator = random.Random(3)
    trees = [Tree("ROOT", [random_tree(generator, ["a", "abc"], "XYZ")]) for _ in range(23)]
    forest = forest_of([*trees, "(ROOT a)", "(ROOT a (X abc))", "(ROOT (ROOT (X a)))"])
    encoding = Encoding.covering(train_subwords("bpe", forest, size=10), strategy, forest)
    rules = Rules.of(encoding)
    for ids, tree in zip(encoding.encode(forest), bracketed(forest), strict=True):
        assert bracketed_derivation(encoding, ids.tolist()) == tree
        position = rules.start(1)
        for token in [*ids, END]:
            assert rules.legal_tokens(position)[0, token] and not rules.are_invalid(position)
            position = rules.after_any(position, np.array([token]))


@pytest.mark.parametrize(
    "name",
    [
        *(
            f"{stem}-{order}"
            for stem in ("3gram", "lstm", "srn", "transformer", "gpt2")
            for order in ("td", "lc", "bu")
        ),
        *(f"{stem}-{order}" for stem in ("rnng", "srnng") for order in ("td", "lc")),
    ],
)
def test_a_wide_beam_equals_enumeration(name):
    forest = trees_within_limits(name[-2:])
    model, encoding = built(name, forest)
    expected, totals = summed_prefixes(model, encoding, forest)
    [parse] = parses_of(model, encoding, Forest.flat(forest.word_lists()[:1]), WIDE)
    assert len(forest) >= 30
    np.testing.assert_allclose(parse.log_prefixes, expected, atol=2e-5)
    found = [ids.tolist() for ids in encoding.encode(forest)].index(parse.best)
    assert parse.best_score == pytest.approx(totals[found], abs=2e-5) == totals.max()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", ["lstm-bu", "srn-lc", "transformer-td", "rnng-lc", "srnng-td"])
def test_members_step_as_each_reads_alone(name, dtype):
    """float32 takes the CPU's own kernels, and float64 the path of any other device."""
    generator = random.Random(7)
    trees = [random_tree(generator, ["a", "b", "cab"], "XYZ", depth=3) for _ in range(7)]
    forest = forest_of(trees)
    models = [built(name, forest, seed)[0] for seed in range(3)]
    encoding, named = built(name, forest)[1], [dict(model.named_parameters()) for model in models]
    weights = {key: torch.stack([member[key] for member in named]).to(dtype) for key in named[0]}
    stepper = architecture_of(models[0].config.model_type).stepper(models[0], weights)
    sequences, members = encoding.encode(forest), np.repeat([0, 1, 2], [3, 1, 3])
    expected = [
        forward_nats(models[member], Sequences.of([ids]))
        for member, ids in zip(members, sequences, strict=True)
    ]
    found = stepped_nats(stepper, sequences, members, len(encoding.subwords.pieces))
    np.testing.assert_allclose(found, np.concatenate(expected), atol=2e-5)


@pytest.mark.parametrize("name", ["3gram-td", "lstm-bu", "rnng-lc", "rnng-td"])
def test_a_steppers_scores_are_those_of_its_distribution(name):
    forest = trees_within_limits(name[-2:])
    model, encoding = built(name, forest)
    stepper = architecture_of(model.config.model_type).stepper(model)
    first = len(encoding.subwords.pieces)
    states = stepper.start()
    for token in encoding.encode(forest)[len(forest) - 1]:
        states = np.append(states, stepper.advance(states[-1:], np.array([token]), states))
    for subword in (END, first - 1):
        asked = states, np.full(len(states), subword), first, np.full(len(states), -np.inf)
        rows = stepper.log_probabilities(states)
        any_subword = logsumexp(np.delete(rows[:, :first], END, 1), 1)
        expected = np.column_stack([rows[:, subword], any_subword, rows[:, first:]])
        for stepper.logits_at_once in (2 * first, Stepper.logits_at_once):
            np.testing.assert_allclose(stepper.scores(*asked), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["rnng-td", "rnng-lc", "lstm-bu"])
def test_a_renormalised_beam_leaves_only_the_cost_of_the_words(name):
    """A sentence's legal derivations then share probability 1, which gives a closed form."""
    forest = trees_within_limits(name[-2:])
    model, encoding = built(name, forest)
    pieces = len(encoding.subwords.pieces)
    with torch.no_grad():
        model.embedding.weight[:pieces] = 0
        getattr(model, "word_bias", torch.zeros(0)).zero_()
    sentence = Forest.flat(forest.word_lists()[:1])
    [plain], [shared] = (
        parses_of(model, encoding, sentence, WIDE.model_copy(update={"renormalise": on}))
        for on in (False, True)
    )
    choices = pieces - (1 if name == "lstm-bu" else 3)  # an RNNG never predicts <pad> or <s>
    expected = -len(Encoding(encoding.subwords).encode(sentence).tokens) * math.log(choices)
    assert shared.log_prefixes[-1] == pytest.approx(expected, abs=1e-4)
    assert plain.log_prefixes[-1] < expected - 0.1


def test_a_bottom_up_beam_never_strands_its_items():
    """With only nodes of three and four children, even a beam of one must not leave two items."""
    forest = forest_of(["(X a a a)", "(X a a a a)"])
    model, encoding = built("3gram-bu", forest)
    narrow = {"model": (model, encoding.hf_tokenizer()), "beam_size": 1, "word_beam_size": 1}
    for tree in hf_synlm.parse([["a"] * length for length in range(3, 12)], **narrow):
        assert {len(node) for node in Tree.fromstring(tree).subtrees()} <= {3, 4}
    with pytest.raises(hf_synlm.InputError, match="no parse of sentence 2"):
        hf_synlm.parse(["a a a", "a a"], **narrow)


@pytest.fixture(scope="module")
def corpus():
    trees = sample_trees(AMBIGUOUS, 60, seed=1).simplified()
    trees = trees.take(np.flatnonzero(trees.sentences.lengths <= 7)[:7])
    parses = grammar_parses(AMBIGUOUS, trees)
    assert len(parses.trees) > len(trees)
    return trees, parses


@pytest.mark.parametrize("name", ["rnng-td", "lstm-lc", "transformer-bu"])
def test_guides_only_add_and_end_search_error(name, corpus):
    test, parses = corpus
    model, encoding = built(name, test.followed_by(parses.trees))
    group = Group(model)
    plain, guided = (parses_of(model, encoding, test, GREEDY, guide) for guide in (None, AMBIGUOUS))
    gold = encoding.encode(test)
    gold_scores = -gold.ended_by(END).totals(forward_nats(model, gold))
    for row, (alone, helped) in enumerate(zip(plain, guided, strict=True)):
        assert (helped.log_prefixes >= alone.log_prefixes).all()
        assert (np.diff(helped.log_prefixes) < 0).all()
        # A word beam of one holds one tree's prefixes.
        guides = bracketed(parses.trees)[parses.offsets[row] : parses.offsets[row + 1]]
        union = forest_of([*guides, bracketed_derivation(encoding, alone.best)])
        expected, totals = summed_prefixes(model, encoding, union)
        np.testing.assert_allclose(helped.log_prefixes, expected, atol=1e-4)
        assert helped.best_score == pytest.approx(totals.max(), abs=1e-4)

    lost = np.mean([parse.best_score for parse in plain] < gold_scores - 1e-3)
    [without], [with_guides] = (
        group_scores(group, encoding, [test], "search", guides, beam=GREEDY)
        for guides in (None, [parses])
    )
    [of_gold] = group_scores(group, encoding, [test])
    assert search_error(without, of_gold) == pytest.approx(100 * lost)
    assert search_error(with_guides, of_gold) == 0
    # Bottom-up, an untrained model's greedy tree is shorter than any gold one.
    assert lost > 0 or name.endswith("bu")
    assert with_guides.total_nats == pytest.approx(-sum(parse.log_prefixes[-1] for parse in guided))
    by_word = with_guides.sum_spans(CorpusTexts(test).words)
    assert by_word.sum() * math.log(2) == pytest.approx(with_guides.total_nats)
    assert len(by_word) == len(test.sentences.tokens) + len(test)


def test_search_error_counts_the_sentences_whose_gold_tree_beats_the_beam():
    """Each of one sentence's trees is the gold tree once."""
    forest = trees_within_limits("bu")
    model, encoding = built("lstm-bu", forest)
    _, totals = summed_prefixes(model, encoding, forest)
    [parse] = parses_of(model, encoding, forest.first(1), GREEDY)
    better = (totals > parse.log_prefixes[-1] + 1e-3).sum()
    [found], [gold] = (
        group_scores(Group(model), encoding, [forest], trees, beam=GREEDY)
        for trees in ("search", "given")
    )
    assert 0 < better < len(forest)
    assert search_error(found, gold) == pytest.approx(100 * better / len(forest))


def test_a_guide_that_the_beam_finds_counts_once():
    forest = trees_within_limits("lc")
    model, encoding = built("3gram-lc", forest)
    sentence = forest.first(1)
    [plain], [guided] = (
        parses_of(model, encoding, sentence, WIDE, guide) for guide in (None, bracketed(forest) * 2)
    )
    np.testing.assert_array_equal(guided.log_prefixes, plain.log_prefixes)
    with pytest.raises(hf_synlm.InputError, match="renormalised"):
        parses_of(model, encoding, sentence, Beam(renormalise=True), bracketed(sentence))


def test_members_are_guided_as_each_is_alone(corpus):
    test, parses = corpus
    models = [built("srnng-lc", test.followed_by(parses.trees), seed) for seed in range(2)]
    encoding, group = models[0][1], Group(models[0][0], size=2)
    with torch.no_grad():
        for name, weight in models[1][0].named_parameters():
            group.weights[name][1] = weight
    other = test.take(np.arange(len(test))[::-1])
    tests, guides = [test, other], [parses, grammar_parses(AMBIGUOUS, other, most=1)]
    together = group_scores(group, encoding, tests, "search", guides, beam=GREEDY)
    for member, found in enumerate(together):
        single, own = Group(models[member][0]), slice(member, member + 1)
        [alone] = group_scores(single, encoding, tests[own], "search", guides[own], beam=GREEDY)
        np.testing.assert_allclose(found.nats, alone.nats, atol=1e-4)


@pytest.mark.parametrize("name", ["3gram-bu", "transformer-td", "rnng-lc"])
def test_the_marginal_sums_each_distinct_prefix_once(name):
    both = forest_of(ATTACHMENTS)
    model, encoding = built(name, both)
    texts = CorpusTexts(both, grammar_parses(AMBIGUOUS, both))
    if "gram" in name:
        scorer = language_model(model, encoding)
    else:
        scorer = GroupModel(name, Group(model), encoding)
    found = scorer.token_scores(texts, Method(trees="sum"))
    prefixes, _ = summed_prefixes(model, encoding, both)
    word_ends = np.cumsum([*encoding.subwords.split(tuple(both.word_lists()[0])).lengths, 1]) - 1
    assert word_ends[0] > 0
    assert found.total_nats == pytest.approx(-2 * prefixes[-1])
    assert per_word(found, both) == pytest.approx(math.exp(-prefixes[-1] / 5), rel=1e-5)
    by_word = np.tile(-np.diff(prefixes[word_ends], prepend=0), 2)
    np.testing.assert_allclose(found.sum_spans(texts.words, found.nats), by_word, atol=1e-5)
    assert found.summary == {"kept_share": pytest.approx(100)}


def test_the_marginal_always_has_the_given_tree_and_only_parses_that_the_model_can_read():
    low, high = (forest_of([tree]) for tree in ATTACHMENTS)
    model, encoding = built("3gram-td", forest_of(ATTACHMENTS))
    _, (of_low, of_high) = summed_prefixes(model, encoding, forest_of(ATTACHMENTS))

    def summed(trees, most):
        texts = CorpusTexts(trees, grammar_parses(AMBIGUOUS, trees, most))
        return language_model(model, encoding).token_scores(texts, Method(trees="sum"))

    # Low attachment has NP -> NP PP (1/4), and high attachment has VP -> VP PP (1/4). So each has
    # half of the sentence's probability.
    assert summed(low, 1).summary["kept_share"] == pytest.approx(50)
    both = np.logaddexp(of_low, of_high)
    with_low, with_high = -summed(low, 1).total_nats, -summed(high, 1).total_nats
    assert max(with_low, with_high) == pytest.approx(both)
    assert with_low == pytest.approx(of_low) or with_high == pytest.approx(of_high)

    outside = forest_of(["(ROOT (S (VP v cab) cab))", ATTACHMENTS[0]])
    _, [of_outside] = summed_prefixes(model, encoding, outside.first(1))
    np.testing.assert_allclose(-summed(outside, 100).sentence_nats, [of_outside, both])

    model, encoding = built("3gram-td", high)
    _, [of_high] = summed_prefixes(model, encoding, high)
    assert summed(high, 2).summary["kept_share"] == pytest.approx(50)
    assert -summed(high, 2).total_nats == pytest.approx(of_high)


def test_guides_come_from_a_grammar_or_from_trees_in_any_order(write):
    both = forest_of(ATTACHMENTS)
    model, encoding = built("lstm-td", both)
    sentences = Forest.flat([["cab", "v", "cab", "p", "cab"], ["v", "v"]])
    tagged = [
        tree.replace("cab", "(N cab)").replace("v ", "(V v) ").replace("p ", "(P p) ")
        for tree in ATTACHMENTS
    ]
    rules = "\n".join(
        f"{rule.weight}\t{rule.left}\t{' '.join(getattr(s, 'text', s) for s in rule.right)}"
        for rule in AMBIGUOUS.rules
    )
    guides = [
        AMBIGUOUS,
        write("rules.gr", rules),
        str(write("trees.txt", "\r\n".join(["", "(ROOT (S v p))", *ATTACHMENTS[::-1]]))),
        write("tagged.mrg", "\n".join(Tree.fromstring(tree).pformat(margin=20) for tree in tagged)),
        [*ATTACHMENTS, "(ROOT (Q cab v cab p cab))"],
    ]

    def searched_nats(guide):
        texts = Texts([Text.of_cells([line]) for line in sentences.texts()], guide=guide)
        return language_model(model, encoding).score(texts, Method(beam=GREEDY)).nats

    plain, results = searched_nats(None), []
    first = Encoding(encoding.subwords).encode(sentences).lengths[0] + 1
    for guide in guides:
        with kept_notes(passed_on=False) as notes:
            results.append(searched_nats(guide))
        np.testing.assert_allclose(results[-1][:first], results[0][:first])
        np.testing.assert_array_equal(results[-1][first:], plain[first:])
        assert "1 of 2 sentences have no guide, as sentence 2" in notes[-1]
        assert "look ahead" in notes[0]
    assert "1 of 3 guide trees are left out: the model lacks NT(Q)" in notes[1]
    assert results[0][:first].sum() < plain[:first].sum()


def test_an_ngram_searches_without_torch():
    script = """if True:
        import sys
        from hf_synlm.data.encoding import Encoding
        from hf_synlm.data.subwords import train_subwords
        from hf_synlm.models.ngram.kneser_ney import fit_kneser_ney
        from hf_synlm.models.ngram.stepper import NgramStepper
        from hf_synlm.search.beam import Beam
        from hf_synlm.search.guided import search
        from hf_synlm.search.rules import Rules, bracketed_derivation
        from hf_synlm.trees.treebank import parse_trees
        trees = parse_trees(["(S (A a b) c)"] * 3, "trees")
        encoding = Encoding.covering(train_subwords("word", trees), "bu", trees)
        stepper = NgramStepper(*fit_kneser_ney(encoding.encode(trees), [3]), len(encoding.tokens))
        words = Encoding(encoding.subwords).encode(trees)
        [parses] = search(stepper, Rules.of(encoding), [words], Beam())
        print(bracketed_derivation(encoding, parses[0].best), "torch" in sys.modules)
    """
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert ran.stdout == "(S (A a b) c) False\n"


@pytest.mark.parametrize("name", ["rnng-td", "srnng-lc", "3gram-td", "windowed"])
@torch.no_grad()
def test_generation_reads_each_token_once_and_scores_as_a_whole_pass_does(name):
    forest = forest_of(ATTACHMENTS)
    if name == "windowed":
        forest = sample_trees(hf_synlm.load_grammar("memory:111"), 20)
        model, tokenizer = hf_synlm.WindowedForCausalLM.fit(forest, window=3, mem=3)
        encoding = Encoding.of_tokenizer(tokenizer, "words")
    else:
        model, encoding = built(name, forest)
    first, second = (
        [END, *ids[:most]] for ids, most in zip(encoding.encode(forest), (5, 2), strict=False)
    )
    prompts, read = torch.tensor([first, [0, 0, 0, *second]]), []
    watching = model.register_forward_pre_hook(
        lambda _, __, given: read.append(given["input_ids"].shape[1]), with_kwargs=True
    )
    torch.manual_seed(0)
    drawn = model.generate(
        prompts,
        attention_mask=(prompts > 0).long(),
        do_sample=True,
        top_k=0,
        max_new_tokens=40,
        output_logits=True,
        return_dict_in_generate=True,
    )
    watching.remove()
    assert read == [6] + [1] * (len(drawn.logits) - 1)
    for row, skipped in enumerate([0, 3]):
        ids = drawn.sequences[row, skipped:]
        options = {"legal_only": True} if "rnng" in name else {}
        whole = model(ids[None], **options).logits[0, 5 - skipped : -1]
        steps = 1 + [*ids[6 - skipped :].tolist(), END].index(END)
        found = torch.stack(drawn.logits)[:steps, row]
        assert len(found) > 2
        torch.testing.assert_close(found.exp(), whole[:steps].exp().float())


def test_parse_gives_a_saved_ngrams_trees_from_python_and_the_command(tmp_path, write, synlm):
    trees = [ATTACHMENTS[0], "(ROOT (S cab (VP v cab)))"]
    forest = forest_of(trees * 7)
    model, encoding = built("9gram-lc", forest)
    model.save_pretrained(tmp_path / "model")
    encoding.hf_tokenizer().save_pretrained(tmp_path / "model")
    texts, saved = forest.texts()[:2], tmp_path / "model"
    assert hf_synlm.parse(texts, model=saved) == trees
    guides = write("guides.trees", "\n".join(ATTACHMENTS + trees))
    command = ["parse", write("sentences.txt", "\n".join(texts)), "--model", saved]
    assert synlm(*command).splitlines() == trees
    # A limit that rules out every tree shows that these come from the guides.
    model, encoding = built("9gram-td", forest)
    model.config.unary_chain = 0
    with pytest.raises(hf_synlm.InputError, match="no parse of sentence 1"):
        hf_synlm.parse(texts, model=(model, encoding.hf_tokenizer()))
    model.save_pretrained(saved)
    encoding.hf_tokenizer().save_pretrained(saved)
    assert synlm(*command, "--guide", guides).splitlines() == trees
    assert "no such file" in synlm.refuses(*command, "--guide", "absent.trees")
    assert "overwritten" in synlm.refuses(*command, "--guide", guides, "--out", guides)
