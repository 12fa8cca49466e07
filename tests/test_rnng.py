import json
import math
import random
import subprocess
import sys
from collections import Counter
from itertools import compress

import numpy as np
import pytest
import torch
from nltk import Tree
from scoring import forest_of, group_scores, parses_of
from stack_machine import all_trees, random_tree, tree_nats
from transformers import (
    DataCollatorForLanguageModeling,
    DataCollatorWithPadding,
    Trainer,
    TrainingArguments,
)

from hf_synlm import InputError, load_dataset, load_grammar
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.data.subwords import END, train_subwords
from hf_synlm.kernels.grouped import Dropout
from hf_synlm.models.loading import load_checkpoint
from hf_synlm.models.rnng.architecture import RNNG
from hf_synlm.models.syntactic import bracket_f1
from hf_synlm.search.beam import Beam
from hf_synlm.search.rules import bracketed_derivation as bracket
from hf_synlm.search.states import Pool
from hf_synlm.search.stepper import Stepper
from hf_synlm.training.group import Group
from hf_synlm.training.loop import Training
from hf_synlm.training.run_clm.main import main as run_clm
from hf_synlm.trees.actions import action_texts
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.sampling import sample_trees
from hf_synlm.trees.treebank import bracketed, parse_trees, read_treebank

every_kind = pytest.mark.parametrize(
    ("strategy", "cell"), [("td", "lstm"), ("td", "tanh"), ("lc", "lstm"), ("lc", "tanh")]
)


def tiny(trees, strategy, cell):
    """Few enough pieces that longer words split."""
    forest = forest_of(trees)
    encoding = Encoding.covering(train_subwords("bpe", forest, size=10), f"rnng-{strategy}", forest)
    torch.manual_seed(0)
    fields = {"model_type": "synlm_rnng", "cell": cell, "hidden_size": 7, "dropout": 0.0}
    model = RNNG().build(fields, encoding, forest)
    return model.double().eval(), encoding, forest


def searched(model, encoding, forest, **beam):
    return parses_of(model, encoding, forest, Beam(**beam))


@every_kind
def test_batched_loss_and_gradients_equal_a_stack_machines(strategy, cell):
    generator = random.Random(5)
    trees = [random_tree(generator, ["a", "b", "abc", "cab"], "XYZ") for _ in range(5)]
    model, encoding, forest = tiny(trees, strategy, cell)
    expected = sum(tree_nats(model, encoding, tree) for tree in trees)
    names, parameters = zip(*model.named_parameters(), strict=True)
    gradients = dict(zip(names, torch.autograd.grad(expected, parameters), strict=True))

    group = Group(model)
    total = group.sentence_nats([encoding.encode(forest)], Dropout(True)).sum()
    total.backward()
    torch.testing.assert_close(total, expected)
    found = {name: weight.grad[0] for name, weight in group.weights.items()}
    torch.testing.assert_close(found, gradients)

    rows = [torch.tensor([END, *ids, END]) for ids in encoding.encode(forest)]
    labels = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-100)
    targets = (labels[:, 1:] >= 0).sum().item()
    for loss_only in (False, True):
        loss = model(labels.clamp(min=0), (labels >= 0).long(), labels, loss_only=loss_only).loss
        assert loss.item() * targets == pytest.approx(expected.item(), rel=1e-6)


@every_kind
@pytest.mark.parametrize(("words", "labels"), [(["abc"], "XY"), (["a", "cab"], "X")])
def test_a_wide_beam_sums_all_trees_within_its_limits(strategy, cell, words, labels):
    """A chain of 1 bounds a run of NTs by the words to come (td), or those so far and one (lc)."""
    trees = all_trees(words, labels, chain=5 if strategy == "lc" else 2)
    model, encoding, forest = tiny(trees, strategy, cell)
    model.config.unary_chain = 1

    def within_limits(actions):
        run = seen = 0
        for action in actions.split():
            if action.startswith("NT("):
                run += 1
                if run > (len(words) - seen if strategy == "td" else seen + 1):
                    return False
            elif action != "REDUCE":
                run, seen = 0, seen + 1
        return True

    derivations = action_texts(forest, encoding.strategy)
    kept = list(compress(trees, map(within_limits, derivations)))
    with torch.no_grad():
        scores = torch.stack([-tree_nats(model, encoding, tree) for tree in kept])
    [parse] = searched(model, encoding, Forest.flat([words]), size=100_000, word_size=100_000)
    assert len(kept) > 1
    assert parse.log_prefixes[-1] == pytest.approx(scores.logsumexp(0).item(), abs=1e-10)
    assert Tree.fromstring(bracket(encoding, parse.best)) == kept[scores.argmax()]


