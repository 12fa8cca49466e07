"""An RNNG run one action at a time on torch's own layers, and the trees to run it on."""

import math
from itertools import product

import torch
from nltk import Tree

from hf_synlm.data.subwords import END, PAD, START


def random_tree(random, words, labels, depth=4):
    children = [
        random.choice(words)
        if depth == 0 or random.random() < 0.45
        else random_tree(random, words, labels, depth - 1)
        for _ in range(random.choice([1, 2, 2, 3]))
    ]
    return Tree(random.choice(labels), children)


def all_trees(words, labels, chain):
    """Every tree over the words with at most `chain` nodes over any one span."""

    def sequences(words):
        yield from ([item] for item in items(words))
        yield from branchings(words)

    def branchings(words):
        for cut in range(1, len(words)):
            for first, rest in product(items(words[:cut]), sequences(words[cut:])):
                yield [first, *rest]

    def nodes(words):
        level = [
            Tree(label, children)
            for label in labels
            for children in ([words] if len(words) == 1 else branchings(words))
        ]
        for _ in range(chain):
            yield from level
            level = [Tree(label, [tree]) for label in labels for tree in level]

    def items(words):
        return [*words[: len(words) == 1], *nodes(words)]

    return list(nodes(list(words)))


def actions_of(tree, strategy, pieces_of):
    """The actions ("SHIFT", id), ("NT", label) and ("REDUCE", None).

    A left-corner NT also says how many items its first child has.
    """
    if isinstance(tree, str):
        return [("SHIFT", piece) for piece in pieces_of(tree)]
    first, *rest = (actions_of(child, strategy, pieces_of) for child in tree)
    opening = ("NT", (tree.label(), len(first) if isinstance(tree[0], str) else 1))
    start = [opening, *first] if strategy == "td" else [*first, opening]
    return [*start, *(action for actions in rest for action in actions), ("REDUCE", None)]


def tree_nats(model, encoding, tree):
    config, tokens = model.config, encoding.tokens
    embedding, top_down = model.embedding.weight, config.strategy == "td"
    stack = []  # item, output, state, and for an open NT how many items beneath are its children

    def push(item, corner=None):
        output, state = model.stack(item[None], stack[-1][2] if stack else None)
        stack.append((item, output[0], state, corner))

    def pieces_of(word):
        return encoding.subwords.split((word,)).tokens.tolist()

    push(embedding[END])
    actions = actions_of(tree, config.strategy, pieces_of)
    nats = 0
    for kind, value in actions + [("FINISH", None)] * (not top_down):
        top = model.top(stack[-1][1]).relu()
        logits = model.action_head(top)
        if top_down:
            logits = logits.index_fill(0, torch.tensor(1), -math.inf)
        scores = logits.log_softmax(0)
        if kind == "SHIFT":
            words = embedding[: config.num_subwords] @ top + model.word_bias
            words = words.index_fill(0, torch.tensor([PAD, START, END]), -math.inf)
            nats = nats - scores[0] - words.log_softmax(0)[value]
            push(embedding[value])
        elif kind == "NT":
            token = tokens.index(f"NT({value[0]})")
            nats = nats - scores[2 + token - config.num_subwords]
            push(embedding[token], 0 if top_down else value[1])
        elif kind == "REDUCE":
            nats = nats - scores[-1]
            children = []
            while stack[-1][3] is None:
                children.insert(0, stack.pop()[0])
            label, _, _, corner = stack.pop()
            children = [stack.pop()[0] for _ in range(corner)][::-1] + children
            push(model.composed(_composition(model, label, children)).relu())
        else:
            nats = nats - scores[1]
    return nats


def _composition(model, label, children):
    size = model.config.hidden_size
    forward = model.composition(torch.stack([label, *children]))[0][-1, :size]
    if model.config.cell == "tanh":
        return forward
    return torch.cat([forward, model.composition(torch.stack([*children, label]))[0][0, size:]])
