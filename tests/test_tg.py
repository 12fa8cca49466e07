import math
import random

import numpy as np
import pytest
import torch
from nltk import Tree
from scoring import forest_of, parses_of
from stack_machine import random_tree

from hf_synlm import InputError, TransformerGrammarConfig, load_grammar
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.data.subwords import END, IGNORED, PAD, START, train_subwords
from hf_synlm.kernels.grouped import Dropout
from hf_synlm.models.language_model import Method
from hf_synlm.models.neural.group_model import GroupModel
from hf_synlm.models.recipe import Recipe
from hf_synlm.models.registry import Registry
from hf_synlm.models.tg.layout import make_layout
from hf_synlm.search.beam import Beam
from hf_synlm.training.group import Group
from hf_synlm.training.loop import Training
from hf_synlm.trees.forest import Forest

TG = Registry().design("tg-td").architecture
SMALL = {
    "model_type": "synlm_tg",
    "hidden_size": 15,
    "num_attention_heads": 3,
    "intermediate_size": 19,
}
FOLD = Fold(load_grammar(), sentences=40)
CORPORA = [Corpus(FOLD, order, "L") for order in ("LLLLLL", "RRRRRR", "LRLRRL")]
with_and_without_composition = pytest.mark.parametrize(
    "visible", [False, True], ids=["composed", "control"]
)


def tiny(trees, **fields):
    """So few pieces that longer words split, and no weight at 0 or 1, where a fault could hide."""
    forest = forest_of(trees)
    encoding = Encoding.covering(train_subwords("bpe", forest, size=10), "td", forest)
    torch.manual_seed(0)
    model = TG.build(SMALL | fields, encoding, forest).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    return model, encoding, forest


def some_trees(count):
    generator = random.Random(5)
    return [random_tree(generator, ["a", "b", "abc", "cab"], "XYZ") for _ in range(count)]


def spelt_out(tree, encoding, visible):
    """By recursion: each position's id, depth and visible positions, and those that predict."""
    positions, predicting = [(END, 0, [0])], [0]

    def add(token, depth, seen, predicts=True):
        at = len(positions)
        positions.append((token, depth, list(range(at + 1)) if visible else [*seen, at]))
        predicting.extend([at] * predicts)
        return at

    def visit(node, depth, outside):
        inside = [add(encoding.tokens.index(f"NT({node.label()})"), depth, outside)]
        for child in node:
            if isinstance(child, Tree):
                inside.append(visit(child, depth + 1, outside + inside))
            else:
                for piece in encoding.subwords.split([child])[0].tolist():
                    inside.append(add(piece, depth + 1, outside + inside))
        closing = encoding.tokens.index(f"REDUCE({node.label()})")
        phrase = add(closing, depth, inside, predicts=False)
        add(closing, depth, [*outside, phrase])
        return phrase

    visit(tree, 1, [0])
    return positions, predicting


def slow_nats(model, encoding, tree):
    """Transformer-XL's four terms, one position at a time, with torch's own layers."""
    positions, predicting = spelt_out(tree, encoding, model.config.children_visible)
    tokens, depths = (torch.tensor([position[field] for position in positions]) for field in (0, 1))
    width, heads = model.config.hidden_size, model.config.num_attention_heads
    wavelengths = 10_000 ** (torch.arange(0, width, 2).double() / width)
    hidden = model.embedding(tokens) * math.sqrt(width)
    for layer in model.layers:
        normal, mixed = layer.attention_norm(hidden), []
        queries = (normal @ layer.query.weight.T).view(len(normal), heads, -1)
        u = layer.query.bias.view(heads, -1)
        v = (layer.query.bias + layer.relative_query).view(heads, -1)
        for query, (_, depth, seen) in zip(queries, positions, strict=True):
            keys, values = layer.key_value(normal[seen]).view(len(seen), 2, heads, -1).unbind(1)
            angles = (depth - depths[seen, None]).clamp(-1, 62) / wavelengths
            sinusoids = torch.cat([angles.sin(), angles.cos()], 1)[:, :width]
            relative = layer.relative(sinusoids).view_as(keys)
            scores = ((query + u) * keys + (query + v) * relative).sum(-1)
            attention = (scores / math.sqrt(width / heads)).softmax(0)
            mixed.append((attention[..., None] * values).sum(0).flatten())
        hidden = hidden + layer.attention_output(torch.stack(mixed))
        expanded = layer.expand(layer.feed_forward_norm(hidden))
        hidden = hidden + layer.contract(torch.nn.functional.gelu(expanded))
    logits = model.norm(hidden[predicting[:-1]]) @ model.embedding.weight.T  # the end is certain
    logits = logits.index_fill(1, torch.tensor([PAD, START, END]), -math.inf)
    return torch.nn.functional.cross_entropy(logits, tokens[predicting[1:]], reduction="sum")