def plain_search(model, encoding, subwords, beam):
    """One hypothesis at a time through the model's forward pass, pruned only by the beams."""
    config, inner_pieces = model.config, encoding.subwords.inner_pieces
    words = sum(token not in inner_pieces for token in subwords)
    reduce, word_beam, totals, seen = config.vocab_size - 1, [(0.0, [END])], [], 0
    for target in [*subwords, END]:
        if config.strategy == "td":
            limit = config.unary_chain * (words - seen)
        else:
            limit = config.unary_chain * seen + 1
        live, word_beam = [(score, ids, 0) for score, ids in word_beam], []
        while live:
            successors = []
            for score, ids, run in live:
                row = torch.tensor([ids])
                logits = model(row).logits
                scores = logits[0, -1]
                legal = model._only_legal(logits, row, torch.ones_like(row, dtype=bool))[0, -1]
                opened = sum(config.num_subwords <= token < reduce for token in ids)
                open_nodes = opened - ids.count(reduce)
                may_open = run < limit
                tokens = [target]
                if may_open:
                    tokens += range(config.num_subwords, reduce)
                if open_nodes > 1 or target == END or (config.strategy == "lc" and may_open):
                    tokens.append(reduce)
                successors += [
                    (score + scores[token].item(), [*ids, token], run + (token != reduce))
                    for token in tokens
                    if legal[token] > -math.inf
                ]
            successors.sort(reverse=True)
            reading = [item for item in successors if item[1][-1] == target]
            word_beam += [
                item[:2]
                for rank, item in enumerate(reading)
                if rank < beam.fast_track or item in successors[: beam.size]
            ]
            live = [item for item in successors[: beam.size] if item[1][-1] != target]
        word_beam = sorted(word_beam, reverse=True)[: beam.word_size]
        totals.append(np.logaddexp.reduce([score for score, _ in word_beam]))
        seen += target not in inner_pieces
    return totals


@pytest.mark.parametrize("strategy", ["td", "lc"])
@torch.no_grad()
def test_a_narrow_batched_beam_equals_a_plain_one(strategy):
    model, encoding, forest = tiny(["(X (Y a abc) b)", "(Y b (X cab))"], strategy, "lstm")
    beam = Beam(size=3, word_size=2)
    parses = parses_of(model, encoding, forest, beam)
    for subwords, parse in zip(Encoding(encoding.subwords).encode(forest), parses, strict=True):
        expected = plain_search(model, encoding, subwords.tolist(), beam)
        np.testing.assert_allclose(parse.log_prefixes, expected, atol=1e-9)


@pytest.mark.parametrize("strategy", ["td", "lc"])
def test_extreme_trees_train_and_parse(strategy):
    trees = [
        "(X " * 149 + "a" + " b)" * 149,
        "(X a " * 149 + "b" + ")" * 149,
        "(X" + " a" * 150 + ")",
        "(X a)",
        "(X (Y (X (Y (X a)))))",
    ]
    model, encoding, forest = tiny(trees, strategy, "lstm")
    group, derivations = Group(model.float()), encoding.encode(forest)
    Training(group, [derivations], RNNG.recipe.model_copy(update={"epochs": 1}), seed=0).run()
    assert np.isfinite(group_scores(group, encoding, [forest])[0].nats).all()
    parses = searched(group.member(0), encoding, forest, size=3, word_size=1)
    for parse, words in zip(parses, forest.word_lists(), strict=True):
        assert np.isfinite(parse.log_prefixes).all()
        assert parse_trees([bracket(encoding, parse.best)], "parse").word_lists() == [words]


