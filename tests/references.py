"""Slow, plain implementations that share no code with the package's kernels."""

import math
from collections import Counter, defaultdict
from itertools import product

from nltk import Tree


def bu_nodes(tree, length):
    """The roots of the largest finished subtrees that cover the first `length` words."""
    if isinstance(tree, str) or len(tree.leaves()) == length:
        return (tree if isinstance(tree, str) else tree.label(),)
    roots = ()
    for child in tree:
        size = 1 if isinstance(child, str) else len(child.leaves())
        if length > 0:
            roots += bu_nodes(child, min(size, length))
        length -= size
    return roots


def with_memory(tree, m):
    """mem_m of a bracketed tree: words are strings, and memory tokens are tuples."""
    tree = Tree.fromstring(tree)
    words, sequence = tree.leaves(), []
    for length, word in enumerate(words, 1):
        sequence.append(word)
        if m and m <= length < len(words) and (length - m) % (m - 1) == 0:
            sequence.append(bu_nodes(tree, length))
    return sequence


class DictionaryWindowed:
    """The windowed model on dictionaries. Sequences start with a word that is given."""

    def __init__(self, sequences, k, vocabulary_size):
        self.k, self.uniform = k, 1 / vocabulary_size
        self.tokens, self.structure = defaultdict(Counter), defaultdict(Counter)
        for sequence in sequences:
            for position in range(1, len(sequence)):
                symbol, is_memory = sequence[position], isinstance(sequence[position], tuple)
                for size in range(min(k, position) + 1):
                    context = tuple(sequence[position - size : position])
                    if not is_memory:
                        self.tokens[context][symbol] += 1
                    if not isinstance(sequence[position - 1], tuple):
                        self.structure[context][symbol if is_memory else ()] += 1

    def probability(self, window, token):
        probability = self.uniform
        for size in range(len(window) + 1):
            counts = self.tokens.get(window[len(window) - size :])
            if counts:
                weighted = counts[token] + len(counts) * probability
                probability = weighted / (counts.total() + len(counts))
        return probability

    def choice(self, window):
        """() is NOP, which sorts first."""
        counts = next(
            self.structure[window[cut:]]
            for cut in range(len(window) + 1)
            if window[cut:] in self.structure
        )
        return min(counts, key=lambda symbol: (-counts[symbol], symbol))

    def run(self, words):
        """The nats of each word after the first, and the choice before each."""
        window, nats, choices = (words[0],), [], []
        for word in words[1:]:
            choices.append(self.choice(window))
            if choices[-1]:
                window = (*window, choices[-1])[-self.k :]
            nats.append(-math.log(self.probability(window, word)))
            window = (*window, word)[-self.k :]
        return nats, choices


class DictionaryKneserNey:
    def __init__(self, sentences, order):
        self.order, raw = order, Counter()
        for sentence in sentences:
            words = ("<s>", *sentence, "</s>")
            raw.update(
                words[end - size : end]
                for end in range(2, len(words) + 1)
                for size in range(1, min(order, end) + 1)
            )
        preceded = Counter(ngram[1:] for ngram in raw)
        self.after, self.discounts = defaultdict(dict), {}
        for ngram, count in raw.items():
            self.after[ngram[:-1]][ngram[-1]] = (
                count if len(ngram) == order or ngram[0] == "<s>" else preceded[ngram]
            )
        for size in range(order):
            n = Counter(
                count
                for context, own in self.after.items()
                if len(context) == size
                for count in own.values()
            )
            found = [-1]
            if n[1] and n[2] and n[3]:
                found = [
                    count - (count + 1) * n[1] / (n[1] + 2 * n[2]) * n[count + 1] / n[count]
                    for count in (1, 2, 3)
                ]
            self.discounts[size] = [0, *(found if min(found) > 1e-12 else (0.5, 1, 1.5))]
        # For each context, the sum of its counts and the part of it that the discounts free.
        self.totals, self.spare = {}, {}
        for context, counts in self.after.items():
            discount = self.discounts[len(context)]
            self.totals[context] = sum(counts.values())
            self.spare[context] = sum(discount[min(count, 3)] for count in counts.values())

    def probability(self, history, word):
        probability = 1 / (len(self.after[()]) + 1)
        history = ("<s>", *history)
        for size in range(min(self.order - 1, len(history)) + 1):
            context = history[len(history) - size :]
            counts = self.after.get(context)
            if counts:
                own = counts.get(word, 0)
                kept = own - self.discounts[size][min(own, 3)]
                probability = (kept + self.spare[context] * probability) / self.totals[context]
        return probability


def string_probabilities(rules, start, longest, rounds=200):
    """Every string of at most `longest` words, by iterating the grammar's equations.

    Rules are (left, right, probability).
    """
    strings = {left: {} for left, _, _ in rules}
    for _ in range(rounds):
        updated = {left: defaultdict(float) for left in strings}
        for left, right, probability in rules:
            partial = {(): probability}
            for symbol in right:
                extended = defaultdict(float)
                for (first, p), (second, q) in product(
                    partial.items(), strings.get(symbol, {(symbol,): 1}).items()
                ):
                    if len(first) + len(second) <= longest:
                        extended[first + second] += p * q
                partial = extended
            for words, p in partial.items():
                updated[left][words] += p
        if updated == strings:
            break
        strings = updated
    return strings[start]