def padded(sentences):
    rows = [torch.tensor([END, *ids, END]) for ids in sentences]
    labels = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=IGNORED)
    return labels.clamp(min=0), (labels >= 0).long(), labels


@with_and_without_composition
def test_the_mask_and_depths_are_the_published_ones(visible):
    """The example of the tests of google-deepmind/transformer_grammars."""
    the, hungry, cat, meows, s, np_, vp, s_end, np_end, vp_end = range(4, 14)
    config = TransformerGrammarConfig(vocab_size=14, num_subwords=8, children_visible=visible)
    ids = [END, s, np_, the, hungry, cat, np_end, vp, meows, vp_end, s_end]
    layout = [field[0].tolist() for field in make_layout(config, np.array([ids]))]
    tokens, depth, first_seen, last_query, predictors, must_end = layout
    causal = [list(range(position + 1)) for position in range(14)]
    published = [
        *causal[:6], [2, 3, 4, 5, 6], [0, 1, 6, 7], [0, 1, 6, 8], [0, 1, 6, 8, 9], [8, 9, 10],
        [0, 1, 6, 10, 11], [1, 6, 10, 12], [0, 12, 13],
    ]  # fmt: skip
    seen = [
        [key for key in range(first_seen[query], query + 1) if query <= last_query[key]]
        for query in range(14)
    ]
    assert seen == (causal if visible else published)
    assert tokens == [
        END, s, np_, the, hungry, cat, np_end, np_end, vp, meows, vp_end, vp_end, s_end, s_end,
    ]  # fmt: skip
    assert depth == [0, 1, 2, 3, 3, 3, 2, 2, 2, 3, 2, 2, 1, 1]
    assert predictors == [0, 1, 2, 3, 4, 5, 7, 8, 9, 11, 13]
    assert must_end == [False] * 10 + [True]


@with_and_without_composition
def test_batched_costs_and_gradients_equal_a_slow_reference(visible):
    """The plain kernel runs in float64, and the sparse one in float32.

    The trees have a kept ROOT, and depths past the clip.
    """
    deep = "(X " * 65 + "a b" + ")" * 64 + " a)"
    trees = [*some_trees(5), Tree.fromstring("(ROOT (X a) b)"), Tree.fromstring(deep)]
    model, encoding, forest = tiny(trees, children_visible=visible)
    sentences = encoding.encode(forest)
    expected = torch.stack([slow_nats(model.double(), encoding, tree) for tree in trees])
    names, parameters = zip(*model.named_parameters(), strict=True)
    gradients = dict(zip(names, torch.autograd.grad(expected.sum(), parameters), strict=True))
    for dtype, tolerance in [(torch.float64, 1e-9), (torch.float32, 1e-3)]:
        close = {"atol": tolerance, "rtol": tolerance / 100, "check_dtype": False}
        group = Group(model.to(dtype))
        nats = group.sentence_nats([sentences], Dropout(False))[0]
        nats.sum().backward()
        totals = torch.stack([part.sum() for part in nats.split((sentences.lengths + 1).tolist())])
        torch.testing.assert_close(totals, expected, **close)
        found = {name: weight.grad[0] for name, weight in group.weights.items()}
        torch.testing.assert_close(found, gradients, **close)
    for loss_only in (False, True):
        loss = model(*padded(sentences), loss_only=loss_only).loss
        assert loss.item() == pytest.approx(expected.sum().item() / len(nats), rel=1e-6)