def test_only_the_authors_limit_rules_out_a_left_branching_tree():
    tree = "(X " * 10 + "a" + " b)" * 10
    model, encoding, forest = tiny([tree], "td", "lstm")
    group = Group(model.float())
    recipe = RNNG.recipe.model_copy(update={"epochs": 60, "learning_rate": 0.05})
    Training(group, [encoding.encode(forest)], recipe, seed=0).run()
    gold = -group_scores(group, encoding, [forest])[0].total_nats
    [free], [limited] = (
        searched(group.member(0), encoding, forest, max_nt_run=limit) for limit in (None, 8)
    )
    assert bracket(encoding, free.best) == tree
    assert limited.log_prefixes[-1] < gold <= free.log_prefixes[-1] + 1e-4


@pytest.mark.parametrize("strategy", ["td", "lc"])
def test_bracket_f1_counts_labelled_spans(strategy):
    trees = ["(ROOT (X (Y abc b) (Y a)))", "(ROOT (X abc (Y b a)))"]
    _, encoding, forest = tiny(trees, strategy, "tanh")
    _, other = encoding.encode(forest)
    assert bracket_f1(encoding, forest.first(1), [other]) == pytest.approx(100 * 2 * 1 / (3 + 2))


@pytest.mark.parametrize("name", ["rnng-td", "srnng-lc"])
def test_samples_are_trees(checkpoints, name):
    model, tokenizer, encoding = load_checkpoint(str(checkpoints(name)))
    torch.manual_seed(0)
    trees = [Tree.fromstring(text) for text in model.sample(tokenizer, count=3, max_tokens=150)]
    assert len(trees) == 3
    for tree in trees:
        assert tree.leaves()
        assert {node.label() for node in tree.subtrees()} <= set(encoding.labels)


def test_the_stock_trainer_and_collator_train_it(checkpoints, tmp_path):
    model, tokenizer, _ = load_checkpoint(str(checkpoints("rnng-td")))
    texts = action_texts(sample_trees(load_grammar(), 8, seed=9).simplified(), "rnng-td")
    rows = [tokenizer(text) for text in texts]
    arguments = TrainingArguments(
        tmp_path, max_steps=10, learning_rate=0.01, save_strategy="no", use_cpu=True
    )
    collator = DataCollatorForLanguageModeling(tokenizer, mlm=False)
    trainer = Trainer(model, arguments, collator, rows, rows)
    before = trainer.evaluate()["eval_loss"]
    trainer.train()
    assert trainer.evaluate()["eval_loss"] < before


@pytest.mark.reproduction
def test_an_rnng_learns_from_a_small_real_treebank(shared, tmp_path, write, synlm):
    trees = read_treebank(shared / "data/dickens_valid.trees")
    known, new = trees.first(300), trees.take(np.arange(300, 346))
    assert set(new.sentences.tokens) - set(known.sentences.tokens)
    train_file = write("train.trees", "\n".join(bracketed(known)))
    run_clm([
        "--model_type", "rnng-td", "--train_file", str(train_file), "--do_train",
        "--output_dir", str(tmp_path / "model"),
        "--config_overrides", "hidden_size=64,num_hidden_layers=1,dropout=0.1",
        "--per_device_train_batch_size", "16", "--learning_rate", "0.01",
        "--num_train_epochs", "15", "--save_strategy", "no",
    ])  # fmt: skip
    flags = [write("new.txt", "\n".join(new.texts())), "--model", tmp_path / "model"]
    flags += ["--beam-size", 30, "--word-beam-size", 10]
    lines = synlm("surprisal", *flags).splitlines()
    bits = sum(float(line.split("\t")[3]) for line in lines[1:])
    subwords = Encoding(load_checkpoint(str(tmp_path / "model"))[2].subwords)
    counts = Counter(subwords.encode(known).ended_by(END).tokens.tolist())
    total = counts.total() + len(subwords.tokens)
    tokens = subwords.encode(new).ended_by(END).tokens.tolist()
    unigram = -sum(math.log2((counts[token] + 1) / total) for token in tokens)
    assert bits < unigram
    parses = synlm("parse", *flags).splitlines()
    assert [Tree.fromstring(line).leaves() for line in parses] == new.word_lists()


def test_the_states_that_a_search_holds_do_not_grow_with_the_number_of_lines(monkeypatch):
    generator = random.Random(0)  # lines that began alike would share their states
    trees = [
        "(X (Y {} {}) (Y {} (X {} {})) {} {})".format(*generator.choices("ab", k=7))
        for _ in range(60)
    ]
    model, encoding, forest = tiny(trees, "td", "lstm")
    held, push = [], Pool.push
    monkeypatch.setattr(Stepper, "hypotheses_at_once", lambda self: 50)
    monkeypatch.setattr(
        Pool, "push", lambda self, *rest: held.append(len(self)) or push(self, *rest)
    )
    most = []
    for lines in (10, 60):
        searched(model, encoding, forest.first(lines), size=10, word_size=3)
        most.append(max(held))
    assert most[1] < 2 * most[0]


@pytest.mark.reproduction
@pytest.mark.parametrize("hidden_size", [16, 256])
def test_memory_does_not_grow_with_the_number_of_lines(tmp_path, write, hidden_size):
    """Lines of 50 words at beam 100. Three times the lines may not raise the peak much."""
    trees = sample_trees(load_grammar(), 200).simplified()
    encoding = Encoding.covering(train_subwords("word", trees), "rnng-td", trees)
    torch.manual_seed(0)
    fields = {"model_type": "synlm_rnng", "hidden_size": hidden_size}
    group = Group(RNNG().build(fields, encoding, trees))
    recipe = RNNG.recipe.model_copy(update={"epochs": 1, "batch_size": 8})
    Training(group, [encoding.encode(trees)], recipe, seed=0).run()
    group.member(0).save_pretrained(tmp_path)
    encoding.hf_tokenizer().save_pretrained(tmp_path)
    words = " ".join(trees.texts()).split()
    lines = [" ".join(words[start : start + 50]) for start in range(0, 55 * 20, 20)]
    script = (
        "import resource, sys; from hf_synlm.cli.main import app\n"
        "for path in sys.argv[2:]:\n"
        "    app(['surprisal', path, '--model', sys.argv[1], '--device', "
        "'cpu', '--beam-size', '100', '--out', path + '.tsv'], standalone_mode=False)\n"
        "    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss\n"
        "    print(peak * (1 if sys.platform == 'darwin' else 1024))"
    )
    files = [write("some.txt", "\n".join(lines)), write("more.txt", "\n".join(lines * 3))]
    printed = subprocess.run(
        [sys.executable, "-c", script, tmp_path, *files], capture_output=True, text=True, check=True
    )
    some, more = map(json.loads, printed.stdout.split())
    assert more < min(2e9, 1.25 * some)


@pytest.mark.parametrize("name", ["rnng-td", "srnng-lc"])
def test_the_stock_trainer_trains_it_on_the_datasets_own_actions(
    name, checkpoints, tmp_path, datasets_cache
):
    model, tokenizer, encoding = load_checkpoint(str(checkpoints(name)))
    rows = load_dataset("wordorder", "LLLLLL", sentences=200, actions=name[-2:], split="train[:16]")
    ids = tokenizer(list(rows["actions"]))["input_ids"]
    trees = Corpus(Fold(load_grammar(), sentences=200), "LLLLLL", "L").train.first(16)
    assert [row[1:] for row in ids] == [list(row) for row in encoding.encode(trees)]

    def collated(examples):
        batch = DataCollatorWithPadding(tokenizer)(examples)
        labels = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
        return {**batch, "labels": labels}

    arguments = TrainingArguments(
        tmp_path, max_steps=2, use_cpu=True, save_strategy="no", report_to=[]
    )
    examples = [{"input_ids": row} for row in ids]
    assert 0.1 < Trainer(model, arguments, collated, examples).train().training_loss < float("inf")
    words = tokenizer(rows["text"][0], return_tensors="pt")["input_ids"]
    with pytest.raises(InputError, match="row 0 of input_ids is no derivation"):
        model(words, labels=words)