def test_any_ids_cost_what_the_logits_say_and_only_the_end_follows_a_root():
    model, encoding, _ = tiny(["(X (Y a) b)"])
    x, x_end, a = map(encoding.tokens.index, ["NT(X)", "REDUCE(X)", "a▁"])
    ids = [END, x, a, x_end, END, x, a, x_end, a, END, x_end, a, END]
    ids += np.random.RandomState(0).randint(len(encoding.tokens), size=301).tolist()
    inputs, targets = np.array([ids[:-1]]), np.array([ids[1:]])
    [nats] = Group(model).nats(inputs, targets, np.array([len(ids) - 1]), Dropout(False))
    logits = model(torch.tensor([ids[:-1]])).logits[0]
    torch.testing.assert_close(nats, -logits[range(len(logits)), ids[1:]])
    torch.testing.assert_close(logits.exp().sum(-1), torch.ones(len(logits)))
    assert (nats[3], nats[:12].isinf().nonzero().flatten().tolist()) == (0, [7, 8, 11])
    torch.testing.assert_close(logits[4:8], logits[:4])


def started(corpora, **fields):
    encoding = FOLD.encoding("td")
    torch.manual_seed(0)
    group = Group(TG.build(SMALL | fields, encoding, FOLD.trees("train")), len(corpora))
    return group, [encoding.encode(corpus.train) for corpus in corpora]


@with_and_without_composition
def test_both_kernels_drop_the_same_attention(visible):
    results = []
    for dtype in (torch.float32, torch.float64):
        group, sentences = started(
            CORPORA, children_visible=visible, dropout=0.0, attention_dropout=0.5
        )
        group.weights = {
            name: value.detach().to(dtype).requires_grad_() for name, value in group.weights.items()
        }
        few = [member.take(np.arange(5)) for member in sentences]
        nats = group.sentence_nats(few, Dropout(True, torch.Generator().manual_seed(1)))
        results.append([nats, *torch.autograd.grad(nats.mean(), list(group.weights.values()))])
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-5, check_dtype=False)
    assert (nats - group.sentence_nats(few, Dropout(False))).abs().max() > 0.1


@with_and_without_composition
def test_each_member_ends_as_it_would_alone(visible):
    def trained(corpora):
        group, sentences = started(corpora, children_visible=visible)
        recipe = Recipe(epochs=1, warmup_steps=2, batch_size=3, block_size=101)
        Training(group, sentences, recipe, seed=1).run()
        return [group.member(member).state_dict() for member in range(len(corpora))]

    together = trained(CORPORA)
    for member, corpus in zip(together, CORPORA, strict=True):
        torch.testing.assert_close(member, trained([corpus])[0], atol=2e-5, rtol=0)
    with pytest.raises(AssertionError):
        torch.testing.assert_close(together[0], together[1], atol=2e-4, rtol=0)


@pytest.mark.parametrize(
    ("dtype", "layers"), [(torch.float32, 1), (torch.float32, 3), (torch.float64, 2)], ids=str
)
@with_and_without_composition
def test_stepwise_costs_equal_batched_ones(visible, dtype, layers, monkeypatch):
    """Three members' sentences step together and out of order, while spent states are reused."""
    monkeypatch.setattr("hf_synlm.models.tg.stepper.DENSE_PAIRS_AT_ONCE", 101)
    group, sentences = started(CORPORA, children_visible=visible, num_hidden_layers=layers)
    group.weights = {
        name: (value + 0.2 * torch.randn_like(value)).detach().to(dtype)
        for name, value in group.weights.items()
    }
    sentences = [member.take(np.argsort(member.lengths)[:15:3]) for member in sentences]
    rows = [[*member[index], END] for index in range(5) for member in sentences]
    stepper = TG.stepper(group.model, group.weights)
    states, nats = np.tile(stepper.start(), 5), [[] for _ in rows]
    for step in range(max(map(len, rows))):
        live = np.array([row for row, ids in enumerate(rows) if step < len(ids)])
        tokens = np.array([rows[row][step] for row in live])
        distributions = stepper.log_probabilities(states[live])
        for row, token, scores in zip(live, tokens, distributions, strict=True):
            nats[row].append(-scores[token])
        going = live[tokens != END]
        if len(going):
            states[going] = stepper.advance(states[going], tokens[tokens != END], states[live])
    expected = group.sentence_nats(sentences, Dropout(False))
    stepped = np.array([np.concatenate(nats[member::3]) for member in range(3)])
    np.testing.assert_allclose(stepped, expected, atol=100 * torch.finfo(dtype).eps, rtol=0)
    assert visible or len(stepper.pool) < expected.numel()


def searchable_trees(words, written="", depth=0, run=0):
    """Every tree in which no more nodes open together than there are words to come."""
    if written and not depth:
        yield from [] if words else [written]
        return
    for label in "XY" * (run < len(words)):
        yield from searchable_trees(words, f"{written} ({label}", depth + 1, run + 1)
    if depth and words:
        yield from searchable_trees(words[1:], f"{written} {words[0]}", depth)
    if depth and not run:
        yield from searchable_trees(words, f"{written})", depth - 1)


@with_and_without_composition
def test_a_wide_beam_equals_enumeration(visible):
    model, encoding, _ = tiny(["(X (Y a) abc)", "(Y b a)"], children_visible=visible)
    forest = Forest.flat([["a", "abc", "b"], ["abc"]])
    parses = parses_of(model, encoding, forest, Beam(size=10_000, word_size=10_000))
    for words, parse in zip(forest.word_lists(), parses, strict=True):
        derivations = encoding.encode(forest_of(searchable_trees(words)))
        scorer = GroupModel("tg", Group(model), encoding)
        nats = scorer.sequence_scores(derivations, None, Method())["nats"]
        scores = -derivations.ended_by(END).totals(nats)
        assert parse.best == derivations[scores.argmax()].tolist()
        assert parse.log_prefixes[-1] == pytest.approx(np.logaddexp.reduce(scores), abs=1e-5)


def test_generation_keeps_its_state_and_samples_the_trees_it_was_trained_on(monkeypatch):
    trees = ["(X (Y abc a) (Z b))", "(Y (Z (X a)) b)"]
    model, encoding, forest = tiny(trees, dropout=0.0, attention_dropout=0.0)
    group = Group(model)
    recipe = Recipe(epochs=100, warmup_steps=0, learning_rate=0.02)
    Training(group, [encoding.encode(forest)], recipe, seed=1).run()
    model, prompts = group.member(0), padded(encoding.encode(forest))[0][:, :3]
    drawn = model.generate(
        prompts, max_new_tokens=5, output_logits=True, return_dict_in_generate=True
    )
    reread = model(drawn.sequences, legal_only=True).logits[:, 2:-1]
    torch.testing.assert_close(torch.stack(drawn.logits, 1), reread, atol=1e-4, rtol=0)
    monkeypatch.delattr("hf_synlm.models.tg.network.predicting_states")
    assert set(model.sample(encoding.hf_tokenizer(), 11)) == {f"(ROOT {tree})" for tree in trees}


def test_an_epoch_has_each_sentence_once_in_as_many_updates_as_blocks_take():
    sentences = FOLD.encoding("td").encode(FOLD.trees("train"))
    recipe = Recipe(batch_size=3, block_size=101)
    batches = TG.sentence_batches(None, sentences, recipe, np.random.RandomState(0))
    tokens, order = sentences.lengths + 1, np.concatenate(batches).tolist()
    assert sorted(order) == list(range(len(sentences))) != order
    assert len(batches) == math.ceil(tokens.sum() / 303) > 3
    for batch in batches:
        assert abs(tokens[batch].sum() - tokens.sum() / len(batches)) < tokens.max()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"num_attention_heads": 3}, "3 heads cannot share"),
        ({"attention_dropout": 1.0}, "attention_dropout must be"),
        ({"num_subwords": 501}, "opening and closing"),
    ],
)
def test_impossible_configs_are_refused(fields, message):
    with pytest.raises(InputError, match=message):
        TransformerGrammarConfig(**fields)
